//! Lets a stream skip the planner while all work stays on home.
//!
//! A lease is a ticket for work that may touch anything, left open. Under it the stream's calls go
//! straight to its queue. Whatever wants to leave home ends the leases first, and so waits for all that.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use troika_partitioner::{Footprint, StreamId, Ticket};

use super::State;
use super::stillness::Backlog;
use crate::{Result, Stream};

/// The calls in a row that must have found everything on home.
const CALM: u32 = 8;

const HELD: u32 = 1 << 31;

#[derive(Default)]
pub(crate) struct Lease {
    /// [`HELD`], and the number of threads that are issuing work under it.
    word: AtomicU32,
    pub(super) saw_opaque_work: AtomicBool,
}

/// While it lives, the lease's ticket stays open.
pub(super) struct Pass<'a>(&'a Lease);

impl Lease {
    pub(super) fn is_held(&self) -> bool {
        self.word.load(Relaxed) & HELD != 0
    }

    pub(super) fn enter(&self) -> Option<Pass<'_>> {
        let join = |word| (word & HELD != 0).then_some(word + 1);
        let entered = self.word.fetch_update(Acquire, Relaxed, join);
        entered.ok().map(|_| Pass(self))
    }

    /// Admits no more work, and tells whether all that it has admitted is in the queue.
    fn withdraw(&self) -> bool {
        self.word.fetch_and(!HELD, AcqRel) & !HELD == 0
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.0.word.fetch_sub(1, Release);
    }
}

#[derive(Default)]
pub(super) struct Leases {
    open: Vec<(StreamId, Arc<Lease>, Ticket)>,
    calm: u32,
}

impl Leases {
    /// Sends all later calls to the planner, and leaves the tickets open.
    pub fn withdraw(&self) {
        self.open.iter().for_each(|it| _ = it.1.withdraw());
    }
}

impl State {
    /// Called after work on home.
    pub(super) fn consider_lease(&mut self, stream: &Stream) -> Result<()> {
        let calm = &mut self.leases.calm;
        *calm = calm.saturating_add(1) * u32::from(self.planner.is_all_home());
        if *calm < CALM || stream.lease.is_held() {
            return Ok(());
        }
        // Its events will no longer wait for parts.
        let streams: Vec<_> = self.executor.streams().collect();
        let batch = self.planner.join(stream.id, &streams);
        self.run(&batch)?;
        if !self.leases.open.iter().any(|it| it.0 == stream.id) {
            let (ticket, batch) = (self.planner).begin_on_home(stream.id, &Footprint::everything());
            (self.leases.open).push((stream.id, Arc::clone(&stream.lease), ticket));
            self.run(&batch)?;
        }
        stream.lease.word.fetch_or(HELD, Release);
        Ok(())
    }

    /// A lease under which another thread is issuing work keeps its ticket open, for now.
    pub(super) fn end_leases(&mut self) -> Result<()> {
        self.leases.calm = 0;
        self.end_leases_if(|_, lease| lease.withdraw())
    }

    /// Nobody has the stream any more, so nobody has a pass.
    pub(super) fn end_lease_of(&mut self, stream: StreamId) -> Result<()> {
        self.end_leases_if(|owner, _| owner == stream)
    }

    fn end_leases_if(&mut self, ends: impl Fn(StreamId, &Lease) -> bool) -> Result<()> {
        let has_ended = |it: &mut (StreamId, Arc<Lease>, Ticket)| ends(it.0, &it.1);
        let ended: Vec<_> = self.leases.open.extract_if(.., has_ended).collect();
        for (stream, lease, ticket) in ended {
            self.has_levelled = true;
            if lease.saw_opaque_work.swap(false, Relaxed) {
                self.backlog = self.backlog.max(Backlog::Doubtful);
            }
            let batch = self.planner.finish_on_home(ticket);
            self.run(&batch)?;
            let batch = self.planner.fence(stream);
            self.run(&batch)?;
        }
        Ok(())
    }
}
