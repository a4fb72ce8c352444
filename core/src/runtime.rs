//! The root of a process's state.

use std::ops::Range;
use std::sync::Arc;

use troika_topology::{DeviceId, Topology};

use crate::backend::{Backend, Identity};
use crate::machine::Machine;
use crate::{Allocation, Code, Device, Result, Settings};

pub struct Runtime {
    pub(crate) machine: Arc<Machine>,
    devices: Vec<Device>,
}

impl Runtime {
    /// `backends` holds at least one device, and at most `MAX_DEVICES`.
    pub fn new(backends: Vec<Box<dyn Backend>>, topology: Topology, settings: &Settings) -> Self {
        let machine = Arc::new(Machine::new(backends, topology, settings));
        let visible = machine
            .devices()
            .filter(|&id| settings.merge.is_none() || id == DeviceId::HOME);
        let devices = visible.map(|id| Device::new(&machine, id));
        Self {
            devices: devices.collect(),
            machine,
        }
    }

    /// The devices that the program sees, by ordinal.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    pub fn device(&self, ordinal: i32) -> Result<&Device> {
        let device = usize::try_from(ordinal)
            .ok()
            .and_then(|i| self.devices.get(i));
        device.ok_or(Code::INVALID_DEVICE.into())
    }

    /// Whether all the work that has been issued ends in this time.
    pub fn finishes_within(&self, time: std::time::Duration) -> bool {
        self.machine.within(time, Machine::wait_for_all_work)
    }

    /// The devices that do the work, merged or not.
    pub fn workers(&self) -> impl Iterator<Item = (DeviceId, &Identity)> {
        let devices = self.machine.devices();
        devices.map(|id| (id, self.machine.identity(id)))
    }

    pub fn topology(&self) -> &Topology {
        &self.machine.topology
    }

    pub fn is_merged(&self) -> bool {
        self.machine.merge.is_some()
    }

    /// The memory of the one device that the workers make when they are merged.
    pub fn merged_memory_bytes(&self) -> u64 {
        self.machine.merged_bytes()
    }

    /// Whether the program sees a vendor's GPUs as they are, so that the vendor's
    /// own graphs, pools and virtual memory can serve it.
    pub fn is_plain(&self) -> bool {
        self.machine.is_plain
    }

    /// The allocation that holds `address`.
    pub fn allocation(&self, address: u64) -> Option<Arc<Allocation>> {
        self.machine.allocations.containing(address)
    }

    /// Whether `address` lies where we allocate device memory, but in no allocation.
    pub fn is_vacant(&self, address: u64) -> bool {
        self.machine.is_in_a_heap(address) && self.allocation(address).is_none()
    }

    /// The [`Allocation::id`] that was given last.
    pub fn last_allocation(&self) -> u64 {
        self.machine.allocations.last_id()
    }

    /// The addresses of the allocations that are newer than `id`, and not freed.
    pub fn allocations_after(&self, id: u64) -> Vec<Range<u64>> {
        let all = (self.last_allocation() != id).then(|| self.machine.allocations.all());
        let newer = all.into_iter().flatten().filter(|it| it.id > id);
        newer.map(|it| it.range.clone()).collect()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.machine.pools.clear();
    }
}
