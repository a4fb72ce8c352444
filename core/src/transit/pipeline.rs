//! Copies that a stream's own device cannot do: they run in lanes on the owners of their ends.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use troika_partitioner::{PeerPlanner, Transfer};
use troika_topology::Route;

use super::staging::Tenant;
use crate::backend::Trigger;
use crate::executor::{Executor, HostEnds};
use crate::{Code, Context, Result, Stream};

/// A stream's lanes. Streams share none, so that one which is held holds up no other.
pub(crate) struct PeerPipeline {
    planner: PeerPlanner,
    /// Dropped before the tenant, and waits for the lanes.
    executor: Executor,
    tenant: Tenant,
}

impl Stream {
    /// Does `copies`, whose ends all belong to `owners`, as one step of the stream.
    pub(crate) fn copy_on_owners(
        &self,
        copies: &[Transfer],
        owners: [Option<&Arc<Context>>; 2],
        host: HostEnds,
    ) -> Result<()> {
        if self.queue.is_capturing() {
            return Err(Code::NOT_SUPPORTED.because(
                "a copy over a staged link cannot be captured into a graph.\n\
                 Use --link direct, or copy outside the capture.",
            ));
        }
        let machine = &self.context.machine;
        let mut pipeline = self.peer_pipeline.lock();
        let pipeline = pipeline.get_or_insert_with(|| {
            let mut executor = Executor::new(machine);
            executor.add_stream_on(
                self.context.device,
                self.id,
                &self.queue,
                &self.context.native,
            );
            PeerPipeline {
                planner: PeerPlanner::new(self.id, self.context.device),
                executor,
                tenant: Tenant::default(),
            }
        });
        for owner in owners.into_iter().flatten() {
            if !Arc::ptr_eq(owner, &self.context) {
                (machine.transit.hosts_of_lanes).fetch_or(1 << owner.device.0, SeqCst);
            }
            pipeline.executor.add_device(owner.device, &owner.native, 0);
        }
        match owners {
            [Some(from), Some(to)]
                if machine.topology.route(from.device, to.device) == Route::Staged =>
            {
                self.stage(pipeline, copies, from, to)
            }
            _ => {
                let (batch, _) = pipeline.planner.copy(&machine.topology, copies);
                pipeline.executor.run_copies(&batch, host)
            }
        }
    }

    fn stage(
        &self,
        pipeline: &mut PeerPipeline,
        copies: &[Transfer],
        from: &Context,
        to: &Context,
    ) -> Result<()> {
        let machine = &self.context.machine;
        let pool = &machine.transit.staging;
        let PeerPipeline {
            planner,
            executor,
            tenant,
        } = pipeline;
        let mut run = |executor: &mut Executor, ring| {
            let (batch, end) = planner.copy(&machine.topology, copies);
            executor.run_through(&batch, ring).map(|()| end)
        };
        if let Some(berth) = pool.lease(tenant, machine.devices().count()) {
            if let Some(end) = run(executor, berth.start(from)?)? {
                pool.return_after(tenant, &executor.event_at(end)?);
            }
            return Ok(());
        }

        let berth = pool.common();
        let ring = berth.start(from)?;
        let in_order = [&self.context, from, to]
            .iter()
            .any(|context| context.native.shares_hardware_queues());
        let _issuing = in_order.then(|| pool.issuing_in_order.lock());
        let turn = Arc::new(parking_lot::Mutex::new(
            pool.turnstile.enter(&*self.queue, in_order)?,
        ));
        let mut result = run(executor, ring).map(drop);
        // The turn ends with the lanes' work, however much of it was issued.
        for lane in (executor.own_queues().map(|(_, lane)| lane)).chain([&self.queue]) {
            let turn = Arc::clone(&turn);
            result = result.and(lane.notify(Trigger::new(move || drop(turn))));
        }
        result
    }

    /// Lets go of what the stream holds in `peer`, which is being reset.
    pub(crate) fn forget_peer(&self, peer: &Context) {
        let mut pipeline = self.peer_pipeline.lock();
        pipeline.take_if(|pipeline| pipeline.executor.uses(&peer.native));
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
