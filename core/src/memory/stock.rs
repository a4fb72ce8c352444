//! Where tracts come from and go back to. Each is one allocation of the back end.
//!
//! Freeing may wait for all of a device's work, which may be waiting for the program. So a tract
//! that is given up stays as a spare, until a call that waits anyway or memory runs short.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use troika_partitioner::WIDEST_GAP;
use troika_topology::DeviceId;

use crate::backend::{self, ContextKind, GRANULE};
use crate::machine::Machine;
use crate::{Code, Result};

/// Backed on both sides of a tract. Kernels that read a little outside their allocation work on a
/// GPU, by luck, and should have that luck here.
pub(crate) const MARGIN: u64 = 64 << 10;

const PAGE: u64 = 4 << 10;

/// With this much more than its size, a tract can start anywhere in a granule.
const PADDING: u64 = GRANULE + 2 * MARGIN;

/// Tracts in the middle of their padding are too far apart for one copy to have rows in two.
const _: () = assert!(PADDING - PAGE >= WIDEST_GAP);

/// The most that smaller allocations share. That much is also not worth giving back.
pub(super) const SHARED_BYTES: u64 = 32 << 20;

/// Where tracts come from.
#[derive(Clone)]
pub(crate) struct Supplier {
    pub machine: Arc<Machine>,
    pub device: DeviceId,
    pub context: Arc<dyn backend::Context>,
    pub in_host: bool,
}

/// An allocation of the back end.
struct Entry {
    device: DeviceId,
    context: Arc<dyn backend::Context>,
    in_host: bool,
    address: u64,
    bytes: u64,
}

impl Entry {
    fn free(self) {
        let memory = self.context.memory();
        // After a fault the back end may refuse, and its reset then frees the memory.
        let _ = match self.in_host {
            true => memory.free_host(self.address),
            false => memory.free(self.address),
        };
    }
}

#[derive(Default)]
struct Entries {
    /// By a number that is never used again.
    live: BTreeMap<u64, Entry>,
    last_number: u64,
    /// The latest is last.
    spare: Vec<Entry>,
}

/// Every tract of the process.
#[derive(Default)]
pub(crate) struct Stock {
    entries: Mutex<Entries>,
    keepers: Mutex<BTreeMap<DeviceId, Arc<dyn backend::Context>>>,
}

impl Drop for Stock {
    /// Those of a keeper are left, since no reset frees them.
    fn drop(&mut self) {
        self.entries.get_mut().spare.drain(..).for_each(Entry::free);
    }
}

/// It must be idle when it is dropped.
pub(crate) struct Tract {
    machine: Arc<Machine>,
    number: u64,
    pub range: Range<u64>,
}

impl Drop for Tract {
    fn drop(&mut self) {
        let Entries { live, spare, .. } = &mut *self.machine.stock.entries.lock();
        spare.extend(live.remove(&self.number));
    }
}

impl Supplier {
    pub fn on_device(
        machine: &Arc<Machine>,
        (device, context): (DeviceId, &Arc<dyn backend::Context>),
    ) -> Self {
        Self {
            machine: Arc::clone(machine),
            device,
            context: Arc::clone(context),
            in_host: false,
        }
    }

    /// A tract whose distance from `like`, if that is given, is whole granules.
    pub fn tract(&self, bytes: u64, like: Option<u64>) -> Result<Tract> {
        let padded = bytes.checked_add(PADDING).ok_or(Code::OUT_OF_MEMORY)?;
        let entry = self
            .reuse(padded)
            .map_or_else(|| self.allocate(padded), Ok)?;
        let first = entry.address + MARGIN;
        let start = match like {
            Some(like) => first + like.wrapping_sub(first) % GRANULE,
            None => (first + GRANULE / 2).next_multiple_of(PAGE),
        };
        let entries = &mut *self.machine.stock.entries.lock();
        entries.last_number += 1;
        entries.live.insert(entries.last_number, entry);
        Ok(Tract {
            machine: Arc::clone(&self.machine),
            number: entries.last_number,
            range: start..start + bytes,
        })
    }

