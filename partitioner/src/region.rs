//! Strided sets of bytes: the unit in which footprints and transfers are described.

use std::ops::Range;

/// `count` runs of `run` bytes, whose starts lie `pitch` bytes apart.
///
/// A region is normalised, so equal sets of bytes compare equal: runs never touch, a contiguous
/// region has one run (and a pitch equal to it), and there is one empty region.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Region {
    start: u64,
    run: u64,
    pitch: u64,
    count: u64,
}

impl Region {
    const EMPTY: Self = Self {
        start: 0,
        run: 0,
        pitch: 0,
        count: 1,
    };

    /// Every byte of `range`.
    pub fn contiguous(range: Range<u64>) -> Self {
        if range.is_empty() {
            return Self::EMPTY;
        }
        let run = range.end - range.start;
        Self {
            start: range.start,
            run,
            pitch: run,
            count: 1,
        }
    }

    /// The union of `count` runs; runs that touch or overlap become one.
    ///
    /// The last run must end within the 64-bit address space.
    pub fn strided(start: u64, run: u64, pitch: u64, count: u64) -> Self {
        if run == 0 || count == 0 {
            Self::EMPTY
        } else if count == 1 || pitch <= run {
            Self::contiguous(start..start + (count - 1) * pitch + run)
        } else {
            Self {
                start,
                run,
                pitch,
                count,
            }
        }
    }

    /// The address of the first byte.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The bytes in each run.
    pub fn run(&self) -> u64 {
        self.run
    }

    /// The distance between the starts of neighbouring runs.
    pub fn pitch(&self) -> u64 {
        self.pitch
    }

    /// The number of runs; 1 for a contiguous region, even an empty one.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The number of bytes in the region, gaps excluded.
    pub fn bytes(&self) -> u64 {
        self.run * self.count
    }

    /// Whether the region has no bytes.
    pub fn is_empty(&self) -> bool {
        self.run == 0
    }

    /// The smallest range that holds the region.
    pub fn hull(&self) -> Range<u64> {
        self.start..self.nth_run(self.count - 1).end
    }

    /// The runs, in address order. An empty region has none.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        self.runs_within(self.hull())
    }

    /// The runs, clipped to `window`. Runs outside it cost nothing.
    pub fn runs_within(&self, window: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let region = *self;
        self.indices_touching(&window).map(move |index| {
            let run = region.nth_run(index);
            run.start.max(window.start)..run.end.min(window.end)
        })
    }

    /// False only if the regions share no byte.
    ///
    /// Exact when either is contiguous or the pitches are equal.
    pub fn may_overlap(&self, other: &Region) -> bool {
        let mine = self.indices_touching(&other.hull());
        let theirs = other.indices_touching(&self.hull());
        if mine.is_empty() || theirs.is_empty() {
            return false;
        }
        if mine.end - mine.start == 1 {
            return !other.indices_touching(&self.nth_run(mine.start)).is_empty();
        }
        if theirs.end - theirs.start == 1 {
            return !self
                .indices_touching(&other.nth_run(theirs.start))
                .is_empty();
        }
        // Both repeat with this period, so they can meet only if they meet within one period.
        let period = gcd(self.pitch, other.pitch);
        let lead = (i128::from(other.start) - i128::from(self.start)).rem_euclid(period.into());
        lead < i128::from(self.run) || i128::from(period) - lead < i128::from(other.run)
    }

    /// True only if every byte of `other` is in this region.
    pub fn contains(&self, other: &Region) -> bool {
        if other.is_empty() {
            return true;
        }
        let (outer, inner) = (self.hull(), other.hull());
        if inner.start < outer.start || outer.end < inner.end {
            return false;
        }
        let room = self
            .run
            .saturating_sub((other.start - self.start) % self.pitch);
        let in_step = other.pitch.is_multiple_of(self.pitch) && other.run <= room;
        in_step || inner.end - inner.start <= room
    }

    /// The same shape `offset` bytes further on. The addition wraps, so it can also move back.
    pub fn shifted(&self, offset: u64) -> Self {
        if self.is_empty() {
            return *self;
        }
        Self {
            start: self.start.wrapping_add(offset),
            ..*self
        }
    }

    /// The smallest range that holds the region's bytes within `window`, if it has any there.
    pub(crate) fn hull_within(&self, window: &Range<u64>) -> Option<Range<u64>> {
        let touching = Some(self.indices_touching(window)).filter(|it| !it.is_empty())?;
        let (first, last) = (self.nth_run(touching.start), self.nth_run(touching.end - 1));
        Some(first.start.max(window.start)..last.end.min(window.end))
    }

    /// The bytes of the region that are not in `hole`.
    pub(crate) fn without(&self, hole: &Range<u64>) -> impl Iterator<Item = Self> + use<> {
        let touching = self.indices_touching(hole);
        let runs = |indices: Range<u64>| {
            let start = self.start.wrapping_add(indices.start * self.pitch);
            Self::strided(start, self.run, self.pitch, indices.end - indices.start)
        };
        let left = match touching.is_empty() {
            true => [*self, Self::EMPTY, Self::EMPTY, Self::EMPTY],
            false => [
                runs(0..touching.start),
                Self::contiguous(self.nth_run(touching.start).start..hole.start),
                Self::contiguous(hole.end..self.nth_run(touching.end - 1).end),
                runs(touching.end..self.count),
            ],
        };
        left.into_iter().filter(|it| !it.is_empty())
    }

    fn nth_run(&self, index: u64) -> Range<u64> {
        let start = self.start + index * self.pitch;
        start..start + self.run
    }

    /// The indices of the runs that share a byte with `window`.
    fn indices_touching(&self, window: &Range<u64>) -> Range<u64> {
        if self.is_empty() || window.is_empty() || window.end <= self.start {
            return 0..0;
        }
        let first = match window.start.checked_sub(self.start + self.run) {
            Some(beyond_first_run) => beyond_first_run / self.pitch + 1,
            None => 0,
        };
        first
            ..(window.end - self.start)
                .div_ceil(self.pitch)
                .min(self.count)
    }
}

