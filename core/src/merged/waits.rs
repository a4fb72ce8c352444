//! Waits for the work in our own lanes, and reports its faults.

use troika_topology::DeviceId;

use super::{Merged, covered_ids};
use crate::backend::Event;
use crate::executor::OwnWork;
use crate::{Result, Stream};

impl Merged {
    /// Asks `has_ended` of each end of a stream's work in our own lanes, and tells whether all have.
    /// No lock is held meanwhile.
    pub fn finish_parts(
        &self,
        stream: &Stream,
        has_ended: impl Fn(&dyn Event) -> Result<bool>,
    ) -> Result<bool> {
        let streams = covered_ids(stream);
        let mut state = self.lock()?;
        state.has_levelled = true;
        let mut points = state.planner.last_parts(&streams);
        points.retain(|&point| !state.executor.has_finished(point));
        let mut have_ended = true;
        if !points.is_empty() {
            let ends = points.iter().map(|&point| state.executor.event_at(point));
            let ends = ends.collect::<Result<Vec<_>>>()?;
            drop(state);
            for end in ends {
                have_ended &= has_ended(&*end)?;
            }
            state = self.lock()?;
            let ended = points.into_iter().filter(|_| have_ended);
            ended.for_each(|point| state.executor.note_finished(point));
        }
        let healthy = state.executor.check_parts();
        state.keep_fault(healthy).map(|()| have_ended)
    }

    /// What is in our own lanes, even after a fault.
    pub fn own_work(&self) -> OwnWork {
        self.state.lock().executor.own_work()
    }

    /// Reports a fault in a part, which home's own queues may know nothing of.
    pub fn check(&self) -> Result<()> {
        let mut state = self.lock()?;
        let healthy = state.executor.check_parts();
        state.keep_fault(healthy)
    }

    /// Waits for the devices other than home.
    pub fn synchronize(&self) -> Result<()> {
        let mut busy = self.state.lock().executor.unsynchronized();
        busy.retain(|it| it.0 != DeviceId::HOME);
        let results = busy.iter().map(|it| self.workers.get(it.0).synchronize());
        let finished = results.fold(Ok(()), Result::and);
        let mut state = self.lock()?;
        state.has_levelled = true;
        state.keep_fault(finished)?;
        (busy.into_iter()).for_each(|it| state.executor.note_synchronized(it));
        Ok(())
    }
}
