//! What one unsplit launch touches, and whether it could run on copies of that instead.

use std::ops::Range;

use troika_ptx::analysis::Summary;

use crate::footprint::{Launch, Usage};
use crate::{Allocations, LaunchShape, Region};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// One item for each allocation that it may touch.
    Known(Vec<Touch>),
    /// It may follow pointers that are not among its arguments.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touch {
    /// Holds every byte of the allocation that is read or written.
    pub hull: Range<u64>,
    pub replica: Option<Replica>,
}

/// How to run the launch on a copy of one allocation, at an offset that is a multiple of 2 MiB.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replica {
    /// The parameter words that gain the offset.
    pub pointer_offsets: Vec<usize>,
    /// What to copy in first.
    pub reads: Vec<Region>,
    /// What to copy back: exactly the bytes stored, since more would overwrite the owner's own stores.
    pub writes: Vec<Region>,
}

pub fn plan_reach(
    summary: &Summary,
    shape: LaunchShape,
    params: &[u8],
    allocations: &dyn Allocations,
) -> Reach {
    let known = || {
        let mut launch = Launch::new(summary.program().ok()?, shape, params, allocations).ok()?;
        let usages = launch.whole().ok()?;
        Some(
            usages
                .iter()
                .filter_map(|usage| touch(&launch, usage))
                .collect(),
        )
    };
    known().map_or(Reach::Unknown, Reach::Known)
}

fn touch(launch: &Launch, usage: &Usage) -> Option<Touch> {
    let reads = usage.widened().reads;
    let hulls = reads
        .iter()
        .chain(&usage.writes)
        .filter(|region| !region.is_empty())
        .map(Region::hull);
    let hull = hulls.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
    let is_certain = |write| {
        usage
            .certain_writes
            .iter()
            .any(|certain| certain.contains(write))
    };
    let replica = (usage.writes.iter().all(is_certain))
        .then(|| launch.pointer_offsets_into(&usage.allocation))
        .flatten()
        .map(|pointer_offsets| Replica {
            pointer_offsets,
            reads,
            writes: usage.writes.clone(),
        });
    Some(Touch { hull, replica })
}
