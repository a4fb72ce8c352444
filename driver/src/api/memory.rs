//! Allocating and freeing.

use troika_core::{Allocation, Code, MemoryKind, Result};

use super::init::runtime;
use crate::args::{Out, put_optional};
use crate::current;
use crate::host_memory::is_readable;

const PITCH_ALIGNMENT: u64 = 512;
/// `CU_MEMHOSTREGISTER_IOMEMORY`: another device's memory, where a read can have effects.
const IO_MEMORY: u32 = 4;

pub(crate) fn info(free: Option<Out<u64>>, total: Option<Out<u64>>) -> Result<()> {
    let bytes = current::context()?.memory_info()?;
    put_optional(free, bytes.0)?;
    put_optional(total, bytes.1)
}

pub(crate) fn allocate(out: Out<u64>, bytes: u64) -> Result<()> {
    out.put(current::context()?.allocate(bytes)?)
}

pub(crate) fn allocate_pitched(
    out: Out<u64>,
    pitch_out: Out<u64>,
    width: u64,
    height: u64,
    element_bytes: u32,
) -> Result<()> {
    Code::INVALID_VALUE.unless(matches!(element_bytes, 4 | 8 | 16))?;
    let pitch = width
        .checked_next_multiple_of(PITCH_ALIGNMENT)
        .ok_or(Code::INVALID_VALUE)?;
    allocate(out, pitch.checked_mul(height).ok_or(Code::OUT_OF_MEMORY)?)?;
    pitch_out.put(pitch)
}

pub(crate) fn allocate_managed(out: Out<u64>, bytes: u64, flags: u32) -> Result<()> {
    out.put(current::context()?.allocate_managed(bytes, flags)?)
}

pub(crate) fn allocate_host(out: Out<u64>, bytes: u64) -> Result<()> {
    allocate_host_with_flags(out, bytes, 0)
}

pub(crate) fn allocate_host_with_flags(out: Out<u64>, bytes: u64, flags: u32) -> Result<()> {
    out.put(current::context()?.allocate_host(bytes, flags)?)
}

pub(crate) fn register(address: u64, bytes: u64, flags: u32) -> Result<()> {
    let context = current::context()?;
    let ends = [address, address.wrapping_add(bytes).wrapping_sub(1)];
    Code::INVALID_VALUE.unless(flags & IO_MEMORY != 0 || ends.into_iter().all(is_readable))?;
    context.register_host(address, bytes, flags)
}

fn free_exactly(allocation: &Allocation, address: u64, right_kind: bool) -> Result<()> {
    Code::INVALID_VALUE.unless(allocation.range.start == address && right_kind)?;
    allocation.free()
}

pub(crate) fn free(address: u64) -> Result<()> {
    if super::graph::memory::free(address, None)? {
        return Ok(());
    }
    match runtime()?.allocation(address) {
        Some(found) => free_exactly(&found, address, found.is_freed_by_free()),
        None if address == 0 => Ok(()),
        None => current::context()?.free_foreign(address),
    }
}

pub(crate) fn free_host(address: u64) -> Result<()> {
    match runtime()?.allocation(address) {
        Some(found) => free_exactly(
            &found,
            address,
            matches!(found.kind, MemoryKind::Pinned { .. }),
        ),
        None => Code::INVALID_VALUE.unless(address == 0),
    }
}

pub(crate) fn unregister(address: u64) -> Result<()> {
    Code::INVALID_VALUE.unless(address != 0)?;
    let found = runtime()?
        .allocation(address)
        .ok_or(Code::HOST_MEMORY_NOT_REGISTERED)?;
    free_exactly(
        &found,
        address,
        matches!(found.kind, MemoryKind::Registered { .. }),
    )
}
