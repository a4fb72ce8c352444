//! The events that mark how far a queue has come.

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use troika_common::progress::Health;
use troika_core::backend::{self, Handle};
use troika_core::{Code, Result};
use troika_kernel::output;

const NO_TIMING: u32 = 2;

/// One recording of an event: the time at which its queue reached it, or the
/// fault that made the queue skip work. Whoever waits for that work fails too.
pub(crate) type Stamp = Arc<OnceLock<Result<Instant>>>;

pub(crate) struct Event {
    handle: Handle,
    pub is_timed: bool,
    health: Arc<Health>,
    latest: Mutex<Option<Stamp>>,
}

impl Event {
    pub fn new(flags: u32, health: &Arc<Health>) -> Self {
        Self {
            handle: Handle::unique(),
            is_timed: flags & NO_TIMING == 0,
            health: Arc::clone(health),
            latest: Mutex::new(None),
        }
    }

    pub fn of(event: &dyn backend::Event) -> Result<&Self> {
        (event as &dyn Any)
            .downcast_ref()
            .ok_or(Code::INVALID_HANDLE.into())
    }

    pub fn latest(&self) -> Option<Stamp> {
        self.latest.lock().clone()
    }

    pub fn replace(&self, stamp: Stamp) {
        *self.latest.lock() = Some(stamp);
    }
}

impl backend::Event for Event {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn is_done(&self) -> Result<bool> {
        let done = self.latest().is_none_or(|stamp| stamp.get().is_some());
        if done {
            output::flush();
        }
        self.health.check().map(|()| done)
    }

    fn synchronize(&self) -> Result<()> {
        let reached = self.latest().map(|stamp| stamp.wait().clone());
        output::flush();
        reached.transpose()?;
        self.health.check()
    }

    fn milliseconds_since(&self, start: &dyn backend::Event) -> Result<f32> {
        self.health.check()?;
        let stamps =
            [Self::of(start)?, self].map(|event| event.latest().filter(|_| event.is_timed));
        let [Some(start), Some(end)] = stamps else {
            return Err(Code::INVALID_HANDLE.into());
        };
        let (start, end) = start.get().zip(end.get()).ok_or(Code::NOT_READY)?;
        let (start, end) = (start.clone()?, end.clone()?);
        // Each difference stops at zero, so one of the two is the answer, with its sign.
        let seconds = (end - start).as_secs_f64() - (start - end).as_secs_f64();
        Ok((seconds * 1e3) as f32)
    }
}
