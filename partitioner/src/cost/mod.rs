//! The cost model: where a launch runs fastest, from measured times and links.

mod devices;
mod habit;
mod links;
mod schedule;

use std::fmt;
use std::str::FromStr;

pub use devices::{Capacity, Devices, Workload};
pub use habit::{Habit, Layout};
pub(crate) use links::{Links, Traffic};
pub use schedule::Schedule;

/// The `--merge` option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergePolicy {
    /// Split where the time saved is predicted to exceed the time spent.
    Auto,
    /// Split wherever it is safe.
    Always,
}

/// A device's nominal speed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speed {
    /// PTX instructions, counted per thread, in a second.
    pub instructions_per_second: f64,
    /// What one more part costs in launches, events and waits.
    pub seconds_per_part: f64,
}

impl MergePolicy {
    /// Whether to cut a launch of about `instructions` into `parts`, on devices as fast as `home`.
    pub fn splits(self, home: Speed, instructions: u64, parts: usize) -> bool {
        let whole = instructions as f64 / home.instructions_per_second;
        let parts = parts as f64;
        self == Self::Always || whole / parts + home.seconds_per_part * parts < whole
    }

    fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Always => "always",
        }
    }
}

impl FromStr for MergePolicy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::Auto, Self::Always]
            .into_iter()
            .find(|policy| text.trim().eq_ignore_ascii_case(policy.name()))
            .ok_or_else(|| format!("`{text}` is not a way to merge. Use auto or always."))
    }
}

impl fmt::Display for MergePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auto_leaves_whole_what_takes_less_than_its_parts_would_cost() {
        let speed = Speed {
            instructions_per_second: 1e9,
            seconds_per_part: 10e-6,
        };
        assert!(!MergePolicy::Auto.splits(speed, 30_000, 2));
        assert!(MergePolicy::Auto.splits(speed, 50_000, 2));
        assert!(MergePolicy::Always.splits(speed, 1, 2));
    }
}
