//! Events.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::backend::{self, Handle, Queue};
use crate::stream::Work;
use crate::transit::Mark;
use crate::{Code, Context, Result, Stream};

/// `CU_EVENT_DISABLE_TIMING`, which makes an event cheaper.
pub(crate) const NO_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
const FLAGS_MASK: u32 = 7;

pub struct Event {
    pub(crate) native: Arc<dyn backend::Event>,
    context: Arc<Context>,
    /// Its last record, kept only if the process has several back ends.
    last: Mutex<Option<Mark>>,
    pub(crate) was_recorded: AtomicBool,
}

impl Context {
    /// Its back end, if the process has several.
    pub(crate) fn mixed_backend(&self) -> Option<&'static str> {
        self.machine.mixed_backend(self.device)
    }

    pub fn create_event(self: &Arc<Self>, flags: u32) -> Result<Arc<Event>> {
        let timed_across_processes = flags & (INTERPROCESS | NO_TIMING) == INTERPROCESS;
        Code::INVALID_VALUE.unless(flags & !FLAGS_MASK == 0 && !timed_across_processes)?;
        Ok(Arc::new(Event {
            native: self.active()?.create_event(flags)?,
            context: Arc::clone(self),
            last: Mutex::new(None),
            was_recorded: AtomicBool::new(false),
        }))
    }
}

impl Stream {
    pub fn record(&self, event: &Event) -> Result<()> {
        self.submit(Work::Signals, |queue| event.record_on(self, queue))
    }

    pub fn wait(&self, event: &Event) -> Result<()> {
        self.submit(Work::Waits, |queue| event.wait_on(self, queue))
    }
}

impl Event {
    pub fn handle(&self) -> Handle {
        self.native.handle()
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// Slices would let an event cross contexts here, and two GPUs would not.
    pub(crate) fn record_on(&self, stream: &Stream, queue: &dyn Queue) -> Result<()> {
        Code::INVALID_HANDLE.unless(Arc::ptr_eq(&self.context, &stream.context))?;
        self.was_recorded.store(true, Relaxed);
        let Some(backend) = self.context.mixed_backend() else {
            return queue.record(&*self.native);
        };
        let mark = Mark::record(Arc::clone(&self.native), queue, Some(backend))?;
        *self.last.lock() = Some(mark);
        Ok(())
    }

    pub(crate) fn wait_on(&self, stream: &Stream, queue: &dyn Queue) -> Result<()> {
        let backend = stream.context.mixed_backend();
        if backend == self.context.mixed_backend() {
            return queue.wait(&*self.native);
        }
        let last = self.last.lock().clone();
        last.map_or(Ok(()), |mark| mark.hold(queue, backend))
    }

    pub fn is_done(&self) -> Result<bool> {
        let done = self.native.is_done()?;
        self.context.check_all_devices().map(|()| done)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.native.synchronize()?;
        self.context.check_all_devices()
    }

    pub fn milliseconds_since(&self, start: &Self) -> Result<f32> {
        Code::INVALID_HANDLE.unless(Arc::ptr_eq(&self.context, &start.context))?;
        self.native.milliseconds_since(&*start.native)
    }
}
