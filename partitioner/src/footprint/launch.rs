//! One launch, evaluated: its patterns of access, and whatever forbids splitting it.

use std::ops::Range;

use smallvec::SmallVec;
use troika_ptx::analysis::{Access, AccessKind, Block, Cause, Op, Program};

use super::evaluate::{Evaluation, evaluate};
use super::pattern::{Cover, Pattern, rolled_up};
use super::pointers::{Degree, Pointer, PointerSet, degrees, members, own_degrees, pointers_in};
use super::solver::{Budget, Interval, Kind};
use super::{Allocations, LaunchShape, Usage};
use crate::Unsplit;

/// For turning patterns into regions, over the whole launch and all the splits that are tried.
const BUDGET: usize = 3_000_000;
/// An address that ranges further than this is itself data, and not a pointer plus an index.
const WIDEST_INDEX: i128 = 1 << 44;
/// How many addresses of a range are looked up, to see that it is not replicable memory.
const PROBES: i128 = 8;

pub(crate) struct Launch<'a> {
    program: &'a Program,
    allocations: &'a dyn Allocations,
    evaluation: Evaluation<'a>,
    pointers: Vec<Pointer>,
    /// With every one of `pointers` moved.
    degrees: Vec<Degree>,
    /// The accesses that go through parameters, or through addresses of unknown origin.
    accesses: Vec<&'a Access>,
    patterns: Vec<Pattern>,
    /// Some address is made of pointers, but is not one of them plus a number.
    has_mixed_address: bool,
    /// An access that is not among `accesses`, such as to a module variable, is atomic or ordered.
    signals_through_own_memory: bool,
    budget: Budget,
}

impl<'a> Launch<'a> {
    pub fn new(
        program: &'a Program,
        shape: LaunchShape,
        params: &'a [u8],
        allocations: &'a dyn Allocations,
    ) -> Result<Self, Unsplit> {
        let is_missing = |op: &Op, bits: u32| matches!(op, Op::Param(at) if at + bits.div_ceil(8) as usize > params.len());
        if shape.grid.contains(&0)
            || shape.block.contains(&0)
            || program
                .values
                .iter()
                .any(|value| is_missing(&value.op, value.bits))
        {
            return Err(Unsplit::InvalidLaunch);
        }
        let mut evaluation = evaluate(program, shape, params);
        let pointers = pointers_in(program, params, allocations);
        let degrees = degrees(program, &evaluation, &pointers, PointerSet::MAX);
        let (mut accesses, mut patterns, mut own) = (Vec::new(), Vec::new(), None);
        let (mut has_mixed_address, mut signals_through_own_memory) = (false, false);
        for (access, cases) in std::mem::take(&mut evaluation.accesses) {
            let degree = degrees[access.address];
            if degree.is(0)
                && own.get_or_insert_with(|| own_degrees(program, &evaluation))[access.address]
                    .is(1)
            {
                signals_through_own_memory |= access.ordered || access.kind == AccessKind::Atomic;
                continue;
            }
            let bases = match degree {
                Degree::Linear { times: 1, of } => members(&pointers, of),
                Degree::Linear { times: 0, .. } => members(&pointers, 0),
                _ => {
                    has_mixed_address = true;
                    continue;
                }
            };
            let mut allocations: SmallVec<_> = bases
                .map(|(_, it)| (it.allocation.start, it.allocation.end))
                .collect();
            allocations.sort_unstable();
            allocations.dedup();
            accesses.push(access);
            patterns.extend(cases.into_iter().map(|case| Pattern {
                kind: access.kind,
                allocations: allocations.clone(),
                bytes: access.bytes,
                guard: case.guard,
                address: case.form,
            }));
        }
        let patterns = rolled_up(patterns, &mut evaluation.solver);
        let budget = Budget::new(BUDGET);
        Ok(Self {
            program,
            allocations,
            evaluation,
            pointers,
            degrees,
            accesses,
            patterns,
            has_mixed_address,
            signals_through_own_memory,
            budget,
        })
    }

    /// Instructions that one thread executes, roughly.
    pub fn instructions_per_thread(&self) -> u64 {
        self.evaluation.instructions
    }

