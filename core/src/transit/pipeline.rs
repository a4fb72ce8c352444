//! Copies that a stream's own device cannot do: they run in lanes on the owners of their ends.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use troika_partitioner::{Lane, PeerPlanner, Point, Transfer};
use troika_topology::Route;

use super::Signal;
use super::staging::Tenant;
use crate::backend::{Queue, Trigger};
use crate::executor::{Executor, HostEnds, OwnWork};
use crate::memory::Offsets;
use crate::{Context, Result, Stream};

/// A stream's work on other devices. It is in no lane with another stream's
/// unfinished work, except at the turnstile, so one that is held holds up no other.
pub(crate) struct PeerPipeline {
    /// For copies that one device does alone.
    single: Lanes,
    /// For those that pass through a ring.
    staged: Lanes,
    tenant: Tenant,
}

struct Lanes {
    planner: PeerPlanner,
    executor: Executor,
    /// Where its last staged copy ends.
    end: Option<Point>,
}

impl Lanes {
    fn new(stream: &Stream) -> Self {
        let context = &stream.context;
        let mut executor = Executor::new(&context.machine);
        executor.add_stream(context.device, stream.id, &stream.queue, &context.native);
        let planner = PeerPlanner::new(stream.id, context.device);
        Self {
            planner,
            executor,
            end: None,
        }
    }
}

impl Stream {
    /// What other devices have still to copy for it, other than from one to another.
    pub(crate) fn work_of_peers(&self) -> Option<OwnWork> {
        Some(
            self.peer_pipeline
                .lock()
                .as_ref()?
                .single
                .executor
                .own_work(),
        )
    }

    /// Does `copies`, whose ends all belong to `owners`, as one step of the stream.
    pub(crate) fn copy_on_owners(
        &self,
        copies: &[Transfer],
        owners: [Option<&Arc<Context>>; 2],
        host: HostEnds,
    ) -> Result<()> {
        let machine = &self.context.machine;
        let mut pipeline = self.peer_pipeline.lock();
        let PeerPipeline {
            single,
            staged,
            tenant,
        } = pipeline.get_or_insert_with(|| PeerPipeline {
            single: Lanes::new(self),
            staged: Lanes::new(self),
            tenant: Tenant::default(),
        });
        for owner in owners.into_iter().flatten() {
            if !Arc::ptr_eq(owner, &self.context) {
                (machine.transit.hosts_of_lanes).fetch_or(1 << owner.device.0, SeqCst);
                self.rely_on(owner);
            }
            for lanes in [&mut *single, &mut *staged] {
                lanes
                    .executor
                    .add_device(owner.device, &owner.native, Offsets::None);
            }
        }
        match owners {
            [Some(from), Some(to)]
                if machine.topology.route(from.device, to.device) == Route::Staged =>
            {
                self.stage(staged, tenant, copies, from, to)
            }
            _ => {
                let (batch, _) = single.planner.copy(&machine.topology, copies);
                let result = single.executor.run_copies(&batch, host);
                result.inspect_err(|_| self.take_in(single.executor.own_queues().map(|it| it.1)))
            }
        }
    }

    fn stage(
        &self,
        Lanes {
            planner,
            executor,
            end,
        }: &mut Lanes,
        tenant: &Tenant,
        copies: &[Transfer],
        from: &Context,
        to: &Context,
    ) -> Result<()> {
        let machine = &self.context.machine;
        let pool = &machine.transit.staging;
        let lease = pool.lease(tenant, machine.devices().count());
        let berth = lease.clone().unwrap_or_else(|| pool.common());
        let ring = berth.start(from)?;
        let ends = [
            (from.device, Lane::Outbound(from.device)),
            (to.device, Lane::Inbound(to.device)),
        ];
        let mut queues = vec![Arc::clone(&self.queue)];
        for (device, lane) in ends {
            if device != self.context.device {
                let borrow =
                    |at: &_| berth.queue(lane, (device, at), &self.context.machine.counters);
                queues.push(executor.choose_queue(device, lane, borrow)?);
            }
        }
        let mut run = |executor: &mut Executor| {
            let (batch, new_end) = planner.copy(&machine.topology, copies);
            let result = executor.run_through(&batch, ring);
            result.inspect_err(|_| self.take_in(queues[1..].iter()))?;
            *end = new_end.or(*end);
            Ok(new_end)
        };
        if lease.is_some() {
            if let Some(end) = run(executor)? {
                pool.return_after(tenant, &executor.event_at(end)?);
            }
            return Ok(());
        }

        let in_order = [&self.context, from, to]
            .iter()
            .any(|context| context.native.shares_hardware_queues());
        let _issuing = in_order.then(|| pool.issuing_in_order.lock());
        let turn = Arc::new(Mutex::new(pool.turnstile.enter(&*self.queue, in_order)?));
        let mut result = run(executor).map(drop);
        // The turn ends with the work of all its queues, however much of it was issued.
        for queue in queues {
            let turn = Arc::clone(&turn);
            result = result.and(queue.notify(Trigger::new(move || drop(turn))));
        }
        result
    }

    /// Puts what `queues` got of a copy that failed half way before the stream's later work.
    fn take_in<'a>(&self, mut queues: impl Iterator<Item = &'a Arc<dyn Queue>>) {
        let held = queues.try_for_each(|queue| Signal::after(&**queue)?.hold(&*self.queue));
        if let Err(error) = held {
            self.context.fail(error);
        }
    }

    /// Lets go of what the stream holds in `peer`, which is being reset.
    pub(crate) fn forget_peer(&self, peer: &Context) {
        let uses_peer = |it: &mut PeerPipeline| it.single.executor.uses(&peer.native);
        let Some(mut pipeline) = self.peer_pipeline.lock().take_if(uses_peer) else {
            return;
        };
        // Another thread may have issued a copy since the reset waited. Its ring and the lanes that
        // it has borrowed are free for others once the pipeline is dropped.
        let Lanes { executor, end, .. } = &mut pipeline.staged;
        // A fault is reported by the stream's own calls.
        let _ = end.map(|end| executor.event_at(end)?.synchronize());
    }
}

impl Context {
    /// Waits for the context's own streams, and not for lanes that other contexts have in it.
    pub(crate) fn wait_for_own_work(&self) -> Result<()> {
        if self.machine.transit.hosts_of_lanes.load(SeqCst) >> self.device.0 & 1 == 0 {
            return self.wait_for_work();
        }
        let streams = self.all_streams();
        let running = streams.iter().filter(|stream| !stream.queue.is_capturing());
        let finished = running.map(|stream| stream.queue.synchronize());
        let finished = finished.fold(Ok(()), Result::and);
        self.reap_streams();
        finished.and(self.check())
    }
}
