//! The devices as the program sees them.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use troika_topology::{DeviceId, Route, Topology};

use crate::backend::{Attribute, Backend, ContextKind, Identity, Vendor};
use crate::machine::Machine;
use crate::{Allocation, Code, Context, Result, Settings};

/// Limits on a launch, of which the merged device reports the weakest: threads,
/// block and grid dimensions, shared and constant memory, and registers.
const LAUNCH_LIMITS: [i32; 14] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 39, 81, 82, 97];

/// Features that only a vendor's driver has, so only plain devices: shareable and
/// fabric handles, RDMA on virtual memory, multicast, and virtual memory and pools in the host.
const PLAIN_FEATURES: [i32; 11] = [103, 110, 119, 124, 128, 132, 141, 142, 143, 144, 145];

const VIRTUAL_MEMORY: Attribute = Attribute(102);

/// Everything that one process has.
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
        let devices = visible.map(|id| Device {
            machine: Arc::clone(&machine),
            id,
            primary: Mutex::new(None),
        });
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

/// One CUDA device: a worker, or all of them merged behind home.
pub struct Device {
    pub(crate) machine: Arc<Machine>,
    pub(crate) id: DeviceId,
    primary: Mutex<Option<Arc<Context>>>,
}

impl Device {
    pub fn identity(&self) -> &Identity {
        self.machine.identity(self.id)
    }

    pub fn name(&self) -> String {
        let name = &self.identity().name;
        match (self.machine.merge, self.machine.devices().count() - 1) {
            (Some(_), others @ 1..) => format!("{name}, merged with {others} more"),
            _ => name.clone(),
        }
    }

    pub fn attribute(&self, attribute: Attribute) -> Result<i32> {
        let identity = self.identity();
        let of = |device| self.machine.backend(device).attribute(attribute);
        match attribute {
            Attribute::MULTIPROCESSORS => Ok(identity.multiprocessors as i32),
            Attribute::PCI_DOMAIN => Ok(identity.pci[0]),
            Attribute::PCI_BUS => Ok(identity.pci[1]),
            Attribute::PCI_DEVICE => Ok(identity.pci[2]),
            Attribute::COMPUTE_MAJOR => Ok(identity.compute_capability as i32 / 10),
            Attribute::COMPUTE_MINOR => Ok(identity.compute_capability as i32 % 10),
            Attribute(limit) if self.machine.merge.is_some() && LAUNCH_LIMITS.contains(&limit) => {
                let mut devices = self.machine.devices();
                devices.try_fold(i32::MAX, |least, device| Ok(least.min(of(device)?)))
            }
            Attribute(feature) if !self.machine.is_plain && PLAIN_FEATURES.contains(&feature) => {
                Ok(0)
            }
            VIRTUAL_MEMORY if !self.machine.has_virtual_memory(self.id) => Ok(0),
            _ => of(self.id),
        }
    }

    /// Fails, with a message, if the program cannot manage virtual memory on it.
    pub fn check_virtual_memory(&self) -> Result<()> {
        self.machine.check_virtual_memory(self.id)
    }

    pub fn can_access(&self, peer: &Self) -> bool {
        self.machine.can_access(self.id, peer.id)
    }

    /// The memory that the program sees: on a merged device, that of all its parts.
    pub fn memory_bytes(&self) -> u64 {
        self.machine.stated_bytes(self.id)
    }

    /// Bytes that this process has taken of the device's memory.
    pub fn used_bytes(&self) -> u64 {
        self.memory_bytes() - self.machine.untaken_bytes(self.id)
    }

    pub fn is_linked_directly(&self, peer: &Self) -> bool {
        self.machine.topology.route(self.id, peer.id) == Route::Direct
    }

    /// How many kinds of link on this machine are better than the one to `peer`.
    pub fn link_rank(&self, peer: &Self) -> usize {
        self.machine.topology.rank(self.id, peer.id)
    }

    pub fn vendor(&self) -> Option<&dyn Vendor> {
        self.machine.backend(self.id).vendor()
    }

    /// The primary context, which stays inactive until it is retained.
    pub fn primary_context(&self) -> Result<Arc<Context>> {
        let mut primary = self.primary.lock();
        if let Some(context) = &*primary {
            return Ok(Arc::clone(context));
        }
        let context = Context::open(&self.machine, self.id, ContextKind::Primary)?;
        Ok(Arc::clone(primary.insert(context)))
    }

    pub fn create_context(&self, flags: u32) -> Result<Arc<Context>> {
        let context = Context::open(&self.machine, self.id, ContextKind::Created)?;
        context.set_flags(flags)?;
        context.retain()?;
        Ok(context)
    }
}