    /// What the whole launch does to each allocation, or why that cannot be known.
    pub fn whole(&self) -> Result<Vec<Usage>, Unsplit> {
        let mut obstacles = self.reached().flat_map(|block| &block.obstacles);
        if let Some(obstacle) = obstacles.find(|obstacle| obstacle.cause.hides_accesses()) {
            return Err(Unsplit::Kernel(obstacle.clone()));
        }
        if self.has_mixed_address {
            return Err(Unsplit::UnknownPointer);
        }
        let covers: Vec<_> = self.covers(None).collect();
        covers
            .iter()
            .try_for_each(|(pattern, cover)| self.stays_at_home(pattern, cover))?;
        Ok(self.usages(covers))
    }

    /// What the `blocks` along one axis do to each allocation, in the order of [`Self::whole`].
    pub fn slab(&self, axis: usize, blocks: Range<u32>) -> Result<Vec<Usage>, Unsplit> {
        if self.budget.is_spent() {
            return Err(Unsplit::TooComplex);
        }
        let range = Interval::new(blocks.start.into(), i128::from(blocks.end) - 1);
        let atom = self.evaluation.block_index[axis].atoms().next();
        Ok(self.usages(self.covers(atom.map(|atom| (atom, range)))))
    }

    /// Whether the analysis ran out of budget, and so assumed the worst.
    pub fn was_cut_short(&self) -> bool {
        self.evaluation.solver.budget.is_spent()
    }

    /// Whether data, or arithmetic that is not affine, decides where the allocation is so accessed.
    pub fn depends_on_data(&self, allocation: &Range<u64>, kind: AccessKind) -> bool {
        self.patterns.iter().any(|pattern| {
            pattern.kind == kind
                && pattern.allocations().any(|it| it == *allocation)
                && self.evaluation.solver.kind_of(&pattern.address) == Kind::Data
        })
    }

    /// The parameter words to patch so that the kernel does the same on a mirror of its memory, or
    /// why it cannot run there in parts.
    pub fn pointer_offsets(&self) -> Result<Vec<usize>, Unsplit> {
        let is_harmless = |cause: &Cause| matches!(cause, Cause::Variable { name, read_only: true } if self.allocations.is_unseen_by_host(name));
        let mut obstacles = self.reached().flat_map(|block| &block.obstacles);
        if let Some(obstacle) = obstacles.find(|obstacle| !is_harmless(&obstacle.cause)) {
            return Err(Unsplit::Kernel(obstacle.clone()));
        }
        let mut bases = 0;
        for access in &self.accesses {
            match self.degrees[access.address] {
                _ if access.kind == AccessKind::Atomic => return Err(Unsplit::Atomic),
                _ if access.ordered => return Err(Unsplit::OrderedAccess),
                Degree::Linear { times: 1, of } => bases |= of,
                _ => return Err(Unsplit::UnreplicatedMemory),
            }
        }
        // An end pointer must move with its array; a number that only looks like a pointer must not.
        let offsets = |moved| {
            members(&self.pointers, moved)
                .map(|(_, it)| it.offset)
                .collect()
        };
        if self.hides_move(PointerSet::MAX, &self.degrees) {
            Ok(offsets(PointerSet::MAX))
        } else if self.hides_move(
            bases,
            &degrees(self.program, &self.evaluation, &self.pointers, bases),
        ) {
            Ok(offsets(bases))
        } else {
            Err(Unsplit::PointerEscapes)
        }
    }

    /// The parameter words to patch so that the kernel itself does the same on a copy of one
    /// allocation. `None` if it might not, or if others may be watching that memory as it runs.
    pub fn pointer_offsets_into(&self, allocation: &Range<u64>) -> Option<Vec<usize>> {
        let inside = self
            .pointers
            .iter()
            .enumerate()
            .filter(|(_, it)| it.allocation == *allocation);
        let moved = inside.fold(0, |set: PointerSet, (index, _)| set | 1 << index);
        let degrees = degrees(self.program, &self.evaluation, &self.pointers, moved);
        let follows_its_base = |access: &&Access| {
            let Degree::Linear { of, .. } = self.degrees[access.address] else {
                return false;
            };
            let is_rebased =
                degrees[access.address].is(1) && self.program.values[access.address].bits == 64;
            let follows = if of & moved == 0 {
                degrees[access.address].is(0)
            } else {
                is_rebased && of & !moved == 0
            };
            follows && access.kind != AccessKind::Atomic && !access.ordered
        };
        let mut obstacles = self.reached().flat_map(|block| &block.obstacles);
        (obstacles.all(|obstacle| matches!(obstacle.cause, Cause::Variable { .. }))
            && !self.signals_through_own_memory
            && self.accesses.iter().all(follows_its_base)
            && self.is_unobserved(moved, &degrees))
        .then(|| {
            members(&self.pointers, moved)
                .map(|(_, it)| it.offset)
                .collect()
        })
    }

