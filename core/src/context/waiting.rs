//! Waiting for a context's work, and the faults that stick to it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::Context;
use crate::merged::Merged;
use crate::{Error, Result};

impl Context {
    /// Fails with the context's fault, if it has one.
    pub fn check_health(&self) -> Result<()> {
        self.check().and_then(|()| self.native.check())
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !self.has_ever_failed.load(Relaxed) {
            return Ok(());
        }
        self.fault.read().clone().map_or(Ok(()), Err)
    }

    /// Makes a fault stick, and returns it.
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.has_ever_failed.store(true, Relaxed);
        self.fault.write().get_or_insert(error).clone()
    }

    pub fn synchronize(self: &Arc<Self>) -> Result<()> {
        self.legacy_stream()?;
        self.wait_for_own_work()?;
        self.check_helpers(|_| true)?;
        self.machine.pools.trim_to_thresholds();
        self.machine.trim_spares();
        Ok(())
    }

    pub(crate) fn wait_for_work(&self) -> Result<()> {
        let Some(legacy) = self.legacy_if_active() else {
            return Ok(());
        };
        let elsewhere = legacy.merged.as_deref().map_or(Ok(()), Merged::synchronize);
        let here = self.native.synchronize();
        self.reap_streams();
        self.machine.counters.read_times();
        elsewhere.and(here).and(self.check())
    }

    /// Waits for all work that may use this context's memory.
    pub(crate) fn wait_for_users(&self) -> Result<()> {
        let visitors = self.visitors.lock().clone();
        for visitor in visitors.iter().filter_map(Weak::upgrade) {
            // Its faults are reported by its own calls.
            let _ = visitor.wait_for_work();
        }
        self.wait_for_work()
    }

    pub(crate) fn admit(&self, visitor: &Arc<Self>) {
        if std::ptr::eq(self, &**visitor) {
            return;
        }
        let mut visitors = self.visitors.lock();
        if !visitors
            .iter()
            .any(|known| known.as_ptr() == Arc::as_ptr(visitor))
        {
            visitors.retain(|known| known.strong_count() > 0);
            visitors.push(Arc::downgrade(visitor));
        }
    }
}
