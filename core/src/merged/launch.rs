//! A launch on the merged device: split it, or run it whole and say why.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use troika_topology::DeviceId;

use super::Merged;
use super::arena::Arena;
use super::choice::{Choice, Chooser};
use super::kernel::Request;
use super::model::TOO_SMALL;
use super::plans::Plans;
use super::products::Cover;
use super::sample::Sample;
use crate::backend::{Launch, LaunchAttribute, Queue};
use crate::stream::{Effect, Work};
use crate::{Code, Function, Result, Stream};

/// What came of an attempt to run a launch away from home.
pub(super) enum Outcome<'a> {
    Split,
    Whole(&'a str),
}

impl Merged {
    pub fn launch(
        self: &Arc<Self>,
        stream: &Stream,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        if launch
            .attributes
            .iter()
            .any(LaunchAttribute::allows_overlap)
            && !stream.lease.is_held()
        {
            // The kernel ahead may be one of ours, that fetches what this one takes to be long there.
            let others = launch.attributes.iter().filter(|it| !it.allows_overlap());
            let attributes = &others.copied().collect::<SmallVec<[_; 4]>>();
            return self.launch(
                stream,
                function,
                &Launch {
                    attributes,
                    ..*launch
                },
            );
        }
        if let Some(cover) = Cover::current() {
            let issue = |queue: &dyn Queue| queue.launch(&*function.native, launch);
            return match cover.includes(stream) {
                true => issue(&*stream.queue),
                false => stream.submit(Work::Opaque(Effect::Memory), issue),
            };
        }
        let run_opaque = |reason| {
            function.native.load(launch.usage(false))?;
            self.make_room_for_opaque(launch.params)?;
            let work = Work::Opaque(Effect::Memory);
            let mut timer = self.workers.machine.counters.timer(&function.counters);
            stream.submit(work, |queue| {
                let issue = || queue.launch(&*function.native, launch);
                timer.time(DeviceId::HOME, (&**self.workers.home(), queue), issue)
            })?;
            timer.charge(&function.counters);
            function.counters.count_unsplit(reason);
            Ok(())
        };
        if stream.lease.is_held()
            && let Some(reason) = self.reason_not_to_look(function, launch)
        {
            return run_opaque(reason);
        }
        let home_only = self.lock()?.home_only;
        let (None, Some(arena)) = (home_only, &self.arena) else {
            return run_opaque(home_only.unwrap_or(super::ONE_DEVICE));
        };
        let kernel = match function.analysis() {
            Ok(kernel) => kernel,
            Err(reason) => return run_opaque(reason),
        };
        let request = Request {
            stream,
            function,
            module: &*function.module().ok_or(Code::INVALID_HANDLE)?,
            kernel,
            launch,
        };
        request.lift(self);
        self.launch_readable(&request, arena)
    }

    /// Why a launch need not be planned, while all data is on home.
    fn reason_not_to_look(&self, function: &Function, launch: &Launch<'_>) -> Option<&'static str> {
        match function.analysis() {
            Ok(kernel) => kernel.merged.lull.skips(launch).then_some(TOO_SMALL),
            Err(reason) => Some(reason),
        }
    }

    fn launch_readable(
        self: &Arc<Self>,
        request: &Request<'_>,
        arena: &Mutex<Arena>,
    ) -> Result<()> {
        let mut model = self.model.lock();
        model.collect_samples();
        let plans = &*Plans::of(request, &arena.lock(), &model.devices);
        let chooser = Chooser {
            merged: self,
            arena,
            model: &mut model,
            request,
            plans,
        };
        let (choice, mut sample) = chooser.choose()?;
        drop(model);

        let counters = &request.function.counters;
        match choice {
            Choice::Split(placement) => {
                match self.run_away(request, &placement, sample.as_mut())? {
                    Outcome::Split => counters.count_split(placement.cut()),
                    Outcome::Whole(reason) => self.run_on_home(request, plans, reason, None)?,
                }
            }
            Choice::Moved(placement, reason) => match self.run_away(request, &placement, None)? {
                Outcome::Split => counters.count_moved(reason),
                Outcome::Whole(_) => self.run_on_home(request, plans, reason, None)?,
            },
            Choice::Home(reason) => self.run_on_home(request, plans, reason, sample.as_mut())?,
        }
        if let Some(sample) = sample {
            self.model.lock().await_sample(sample);
        }
        Ok(())
    }

    /// Runs the program's own kernel, unchanged.
    fn run_on_home(
        &self,
        request: &Request<'_>,
        plans: &Plans,
        reason: &str,
        sample: Option<&mut Sample>,
    ) -> Result<()> {
        let (function, launch) = (&*request.function.native, request.launch);
        let work = match &plans.on_home {
            _ if request.kernel.summary.may_poll() => Work::Opaque(Effect::Gate),
            Some(footprint) => Work::Touches(footprint),
            None => Work::Opaque(Effect::Memory),
        };
        let with_bounds = self.workers.machine.is_checked && matches!(work, Work::Touches(_));
        function.load(launch.usage(with_bounds))?;
        match plans.on_home {
            Some(_) => self.make_room(&plans.needs_on_home).map(drop)?,
            None => self.make_room_for_opaque(launch.params)?,
        }
        let mut timer = self
            .workers
            .machine
            .counters
            .timer(&request.function.counters);
        request.stream.submit(work, |queue| {
            let issue = || match work {
                Work::Touches(footprint) => {
                    let whole = (launch, [0; 3]);
                    self.launch_within((DeviceId::HOME, footprint), queue, function, whole)
                }
                _ => queue.launch(function, launch),
            };
            let place = (&*self.workers, DeviceId::HOME, queue);
            Sample::time((sample, &mut timer), place, launch.shape.grid, issue)
        })?;
        timer.charge(&request.function.counters);
        request.function.counters.count_unsplit(reason);
        Ok(())
    }
}
