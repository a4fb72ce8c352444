//! Functions and their occupancy.

use std::ffi::c_char;
use std::sync::Arc;

use troika_core::backend::{Attribute, FunctionAttribute, FunctionSetting, Handle};
use troika_core::{Code, Function, Result};

use super::init::runtime;
use crate::args::{Given, Out, put_optional};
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

/// The size of a bank has been fixed since compute capability 5.0.
pub(crate) fn set_shared_memory_config(_: Arc<Function>, config: u32) -> Result<()> {
    Code::INVALID_VALUE.unless(config <= 2)
}

pub(crate) fn load(function: Arc<Function>) -> Result<()> {
    function.load()
}

pub(crate) fn is_loaded(out: Out<u32>, function: Arc<Function>) -> Result<()> {
    out.put(function.is_loaded().into())
}

pub(crate) fn name(out: Out<*const c_char>, Given(function): Given<Arc<Function>>) -> Result<()> {
    out.put(function.name().as_ptr())
}

pub(crate) fn module(out: Out<Handle>, Given(function): Given<Arc<Function>>) -> Result<()> {
    let module = function.module().ok_or(Code::INVALID_HANDLE)?;
    out.put(MODULES.insert(module.handle(), module))
}

pub(crate) fn param(
    Given(function): Given<Arc<Function>>,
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

pub(crate) unsafe fn best_block(
    grid: Out<i32>,
    block: Out<i32>,
    function: Arc<Function>,
    shared_bytes_for: usize,
    shared_bytes: u64,
    limit: i32,
) -> Result<()> {
    // SAFETY: the same contract.
    unsafe {
        best_block_with_flags(
            grid,
            block,
            function,
            shared_bytes_for,
            shared_bytes,
            limit,
            0,
        )
    }
}

/// The largest block that keeps most threads resident, and the grid that fills the device with it.
/// Never forwarded: NVIDIA's driver would size the grid for the whole GPU, and not for a slice.
pub(crate) unsafe fn best_block_with_flags(
    grid: Out<i32>,
    block: Out<i32>,
    function: Arc<Function>,
    shared_bytes_for: usize,
    shared_bytes: u64,
    limit: i32,
    flags: u32,
) -> Result<()> {
    const WARP: i32 = 32;
    Code::INVALID_VALUE.unless(limit >= 0 && flags <= 1)?;
    // SAFETY: it is null or a `CUoccupancyB2DSize`.
    let shared_bytes_for: Option<extern "C" fn(i32) -> u64> =
        unsafe { std::mem::transmute(shared_bytes_for) };
    let most = function.attribute(FunctionAttribute::MAX_THREADS_PER_BLOCK)?;
    let limit = if limit == 0 { most } else { limit.min(most) };
    let (mut best_blocks, mut best_threads) = (0, 0);
    for warps in (1..=(limit + WARP - 1) / WARP).rev() {
        let threads = limit.min(warps * WARP);
        let shared_bytes = shared_bytes_for.map_or(shared_bytes, |ask| ask(threads));
        let blocks = function.max_active_blocks(threads, shared_bytes, flags)?;
        if blocks * threads > best_blocks * best_threads {
            (best_blocks, best_threads) = (blocks, threads);
        }
    }
    let device = runtime()?.device(function.context().ordinal())?;
    grid.put(best_blocks * device.attribute(Attribute::MULTIPROCESSORS)?)?;
    block.put(best_threads)
}

/// The most dynamic shared memory with which a multiprocessor still holds `blocks` blocks.
pub(crate) fn available_shared_bytes(
    out: Out<u64>,
    function: Arc<Function>,
    blocks: i32,
    threads: i32,
) -> Result<()> {
    let fits = |bytes| {
        function
            .max_active_blocks(threads, bytes, 0)
            .map(|held| held >= blocks)
    };
    Code::INVALID_VALUE.unless(blocks > 0 && fits(0)?)?;
    let mut bytes = 0;
    for bit in (0..31).rev() {
        if fits(bytes | 1 << bit)? {
            bytes |= 1 << bit;
        }
    }
    out.put(bytes)
}
