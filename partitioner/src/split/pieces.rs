//! Cuts the boundaries off a part, so that its halos can travel while its interior runs.

use std::ops::Range;

use super::share::unshared;
use super::{Part, Shared};
use crate::footprint::{Launch, Usage};
use crate::{Footprint, Region};

/// A part must be this many times as thick as its boundaries together.
const THICKNESS: u32 = 4;
/// Footprints with more runs than this are not worth comparing.
const MAX_RUNS: u64 = 1 << 14;
/// The most stray ranges that an interior takes on, so that the pieces cover their part.
const MAX_LEFTOVERS: usize = 16;

/// The pieces of the part with this index, boundaries first. `None` if it is best run in one.
pub(super) fn pieces(
    launch: &Launch,
    axis: usize,
    parts: &[Part],
    index: usize,
    shared: &[Shared],
) -> Option<Vec<Part>> {
    let part = &parts[index];
    let start = part.first_block[axis];
    let blocks = start..start + part.blocks[axis];
    let others = parts.iter().enumerate().filter(|it| it.0 != index);
    let theirs: Vec<_> = others.flat_map(|it| &it.1.footprint.may_read).collect();
    let (low, high) = boundaries(launch, axis, &blocks, &part.footprint, &theirs)?;

    let interior = blocks.start + low..blocks.end - high;
    let slabs = [
        blocks.start..interior.start,
        interior.end..blocks.end,
        interior,
    ];
    let piece = |slab: Range<u32>| {
        let mut footprint = Footprint::default();
        for exact in launch.slab(axis, slab.clone()).ok()? {
            let wide = unshared(exact.widened(), shared);
            let mut usages = [wide, unshared(exact, shared)].into_iter();
            let is_inside = |usage: &Usage| {
                let covers = |all, some| leftovers(some, all).is_some_and(|it| it.is_empty());
                covers(&part.footprint.may_read, &usage.reads)
                    && covers(&part.footprint.may_write, &usage.writes)
            };
            usages.find(is_inside)?.add_to(&mut footprint);
        }
        Some(Part::slab(part.blocks, axis, slab, footprint))
    };
    let slabs = slabs.into_iter().filter(|slab| !slab.is_empty());
    let mut pieces: Vec<_> = slabs.map(piece).collect::<Option<_>>()?;

    let missing = |list: fn(&Footprint) -> &Vec<Region>| {
        let covered = pieces.iter().flat_map(|it| list(&it.footprint));
        leftovers(list(&part.footprint), &covered.copied().collect::<Vec<_>>())
            .filter(|it| it.len() <= MAX_LEFTOVERS)
    };
    let (reads, writes) = (missing(|it| &it.may_read)?, missing(|it| &it.may_write)?);
    let interior = &mut pieces.last_mut()?.footprint;
    interior.may_read.extend(reads);
    interior.may_write.extend(writes);
    Some(pieces)
}

/// How many blocks at each end of a slab read what other parts read too.
///
/// Those blocks need the halos. They also make the next ones, since an iteration reads its output
/// where it now reads its input. What even the middle of the slab shares, as with the second operand
/// of a matrix product, is no halo.
fn boundaries(
    launch: &Launch,
    axis: usize,
    blocks: &Range<u32>,
    footprint: &Footprint,
    theirs: &[&Region],
) -> Option<(u32, u32)> {
    let is_shared = |reads: &[Region]| {
        let mut reads = reads.iter();
        reads.any(|mine| theirs.iter().any(|it| it.may_overlap(mine)))
    };
    let most = (blocks.end - blocks.start) / THICKNESS;
    if most == 0 || !is_shared(&footprint.may_read) {
        return None;
    }
    // For each allocation, whether the slab shares it even without this many blocks at its ends.
    let sharing = |low: u32, high: u32| {
        let usages = launch.slab(axis, blocks.start + low..blocks.end - high);
        let shares = |usage: &Usage| is_shared(&usage.reads);
        Some(usages.ok()?.iter().map(shares).collect::<Vec<_>>())
    };
    let in_the_middle = sharing(most, most)?;
    let doubling = || std::iter::successors(Some(0), |&it: &u32| Some((2 * it).max(1)));
    let least = |sharing: &dyn Fn(u32) -> Option<Vec<bool>>| {
        let mut thinner = doubling().take_while(|&it| it < most);
        let found = thinner.find(|&it| sharing(it).as_ref() == Some(&in_the_middle));
        found.unwrap_or(most)
    };
    let low = least(&|low| sharing(low, most));
    let high = least(&|high| sharing(most, high));
    (1..=most).contains(&(low + high)).then_some((low, high))
}

/// The bytes of `regions` that are in none of `covered`. `None` if there are too many runs.
fn leftovers(regions: &[Region], covered: &[Region]) -> Option<Vec<Region>> {
    let is_open = |region: &&Region| !covered.iter().any(|it| it.contains(region));
    let open: Vec<_> = regions.iter().filter(is_open).collect();
    let all = open.iter().copied().chain(covered);
    if !open.is_empty() && all.map(Region::count).sum::<u64>() > MAX_RUNS {
        return None;
    }
    let mut left = Vec::new();
    for run in open.into_iter().flat_map(Region::runs) {
        let inside = covered.iter().flat_map(|it| it.runs_within(run.clone()));
        let mut inside: Vec<_> = inside.collect();
        inside.sort_unstable_by_key(|it| it.start);
        let mut next = run.start;
        for it in inside.into_iter().chain(std::iter::once(run.end..run.end)) {
            left.extend((next < it.start).then(|| Region::contiguous(next..it.start)));
            next = next.max(it.end);
        }
    }
    Some(left)
}
