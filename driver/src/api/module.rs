//! Modules.

use std::ffi::CStr;
use std::sync::Arc;

use troika_core::backend::{Handle, Variable};
use troika_core::{Code, Image, Module, Result};

use crate::args::{Out, put_optional};
use crate::handles::{LIBRARIES, MODULES, publish_function, withdraw_module};
use crate::image::{self, ImageArg};
use crate::jit::Jit;
use crate::{current, forward};

const LAZY_LOADING: u32 = 2;
const NOT_PERMITTED: Code = Code(800);

fn load_image(out: Out<Handle>, image: Arc<Image>, jit: &Jit) -> Result<()> {
    let load = |options| current::context()?.load_module(image, options);
    let module = jit.load(load, Module::diagnose)?;
    out.put(MODULES.insert(module.handle(), module))
}

pub(crate) fn load(out: Out<Handle>, image: ImageArg) -> Result<()> {
    load_image(out, image.copied(), &Jit::default())
}

pub(crate) unsafe fn load_with_options(
    out: Out<Handle>,
    image: ImageArg,
    count: u32,
    options: u64,
    values: u64,
) -> Result<()> {
    // SAFETY: both arrays have `count` items.
    let jit = unsafe { Jit::new(count, options, values)? };
    load_image(out, image.copied(), &jit)
}

pub(crate) fn load_file(out: Out<Handle>, path: &CStr) -> Result<()> {
    load_image(out, image::from_file(path)?, &Jit::default())
}

pub(crate) fn unload(module: Arc<Module>) -> Result<()> {
    let mut of_libraries = LIBRARIES
        .all()
        .into_iter()
        .flat_map(|library| library.modules());
    NOT_PERMITTED.unless(!of_libraries.any(|other| Arc::ptr_eq(&other, &module)))?;
    withdraw_module(&module);
    Ok(())
}

pub(crate) fn function(out: Out<Handle>, module: Arc<Module>, name: &CStr) -> Result<()> {
    Code::INVALID_VALUE.unless(!name.is_empty())?;
    out.put(publish_function(module.function(&name.to_string_lossy())?))
}

pub(crate) fn function_count(out: Out<u32>, module: Arc<Module>) -> Result<()> {
    out.put(module.function_names()?.len() as u32)
}

pub(crate) unsafe fn functions(out: Out<Handle>, room: u32, module: Arc<Module>) -> Result<()> {
    let names = module.function_names()?;
    let handles = names
        .iter()
        .map(|name| module.function(name).map(publish_function));
    let handles: Result<Vec<_>> = handles.take(room as usize).collect();
    // SAFETY: the array has `room` items.
    unsafe { out.put_all(room as usize, handles?) };
    Ok(())
}

pub(crate) fn variable(
    address: Option<Out<u64>>,
    bytes: Option<Out<u64>>,
    module: Arc<Module>,
    name: &CStr,
) -> Result<()> {
    let name = name.to_string_lossy();
    let is_kernel = || (module.function_names()).is_ok_and(|all| all.iter().any(|it| *it == name));
    match module.variable(&name) {
        // A vendor's driver has told them apart already.
        Err(error) if error.code == Code::NOT_FOUND && !forward::is_possible()? && is_kernel() => {
            Err(Code::INVALID_VALUE.into())
        }
        found => put_variable(address, bytes, found?),
    }
}

pub(crate) fn put_variable(
    address: Option<Out<u64>>,
    bytes: Option<Out<u64>>,
    variable: Variable,
) -> Result<()> {
    put_optional(address, variable.address)?;
    put_optional(bytes, variable.bytes)
}

/// Always lazy: compiling a kernel for the CPU is too slow to do unasked.
pub(crate) fn loading_mode(out: Out<u32>) -> Result<()> {
    out.put(LAZY_LOADING)
}
