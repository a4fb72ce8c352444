//! A report in a few lines.

use super::words::{counted, duration};
use super::{KernelReport, Report, demangled, shortened, size};

const MOST_KERNELS: usize = 6;
const LAUNCHES: [&str; 2] = ["launch", "launches"];

impl Report {
    /// What became of the kernels that took longest, and what would help them.
    pub fn summary(&self) -> String {
        let mut kernels: Vec<_> = self.kernels.iter().collect();
        let seconds = |kernel: &KernelReport| kernel.seconds().unwrap_or(0.0);
        kernels.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        let mut lines = vec![self.headline()];
        let rest = kernels.split_off(kernels.len().min(MOST_KERNELS));
        lines.extend(kernels.into_iter().flat_map(KernelReport::lines));
        if !rest.is_empty() {
            let count = counted(rest.len() as u64, ["more kernel", "more kernels"]);
            lines.push(format!("{count}{}", time_of(&rest)));
        }
        let differs = self.total(|it| it.verdicts.differing_launches) > 0;
        lines.extend(
            differs.then(|| "--verify found launches that differ from their whole runs.".into()),
        );
        lines.join("\n") + "\n"
    }

    /// The closing line of a run with `--verify`. `None` if launches were split, and all were right.
    pub fn verification_summary(&self) -> Option<String> {
        let split = self.total(|it| it.split_launches);
        let differing = self.total(|it| it.verdicts.differing_launches);
        let racing = self.total(|it| it.verdicts.racing_launches);
        let unverified = split.saturating_sub(self.total(|it| it.verdicts.verified_launches));
        let wrong = self
            .kernels
            .iter()
            .filter(|it| it.verdicts.differing_launches > 0);
        let wrong: Vec<_> = wrong
            .map(|it| format!("`{}`", demangled(&it.name)))
            .collect();
        if differing > 0 {
            Some(format!(
                "--verify FAILED: {differing} of {split} split launches differ from their whole runs, in {}.",
                wrong.join(", ")
            ))
        } else if racing + unverified > 0 {
            Some(format!(
                "--verify found no fault in {split} split launches, but {racing} had races and {unverified} could not be checked."
            ))
        } else {
            (split == 0).then(|| "--verify had nothing to compare: no launch was split.".into())
        }
    }

    fn total(&self, count: fn(&KernelReport) -> u64) -> u64 {
        self.kernels.iter().map(count).fold(0, u64::saturating_add)
    }

    fn headline(&self) -> String {
        let launches = counted(self.total(|it| it.launches), LAUNCHES);
        let is_merged = self.merge.is_some() || self.kernels.iter().any(KernelReport::was_merged);
        let split = match is_merged {
            true => format!("{} of {launches} split", self.total(|it| it.split_launches)),
            false => launches,
        };
        let devices = match self.devices.len() {
            0 => String::new(),
            count => format!(" on {}", counted(count as u64, ["device", "devices"])),
        };
        let staged = match self.transfers.bytes_staged {
            0 => String::new(),
            bytes => format!(", {} of it through the host", size(bytes)),
        };
        let ending = match (self.signal, self.complete) {
            (Some(signal), _) => format!(" Signal {signal} ended the program."),
            (None, false) => " The program had not ended.".into(),
            (None, true) => String::new(),
        };
        let moved = size(self.transfers.bytes_between_devices);
        format!("{split}{devices}; {moved} moved between devices{staged}.{ending}")
    }
}

/// With a colon before it, or nothing if it is not known.
fn time_of(kernels: &[&KernelReport]) -> String {
    let is_exact = kernels
        .iter()
        .all(|it| it.times.timed_launches >= it.launches);
    let seconds = kernels
        .iter()
        .filter_map(|it| it.seconds())
        .reduce(|a, b| a + b);
    let about = if is_exact { "" } else { "about " };
    seconds.map_or(String::new(), |it| format!(": {about}{}", duration(it)))
}

impl KernelReport {
    fn was_merged(&self) -> bool {
        self.split_launches > 0 || !self.unsplit_reasons.is_empty()
    }

    fn lines(&self) -> Vec<String> {
        let name = shortened(&demangled(&self.name), 72);
        let launches = counted(self.launches, LAUNCHES);
        let moved = match self.bytes_moved.unwrap_or(0) {
            0 => String::new(),
            bytes => format!(", {} moved", size(bytes)),
        };
        let split = (self.split_launches > 0).then(|| {
            let layout = self.layouts.iter().max_by_key(|it| it.1);
            let mostly = if self.layouts.len() > 1 {
                ", mostly"
            } else {
                ""
            };
            let across = layout.map_or(String::new(), |it| format!("{mostly} across {}", it.0));
            format!("{} split{across}", self.split_launches)
        });
        let whole = self.main_reason().map(|reason| {
            let mostly = if self.unsplit_reasons.len() > 1 {
                ", mostly"
            } else {
                ""
            };
            let count = self.launches.saturating_sub(self.split_launches);
            format!("{count} whole{mostly}: {reason}")
        });
        let advice = self.advice.as_ref().map(|it| format!("-> {it}"));
        let details = [split, whole, advice].into_iter().flatten();
        std::iter::once(format!("{name}{}, {launches}{moved}", time_of(&[self])))
            .chain(details.map(|it| format!("  {}", shortened(&it, 200))))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn summary(kernels: Vec<serde_json::Value>) -> String {
        let transfers = json!({"bytes_between_devices": 2048, "bytes_staged": 1024});
        let report = json!({"version": 1, "kernels": kernels, "transfers": transfers});
        serde_json::from_value::<Report>(report).unwrap().summary()
    }

    #[test]
    fn the_longest_kernel_comes_first_with_what_became_of_it() {
        let brief = json!({
            "name": "total", "launches": 1, "unsplit_reasons": {"its grid has only one block": 1},
            "timed_launches": 1, "seconds": 1e-5, "advice": "Launch more blocks.",
        });
        let long = json!({
            "name": "_Z6jacobiPf", "launches": 100, "split_launches": 100, "bytes_moved": 2048,
            "layouts": {"2 devices along y": 100}, "timed_launches": 10, "seconds": 0.002,
        });

        assert_eq!(
            summary(vec![brief, long]),
            "100 of 101 launches split; 2.0 KiB moved between devices, 1.0 KiB of it through the host.\n\
             jacobi(float*): about 20 ms, 100 launches, 2.0 KiB moved\n  \
               100 split across 2 devices along y\n\
             total: 10 us, 1 launch\n  \
               1 whole: its grid has only one block\n  \
               -> Launch more blocks.\n"
        );
    }

    #[test]
    fn many_kernels_keep_it_short() {
        let kernel = json!({"name": "k", "launches": 1, "timed_launches": 1, "seconds": 1.0});

        let text = summary(vec![kernel; 50]);

        assert_eq!(text.lines().count(), 8);
        assert!(text.ends_with("44 more kernels: 44 s\n"), "{text}");
    }
}
