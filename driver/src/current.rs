//! What belongs to the calling thread: its contexts and its default streams.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;
use troika_core::backend::{Handle, QueueOptions};
use troika_core::{Code, Context, Result, Stream};

use crate::api::init::runtime;
use crate::handles::{CONTEXTS, STREAMS, named_context};

const LEGACY: Handle = Handle(1);
const PER_THREAD: Handle = Handle(2);

/// What the null stream means in the entry point that was called.
#[derive(Clone, Copy, Debug)]
pub(crate) enum DefaultStream {
    Legacy,
    PerThread,
}

type Stack = SmallVec<[Handle; 16]>;

thread_local! {
    /// It has no destructor, because exit handlers make calls after those have run.
    static STACK: ManuallyDrop<RefCell<Stack>> = const { ManuallyDrop::new(RefCell::new(Stack::new_const())) };
    static OWN_STREAMS: OwnStreams = const { OwnStreams(RefCell::new(Vec::new())) };
}

/// The thread's default streams, one a context. Their contexts own them.
struct OwnStreams(RefCell<Vec<Weak<Stream>>>);

impl Drop for OwnStreams {
    fn drop(&mut self) {
        let streams = self.0.get_mut().iter().filter_map(Weak::upgrade);
        streams.for_each(|stream| stream.destroy());
    }
}

/// The top of the thread's stack, or null.
pub(crate) fn handle() -> Handle {
    STACK.with(|stack| stack.borrow().last().copied().unwrap_or(Handle::NULL))
}

pub(crate) fn context() -> Result<Arc<Context>> {
    runtime()?;
    named_context(handle())
}

/// For a call that works with no current context, but not with one that is gone.
pub(crate) fn check_not_destroyed() -> Result<()> {
    let handle = handle();
    let is_active = || CONTEXTS.peek(handle, |it| Some(it.is_active())) == Some(true);
    Code::CONTEXT_IS_DESTROYED.unless(handle == Handle::NULL || is_active())
}

/// The context that `handle` names, where null is the current one.
pub(crate) fn context_or_current(handle: Handle) -> Result<Arc<Context>> {
    match handle {
        Handle::NULL => context(),
        _ => CONTEXTS.get(handle),
    }
}

/// Changes the stack, and has the back end follow its top.
pub(crate) fn change_stack<T>(change: impl FnOnce(&mut Stack) -> T) -> Result<T> {
    let before = context();
    let result = STACK.with(|stack| change(&mut stack.borrow_mut()));
    match (context(), before) {
        (Ok(now), Ok(before)) if backend(&now)? != backend(&before)? => {
            // Or a vendor's library would go on using its old context.
            before.bind(false)?;
            now.bind(true)?;
        }
        (Ok(now), _) => now.bind(true)?,
        (Err(_), Ok(before)) => before.bind(false)?,
        (Err(_), Err(_)) => {}
    }
    Ok(result)
}

fn backend(context: &Context) -> Result<&'static str> {
    Ok(runtime()?.device(context.ordinal())?.identity().backend)
}

pub(crate) fn stream(handle: Handle, mode: DefaultStream) -> Result<Arc<Stream>> {
    match (handle, mode) {
        (LEGACY, _) | (Handle::NULL, DefaultStream::Legacy) => legacy_stream(),
        (PER_THREAD, _) | (Handle::NULL, DefaultStream::PerThread) => own_stream(&context()?),
        _ => runtime().and_then(|_| STREAMS.get(handle)),
    }
}

fn legacy_stream() -> Result<Arc<Stream>> {
    runtime()?;
    let active = CONTEXTS.peek(handle(), |context| context.legacy_if_active());
    active.map_or_else(|| context()?.legacy_stream(), Ok)
}

fn own_stream(context: &Arc<Context>) -> Result<Arc<Stream>> {
    let find_or_create = |own: &OwnStreams| {
        let mut streams = own.0.borrow_mut();
        let mut live = streams.iter().filter_map(Weak::upgrade);
        if let Some(stream) = live.find(|s| Arc::ptr_eq(s.context(), context) && !s.is_closed()) {
            return Ok(stream);
        }
        let stream = context.create_stream(QueueOptions {
            blocking: true,
            priority: 0,
        })?;
        streams.retain(|stream| stream.strong_count() > 0);
        streams.push(Arc::downgrade(&stream));
        Ok(stream)
    };
    // In an exit handler the thread's own stream is gone, and the legacy one follows its work.
    OWN_STREAMS
        .try_with(find_or_create)
        .unwrap_or_else(|_| context.legacy_stream())
}