    /// Whether moving these pointers moves every access with them, and changes nothing else.
    fn hides_move(&self, moved: PointerSet, degrees: &[Degree]) -> bool {
        let is_rebased = |access: &&Access| {
            degrees[access.address].is(1) && self.program.values[access.address].bits == 64
        };
        self.accesses.iter().all(is_rebased) && self.is_unobserved(moved, degrees)
    }

    /// Whether moving these pointers changes nothing that the kernel stores or branches on.
    fn is_unobserved(&self, moved: PointerSet, degrees: &[Degree]) -> bool {
        let is_indexed = |pointer: &Pointer| {
            self.program
                .indexed_params
                .iter()
                .any(|it| it.contains(&pointer.offset))
        };
        !members(&self.pointers, moved).any(|(_, pointer)| is_indexed(pointer))
            && self
                .reached()
                .flat_map(|block| &block.observed)
                .all(|&value| degrees[value].is(0))
    }

    fn reached(&self) -> impl Iterator<Item = &Block> {
        let blocks = self.program.blocks.iter().enumerate();
        blocks
            .filter(|&(id, _)| self.evaluation.may_reach(id))
            .map(|(_, block)| block)
    }

    fn covers(&self, slab: Option<(usize, Interval)>) -> impl Iterator<Item = (&Pattern, Cover)> {
        let solver = &self.evaluation.solver;
        self.patterns
            .iter()
            .filter_map(move |it| Some((it, it.cover(solver, slab, &self.budget)?)))
    }

    /// Regions are clipped to the allocations of their pointers, since C++ lets no access leave
    /// those. This catches the programs that are seen to do so anyway.
    fn stays_at_home(&self, pattern: &Pattern, cover: &Cover) -> Result<(), Unsplit> {
        let Range { start, end } = cover.hull;
        let is_known = self.evaluation.solver.kind_of(&pattern.address) < Kind::Data;
        let meets_an_allocation = || {
            let mut probes = (0..=PROBES).map(|nth| start + (end - 1 - start) * nth / PROBES);
            probes.any(|at| {
                u64::try_from(at).is_ok_and(|at| self.allocations.containing(at).is_some())
            })
        };
        let mut homes = pattern
            .allocations()
            .map(|it| i128::from(it.start)..i128::from(it.end));
        if pattern.allocations.is_empty() {
            return if self.was_cut_short() {
                Err(Unsplit::TooComplex)
            } else if end - start > WIDEST_INDEX || is_known && meets_an_allocation() {
                Err(Unsplit::UnknownPointer)
            } else {
                is_known.then_some(()).ok_or(Unsplit::UnreplicatedMemory)
            };
        }
        let may_be_biased = self.pointers.iter().any(|pointer| {
            !pointer.is_at_start && pattern.allocations().any(|it| it == pointer.allocation)
        });
        let strays = if cover.reaches_its_ends || may_be_biased {
            !homes.any(|home| home.start <= start && end <= home.end)
        } else {
            !homes.any(|home| home.start < end && start < home.end)
                && is_known
                && meets_an_allocation()
        };
        if strays {
            Err(Unsplit::OutOfBounds)
        } else {
            Ok(())
        }
    }

    /// One usage for each allocation that a parameter points into, in address order.
    fn usages<'p>(&self, covers: impl IntoIterator<Item = (&'p Pattern, Cover)>) -> Vec<Usage> {
        let unused = |pointer: &Pointer| Usage {
            allocation: pointer.allocation.clone(),
            ..Usage::default()
        };
        let mut usages: Vec<_> = self.pointers.iter().map(unused).collect();
        usages.sort_by_key(|usage| usage.allocation.start);
        usages.dedup_by_key(|usage| usage.allocation.start);
        for (pattern, cover) in covers {
            for usage in usages
                .iter_mut()
                .filter(|usage| pattern.allocations().any(|it| it == usage.allocation))
            {
                let regions = cover.clipped(&usage.allocation);
                if pattern.kind != AccessKind::Write {
                    usage.reads.extend(&regions);
                }
                if pattern.kind != AccessKind::Read {
                    usage.writes.extend(&regions);
                }
                if pattern.kind == AccessKind::Write
                    && let Some(certain) = cover.certain()
                {
                    usage
                        .certain_writes
                        .extend(certain.clipped(&usage.allocation));
                }
            }
        }
        usages.into_iter().map(Usage::joined).collect()
    }
}
