//! Every mapping of the process, and the lock that keeps their memory where it is.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};

use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use troika_topology::DeviceId;

use super::{DeviceSet, Mapping};

#[derive(Default)]
pub(crate) struct Mappings {
    by_start: RwLock<BTreeMap<u64, Weak<Mapping>>>,
    /// The devices at either end of access that was ever given with no path in the hardware.
    sharing: AtomicU64,
    /// A kernel that polls may be handed memory that is allocated while it runs.
    pub(crate) shares_from_birth: AtomicBool,
    /// Shared while work is issued, and exclusive while memory moves or a kernel runs alone.
    pub(crate) stillness: RwLock<()>,
    /// The thread that holds it for such a kernel.
    lone_issuer: Mutex<Option<ThreadId>>,
}

impl Mappings {
    pub(super) fn list(&self, mapping: &Arc<Mapping>) {
        let mut listed = self.by_start.write();
        listed.insert(mapping.range.start, Arc::downgrade(mapping));
    }

    pub(super) fn unlist(&self, start: u64) {
        self.by_start.write().remove(&start);
    }

    pub fn overlapping(&self, range: Range<u64>) -> Vec<Arc<Mapping>> {
        let mut found: Vec<_> = {
            let listed = self.by_start.read();
            let first = listed
                .range(..=range.start)
                .next_back()
                .map_or(range.start, |(&start, _)| start);
            listed
                .range(first..range.end.max(first))
                .filter_map(|(_, mapping)| mapping.upgrade())
                .collect()
        };
        // With no lock held, since this may drop the last reference to one.
        found.retain(|mapping| mapping.range.end > range.start);
        found
    }

    pub(super) fn note_sharing(&self, user: DeviceId, owner: DeviceId) {
        let ends = DeviceSet::only(user).with(owner, true);
        self.sharing.fetch_or(ends.0, Relaxed);
    }

    pub fn shares_over_staged_link(&self, device: DeviceId) -> bool {
        DeviceSet(self.sharing.load(Relaxed)).has(device)
    }

    /// Keeps all memory where it is, for as long as the guard lives.
    pub fn hold_still(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.stillness.try_read_recursive().or_else(|| {
            let is_ours = *self.lone_issuer.lock() == Some(thread::current().id());
            (!is_ours).then(|| self.stillness.read_recursive())
        })
    }

    /// Lets this thread issue work while it holds all other work back.
    pub fn issue_alone<T>(&self, _still: RwLockWriteGuard<'_, ()>, issue: impl FnOnce() -> T) -> T {
        *self.lone_issuer.lock() = Some(thread::current().id());
        let result = issue();
        *self.lone_issuer.lock() = None;
        result
    }
}
