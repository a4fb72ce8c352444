//! The calls that we answer ourselves. In each unsafe one, a pointer is null or
//! valid as `nvml.h` states.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use troika_backends::inventory::{Listed, Peer};
use troika_topology::{Proximity, uuid_text};

use crate::status::{Result, Status};
use crate::{devices, real};

/// The first driver of CUDA 13.0, whose interface we have where there is no NVIDIA driver.
const DRIVER_VERSION: &str = "580.00";

static USERS: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn init() -> Result {
    devices::settings()?;
    USERS.fetch_add(1, Relaxed);
    Ok(())
}

pub(crate) fn shutdown() -> Result {
    let left = USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1));
    Status::UNINITIALIZED.unless(left.is_ok())
}

pub(crate) fn check_started() -> Result {
    Status::UNINITIALIZED.unless(USERS.load(Relaxed) > 0)
}

unsafe fn put<T>(out: *mut T, value: T) -> Result {
    Status::INVALID_ARGUMENT.unless(!out.is_null())?;
    // SAFETY: it is not null, so it is valid.
    unsafe { out.write(value) };
    Ok(())
}

unsafe fn put_text(out: *mut u8, room: u32, text: &str) -> Result {
    Status::INVALID_ARGUMENT.unless(!out.is_null())?;
    Status::INSUFFICIENT_SIZE.unless(text.len() < room as usize)?;
    // SAFETY: the buffer has `room` bytes, which hold the text and its NUL.
    unsafe {
        out.copy_from(text.as_ptr(), text.len());
        put(out.add(text.len()), 0)
    }
}

unsafe fn text<'a>(text: *const c_char) -> Result<&'a str> {
    Status::INVALID_ARGUMENT.unless(!text.is_null())?;
    // SAFETY: it is not null, so it is a C string.
    (unsafe { CStr::from_ptr(text) }.to_str()).map_err(|_| Status::INVALID_ARGUMENT)
}

pub(crate) unsafe fn cuda_version(out: *mut i32) -> Result {
    // SAFETY: as the module says.
    unsafe { put(out, troika_backends::driver_version(devices::settings()?)) }
}

pub(crate) unsafe fn driver_version(out: *mut u8, room: u32) -> Result {
    // SAFETY: as the module says.
    unsafe { version("nvmlSystemGetDriverVersion", out, room, DRIVER_VERSION) }
}

pub(crate) unsafe fn nvml_version(out: *mut u8, room: u32) -> Result {
    // SAFETY: as the module says.
    unsafe {
        version(
            "nvmlSystemGetNVMLVersion",
            out,
            room,
            &format!("13.{DRIVER_VERSION}"),
        )
    }
}

unsafe fn version(name: &str, out: *mut u8, room: u32, ours: &str) -> Result {
    // SAFETY: both functions take a buffer and its length.
    unsafe {
        match real::call(name, &[out as usize, room as usize]) {
            Err(Status::NOT_SUPPORTED) => put_text(out, room, ours),
            theirs => theirs,
        }
    }
}

pub(crate) unsafe fn count(out: *mut u32) -> Result {
    // SAFETY: as the module says.
    unsafe { put(out, devices::all()?.len() as u32) }
}

pub(crate) unsafe fn by_index(index: u32, out: *mut usize) -> Result {
    let handle = devices::handle(index as usize);
    devices::get(handle)?;
    // SAFETY: as the module says.
    unsafe { put(out, handle) }
}

fn find(wanted: impl Fn(&Listed) -> bool) -> Result<usize> {
    let index = devices::all()?.iter().position(wanted);
    index.map(devices::handle).ok_or(Status::NOT_FOUND)
}

pub(crate) unsafe fn by_uuid(uuid: *const c_char, out: *mut usize) -> Result {
    // SAFETY: as the module says.
    unsafe {
        let uuid = text(uuid)?;
        put(
            out,
            find(|device| uuid_text(device.uuid).eq_ignore_ascii_case(uuid))?,
        )
    }
}

pub(crate) unsafe fn by_pci_bus_id(id: *const c_char, out: *mut usize) -> Result {
    // SAFETY: as the module says.
    unsafe {
        let pci = troika_topology::parse_pci(text(id)?).ok_or(Status::INVALID_ARGUMENT)?;
        put(out, find(|device| device.pci == pci)?)
    }
}

pub(crate) unsafe fn index(device: usize, out: *mut u32) -> Result {
    // SAFETY: as the module says.
    unsafe { put(out, devices::index(device)? as u32) }
}

pub(crate) unsafe fn name(device: usize, out: *mut u8, room: u32) -> Result {
    // SAFETY: as the module says.
    unsafe { put_text(out, room, &devices::get(device)?.name) }
}

pub(crate) unsafe fn uuid(device: usize, out: *mut u8, room: u32) -> Result {
    // SAFETY: as the module says.
    unsafe { put_text(out, room, &uuid_text(devices::get(device)?.uuid)) }
}

