//! Events.

use std::sync::Arc;

use troika_core::backend::Handle;
use troika_core::graph::{Op, check_unsafe_call};
use troika_core::{Code, Event, Result, Stream};

use super::stream::in_capture;
use crate::args::Out;
use crate::current;
use crate::handles::EVENTS;

pub(crate) fn create(out: Out<Handle>, flags: u32) -> Result<()> {
    let event = current::context()?.create_event(flags)?;
    out.put(EVENTS.insert(event.handle(), event))
}

pub(crate) fn destroy(handle: Handle) -> Result<()> {
    EVENTS.remove(handle)?.context().check_health()
}

pub(crate) fn record(event: Arc<Event>, stream: Arc<Stream>) -> Result<()> {
    if stream.capture_record(&event)? {
        return Ok(());
    }
    stream.record(&event)
}

pub(crate) fn record_with_flags(event: Arc<Event>, stream: Arc<Stream>, flags: u32) -> Result<()> {
    match flags {
        0 => record(event, stream),
        _ => in_capture(
            "cuEventRecordWithFlags",
            &stream,
            [event.handle(), stream.handle()],
            flags,
            Op::Record(event),
        ),
    }
}

pub(crate) fn query(event: Arc<Event>) -> Result<()> {
    event.check_not_captured()?;
    check_unsafe_call()?;
    Code::NOT_READY.unless(event.is_done()?)
}

pub(crate) fn synchronize(event: Arc<Event>) -> Result<()> {
    event.check_not_captured()?;
    check_unsafe_call()?;
    event.synchronize()
}

pub(crate) fn elapsed(out: Option<Out<f32>>, start: Arc<Event>, end: Arc<Event>) -> Result<()> {
    let out = out.ok_or(Code::INVALID_HANDLE)?;
    start.check_not_captured()?;
    end.check_not_captured()?;
    out.put(end.milliseconds_since(&start)?)
}
