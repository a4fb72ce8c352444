//! What a lane has touched lately, to find the node that a new one must follow.

use std::collections::VecDeque;

use troika_topology::DeviceId;

use crate::region::Region;
use crate::transfer::Slot;

/// A set of addresses of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Device(DeviceId),
    Slot(Slot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    pub space: Space,
    pub region: Region,
    pub writes: bool,
}

impl Access {
    pub fn read(space: Space, region: Region) -> Self {
        Self {
            space,
            region,
            writes: false,
        }
    }

    pub fn write(space: Space, region: Region) -> Self {
        Self {
            space,
            region,
            writes: true,
        }
    }

    pub fn conflicts(&self, other: &Self) -> bool {
        self.space == other.space
            && (self.writes || other.writes)
            && self.region.may_overlap(&other.region)
    }

    /// Whether everything that conflicts with `other` conflicts with this too.
    fn covers(&self, other: &Self) -> bool {
        self.space == other.space
            && (self.writes || !other.writes)
            && self.region.contains(&other.region)
    }
}

/// Bounds both the memory of a lane and the time to search it. A loop that
/// repeats its accesses replaces its own entries, and never fills it.
const CAPACITY: usize = 48;

#[derive(Debug, Default)]
pub(crate) struct History {
    /// Positions in the lane with their accesses, oldest first.
    recent: VecDeque<(u64, Access)>,
    /// Up to this position the accesses are forgotten, so any of them may conflict.
    forgotten: u64,
}

impl History {
    pub fn push(&mut self, position: u64, access: Access) {
        self.recent.retain(|(_, older)| !access.covers(older));
        if self.recent.len() == CAPACITY
            && let Some((oldest, _)) = self.recent.pop_front()
        {
            self.forgotten = oldest;
        }
        self.recent.push_back((position, access));
    }

    /// The last position after `known` that may conflict with one of `accesses`.
    pub fn last_conflict(&self, accesses: &[Access], known: u64) -> Option<u64> {
        self.recent
            .iter()
            .rev()
            .take_while(|(position, _)| *position > known)
            .find(|(_, older)| accesses.iter().any(|access| access.conflicts(older)))
            .map(|(position, _)| *position)
            .or((self.forgotten > known && !accesses.is_empty()).then_some(self.forgotten))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPACE: Space = Space::Device(DeviceId(0));

    fn word(index: u64) -> Region {
        Region::contiguous(index * 8..index * 8 + 8)
    }

    #[test]
    fn reads_conflict_only_with_writes() {
        let mut history = History::default();
        history.push(1, Access::write(SPACE, word(0)));
        history.push(2, Access::read(SPACE, word(0)));

        let conflict = |access, known| history.last_conflict(&[access], known);
        assert_eq!(conflict(Access::read(SPACE, word(0)), 0), Some(1));
        assert_eq!(conflict(Access::write(SPACE, word(0)), 0), Some(2));
        assert_eq!(conflict(Access::read(SPACE, word(0)), 1), None);
        assert_eq!(conflict(Access::write(SPACE, word(1)), 0), None);
    }

    #[test]
    fn a_forgotten_write_is_still_waited_for() {
        let mut history = History::default();
        for position in 1..=1000 {
            history.push(position, Access::write(SPACE, word(position)));
        }

        assert_eq!(history.recent.len(), CAPACITY);
        let conflict = history.last_conflict(&[Access::read(SPACE, word(7))], 0);
        assert!(conflict.is_some_and(|position| position >= 7));
    }
}
