//! Makes few regions of many, all within one allocation.

use std::ops::Range;

use crate::Region;

/// A region with more runs costs more to track than its gaps cost to copy.
pub const MAX_RUNS: u64 = 1 << 16;
/// More regions than this give way to their hull.
const MAX_REGIONS: usize = 64;
/// A gap this small is not worth an entry in the directory.
const SMALL_GAP: u64 = 64;

/// The same bytes, with ranges that touch joined and regions inside others dropped.
pub fn joined(mut regions: Vec<Region>) -> Vec<Region> {
    join_ranges(&mut regions, |_| 0);
    if regions.len() <= MAX_REGIONS * MAX_REGIONS {
        regions.sort_by_key(|region| std::cmp::Reverse(region.bytes()));
        let mut kept: Vec<Region> = Vec::new();
        for region in regions {
            if !kept
                .iter()
                .take(MAX_REGIONS)
                .any(|larger| larger.contains(&region))
            {
                kept.push(region);
            }
        }
        regions = kept;
    }
    regions.sort_by_key(|region| (region.start(), region.count()));
    regions
}

/// A superset in few regions, contiguous wherever that adds little.
pub fn widened(regions: &[Region], allocation: &Range<u64>) -> Vec<Region> {
    let mut regions = regions.to_vec();
    regions.sort_by_key(|region| (region.pitch(), region.start()));
    regions.dedup_by(|later, earlier| {
        bounding(earlier, later, allocation)
            .map(|both| *earlier = both)
            .is_some()
    });
    for region in &mut regions {
        let gap = region.pitch() - region.run();
        if gap <= SMALL_GAP.max(region.pitch() / 4) || region.count() > MAX_RUNS {
            *region = Region::contiguous(region.hull());
        }
    }
    join_ranges(&mut regions, slack);
    if regions.len() > MAX_REGIONS {
        let hull = regions
            .iter()
            .map(Region::hull)
            .reduce(|a, b| hull_of(&a, &b));
        return hull.into_iter().map(Region::contiguous).collect();
    }

    // A border column sticks out of the rows beside it by only an element.
    let (mut ranges, mut strided): (Vec<Region>, Vec<Region>) =
        regions.iter().partition(|it| it.count() == 1);
    strided.retain(|column| {
        !ranges.iter_mut().any(|range| {
            let both = Region::contiguous(hull_of(&range.hull(), &column.hull()));
            let adds_little = both.bytes() - range.bytes() <= slack(range.bytes());
            if adds_little {
                *range = both;
            }
            adds_little
        })
    });
    ranges.append(&mut strided);
    joined(ranges)
}

/// The bytes that may be added to a range of this size to save a region.
fn slack(bytes: u64) -> u64 {
    SMALL_GAP.max(bytes / 64)
}

fn hull_of(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// Joins contiguous regions across gaps of at most `gap` of their combined size.
fn join_ranges(regions: &mut Vec<Region>, gap: fn(u64) -> u64) {
    regions.sort_by_key(|region| (region.count() > 1, region.start()));
    regions.dedup_by(|later, earlier| {
        let joins = later.count() == 1
            && later.start().saturating_sub(earlier.hull().end)
                <= gap(earlier.bytes() + later.bytes());
        if joins {
            *earlier = Region::contiguous(hull_of(&earlier.hull(), &later.hull()));
        }
        joins
    });
}

/// The rectangle around two of the same pitch, if it is hardly larger. `b` starts no earlier.
fn bounding(a: &Region, b: &Region, allocation: &Range<u64>) -> Option<Region> {
    let pitch = a.pitch();
    if a.count() == 1 || b.count() == 1 || b.pitch() != pitch {
        return None;
    }
    let (rows, right) = (
        (b.start() - a.start()) / pitch,
        (b.start() - a.start()) % pitch,
    );
    let left = pitch - right;
    let to_the_right = Region::strided(
        a.start(),
        a.run().max(right + b.run()),
        pitch,
        a.count().max(rows + b.count()),
    );
    let to_the_left = a.start().checked_sub(left).map(|start| {
        Region::strided(
            start,
            b.run().max(left + a.run()),
            pitch,
            a.count().max(rows + 1 + b.count()),
        )
    });
    let both = to_the_left
        .into_iter()
        .chain([to_the_right])
        .min_by_key(Region::bytes)?;
    let limit = (a.bytes() + b.bytes()).min(a.bytes().max(b.bytes()) * 3 / 2);
    let stays_inside = allocation.start <= both.start() && both.hull().end <= allocation.end;
    (stays_inside && both.bytes() <= limit).then_some(both)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn bytes_of(regions: &[Region]) -> BTreeSet<u64> {
        regions.iter().flat_map(Region::runs).flatten().collect()
    }

    proptest! {
        #[test]
        fn joining_keeps_the_bytes_and_widening_loses_none(
            shapes in vec((100..900u64, 1..90u64, 1..3u64, 1..5u64), 0..6),
        ) {
            let region = |&(start, run, pitch, count): &(u64, u64, u64, u64)| Region::strided(start, run, 200 * pitch, count);
            let regions: Vec<_> = shapes.iter().map(region).collect();
            let allocation = 100..2200;

            let wide = bytes_of(&widened(&regions, &allocation));

            prop_assert_eq!(bytes_of(&joined(regions.clone())), bytes_of(&regions));
            prop_assert!(wide.is_superset(&bytes_of(&regions)));
            prop_assert!(wide.iter().all(|byte| allocation.contains(byte)));
        }
    }
}
