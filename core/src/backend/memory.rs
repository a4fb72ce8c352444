//! A back end's memory.

use std::ops::Range;

use super::Identity;
use crate::Result;

/// A context's memory. The caller frees nothing that queued work still uses.
pub trait Memory {
    /// Bytes that the processor could still give.
    fn available(&self) -> Result<u64>;

    /// Bytes that could still be had from [`Self::create`], up to `on_device`, and from
    /// [`Self::create_in_host`]. The default is for a processor whose memory is the host's.
    fn available_with_host(&self, _on_device: u64) -> Result<u64> {
        self.available()
    }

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

    /// Whole granules of this device's memory, with no address yet. It needs no active context,
    /// and outlives this one.
    fn create(&self, bytes: u64, mapped: Mapped) -> Result<Box<dyn Backing>>;

    /// The same in the host's memory, as if it had moved there.
    fn create_in_host(&self, bytes: u64, mapped: Mapped) -> Result<Box<dyn Backing>> {
        let mut backing = self.create(bytes, mapped)?;
        backing.move_to_host(&[]).map(|()| backing)
    }

    /// Whether a kernel here faults, with a message, on memory that it was not granted.
    fn enforces_grants(&self) -> bool {
        false
    }
}

/// How often a [`Backing`] will be mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapped {
    Once,
    AnyNumberOfTimes,
}

/// Who may use a mapping. All are devices of the back end that made it.
#[derive(Debug)]
pub struct Users<'a> {
    pub kernels: Vec<&'a Identity>,
    /// Those that may copy to and from it directly.
    pub copies: Vec<&'a Identity>,
}

/// Physical memory. It is unmapped everywhere before it is dropped.
pub trait Backing: Send {
    /// Puts its granules from `offset` on behind a reserved range.
    fn map(&self, range: Range<u64>, offset: u64) -> Result<()>;

    /// Undoes one `map`.
    fn unmap(&self, range: Range<u64>);

    /// Says who may use the range of one `map`.
    fn grant(&self, range: Range<u64>, users: &Users<'_>) -> Result<()>;

    /// Moves idle memory to the host, where every device of the back end reaches it. `mappings`
    /// are all its ranges with their offsets; they stay, and must be granted again.
    /// Any error but `UNKNOWN` leaves the memory as it was.
    fn move_to_host(&mut self, mappings: &[(Range<u64>, u64)]) -> Result<()>;

    /// Moves it back, in the same way.
    fn move_to_device(&mut self, _mappings: &[(Range<u64>, u64)]) -> Result<()> {
        Err(crate::Code::NOT_SUPPORTED.into())
    }
}
