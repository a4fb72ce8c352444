//! Streams.

use std::sync::Arc;

use troika_core::backend::{Handle, QueueOptions};
use troika_core::{Code, Effect, Event, Result, Stream};

use crate::args::{Out, put_optional};
use crate::handles::STREAMS;
use crate::{current, forward};

const NON_BLOCKING: u32 = 1;
const NOT_CAPTURING: u32 = 0;

pub(crate) fn create(out: Out<Handle>, flags: u32) -> Result<()> {
    create_with_priority(out, flags, 0)
}

pub(crate) fn create_with_priority(out: Out<Handle>, flags: u32, priority: i32) -> Result<()> {
    Code::INVALID_VALUE.unless(flags & !NON_BLOCKING == 0)?;
    let blocking = flags == 0;
    let stream = current::context()?.create_stream(QueueOptions { blocking, priority })?;
    out.put(STREAMS.insert(stream.handle(), stream))
}

pub(crate) fn destroy(handle: Handle) -> Result<()> {
    let stream = STREAMS.remove(handle)?;
    stream.destroy();
    stream.context().check_health()
}

pub(crate) fn query(stream: Arc<Stream>) -> Result<()> {
    Code::NOT_READY.unless(stream.is_idle()?)
}

pub(crate) fn synchronize(stream: Arc<Stream>) -> Result<()> {
    stream.synchronize()
}

pub(crate) fn wait(stream: Arc<Stream>, event: Arc<Event>, flags: u32) -> Result<()> {
    match flags {
        0 => stream.wait(&event),
        _ => in_capture(
            "cuStreamWaitEvent",
            &stream,
            [stream.handle(), event.handle()],
            flags,
        ),
    }
}

/// The one flag of recording and waiting is for stream capture, which is the vendor's.
pub(crate) fn in_capture(
    symbol: &str,
    stream: &Stream,
    handles: [Handle; 2],
    flags: u32,
) -> Result<()> {
    Code::INVALID_VALUE.unless(flags == 1)?;
    let words = [handles[0].0 as u64, handles[1].0 as u64, flags.into()];
    // SAFETY: both handles are alive, and are the vendor's own.
    stream.forward(Effect::Memory, || unsafe {
        forward::by_name(symbol, &words)
    })?
}

pub(crate) fn flags(stream: Arc<Stream>, out: Out<u32>) -> Result<()> {
    out.put(if stream.options().blocking {
        0
    } else {
        NON_BLOCKING
    })
}

pub(crate) fn priority(stream: Arc<Stream>, out: Out<i32>) -> Result<()> {
    out.put(stream.options().priority)
}

pub(crate) fn id(stream: Arc<Stream>, out: Out<u64>) -> Result<()> {
    out.put(stream.id())
}

pub(crate) fn device(stream: Arc<Stream>, out: Out<i32>) -> Result<()> {
    out.put(stream.context().ordinal())
}

pub(crate) fn context(stream: Arc<Stream>, out: Out<Handle>) -> Result<()> {
    out.put(stream.context().handle())
}

/// To the program a slice is a device, so no stream has a green context.
pub(crate) fn contexts(
    stream: Arc<Stream>,
    out: Option<Out<Handle>>,
    green: Option<Out<Handle>>,
) -> Result<()> {
    put_optional(out, stream.context().handle())?;
    put_optional(green, Handle::NULL)
}

/// For back ends on which no capture can begin.
pub(crate) fn capture_status(_: Arc<Stream>, out: Out<u32>) -> Result<()> {
    out.put(NOT_CAPTURING)
}
