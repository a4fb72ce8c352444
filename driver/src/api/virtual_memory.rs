//! Virtual memory, where the vendor's cannot serve.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use troika_core::backend::{GRANULE, Handle};
use troika_core::{Code, Device, PhysicalMemory, Result};

use super::init::runtime;
use crate::args::{In, Out, array};
use crate::{current, forward};

/// `CU_MEM_ALLOCATION_TYPE_PINNED`.
pub(crate) const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;
const LAST_LOCATION: u32 = 4;

/// The handles that the program holds, with how many times each must still be released.
static HELD: Mutex<FxHashMap<Handle, (Arc<PhysicalMemory>, u64)>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

/// `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Location {
    kind: u32,
    id: i32,
}

impl Location {
    pub fn device(self) -> Result<&'static Device> {
        match self.kind {
            ON_DEVICE => runtime()?.device(self.id),
            2..=LAST_LOCATION => Err(forward::not_supported(
                "virtual memory or a pool in the host",
            )),
            _ => Err(Code::INVALID_VALUE.into()),
        }
    }

    /// The same, in the calls to which an absent device is an invalid value.
    pub fn valid_device(self) -> Result<&'static Device> {
        self.device().map_err(|error| match error.code {
            Code::INVALID_DEVICE => Code::INVALID_VALUE.into(),
            _ => error,
        })
    }

    pub fn is_somewhere(self) -> bool {
        (ON_DEVICE..=LAST_LOCATION).contains(&self.kind)
    }
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct AccessGrant {
    pub location: Location,
    pub flags: u32,
}

/// `CUmemAllocationProp`. Shareable handles and compression are requests that we cannot
/// meet: exporting is refused, and the properties read back say so.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Properties {
    kind: u32,
    handle_types: u32,
    location: Location,
    rest: [u64; 2],
}

impl Properties {
    fn device(self) -> Result<&'static Device> {
        Code::INVALID_VALUE.unless(self.kind == PINNED)?;
        self.location.device()
    }
}

fn hold(memory: Arc<PhysicalMemory>) -> Handle {
    let handle = memory.handle();
    HELD.lock().entry(handle).or_insert((memory, 0)).1 += 1;
    handle
}

fn held(handle: Handle) -> Result<Arc<PhysicalMemory>> {
    let memory = HELD
        .lock()
        .get(&handle)
        .map(|(memory, _)| Arc::clone(memory));
    memory.ok_or(Code::INVALID_VALUE.into())
}

pub(crate) fn granularity(
    out: Out<u64>,
    In(properties): In<Properties>,
    option: u32,
) -> Result<()> {
    // NVIDIA's driver answers whatever the properties are.
    match properties.device() {
        Ok(device) => device.check_virtual_memory()?,
        Err(error) if error.code == Code::NOT_SUPPORTED => return Err(error),
        Err(_) => {}
    }
    Code::INVALID_VALUE.unless(option <= 1)?;
    out.put(GRANULE)
}

/// The address asked for is a hint, which is never taken.
pub(crate) fn reserve(
    out: Out<u64>,
    bytes: u64,
    alignment: u64,
    _hint: u64,
    flags: u64,
) -> Result<()> {
    Code::INVALID_VALUE.unless(flags == 0)?;
    let ordinal = current::context().map_or(0, |context| context.ordinal());
    out.put(
        runtime()?
            .device(ordinal)?
            .reserve_addresses(bytes, alignment)?,
    )
}

pub(crate) fn free(start: u64, bytes: u64) -> Result<()> {
    runtime()?.free_addresses(start, bytes)
}

pub(crate) fn create(
    out: Out<Handle>,
    bytes: u64,
    In(properties): In<Properties>,
    flags: u64,
) -> Result<()> {
    Code::INVALID_VALUE.unless(flags == 0)?;
    out.put(hold(properties.device()?.create_memory(bytes)?))
}

pub(crate) fn release(handle: Handle) -> Result<()> {
    let mut held = HELD.lock();
    let (_, count) = held.get_mut(&handle).ok_or(Code::INVALID_VALUE)?;
    *count -= 1;
    if *count == 0 {
        held.remove(&handle);
    }
    Ok(())
}

pub(crate) fn retain(out: Out<Handle>, address: u64) -> Result<()> {
    out.put(hold(runtime()?.memory_mapped_at(address)?))
}

pub(crate) fn properties(out: Out<Properties>, handle: Handle) -> Result<()> {
    out.put(Properties {
        kind: PINNED,
        handle_types: 0,
        location: Location {
            kind: ON_DEVICE,
            id: held(handle)?.ordinal(),
        },
        rest: [0; 2],
    })
}

pub(crate) fn map(start: u64, bytes: u64, offset: u64, handle: Handle, flags: u64) -> Result<()> {
    Code::INVALID_VALUE.unless(flags == 0)?;
    let memory = held(handle)?;
    Code::NOT_SUPPORTED.unless(bytes.is_multiple_of(GRANULE) && bytes <= memory.bytes())?;
    runtime()?.map(start, bytes, offset, memory)
}

pub(crate) fn unmap(start: u64, bytes: u64) -> Result<()> {
    runtime()?.unmap(start, bytes)
}

pub(crate) unsafe fn set_access(start: u64, bytes: u64, grants: u64, count: usize) -> Result<()> {
    Code::INVALID_VALUE.unless(count > 0)?;
    // SAFETY: the array has `count` items.
    let grants = unsafe { array::<AccessGrant>(grants, count)? };
    grants.iter().try_for_each(|grant| {
        grant
            .location
            .valid_device()?
            .set_access(start, bytes, grant.flags)
    })
}

pub(crate) fn access(out: Out<u64>, In(location): In<Location>, address: u64) -> Result<()> {
    out.put(location.device()?.access(address)?.into())
}
