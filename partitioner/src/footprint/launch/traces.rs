//! The accesses behind a usage, one by one, for when the parts' usages meet.

use std::ops::Range;

use smallvec::SmallVec;
use troika_ptx::analysis::{AccessKind, Update};

use super::Launch;
use crate::Region;
use crate::footprint::pattern::Pattern;
use crate::footprint::solver::{Atom, Interval, Kind, System};

/// What one pattern of a slab touches of one allocation.
pub(crate) struct Trace<'a> {
    pattern: &'a Pattern,
    slab: Option<(Atom, Interval)>,
    pub regions: SmallVec<[Region; 3]>,
    /// The address follows from the indices, and its pointer is in this allocation.
    pub is_known: bool,
}

impl Trace<'_> {
    pub fn kind(&self) -> AccessKind {
        self.pattern.kind
    }

    /// `None` for a load.
    pub fn update(&self) -> Option<Update> {
        self.pattern.update
    }

    pub fn bytes(&self) -> u32 {
        self.pattern.bytes
    }

    pub fn line(&self) -> u32 {
        self.pattern.line
    }

    /// Whether it raises a flag: where data says so, any thread stores one constant in one place.
    pub fn raises_flag(&self) -> bool {
        matches!(self.update(), Some(Update::Store { is_constant, .. }) if is_constant)
            && self.pattern.address.as_constant().is_some()
            && !self.pattern.guard.is_exact
    }

    pub fn may_overlap(&self, region: &Region) -> bool {
        self.regions.iter().any(|it| it.may_overlap(region))
    }
}

impl Launch<'_> {
    pub fn traces(
        &self,
        axis: usize,
        blocks: Range<u32>,
        allocation: &Range<u64>,
    ) -> Vec<Trace<'_>> {
        let (solver, slab) = (&self.evaluation.solver, self.narrowed(axis, blocks));
        let patterns = self.patterns.iter().filter(|it| it.reaches(allocation));
        patterns
            .filter_map(|pattern| {
                Some(Trace {
                    pattern,
                    slab,
                    regions: (pattern.cover(solver, slab, &self.budget)?).clipped(allocation),
                    is_known: solver.kind_of(&pattern.address) < Kind::Data
                        && pattern.allocations().any(|it| it == *allocation),
                })
            })
            .collect()
    }

    /// False only if no access of one trace shares a byte with any of the other.
    pub fn may_meet(&self, a: &Trace, b: &Trace) -> bool {
        let system = |Trace { pattern, slab, .. }: &Trace| {
            System::new(
                &self.evaluation.solver,
                &pattern.guard,
                &pattern.address,
                *slab,
            )
            .simplified(&self.search_budget)
        };
        b.regions.iter().any(|region| a.may_overlap(region))
            && system(a).zip(system(b)).is_some_and(|(first, second)| {
                first.may_meet(a.bytes(), &second, b.bytes(), &self.search_budget)
            })
    }

    /// Whether [`Self::may_meet`] has run out of budget, and so assumes the worst.
    pub fn has_stopped_searching(&self) -> bool {
        self.search_budget.is_spent()
    }
}
