//! The merged device's memory: allocating it, and giving each device room for its share.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use troika_partitioner::{Lane, Region};
use troika_topology::DeviceId;

use super::{Merged, State};
use crate::Result;

/// The bytes that each device is about to touch. A cached plan keeps its own.
pub(super) struct Needs {
    regions: Vec<(DeviceId, Region)>,
    are_met: AtomicBool,
}

impl Needs {
    /// Regions outside the arena are ignored.
    pub fn new(regions: impl IntoIterator<Item = (DeviceId, Region)>) -> Self {
        Self {
            regions: regions.into_iter().collect(),
            are_met: false.into(),
        }
    }
}

impl Merged {
    /// `None` if this context has no arena.
    pub fn allocate(&self, bytes: u64) -> Option<Result<u64>> {
        let arena = self.arena.as_ref()?;
        // The arena may need nothing of a device, and must still report a fault on one.
        let healthy = self
            .check()
            .and_then(|()| self.workers.home().memory().available());
        Some(healthy.and_then(|_| arena.lock().allocate(bytes)))
    }

    /// Frees idle memory, if it is the arena's.
    pub fn free(&self, start: u64) -> bool {
        let Some(arena) = &self.arena else {
            return false;
        };
        // The directory forgets first: another thread may get the addresses at once.
        let Some(range) = arena.lock().containing(start) else {
            return false;
        };
        self.forget(range);
        // Opaque work on any stream may have queued a copy of it. These queues are never behind a gate.
        let state = self.state.lock();
        let copying = state
            .executor
            .own_queues()
            .filter(|(lane, _)| !matches!(lane, Lane::Compute(_)));
        let copying: Vec<_> = copying.map(|(_, queue)| Arc::clone(queue)).collect();
        drop(state);
        for queue in copying {
            // A fault is reported by other calls, and stops the copy.
            let _ = queue.synchronize();
        }
        arena.lock().free(start);
        true
    }

    /// Drops the replicas of memory that is being freed.
    pub fn forget(&self, range: Range<u64>) {
        self.state.lock().planner.free(range);
    }

    /// Addresses for Troika's own use, which home can always reach and `free` frees.
    pub(super) fn allocate_own(&self, bytes: u64) -> Result<u64> {
        self.allocate(bytes)
            .unwrap_or(Err(crate::Code::OUT_OF_MEMORY.into()))
    }

    /// Gives each device its own memory behind `needs`, moving other data out if it has to, and
    /// tells whether it could. The caller holds no lock and is not issuing work.
    pub(super) fn make_room(&self, needs: &Needs) -> Result<bool> {
        Ok(self.has_room(&mut *self.lock()?, needs))
    }

    /// Whether the devices other than home have memory behind `needs`, or can get it with no wait.
    /// If so, they keep it for as long as `state` stays locked.
    pub(super) fn has_room(&self, _state: &mut State, needs: &Needs) -> bool {
        let Some(arena) = &self.arena else {
            return false;
        };
        let back = || {
            let mut arena = arena.lock();
            let mut away = needs.regions.iter().filter(|it| it.0 != DeviceId::HOME);
            away.all(|&(device, region)| arena.back(device, region).is_ok())
        };
        let are_met = needs.are_met.load(Relaxed) || back();
        needs.are_met.store(are_met, Relaxed);
        are_met
    }
}
