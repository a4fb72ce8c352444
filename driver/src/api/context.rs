//! Contexts.

use std::sync::Arc;

use troika_core::backend::{ContextSetting, Handle};
use troika_core::{Code, Context, Device, Event, Result};

use super::private::storage;
use crate::args::{Given, In, Out, put_optional};
use crate::current::{self, change_stack, context_or_current};
use crate::forward::not_supported;
use crate::handles::{self, CONTEXTS};

/// The API version of every context made since CUDA 3.2.
const API_VERSION: u32 = 3020;

/// A device's primary context, active or not, with its handle listed.
pub(crate) fn primary(device: &Device) -> Result<Arc<Context>> {
    let context = device.primary_context()?;
    CONTEXTS.insert(context.handle(), Arc::clone(&context));
    Ok(context)
}

fn drop_objects(context: &Arc<Context>) {
    for annex in context.annexes() {
        drop_objects(&annex);
        // It is listed only if a library has worked in it.
        let _ = CONTEXTS.remove(annex.handle());
    }
    crate::blas::withdraw(context);
    storage::destroy_all(context.handle());
    handles::withdraw_contents(context);
}

pub(crate) fn retain_primary(out: Out<Handle>, device: &Device) -> Result<()> {
    let context = primary(device)?;
    context.retain()?;
    out.put(context.handle())
}

pub(crate) fn release_primary(device: &Device) -> Result<()> {
    let context = primary(device)?;
    context.release(|| drop_objects(&context))
}

pub(crate) fn reset_primary(device: &Device) -> Result<()> {
    primary(device).map(|context| context.reset(|| drop_objects(&context)))
}

pub(crate) fn set_primary_flags(device: &Device, flags: u32) -> Result<()> {
    primary(device)?.set_flags(flags)
}

/// Before CUDA 11, the flags were fixed while the context was active.
pub(crate) fn set_primary_flags_v1(device: &Device, flags: u32) -> Result<()> {
    const PRIMARY_CONTEXT_ACTIVE: Code = Code(708);
    PRIMARY_CONTEXT_ACTIVE.unless(!primary(device)?.is_active())?;
    set_primary_flags(device, flags)
}

pub(crate) fn primary_state(device: &Device, flags: Out<u32>, active: Out<i32>) -> Result<()> {
    let context = primary(device)?;
    flags.put(context.flags())?;
    active.put(context.is_active().into())
}

pub(crate) fn create(out: Out<Handle>, flags: u32, device: &Device) -> Result<()> {
    let context = device.create_context(flags)?;
    out.put(CONTEXTS.insert(context.handle(), Arc::clone(&context)))?;
    push(Given(context.handle()))
}

pub(crate) fn create_with_affinity(
    out: Out<Handle>,
    _affinities: u64,
    count: i32,
    flags: u32,
    device: &Device,
) -> Result<()> {
    if count != 0 {
        return Err(not_supported("a context with execution affinity"));
    }
    create(out, flags, device)
}

/// `CUctxCreateParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct CreateParams {
    affinities: u64,
    count: i32,
    graphics: u64,
}

pub(crate) fn create_with_params(
    out: Out<Handle>,
    params: Option<In<CreateParams>>,
    flags: u32,
    device: &Device,
) -> Result<()> {
    let params = params.map(|In(params)| params).unwrap_or_default();
    if params.graphics != 0 {
        return Err(not_supported("a context inside a graphics context"));
    }
    create_with_affinity(out, params.affinities, params.count, flags, device)
}

pub(crate) fn destroy(Given(context): Given<Arc<Context>>) -> Result<()> {
    let handle = context.handle();
    Code::INVALID_CONTEXT.unless(!context.is_primary())?;
    context.release(|| drop_objects(&context))?;
    change_stack(|stack| {
        if stack.last() == Some(&handle) {
            stack.pop();
        }
    })?;
    CONTEXTS.remove(handle).map(drop)
}

/// For the calls to which a destroyed context is merely invalid.
fn listed(handle: Handle) -> Result<Arc<Context>> {
    CONTEXTS.find(handle).ok_or(Code::INVALID_CONTEXT.into())
}

