//! Events.

use std::sync::Arc;

use crate::backend::{self, Handle, Queue};
use crate::stream::Work;
use crate::{Code, Context, Result, Stream};

/// `CU_EVENT_DISABLE_TIMING`, which makes an event cheaper.
pub(crate) const NO_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
const FLAGS_MASK: u32 = 7;

pub struct Event {
    pub(crate) native: Arc<dyn backend::Event>,
    context: Arc<Context>,
}

impl Context {
    pub fn create_event(self: &Arc<Self>, flags: u32) -> Result<Arc<Event>> {
        let timed_across_processes = flags & (INTERPROCESS | NO_TIMING) == INTERPROCESS;
        Code::INVALID_VALUE.unless(flags & !FLAGS_MASK == 0 && !timed_across_processes)?;
        Ok(Arc::new(Event {
            native: self.active()?.create_event(flags)?,
            context: Arc::clone(self),
        }))
    }
}

impl Stream {
    pub fn record(&self, event: &Event) -> Result<()> {
        self.submit(Work::Signals, |queue| event.record_on(self, queue))
    }

    pub fn wait(&self, event: &Event) -> Result<()> {
        self.submit(Work::Waits, |queue| queue.wait(&*event.native))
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
        queue.record(&*self.native)
    }

    pub fn is_done(&self) -> Result<bool> {
        let done = self.native.is_done()?;
        self.check_parts().map(|()| done)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.native.synchronize()?;
        self.check_parts()
    }

    pub fn milliseconds_since(&self, start: &Self) -> Result<f32> {
        Code::INVALID_HANDLE.unless(Arc::ptr_eq(&self.context, &start.context))?;
        self.native.milliseconds_since(&*start.native)
    }

    fn check_parts(&self) -> Result<()> {
        self.context.check()?;
        self.context
            .merged()
            .map_or(Ok(()), |merged| merged.check())
    }
}
