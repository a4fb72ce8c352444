//! A context's list of streams.

use std::sync::Arc;

use super::Context;
use crate::backend::{self, QueueOptions};
use crate::{Result, Stream};

impl Context {
    pub(super) fn watched(&self, queue: Arc<dyn backend::Queue>) -> Arc<dyn backend::Queue> {
        (self.machine.counters).watched(queue, (self.device, &self.native))
    }

    pub fn create_stream(self: &Arc<Self>, mut options: QueueOptions) -> Result<Arc<Stream>> {
        let merged = self.legacy_stream()?.merged.clone();
        self.reap_streams();
        let (least, greatest) = self.native.priority_range()?;
        options.priority = options.priority.max(greatest).min(least);
        let queue = self.watched(self.native.create_queue(options)?);
        if let Some((_, barrier)) = &*self.barrier.lock() {
            queue.wait(&**barrier)?;
        }
        let stream = Stream::new(self, merged, queue, Some(options));
        self.streams.write().push(Arc::clone(&stream));
        Ok(stream)
    }

    pub(crate) fn all_streams(&self) -> Vec<Arc<Stream>> {
        let mut streams = self.streams.read().clone();
        streams.extend(self.legacy_if_active());
        streams
    }

    /// Lets go of destroyed streams that have finished their work.
    pub(crate) fn reap_streams(&self) {
        let finished: Vec<_> = {
            let mut streams = self.streams.write();
            streams
                .extract_if(.., |stream| stream.is_finished())
                .collect()
        };
        finished.iter().for_each(|stream| stream.retire());
    }
}
