//! What is still in our lanes, and what is known to have finished, so that nobody asks a device twice.

use std::sync::Arc;

use smallvec::SmallVec;
use troika_partitioner::{Lane, Point};
use troika_topology::DeviceId;

use super::Executor;
use crate::Result;
use crate::backend::{Event, Queue};

/// Work that the program does not know of. It is never behind a gate, and waiting for it needs no lock.
pub(crate) struct OwnWork {
    queues: Vec<Arc<dyn Queue>>,
    events: Vec<Arc<dyn Event>>,
}

impl OwnWork {
    pub fn wait(&self) -> Result<()> {
        let queues = self.queues.iter().map(|queue| queue.synchronize());
        let events = self.events.iter().map(|event| event.synchronize());
        queues.chain(events).fold(Ok(()), Result::and)
    }
}

impl Executor {
    /// The queues that the program does not know of.
    pub fn own_queues(&self) -> impl Iterator<Item = (Lane, &Arc<dyn Queue>)> {
        let is_own = |lane: &Lane| !matches!(lane, Lane::Program(_));
        let own = (self.lanes.iter()).filter(move |(lane, state)| is_own(lane) && !state.is_lent);
        own.map(|(&lane, state)| (lane, &state.queue))
    }

    /// All that is in those queues, and the parcels in the program's.
    pub fn own_work(&self) -> OwnWork {
        self.work_in(|_| true)
    }

    /// The same, but of the compute lanes only their copies.
    pub fn own_copies(&self) -> OwnWork {
        self.work_in(|lane| !matches!(lane, Lane::Compute(_)))
    }

    fn work_in(&self, is_whole: impl Fn(Lane) -> bool) -> OwnWork {
        let whole = self.own_queues().filter(|it| is_whole(it.0));
        let others = self.lanes.iter().filter(|&(&lane, state)| {
            (matches!(lane, Lane::Program(_)) || !is_whole(lane))
                && state.last_copy > state.finished
        });
        let ends = others.filter_map(|(_, state)| state.known_mark(state.last_copy));
        OwnWork {
            queues: whole.map(|it| Arc::clone(it.1)).collect(),
            events: ends.map(|mark| Arc::clone(&mark.event)).collect(),
        }
    }

    /// An event that is done once `point` is reached.
    pub fn event_at(&mut self, point: Point) -> Result<Arc<dyn Event>> {
        let mark = self.lane(point.lane)?.mark(point.position)?;
        Ok(Arc::clone(&mark.event))
    }

    pub fn has_finished(&self, point: Point) -> bool {
        (self.lanes.get(&point.lane)).is_some_and(|lane| point.position <= lane.finished)
    }

    pub fn note_finished(&mut self, point: Point) {
        if let Some(lane) = self.lanes.get_mut(&point.lane) {
            lane.finished = lane.finished.max(point.position);
        }
    }

    /// Reports a fault in a part that was not known to have finished.
    pub fn check_parts(&mut self) -> Result<()> {
        for (lane, state) in &mut self.lanes {
            let has_parts = matches!(lane, Lane::Compute(_) | Lane::Inbound(_));
            if has_parts && state.finished < state.issued && state.queue.is_idle()? {
                state.finished = state.issued;
            }
        }
        Ok(())
    }

    /// The devices that have had nodes since they were last synchronised, each with its count of all.
    pub fn unsynchronized(&self) -> SmallVec<[(DeviceId, u64); 8]> {
        let sites = self
            .sites
            .iter()
            .filter(|(_, it)| it.synchronized < it.nodes);
        sites.map(|(&device, it)| (device, it.nodes)).collect()
    }

    /// Notes that the context of one of those has been synchronised since.
    pub fn note_synchronized(&mut self, (device, nodes): (DeviceId, u64)) {
        let Some(site) = self.sites.get_mut(&device) else {
            return;
        };
        site.synchronized = site.synchronized.max(nodes);
        if site.nodes == nodes {
            let own = self.lanes.values_mut().filter(|it| it.device == device);
            own.for_each(|lane| lane.finished = lane.issued);
        }
    }
}
