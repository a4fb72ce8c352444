//! Order that passes through the host, where a back end's events do not reach.
//!
//! The host only ever releases queues. It issues no work late: a GPU maps many
//! streams to one hardware queue, where that work could lie behind its own waiter.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::backend::{Event, Queue, Trigger};

/// Something that happens once, and that a queue of any back end can wait for.
#[derive(Clone)]
pub(crate) struct Signal {
    /// `None` once it has happened.
    waiters: Arc<Mutex<Option<Vec<Trigger>>>>,
}

impl Signal {
    /// A signal, and what makes it happen.
    pub fn new() -> (Self, Trigger) {
        let waiters = Arc::new(Mutex::new(Some(Vec::new())));
        let signal = Self {
            waiters: Arc::clone(&waiters),
        };
        let fire = move || {
            let _released_with_no_lock = waiters.lock().take();
        };
        (signal, Trigger::new(fire))
    }

    /// Happens when `queue` has done the work that it has now.
    pub fn after(queue: &dyn Queue) -> Result<Self> {
        let (signal, fire) = Self::new();
        queue.notify(fire).map(|()| signal)
    }

    /// Holds the later work of `queue` until it has happened.
    pub fn hold(&self, queue: &dyn Queue) -> Result<()> {
        if self.waiters.lock().is_some() {
            let release = queue.hold()?;
            if let Some(waiters) = &mut *self.waiters.lock() {
                waiters.push(release);
            }
        }
        Ok(())
    }
}

/// One record of an event.
#[derive(Clone)]
pub(crate) struct Mark {
    pub event: Arc<dyn Event>,
    /// Where there are several back ends: the event's, and what the others wait for.
    abroad: Option<(&'static str, Signal)>,
}

impl Mark {
    /// `backend` is that of `queue`, as [`Machine::mixed_backend`](crate::machine::Machine::mixed_backend) gives it.
    pub fn record(
        event: Arc<dyn Event>,
        queue: &dyn Queue,
        backend: Option<&'static str>,
    ) -> Result<Self> {
        queue.record(&*event)?;
        let abroad = match backend {
            Some(backend) => Some((backend, Signal::after(queue)?)),
            None => None,
        };
        Ok(Self { event, abroad })
    }

    /// Holds the later work of `queue`, which belongs to `backend`.
    pub fn hold(&self, queue: &dyn Queue, backend: Option<&'static str>) -> Result<()> {
        match &self.abroad {
            Some((home, signal)) if Some(*home) != backend => signal.hold(queue),
            _ => queue.wait(&*self.event),
        }
    }
}
