//! Executable graphs: making, changing and launching them.

use std::sync::Arc;

use troika_core::backend::Handle;
use troika_core::graph::{Executable, Graph};
use troika_core::{Code, Result, Stream};

use super::EXECUTABLES;
use super::params::{Params, Placed, Word};
use crate::args::{In, Out, put_optional};
use crate::current::{self, DefaultStream};
use crate::host_memory;

const UPLOAD: u64 = 2;
// `CUgraphInstantiateResult`.
const SUCCEEDED: u32 = 0;
const FAILED: u32 = 1;
const INVALID_STRUCTURE: u32 = 2;

/// `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Instantiation {
    flags: u64,
    upload_stream: Handle,
    error_node: Handle,
    result: u32,
}

/// `CUgraphExecUpdateResultInfo`.
#[repr(C)]
pub(crate) struct UpdateResult {
    result: u32,
    node: Handle,
    from_node: Handle,
}

fn give(out: Out<Handle>, executable: Arc<Executable>) -> Result<()> {
    out.put(EXECUTABLES.insert(executable.handle(), executable))
}

pub(crate) fn instantiate(out: Out<Handle>, graph: Arc<Graph>, flags: u64) -> Result<()> {
    Code::INVALID_VALUE.unless(flags & UPLOAD == 0)?;
    give(out, graph.instantiate(flags)?)
}

pub(crate) fn instantiate_with_log(
    out: Out<Handle>,
    graph: Arc<Graph>,
    error_node: Option<Out<Handle>>,
    log: Option<Out<u8>>,
    log_bytes: usize,
) -> Result<()> {
    put_optional(error_node, Handle::NULL)?;
    put_optional(log.filter(|_| log_bytes > 0), 0)?;
    instantiate(out, graph, 0)
}

pub(crate) unsafe fn instantiate_with_params(
    out: Out<Handle>,
    graph: Arc<Graph>,
    params: Out<Instantiation>,
    mode: DefaultStream,
) -> Result<()> {
    // SAFETY: the parameters are read as well as written.
    let asked = unsafe { params.get() };
    let made = graph.instantiate(asked.flags).and_then(|executable| {
        if asked.flags & UPLOAD != 0 {
            executable.upload(&current::stream(asked.upload_stream, mode)?)?;
        }
        Ok(executable)
    });
    params.put(Instantiation {
        error_node: Handle::NULL,
        result: match &made {
            Ok(_) => SUCCEEDED,
            Err(_) if graph.has_cycle() => INVALID_STRUCTURE,
            Err(_) => FAILED,
        },
        ..asked
    })?;
    give(out, made?)
}

pub(crate) fn destroy(executable: Handle) -> Result<()> {
    EXECUTABLES.remove(executable).map(drop)
}

pub(crate) fn flags(executable: Arc<Executable>, out: Out<u64>) -> Result<()> {
    out.put(executable.flags())
}

pub(crate) fn upload(executable: Arc<Executable>, stream: Arc<Stream>) -> Result<()> {
    executable.upload(&stream)
}

pub(crate) fn launch(executable: Arc<Executable>, stream: Arc<Stream>) -> Result<()> {
    executable.launch(&stream, host_memory::copy)
}

pub(crate) unsafe fn set<P: Params>(
    executable: Arc<Executable>,
    node: Handle,
    In(params): In<P>,
) -> Result<()> {
    // SAFETY: the entry point's contract.
    executable.set(node, unsafe { params.to_op() }?)
}

pub(crate) unsafe fn set_word<P: Word>(
    executable: Arc<Executable>,
    node: Handle,
    word: u64,
) -> Result<()> {
    // SAFETY: it holds no pointer.
    unsafe { set(executable, node, In(P::new(word))) }
}

pub(crate) fn set_placed<P: Placed>(
    executable: Arc<Executable>,
    node: Handle,
    In(params): In<P>,
    context: Handle,
) -> Result<()> {
    executable.set(node, params.in_context(context)?)
}

pub(crate) fn update(
    executable: Arc<Executable>,
    graph: Arc<Graph>,
    out: Option<Out<UpdateResult>>,
) -> Result<()> {
    let (result, node) = try_update(&executable, &graph)?;
    let from_node = Handle::NULL;
    put_optional(
        out,
        UpdateResult {
            result,
            node,
            from_node,
        },
    )?;
    Code::GRAPH_UPDATE_FAILED.unless(result == SUCCEEDED)
}

pub(crate) fn update_v1(
    executable: Arc<Executable>,
    graph: Arc<Graph>,
    node_out: Option<Out<Handle>>,
    result_out: Option<Out<u32>>,
) -> Result<()> {
    let (result, node) = try_update(&executable, &graph)?;
    put_optional(node_out, node)?;
    put_optional(result_out, result)?;
    Code::GRAPH_UPDATE_FAILED.unless(result == SUCCEEDED)
}

fn try_update(executable: &Executable, graph: &Graph) -> Result<(u32, Handle)> {
    let rejection = executable.update(graph)?;
    Ok(rejection.map_or((SUCCEEDED, Handle::NULL), |r| (r.mismatch as u32, r.node)))
}

pub(crate) fn is_enabled(executable: Arc<Executable>, node: Handle, out: Out<u32>) -> Result<()> {
    out.put(executable.enabled(node, None)?.into())
}

pub(crate) fn enable(executable: Arc<Executable>, node: Handle, enable: u32) -> Result<()> {
    executable.enabled(node, Some(enable != 0)).map(drop)
}
