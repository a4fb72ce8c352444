//! Streams.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use troika_core::backend::{Handle, QueueOptions};
use troika_core::graph::{Op, check_unsafe_call};
use troika_core::{Code, Effect, Event, Result, Stream};

use crate::args::{In, Out, put_optional};
use crate::handles::STREAMS;
use crate::{current, forward};

const NON_BLOCKING: u32 = 1;
/// The one flag of recording and waiting: in a capture, make a node of it.
const EXTERNAL: u32 = 1;
const SYNCHRONIZATION_POLICY: u32 = 3;
const PRIORITY: u32 = 8;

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
    ATTRIBUTES.lock().remove(&stream.id());
    stream.destroy();
    stream.context().check_health()
}

pub(crate) fn query(stream: Arc<Stream>) -> Result<()> {
    stream.check_not_capturing()?;
    check_unsafe_call()?;
    Code::NOT_READY.unless(stream.is_idle()?)
}

pub(crate) fn synchronize(stream: Arc<Stream>) -> Result<()> {
    stream.check_not_capturing()?;
    check_unsafe_call()?;
    stream.synchronize()
}

pub(crate) fn wait(stream: Arc<Stream>, event: Arc<Event>, flags: u32) -> Result<()> {
    match flags {
        0 if stream.capture_wait(&event)? => Ok(()),
        0 => stream.wait(&event),
        _ => in_capture(
            "cuStreamWaitEvent",
            &stream,
            [stream.handle(), event.handle()],
            flags,
            Op::Wait(event),
        ),
    }
}

/// Makes the node `op` of a record or a wait, or has the vendor's `symbol` do so.
pub(crate) fn in_capture(
    symbol: &str,
    stream: &Arc<Stream>,
    handles: [Handle; 2],
    flags: u32,
    op: Op,
) -> Result<()> {
    Code::INVALID_VALUE.unless(flags == EXTERNAL)?;
    if super::graph::are_ours()? {
        return Code::ILLEGAL_STATE.unless(stream.capture(|| Ok(op))?);
    }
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
    out.put(attributes(&stream)[&PRIORITY][0] as i32)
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
    Code::INVALID_VALUE.unless(out.is_some() || green.is_some())?;
    put_optional(out, stream.context().handle())?;
    put_optional(green, Handle::NULL)
}

/// A stream's `CUlaunchAttributeValue`s where there is no vendor's driver. All are hints.
type Attributes = BTreeMap<u32, [u64; 8]>;

/// By the stream's id, for those that have been given any.
static ATTRIBUTES: Mutex<BTreeMap<u64, Attributes>> = Mutex::new(BTreeMap::new());

fn attributes(stream: &Stream) -> Attributes {
    let set = ATTRIBUTES.lock().get(&stream.id()).cloned();
    set.unwrap_or_else(|| {
        let priority = stream.options().priority.cast_unsigned().into();
        // The access policy, no synchronisation policy, the priority, and the memory domains.
        let defaults = [
            (1, 0),
            (SYNCHRONIZATION_POLICY, u32::MAX.into()),
            (PRIORITY, priority),
            (9, 0),
            (10, 0),
        ];
        Attributes::from(defaults.map(|(id, word)| (id, [word, 0, 0, 0, 0, 0, 0, 0])))
    })
}

pub(crate) fn attribute(stream: Arc<Stream>, id: u32, out: Out<[u64; 8]>) -> Result<()> {
    out.put(*attributes(&stream).get(&id).ok_or(Code::INVALID_VALUE)?)
}

pub(crate) fn set_attribute(
    stream: Arc<Stream>,
    id: u32,
    In(mut value): In<[u64; 8]>,
) -> Result<()> {
    match (id, value[0] as i32) {
        (PRIORITY, priority) => {
            let (least, greatest) = stream.context().priority_range()?;
            value[0] = priority.clamp(greatest, least).cast_unsigned().into();
        }
        (SYNCHRONIZATION_POLICY, policy) => {
            Code::INVALID_VALUE.unless((1..=4).contains(&policy))?
        }
        _ => {}
    }
    let mut attributes = attributes(&stream);
    *attributes.get_mut(&id).ok_or(Code::INVALID_VALUE)? = value;
    ATTRIBUTES.lock().insert(stream.id(), attributes);
    Ok(())
}

pub(crate) fn copy_attributes(to: Arc<Stream>, from: Arc<Stream>) -> Result<()> {
    Code::INVALID_VALUE.unless(Arc::ptr_eq(to.context(), from.context()))?;
    let attributes = attributes(&from);
    ATTRIBUTES.lock().insert(to.id(), attributes);
    Ok(())
}