    fn reuse(&self, bytes: u64) -> Option<Entry> {
        let spare = &mut self.machine.stock.entries.lock().spare;
        let index = spare.iter().rposition(|entry| {
            Arc::ptr_eq(&entry.context, &self.context)
                && entry.in_host == self.in_host
                && (entry.bytes.checked_sub(bytes)).is_some_and(|more| more <= bytes / 8)
        })?;
        Some(spare.remove(index))
    }

    fn allocate(&self, bytes: u64) -> Result<Entry> {
        let memory = self.context.memory();
        Ok(Entry {
            device: self.device,
            context: Arc::clone(&self.context),
            in_host: self.in_host,
            address: match self.in_host {
                true => memory.allocate_host(bytes, 0)?,
                false => memory.allocate(bytes)?,
            },
            bytes,
        })
    }
}

impl Machine {
    /// A context of our own, for tracts that must outlive the program's.
    pub fn keeper(&self, device: DeviceId) -> Result<Arc<dyn backend::Context>> {
        let mut keepers = self.stock.keepers.lock();
        if let Some(keeper) = keepers.get(&device) {
            return Ok(Arc::clone(keeper));
        }
        let keeper = self.backend(device).open_context(ContextKind::Created)?;
        keeper.activate()?;
        Ok(Arc::clone(keepers.entry(device).or_insert(keeper)))
    }

    fn share_memory(&self, a: DeviceId, b: DeviceId) -> bool {
        self.identity(a).processor == self.identity(b).processor
    }

    /// What `device` could still give us, when its back end has `available` bytes.
    pub fn obtainable_bytes(&self, device: DeviceId, available: u64) -> u64 {
        if self.has_virtual_memory(device) {
            return available;
        }
        let spare = &self.stock.entries.lock().spare;
        let spare = spare
            .iter()
            .filter(|it| self.share_memory(it.device, device) && !it.in_host);
        (available + spare.map(|entry| entry.bytes).sum::<u64>()).saturating_sub(PADDING)
    }

    /// Frees the spares of a device that is short of memory. It may wait for the device's work.
    pub fn free_spares(&self, device: DeviceId) {
        self.free_spares_if(|entry| self.share_memory(entry.device, device));
    }

    /// Frees all but a small spare of each context, unless that could mean waiting for work.
    pub fn trim_spares(&self) {
        let is_excess = || {
            let mut keeping = Vec::new();
            move |entry: &Entry| {
                let owner = Arc::as_ptr(&entry.context).addr();
                let is_kept = entry.bytes <= SHARED_BYTES + PADDING && !keeping.contains(&owner);
                keeping.extend(is_kept.then_some(owner));
                !is_kept
            }
        };
        let has_excess = self.stock.entries.lock().spare.iter().any(is_excess());
        if has_excess && self.streams_have_drained() {
            self.free_spares_if(is_excess());
        }
    }

    /// `unwanted` sees the latest first.
    fn free_spares_if(&self, mut unwanted: impl FnMut(&Entry) -> bool) {
        let freed: Vec<_> = {
            let spare = &mut self.stock.entries.lock().spare;
            spare.reverse();
            let freed = spare.extract_if(.., |entry| unwanted(entry)).collect();
            spare.reverse();
            freed
        };
        freed.into_iter().for_each(Entry::free);
    }

    /// Frees all the tracts of an idle context that is about to end, whoever still holds one.
    pub fn free_tracts(&self, context: &Arc<dyn backend::Context>) {
        let is_its = |entry: &Entry| Arc::ptr_eq(&entry.context, context);
        {
            let Entries { live, spare, .. } = &mut *self.stock.entries.lock();
            let held = live.iter().filter(|(_, entry)| is_its(entry));
            let numbers: Vec<_> = held.map(|(&number, _)| number).collect();
            spare.extend(numbers.iter().filter_map(|number| live.remove(number)));
        }
        self.free_spares_if(is_its);
    }
}
