//! Beginning, ending and asking about a capture.

use std::sync::Arc;

use troika_core::backend::Handle;
use troika_core::graph::{self, CaptureMode, EdgeData, Graph};
use troika_core::{Code, Result, Stream};

use super::edge::dependencies;
use crate::args::{Arg, Out, array, put_optional};
use crate::current::{self, DefaultStream};

// `CUstreamCaptureStatus`.
const NOT_CAPTURING: u32 = 0;
const ACTIVE: u32 = 1;
const INVALIDATED: u32 = 2;

fn capture_mode(number: u32) -> Result<CaptureMode> {
    let modes = [
        CaptureMode::Global,
        CaptureMode::ThreadLocal,
        CaptureMode::Relaxed,
    ];
    let mode = modes.get(number as usize).copied();
    mode.ok_or(Code::INVALID_VALUE.into())
}

impl Arg for CaptureMode {
    unsafe fn decode(word: u64, _: DefaultStream) -> Result<Self> {
        capture_mode(word as u32)
    }
}

pub(crate) fn begin(stream: Arc<Stream>, mode: CaptureMode) -> Result<()> {
    stream.begin_capture(Graph::new(), &[], mode)
}

pub(crate) fn begin_v1(stream: Arc<Stream>) -> Result<()> {
    begin(stream, CaptureMode::Relaxed)
}

pub(crate) unsafe fn begin_to_graph(
    stream: Arc<Stream>,
    graph: Arc<Graph>,
    after: u64,
    data: u64,
    count: usize,
    mode: CaptureMode,
) -> Result<()> {
    // SAFETY: the entry point's contract.
    stream.begin_capture(graph, &unsafe { dependencies(after, data, count) }?, mode)
}

pub(crate) fn end(stream: Arc<Stream>, out: Option<Out<Handle>>) -> Result<()> {
    let graph = stream.end_capture();
    if let Some(out) = out {
        out.put(match &graph {
            Ok(graph) => super::give(Arc::clone(graph)),
            Err(_) => Handle::NULL,
        })?;
    }
    graph.map(drop)
}

pub(crate) unsafe fn exchange_mode(mode: Out<u32>) -> Result<()> {
    // SAFETY: it is read as well as written.
    let new = capture_mode(unsafe { mode.get() })?;
    mode.put(graph::exchange_capture_mode(new) as u32)
}

pub(crate) fn status(stream: Arc<Stream>, out: Out<u32>) -> Result<()> {
    info_v1(stream, out, None)
}

pub(crate) fn info_v1(stream: Arc<Stream>, status: Out<u32>, id: Option<Out<u64>>) -> Result<()> {
    info_v2(stream, status, id, None, None, None)
}

pub(crate) fn info_v2(
    stream: Arc<Stream>,
    status: Out<u32>,
    id: Option<Out<u64>>,
    graph: Option<Out<Handle>>,
    nodes: Option<Out<usize>>,
    count: Option<Out<usize>>,
) -> Result<()> {
    info(stream, status, id, graph, nodes, None, count)
}

pub(crate) fn info(
    stream: Arc<Stream>,
    status: Out<u32>,
    id: Option<Out<u64>>,
    graph: Option<Out<Handle>>,
    nodes: Option<Out<usize>>,
    data: Option<Out<usize>>,
    count: Option<Out<usize>>,
) -> Result<()> {
    let info = match stream.capture_info()? {
        None => return status.put(NOT_CAPTURING),
        Some(info) if info.invalidated => return status.put(INVALIDATED),
        Some(info) => info,
    };
    if nodes.is_some() && data.is_none() {
        // SAFETY: the array lasts until the stream's next work.
        let data = unsafe { array::<EdgeData>(info.dependencies.1 as u64, info.dependency_count) }?;
        Code::LOSSY_QUERY.unless(data.iter().all(|data| *data == EdgeData::default()))?;
    }
    put_optional(id, info.id)?;
    put_optional(graph, info.graph)?;
    put_optional(nodes, info.dependencies.0)?;
    put_optional(data, info.dependencies.1)?;
    put_optional(count, info.dependency_count)?;
    status.put(ACTIVE)
}

pub(crate) unsafe fn update(
    stream: Arc<Stream>,
    nodes: u64,
    data: u64,
    count: usize,
    flags: u32,
) -> Result<()> {
    Code::INVALID_VALUE.unless(flags <= 1)?;
    // SAFETY: the entry point's contract.
    stream.update_capture(&unsafe { dependencies(nodes, data, count) }?, flags == 1)
}

pub(crate) unsafe fn update_v1(
    stream: Arc<Stream>,
    nodes: u64,
    count: usize,
    flags: u32,
) -> Result<()> {
    // SAFETY: the entry point's contract.
    unsafe { update(stream, nodes, 0, count, flags) }
}

/// Comes before a wait for a whole context, where null is the current one.
pub(crate) fn check_context(context: u64) -> Result<()> {
    // The handler reports a bad context.
    let context = current::context_or_current(Handle(context as usize));
    context.map_or(Ok(()), |context| context.check_not_capturing())
}
