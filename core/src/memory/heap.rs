//! Allocates from one reserved range of a device's addresses, or from tracts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use troika_topology::DeviceId;

use super::{DeviceSet, Layout, Mapping, Owner, Segment, Supplier, Tracts};
use crate::Result;
use crate::backend::{self, GRANULE, Mapped};
use crate::machine::Machine;

pub(crate) struct Heap {
    machine: Arc<Machine>,
    device: DeviceId,
    context: Arc<dyn backend::Context>,
    users: DeviceSet,
    layout: Layout<Arc<Mapping>>,
    /// What the layout lies in, if not in reserved addresses.
    tracts: Option<Tracts>,
}

impl Heap {
    /// A heap with addresses for all of the device's memory, for the kernels of `users`.
    pub fn reserve(
        machine: &Arc<Machine>,
        device: DeviceId,
        context: &Arc<dyn backend::Context>,
        users: DeviceSet,
    ) -> Result<Self> {
        let tracts = machine.has_tracts(device).then(|| {
            Tracts::new(Supplier {
                in_host: machine.allocates_in_host(device),
                ..Supplier::on_device(machine, (device, context))
            })
        });
        let mut addresses = 0..0;
        if tracts.is_none() {
            let bytes = machine.address_bytes(device);
            let start = machine.reserve_heap(device, &**context, bytes)?;
            addresses = start..start + bytes;
        }
        Ok(Self {
            machine: Arc::clone(machine),
            device,
            context: Arc::clone(context),
            users,
            layout: Layout::new(addresses),
            tracts,
        })
    }

    /// Lets the kernels of `device` use the heap's memory, now and later. An error changes nothing.
    pub fn allow(&mut self, device: DeviceId) -> Result<()> {
        if self.users.has(device) {
            return Ok(());
        }
        self.users = self.users.with(device, true);
        let allowed = (self.layout.memories()).try_for_each(|mapping| mapping.allow(self.users));
        allowed.inspect_err(|_| self.forbid(device))
    }

    pub fn forbid(&mut self, device: DeviceId) {
        self.users = self.users.with(device, false);
        (self.layout.memories()).for_each(|mapping| mapping.forbid(device));
    }

    /// The gap is mapped too, free of charge: kernels that read a little past
    /// their allocation work on a GPU, by luck, and should have that luck here.
    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        let machine = &self.machine;
        if let Some(tracts) = &mut self.tracts {
            return (self.layout).allocate_with(bytes, Owner::Program, |layout, room| {
                let needed = bytes.next_multiple_of(GRANULE);
                let segment = Segment::fixed(machine, self.device, needed)?;
                let slab = tracts.place(layout, needed, room)?;
                Ok((slab.clone(), segment.map(slab, 0, self.users)?))
            });
        }
        let memory = (self.device, self.context.memory());
        self.layout.allocate(bytes, Owner::Program, |slab| {
            let needed = bytes.next_multiple_of(GRANULE);
            let create = |bytes| Segment::create(machine, memory, bytes, needed, Mapped::Once);
            let segment = create(slab.end - slab.start).or_else(|_| create(needed))?;
            let mapping = segment.map(slab.start..slab.start + segment.bytes, 0, self.users)?;
            if machine.mappings.shares_from_birth.load(Relaxed) && mapping.may_have_to_move() {
                // Nothing can be using it yet, so this needs no wait.
                segment.move_to_host()?;
            }
            Ok(mapping)
        })
    }

    /// Frees an idle allocation.
    pub fn free(&mut self, start: u64) {
        if let Some((_, mapping)) = self.layout.free(start) {
            mapping.unmap();
            if let Some(tracts) = &mut self.tracts {
                tracts.take_if_empty(&self.layout, start);
            }
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.layout.memories().for_each(|mapping| mapping.unmap());
        if self.tracts.is_none() {
            self.machine
                .unreserve(&*self.context, self.layout.addresses());
        }
    }
}
