//! The devices, listed once, and their handles.

use std::sync::LazyLock;

use troika_backends::inventory::{self, Listed};
use troika_core::{Error, Settings, notice};

use crate::status::{Result, Status};

/// Above every address, so that no handle of NVIDIA's is taken for ours.
const FIRST_HANDLE: usize = 0x7d << 56;

pub(crate) fn settings() -> Result<&'static Settings> {
    static SETTINGS: LazyLock<Result<Settings>> =
        LazyLock::new(|| Settings::from_variables(std::env::var_os).map_err(report));
    SETTINGS.as_ref().map_err(|&status| status)
}

pub(crate) fn all() -> Result<&'static [Listed]> {
    static DEVICES: LazyLock<Result<Vec<Listed>>> =
        LazyLock::new(|| inventory::list(settings()?).map_err(report));
    DEVICES.as_deref().map_err(|&status| status)
}

fn report(error: Error) -> Status {
    notice(&error.to_string());
    Status::DRIVER_NOT_LOADED
}

pub(crate) fn handle(index: usize) -> usize {
    FIRST_HANDLE + index
}

pub(crate) fn index(handle: usize) -> Result<usize> {
    let count = all()?.len();
    let index = handle
        .checked_sub(FIRST_HANDLE)
        .filter(|&index| index < count);
    index.ok_or(Status::INVALID_ARGUMENT)
}

pub(crate) fn get(handle: usize) -> Result<&'static Listed> {
    Ok(&all()?[index(handle)?])
}

/// NVML writes the domain with 4 or 8 digits.
pub(crate) fn bus_id([domain, bus, device]: [i32; 3], digits: usize) -> String {
    format!("{domain:0digits$X}:{bus:02X}:{device:02X}.0")
}

/// What this process has allocated on the device, if it has started Troika's driver.
pub(crate) fn used_here(device: &Listed) -> u64 {
    type Used = extern "C" fn(&[u8; 16]) -> u64;
    // SAFETY: the names are C strings, nothing is loaded, and the type is the driver's.
    unsafe {
        let driver = libc::dlopen(
            c"libcuda.so.1".as_ptr(),
            libc::RTLD_LAZY | libc::RTLD_NOLOAD,
        );
        if driver.is_null() {
            return 0;
        }
        let used: Option<Used> =
            std::mem::transmute(libc::dlsym(driver, c"troika_used_bytes".as_ptr()));
        let used = used.map_or(0, |used| used(&device.uuid));
        libc::dlclose(driver);
        used
    }
}
