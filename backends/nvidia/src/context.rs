//! The real driver's contexts: primary, created and green.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use troika_core::backend::{
    self, ContextKind, ContextSetting, Handle, JitOptions, Memory, QueueOptions,
};
use troika_core::{Code, Image, Result};

use crate::api::{Api, Resource, Status, output};
use crate::code::Module;
use crate::device::Gpu;
use crate::queue::{Event, Queue};
use crate::words::Words;

/// The private table whose slot 2 names a primary context without starting it.
const RUNTIME_TABLE: [u8; 16] = 0x6bd5fb6c_5bf4e74a_8987d939_12fd9df9_u128.to_be_bytes();
const GREEN_DEFAULT_STREAM: u32 = 1;
/// Flags that `cuCtxSetFlags` does not take, since they are always on.
const FIXED_FLAGS: u32 = 0x18;
/// The errors that end a context: a bad address, a time-out, an assertion, and other exceptions in a kernel.
const FAULTS: [u32; 9] = [700, 702, 710, 714, 715, 716, 717, 718, 719];

enum Kind {
    Primary,
    Created,
    Green(Handle),
}

/// A real context. Everything made in it keeps it alive.
pub(crate) struct Raw {
    pub gpu: Gpu,
    pub device: String,
    pub words: Words,
    handle: Handle,
    kind: Kind,
    /// The one of `FAULTS` that a call has returned, or 0.
    fault: AtomicU32,
}

impl Raw {
    pub fn is_slice(&self) -> bool {
        matches!(self.kind, Kind::Green(_))
    }

    /// Runs `call` with this context current, and leaves the thread as it was.
    pub fn with<T>(&self, call: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        let api = self.gpu.api;
        let call = |api| {
            call(api).inspect_err(|error| {
                if FAULTS.contains(&error.code.0) {
                    self.fault.store(error.code.0, Relaxed);
                }
            })
        };
        // SAFETY: the pointer is to a handle.
        let current = output(|current| unsafe { (api.cuCtxGetCurrent)(current) })?;
        if current == self.handle {
            return call(api);
        }
        // Another thread may have destroyed this one's context, which then could not be set again.
        // SAFETY: the context lives as long as `self`.
        unsafe { (api.cuCtxPushCurrent_v2)(self.handle) }.check()?;
        let result = call(api);
        // SAFETY: the pointer may be null.
        unsafe { (api.cuCtxPopCurrent_v2)(std::ptr::null_mut()) }.ignore();
        result
    }

