//! The devices as the program sees them.

use std::sync::Arc;

use parking_lot::Mutex;
use troika_topology::{DeviceId, Route};

use crate::backend::{Attribute, ContextKind, Identity, Vendor};
use crate::machine::Machine;
use crate::{Context, Result};

/// Limits on a launch, of which the merged device reports the weakest: threads,
/// block and grid dimensions, shared and constant memory, and registers.
const LAUNCH_LIMITS: [i32; 14] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 39, 81, 82, 97];

/// Features that only a vendor's driver has, so only plain devices: shareable and
/// fabric handles, RDMA on virtual memory, multicast, and virtual memory and pools in the host.
const PLAIN_FEATURES: [i32; 11] = [103, 110, 119, 124, 128, 132, 141, 142, 143, 144, 145];

const VIRTUAL_MEMORY: Attribute = Attribute(102);

/// One CUDA device: a worker, or all of them merged behind home.
pub struct Device {
    pub(crate) machine: Arc<Machine>,
    pub(crate) id: DeviceId,
    primary: Mutex<Option<Arc<Context>>>,
}

impl Device {
    pub(crate) fn new(machine: &Arc<Machine>, id: DeviceId) -> Self {
        Self {
            machine: Arc::clone(machine),
            id,
            primary: Mutex::new(None),
        }
    }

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
