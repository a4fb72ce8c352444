//! Device, pinned and virtual memory.

use std::ops::Range;

use troika_core::Result;
use troika_core::backend::{GRANULE, Identity, Memory};

use crate::api::{AccessGrant, AllocationProperties, output};
use crate::context::Raw;
use crate::device::Gpu;

/// Pinned for every context, and mapped into every device.
const PORTABLE_AND_MAPPED: u32 = 3;
const MEMORY_TYPE: u32 = 2;
const PINNED: u32 = 1;
const ON_DEVICE: i32 = 1;
const READ_WRITE: u32 = 3;

impl Memory for Raw {
    fn available(&self) -> Result<u64> {
        let mut total = 0;
        // SAFETY: both pointers are to a `size_t`.
        self.get(|api, free| unsafe { (api.cuMemGetInfo_v2)(free, &raw mut total) })
    }

    fn allocate(&self, bytes: u64) -> Result<u64> {
        // SAFETY: the pointer is to an address.
        self.get(|api, address| unsafe { (api.cuMemAlloc_v2)(address, bytes) })
    }

    fn allocate_managed(&self, bytes: u64, flags: u32) -> Result<u64> {
        // SAFETY: the pointer is to an address.
        self.get(|api, address| unsafe { (api.cuMemAllocManaged)(address, bytes, flags) })
    }

    fn free(&self, address: u64) -> Result<()> {
        // SAFETY: the driver checks the address.
        self.call(|api| unsafe { (api.cuMemFree_v2)(address) })
    }

    /// Write combining is only a hint, and could give devices another address: it is left out.
    fn allocate_host(&self, bytes: u64, _flags: u32) -> Result<u64> {
        // SAFETY: the pointer is to an address.
        self.get(|api, address| unsafe {
            (api.cuMemHostAlloc)(address, bytes, PORTABLE_AND_MAPPED)
        })
    }

    fn free_host(&self, address: u64) -> Result<()> {
        // SAFETY: the driver checks the address.
        self.call(|api| unsafe { (api.cuMemFreeHost)(address) })
    }

    fn register(&self, range: Range<u64>, flags: u32) -> Result<u64> {
        let flags = flags | PORTABLE_AND_MAPPED;
        // SAFETY: the driver checks the range, and the pointer is to an address.
        self.with(|api| unsafe {
            (api.cuMemHostRegister_v2)(range.start, range.end - range.start, flags).check()?;
            output(|address| (api.cuMemHostGetDevicePointer_v2)(address, range.start, 0))
        })
    }

    fn unregister(&self, address: u64) -> Result<()> {
        // SAFETY: the driver checks the address.
        self.call(|api| unsafe { (api.cuMemHostUnregister)(address) })
    }

    fn is_foreign(&self, address: u64) -> bool {
        // SAFETY: the pointer is to an `unsigned`, which is this attribute's type.
        let kind = self
            .get(|api, kind| unsafe { (api.cuPointerGetAttribute)(kind, MEMORY_TYPE, address) });
        kind.is_ok()
    }

    fn reserve(&self, bytes: u64) -> Result<u64> {
        // SAFETY: the pointer is to an address.
        self.get(|api, address| unsafe { (api.cuMemAddressReserve)(address, bytes, GRANULE, 0, 0) })
    }

    fn unreserve(&self, range: Range<u64>) {
        // SAFETY: the driver checks the range.
        self.release(|api| unsafe { (api.cuMemAddressFree)(range.start, range.end - range.start) });
    }

    fn map(&self, range: Range<u64>, peers: &[&Identity]) -> Result<()> {
        let (start, bytes) = (range.start, range.end - range.start);
        let properties = AllocationProperties {
            kind: PINNED,
            location: [ON_DEVICE, self.gpu.ordinal],
            ..AllocationProperties::default()
        };
        let mut users: Vec<_> = peers
            .iter()
            .filter_map(|peer| Gpu::ordinal_of(peer))
            .collect();
        users.push(self.gpu.ordinal);
        users.sort_unstable();
        users.dedup();
        let grant = |&ordinal| AccessGrant {
            location: [ON_DEVICE, ordinal],
            flags: READ_WRITE,
        };
        let grants: Vec<_> = users.iter().map(grant).collect();
        // SAFETY: the structures have the driver's layout, and the count is that of `grants`.
        self.with(|api| unsafe {
            let memory = output(|memory| (api.cuMemCreate)(memory, bytes, &properties, 0))?;
            let mapped = (api.cuMemMap)(start, bytes, 0, memory, 0).check();
            // From here on the mapping alone keeps the memory.
            (api.cuMemRelease)(memory).ignore();
            mapped?;
            let granted = (api.cuMemSetAccess)(start, bytes, grants.as_ptr(), grants.len()).check();
            granted.inspect_err(|_| (api.cuMemUnmap)(start, bytes).ignore())
        })
    }

    fn unmap(&self, range: Range<u64>) {
        // SAFETY: the driver checks the range.
        self.release(|api| unsafe { (api.cuMemUnmap)(range.start, range.end - range.start) });
    }
}
