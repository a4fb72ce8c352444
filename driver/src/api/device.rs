//! Devices.

use std::ffi::CStr;

use troika_core::backend::Attribute;
use troika_core::{Code, Device, Result};

use super::init::runtime;
use crate::args::Out;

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

/// Reads `[domain:]bus:device[.function]`.
fn parse_pci(id: &str) -> Option<[i32; 3]> {
    let numbers = id.split('.').next()?.split(':');
    let numbers: Option<Vec<_>> = numbers
        .map(|part| i32::from_str_radix(part, 16).ok())
        .collect();
    match numbers?[..] {
        [domain, bus, device] => Some([domain, bus, device]),
        [bus, device] => Some([0, bus, device]),
        _ => None,
    }
}

pub(crate) fn uuid(out: Out<[u8; 16]>, device: &Device) -> Result<()> {
    out.put(device.identity().uuid)
}

pub(crate) fn total_memory(out: Out<u64>, device: &Device) -> Result<()> {
    out.put(device.identity().memory_bytes)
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
    let one_memory = from.identity().processor == to.identity().processor;
    out.put(match attribute {
        // Performance rank; access to arrays; partial support for atomics.
        1 | 4 | 5 => 0,
        2 => from.can_access(to).into(),
        // Native atomics.
        3 => (from.can_access(to) && one_memory).into(),
        _ => return Err(Code::INVALID_VALUE.into()),
    })
}
