//! The memory that a merged device states, and how much of it the program has been promised.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use troika_topology::DeviceId;

use crate::backend::{GRANULE, Memory};
use crate::machine::Machine;
use crate::{Code, Result};

#[derive(Default)]
pub(crate) struct Ledger {
    promised: AtomicU64,
    /// Changes whenever what is known of where the arena's memory lies has to be checked again.
    pub epoch: AtomicU64,
    /// Whether the host backs any of home's addresses in the arena.
    pub has_spilled: AtomicBool,
}

/// A part of the pooled memory, wherever it lies. Dropping it gives it back.
pub(crate) struct Promise {
    machine: Arc<Machine>,
    bytes: u64,
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.machine.ledger.promised.fetch_sub(self.bytes, Relaxed);
    }
}

impl Machine {
    /// Whether the program sees the memory of several devices as one.
    pub fn is_pooled(&self) -> bool {
        self.merge.is_some() && self.devices().nth(1).is_some()
    }

    /// The memory that the program sees on `device`.
    pub fn stated_bytes(&self, device: DeviceId) -> u64 {
        let own = |device| self.identity(device).memory_bytes;
        match self.is_pooled() {
            true => self.devices().map(own).fold(0, u64::saturating_add),
            false => own(device),
        }
    }

    /// What the program has not taken of that.
    pub fn untaken_bytes(&self, device: DeviceId) -> u64 {
        match self.is_pooled() {
            true => (self.stated_bytes(device)).saturating_sub(self.ledger.promised.load(Relaxed)),
            false => self.unused_bytes(device),
        }
    }

    /// What the program could still allocate on `device`, whose memory is `memory`.
    pub fn free_bytes(&self, device: DeviceId, memory: &dyn Memory) -> Result<u64> {
        let available = match self.is_pooled() {
            true => memory.available_with_host(self.unused_bytes(device))?,
            false => memory.available()?,
        };
        Ok(available.min(self.untaken_bytes(device)))
    }

    /// Takes whole granules of the pooled memory for `bytes`. The last granule may be a partial one.
    pub fn promise(self: &Arc<Self>, bytes: u64) -> Result<Promise> {
        let total = self.stated_bytes(DeviceId::HOME);
        let taken = (bytes.checked_next_multiple_of(GRANULE)).ok_or(Code::OUT_OF_MEMORY)?;
        let fits =
            |promised: u64| (bytes <= total.checked_sub(promised)?).then(|| promised + taken);
        let promised = self.ledger.promised.fetch_update(Relaxed, Relaxed, fits);
        Code::OUT_OF_MEMORY.unless(promised.is_ok())?;
        Ok(Promise {
            machine: Arc::clone(self),
            bytes: taken,
        })
    }
}
