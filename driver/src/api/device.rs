//! Devices.

use std::ffi::CStr;

use troika_core::backend::Attribute;
use troika_core::{Code, Device, Result, Runtime};
use troika_topology::parse_pci;

use super::init::runtime;
use crate::args::Out;

// `CUdevice_P2PAttribute`.
const PERFORMANCE_RANK: u32 = 1;
const ACCESS: u32 = 2;
const NATIVE_ATOMICS: u32 = 3;
const ARRAY_ACCESS: u32 = 4;
const PARTIAL_ATOMICS: u32 = 5;

pub(crate) fn count(out: Out<i32>) -> Result<()> {
    out.put(runtime()?.devices().len() as i32)
}

pub(crate) fn get(out: Out<i32>, ordinal: i32) -> Result<()> {
    runtime()?.device(ordinal)?;
    out.put(ordinal)
}

pub(crate) unsafe fn name(out: Out<u8>, room: i32, device: &Device) -> Result<()> {
    // SAFETY: the buffer has `room` bytes.
    unsafe { put_text(out, room, &device.name()) }
}

pub(crate) unsafe fn pci_bus_id(out: Out<u8>, room: i32, device: &Device) -> Result<()> {
    // SAFETY: the buffer has `room` bytes.
    unsafe { put_text(out, room, &device.identity().pci_bus_id()) }
}

unsafe fn put_text(out: Out<u8>, room: i32, text: &str) -> Result<()> {
    Code::INVALID_VALUE.unless(room > 0)?;
    let room = room as usize;
    // SAFETY: the caller promises `room` bytes.
    unsafe { out.put_all(room, text.bytes().take(room - 1).chain([0])) };
    Ok(())
}

pub(crate) fn by_pci_bus_id(out: Out<i32>, id: &CStr) -> Result<()> {
    let wanted = parse_pci(&id.to_string_lossy()).ok_or(Code::INVALID_VALUE)?;
    let mut devices = runtime()?.devices().iter();
    let ordinal = devices.position(|device| device.identity().pci == wanted);
    out.put(ordinal.ok_or(Code::INVALID_DEVICE)? as i32)
}

pub(crate) fn uuid(out: Out<[u8; 16]>, device: &Device) -> Result<()> {
    out.put(device.identity().uuid)
}

pub(crate) fn total_memory(out: Out<u64>, device: &Device) -> Result<()> {
    out.put(device.memory_bytes())
}

pub(crate) fn attribute(out: Out<i32>, attribute: Attribute, device: &Device) -> Result<()> {
    out.put(device.attribute(attribute)?)
}

pub(crate) fn compute_capability(major: Out<i32>, minor: Out<i32>, device: &Device) -> Result<()> {
    attribute(major, Attribute::COMPUTE_MAJOR, device)?;
    attribute(minor, Attribute::COMPUTE_MINOR, device)
}

pub(crate) fn can_access_peer(out: Out<i32>, device: &Device, peer: &Device) -> Result<()> {
    out.put(device.can_access(peer).into())
}

pub(crate) fn peer_attribute(
    out: Out<i32>,
    attribute: u32,
    from: &Device,
    to: &Device,
) -> Result<()> {
    Code::INVALID_DEVICE.unless(!std::ptr::eq(from, to))?;
    let direct = from.can_access(to) && from.is_linked_directly(to);
    let one_memory = from.identity().processor == to.identity().processor;
    out.put(match attribute {
        PERFORMANCE_RANK => from.link_rank(to) as i32,
        ACCESS => from.can_access(to).into(),
        NATIVE_ATOMICS | PARTIAL_ATOMICS if direct && !one_memory => {
            of_hardware(attribute, from, to).unwrap_or(0)
        }
        NATIVE_ATOMICS => direct.into(),
        ARRAY_ACCESS | PARTIAL_ATOMICS => 0,
        _ => return Err(Code::INVALID_VALUE.into()),
    })
}

fn of_hardware(attribute: u32, from: &Device, to: &Device) -> Option<i32> {
    type Get = unsafe extern "C" fn(*mut i32, u32, i32, i32) -> u32;
    let (from, to) = (from.vendor()?, to.vendor()?);
    let address = from.symbol("cuDeviceGetP2PAttribute")?;
    let mut value = 0;
    // SAFETY: the type is the one that `cuda.h` declares, and the pointer is to an `int`.
    let status = unsafe {
        let get = std::mem::transmute::<usize, Get>(address);
        get(&raw mut value, attribute, from.ordinal(), to.ordinal())
    };
    (status == 0).then_some(value)
}

/// For our NVML: what this process has taken of a device. It starts nothing.
#[unsafe(no_mangle)]
extern "C" fn troika_used_bytes(uuid: &[u8; 16]) -> u64 {
    let mut devices = runtime().into_iter().flat_map(Runtime::devices);
    let device = devices.find(|device| device.identity().uuid == *uuid);
    device.map_or(0, Device::used_bytes)
}
