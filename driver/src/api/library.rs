//! Libraries and their kernels.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use troika_core::backend::{FunctionAttribute, FunctionSetting, Handle};
use troika_core::{Code, Context, Device, Image, Kernel, Library, Result};

use super::init::runtime;
use super::module::put_variable;
use super::{context, function};
use crate::args::{Given, Out, array};
use crate::current;
use crate::handles::{KERNELS, LIBRARIES, MODULES, publish_function, withdraw_module};
use crate::image::{self, ImageArg};
use crate::jit::Jit;

const BINARY_IS_PRESERVED: u32 = 1;

fn load_image(out: Out<Handle>, image: Arc<Image>, jit: &Jit) -> Result<()> {
    let load = |options| runtime()?.load_library(image, options);
    let library = jit.load(load, Library::diagnose)?;
    out.put(LIBRARIES.insert(library.handle(), library))
}

#[expect(clippy::too_many_arguments, reason = "the C signature")]
pub(crate) unsafe fn load(
    out: Out<Handle>,
    image: ImageArg,
    jit_options: u64,
    jit_values: u64,
    jit_count: u32,
    options: u64,
    values: u64,
    count: u32,
) -> Result<()> {
    // SAFETY: each array has its count of items, and the option is the
    // program's promise to keep the code until the library is unloaded.
    unsafe {
        let jit = &Jit::new(jit_count, jit_options, jit_values)?;
        let options = array::<u32>(options, count as usize)?;
        // cuBLAS gives the option with no array of values. A copy is safe whatever that means.
        let values = array::<u64>(values, count as usize).unwrap_or_default();
        let mut pairs = options.iter().zip(values);
        match pairs.any(|(&option, &value)| option == BINARY_IS_PRESERVED && value != 0) {
            true => load_image(out, image.in_place(), jit),
            false => load_image(out, image.copied(), jit),
        }
    }
}

#[expect(clippy::too_many_arguments, reason = "the C signature")]
pub(crate) unsafe fn load_file(
    out: Out<Handle>,
    path: &CStr,
    jit_options: u64,
    jit_values: u64,
    jit_count: u32,
    _options: u64,
    _values: u64,
    _count: u32,
) -> Result<()> {
    // SAFETY: both arrays have `jit_count` items.
    let jit = unsafe { Jit::new(jit_count, jit_options, jit_values)? };
    load_image(out, image::from_file(path)?, &jit)
}

pub(crate) fn unload(handle: Handle) -> Result<()> {
    let library = LIBRARIES.remove(handle)?;
    for kernel in library.kernels() {
        // One whose handle was never asked for is not listed.
        let _ = KERNELS.remove(kernel.handle());
    }
    library.modules().iter().for_each(withdraw_module);
    Ok(())
}

fn publish_kernel(library: &Arc<Library>, name: &str) -> Result<Handle> {
    let kernel = library.kernel(name)?;
    Ok(KERNELS.insert(kernel.handle(), kernel))
}

pub(crate) fn kernel(out: Out<Handle>, library: Arc<Library>, name: &CStr) -> Result<()> {
    out.put(publish_kernel(&library, &name.to_string_lossy())?)
}

pub(crate) fn kernel_count(out: Out<u32>, library: Arc<Library>) -> Result<()> {
    out.put(library.kernel_names()?.len() as u32)
}

pub(crate) unsafe fn kernels(out: Out<Handle>, room: u32, library: Arc<Library>) -> Result<()> {
    let names = library.kernel_names()?;
    let handles: Result<Vec<_>> = names
        .iter()
        .map(|name| publish_kernel(&library, name))
        .collect();
    // SAFETY: the array has `room` items.
    unsafe { out.put_all(room as usize, handles?) };
    Ok(())
}

pub(crate) fn module(out: Out<Handle>, library: Arc<Library>) -> Result<()> {
    let module = library.module(&current::context()?)?;
    out.put(MODULES.insert(module.handle(), module))
}

pub(crate) fn variable(
    address: Option<Out<u64>>,
    bytes: Option<Out<u64>>,
    library: Arc<Library>,
    name: &CStr,
) -> Result<()> {
    super::module::variable(address, bytes, library.module(&current::context()?)?, name)
}

pub(crate) fn managed_variable(
    address: Option<Out<u64>>,
    bytes: Option<Out<u64>>,
    library: Arc<Library>,
    name: &CStr,
) -> Result<()> {
    let context = current::context().or_else(|_| context::primary(runtime()?.device(0)?))?;
    put_variable(
        address,
        bytes,
        library.managed_variable(&context, &name.to_string_lossy())?,
    )
}

pub(crate) fn kernel_function(out: Out<Handle>, kernel: Arc<Kernel>) -> Result<()> {
    out.put(publish_function(kernel.function(&current::context()?)?))
}

pub(crate) fn kernel_library(out: Out<Handle>, kernel: Arc<Kernel>) -> Result<()> {
    out.put(kernel.library().ok_or(Code::INVALID_HANDLE)?.handle())
}

pub(crate) fn kernel_name(
    out: Out<*const c_char>,
    Given(kernel): Given<Arc<Kernel>>,
) -> Result<()> {
    out.put(kernel.name().as_ptr())
}

/// A context of `device` in which to load a kernel: the current one if it will do.
fn context_on(device: &Device) -> Result<Arc<Context>> {
    let primary = context::primary(device)?;
    match current::context() {
        Ok(current) if current.ordinal() == primary.ordinal() && current.is_active() => Ok(current),
        _ => primary.keep_active().cloned(),
    }
}

pub(crate) fn kernel_attribute(
    out: Out<i32>,
    attribute: FunctionAttribute,
    kernel: Arc<Kernel>,
    device: &Device,
) -> Result<()> {
    function::attribute(out, attribute, kernel.function(&context_on(device)?)?)
}

pub(crate) fn set_kernel_attribute(
    attribute: FunctionAttribute,
    value: i32,
    kernel: Arc<Kernel>,
    device: &Device,
) -> Result<()> {
    kernel.set(
        &context_on(device)?,
        FunctionSetting::Attribute(attribute),
        value,
    )
}

pub(crate) fn set_kernel_cache_config(
    kernel: Arc<Kernel>,
    config: i32,
    device: &Device,
) -> Result<()> {
    kernel.set(&context_on(device)?, FunctionSetting::CacheConfig, config)
}

pub(crate) fn kernel_param(
    Given(kernel): Given<Arc<Kernel>>,
    index: usize,
    offset: Out<usize>,
    size: Option<Out<usize>>,
) -> Result<()> {
    let function = kernel.function(&current::context()?)?;
    function::param(Given(function), index, offset, size)
}
