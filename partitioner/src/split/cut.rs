//! Cutting a grid along one axis, and judging the result.

use std::ops::Range;

use troika_ptx::analysis::AccessKind;

use super::{Part, Unsplit};
use crate::footprint::{Launch, MAX_RUNS, Usage};
use crate::{Footprint, LaunchShape, Region};

/// What one more run costs to track and copy, as a number of bytes.
const BYTES_PER_RUN: u64 = 4096;

/// Parts that are safe to run at once.
pub(super) struct Cut {
    pub parts: Vec<Part>,
    /// The time of the slowest part, as a multiple of its time if the work could be shared exactly.
    imbalance: f64,
}

impl Cut {
    pub fn along(
        launch: &Launch,
        shape: LaunchShape,
        axis: usize,
        weights: &[u32],
    ) -> Result<Self, Unsplit> {
        let slabs = slabs(shape.grid[axis], weights);
        let usages = slabs.iter().map(|slab| launch.slab(axis, slab.clone()));
        let mut by_part: Vec<_> = usages
            .map(|it| it.map(Vec::into_iter))
            .collect::<Result<_, _>>()?;
        let mut footprints = vec![Footprint::default(); slabs.len()];
        while let Some(exact) = by_part
            .iter_mut()
            .map(Iterator::next)
            .collect::<Option<Vec<_>>>()
        {
            for (usage, footprint) in disjoint(launch, exact)?.into_iter().zip(&mut footprints) {
                usage.add_to(footprint);
            }
        }
        if footprints
            .iter()
            .flat_map(|it| &it.may_write)
            .map(Region::count)
            .sum::<u64>()
            > MAX_RUNS
        {
            return Err(Unsplit::Fragmented);
        }

        let total: f64 = weights.iter().copied().map(f64::from).sum();
        let load = |(slab, &weight): (&Range<u32>, &u32)| {
            slab.len() as f64 / f64::from(shape.grid[axis]) * total / f64::from(weight)
        };
        let imbalance = slabs.iter().zip(weights).map(load).fold(1.0, f64::max);
        let part = |(slab, footprint): (Range<u32>, Footprint)| {
            let mut part = Part {
                first_block: [0; 3],
                blocks: shape.grid,
                footprint,
            };
            (part.first_block[axis], part.blocks[axis]) = (slab.start, slab.end - slab.start);
            part
        };
        Ok(Self {
            parts: slabs.into_iter().zip(footprints).map(part).collect(),
            imbalance,
        })
    }

    /// Whether no other axis is worth trying.
    pub fn is_good(&self) -> bool {
        self.imbalance <= 1.1 && self.regions().all(|region| region.count() == 1)
    }

    /// Only a clear gain counts, so that similar launches choose the same axis.
    pub fn beats(&self, other: &Self) -> bool {
        if self.imbalance.max(other.imbalance) > 1.25 * self.imbalance.min(other.imbalance) {
            return self.imbalance < other.imbalance;
        }
        self.cost() < other.cost() / 4 * 3
    }

    fn cost(&self) -> u64 {
        self.regions()
            .map(|region| region.bytes() + (region.count() - 1) * BYTES_PER_RUN)
            .sum()
    }

    fn regions(&self) -> impl Iterator<Item = &Region> {
        self.parts.iter().flat_map(|part| {
            part.footprint
                .may_read
                .iter()
                .chain(&part.footprint.may_write)
        })
    }
}

/// Shares out `blocks` in proportion to the weights, at least one each for as long as they last.
fn slabs(blocks: u32, weights: &[u32]) -> Vec<Range<u32>> {
    let weights = &weights[..weights.len().min(blocks as usize)];
    let total: u128 = weights.iter().copied().map(u128::from).sum();
    let (mut start, mut before) = (0, 0);
    let slab = |(index, &weight): (usize, &u32)| {
        before += u128::from(weight);
        let ideal = ((u128::from(blocks) * before + total / 2) / total) as u32;
        let end = ideal.clamp(start + 1, blocks - (weights.len() - 1 - index) as u32);
        std::mem::replace(&mut start, end)..end
    };
    weights.iter().enumerate().map(slab).collect()
}

/// The parts' usages of one allocation, as wide as they can be without one part's writes meeting
/// another's accesses.
fn disjoint(launch: &Launch, exact: Vec<Usage>) -> Result<Vec<Usage>, Unsplit> {
    let wide: Vec<_> = exact.iter().map(Usage::widened).collect();
    if conflict(&wide).is_none() {
        return Ok(wide);
    }
    let Some(kind) = conflict(&exact) else {
        return Ok(exact);
    };
    Err(
        match (kind, launch.depends_on_data(&exact[0].allocation, kind)) {
            _ if launch.was_cut_short() => Unsplit::TooComplex,
            (AccessKind::Read, true) => Unsplit::DataDependentRead,
            (AccessKind::Read, false) => Unsplit::ReadsOtherPart,
            (_, true) => Unsplit::DataDependentWrite,
            (_, false) => Unsplit::OverlappingWrites,
        },
    )
}

/// The kind of access by one part that may meet a write by another.
fn conflict(usages: &[Usage]) -> Option<AccessKind> {
    let meets = |accesses: fn(&Usage) -> &Vec<Region>| {
        usages.iter().enumerate().any(|(writer, usage)| {
            let others = usages
                .iter()
                .enumerate()
                .filter(|&(other, _)| other != writer);
            let mut regions = others.flat_map(|(_, other)| accesses(other));
            regions.any(|region| {
                usage
                    .writes
                    .iter()
                    .any(|written| written.may_overlap(region))
            })
        })
    };
    if meets(|usage| &usage.writes) {
        return Some(AccessKind::Write);
    }
    meets(|usage| &usage.reads).then_some(AccessKind::Read)
}
