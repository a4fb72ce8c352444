//! The addresses that heaps and mirrors reserve.

use std::ops::Range;

use troika_topology::DeviceId;

use crate::backend::{self, GRANULE};
use crate::machine::Machine;
use crate::{Context, Result};

impl Machine {
    /// Bytes of addresses for all the memory that the program sees on `device`: far more
    /// than that, so that gaps and holes never fail an allocation.
    pub fn address_bytes(&self, device: DeviceId) -> u64 {
        (4 * self.stated_bytes(device)).next_multiple_of(GRANULE)
    }

    /// Addresses that the program will be given.
    pub fn reserve_heap(
        &self,
        device: DeviceId,
        context: &dyn backend::Context,
        bytes: u64,
    ) -> Result<u64> {
        let start = self.reserve_mirror(device, context, bytes)?;
        self.heap_addresses.write().insert(start..start + bytes);
        Ok(start)
    }

    /// Addresses that no allocation will list. A library that works on a mirror passes them to us.
    pub fn reserve_mirror(
        &self,
        device: DeviceId,
        context: &dyn backend::Context,
        bytes: u64,
    ) -> Result<u64> {
        context.memory().reserve(bytes).map_err(|error| {
            error.code.because(format!(
                "cannot reserve {} GiB of addresses for {} ({error}).\nRaise `ulimit -v`, or lower --memory.",
                bytes >> 30,
                self.identity(device).id
            ))
        })
    }

    pub fn unreserve(&self, context: &dyn backend::Context, range: Range<u64>) {
        self.heap_addresses.write().remove(range.clone());
        context.memory().unreserve(range);
    }

    pub fn is_in_a_heap(&self, address: u64) -> bool {
        self.heap_addresses.read().contains(&address)
    }
}

impl Context {
    /// Whether an address in no allocation is memory that a forwarded call made. The vendor's driver
    /// also knows the gaps and the freed parts of our heaps.
    pub(crate) fn is_foreign(&self, address: u64) -> bool {
        !self.machine.is_in_a_heap(address) && self.native.memory().is_foreign(address)
    }
}