pub(crate) fn push(Given(handle): Given<Handle>) -> Result<()> {
    listed(handle)?;
    change_stack(|stack| stack.push(handle))
}

pub(crate) fn pop(out: Option<Out<Handle>>) -> Result<()> {
    let popped = change_stack(|stack| stack.pop())?;
    put_optional(out, popped.ok_or(Code::INVALID_CONTEXT)?)
}

/// Replaces the top of the stack. Null pops it.
pub(crate) fn set_current(handle: Handle) -> Result<()> {
    let replacement = (handle != Handle::NULL).then_some(handle);
    replacement.map(listed).transpose()?;
    change_stack(|stack| {
        stack.pop();
        stack.extend(replacement);
    })
}

pub(crate) fn get_current(out: Out<Handle>) -> Result<()> {
    out.put(current::handle())
}

pub(crate) fn current_device(out: Out<i32>) -> Result<()> {
    device(out, Handle::NULL)
}

pub(crate) fn device(out: Out<i32>, context: Handle) -> Result<()> {
    out.put(context_or_current(context)?.ordinal())
}

pub(crate) fn id(context: Handle, out: Out<usize>) -> Result<()> {
    out.put(context_or_current(context)?.handle().0)
}

/// The CUDA runtime calls this to learn whether a primary context has been reset.
pub(crate) fn api_version(context: Handle, out: Out<u32>) -> Result<()> {
    let context = match context {
        Handle::NULL => current::context()?,
        _ => listed(context)?,
    };
    Code::INVALID_CONTEXT.unless(context.is_active())?;
    out.put(API_VERSION)
}

pub(crate) fn flags(out: Out<u32>) -> Result<()> {
    out.put(current::context()?.flags())
}

pub(crate) fn set_flags(flags: u32) -> Result<()> {
    current::context()?.set_flags(flags)
}

pub(crate) fn synchronize_current() -> Result<()> {
    synchronize(Handle::NULL)
}

pub(crate) fn synchronize(context: Handle) -> Result<()> {
    context_or_current(context)?.synchronize()
}

pub(crate) fn record(context: Arc<Context>, event: Arc<Event>) -> Result<()> {
    context.record(&event)
}

pub(crate) fn wait(context: Arc<Context>, event: Arc<Event>) -> Result<()> {
    context.wait(&event)
}

/// For a device that keeps nothing in its cache on request.
pub(crate) fn reset_persisting_cache() -> Result<()> {
    current::context()?.check_health()
}

pub(crate) fn limit(out: Out<u64>, limit: u32) -> Result<()> {
    out.put(current::context()?.setting(ContextSetting::Limit(limit))?)
}

pub(crate) fn set_limit(limit: u32, value: u64) -> Result<()> {
    current::context()?.set(ContextSetting::Limit(limit), value)
}

pub(crate) fn cache_config(out: Out<u32>) -> Result<()> {
    out.put(current::context()?.setting(ContextSetting::CacheConfig)? as u32)
}

pub(crate) fn set_cache_config(config: u32) -> Result<()> {
    current::context()?.set(ContextSetting::CacheConfig, config.into())
}

pub(crate) fn shared_memory_config(out: Out<u32>) -> Result<()> {
    out.put(current::context()?.setting(ContextSetting::SharedMemoryConfig)? as u32)
}

pub(crate) fn set_shared_memory_config(config: u32) -> Result<()> {
    current::context()?.set(ContextSetting::SharedMemoryConfig, config.into())
}

pub(crate) fn priority_range(least: Option<Out<i32>>, greatest: Option<Out<i32>>) -> Result<()> {
    let range = current::context()?.priority_range()?;
    put_optional(least, range.0)?;
    put_optional(greatest, range.1)
}

pub(crate) fn enable_peer_access(peer: Arc<Context>, flags: u32) -> Result<()> {
    Code::INVALID_VALUE.unless(flags == 0)?;
    current::context()?.enable_peer_access(&peer)
}

pub(crate) fn disable_peer_access(peer: Arc<Context>) -> Result<()> {
    current::context()?.disable_peer_access(&peer)
}
