//! Questions about an address.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use troika_core::{Allocation, Code, MemoryKind, Result, Runtime, Source};

use super::init::runtime;
use crate::args::{Arg, In, Out, array, put_optional};
use crate::current::{self, DefaultStream};
use crate::forward;

// `CUpointer_attribute`.
const CONTEXT: u32 = 1;
const MEMORY_TYPE: u32 = 2;
const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
const SYNC_MEMOPS: u32 = 6;
const BUFFER_ID: u32 = 7;
const IS_MANAGED: u32 = 8;
const DEVICE_ORDINAL: u32 = 9;
const IS_LEGACY_IPC_CAPABLE: u32 = 10;
const RANGE_START: u32 = 11;
const RANGE_SIZE: u32 = 12;
const MAPPED: u32 = 13;
const ALLOWED_HANDLE_TYPES: u32 = 14;
const IS_RDMA_CAPABLE: u32 = 15;
const ACCESS_FLAGS: u32 = 16;
const POOL: u32 = 17;
const LAST_ATTRIBUTE: u32 = 21;

const TYPE_HOST: u32 = 1;
const TYPE_DEVICE: u32 = 2;
const NO_DEVICE: i32 = -2;
/// Under unified addressing all pinned memory is mapped, and says so.
const DEVICE_MAPPED: u32 = 2;

enum Answer {
    Narrow(u32),
    Wide(u64),
}

/// `None` for an attribute that we leave to the vendor's driver.
fn answer(attribute: u32, allocation: &Allocation, address: u64) -> Option<Answer> {
    use Answer::{Narrow, Wide};
    let is_managed = matches!(
        allocation.kind,
        MemoryKind::Managed | MemoryKind::ManagedVariable
    );
    Some(match attribute {
        CONTEXT => Wide(allocation.context.handle().0 as u64),
        MEMORY_TYPE if allocation.is_on_device() || is_managed => Narrow(TYPE_DEVICE),
        MEMORY_TYPE => Narrow(TYPE_HOST),
        DEVICE_POINTER => Wide(device_address(allocation, address)),
        HOST_POINTER => Wide(if allocation.is_on_device() {
            0
        } else {
            address
        }),
        BUFFER_ID => Wide(allocation.id),
        IS_MANAGED => Narrow(is_managed.into()),
        DEVICE_ORDINAL => Narrow(allocation.context.ordinal().cast_unsigned()),
        RANGE_START => Wide(allocation.reserved_range().start),
        RANGE_SIZE => Wide(allocation.reserved_range().end - allocation.reserved_range().start),
        IS_LEGACY_IPC_CAPABLE => Narrow(0),
        _ if runtime().is_ok_and(Runtime::is_plain) => return None,
        SYNC_MEMOPS => Narrow(allocation.syncs_memory_operations.load(Relaxed).into()),
        MAPPED => Narrow(1),
        ALLOWED_HANDLE_TYPES => Wide(0),
        IS_RDMA_CAPABLE => Narrow(0),
        ACCESS_FLAGS => Narrow(access_flags(allocation, address)),
        POOL => Wide(match &allocation.source {
            Source::Pool(pool) => super::pool::publish(Arc::clone(pool)).0 as u64,
            _ => 0,
        }),
        _ => return None,
    })
}

/// What `cuPointerGetAttributes` says of ordinary host memory.
fn answer_for_pageable(attribute: u32, address: u64) -> Option<Answer> {
    Some(match attribute {
        CONTEXT | DEVICE_POINTER | BUFFER_ID | RANGE_START | RANGE_SIZE | ALLOWED_HANDLE_TYPES
        | POOL => Answer::Wide(0),
        HOST_POINTER => Answer::Wide(address),
        MEMORY_TYPE
        | IS_MANAGED
        | SYNC_MEMOPS
        | IS_LEGACY_IPC_CAPABLE
        | MAPPED
        | IS_RDMA_CAPABLE
        | ACCESS_FLAGS => Answer::Narrow(0),
        DEVICE_ORDINAL => Answer::Narrow(NO_DEVICE.cast_unsigned()),
        _ => return None,
    })
}

/// What the current device's kernels may do there, as a `CUmemAccess_flags`.
fn access_flags(allocation: &Allocation, address: u64) -> u32 {
    let device = current::context().and_then(|context| runtime()?.device(context.ordinal()));
    device.map_or(0, |device| match allocation.source {
        Source::Mapped => device.access(address).unwrap_or(0),
        _ if allocation.is_open_to(device) => 3,
        _ => 0,
    })
}

fn device_address(allocation: &Allocation, address: u64) -> u64 {
    match allocation.kind {
        MemoryKind::Registered { on_device, .. } => on_device + (address - allocation.range.start),
        _ => address,
    }
}

/// # Safety
///
/// `out` must point to a value of the attribute's type, which is written.
unsafe fn put(attribute: u32, out: u64, answer: Option<Answer>) -> Result<()> {
    let mode = DefaultStream::Legacy;
    // SAFETY: the caller's promise.
    unsafe {
        match answer {
            Some(Answer::Narrow(value)) => Out::decode(out, mode)?.put(value),
            Some(Answer::Wide(value)) => Out::decode(out, mode)?.put(value),
            None if !(1..=LAST_ATTRIBUTE).contains(&attribute) => Err(Code::INVALID_VALUE.into()),
            None => Err(forward::not_supported(&format!(
                "pointer attribute {attribute}"
            ))),
        }
    }
}

