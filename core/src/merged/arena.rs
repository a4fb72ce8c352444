//! The merged device's addresses: a heap on home, and its mirror on each other device.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use troika_partitioner::Region;
use troika_topology::DeviceId;

use super::workers::Workers;
use crate::Result;
use crate::backend::{GRANULE, Mapped};
use crate::memory::{DeviceSet, Heap, Mapping, Segment, holes};

/// Kernels that read a little outside their allocation work on a GPU, by luck.
/// Mirrors are backed this much further, so that they have the same luck.
const SLACK: u64 = 64 << 10;

/// A part uses only its own device's memory. Keeping the others out would make
/// the CPU check every access, which over a staged link it does anyway.
const USERS: DeviceSet = DeviceSet::ALL;

struct Mirror {
    /// What turns one of the program's addresses into this device's, wrapping.
    offset: u64,
    /// The ends of the backed ranges and their memory, by the program's addresses.
    backed: BTreeMap<u64, (u64, Arc<Mapping>)>,
}

pub(super) struct Arena {
    workers: Arc<Workers>,
    home: Heap,
    /// For the devices after home.
    mirrors: Vec<Mirror>,
    generation: u64,
}

impl Arena {
    pub fn reserve(workers: &Arc<Workers>) -> Result<Self> {
        let machine = &workers.machine;
        let mut arena = Self {
            workers: Arc::clone(workers),
            home: Heap::reserve(machine, DeviceId::HOME, workers.home(), USERS)?,
            mirrors: Vec::new(),
            generation: 0,
        };
        let Range { start, end } = arena.home.addresses();
        for context in workers.mirrors() {
            arena.mirrors.push(Mirror {
                offset: context.memory().reserve(end - start)?.wrapping_sub(start),
                backed: BTreeMap::new(),
            });
        }
        Ok(arena)
    }

    /// What turns one of the program's addresses into the device's, wrapping.
    pub fn offset(&self, device: DeviceId) -> u64 {
        device
            .index()
            .checked_sub(1)
            .map_or(0, |mirror| self.mirrors[mirror].offset)
    }

    /// Changes whenever the set of allocations does.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The program's addresses, allocated or not.
    pub fn addresses(&self) -> Range<u64> {
        self.home.addresses()
    }

    /// The allocation that holds `address`, or ends just before it.
    pub fn containing(&self, address: u64) -> Option<Range<u64>> {
        self.home.containing(address)
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        self.generation += 1;
        self.home.allocate(bytes)
    }

    pub fn free(&mut self, start: u64) {
        self.generation += 1;
        if let Some(slab) = self.home.free(start) {
            for mirror in &mut self.mirrors {
                mirror.backed.retain(|start, _| !slab.contains(start));
            }
        }
    }

    /// Gives a device other than home memory behind its mirror of `region`.
    pub fn back(&mut self, device: DeviceId, region: Region) -> Result<()> {
        let hull = region.hull();
        let mirror = &mut self.mirrors[device.index() - 1];
        let memory = (device, self.workers.get(device).memory());
        for slab in self.home.slabs(hull.clone()) {
            let start = slab
                .start
                .max(hull.start.saturating_sub(SLACK) / GRANULE * GRANULE);
            let end = slab.end.min((hull.end + SLACK).next_multiple_of(GRANULE));
            let backed = mirror
                .backed
                .range(slab)
                .map(|(&start, &(end, _))| start..end);
            for hole in holes(start..end, backed).collect::<Vec<_>>() {
                let bytes = hole.end - hole.start;
                let segment =
                    Segment::create(&self.workers.machine, memory, bytes, bytes, Mapped::Once)?;
                let mapping = segment.map(shifted(&hole, mirror.offset), 0, USERS)?;
                mirror.backed.insert(hole.start, (hole.end, mapping));
            }
        }
        Ok(())
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        for (context, mirror) in self.workers.mirrors().zip(&mut self.mirrors) {
            mirror.backed.clear();
            context
                .memory()
                .unreserve(shifted(&self.home.addresses(), mirror.offset));
        }
    }
}

fn shifted(range: &Range<u64>, offset: u64) -> Range<u64> {
    range.start.wrapping_add(offset)..range.end.wrapping_add(offset)
}
