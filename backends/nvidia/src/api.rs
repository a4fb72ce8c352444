//! The entry points of NVIDIA's driver that this back end calls.
//!
//! Handles and addresses are plain integers here: we never read through them.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use libloading::Library;
use troika_core::backend::{Handle, LaunchAttribute};
use troika_core::{Code, Result};

use crate::locate::open_driver;

/// Green contexts and `cuFuncGetParamInfo` came with CUDA 12.4.
const OLDEST_DRIVER: &str = "550";

/// A `CUresult`.
#[must_use]
#[repr(transparent)]
pub(crate) struct Status(pub u32);

impl Status {
    pub fn check(self) -> Result<()> {
        Code(self.0).unless(self.0 == 0)
    }

    /// For queries, where "not ready" is an answer.
    pub fn readiness(self) -> Result<bool> {
        match Code(self.0) {
            Code::NOT_READY => Ok(false),
            _ => self.check().map(|()| true),
        }
    }

    /// For releases, where a failure leaves nothing to do.
    pub fn ignore(self) {}
}

/// Calls an entry point that answers through a pointer.
pub(crate) fn output<T: Default>(call: impl FnOnce(*mut T) -> Status) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).check().map(|()| value)
}

/// `CUdevResource`, of which we read only a group's count of multiprocessors.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub(crate) struct Resource {
    head: [u32; 24],
    pub multiprocessors: u32,
    tail: [u32; 11],
}

/// One end of a `CUDA_MEMCPY2D`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct CopySide {
    pub x: u64,
    pub y: u64,
    pub memory_type: u32,
    pub host: u64,
    pub device: u64,
    pub array: u64,
    pub pitch: u64,
}

#[repr(C)]
pub(crate) struct Copy2d {
    pub from: CopySide,
    pub to: CopySide,
    pub width: u64,
    pub height: u64,
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(crate) struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

/// `CUmemAllocationProp`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct AllocationProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: [i32; 2],
    pub rest: [u64; 2],
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub(crate) struct AccessGrant {
    pub location: [i32; 2],
    pub flags: u32,
}

type HostFunction = unsafe extern "C" fn(*mut c_void);
type Callback = unsafe extern "C" fn(Handle, u32, *mut c_void);

macro_rules! api {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub(crate) struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> Status,)*
            library: Library,
        }

        impl Api {
            fn bind(library: Library) -> std::result::Result<Self, &'static str> {
                Ok(Self {
                    // SAFETY: each type is the one that `cuda.h` declares for the name,
                    // and the library stays loaded for as long as the table lives.
                    $($name: *unsafe { library.get(stringify!($name).as_bytes()) }
                        .map_err(|_| stringify!($name))?,)*
                    library,
                })
            }
        }
    };
}

