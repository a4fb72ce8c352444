//! NVIDIA's management library, NVML, which knows the GPUs without starting CUDA.

use std::ffi::CStr;

use libloading::Library;

use crate::locate::open_management;

/// The real NVML, initialised.
pub struct Management(Library);

impl Management {
    pub fn open() -> Option<Self> {
        let library = open_management()?;
        // SAFETY: the type is the one that `nvml.h` declares.
        let status = unsafe { library.get::<extern "C" fn() -> u32>(b"nvmlInit_v2") }.ok()?();
        (status == 0).then(|| Self(library))
    }

    /// The address of an exported function.
    pub fn symbol(&self, name: &str) -> Option<usize> {
        // SAFETY: only the address is taken; whoever calls it knows its type.
        let symbol = unsafe { self.0.get::<*const ()>(name.as_bytes()) };
        symbol.ok().map(|address| *address as usize)
    }

    /// The UUID of each GPU, whatever `CUDA_VISIBLE_DEVICES` says. That of a GPU
    /// which this process may not open is empty.
    pub fn uuids(&self) -> Option<Vec<String>> {
        type Count = unsafe extern "C" fn(*mut u32) -> u32;
        type ByIndex = unsafe extern "C" fn(u32, *mut usize) -> u32;
        type Uuid = unsafe extern "C" fn(usize, *mut u8, u32) -> u32;
        // SAFETY: the types are those of `nvml.h`, and the buffer is longer than the length given.
        unsafe {
            let count = self.0.get::<Count>(b"nvmlDeviceGetCount_v2").ok()?;
            let by_index = (self.0.get::<ByIndex>(b"nvmlDeviceGetHandleByIndex_v2")).ok()?;
            let uuid = self.0.get::<Uuid>(b"nvmlDeviceGetUUID").ok()?;
            let of = |index| {
                let (mut gpu, mut text) = (0, [0; 97]);
                if by_index(index, &raw mut gpu) == 0 {
                    uuid(gpu, text.as_mut_ptr(), 96);
                }
                let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
                text.to_string_lossy().into_owned()
            };
            let mut gpus = 0;
            (count(&raw mut gpus) == 0).then(|| (0..gpus).map(of).collect())
        }
    }
}

impl Drop for Management {
    fn drop(&mut self) {
        // SAFETY: the type is the one that `nvml.h` declares. NVML counts its users.
        if let Ok(shutdown) = unsafe { self.0.get::<extern "C" fn() -> u32>(b"nvmlShutdown") } {
            shutdown();
        }
    }
}
