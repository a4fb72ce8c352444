//! What `--verify` found, for the report and for the user.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{demangled, notice};

/// Why a buffer was compared.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "OriginFields", into = "OriginFields")]
pub(crate) enum Origin {
    /// This argument, counted from 1, is the first that points into it.
    Argument(usize),
    Variable(String),
    /// Of a matrix product.
    Result,
    Other,
}

/// An [`Origin`] in a report.
#[derive(Serialize, Deserialize)]
struct OriginFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    argument: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variable: Option<String>,
}

impl From<Origin> for OriginFields {
    fn from(origin: Origin) -> Self {
        let (argument, variable) = match origin {
            Origin::Argument(number) => (Some(number), None),
            Origin::Variable(name) => (None, Some(name)),
            Origin::Result | Origin::Other => (None, None),
        };
        Self { argument, variable }
    }
}

impl From<OriginFields> for Origin {
    fn from(OriginFields { argument, variable }: OriginFields) -> Self {
        (argument.map(Self::Argument))
            .or(variable.map(Self::Variable))
            .unwrap_or(Self::Other)
    }
}

/// A byte in which a split launch and the whole one disagree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Difference {
    pub address: u64,
    pub bytes: u64,
    #[serde(flatten)]
    pub origin: Origin,
    pub offset: u64,
    pub split: u8,
    pub whole: u8,
}

pub(crate) enum Verdict {
    /// The same bytes, or a result that one device gave too, or nearly so for a sum.
    Equal,
    /// The kernel's result depends on timing, so it proves nothing.
    Races(Difference),
    Differs(Difference),
}

/// Of one kernel.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Verdicts {
    pub verified_launches: u64,
    pub differing_launches: u64,
    pub racing_launches: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_difference: Option<Difference>,
}

impl Verdicts {
    /// Tells the user of the kernel's first difference, and of its first race.
    pub fn count(&mut self, kernel: &str, verdict: Verdict) {
        self.verified_launches += 1;
        let launch = self.verified_launches;
        match verdict {
            Verdict::Equal => {}
            Verdict::Races(at) => {
                self.racing_launches += 1;
                if self.racing_launches == 1 {
                    notice(&format!(
                        "--verify: `{kernel}` has a race, so its result depends on the order of its blocks:\n\
                         {at}.\nSuch bytes cannot be checked."
                    ));
                }
            }
            Verdict::Differs(at) => {
                self.differing_launches += 1;
                if self.first_difference.is_none() {
                    notice(&format!(
                        "--verify: `{kernel}` differs from its whole run, in its split launch {launch}:\n\
                         {at}.\nThe program goes on with the whole run's result. Unless the kernel leaves the \
                         allocation that its\npointer is in, this is a fault in Troika: please report it."
                    ));
                    self.first_difference = Some(at);
                }
            }
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = match &self.origin {
            Origin::Argument(number) => format!("argument {number}"),
            Origin::Variable(name) => format!("the variable `{}`", demangled(name)),
            Origin::Result => "the result".to_owned(),
            Origin::Other => "no argument points into it".to_owned(),
        };
        write!(
            f,
            "byte {} of the buffer at {:#x} ({} bytes, {origin}) is {:#04x} split and {:#04x} whole",
            self.offset, self.address, self.bytes, self.split, self.whole
        )
    }
}
