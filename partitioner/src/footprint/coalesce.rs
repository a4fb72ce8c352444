//! Makes few regions of many, all within one allocation.

use std::ops::Range;

use crate::Region;
use crate::region::hull_of;

/// A region with more runs costs more to track than its gaps cost to copy.
pub const MAX_RUNS: u64 = 1 << 16;
/// More regions than this give way to their hull.
const MAX_REGIONS: usize = 64;
/// A gap this small is not worth an entry in the directory.
pub const SMALL_GAP: u64 = 64;

/// The same bytes, with ranges and columns that touch joined and regions inside others dropped.
pub fn joined(mut regions: Vec<Region>) -> Vec<Region> {
    join_columns(&mut regions);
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

/// The same bytes as plain ranges, if the regions fill each other's gaps, as the border and the
/// interior of an image do.
pub fn interlocked(regions: Vec<Region>) -> Vec<Region> {
    let runs: u64 = regions.iter().map(Region::count).sum();
    if regions.len() < 2 || runs > MAX_RUNS {
        return regions;
    }
    let runs = regions.iter().flat_map(Region::runs);
    let mut ranges = runs.map(Region::contiguous).collect();
    join_ranges(&mut ranges, |_| 0);
    if ranges.len() < regions.len() {
        ranges
    } else {
        regions
    }
}

/// A superset in few regions, contiguous wherever that adds little.
pub fn widened(regions: &[Region], allocation: &Range<u64>) -> Vec<Region> {
    let Some(all) = regions.iter().map(Region::hull).reduce(hull_of) else {
        return Vec::new();
    };
    let mut regions = regions.to_vec();
    regions.sort_by_key(|region| (region.pitch(), region.start()));
    regions.dedup_by(|later, earlier| {
        let limit = match earlier.may_overlap(later) {
            true => earlier.bytes().max(later.bytes()) * 3 / 2,
            false => (earlier.bytes() + later.bytes()) * 9 / 8,
        };
        let both = rectangle(earlier, later, allocation).filter(|_| later.count() > 1);
        replace_within(earlier, both, limit)
    });
    for region in &mut regions {
        let gap = region.pitch() - region.run();
        if gap <= SMALL_GAP.max(region.pitch() / 4) || region.count() > MAX_RUNS {
            let hull = region.hull();
            *region = Region::contiguous(hull.start.max(all.start)..hull.end.min(all.end));
        }
    }
    join_ranges(&mut regions, slack);
    if regions.len() > MAX_REGIONS {
        return vec![Region::contiguous(all)];
    }

    // A border column sticks out of the rows beside it by only an element.
    let (mut ranges, mut strided): (Vec<Region>, Vec<Region>) =
        regions.iter().partition(|it| it.count() == 1);
    strided.retain(|column| {
        !ranges.iter_mut().any(|range| {
            let both = Region::contiguous(hull_of(range.hull(), column.hull()));
            replace_within(range, Some(both), range.bytes() + slack(range.bytes()))
        })
    });
    // The remainder of an unrolled loop adds a single row to a rectangle.
    ranges.retain(|row| {
        !strided.iter_mut().any(|rows| {
            replace_within(
                rows,
                rectangle(rows, row, allocation),
                rows.bytes() + row.bytes() + SMALL_GAP,
            )
        })
    });
    ranges.append(&mut strided);
    joined(ranges)
}

/// The bytes that may be added to a range of this size to save a region.
fn slack(bytes: u64) -> u64 {
    SMALL_GAP.max(bytes / 64)
}

/// Joins contiguous regions across gaps of at most `gap` of their combined size.
fn join_ranges(regions: &mut Vec<Region>, gap: fn(u64) -> u64) {
    regions.sort_by_key(|region| (region.count() > 1, region.start()));
    regions.dedup_by(|later, earlier| {
        let joins = later.count() == 1
            && later.start().saturating_sub(earlier.hull().end)
                <= gap(earlier.bytes() + later.bytes());
        if joins {
            *earlier = Region::contiguous(hull_of(earlier.hull(), later.hull()));
        }
        joins
    });
}

/// Joins strided regions that are stretches of one column, and meet or follow on.
fn join_columns(regions: &mut Vec<Region>) {
    let column =
        |it: &Region| (it.count() > 1).then(|| (it.pitch(), it.run(), it.start() % it.pitch()));
    regions.sort_by_key(|region| (column(region), region.start()));
    regions.dedup_by(|later, earlier| {
        if later.count() == 1 || column(later) != column(earlier) {
            return false;
        }
        let down = (later.start() - earlier.start()) / later.pitch();
        let joins = down <= earlier.count();
        if joins {
            let count = earlier.count().max(down + later.count());
            *earlier = Region::strided(earlier.start(), later.run(), later.pitch(), count);
        }
        joins
    });
}

/// Replaces a region with a wider one, unless that has more than `limit` bytes.
fn replace_within(region: &mut Region, wider: Option<Region>, limit: u64) -> bool {
    let wider = wider.filter(|wider| wider.bytes() <= limit);
    wider.map(|wider| *region = wider).is_some()
}

/// The smallest rectangle around strided `rows` and `other`, which is one run or has their pitch.
fn rectangle(rows: &Region, other: &Region, allocation: &Range<u64>) -> Option<Region> {
    let pitch = rows.pitch();
    if rows.count() == 1 || other.count() > 1 && other.pitch() != pitch {
        return None;
    }
    let (a, b) = if rows.start() <= other.start() {
        (rows, other)
    } else {
        (other, rows)
    };
    let (down, right) = (
        (b.start() - a.start()) / pitch,
        (b.start() - a.start()) % pitch,
    );
    let left = pitch - right;
    let to_the_right = Region::strided(
        a.start(),
        a.run().max(right + b.run()),
        pitch,
        a.count().max(down + b.count()),
    );
    let to_the_left = a.start().checked_sub(left).map(|start| {
        Region::strided(
            start,
            b.run().max(left + a.run()),
            pitch,
            a.count().max(down + 1 + b.count()),
        )
    });
    let is_inside = |it: &Region| allocation.start <= it.start() && it.hull().end <= allocation.end;
    [to_the_right]
        .into_iter()
        .chain(to_the_left)
        .filter(is_inside)
        .min_by_key(Region::bytes)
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
        fn stretches_of_a_column_are_joined_and_share_no_run(
            shapes in vec((0..12u64, 0..2u64, 2..5u64), 0..6),
        ) {
            let region = |&(row, column, count): &(u64, u64, u64)| Region::strided(100 * row + 50 * column, 8, 100, count);
            let regions: Vec<_> = shapes.iter().map(region).collect();

            let few = joined(regions.clone());

            prop_assert_eq!(bytes_of(&few), bytes_of(&regions));
            prop_assert_eq!(few.iter().map(Region::bytes).sum::<u64>(), bytes_of(&few).len() as u64);
        }

        #[test]
        fn joining_keeps_the_bytes_and_widening_loses_none(
            shapes in vec((100..900u64, 1..90u64, 1..3u64, 1..5u64), 0..6),
        ) {
            let region = |&(start, run, pitch, count): &(u64, u64, u64, u64)| Region::strided(start, run, 200 * pitch, count);
            let regions: Vec<_> = shapes.iter().map(region).collect();
            let allocation = 100..2200;

            let wide = bytes_of(&widened(&regions, &allocation));

            prop_assert_eq!(bytes_of(&joined(regions.clone())), bytes_of(&regions));
            prop_assert_eq!(bytes_of(&interlocked(regions.clone())), bytes_of(&regions));
            prop_assert!(wide.is_superset(&bytes_of(&regions)));
            prop_assert!(wide.iter().all(|byte| allocation.contains(byte)));
        }
    }
}
