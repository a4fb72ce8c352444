//! Events that stand for all of a context's work, or hold it up.

use std::sync::Arc;

use crate::backend::{Queue, QueueOptions};
use crate::event::NO_TIMING;
use crate::stream::Work;
use crate::{Code, Context, Event, Result, Stream};

impl Stream {
    /// Issues something that is no work of the program's, and so must not tie the legacy stream to the others.
    fn aside(&self, work: Work<'_>, issue: impl FnOnce(&dyn Queue) -> Result<()>) -> Result<()> {
        match &self.merged {
            Some(merged) => merged.on_home(self, work, issue),
            None => issue(&*self.queue),
        }
    }
}

impl Context {
    /// Makes `event` stand for all the work that the context has now.
    pub fn record(self: &Arc<Self>, event: &Event) -> Result<()> {
        self.through_new_stream(|joint, streams| {
            for stream in streams {
                let reached = self.native.create_event(NO_TIMING)?;
                stream.aside(Work::Signals, |queue| queue.record(&*reached))?;
                joint.aside(Work::Waits, |queue| queue.wait(&*reached))?;
            }
            joint.record(event)
        })
    }

    /// Holds all the context's later work, in streams yet to be made too, until `event` is done.
    pub fn wait(self: &Arc<Self>, event: &Event) -> Result<()> {
        self.through_new_stream(|joint, streams| {
            // A new stream is behind the barrier that this one replaces.
            joint.wait(event)?;
            let done = self.native.create_event(NO_TIMING)?;
            joint.aside(Work::Signals, |queue| queue.record(&*done))?;
            *self.barrier.lock() = Some((Arc::downgrade(self), Arc::clone(&done)));
            let hold = |stream: &Arc<Stream>| stream.aside(Work::Waits, |queue| queue.wait(&*done));
            streams.iter().try_for_each(hold)
        })
    }

    /// Gives `join` a stream for its own use, and the others.
    fn through_new_stream(
        self: &Arc<Self>,
        join: impl FnOnce(&Stream, &[Arc<Stream>]) -> Result<()>,
    ) -> Result<()> {
        self.check_not_capturing()?;
        let joint = self.create_stream(QueueOptions::default())?;
        let mut streams = self.all_streams();
        streams.retain(|stream| stream.id != joint.id);
        let capturing = streams.iter().any(|stream| stream.is_capturing());
        let joined = Code::CAPTURE_UNSUPPORTED.unless(!capturing);
        let joined = joined.and_then(|()| join(&joint, &streams));
        joint.destroy();
        joined
    }
}
