//! Functions and their occupancy.

use std::ffi::c_char;
use std::sync::Arc;

use troika_core::backend::{FunctionAttribute, FunctionSetting, Handle};
use troika_core::{Code, Function, Result};

use crate::args::{Out, put_optional};
use crate::handles::MODULES;

pub(crate) fn attribute(
    out: Out<i32>,
    attribute: FunctionAttribute,
    function: Arc<Function>,
) -> Result<()> {
    out.put(function.attribute(attribute)?)
}

pub(crate) fn set_attribute(
    function: Arc<Function>,
    attribute: FunctionAttribute,
    value: i32,
) -> Result<()> {
    function.set(FunctionSetting::Attribute(attribute), value)
}

pub(crate) fn set_cache_config(function: Arc<Function>, config: i32) -> Result<()> {
    function.set(FunctionSetting::CacheConfig, config)
}

pub(crate) fn name(out: Out<*const c_char>, function: Arc<Function>) -> Result<()> {
    out.put(function.name().as_ptr())
}

pub(crate) fn module(out: Out<Handle>, function: Arc<Function>) -> Result<()> {
    let module = function.module().ok_or(Code::INVALID_HANDLE)?;
    out.put(MODULES.insert(module.handle(), module))
}

pub(crate) fn param(
    function: Arc<Function>,
    index: usize,
    offset: Out<usize>,
    size: Option<Out<usize>>,
) -> Result<()> {
    let param = function.params().get(index).ok_or(Code::INVALID_VALUE)?;
    offset.put(param.start)?;
    put_optional(size, param.len())
}

pub(crate) fn occupancy(
    out: Out<i32>,
    function: Arc<Function>,
    threads: i32,
    shared_bytes: u64,
) -> Result<()> {
    occupancy_with_flags(out, function, threads, shared_bytes, 0)
}

pub(crate) fn occupancy_with_flags(
    out: Out<i32>,
    function: Arc<Function>,
    threads: i32,
    shared_bytes: u64,
    flags: u32,
) -> Result<()> {
    out.put(function.max_active_blocks(threads, shared_bytes, flags)?)
}
