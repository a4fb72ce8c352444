//! The `--devices` language: `BACKEND[:INDEX][/SLICES],...`.

use std::fmt;
use std::str::FromStr;

use crate::MAX_DEVICES;

/// A family of devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    Nvidia,
    Hip,
    Cpu,
}

impl BackendKind {
    const ALL: [Self; 3] = [Self::Nvidia, Self::Hip, Self::Cpu];

    fn name(self) -> &'static str {
        match self {
            Self::Nvidia => "nvidia",
            Self::Hip => "hip",
            Self::Cpu => "cpu",
        }
    }
}

/// One item of a device list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceSpec {
    pub backend: BackendKind,
    /// Which of the back end's processors; `None` is all of them.
    pub index: Option<u32>,
    /// How many devices each processor is cut into.
    pub slices: u32,
}

/// A device list that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{spec}` is not a device spec: {cause}.\n\
     Write BACKEND[:INDEX][/SLICES], such as `nvidia`, `nvidia:0/4` or `cpu/2`."
)]
pub struct SpecError {
    spec: String,
    cause: String,
}

impl SpecError {
    pub(crate) fn new(spec: &str, cause: String) -> Self {
        let spec = spec.trim().to_owned();
        Self { spec, cause }
    }
}

impl DeviceSpec {
    /// Reads a comma-separated list, in which no processor may appear twice.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, SpecError> {
        let mut specs: Vec<Self> = Vec::new();
        for item in text.split(',') {
            let spec: Self = item.parse()?;
            if let Some(earlier) = specs.iter().find(|earlier| earlier.overlaps(spec)) {
                let cause = format!("`{earlier}` already names that processor");
                return Err(SpecError::new(item, cause));
            }
            specs.push(spec);
        }
        Ok(specs)
    }

    fn overlaps(self, other: Self) -> bool {
        self.backend == other.backend
            && (self.index.is_none() || other.index.is_none() || self.index == other.index)
    }
}

impl FromStr for DeviceSpec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let fail = |cause| SpecError::new(text, cause);
        let (rest, slices) = split_off(text, '/');
        let (name, index) = split_off(rest, ':');
        let backend = BackendKind::ALL
            .into_iter()
            .find(|kind| name.eq_ignore_ascii_case(kind.name()))
            .ok_or_else(|| {
                fail(format!(
                    "the back ends are nvidia, hip and cpu, not `{name}`"
                ))
            })?;
        let index = index
            .map(|index| {
                index
                    .parse()
                    .map_err(|_| fail(format!("the index `{index}` is not a whole number")))
            })
            .transpose()?;
        let slices = slices
            .unwrap_or("1")
            .parse()
            .ok()
            .filter(|&count: &u32| (1..=MAX_DEVICES).contains(&(count as usize)))
            .ok_or_else(|| fail(format!("the slices must number from 1 to {MAX_DEVICES}")))?;
        Ok(Self {
            backend,
            index,
            slices,
        })
    }
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((head, tail)) => (head.trim(), Some(tail.trim())),
        None => (text.trim(), None),
    }
}

impl fmt::Display for DeviceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.backend.name())?;
        if let Some(index) = self.index {
            write!(f, ":{index}")?;
        }
        if self.slices > 1 {
            write!(f, "/{}", self.slices)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(text: &str) -> String {
        let specs = DeviceSpec::parse_list(text).unwrap();
        let names: Vec<_> = specs.iter().map(ToString::to_string).collect();
        names.join(",")
    }

    #[test]
    fn every_form_is_read() {
        let list = "nvidia:0/4,nvidia:1,hip,cpu/2";
        assert_eq!(canonical(list), list);
    }

    #[test]
    fn case_and_spaces_do_not_matter() {
        assert_eq!(canonical(" NVIDIA : 0 / 2 , Cpu/1"), "nvidia:0/2,cpu");
    }

    #[test]
    fn a_mistake_names_its_cause() {
        for (text, cause) in [
            ("tpu/2", "not `tpu`"),
            ("", "not ``"),
            ("cpu,", "not ``"),
            ("nvidia:x", "`x` is not a whole number"),
            ("cpu/0", "from 1 to 64"),
            ("cpu/65", "from 1 to 64"),
            ("cpu/2:0", "from 1 to 64"),
            ("nvidia,nvidia:1", "`nvidia` already names"),
        ] {
            let message = DeviceSpec::parse_list(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
