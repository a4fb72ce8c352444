//! The merged device's addresses, and the memory behind them on each device.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use troika_partitioner::Region;
use troika_topology::DeviceId;

use super::workers::Workers;
use crate::backend::GRANULE;
use crate::{Code, Result};

const ALIGNMENT: u64 = 512;

/// Kernels that read a little outside their allocation work on a GPU, by luck.
/// Mirrors are backed this much further, so that they have the same luck.
const SLACK: u64 = 64 << 10;

/// Granules that are mapped on home together: one large allocation, or many small ones.
struct Slab {
    end: u64,
    is_shared: bool,
    mappings: Vec<(DeviceId, Range<u64>)>,
}

pub(super) struct Arena {
    workers: Arc<Workers>,
    /// The start of each device's reservation. Home's addresses are the program's.
    bases: Vec<u64>,
    bytes: u64,
    slabs: BTreeMap<u64, Slab>,
    /// Ends, by start.
    allocations: BTreeMap<u64, u64>,
    /// The shared slab that last had room.
    open_slab: Option<u64>,
    generation: u64,
}

impl Arena {
    pub fn reserve(workers: &Arc<Workers>) -> Result<Self> {
        let memory = workers
            .iter()
            .map(|(d, _)| workers.machine.identity(d).memory_bytes);
        // Twice the memory, so that holes left by frees do not fail an allocation.
        let bytes = (2 * memory.sum::<u64>()).next_multiple_of(GRANULE);
        let mut arena = Self {
            workers: Arc::clone(workers),
            bases: Vec::new(),
            bytes,
            slabs: BTreeMap::new(),
            allocations: BTreeMap::new(),
            open_slab: None,
            generation: 0,
        };
        for (_, context) in workers.iter() {
            arena
                .bases
                .push(context.memory().reserve(bytes).map_err(|error| {
                    error.code.because(format!(
                        "cannot reserve {} GiB of addresses for the merged device ({error}).\n\
                     Raise `ulimit -v`, or run without --merge.",
                        bytes >> 30
                    ))
                })?);
        }
        Ok(arena)
    }

    /// What turns one of the program's addresses into the device's, wrapping.
    pub fn offset(&self, device: DeviceId) -> u64 {
        self.bases[device.index()].wrapping_sub(self.bases[0])
    }

    /// Changes whenever the set of allocations does.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The allocation that holds `address`, or ends just before it.
    pub fn containing(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.allocations.range(..=address).next_back()?;
        (address <= end).then_some(start..end)
    }

    pub fn starting_at(&self, start: u64) -> Option<Range<u64>> {
        self.allocations.get(&start).map(|&end| start..end)
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        Code::OUT_OF_MEMORY.unless(bytes < self.bytes)?;
        let room = with_gap(bytes);
        let is_shared = room <= GRANULE / 2;
        let start = match is_shared.then(|| self.room_in_shared_slab(room)).flatten() {
            Some(start) => start,
            None => self.add_slab(room.next_multiple_of(GRANULE), is_shared)?,
        };
        if is_shared {
            self.open_slab = Some(start - start % GRANULE);
        }
        self.allocations.insert(start, start + bytes);
        self.generation += 1;
        Ok(start)
    }

    pub fn free(&mut self, start: u64) {
        self.allocations.remove(&start);
        self.generation += 1;
        let Some((&first, slab)) = self.slabs.range(..=start).next_back() else {
            return;
        };
        if self.allocations.range(first..slab.end).next().is_none() {
            self.remove_slab(first);
        } else {
            self.open_slab = Some(first);
        }
    }

    /// Gives `device` memory behind its mirror of `region`.
    pub fn back(&mut self, device: DeviceId, region: Region) -> Result<()> {
        let hull = region.hull();
        let touched = self.slabs.range(..hull.end).rev();
        let touched = touched.take_while(|(_, slab)| slab.end > hull.start);
        let mut missing = Vec::new();
        for (&first, slab) in touched {
            let start = first.max(hull.start.saturating_sub(SLACK) / GRANULE * GRANULE);
            let end = slab.end.min((hull.end + SLACK).next_multiple_of(GRANULE));
            let mapped = slab.mappings.iter().filter(|(holder, _)| *holder == device);
            let mut mapped: Vec<_> = mapped.map(|(_, range)| range.clone()).collect();
            mapped.sort_by_key(|range| range.start);
            missing.extend(holes(start..end, mapped.into_iter()).map(|hole| (first, hole)));
        }
        for (first, range) in missing {
            self.map(device, range.clone())?;
            if let Some(slab) = self.slabs.get_mut(&first) {
                slab.mappings.push((device, range));
            }
        }
        Ok(())
    }

    fn room_in_shared_slab(&self, room: u64) -> Option<u64> {
        let first = self.open_slab?;
        let slab = self.slabs.get(&first).filter(|slab| slab.is_shared)?;
        let taken = self.allocations.range(first..slab.end);
        let taken = taken.map(|(&start, &end)| start..start + with_gap(end - start));
        first_fit(first..slab.end, taken, room)
    }

    fn add_slab(&mut self, bytes: u64, is_shared: bool) -> Result<u64> {
        let taken = self.slabs.iter().map(|(&start, slab)| start..slab.end);
        let all = self.bases[0]..self.bases[0] + self.bytes;
        let start = first_fit(all, taken, bytes).ok_or(Code::OUT_OF_MEMORY)?;
        let end = start + bytes;
        self.map(DeviceId::HOME, start..end)?;
        let mappings = vec![(DeviceId::HOME, start..end)];
        let slab = Slab {
            end,
            is_shared,
            mappings,
        };
        self.slabs.insert(start, slab);
        Ok(start)
    }

    fn remove_slab(&mut self, first: u64) {
        let mappings = self
            .slabs
            .remove(&first)
            .into_iter()
            .flat_map(|slab| slab.mappings);
        for (device, range) in mappings {
            self.workers.machine.refund(device, range.end - range.start);
            self.workers
                .get(device)
                .memory()
                .unmap(self.mirror(device, range));
        }
    }

    fn map(&self, device: DeviceId, range: Range<u64>) -> Result<()> {
        let machine = &self.workers.machine;
        let peers = machine
            .devices()
            .filter(|&peer| machine.can_access(peer, device));
        let peers: Vec<_> = peers.map(|peer| machine.identity(peer)).collect();
        machine.charge(device, range.end - range.start, || {
            self.workers
                .get(device)
                .memory()
                .map(self.mirror(device, range), &peers)
        })
    }

    fn mirror(&self, device: DeviceId, range: Range<u64>) -> Range<u64> {
        let offset = self.offset(device);
        range.start.wrapping_add(offset)..range.end.wrapping_add(offset)
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        while let Some((&first, _)) = self.slabs.first_key_value() {
            self.remove_slab(first);
        }
        for ((_, context), &base) in self.workers.iter().zip(&self.bases) {
            context.memory().unreserve(base..base + self.bytes);
        }
    }
}

/// The room that an allocation takes. A gap follows each, so that a pointer one
/// past its end is never taken for the start of the next.
fn with_gap(bytes: u64) -> u64 {
    (bytes + 1).next_multiple_of(ALIGNMENT)
}

/// The parts of `all` that the ascending ranges `taken` leave.
fn holes(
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
