//! A back end's memory.

use std::ops::Range;

use super::Identity;
use crate::Result;

/// A context's memory. The caller frees nothing that queued work still uses.
pub trait Memory {
    /// Bytes that the processor could still give.
    fn available(&self) -> Result<u64>;

    fn allocate(&self, bytes: u64) -> Result<u64>;

    /// Memory that the host and every device can use. `flags` are those of `cuMemAllocManaged`.
    fn allocate_managed(&self, bytes: u64, flags: u32) -> Result<u64>;

    /// Frees device or managed memory, and judges the address.
    fn free(&self, address: u64) -> Result<()>;

    /// Pinned memory that every device can use. `flags` are those of `cuMemHostAlloc`.
    fn allocate_host(&self, bytes: u64, flags: u32) -> Result<u64>;

    fn free_host(&self, address: u64) -> Result<()>;

    /// Pins the program's memory, and gives the address by which kernels reach it.
    fn register(&self, range: Range<u64>, flags: u32) -> Result<u64>;

    fn unregister(&self, address: u64) -> Result<()>;

    /// Whether a forwarded call made `address` something other than pageable memory.
    fn is_foreign(&self, _address: u64) -> bool {
        false
    }

    /// Addresses with nothing behind them, aligned to [`GRANULE`](super::GRANULE).
    fn reserve(&self, bytes: u64) -> Result<u64>;

    fn unreserve(&self, range: Range<u64>);

    /// Backs reserved granules with this device's memory, which `peers` may copy directly.
    fn map(&self, range: Range<u64>, peers: &[&Identity]) -> Result<()>;

    /// Undoes one `map`.
    fn unmap(&self, range: Range<u64>);
}
