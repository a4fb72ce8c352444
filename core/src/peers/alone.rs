//! Peer pointers over a staged link, where memory cannot move to the host.
//!
//! While no other work runs, a kernel may do anything to a replica, and all of it can be written back.

use std::sync::Arc;
use std::time::Duration;

use troika_partitioner::{Reach, Touch, plan_reach_alone};

use super::reach::{ALL_ADDRESSES, DeviceMemory};
use super::stillness::{PATIENCE, stop_all_work};
use crate::analysis::Readable;
use crate::backend::Launch;
use crate::event::NO_TIMING;
use crate::machine::Machine;
use crate::{Allocation, Code, Error, Function, Result, Stream, notice};

/// How long a kernel that may be polling for this one is waited for.
const PATIENCE_WITH_POLLING: Duration = Duration::from_secs(5);

const WAY_OUT: &str = "Keep what the devices share in memory from cudaMallocHost, or set \
    TROIKA_MEMORY_IN_HOST=1, which puts all of their memory there and makes kernels slower.";

impl Stream {
    /// `named` are the peers' allocations that the arguments point to.
    pub(super) fn launch_without_moves(
        &self,
        function: &Function,
        launch: &Launch<'_>,
        named: &[Arc<Allocation>],
    ) -> Result<()> {
        let Ok(kernel) = function.analysis() else {
            return self.launch_unseen(function, launch, named);
        };
        let reach = self.reach_of(kernel, launch);
        let polls = kernel.summary.may_poll() && self.touches_shared_memory(&reach);
        let end = polls.then(|| self.context.native.create_event(NO_TIMING));
        let end = end.transpose()?;
        self.launch_analysed(function, launch, (kernel, &reach), named)?;
        if let Some(end) = end {
            (self.queue.record(&*end)).map_err(|error| self.context.fail(error))?;
            *self.poller.lock() = Some(end);
        }
        Ok(())
    }

    fn launch_analysed(
        &self,
        function: &Function,
        launch: &Launch<'_>,
        (kernel, reach): (&Readable, &Reach),
        named: &[Arc<Allocation>],
    ) -> Result<()> {
        let Reach::Known(touches) = reach else {
            return self.launch_unseen(function, launch, named);
        };
        self.check_access(function, touches)?;
        let far = self.far_touches(touches);
        let reservations = &self.context.machine.reservations;
        let is_mapped = |touch: &&Touch| reservations.containing(touch.hull.start).is_some();
        if far.is_empty() {
            self.launch_here(function, launch)
        } else if far.iter().any(is_mapped) {
            Err(self.context.fail(Code::NOT_SUPPORTED.because(format!(
                "`{}` uses a peer's memory from cuMemCreate over a staged link. That can have no replica, \
                 and on these devices cannot move to the host.\nAllocate it with cudaMalloc.",
                function.name().to_string_lossy()
            ))))
        } else if kernel.summary.may_poll() {
            Err(self.refuse(function, "may wait for a peer's memory to change"))
        } else if self.launch_on_replicas(function, launch, &far)? {
            Ok(())
        } else {
            self.launch_alone(function, launch, kernel)
        }
    }

    /// A kernel of which only the arguments are known. It most likely keeps to its own device's
    /// memory, and the hardware stops it if not.
    fn launch_unseen(
        &self,
        function: &Function,
        launch: &Launch<'_>,
        named: &[Arc<Allocation>],
    ) -> Result<()> {
        if named.iter().any(|found| self.is_far(&found.range)) {
            let cause = "is given a peer's memory, and its accesses cannot be predicted";
            return Err(self.refuse(function, cause));
        }
        if !self.out_of_reach(ALL_ADDRESSES).is_empty() {
            notice(&format!(
                "`{}` may load pointers from memory, and a GPU will fault on any that leads to a peer \
                 over a staged link.\nIf it does: {WAY_OUT}",
                function.name().to_string_lossy()
            ));
        }
        self.launch_here(function, launch)
    }

    fn launch_alone(
        &self,
        function: &Function,
        launch: &Launch<'_>,
        kernel: &Readable,
    ) -> Result<()> {
        let machine = &*self.context.machine;
        let memory = &DeviceMemory(machine);
        let reach = plan_reach_alone(&kernel.summary, launch.shape, launch.params, memory);
        let unfit = || {
            self.refuse(
                function,
                "cannot run on a copy of the peer's memory that it uses",
            )
        };
        let Reach::Known(touches) = &reach else {
            return Err(unfit());
        };
        let far = self.far_touches(touches);
        if far.iter().any(|touch| touch.replica.is_none()) {
            return Err(unfit());
        }
        let still = stop_all_work(machine, |waited| {
            if waited > PATIENCE_WITH_POLLING && is_polled(machine) {
                let cause =
                    "must run alone on a peer's memory, while another kernel may be waiting for it";
                return Err(self.refuse(function, cause));
            }
            if waited > PATIENCE {
                notice(&format!(
                    "`{}` is waiting for all earlier work, since it must run alone on a peer's memory.\n\
                     If that work is waiting for the program: {WAY_OUT}",
                    function.name().to_string_lossy()
                ));
            }
            Ok(())
        })?;
        machine.mappings.issue_alone(still, || {
            let has_run = self.launch_on_replicas(function, launch, &far);
            self.queue.synchronize()?;
            if has_run? {
                return Ok(());
            }
            let bytes: u64 = far.iter().map(|it| it.hull.end - it.hull.start).sum();
            Err(self.context.fail(Code::OUT_OF_MEMORY.because(format!(
                "`{}` needs a replica of {bytes} bytes of a peer's memory, and {} has no room for it.\n{WAY_OUT}",
                function.name().to_string_lossy(),
                machine.identity(self.context.device).id
            ))))
        })
    }

    /// It sticks, since programs seldom ask whether a launch was accepted.
    fn refuse(&self, function: &Function, cause: &str) -> Error {
        let context = &self.context;
        context.fail(Code::NOT_SUPPORTED.because(format!(
            "`{}` on {} {cause}. Over a staged link that memory would have to move to the host, \
             which these devices cannot do.\n{WAY_OUT}",
            function.name().to_string_lossy(),
            context.machine.identity(context.device).id,
        )))
    }
}

/// Whether a kernel that polls shared memory is unfinished.
fn is_polled(machine: &Machine) -> bool {
    let contexts = machine.active_contexts();
    let mut streams = contexts.iter().flat_map(|context| context.all_streams());
    streams
        .any(|stream| (stream.poller.lock().as_ref()).is_some_and(|end| end.is_done() == Ok(false)))
}