/// The vendor knows GPUs, not slices: its memory is said to be on the current
/// device if that is part of the right GPU, else on the first that is.
///
/// # Safety
///
/// `out` must point to the vendor's answer for the attribute, which is rewritten.
unsafe fn translate(attribute: u32, out: u64) -> Result<()> {
    if attribute != DEVICE_ORDINAL {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    let real = unsafe { array::<i32>(out, 1)?[0] };
    let runtime = runtime()?;
    let current = current::context()
        .map(|context| context.ordinal())
        .into_iter();
    let ordinal = current
        .chain(0..runtime.devices().len() as i32)
        .find(|&ordinal| {
            let vendor = runtime
                .device(ordinal)
                .ok()
                .and_then(|device| device.vendor());
            vendor.is_some_and(|vendor| vendor.ordinal() == real)
        });
    // SAFETY: likewise.
    unsafe {
        put(
            attribute,
            out,
            Some(Answer::Narrow(ordinal.unwrap_or(NO_DEVICE).cast_unsigned())),
        )
    }
}

/// The vendor's driver would take a freed part of our heaps for memory.
fn is_for_vendor(address: u64) -> Result<bool> {
    Ok(forward::is_possible()? && !runtime()?.is_vacant(address))
}

pub(crate) unsafe fn attribute(out: u64, attribute: u32, address: u64) -> Result<()> {
    let allocation = runtime()?.allocation(address);
    let ours = allocation
        .as_ref()
        .and_then(|found| answer(attribute, found, address));
    // SAFETY: `out` points to a value of the attribute's type.
    unsafe {
        if ours.is_none() && is_for_vendor(address)? {
            forward::by_name("cuPointerGetAttribute", &[out, attribute.into(), address])?;
            return translate(attribute, out);
        }
        let exists =
            allocation.is_some_and(|found| attribute != HOST_POINTER || !found.is_on_device());
        Code::INVALID_VALUE.unless(exists)?;
        put(attribute, out, ours)
    }
}

/// Unlike the call for one attribute, this succeeds for any address.
pub(crate) unsafe fn attributes(
    count: u32,
    attributes: u64,
    outs: u64,
    address: u64,
) -> Result<()> {
    Code::INVALID_VALUE.unless(count > 0)?;
    let allocation = runtime()?.allocation(address);
    // SAFETY: both arrays have `count` items, and each pointer is to its attribute's type.
    unsafe {
        let outs = array::<u64>(outs, count as usize)?;
        for (attribute, out) in array::<u32>(attributes, count as usize)?.iter().zip(outs) {
            match allocation
                .as_ref()
                .and_then(|found| answer(*attribute, found, address))
            {
                None if is_for_vendor(address)? => {
                    let words = [
                        1,
                        &raw const *attribute as u64,
                        &raw const *out as u64,
                        address,
                    ];
                    forward::by_name("cuPointerGetAttributes", &words)?;
                    translate(*attribute, *out)?;
                }
                None => put(*attribute, *out, answer_for_pageable(*attribute, address))?,
                ours => put(*attribute, *out, ours)?,
            }
        }
    }
    Ok(())
}

pub(crate) fn set_attribute(In(value): In<u32>, attribute: u32, address: u64) -> Result<()> {
    let found = runtime()?
        .allocation(address)
        .filter(|_| attribute == SYNC_MEMOPS);
    found
        .ok_or(Code::INVALID_VALUE)?
        .syncs_memory_operations
        .store(value != 0, Relaxed);
    Ok(())
}

pub(crate) fn range(start: Option<Out<u64>>, bytes: Option<Out<u64>>, address: u64) -> Result<()> {
    if start.is_none() && bytes.is_none() {
        return Ok(());
    }
    current::context()?;
    match runtime()?.allocation(address) {
        Some(found) => {
            put_optional(start, found.range.start)?;
            put_optional(bytes, found.bytes())
        }
        None if is_for_vendor(address)? => {
            let [start, bytes] = [start, bytes].map(|out| out.map_or(0, |out| out.address()));
            // SAFETY: these are the program's own arguments.
            unsafe { forward::by_name("cuMemGetAddressRange_v2", &[start, bytes, address]) }
        }
        None => Err(Code::NOT_FOUND.into()),
    }
}

pub(crate) fn on_device(out: Out<u64>, address: u64, flags: u32) -> Result<()> {
    let found = runtime()?
        .allocation(address)
        .filter(|found| !found.is_on_device() && flags == 0);
    out.put(device_address(&*found.ok_or(Code::INVALID_VALUE)?, address))
}

pub(crate) fn host_flags(out: Out<u32>, address: u64) -> Result<()> {
    match runtime()?.allocation(address).map(|found| found.kind) {
        Some(MemoryKind::Pinned { flags } | MemoryKind::Registered { flags, .. }) => {
            out.put(flags | DEVICE_MAPPED)
        }
        _ => Err(Code::INVALID_VALUE.into()),
    }
}
