//! Calls to NVIDIA's own library.

use std::ffi::CString;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use troika_backends::inventory::Listed;
use troika_backends::visible::are_the_gpus;
use troika_nvidia::Management;
use troika_topology::LinkPolicy;

use crate::devices;
use crate::status::{Result, Status};

static LIBRARY: LazyLock<Option<Management>> = LazyLock::new(Management::open);
static ASIDE: AtomicBool = AtomicBool::new(false);

/// Whether the devices are the GPUs as they are, of which NVIDIA's library knows more.
pub(crate) fn serves_everything() -> bool {
    static IS_PLAIN: LazyLock<bool> = LazyLock::new(|| {
        devices::settings().is_ok_and(|settings| {
            are_the_gpus(settings)
                && settings.memory.is_none()
                && settings.link != Some(LinkPolicy::Staged)
        }) && (LIBRARY.as_ref().and_then(Management::uuids)).is_some_and(|gpus| !gpus.is_empty())
    });
    ASIDE.load(Relaxed) || *IS_PLAIN
}

/// From now on NVIDIA's library serves everything.
pub(crate) fn step_aside() {
    ASIDE.store(true, Relaxed);
}

pub(crate) fn symbol(name: &str) -> Result<usize> {
    let library = LIBRARY.as_ref().ok_or(Status::NOT_SUPPORTED)?;
    library.symbol(name).ok_or(Status::FUNCTION_NOT_FOUND)
}

/// # Safety
/// `words` are valid arguments of the function `name`.
pub(crate) unsafe fn call(name: &str, words: &[usize]) -> Result {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> u32;
    let mut all = [0; 6];
    all[..words.len()].copy_from_slice(words);
    let [a, b, c, d, e, f] = all;
    // SAFETY: six words travel in registers, where a function ignores those that it does not take.
    let status = unsafe { std::mem::transmute::<usize, Function>(symbol(name)?)(a, b, c, d, e, f) };
    Status(status).unless(status == 0)
}

/// Calls `name` for the GPU that the device in `words[0]` is cut from.
///
/// # Safety
/// The other words are valid arguments of that function.
pub(crate) unsafe fn of_gpu(name: &str, words: &[usize]) -> Result {
    let mut words = words.to_vec();
    words[0] = gpu(devices::get(words[0])?)?;
    // SAFETY: the handle is now NVIDIA's, and the caller answers for the rest.
    unsafe { call(name, &words) }
}

fn gpu(device: &Listed) -> Result<usize> {
    let address = devices::bus_id(device.gpu.ok_or(Status::NOT_SUPPORTED)?, 8);
    let address = CString::new(address).map_err(|_| Status::UNKNOWN)?;
    let mut gpu = 0_usize;
    let words = [address.as_ptr() as usize, &raw mut gpu as usize];
    // SAFETY: the pointers are to a C string and to a handle.
    unsafe { call("nvmlDeviceGetHandleByPciBusId_v2", &words) }.map(|()| gpu)
}
