//! Launches of kernels and of host functions.

use std::ffi::c_void;
use std::sync::Arc;

use smallvec::SmallVec;
use troika_core::backend::{Handle, HostCall, Launch, LaunchAttribute};
use troika_core::{Code, Function, LaunchShape, Result, Stream};

use crate::args::{Callable, In, array};
use crate::boundary::report;
use crate::current::{self, DefaultStream};

const EXTRA_END: u64 = 0;
const EXTRA_BUFFER: u64 = 1;
const EXTRA_BUFFER_SIZE: u64 = 2;

/// `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: u64,
    attribute_count: u32,
}

#[expect(clippy::too_many_arguments, reason = "the C signature")]
pub(crate) unsafe fn kernel(
    callable: Callable,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Arc<Stream>,
    params: u64,
    extra: u64,
) -> Result<()> {
    let shape = LaunchShape {
        grid: [grid_x, grid_y, grid_z],
        block: [block_x, block_y, block_z],
    };
    // SAFETY: the parameters are the kernel's.
    unsafe { launch(&stream, callable, shape, shared_bytes, &[], (params, extra)) }
}

#[expect(clippy::too_many_arguments, reason = "the C signature")]
pub(crate) unsafe fn cooperative(
    callable: Callable,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Arc<Stream>,
    params: u64,
) -> Result<()> {
    let shape = LaunchShape {
        grid: [grid_x, grid_y, grid_z],
        block: [block_x, block_y, block_z],
    };
    let attributes = [LaunchAttribute::COOPERATIVE];
    // SAFETY: the parameters are the kernel's.
    unsafe {
        launch(
            &stream,
            callable,
            shape,
            shared_bytes,
            &attributes,
            (params, 0),
        )
    }
}

pub(crate) unsafe fn with_config(
    In(config): In<Config>,
    callable: Callable,
    params: u64,
    extra: u64,
    mode: DefaultStream,
) -> Result<()> {
    let stream = current::stream(config.stream, mode)?;
    let shape = LaunchShape {
        grid: config.grid,
        block: config.block,
    };
    // SAFETY: the array has its count of items, and the parameters are the kernel's.
    unsafe {
        let attributes = array(config.attributes, config.attribute_count as usize)?;
        launch(
            &stream,
            callable,
            shape,
            config.shared_bytes,
            attributes,
            (params, extra),
        )
    }
}

unsafe fn launch(
    stream: &Stream,
    callable: Callable,
    shape: LaunchShape,
    shared_bytes: u32,
    attributes: &[LaunchAttribute],
    (params, extra): (u64, u64),
) -> Result<()> {
    let function = callable.in_context(stream.context())?;
    let packed;
    // SAFETY: the caller's promise.
    let params = unsafe {
        match (params, extra) {
            (_, 0) => {
                packed = pack(&function, params)?;
                &packed[..]
            }
            (0, _) => buffer(extra as *const u64)?,
            _ => return Err(Code::INVALID_VALUE.into()),
        }
    };
    let launch = Launch {
        shape,
        shared_bytes,
        attributes,
        params,
    };
    stream.launch(&function, &launch)
}

/// # Safety
///
/// `pointers` must hold a pointer to each of the function's parameters, which are read.
unsafe fn pack(function: &Function, pointers: u64) -> Result<SmallVec<[u8; 256]>> {
    let mut packed = SmallVec::from_elem(0, function.param_bytes());
    // SAFETY: the caller's promise.
    unsafe {
        for (slot, &value) in function
            .params()
            .iter()
            .zip(array(pointers, function.params().len())?)
        {
            packed[slot.clone()].copy_from_slice(array(value, slot.len())?);
        }
    }
    Ok(packed)
}

/// # Safety
///
/// `extra` must be a list of keys and values that ends, and whose buffer has the size that it gives.
unsafe fn buffer<'a>(mut extra: *const u64) -> Result<&'a [u8]> {
    let (mut address, mut size) = (0, 0);
    // SAFETY: the caller's promise.
    unsafe {
        loop {
            match extra.read() {
                EXTRA_END => return array(address, size),
                EXTRA_BUFFER => address = extra.add(1).read(),
                EXTRA_BUFFER_SIZE => size = array::<usize>(extra.add(1).read(), 1)?[0],
                _ => return Err(Code::INVALID_VALUE.into()),
            }
            extra = extra.add(2);
        }
    }
}

pub(crate) unsafe fn host_function(
    stream: Arc<Stream>,
    function: usize,
    data: usize,
) -> Result<()> {
    Code::INVALID_VALUE.unless(function != 0)?;
    // SAFETY: it is a `CUhostFn`.
    let function =
        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_void)>(function) };
    stream.call_host(HostCall::Function(function, data))
}

pub(crate) unsafe fn callback(
    (handle, stream): (Handle, Arc<Stream>),
    function: usize,
    data: usize,
    flags: u32,
) -> Result<()> {
    Code::INVALID_VALUE.unless(function != 0 && flags == 0)?;
    // SAFETY: it is a `CUstreamCallback`.
    let function =
        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(Handle, u32, usize)>(function) };
    stream.call_host(HostCall::Callback(Box::new(move |status| {
        let code = status.map_or_else(|error| report(&error), |()| 0);
        // SAFETY: the program vouches for its function and argument.
        unsafe { function(handle, code, data) }
    })))
}