/// The least range that holds both.
pub(crate) fn hull_of(a: Range<u64>, b: Range<u64>) -> Range<u64> {
    a.start.min(b.start)..a.end.max(b.end)
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn regions() -> impl Strategy<Value = Region> {
        (0..40u64, 0..7u64, 0..13u64, 0..7u64)
            .prop_map(|(start, run, pitch, count)| Region::strided(start, run, pitch, count))
    }

    fn bytes_of(region: &Region) -> BTreeSet<u64> {
        (0..region.count())
            .flat_map(|index| region.nth_run(index))
            .collect()
    }

    #[test]
    fn runs_that_touch_become_one() {
        assert_eq!(Region::strided(8, 4, 4, 3), Region::contiguous(8..20));
        assert_eq!(Region::strided(8, 0, 4, 3), Region::contiguous(5..5));
    }

    #[test]
    fn a_matrix_contains_its_columns_and_columns_do_not_overlap() {
        let left = Region::strided(0, 16, 64, 100);
        let right = left.shifted(16);

        assert!(!left.may_overlap(&right));
        assert!(Region::contiguous(0..6400).contains(&right));
        assert!(left.contains(&Region::strided(68, 4, 128, 10)));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]

        #[test]
        fn overlap_and_containment_agree_with_sets_of_bytes(a in regions(), b in regions()) {
            let (a_bytes, b_bytes) = (bytes_of(&a), bytes_of(&b));
            let overlap = !a_bytes.is_disjoint(&b_bytes);
            if overlap || a.count() == 1 || b.count() == 1 || a.pitch() == b.pitch() {
                prop_assert_eq!(a.may_overlap(&b), overlap);
            }
            prop_assert!(!a.contains(&b) || b_bytes.is_subset(&a_bytes));
        }

        #[test]
        fn a_hole_takes_out_its_bytes_and_no_others(a in regions(), lo in 0..90u64, hi in 0..90u64) {
            let (inside, outside): (Vec<_>, Vec<_>) = bytes_of(&a).into_iter().partition(|b| (lo..hi).contains(b));
            let hull = inside.first().zip(inside.last()).map(|(&first, &last)| first..last + 1);
            prop_assert_eq!(a.without(&(lo..hi)).flat_map(|it| bytes_of(&it)).collect::<Vec<_>>(), outside);
            prop_assert_eq!(a.hull_within(&(lo..hi)), hull);
        }

        #[test]
        fn clipped_runs_are_the_bytes_in_the_window(a in regions(), lo in 0..90u64, hi in 0..90u64) {
            let expected: Vec<_> = bytes_of(&a).into_iter().filter(|b| (lo..hi).contains(b)).collect();
            prop_assert!(a.runs_within(lo..hi).all(|run| !run.is_empty()));
            prop_assert_eq!(a.runs_within(lo..hi).flatten().collect::<Vec<_>>(), expected);
        }
    }
}
