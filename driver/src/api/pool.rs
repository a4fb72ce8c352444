//! Stream-ordered allocation, where the vendor's pools cannot serve.

use std::sync::Arc;

use troika_core::backend::Handle;
use troika_core::{Code, Device, Effect, Pool, Result, Stream};

use super::graph;
use super::init::runtime;
use super::virtual_memory::{AccessGrant, Location, PINNED};
use crate::args::{Arg, In, Out, array};
use crate::current::DefaultStream::Legacy;
use crate::forward;
use crate::handles::POOLS;

// `CUmemPool_attribute`. The first three are the policies on reuse.
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_HIGH: u32 = 6;
const USED: u32 = 7;
const USED_HIGH: u32 = 8;

const READ_WRITE: u32 = 3;

/// The start of `CUmemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Properties {
    kind: u32,
    handle_types: u32,
    location: Location,
    security: u64,
    max_bytes: u64,
}

pub(crate) fn publish(pool: Arc<Pool>) -> Handle {
    POOLS.insert(pool.handle(), pool)
}

pub(crate) fn create(out: Out<Handle>, In(properties): In<Properties>) -> Result<()> {
    let device = device_for(properties.location, properties.kind)?;
    out.put(publish(device.create_pool(properties.max_bytes)?))
}

fn device_for(location: Location, kind: u32) -> Result<&'static Device> {
    match kind {
        0 => Err(Code::INVALID_VALUE.into()),
        PINNED => location.valid_device(),
        _ => Err(forward::not_supported("a pool of managed memory")),
    }
}

pub(crate) fn destroy(pool: Arc<Pool>) -> Result<()> {
    pool.destroy()?;
    POOLS.remove(pool.handle()).map(drop)
}

pub(crate) fn default_of_device(out: Out<Handle>, device: &Device) -> Result<()> {
    out.put(publish(device.default_pool()?))
}

pub(crate) fn current_of_device(out: Out<Handle>, device: &Device) -> Result<()> {
    out.put(publish(device.current_pool()?))
}

pub(crate) fn set_of_device(ordinal: i32, pool: Arc<Pool>) -> Result<()> {
    let device = runtime()?.device(ordinal);
    device.or(Err(Code::INVALID_VALUE))?.set_current_pool(pool)
}

pub(crate) fn default_at(out: Out<Handle>, In(location): In<Location>, kind: u32) -> Result<()> {
    default_of_device(out, device_for(location, kind)?)
}

pub(crate) fn current_at(out: Out<Handle>, In(location): In<Location>, kind: u32) -> Result<()> {
    current_of_device(out, device_for(location, kind)?)
}

pub(crate) fn set_at(In(location): In<Location>, kind: u32, pool: Arc<Pool>) -> Result<()> {
    device_for(location, kind)?.set_current_pool(pool)
}

pub(crate) fn allocate(out: Out<u64>, bytes: u64, stream: Arc<Stream>) -> Result<()> {
    let pool = runtime()?
        .device(stream.context().ordinal())?
        .current_pool()?;
    allocate_from(out, bytes, pool, stream)
}

pub(crate) fn allocate_from(
    out: Out<u64>,
    bytes: u64,
    pool: Arc<Pool>,
    stream: Arc<Stream>,
) -> Result<()> {
    out.put(if bytes == 0 {
        0
    } else if let Some(address) = graph::memory::capture_allocation(&stream, &pool, bytes)? {
        address
    } else {
        pool.allocate(bytes, &stream)?
    })
}

/// It takes any device memory, so on plain devices it serves both ours and the vendor's.
pub(crate) fn free(address: u64, stream: Arc<Stream>) -> Result<()> {
    if graph::memory::free(address, Some(&stream))? {
        return Ok(());
    }
    let runtime = runtime()?;
    match runtime.allocation(address) {
        Some(found) => {
            Code::INVALID_VALUE.unless(found.range.start == address && found.is_freed_by_free())?;
            Code::NOT_SUPPORTED.unless(found.is_on_device())?;
            stream.free(&found)
        }
        None if runtime.is_plain() => {
            let words = [address, stream.handle().0 as u64];
            // SAFETY: no pointer is read through, and the driver checks the address.
            stream.forward(Effect::Memory, || unsafe {
                forward::by_name("cuMemFreeAsync", &words)
            })?
        }
        None => Code::INVALID_VALUE.unless(address == 0),
    }
}

pub(crate) fn trim(pool: Arc<Pool>, bytes: u64) -> Result<()> {
    pool.trim_to(bytes);
    Ok(())
}

pub(crate) unsafe fn attribute(pool: Arc<Pool>, attribute: u32, out: u64) -> Result<()> {
    let statistics = pool.statistics();
    // SAFETY: `out` points to an `int` for a policy, and to 64 bits for the rest.
    unsafe {
        let value = match attribute {
            1..=3 => {
                return Out::decode(out, Legacy)?
                    .put(i32::from(pool.policies()[attribute as usize - 1]));
            }
            RELEASE_THRESHOLD => pool.threshold(),
            RESERVED => statistics.reserved,
            RESERVED_HIGH => statistics.reserved_high,
            USED => statistics.used,
            USED_HIGH => statistics.used_high,
            _ => return Err(Code::INVALID_VALUE.into()),
        };
        Out::decode(out, Legacy)?.put(value)
    }
}

pub(crate) unsafe fn set_attribute(pool: Arc<Pool>, attribute: u32, value: u64) -> Result<()> {
    // SAFETY: `value` points to an `int` for a policy, and to 64 bits for the rest.
    let wide = || unsafe { In::<u64>::decode(value, Legacy) }.map(|In(value)| value);
    match attribute {
        1..=3 => {
            let mut policies = pool.policies();
            // SAFETY: as above.
            policies[attribute as usize - 1] = unsafe { In::<i32>::decode(value, Legacy)? }.0 != 0;
            pool.set_policies(policies);
        }
        RELEASE_THRESHOLD => pool.set_threshold(wide()?),
        RESERVED_HIGH if wide()? == 0 => pool.reset_reserved_high(),
        USED_HIGH if wide()? == 0 => pool.reset_used_high(),
        _ => return Err(Code::INVALID_VALUE.into()),
    }
    Ok(())
}

pub(crate) unsafe fn set_access(pool: Arc<Pool>, grants: u64, count: usize) -> Result<()> {
    // SAFETY: the array has `count` items.
    unsafe { array::<AccessGrant>(grants, count)? }
        .iter()
        .try_for_each(|grant| {
            Code::NOT_SUPPORTED.unless(grant.location.is_somewhere())?;
            Code::INVALID_VALUE.unless(matches!(grant.flags, 0 | READ_WRITE))?;
            pool.open_to(grant.location.device()?, grant.flags != 0)
        })
}

pub(crate) fn access(out: Out<u32>, pool: Arc<Pool>, In(location): In<Location>) -> Result<()> {
    out.put(if pool.is_open_to(location.device()?) {
        READ_WRITE
    } else {
        0
    })
}
