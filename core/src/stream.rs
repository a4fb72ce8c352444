//! A stream: the one way by which the program's work reaches a device.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use troika_partitioner::{Footprint, Region, StreamId};

use crate::backend::{Copy, Event, Handle, HostCall, Queue, QueueOptions};
use crate::merged::{Lease, Merged};
use crate::ordering::LegacyOrder;
use crate::transit::PeerPipeline;
use crate::{Context, Result};

/// What a call that we forward may do in its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Reads and writes any memory.
    Memory,
    /// The same, and may wait for work that the program has not issued yet.
    Gate,
}

/// What merged mode has to know of work that runs on home.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    /// Overwrites one region, perhaps from another.
    Moves {
        from: Option<Region>,
        to: Region,
    },
    Touches(&'a Footprint),
    Opaque(Effect),
    /// Tells the program when earlier work has finished.
    Signals,
    /// Holds up later work.
    Waits,
}

impl Work<'_> {
    pub fn copying(copy: &Copy) -> Self {
        Self::Moves {
            from: Some(copy.from.region(copy.extent)),
            to: copy.to.region(copy.extent),
        }
    }
}

pub struct Stream {
    pub(crate) context: Arc<Context>,
    pub(crate) merged: Option<Arc<Merged>>,
    pub(crate) lease: Arc<Lease>,
    pub(crate) queue: Arc<dyn Queue>,
    pub(crate) id: StreamId,
    /// `None` for the legacy default stream.
    options: Option<QueueOptions>,
    pub(crate) order: LegacyOrder,
    pub(crate) peer_pipeline: Mutex<Option<PeerPipeline>>,
    /// The end of its last kernel that polls shared memory. Kept only where memory cannot move.
    pub(crate) poller: Mutex<Option<Arc<dyn Event>>>,
    closed: AtomicBool,
}

impl Stream {
    pub(crate) fn new(
        context: &Arc<Context>,
        merged: Option<Arc<Merged>>,
        queue: Arc<dyn Queue>,
        options: Option<QueueOptions>,
    ) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = StreamId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        if let Some(merged) = &merged {
            merged.add_stream(id, &queue);
        }
        Arc::new(Self {
            context: Arc::clone(context),
            merged,
            lease: Arc::default(),
            queue,
            id,
            options,
            order: LegacyOrder::default(),
            peer_pipeline: Mutex::new(None),
            poller: Mutex::new(None),
            closed: AtomicBool::new(false),
        })
    }

    pub fn handle(&self) -> Handle {
        self.queue.handle()
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn id(&self) -> u64 {
        self.id.0
    }

    pub fn options(&self) -> QueueOptions {
        self.options.unwrap_or(QueueOptions {
            blocking: true,
            priority: 0,
        })
    }

    pub fn is_legacy(&self) -> bool {
        self.options.is_none()
    }

    /// Runs `issue` where CUDA's implicit order puts it.
    pub(crate) fn in_order<T>(&self, issue: impl FnOnce() -> Result<T>) -> Result<T> {
        self.context.check()?;
        self.check_not_capturing()?;
        let _turn = self.merged.as_deref().and_then(Merged::turn);
        let _memory_stays_put = self.context.machine.mappings.hold_still();
        self.follow_legacy_order()?;
        let result = issue();
        self.order.note_work();
        result
    }

    /// Issues work that runs on the stream's own device.
    pub(crate) fn submit<T>(
        &self,
        work: Work<'_>,
        issue: impl FnOnce(&dyn Queue) -> Result<T>,
    ) -> Result<T> {
        self.in_order(|| match &self.merged {
            Some(merged) => merged.on_home(self, work, issue),
            None => issue(&*self.queue),
        })
    }

    /// Makes a call that adds work to the vendor's stream behind our back.
    pub fn forward<T>(&self, effect: Effect, call: impl FnOnce() -> T) -> Result<T> {
        self.submit(Work::Opaque(effect), |_| Ok(call()))
    }

    pub fn call_host(&self, call: HostCall) -> Result<()> {
        self.submit(Work::Opaque(Effect::Gate), |queue| queue.call_host(call))
    }

    /// The other streams whose work counts as this one's when the program waits for it.
    pub(crate) fn covered_streams(&self) -> Vec<Arc<Self>> {
        if !self.is_legacy() {
            return Vec::new();
        }
        let streams = self.context.streams.read();
        let covered = |stream: &&Arc<Self>| stream.options().blocking && !stream.is_capturing();
        streams.iter().filter(covered).cloned().collect()
    }

    /// Adds no work to any queue, which would make an idle one look busy.
    pub fn is_idle(&self) -> Result<bool> {
        self.context.check()?;
        let mut idle = self.queue.is_idle()?;
        for stream in self.covered_streams() {
            idle &= stream.queue.is_idle()?;
        }
        if let Some(merged) = &self.merged {
            idle &= merged.finish_parts(self, |part| part.is_done())?;
        }
        self.context
            .check_helpers(|stream| idle && stream == self.id)?;
        Ok(idle)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.queue.synchronize()?;
        self.context.check()?;
        for stream in self.covered_streams() {
            stream.queue.synchronize()?;
        }
        if let Some(merged) = &self.merged {
            merged.finish_parts(self, |part| part.synchronize().map(|()| true))?;
        }
        self.context.check_helpers(|stream| stream == self.id)?;
        self.context.machine.pools.trim_to_thresholds();
        Ok(())
    }

    /// Returns at once: the stream lives on until its work has finished.
    pub fn destroy(&self) {
        self.close();
        self.context.reap_streams();
    }

    pub(crate) fn close(&self) {
        self.abandon_capture();
        self.closed.store(true, Ordering::Release);
    }

    /// Whether it was destroyed, by itself or with its context.
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    /// Asked under the lock of the context's list. Whoever has a stream may still issue to it, so
    /// a merged device keeps its lane until only that list does.
    pub(crate) fn is_finished(self: &Arc<Self>) -> bool {
        self.is_closed()
            && self.queue.has_drained()
            && (self.merged.is_none()
                || Arc::strong_count(self) == 1 && self.is_idle() != Ok(false))
    }

    pub(crate) fn retire(&self) {
        if let Some(merged) = &self.merged {
            merged.remove_stream(self.id);
        }
    }
}
