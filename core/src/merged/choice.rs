//! Prices the ways in which a launch can run, and has the cost model choose one.

use std::sync::Arc;

use parking_lot::Mutex;
use troika_partitioner::{Layout, MergePolicy, Region};
use troika_topology::DeviceId;

use super::arena::Arena;
use super::kernel::Request;
use super::model::{Model, Series};
use super::plans::{Placement, Plans};
use super::sample::Sample;
use super::{Merged, State};
use crate::Result;
use crate::backend::LaunchAttribute;

/// Why a launch is not split, which a plan may hold.
pub(super) type Reason<'a> = &'a str;

pub(super) enum Choice<'a> {
    Split(Arc<Placement>),
    Moved(Arc<Placement>, Reason<'a>),
    Home(Reason<'a>),
}

/// All that choosing looks at.
pub(super) struct Chooser<'a, 'p> {
    pub merged: &'a Merged,
    pub arena: &'a Mutex<Arena>,
    pub model: &'a mut Model,
    pub request: &'a Request<'a>,
    pub plans: &'p Plans,
}

impl<'p> Chooser<'_, 'p> {
    pub fn choose(mut self) -> Result<(Choice<'p>, Option<Sample>)> {
        let plans = self.plans;
        let series = &mut *plans.series.lock();
        let mut state = self.merged.lock()?;
        self.model.catch_up(&mut state);
        let attributes = self.request.launch.attributes;
        let obstacle = match attributes.iter().all(LaunchAttribute::is_hint) {
            true => state.obstacle(),
            false => Some("the launch is cooperative, or has clusters or events of its own"),
        };
        let own_reason = plans.split.as_ref().err().map(String::as_str);
        if let Some(obstacle) = obstacle {
            return Ok((Choice::Home(own_reason.unwrap_or(obstacle)), None));
        }
        let split = match own_reason {
            Some(reason) => Err(reason),
            None => self.choose_layout(series, &state),
        };
        self.note_size(series, split.is_err());
        let (choice, layout) = match split {
            Ok((placement, layout)) => {
                self.model.note_split();
                (Choice::Split(placement), layout)
            }
            // It may be waiting for a later launch, which must not queue behind it.
            Err(reason) if self.request.kernel.summary.may_poll() => {
                return Ok((Choice::Home(reason), None));
            }
            Err(reason) => match self.choose_device(series, &mut state)? {
                Some(placement) => return Ok((Choice::Moved(placement, reason), None)),
                None => (Choice::Home(reason), Layout::WHOLE),
            },
        };
        let is_known = plans.on_home.is_some();
        let sample =
            is_known.then(|| (self.model).sample((&plans.series, series), &plans.work, layout));
        Ok((choice, sample.flatten()))
    }

    fn note_size(&self, series: &Series, is_whole: bool) {
        let (request, devices) = (self.request, &self.model.devices);
        let is_brief = is_whole
            && self.model.policy == MergePolicy::Auto
            && !request.kernel.summary.may_poll()
            && !devices.is_worth_moving(series.habit.whole_seconds(devices, &self.plans.work));
        request.kernel.merged.lull.note(request.launch, is_brief);
    }

    fn choose_layout(
        &self,
        series: &mut Series,
        state: &State,
    ) -> std::result::Result<(Arc<Placement>, Layout), Reason<'p>> {
        let (plans, devices) = (self.plans, &self.model.devices);
        let placed = |layout| plans.in_layout(layout, self.request, self.arena, devices);
        let whole = series.habit.whole_seconds(devices, &plans.work);
        let price = |layout: Layout| {
            if layout == Layout::WHOLE {
                return self.price_on_home(state);
            }
            let placement = placed(layout)?;
            let job = placement.likely_job(self.request);
            let (all, part) = (state.planner.price(&job), whole / layout.devices as f64);
            // Halos travel while the interior runs.
            Some(match job.pieces.is_empty() || all < part / 20.0 {
                true => all,
                false => state.planner.price_of_interiors(&job).max(all - part),
            })
        };
        let writes = plans.on_home.as_ref().map_or(&[][..], |it| &it.may_write);
        let starts = writes.iter().map(Region::start).collect();
        let before = std::mem::replace(&mut series.written, starts);
        let earlier = |region: &Region| {
            let mut pairs = writes.iter().zip(&before);
            let pair = pairs.find(|it| it.0.hull().contains(&region.start()));
            pair.map_or(*region, |(now, then)| {
                region.shifted(then.wrapping_sub(now.start()))
            })
        };
        let foresee = |layout| {
            let price = |it: Arc<Placement>| state.planner.price_of_feedback(&it.job(&[]), earlier);
            placed(layout).map_or(0.0, price)
        };
        let work = (&plans.work, plans.axis);
        (self.model).choose_layout(series, state, work, (price, foresee, placed))
    }

    /// For a launch that runs whole. `None` is home.
    fn choose_device(
        &mut self,
        series: &Series,
        state: &mut State,
    ) -> Result<Option<Arc<Placement>>> {
        let (plans, request) = (self.plans, self.request);
        let Model {
            devices, schedule, ..
        } = &mut *self.model;
        let seconds = series.habit.whole_seconds(devices, &plans.work);
        let Some(on_home) = (plans.on_home.as_ref()).filter(|_| devices.is_worth_moving(seconds))
        else {
            return Ok(None);
        };
        // Under a lease, a later launch on another device would have to wait for this one.
        state.end_leases()?;
        let moved = |device: DeviceId| plans.moved.get(device.index().checked_sub(1)?);
        let planner = &state.planner;
        let price = |device| match device {
            DeviceId::HOME => Some(planner.price_on(device, on_home)),
            _ => {
                let job = moved(device)?.likely_job(request);
                Some(planner.price(&job) + planner.price_of_return(&job))
            }
        };
        let stream = request.stream.id;
        let device = schedule.place(devices, stream, (&plans.work, seconds), on_home, price);
        if let Some(fence) = planner
            .fence_of(stream)
            .filter(|_| device == DeviceId::HOME)
        {
            // Or the next launch, on another device, would find no event before this one's end.
            state.executor.event_at(fence)?;
        }
        Ok(moved(device).cloned())
    }

    fn price_on_home(&self, state: &State) -> Option<f64> {
        Some((state.planner).price_on(DeviceId::HOME, self.plans.on_home.as_ref()?))
    }
}
