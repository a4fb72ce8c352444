//! A launch on the merged device: split it, or run it whole and say why.

use parking_lot::Mutex;
use smallvec::SmallVec;
use troika_partitioner::{LaunchShape, Split};
use troika_topology::DeviceId;

use super::arena::Arena;
use super::kernel::{Memory, Plan, Rewritten};
use super::{Merged, State};
use crate::analysis::Readable;
use crate::backend::{Launch, LaunchAttribute, Queue};
use crate::executor::HostEnds;
use crate::launch::rebase;
use crate::stream::{Effect, Work};
use crate::{Code, Function, Result, Stream};

const NO_ROOM: &str = "a device has no room for its share of the data";

pub(super) enum Outcome<'a> {
    Split,
    Whole(&'a str),
}

impl Merged {
    pub fn launch(&self, stream: &Stream, function: &Function, launch: &Launch<'_>) -> Result<()> {
        let run_whole = |work, reason| {
            stream.submit(work, |queue| match work {
                Work::Touches(footprint) => {
                    let place = (DeviceId::HOME, footprint);
                    self.launch_within(place, queue, &*function.native, launch)
                }
                _ => queue.launch(&*function.native, launch),
            })?;
            function.counters.count_unsplit(reason);
            Ok(())
        };
        let opaque = Work::Opaque(Effect::Memory);
        let home_only = self.lock()?.home_only;
        let (None, Some(arena)) = (home_only, &self.arena) else {
            return run_whole(opaque, home_only.unwrap_or(super::ONE_DEVICE));
        };
        let kernel = match function.analysis() {
            Ok(kernel) => kernel,
            Err(reason) => return run_whole(opaque, reason),
        };
        let module = &*function.module().ok_or(Code::INVALID_HANDLE)?;
        let plan = {
            let arena = &*arena.lock();
            kernel.plan(launch, &Memory { arena, module }, &self.workers)
        };
        match self.try_split(stream, function, launch, kernel, &plan, arena)? {
            Outcome::Split => {
                function.counters.count_split();
                Ok(())
            }
            Outcome::Whole(reason) if kernel.summary.may_poll() => {
                run_whole(Work::Opaque(Effect::Gate), reason)
            }
            Outcome::Whole(reason) => {
                run_whole(plan.whole.as_ref().map_or(opaque, Work::Touches), reason)
            }
        }
    }

    fn try_split<'a>(
        &self,
        stream: &Stream,
        function: &Function,
        launch: &Launch<'_>,
        kernel: &Readable,
        plan: &'a Plan,
        arena: &Mutex<Arena>,
    ) -> Result<Outcome<'a>> {
        use Outcome::Whole;

        let split = match &plan.split {
            Ok(split) => split,
            Err(reason) => return Ok(Whole(reason)),
        };
        if !launch.attributes.iter().all(LaunchAttribute::is_hint) {
            return Ok(Whole(
                "the launch is cooperative, or has clusters or events of its own",
            ));
        }
        let speed = self.workers.machine.identity(DeviceId::HOME).speed;
        if !self
            .policy
            .splits(speed, plan.instructions, split.parts.len())
        {
            return Ok(Whole("the launch is too small to gain"));
        }
        // Asked before compiling too: loading a module can wait for the device.
        if let Some(reason) = self.lock()?.obstacle(split) {
            return Ok(Whole(reason));
        }
        let Some(rewritten) = kernel.rewritten(function, &self.workers) else {
            return Ok(Whole("the rewritten kernel does not compile"));
        };
        if !kernel.allows_block(launch) || rewritten.accepts(function, launch) != Ok(true) {
            return Ok(Whole(
                "the rewritten kernel does not accept the launch's configuration",
            ));
        }
        if !self.make_room(&plan.needs)? {
            return Ok(Whole(NO_ROOM));
        }
        let offsets: SmallVec<[_; 8]> = {
            let arena = arena.lock();
            let devices = self.workers.iter();
            devices.map(|(device, _)| arena.offset(device)).collect()
        };
        let issue = || {
            let mut state = self.lock()?;
            if let Some(reason) = state.obstacle(split) {
                return Ok(Whole(reason));
            }
            if !self.has_room(&mut state, &plan.needs) {
                return Ok(Whole(NO_ROOM));
            }
            let batch = state.planner.split(stream.id, &split.parts);
            let issued = state
                .executor
                .run(&batch, HostEnds::default(), |device, queue| {
                    let offset = offsets[device.index()];
                    launch_part(self, queue, rewritten, launch, split, device, offset)
                });
            state.keep_fault(issued).map(|()| Outcome::Split)
        };
        let issue = || stream.in_order(issue);
        match self.workers.machine.verifies {
            true => self.verified(stream, function, launch, (split, &[]), issue),
            false => issue(),
        }
    }
}

impl State {
    /// Why nothing may leave home at this moment.
    fn obstacle(&mut self, split: &Split) -> Option<&'static str> {
        if self.home_only.is_some() {
            self.home_only
        } else if self.is_gated() {
            Some("unfinished work may be waiting for the host or another stream")
        } else if self.planner.must_stay_home(&split.parts) {
            Some("another thread is issuing work on the same memory")
        } else {
            None
        }
    }
}

/// Launches a device's blocks, with the pointers moved to its mirror.
fn launch_part(
    merged: &Merged,
    queue: &dyn Queue,
    rewritten: &Rewritten,
    whole: &Launch<'_>,
    split: &Split,
    device: DeviceId,
    offset: u64,
) -> Result<()> {
    let part = &split.parts[device.index()];
    let function = &*rewritten.functions[device.index()];
    let layout = function.params();
    let mut params = SmallVec::<[u8; 256]>::from_slice(whole.params);
    params.resize(layout.last().map_or(0, |last| last.end), 0);
    rebase(&mut params, &split.pointer_offsets, offset);
    let appended = part.first_block.into_iter().chain(whole.shape.grid);
    for (slot, value) in layout.iter().rev().zip(appended.rev()) {
        params[slot.clone()].copy_from_slice(&value.to_ne_bytes());
    }
    let launch = Launch {
        shape: LaunchShape {
            grid: part.blocks,
            block: whole.shape.block,
        },
        shared_bytes: whole.shared_bytes,
        attributes: &[],
        params: &params,
    };
    merged.launch_within((device, &part.footprint), queue, function, &launch)
}
