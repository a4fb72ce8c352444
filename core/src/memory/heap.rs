//! Allocates from one reserved range of a device's addresses.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use troika_topology::DeviceId;

use super::{DeviceSet, Mapping, Segment};
use crate::backend::{self, GRANULE, Mapped};
use crate::machine::Machine;
use crate::{Code, Result};

const ALIGNMENT: u64 = 512;

/// Granules that are mapped together: one large allocation, or many small ones.
struct Slab {
    end: u64,
    is_shared: bool,
    mapping: Arc<Mapping>,
}

pub(crate) struct Heap {
    machine: Arc<Machine>,
    device: DeviceId,
    context: Arc<dyn backend::Context>,
    addresses: Range<u64>,
    users: DeviceSet,
    slabs: BTreeMap<u64, Slab>,
    /// Ends, by start.
    allocations: BTreeMap<u64, u64>,
    /// The shared slab that last had room.
    open_slab: Option<u64>,
}

impl Heap {
    /// A heap with addresses for all of the device's memory, for the kernels of `users`.
    pub fn reserve(
        machine: &Arc<Machine>,
        device: DeviceId,
        context: &Arc<dyn backend::Context>,
        users: DeviceSet,
    ) -> Result<Self> {
        // Far more than the memory, so that gaps and holes never fail an allocation.
        let bytes = (4 * machine.identity(device).memory_bytes).next_multiple_of(GRANULE);
        let start = context.memory().reserve(bytes).map_err(|error| {
            error.code.because(format!(
                "cannot reserve {} GiB of addresses for {} ({error}).\nRaise `ulimit -v`, or lower --memory.",
                bytes >> 30,
                machine.identity(device).id
            ))
        })?;
        Ok(Self {
            machine: Arc::clone(machine),
            device,
            context: Arc::clone(context),
            addresses: start..start + bytes,
            users,
            slabs: BTreeMap::new(),
            allocations: BTreeMap::new(),
            open_slab: None,
        })
    }

    pub fn addresses(&self) -> Range<u64> {
        self.addresses.clone()
    }

    /// Says whose kernels may use the heap's memory, now and later.
    pub fn allow(&mut self, users: DeviceSet) -> Result<()> {
        self.users = users;
        self.slabs
            .values()
            .try_for_each(|slab| slab.mapping.allow(users))
    }

    /// The allocation that holds `address`, or ends just before it.
    pub fn containing(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.allocations.range(..=address).next_back()?;
        (address <= end).then_some(start..end)
    }

    /// The slabs that overlap `range`.
    pub fn slabs(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let before_end = self.slabs.range(..range.end).rev();
        before_end
            .map(|(&start, slab)| start..slab.end)
            .take_while(move |slab| slab.end > range.start)
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        Code::OUT_OF_MEMORY.unless(bytes < self.addresses.end - self.addresses.start)?;
        let is_shared = with_gap(bytes) <= GRANULE / 2;
        let start = match is_shared
            .then(|| self.room_in_shared_slab(with_gap(bytes)))
            .flatten()
        {
            Some(start) => start,
            None => self.add_slab(bytes, is_shared)?,
        };
        if is_shared {
            self.open_slab = Some(start - start % GRANULE);
        }
        self.allocations.insert(start, start + bytes);
        Ok(start)
    }

    /// Frees an idle allocation, and returns its slab if that has gone with it.
    pub fn free(&mut self, start: u64) -> Option<Range<u64>> {
        self.allocations.remove(&start)?;
        let slab = self.slabs(start..start + 1).next()?;
        if self.allocations.range(slab.clone()).next().is_some() {
            self.open_slab = Some(slab.start);
            return None;
        }
        self.slabs.remove(&slab.start)?.mapping.unmap();
        Some(slab)
    }

    fn room_in_shared_slab(&self, room: u64) -> Option<u64> {
        let first = self.open_slab?;
        let slab = self.slabs.get(&first).filter(|slab| slab.is_shared)?;
        let taken = self.allocations.range(first..slab.end);
        let taken = taken.map(|(&start, &end)| start..start + with_gap(end - start));
        first_fit(first..slab.end, taken, room)
    }

    /// The gap is mapped too, free of charge: kernels that read a little past
    /// their allocation work on a GPU, by luck, and should have that luck here.
    fn add_slab(&mut self, bytes: u64, is_shared: bool) -> Result<u64> {
        let (needed, span) = (
            bytes.next_multiple_of(GRANULE),
            with_gap(bytes).next_multiple_of(GRANULE),
        );
        let taken = self.slabs.iter().map(|(&start, slab)| start..slab.end);
        let start = first_fit(self.addresses(), taken, span).ok_or(Code::OUT_OF_MEMORY)?;
        let memory = (self.device, self.context.memory());
        let create = |bytes| Segment::create(&self.machine, memory, bytes, needed, Mapped::Once);
        let segment = create(span).or_else(|_| create(needed))?;
        let slab = Slab {
            end: start + span,
            is_shared,
            mapping: segment.map(start..start + segment.bytes, 0, self.users)?,
        };
        if self.machine.mappings.shares_from_birth.load(Relaxed) && slab.mapping.may_have_to_move()
        {
            // Nothing can be using it yet, so this needs no wait.
            segment.move_to_host()?;
        }
        self.slabs.insert(start, slab);
        Ok(start)
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.slabs.values().for_each(|slab| slab.mapping.unmap());
        self.context.memory().unreserve(self.addresses());
    }
}

/// The room that an allocation takes. A gap follows each, so that a pointer one
/// past its end is never taken for the start of the next.
fn with_gap(bytes: u64) -> u64 {
    (bytes + 1).next_multiple_of(ALIGNMENT)
}

/// The parts of `all` that the ascending ranges `taken` leave.
pub(crate) fn holes(
    all: Range<u64>,
    taken: impl Iterator<Item = Range<u64>>,
) -> impl Iterator<Item = Range<u64>> {
    let mut cursor = all.start;
    taken
        .chain(std::iter::once(all.end..all.end))
        .map(move |range| {
            let hole = cursor..range.start.min(all.end);
            cursor = cursor.max(range.end);
            hole
        })
        .filter(|hole| !hole.is_empty())
}

fn first_fit(all: Range<u64>, taken: impl Iterator<Item = Range<u64>>, bytes: u64) -> Option<u64> {
    let hole = holes(all, taken).find(|hole| hole.end - hole.start >= bytes)?;
    Some(hole.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_stay_inside_the_window() {
        let taken = [0..2, 4..12, 14..15, 18..30, 40..50];
        let found: Vec<_> = holes(10..20, taken.into_iter()).collect();
        assert_eq!(found, [12..14, 15..18]);
    }
}
