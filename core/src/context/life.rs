//! Starting a context, and resetting it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Context;
use crate::merged::Merged;
use crate::{Code, Result, Stream, backend};

impl Context {
    pub fn retain(self: &Arc<Self>) -> Result<()> {
        let retains = self.retains.lock();
        self.activate()?;
        retains.set(retains.get() + 1);
        Ok(())
    }

    /// Starts a primary context that the program has not, for memory that must live on its
    /// device. That hold is never given up, as the real driver's is not.
    pub fn keep_active(self: &Arc<Self>) -> Result<&Arc<Self>> {
        if !self.is_active() {
            self.retain()?;
        }
        Ok(self)
    }

    /// Undoes a retain. The last one resets the context, as [`Self::reset`] does.
    pub fn release(self: &Arc<Self>, drop_objects: impl FnOnce()) -> Result<()> {
        let retains = self.retains.lock();
        retains.set(retains.get().checked_sub(1).ok_or(Code::INVALID_CONTEXT)?);
        if retains.get() == 0 {
            self.reset(drop_objects);
        }
        Ok(())
    }

    /// The legacy default stream. A context that was reset has none until it is retained again.
    pub fn legacy_stream(self: &Arc<Self>) -> Result<Arc<Stream>> {
        if let Some(stream) = self.legacy_if_active() {
            return Ok(stream);
        }
        // Another thread may be starting it.
        let _retains = self.retains.lock();
        (self.legacy_if_active()).ok_or(Code::CONTEXT_IS_DESTROYED.into())
    }

    /// The same, without waiting for that.
    pub fn legacy_if_active(&self) -> Option<Arc<Stream>> {
        self.legacy.read().clone()
    }

    /// The back end's context, once it is sure to be active.
    pub(crate) fn active(self: &Arc<Self>) -> Result<&dyn backend::Context> {
        self.legacy_stream()?;
        Ok(&*self.native)
    }

    fn activate(self: &Arc<Self>) -> Result<Arc<Stream>> {
        if let Some(stream) = self.legacy_if_active() {
            return Ok(stream);
        }
        self.machine.open_anchor(self.device)?;
        self.native.activate()?;
        // Or a merged device that is still starting would not be told to stay home.
        let _one_at_a_time = self.machine.activating.lock();
        let others = self.machine.enlist(self);
        for other in &others {
            (self.machine)
                .open_tracts([(self.device, &self.native), (other.device, &other.native)]);
        }
        let start = || -> Result<_> {
            if self.flags.load(Relaxed) != 0 {
                self.apply_flags()?;
            }
            let merged = Merged::for_context(self, &others)?;
            let queue = self.watched(self.native.legacy_queue()?);
            Ok(Stream::new(self, merged, queue, None))
        };
        let stream = start().inspect_err(|_| {
            self.machine.delist(self);
            self.native.reset();
        })?;
        *self.legacy.write() = Some(Arc::clone(&stream));
        Ok(stream)
    }

    /// Waits for the context's work and frees its memory and streams. First
    /// `drop_objects` lets go of the caller's events, streams and modules in it.
    pub fn reset(self: &Arc<Self>, drop_objects: impl FnOnce()) {
        let _retains = self.retains.lock();
        drop_objects();
        if !self.is_active() {
            return;
        }
        // A fault is no obstacle: this is how a program gets rid of one.
        let _ = self.wait_for_users();
        self.gather_mappings();
        self.free_everything();
        self.machine.counters.read_times();
        self.machine.counters.stop_clocks();
        self.machine.delist(self);
        for other in self.machine.active_contexts() {
            other.peers.lock().retain(|peer| !Arc::ptr_eq(peer, self));
            other
                .barrier
                .lock()
                .take_if(|(owner, _)| owner.as_ptr() == Arc::as_ptr(self));
            for stream in other.all_streams() {
                stream.forget_peer(self);
            }
        }
        self.all_streams().iter().for_each(|stream| stream.close());
        self.streams.write().clear();
        self.legacy.write().take();
        self.barrier.lock().take();
        self.fault.write().take();
        self.disable_all_peer_access();
        self.helpers.lock().clear();
        self.visitors.lock().clear();
        self.free_staging();
        self.machine.free_tracts(&self.native);
        self.native.reset();
    }
}
