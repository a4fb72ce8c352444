//! A matrix product on the merged device: split it, or run it whole and say why.

mod annex;
mod cover;
mod issue;
mod plans;
mod workspace;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use troika_partitioner::{Footprint, Gemm, Habit, Layout, MergePolicy, StreamId};
use troika_topology::DeviceId;

use self::annex::Annex;
pub(super) use self::cover::Cover;
use self::plans::{PlanBook, Plans};
use self::workspace::Workspaces;
use super::Merged;
use super::launch::Outcome;
use super::memory::Needs;
use super::sample::Sample;
use crate::backend::Queue;
use crate::blas::Library;
use crate::report::KernelCounters;
use crate::stream::Work;
use crate::{Result, Stream};

/// What the merged device keeps for products.
#[derive(Default)]
pub(super) struct Products {
    plans: Mutex<PlanBook>,
    /// One for each device but home.
    annexes: OnceLock<Result<Vec<Annex>>>,
    workspaces: Workspaces,
}

impl Products {
    pub fn remove_stream(&self, stream: StreamId) {
        self.workspaces.remove(stream);
    }
}

/// A vendor's library, and what the program's own call touches besides the product's operands.
type Vendor<'a> = (&'a dyn Library, &'a Footprint);

struct Request<'a> {
    stream: &'a Arc<Stream>,
    counters: Arc<KernelCounters>,
    name: &'static str,
    gemm: &'a Gemm,
    /// With none, the back ends compute it.
    vendor: Option<Vendor<'a>>,
}

impl Merged {
    /// Each operand lies in one piece of memory.
    pub fn multiply(
        &self,
        stream: &Arc<Stream>,
        name: &'static str,
        gemm: &Gemm,
        vendor: Option<Vendor<'_>>,
    ) -> Result<()> {
        let request = &Request {
            stream,
            counters: self.workers.machine.counters.kernel(name),
            name,
            gemm,
            vendor,
        };
        let counters = &self.workers.machine.counters;
        counters.during(&request.counters, || self.place_product(request))
    }

    fn place_product(&self, request: &Request<'_>) -> Result<()> {
        let gemm = request.gemm;
        let mut model = self.model.lock();
        model.collect_samples();
        let plans = &*self.plans_of(request, &model.devices);
        let mut series = plans.series.lock();
        let mut state = self.lock()?;
        model.catch_up(&mut state);
        let choice = match (state.obstacle(), plans.axis) {
            (Some(reason), _) | (_, Err(reason)) => Err(reason),
            (None, Ok(axis)) => {
                let cut = |layout| plans.in_layout(layout, gemm, &model.devices);
                let price = |layout| match layout {
                    Layout::WHOLE => Some(state.planner.price_on(DeviceId::HOME, &plans.on_home)),
                    _ => Some(state.planner.price(&cut(layout)?.job())),
                };
                let work = (&plans.work, axis);
                model.choose_layout(&mut series, &state, work, (price, |_| 0.0, cut))
            }
        };
        let layout = choice.as_ref().map_or(Layout::WHOLE, |it| it.1);
        let mut sample = model.sample((&plans.series, &mut series), &plans.work, layout);
        if choice.is_ok() {
            model.note_split();
        }
        drop((state, series, model));

        let outcome = match choice {
            Ok((cut, _)) => self.multiply_in_parts(request, plans, &cut, sample.as_mut())?,
            Err(reason) => Outcome::Whole(reason),
        };
        match outcome {
            Outcome::Split => request.counters.count_split((layout.devices, None)),
            Outcome::Whole(reason) => {
                let sample = sample.as_mut().filter(|_| layout == Layout::WHOLE);
                self.make_room(&plans.needs_on_home)?;
                self.multiply_whole(request, plans, sample)?;
                request.counters.count_unsplit(reason);
            }
        }
        if let Some(sample) = sample {
            self.model.lock().await_sample(sample);
        }
        Ok(())
    }

    /// Makes a call whose products are not one batch, and touch no more than `footprint`.
    pub fn multiply_scattered(
        &self,
        stream: &Stream,
        name: &str,
        library: &dyn Library,
        footprint: &Footprint,
    ) -> Result<()> {
        let counters = self.workers.machine.counters.kernel(name);
        let touched = footprint.may_read.iter().chain(&footprint.may_write);
        self.make_room(&Needs::new(touched.map(|&it| (DeviceId::HOME, it))))?;
        let call = |_: &dyn Queue| Cover::over(stream, || library.call());
        let issue = || self.time_on_home((stream, &counters), footprint, (None, [1; 3]), call);
        self.workers.machine.counters.during(&counters, issue)?;
        counters.count_unsplit("its matrices are not evenly spaced");
        Ok(())
    }

    /// Whether a product of this size has any chance of being split now.
    pub fn may_split(&self, gemm: &Gemm) -> bool {
        let is_large = || {
            let devices = &self.model.lock().devices;
            let seconds = Habit::default().whole_seconds(devices, &gemm.workload(true));
            seconds > 20.0 * devices.overhead()
        };
        (self.workers.machine.merge == Some(MergePolicy::Always) || is_large())
            && self
                .lock()
                .is_ok_and(|mut state| state.obstacle().is_none())
    }

    fn multiply_whole(
        &self,
        request: &Request<'_>,
        plans: &Plans,
        sample: Option<&mut Sample>,
    ) -> Result<()> {
        let (place, clock) = (
            (&**request.stream, &request.counters),
            (sample, plans.work.grid),
        );
        let issue = |queue: &dyn Queue| request.issue_whole(queue);
        self.time_on_home(place, &request.on_home(plans), clock, issue)
    }

    fn time_on_home(
        &self,
        (stream, counters): (&Stream, &Arc<KernelCounters>),
        footprint: &Footprint,
        (sample, blocks): (Option<&mut Sample>, [u32; 3]),
        issue: impl FnOnce(&dyn Queue) -> Result<()>,
    ) -> Result<()> {
        let mut timer = self.workers.machine.counters.timer(counters);
        stream.submit(Work::Touches(footprint), |queue| {
            let place = (&*self.workers, DeviceId::HOME, queue);
            Sample::time((sample, &mut timer), place, blocks, || issue(queue))
        })?;
        timer.charge(counters);
        Ok(())
    }
}

impl Request<'_> {
    /// All that the whole product touches.
    fn on_home(&self, plans: &Plans) -> Footprint {
        let mut footprint = plans.on_home.clone();
        if let Some((_, besides)) = self.vendor {
            footprint.may_read.extend(&besides.may_read);
            footprint.may_write.extend(&besides.may_write);
        }
        footprint
    }

    fn issue_whole(&self, queue: &dyn Queue) -> Result<()> {
        match self.vendor {
            Some((library, _)) => Cover::over(self.stream, || library.call()),
            None => queue.gemm(self.gemm),
        }
    }
}
