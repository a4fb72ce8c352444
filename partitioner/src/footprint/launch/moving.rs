//! Whether a launch would do the same on a copy of its memory, and which pointers must move for that.

use std::ops::Range;

use troika_ptx::analysis::{Access, AccessKind, Cause};

use super::Launch;
use crate::Unsplit;
use crate::footprint::pointers::{Degree, Pointer, PointerSet, degrees, members};
use crate::split::Refusal;

impl Launch<'_> {
    /// The parameter words to patch so that the kernel sees a mirror of its memory and nothing else
    /// changes, or why there are none.
    pub fn pointer_offsets(&self) -> Result<Vec<usize>, Refusal> {
        let mut bases = 0;
        for access in &self.accesses {
            match self.degrees[access.address] {
                Degree::Linear { times: 1, of } => bases |= of,
                _ => return Err(Unsplit::UnreplicatedMemory.at(access.line)),
            }
        }
        // An end pointer must move with its array; a number that only looks like a pointer must not.
        let moved = self
            .hide_move(PointerSet::MAX, &self.degrees)
            .or_else(|_| {
                let degrees = degrees(self.program, &self.evaluation, &self.pointers, bases);
                self.hide_move(bases, &degrees)
            })?;
        let moved = members(&self.pointers, moved);
        Ok(moved.map(|(_, it)| it.offset).collect())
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
        let mut obstacles = self.obstacles();
        (obstacles.all(|obstacle| matches!(obstacle.cause, Cause::Variable { .. }))
            && !self.signals_through_own_memory
            && self.accesses.iter().all(follows_its_base)
            && self.stay_unobserved(moved, &degrees).is_ok())
        .then(|| {
            members(&self.pointers, moved)
                .map(|(_, it)| it.offset)
                .collect()
        })
    }

    /// The pointers, if moving them moves every access with them and changes nothing else.
    fn hide_move(&self, moved: PointerSet, degrees: &[Degree]) -> Result<PointerSet, Refusal> {
        let is_rebased = |access: &Access| {
            degrees[access.address].is(1) && self.program.values[access.address].bits == 64
        };
        match self.accesses().find(|access| !is_rebased(access)) {
            Some(access) => Err(Unsplit::PointerEscapes.at(access.line)),
            None => self.stay_unobserved(moved, degrees).map(|()| moved),
        }
    }

    /// Fails if moving these pointers changes anything that the kernel stores or branches on.
    fn stay_unobserved(&self, moved: PointerSet, degrees: &[Degree]) -> Result<(), Refusal> {
        let is_indexed = |pointer: &Pointer| {
            self.program
                .indexed_params
                .iter()
                .any(|it| it.contains(&pointer.offset))
        };
        if members(&self.pointers, moved).any(|(_, pointer)| is_indexed(pointer)) {
            return Err(Unsplit::PointerEscapes.into());
        }
        let blocks = self.reached();
        let mut observed = blocks.flat_map(|it| it.observed.iter().zip(&it.observed_lines));
        match observed.find(|&(&value, _)| !degrees[value].is(0)) {
            Some((_, &line)) => Err(Unsplit::PointerEscapes.at(line)),
            None => Ok(()),
        }
    }
}
