//! Turns the nodes and edges of a planned batch into queue work and events.
//!
//! Each lane is a queue and each edge an event, so the devices order the work
//! among themselves and the calling thread never waits for it.

mod carrier;
mod copies;
mod issue;
mod lane;
mod progress;

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use troika_partitioner::{Batch, Lane, StreamId};
use troika_topology::DeviceId;

pub(crate) use self::carrier::Carrier;
pub(crate) use self::issue::Task;
use self::lane::LaneQueue;
pub(crate) use self::progress::OwnWork;
use crate::backend::{Context, Queue, QueueOptions};
use crate::machine::Machine;
use crate::memory::Offsets;
use crate::stopwatch::LinkTimes;
use crate::transit::{Ring, Signal};
use crate::{Code, Error, Result};

/// Whether the host ends of a batch's copies are pageable.
#[derive(Clone, Copy, Default)]
pub(crate) struct HostEnds {
    pub from_pageable: bool,
    pub to_pageable: bool,
}

struct Site {
    context: Arc<dyn Context>,
    offsets: Offsets,
    carrier: Option<Carrier>,
    /// A bit for each device whose carrier reaches this one's memory.
    carriers: u64,
    /// The nodes issued to it, and how many of them there were when it was last synchronised.
    nodes: u64,
    synchronized: u64,
}

pub(crate) struct Executor {
    machine: Arc<Machine>,
    sites: FxHashMap<DeviceId, Site>,
    lanes: FxHashMap<Lane, LaneQueue>,
    /// The start of a ring that is lent for the batch being issued.
    lent_ring: Option<u64>,
    /// A merged device's rings, by source. Its lanes are never held, so they need no turns.
    rings: FxHashMap<DeviceId, Ring>,
    mailboxes: FxHashMap<DeviceId, Ring>,
    /// When the crossing being issued to each device is due, if its link is paced.
    arrivals: FxHashMap<DeviceId, Signal>,
    is_merged: bool,
    /// `None` if nobody wants to know the links' speeds.
    pub link_times: Option<LinkTimes>,
}

impl Executor {
    pub fn new(machine: &Arc<Machine>) -> Self {
        Self {
            machine: Arc::clone(machine),
            sites: FxHashMap::default(),
            lanes: FxHashMap::default(),
            lent_ring: None,
            rings: FxHashMap::default(),
            mailboxes: FxHashMap::default(),
            arrivals: FxHashMap::default(),
            is_merged: machine.merge.is_some(),
            link_times: None,
        }
    }

    /// Says where a device's lanes are made. The first context given for it stays.
    pub fn add_device(&mut self, device: DeviceId, context: &Arc<dyn Context>, offsets: Offsets) {
        self.sites.entry(device).or_insert_with(|| Site {
            context: Arc::clone(context),
            offsets,
            carrier: None,
            carriers: 0,
            nodes: 0,
            synchronized: 0,
        });
    }

    /// Has a kernel do the small copies and fills of `device`.
    pub fn add_carrier(&mut self, device: DeviceId, carrier: Carrier) {
        for (&owner, site) in &mut self.sites {
            site.carriers |= u64::from(self.machine.reaches(device, owner)) << device.0;
            if owner == device {
                site.carrier = Some(carrier.clone());
            }
        }
    }

    pub fn uses(&self, context: &Arc<dyn Context>) -> bool {
        self.sites
            .values()
            .any(|site| Arc::ptr_eq(&site.context, context))
    }

    pub fn add_stream(
        &mut self,
        device: DeviceId,
        stream: StreamId,
        queue: &Arc<dyn Queue>,
        context: &Arc<dyn Context>,
    ) {
        let backend = self.machine.mixed_backend(device);
        let lane = LaneQueue::new(Arc::clone(queue), (device, context), backend);
        self.lanes.insert(Lane::Program(stream), lane);
    }

    /// The queue of a lane on `device` for the next batch: the one that `borrow` finds
    /// in the lane's context, if any. The batch must start after the lane's last one.
    pub fn choose_queue(
        &mut self,
        device: DeviceId,
        lane: Lane,
        borrow: impl FnOnce(&Arc<dyn Context>) -> Result<Option<Arc<dyn Queue>>>,
    ) -> Result<Arc<dyn Queue>> {
        let context = &site(&self.sites, device)?.context;
        if let Some(queue) = borrow(context)? {
            let backend = self.machine.mixed_backend(device);
            let new = || LaneQueue::new(Arc::clone(&queue), (device, context), backend);
            let state = self.lanes.entry(lane).or_insert_with(new);
            (state.queue, state.is_lent) = (queue, true);
        }
        Ok(Arc::clone(&self.lane(lane)?.queue))
    }

    pub fn remove_stream(&mut self, stream: StreamId) {
        self.lanes.remove(&Lane::Program(stream));
    }

    pub fn streams(&self) -> impl Iterator<Item = StreamId> {
        self.lanes.keys().filter_map(|lane| match *lane {
            Lane::Program(stream) => Some(stream),
            _ => None,
        })
    }

    /// Issues staged copies from one device, through the ring that starts at `ring`.
    pub fn run_through(&mut self, batch: &Batch, ring: u64) -> Result<()> {
        self.lent_ring = Some(ring);
        let result = self.run_copies(batch, HostEnds::default());
        self.lent_ring = None;
        result
    }

    fn site_mut(&mut self, device: DeviceId) -> Result<&mut Site> {
        (self.sites.get_mut(&device)).ok_or_else(|| lost("work for an unknown device"))
    }

    fn lane(&mut self, lane: Lane) -> Result<&mut LaneQueue> {
        match (self.lanes.entry(lane), lane) {
            (Entry::Occupied(entry), _) => Ok(entry.into_mut()),
            (Entry::Vacant(_), Lane::Program(_)) => Err(Code::INVALID_HANDLE.into()),
            (
                Entry::Vacant(entry),
                Lane::Compute(device) | Lane::Inbound(device) | Lane::Outbound(device),
            ) => {
                let context = &site(&self.sites, device)?.context;
                let mut options = QueueOptions::default();
                // Halos and boundaries must not wait for the blocks of an interior.
                if self.is_merged && !matches!(lane, Lane::Compute(_)) {
                    options.priority = context.priority_range()?.1;
                }
                let queue = context.create_queue(options)?;
                let queue = self.machine.counters.watched(queue, (device, context));
                let backend = self.machine.mixed_backend(device);
                Ok(entry.insert(LaneQueue::new(queue, (device, context), backend)))
            }
        }
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        // Errors here are faults that the program has been told of.
        let _ = self.own_work().wait();
    }
}

fn site(sites: &FxHashMap<DeviceId, Site>, device: DeviceId) -> Result<&Site> {
    sites
        .get(&device)
        .ok_or_else(|| lost("work for an unknown device"))
}

fn lost(what: &str) -> Error {
    Code::UNKNOWN.because(format!(
        "the executor was given {what}. Please report this."
    ))
}