    pub fn call(&self, call: impl FnOnce(&'static Api) -> Status) -> Result<()> {
        self.with(|api| call(api).check())
    }

    pub fn get<T: Default>(&self, call: impl FnOnce(&'static Api, *mut T) -> Status) -> Result<T> {
        self.with(|api| output(|value| call(api, value)))
    }

    pub fn release(&self, call: impl FnOnce(&'static Api) -> Status) {
        // A release that fails, after a fault or at exit, leaves nothing to do.
        let _ = self.call(call);
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let api = self.gpu.api;
        match self.kind {
            Kind::Primary => {}
            // SAFETY: we made the context, and nothing in it is left.
            Kind::Created => unsafe { (api.cuCtxDestroy_v2)(self.handle) }.ignore(),
            // SAFETY: likewise.
            Kind::Green(green) => unsafe { (api.cuGreenCtxDestroy)(green) }.ignore(),
        }
    }
}

pub(crate) struct Context(pub Arc<Raw>);

impl Context {
    pub fn open(
        gpu: Gpu,
        device: &str,
        slice: Option<Vec<Resource>>,
        kind: ContextKind,
    ) -> Result<Self> {
        let (handle, kind) = match (slice, kind) {
            (Some(groups), _) => green(gpu, groups)?,
            (None, ContextKind::Primary) => (primary(gpu)?, Kind::Primary),
            (None, ContextKind::Created) => (created(gpu)?, Kind::Created),
        };
        Ok(Self(Arc::new(Raw {
            gpu,
            device: device.to_owned(),
            words: Words::default(),
            handle,
            kind,
            fault: AtomicU32::new(0),
        })))
    }

    pub fn of(context: &dyn backend::Context) -> Result<&Self> {
        (context as &dyn Any)
            .downcast_ref()
            .ok_or(Code::INVALID_CONTEXT.into())
    }
}

fn green(Gpu { api, ordinal }: Gpu, mut groups: Vec<Resource>) -> Result<(Handle, Kind)> {
    let count = groups.len() as u32;
    // SAFETY: each pointer is to a handle, and the `count` groups came from this GPU's split.
    unsafe {
        let described =
            output(|out| (api.cuDevResourceGenerateDesc)(out, groups.as_mut_ptr(), count))?;
        let green =
            output(|out| (api.cuGreenCtxCreate)(out, described, ordinal, GREEN_DEFAULT_STREAM))?;
        Ok((
            output(|out| (api.cuCtxFromGreenCtx)(out, green))?,
            Kind::Green(green),
        ))
    }
}

/// The runtime asks for every device's handle at start-up. Retaining each to
/// learn it would cost time and memory on GPUs that the program never uses.
fn primary(Gpu { api, ordinal }: Gpu) -> Result<Handle> {
    type Slot = unsafe extern "C" fn(*mut Handle, i32) -> Status;
    // SAFETY: the table is an array of pointers, whose slot 2 has the type above.
    unsafe {
        let table: usize = output(|table| (api.cuGetExportTable)(table, &RUNTIME_TABLE))?;
        let slot = (table as *const Slot).add(2).read();
        output(|handle| slot(handle, ordinal))
    }
}

fn created(Gpu { api, ordinal }: Gpu) -> Result<Handle> {
    // SAFETY: each pointer is to a handle. Creating pushes the context, so it is popped.
    unsafe {
        output(|handle| (api.cuCtxCreate_v2)(handle, 0, ordinal))?;
        output(|handle| (api.cuCtxPopCurrent_v2)(handle))
    }
}

impl backend::Context for Context {
    fn handle(&self) -> Handle {
        self.0.handle
    }

    fn activate(&self) -> Result<()> {
        let Gpu { api, ordinal } = self.0.gpu;
        if matches!(self.0.kind, Kind::Primary) {
            // SAFETY: the pointer is to a handle.
            output(|handle| unsafe { (api.cuDevicePrimaryCtxRetain)(handle, ordinal) })?;
        }
        Ok(())
    }

    /// A slice has nothing to reset: the real reset would take the other slices with it.
    fn reset(&self) {
        self.0.fault.store(0, Relaxed);
        let Gpu { api, ordinal } = self.0.gpu;
        if matches!(self.0.kind, Kind::Primary) {
            self.0.words.forget();
            // SAFETY: `activate` retained it, and our objects in it have been dropped.
            unsafe {
                (api.cuDevicePrimaryCtxReset_v2)(ordinal).ignore();
                (api.cuDevicePrimaryCtxRelease_v2)(ordinal).ignore();
            }
        }
    }

    fn bind(&self, current: bool) -> Result<()> {
        let handle = if current { self.0.handle } else { Handle::NULL };
        // SAFETY: the handle is null or a live context.
        unsafe { (self.0.gpu.api.cuCtxSetCurrent)(handle) }.check()
    }

    fn check(&self) -> Result<()> {
        Status(self.0.fault.load(Relaxed)).check()
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: no arguments.
        self.0.call(|api| unsafe { (api.cuCtxSynchronize)() })
    }

    fn setting(&self, setting: ContextSetting) -> Result<u64> {
        let word = |get: unsafe extern "C" fn(*mut u32) -> Status| {
            // SAFETY: the pointer is to a 32-bit value.
            self.0.get(|_, value| unsafe { get(value) }).map(u64::from)
        };
        let api = self.0.gpu.api;
        match setting {
            ContextSetting::Flags => word(api.cuCtxGetFlags),
            ContextSetting::CacheConfig => word(api.cuCtxGetCacheConfig),
            ContextSetting::SharedMemoryConfig => word(api.cuCtxGetSharedMemConfig),
            ContextSetting::Limit(limit) => {
                // SAFETY: the pointer is to a `size_t`.
                self.0
                    .get(|api, value| unsafe { (api.cuCtxGetLimit)(value, limit) })
            }
        }
    }

    fn set(&self, setting: ContextSetting, value: u64) -> Result<()> {
        // SAFETY: no pointers are passed.
        self.0.call(|api| unsafe {
            match setting {
                ContextSetting::Flags => (api.cuCtxSetFlags)(value as u32 & !FIXED_FLAGS),
                ContextSetting::CacheConfig => (api.cuCtxSetCacheConfig)(value as u32),
                ContextSetting::SharedMemoryConfig => (api.cuCtxSetSharedMemConfig)(value as u32),
                ContextSetting::Limit(limit) => (api.cuCtxSetLimit)(limit, value),
            }
        })
    }

    fn access_peer(&self, peer: &dyn backend::Context, enable: bool) -> Result<()> {
        let peer = &Self::of(peer)?.0;
        if peer.gpu.ordinal == self.0.gpu.ordinal {
            // Slices of one GPU reach each other's memory already.
            return Ok(());
        }
        // SAFETY: the peer's context is alive.
        self.0.call(|api| unsafe {
            match enable {
                true => (api.cuCtxEnablePeerAccess)(peer.handle, 0),
                false => (api.cuCtxDisablePeerAccess)(peer.handle),
            }
        })
    }

    fn memory(&self) -> &dyn Memory {
        &*self.0
    }

    fn priority_range(&self) -> Result<(i32, i32)> {
        let mut least = 0;
        // SAFETY: both pointers are to an `int`.
        let ask = |api: &Api, greatest| unsafe {
            (api.cuCtxGetStreamPriorityRange)(&raw mut least, greatest)
        };
        let greatest = self.0.get(ask)?;
        Ok((least, greatest))
    }

    fn legacy_queue(&self) -> Result<Arc<dyn backend::Queue>> {
        Ok(Arc::new(Queue::legacy(&self.0)))
    }

    /// Every stream of a green context is non-blocking, whatever flags made it.
    fn orders_legacy_queue(&self) -> bool {
        !self.0.is_slice()
    }

    /// The driver maps all streams to `CUDA_DEVICE_MAX_CONNECTIONS` queues, 8 by default.
    fn shares_hardware_queues(&self) -> bool {
        true
    }

    fn copies_by_kernel(&self) -> bool {
        true
    }

    fn create_queue(&self, options: QueueOptions) -> Result<Arc<dyn backend::Queue>> {
        Ok(Arc::new(Queue::create(&self.0, options)?))
    }

    fn create_event(&self, flags: u32) -> Result<Arc<dyn backend::Event>> {
        Ok(Arc::new(Event::create(&self.0, flags)?))
    }

    fn load_module(
        &self,
        image: &Arc<Image>,
        options: JitOptions,
    ) -> Result<Box<dyn backend::Module>> {
        Ok(Box::new(Module::load(&self.0, image, options)?))
    }
}
