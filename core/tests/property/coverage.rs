//! What the programs made the runtime do, so that the test cannot pass by splitting nothing.

use std::collections::BTreeMap;
use std::fmt;

use troika_core::Report;

use crate::interpreter::Code;

pub const PROGRAMS: &str = "programs";
const LAUNCHES: &str = "launches under `always`";
const SPLIT: &str = "launches split under `always`";
const SPLIT_BY_CHOICE: &str = "launches split under `auto`";

/// The least count of each thing in a hundred programs: about half of what is usual.
const FLOORS: &[(&str, u64)] = &[(SPLIT, 100), (SPLIT_BY_CHOICE, 10)];

#[derive(Default)]
pub struct Coverage(BTreeMap<String, u64>);

impl Coverage {
    pub fn count(&mut self, what: &str, times: u64) {
        match self.0.get_mut(what) {
            Some(count) => *count += times,
            None => drop(self.0.insert(what.into(), times)),
        }
    }

    pub fn get(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }

    pub fn extend(&mut self, other: &Self) {
        (other.0.iter()).for_each(|(what, &times)| self.count(what, times));
    }

    pub fn count_kernel(&mut self, code: &Code, _device: usize) {
        let _ = code.has_atomics();
    }

    pub fn count_report(&mut self, report: &Report, is_always: bool) {
        let report = serde_json::to_value(report).unwrap();
        for kernel in report["kernels"].as_array().unwrap() {
            let split = kernel["split_launches"].as_u64().unwrap();
            self.count([SPLIT_BY_CHOICE, SPLIT][usize::from(is_always)], split);
            if is_always {
                self.count(LAUNCHES, kernel["launches"].as_u64().unwrap());
                for (reason, times) in kernel["unsplit_reasons"].as_object().unwrap() {
                    self.count(&format!("whole: {reason}"), times.as_u64().unwrap());
                }
            }
        }
    }

    pub fn assert_enough(&self) {
        for &(what, floor) in FLOORS {
            let (count, programs) = (self.get(what), self.get(PROGRAMS));
            assert!(
                100 * count >= floor * programs,
                "{programs} programs had only {count} {what}"
            );
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.iter()).try_for_each(|(what, count)| writeln!(f, "{count:10} {what}"))
    }
}
