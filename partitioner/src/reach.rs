//! What one unsplit launch touches, and whether it could run on copies of that instead.

use std::cell::RefCell;
use std::ops::Range;

use troika_ptx::analysis::Summary;

use crate::footprint::{Launch, Usage};
use crate::region::hull_of;
use crate::{Allocations, LaunchShape, Region};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// One item for each allocation that it may touch.
    Known(Vec<Touch>),
    /// It follows only its arguments, but an index may lead one of them into another allocation.
    /// These hold every byte that it may touch, and may be as wide as the index's type.
    Indexed(Vec<Range<u64>>),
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
    plan(summary, shape, params, allocations, false)
}

/// The same for a launch that runs while nothing else does. A replica then needs no exact stores,
/// since what the kernel leaves alone can be written back too.
pub fn plan_reach_alone(
    summary: &Summary,
    shape: LaunchShape,
    params: &[u8],
    allocations: &dyn Allocations,
) -> Reach {
    plan(summary, shape, params, allocations, true)
}

fn plan(
    summary: &Summary,
    shape: LaunchShape,
    params: &[u8],
    allocations: &dyn Allocations,
    is_alone: bool,
) -> Reach {
    let memory = Unlisted {
        allocations,
        strays: RefCell::default(),
    };
    let known = || -> Option<Vec<Touch>> {
        let mut launch = Launch::new(summary.program().ok()?, shape, params, &memory).ok()?;
        let usages = launch.whole().ok()?;
        Some(
            usages
                .iter()
                .filter_map(|usage| touch(&launch, usage, is_alone))
                .collect(),
        )
    };
    match (known(), memory.strays.take()) {
        (None, _) => Reach::Unknown,
        (Some(touches), strays) if strays.is_empty() => Reach::Known(touches),
        (Some(touches), mut ranges) => {
            ranges.extend(touches.into_iter().map(|touch| touch.hull));
            Reach::Indexed(ranges)
        }
    }
}

/// Notes the accesses that may leave their allocations, and does not list what else they meet.
struct Unlisted<'a> {
    allocations: &'a dyn Allocations,
    strays: RefCell<Vec<Range<u64>>>,
}

impl Allocations for Unlisted<'_> {
    fn containing(&self, address: u64) -> Option<Range<u64>> {
        self.allocations.containing(address)
    }

    fn meeting(&self, range: Range<u64>) -> Option<Box<dyn Iterator<Item = Range<u64>> + '_>> {
        self.strays.borrow_mut().push(range);
        Some(Box::new(std::iter::empty()))
    }

    fn admits(&self, range: Range<u64>) -> bool {
        self.strays.borrow_mut().push(range);
        true
    }

    fn group_of(&self, allocation: &Range<u64>) -> u64 {
        self.allocations.group_of(allocation)
    }

    fn is_unseen_by_host(&self, variable: &str) -> bool {
        self.allocations.is_unseen_by_host(variable)
    }
}

fn touch(launch: &Launch, usage: &Usage, is_alone: bool) -> Option<Touch> {
    let reads = usage.widened().reads;
    let hull = hull_of_all(reads.iter().chain(&usage.writes))?;
    if is_alone {
        let replica = |pointer_offsets| Replica {
            pointer_offsets,
            reads: vec![Region::contiguous(hull.clone())],
            writes: Vec::from_iter(hull_of_all(&usage.writes).map(Region::contiguous)),
        };
        let replica = launch
            .pointer_offsets_into(&usage.allocation, true)
            .map(replica);
        return Some(Touch { hull, replica });
    }
    let is_certain = |write| {
        usage
            .certain_writes
            .iter()
            .any(|certain| certain.contains(write))
    };
    let replica = (usage.writes.iter().all(is_certain))
        .then(|| launch.pointer_offsets_into(&usage.allocation, false))
        .flatten()
        .map(|pointer_offsets| Replica {
            pointer_offsets,
            reads,
            writes: usage.writes.clone(),
        });
    Some(Touch { hull, replica })
}

fn hull_of_all<'a>(regions: impl IntoIterator<Item = &'a Region>) -> Option<Range<u64>> {
    let hulls = regions.into_iter().filter(|region| !region.is_empty());
    hulls.map(Region::hull).reduce(hull_of)
}
