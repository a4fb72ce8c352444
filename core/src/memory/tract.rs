//! Device memory without virtual memory: the tracts that one [`Layout`] lies in.

use std::collections::BTreeMap;
use std::ops::Range;

use super::stock::SHARED_BYTES;
use super::{Layout, Supplier, Tract};
use crate::Result;
use crate::backend::GRANULE;

pub(crate) struct Tracts {
    supplier: Supplier,
    by_start: BTreeMap<u64, Tract>,
}

impl Tracts {
    pub fn new(supplier: Supplier) -> Self {
        let by_start = BTreeMap::new();
        Self { supplier, by_start }
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.by_start.values().map(|tract| tract.range.clone())
    }

    pub fn containing(&self, address: u64) -> Option<Range<u64>> {
        let (_, tract) = self.by_start.range(..=address).next_back()?;
        Some(tract.range.clone()).filter(|range| range.contains(&address))
    }

    /// A place for a slab of `room` bytes, of which `needed` are for an allocation and not its gap.
    pub fn place<M>(&mut self, layout: &Layout<M>, needed: u64, room: u64) -> Result<Range<u64>> {
        let Supplier {
            machine, device, ..
        } = &self.supplier;
        let shared = SHARED_BYTES.min(machine.identity(*device).memory_bytes / 8);
        let shared = shared - shared % GRANULE;
        if room <= shared / 2 {
            let hole = self.ranges().find_map(|tract| layout.hole(tract, room));
            if let Some(start) = hole.or_else(|| Some(self.add(shared).ok()?.start)) {
                return Ok(start..start + room);
            }
        }
        // The gap lies in the margin.
        self.add(needed)
    }

    fn add(&mut self, bytes: u64) -> Result<Range<u64>> {
        let tract = self.supplier.tract(bytes, None)?;
        let range = tract.range.clone();
        self.by_start.insert(range.start, tract);
        Ok(range)
    }

    /// The tract that holds `address`, if no slab is left in it.
    pub fn take_if_empty<M>(&mut self, layout: &Layout<M>, address: u64) -> Option<Tract> {
        let range = self.containing(address)?;
        let is_empty = layout.slabs(range.clone()).next().is_none();
        is_empty.then(|| self.by_start.remove(&range.start))?
    }
}
