//! Which devices hold each part of the largest buffers.

use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use troika_topology::{DeviceId, MAX_DEVICES};

const MOST_BUFFERS: usize = 256;

/// A buffer in more runs is cut into this many equal stretches.
const MOST_STRETCHES: u64 = 64;

/// Bytes, with a bit for each device that holds them.
type Run = (Range<u64>, u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Buffer {
    address: u64,
    bytes: u64,
    #[serde(default)]
    freed: bool,
    #[serde(default)]
    ranges: Vec<Stretch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Stretch {
    offset: u64,
    bytes: u64,
    #[serde(default)]
    devices: Vec<u8>,
    /// Each of the devices holds only some of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    interleaved: bool,
}

impl Buffer {
    /// `runs` tile the buffer, in order.
    fn new(range: &Range<u64>, runs: &[Run], freed: bool) -> Self {
        let (address, bytes) = (range.start, range.end - range.start);
        let step = bytes.div_ceil(MOST_STRETCHES).max(1);
        let windows: Vec<_> = match runs.len() as u64 <= MOST_STRETCHES {
            true => runs.iter().map(|it| it.0.clone()).collect(),
            false => (range.clone().step_by(step as usize))
                .map(|start| start..range.end.min(start + step))
                .collect(),
        };
        let stretch = |window: Range<u64>| {
            let first = runs.partition_point(|it| it.0.end <= window.start);
            let inside = runs[first..]
                .iter()
                .take_while(|it| it.0.start < window.end);
            let (some, all) = inside.fold((0, u64::MAX), |sum, it| (sum.0 | it.1, sum.1 & it.1));
            let devices = DeviceId::first(MAX_DEVICES).map(|it| it.0);
            Stretch {
                offset: window.start - address,
                bytes: window.end - window.start,
                devices: devices.filter(|it| some >> it & 1 == 1).collect(),
                interleaved: some != all,
            }
        };
        let mut ranges: Vec<_> = windows.into_iter().map(stretch).collect();
        ranges.dedup_by(|later, earlier| {
            let is_same =
                (&later.devices, later.interleaved) == (&earlier.devices, earlier.interleaved);
            earlier.bytes += if is_same { later.bytes } else { 0 };
            is_same
        });
        Self {
            address,
            bytes,
            freed,
            ranges,
        }
    }

    fn is_spread(&self) -> bool {
        self.ranges.iter().any(|it| it.devices != [0])
    }
}

/// The largest buffers, by size and address.
#[derive(Default)]
pub(crate) struct Buffers(Mutex<BTreeMap<(u64, u64), Buffer>>);

impl Buffers {
    /// Notes how a buffer lies now. `runs` is called only if it is large enough to be kept.
    /// `None` if that fails.
    pub fn note(
        &self,
        range: &Range<u64>,
        is_freed: bool,
        runs: impl FnOnce() -> Option<Vec<Run>>,
    ) -> Option<()> {
        let key = (range.end - range.start, range.start);
        let is_too_small = |all: &BTreeMap<_, _>| {
            all.len() == MOST_BUFFERS && all.first_key_value().is_some_and(|it| key < *it.0)
        };
        if is_too_small(&self.0.lock()) {
            return Some(());
        }
        let buffer = Buffer::new(range, &runs()?, is_freed);
        let mut all = self.0.lock();
        // Freeing forgets the replicas in its first step, and the buffer is seen again after that.
        if buffer.is_spread() || !all.get(&key).is_some_and(|it| it.freed) {
            all.insert(key, buffer);
        }
        if all.len() > MOST_BUFFERS {
            all.pop_first();
        }
        Some(())
    }

    pub(super) fn largest_first(&self) -> Vec<Buffer> {
        let mut all: Vec<_> = self.0.lock().values().cloned().collect();
        all.sort_by_key(|it| (std::cmp::Reverse(it.bytes), it.address));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stretches(runs: &[Run]) -> Vec<(u64, u64, Vec<u8>, bool)> {
        let range = runs[0].0.start..runs[runs.len() - 1].0.end;
        let ranges = Buffer::new(&range, runs, false).ranges.into_iter();
        ranges
            .map(|it| (it.offset, it.bytes, it.devices, it.interleaved))
            .collect()
    }

    #[test]
    fn a_few_runs_are_exact() {
        assert_eq!(
            stretches(&[(100..107, 1), (107..108, 5)]),
            [(0, 7, vec![0], false), (7, 1, vec![0, 2], false)]
        );
    }

    #[test]
    fn many_runs_are_summed_up() {
        let mut runs: Vec<_> = (0..640).map(|it| (it..it + 1, 1 << (it % 2))).collect();
        runs.push((640..1280, 2));

        assert_eq!(
            stretches(&runs),
            [(0, 640, vec![0, 1], true), (640, 640, vec![1], false)]
        );
    }

    #[test]
    fn only_the_largest_are_kept() {
        let buffers = Buffers::default();
        for bytes in 1..1000 {
            buffers.note(&(0..bytes), true, || Some(vec![(0..bytes, 1)]));
        }

        let kept = buffers.largest_first();

        assert_eq!(
            (kept.len(), kept[0].bytes, kept[255].bytes),
            (256, 999, 744)
        );
    }
}