pub(crate) unsafe fn compute_capability(device: usize, major: *mut u32, minor: *mut u32) -> Result {
    let capability = devices::get(device)?.compute_capability;
    // SAFETY: as the module says.
    unsafe { put(major, capability / 10).and(put(minor, capability % 10)) }
}

/// The part of `nvmlPciInfo_t` that every version has.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct OldPciInfo {
    bus_id: [u8; 16],
    address: [i32; 3],
    product: [u32; 2],
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct PciInfo {
    old: OldPciInfo,
    bus_id: [u8; 32],
}

fn pci_of(device: usize) -> Result<PciInfo> {
    let (pci, mut info) = (devices::get(device)?.pci, PciInfo::default());
    // SAFETY: the pointers are to an `nvmlPciInfo_t`, and to buffers of those lengths.
    unsafe {
        // The product's ids are the GPU's. Cores have none.
        let _ = real::of_gpu("nvmlDeviceGetPciInfo_v3", &[device, &raw mut info as usize]);
        put_text(info.old.bus_id.as_mut_ptr(), 16, &devices::bus_id(pci, 4))?;
        put_text(info.bus_id.as_mut_ptr(), 32, &devices::bus_id(pci, 8))?;
    }
    info.old.address = pci;
    Ok(info)
}

pub(crate) unsafe fn pci_info(device: usize, out: *mut PciInfo) -> Result {
    // SAFETY: as the module says.
    unsafe { put(out, pci_of(device)?) }
}

pub(crate) unsafe fn old_pci_info(device: usize, out: *mut OldPciInfo) -> Result {
    // SAFETY: as the module says.
    unsafe { put(out, pci_of(device)?.old) }
}

/// Total, free and used bytes. Free memory is what this process could still allocate.
fn memory_of(handle: usize) -> Result<[u64; 3]> {
    let (device, mut of_gpu) = (devices::get(handle)?, [0_u64; 3]);
    // SAFETY: the pointer is to an `nvmlMemory_t`.
    let asked = unsafe {
        real::of_gpu(
            "nvmlDeviceGetMemoryInfo",
            &[handle, &raw mut of_gpu as usize],
        )
    };
    let total = device.memory_bytes;
    let free = total.saturating_sub(devices::used_here(device));
    let free = free.min(asked.map_or(u64::MAX, |()| of_gpu[1]));
    Ok([total, free, total - free])
}

pub(crate) unsafe fn memory(device: usize, out: *mut [u64; 3]) -> Result {
    // SAFETY: as the module says.
    unsafe { put(out, memory_of(device)?) }
}

#[repr(C)]
pub(crate) struct MemoryV2 {
    version: u32,
    /// Total, reserved, free and used.
    bytes: [u64; 4],
}

pub(crate) unsafe fn memory_v2(device: usize, out: *mut MemoryV2) -> Result {
    let [total, free, used] = memory_of(device)?;
    // SAFETY: as the module says.
    let out = unsafe { out.as_mut() }.ok_or(Status::INVALID_ARGUMENT)?;
    Status::VERSION_MISMATCH.unless(out.version == (2 << 24 | size_of::<MemoryV2>() as u32))?;
    out.bytes = [total, 0, free, used];
    Ok(())
}

fn peer(device: usize, peer: usize) -> Result<&'static Peer> {
    Ok(&devices::get(device)?.peers[devices::index(peer)?])
}

pub(crate) unsafe fn peer_status(from: usize, to: usize, capability: u32, out: *mut u32) -> Result {
    const OK: u32 = 0;
    const NOT_SUPPORTED: u32 = 5;
    let peer = peer(from, to)?;
    let has = match capability {
        // Reads, writes, and access over PCI.
        0 | 1 | 4 => peer.can_access,
        // NVLink.
        2 => false,
        3 => peer.native_atomics,
        _ => return Err(Status::INVALID_ARGUMENT),
    };
    // SAFETY: as the module says.
    unsafe { put(out, if has { OK } else { NOT_SUPPORTED }) }
}

pub(crate) unsafe fn common_ancestor(a: usize, b: usize, out: *mut u32) -> Result {
    let level = match peer(a, b)?.proximity {
        Proximity::Processor => 0,
        // One switch or several: this level covers both.
        Proximity::PciSwitch => 20,
        Proximity::HostBridge => 30,
        Proximity::NumaNode => 40,
        Proximity::System => 50,
    };
    // SAFETY: as the module says.
    unsafe { put(out, level) }
}

/// `nvmlFieldValue_t`.
#[repr(C)]
pub(crate) struct FieldValue {
    head: [u32; 7],
    status: u32,
    value: u64,
}

/// Most fields describe a GPU's NVLinks, which its slices do not have. Each field
/// has a status of its own, and the call succeeds.
pub(crate) unsafe fn field_values(device: usize, count: i32, fields: *mut FieldValue) -> Result {
    devices::get(device)?;
    Status::INVALID_ARGUMENT.unless(count > 0 && !fields.is_null())?;
    for index in 0..count as usize {
        // SAFETY: the array has `count` fields.
        unsafe { (*fields.add(index)).status = Status::NOT_SUPPORTED.0 };
    }
    Ok(())
}
