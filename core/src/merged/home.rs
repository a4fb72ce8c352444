//! Work that runs on home, in the program's own streams, and what keeps all work there.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;

use troika_partitioner::{Footprint, StreamId};

use super::stillness::Backlog;
use super::{Merged, State, covered_ids};
use crate::backend::Queue;
use crate::event::NO_TIMING;
use crate::stream::{Effect, Work};
use crate::{Result, Stream};

impl Merged {
    /// Puts the parts of `stream` after those of `other`, as an event has put their work on home.
    pub fn follow(&self, stream: &Stream, other: StreamId) -> Result<()> {
        if stream.lease.enter().is_some() {
            return Ok(());
        }
        let (mut state, stream) = (self.lock()?, stream.id);
        if state.home_only.is_some() {
            return Ok(());
        }
        let batch = state.planner.join(stream, &[other]);
        state.run(&batch)?;
        let batch = state.planner.fence(stream);
        state.run(&batch)
    }

    /// Issues work on the program's own stream, once home holds what it needs.
    /// No lock is held during `issue`, which may block.
    pub fn on_home<T>(
        &self,
        stream: &Stream,
        work: Work<'_>,
        issue: impl FnOnce(&dyn Queue) -> Result<T>,
    ) -> Result<T> {
        let is_gate = matches!(work, Work::Opaque(Effect::Gate));
        if !is_gate && let Some(_pass) = stream.lease.enter() {
            if matches!(work, Work::Opaque(_)) {
                stream.lease.saw_opaque_work.store(true, Relaxed);
            }
            return issue(&*stream.queue);
        }
        let joined = (is_gate || matches!(work, Work::Signals)).then(|| covered_ids(stream));
        let ticket = {
            let mut state = self.lock()?;
            if state.home_only.is_some() {
                drop(state);
                return issue(&*stream.queue);
            }
            if let Some(streams) = &joined {
                let batch = state.planner.join(stream.id, streams);
                state.run(&batch)?;
            }
            let levels = matches!(work, Work::Opaque(_) | Work::Signals | Work::Waits);
            state.has_levelled |= levels;
            if matches!(work, Work::Opaque(Effect::Memory)) {
                state.backlog = state.backlog.max(Backlog::Doubtful);
            }
            let (ticket, batch) = state.planner.begin_on_home(stream.id, &footprint(work));
            state.run(&batch)?;
            ticket
        };
        let result = issue(&*stream.queue);

        let mut state = self.lock()?;
        let batch = state.planner.finish_on_home(ticket);
        state.run(&batch)?;
        if is_gate && state.home_only.is_none() {
            let gate = self.workers.home().create_event(NO_TIMING);
            let gate = gate.and_then(|gate| stream.queue.record(&*gate).map(|()| gate));
            let gate = state.keep_fault(gate)?;
            state.gates.insert(stream.id, gate);
        } else if matches!(work, Work::Signals | Work::Waits) {
            let batch = state.planner.fence(stream.id);
            state.run(&batch)?;
        }
        state.consider_lease(stream)?;
        result
    }

    /// Brings everything to home, where all later work runs.
    pub fn stay_home(&self, reason: &'static str) -> Result<()> {
        let mut state = self.lock()?;
        if state.home_only.is_some() {
            return Ok(());
        }
        let batch = state.planner.gather();
        state.run(&batch)?;
        // The lock is held so that no thread runs ahead of the copies. They
        // cannot be waiting for it: our own queues are never behind a gate.
        let finished = state.executor.own_work().wait();
        state.keep_fault(finished)?;
        state.home_only = Some(reason);
        Ok(())
    }
}

impl State {
    /// Why nothing may leave home at this moment.
    pub(super) fn obstacle(&mut self) -> Option<&'static str> {
        let gate = "unfinished work may be waiting for the host or another stream";
        self.home_only.or_else(|| self.is_gated().then_some(gate))
    }

    /// Whether unfinished work may be waiting for work that is still to come.
    ///
    /// Until it finishes, all data is on home and everything runs there, on the
    /// program's own streams. So we add no edge that one GPU would not have.
    fn is_gated(&mut self) -> bool {
        self.gates.retain(|_, gate| gate.is_done() == Ok(false));
        !self.gates.is_empty()
    }
}

fn footprint(work: Work<'_>) -> Cow<'_, Footprint> {
    Cow::Owned(match work {
        Work::Moves { from, to } => Footprint {
            may_read: from.into_iter().collect(),
            may_write: vec![to],
            must_write: vec![to],
        },
        Work::Touches(footprint) => return Cow::Borrowed(footprint),
        Work::Opaque(_) => Footprint::everything(),
        Work::Signals | Work::Waits => Footprint::default(),
    })
}