api! {
    cuInit(u32);
    cuDriverGetVersion(*mut i32);
    cuGetExportTable(*mut usize, *const [u8; 16]);
    cuDeviceGetCount(*mut i32);
    cuDeviceGetName(*mut u8, i32, i32);
    cuDeviceGetUuid_v2(*mut [u8; 16], i32);
    cuDeviceTotalMem_v2(*mut u64, i32);
    cuDeviceGetAttribute(*mut i32, i32, i32);
    cuDeviceCanAccessPeer(*mut i32, i32, i32);
    cuDeviceGetDevResource(i32, *mut Resource, u32);
    cuDevSmResourceSplitByCount(*mut Resource, *mut u32, *const Resource, *mut Resource, u32, u32);
    cuDevResourceGenerateDesc(*mut Handle, *mut Resource, u32);
    cuGreenCtxCreate(*mut Handle, Handle, i32, u32);
    cuGreenCtxDestroy(Handle);
    cuCtxFromGreenCtx(*mut Handle, Handle);
    cuDevicePrimaryCtxRetain(*mut Handle, i32);
    cuDevicePrimaryCtxRelease_v2(i32);
    cuDevicePrimaryCtxReset_v2(i32);
    cuCtxCreate_v2(*mut Handle, u32, i32);
    cuCtxDestroy_v2(Handle);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuCtxGetCurrent(*mut Handle);
    cuCtxSetCurrent(Handle);
    cuCtxSynchronize();
    cuCtxGetFlags(*mut u32);
    cuCtxSetFlags(u32);
    cuCtxGetLimit(*mut u64, u32);
    cuCtxSetLimit(u32, u64);
    cuCtxGetCacheConfig(*mut u32);
    cuCtxSetCacheConfig(u32);
    cuCtxGetSharedMemConfig(*mut u32);
    cuCtxSetSharedMemConfig(u32);
    cuCtxGetStreamPriorityRange(*mut i32, *mut i32);
    cuCtxEnablePeerAccess(Handle, u32);
    cuCtxDisablePeerAccess(Handle);
    cuMemGetInfo_v2(*mut u64, *mut u64);
    cuMemAlloc_v2(*mut u64, u64);
    cuMemAllocManaged(*mut u64, u64, u32);
    cuMemFree_v2(u64);
    cuMemHostAlloc(*mut u64, u64, u32);
    cuMemFreeHost(u64);
    cuMemHostRegister_v2(u64, u64, u32);
    cuMemHostUnregister(u64);
    cuMemHostGetDevicePointer_v2(*mut u64, u64, u32);
    cuPointerGetAttribute(*mut u32, u32, u64);
    cuMemAddressReserve(*mut u64, u64, u64, u64, u64);
    cuMemAddressFree(u64, u64);
    cuMemCreate(*mut u64, u64, *const AllocationProperties, u64);
    cuMemRelease(u64);
    cuMemMap(u64, u64, u64, u64, u64);
    cuMemUnmap(u64, u64);
    cuMemSetAccess(u64, u64, *const AccessGrant, usize);
    cuMemcpyAsync(u64, u64, u64, Handle);
    cuMemcpy2DAsync_v2(*const Copy2d, Handle);
    cuMemsetD8Async(u64, u8, u64, Handle);
    cuMemsetD16Async(u64, u16, u64, Handle);
    cuMemsetD32Async(u64, u32, u64, Handle);
    cuMemsetD2D8Async(u64, u64, u8, u64, u64, Handle);
    cuMemsetD2D16Async(u64, u64, u16, u64, u64, Handle);
    cuMemsetD2D32Async(u64, u64, u32, u64, u64, Handle);
    cuStreamCreateWithPriority(*mut Handle, u32, i32);
    cuStreamDestroy_v2(Handle);
    cuStreamQuery(Handle);
    cuStreamSynchronize(Handle);
    cuStreamWaitEvent(Handle, Handle, u32);
    cuStreamWaitValue32_v2(Handle, u64, u32, u32);
    cuStreamWriteValue32_v2(Handle, u64, u32, u32);
    cuStreamBatchMemOp_v2(Handle, u32, *const [u64; 6], u32);
    cuThreadExchangeStreamCaptureMode(*mut u32);
    cuStreamIsCapturing(Handle, *mut u32);
    cuStreamAddCallback(Handle, Callback, *mut c_void, u32);
    cuLaunchHostFunc(Handle, HostFunction, usize);
    cuLaunchKernelEx(*const LaunchConfig, Handle, usize, *const usize);
    cuEventCreate(*mut Handle, u32);
    cuEventDestroy_v2(Handle);
    cuEventRecord(Handle, Handle);
    cuEventQuery(Handle);
    cuEventSynchronize(Handle);
    cuEventElapsedTime(*mut f32, Handle, Handle);
    cuLibraryLoadData(*mut Handle, usize, usize, usize, u32, *const u32, *const usize, u32);
    cuLibraryUnload(Handle);
    cuLibraryGetKernel(*mut Handle, Handle, *const c_char);
    cuLibraryGetKernelCount(*mut u32, Handle);
    cuLibraryEnumerateKernels(*mut Handle, u32, Handle);
    cuLibraryGetModule(*mut Handle, Handle);
    cuLibraryGetManaged(*mut u64, *mut u64, Handle, *const c_char);
    cuKernelGetName(*mut *const c_char, Handle);
    cuModuleLoadDataEx(*mut Handle, usize, u32, usize, usize);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleGetFunctionCount(*mut u32, Handle);
    cuModuleEnumerateFunctions(*mut Handle, u32, Handle);
    cuModuleGetGlobal_v2(*mut u64, *mut u64, Handle, *const c_char);
    cuFuncGetName(*mut *const c_char, Handle);
    cuFuncGetParamInfo(Handle, usize, *mut usize, *mut usize);
    cuFuncGetAttribute(*mut i32, i32, Handle);
    cuFuncSetAttribute(Handle, i32, i32);
    cuFuncSetCacheConfig(Handle, i32);
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(*mut i32, Handle, i32, u64, u32);
}

impl Api {
    /// The driver, loaded once and never unloaded. It is not initialised yet.
    pub fn get() -> Result<&'static Self> {
        static API: OnceLock<std::result::Result<Api, String>> = OnceLock::new();
        let load = || {
            Self::bind(open_driver()?).map_err(|name| {
                format!("NVIDIA's driver lacks {name}. Upgrade it to {OLDEST_DRIVER} or newer")
            })
        };
        API.get_or_init(load).as_ref().map_err(|cause| {
            Code::NO_DEVICE.because(format!(
                "{cause}.\nWith no NVIDIA GPU, use --devices cpu/2."
            ))
        })
    }

    pub fn symbol(&self, name: &str) -> Option<usize> {
        // SAFETY: only the address is taken; whoever calls it knows its type.
        let symbol = unsafe { self.library.get::<*const ()>(name.as_bytes()) };
        symbol.ok().map(|address| *address as usize)
    }
}
