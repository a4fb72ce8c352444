//! The cost model, and what it learns from launches and copies as they finish.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use troika_partitioner::{Capacity, Devices, Habit, Layout, MergePolicy, Schedule, Workload};

use super::State;
use super::sample::Sample;
use super::workers::Workers;

pub(super) const TOO_SMALL: &str = "the launch is too small to gain";

/// Launches that may be timed at once.
const MOST_SAMPLES: usize = 16;

/// In an unchanged layout, at least one launch in this many is timed.
const LONGEST_PERIOD: u32 = 64;

/// The share of a device's time that may go to timing. A launch's events cost about as much as a part.
const TIMING_BUDGET: f64 = 0.001;

pub(super) struct Model {
    pub policy: MergePolicy,
    pub devices: Devices,
    pub schedule: Schedule,
    split_launches: u64,
    samples: VecDeque<Sample>,
}

/// Launches of one kernel that are about the same size.
#[derive(Default)]
pub(super) struct Series {
    pub habit: Habit,
    /// The last launch's layout, and how many before it had the same.
    run: Option<(Layout, u32)>,
    /// The planner's gathering seconds and the model's split launches, at the last launch.
    totals: Option<(f64, u64)>,
    /// Where each region that the last launch wrote began.
    pub written: SmallVec<[u64; 4]>,
}

/// What makes launches alike to the cost model: their size within a factor of four, and their axes.
pub(super) type Likeness = (u32, [bool; 3]);

pub(super) fn likeness(work: &Workload) -> Likeness {
    let size = work.instructions.max(1).ilog2() / 2;
    (size, work.grid.map(|blocks| blocks > 1))
}

impl Model {
    pub fn new(workers: &Workers, policy: MergePolicy) -> Self {
        let capacity = |(device, _)| {
            let identity = workers.machine.identity(device);
            Capacity {
                speed: identity.speed,
                multiprocessors: identity.multiprocessors,
                memory_bytes: identity.memory_bytes,
            }
        };
        Self {
            policy,
            devices: Devices::new(workers.iter().map(capacity).collect()),
            schedule: Schedule::default(),
            split_launches: 0,
            samples: VecDeque::new(),
        }
    }

    pub fn await_sample(&mut self, sample: Sample) {
        self.samples.extend(sample.complete());
    }

    /// Takes account of the launches that have finished.
    pub fn collect_samples(&mut self) {
        while self.samples.front().is_some_and(Sample::is_over)
            && let Some(sample) = self.samples.pop_front()
        {
            let Some(parts) = sample.by_device() else {
                continue;
            };
            let slowest = parts.iter().map(|part| part.1).fold(0.0, f64::max);
            let habit = &mut sample.series.lock().habit;
            habit.observe(&self.devices, sample.layout, &sample.work, slowest);
            if habit.is_calm(&self.devices, sample.layout, &sample.work) {
                self.devices.observe(&parts);
            }
        }
    }

    /// Takes account of the copies that have finished, and of waits for all devices.
    pub fn catch_up(&mut self, state: &mut State) {
        while let Some(times) = &mut state.executor.link_times
            && let Some((crossing, seconds)) = times.take_finished()
        {
            state.planner.time_link(crossing, seconds);
        }
        if std::mem::take(&mut state.has_levelled) {
            self.schedule.level();
        }
    }

    /// A sample to fill, if this launch is to be timed. The first of a layout is not: it loads code.
    ///
    /// The report keeps a schedule of its own, by kernel. This one favours a layout's first launches,
    /// which would bias a mean. A launch that both want is timed once.
    pub fn sample(
        &self,
        (owner, series): (&Arc<Mutex<Series>>, &mut Series),
        work: &Workload,
        layout: Layout,
    ) -> Option<Sample> {
        let run = series.run.filter(|run| run.0 == layout);
        let earlier = run.map_or(0, |run| run.1.wrapping_add(1));
        series.run = Some((layout, earlier));
        // `always` cuts a launch the same way in every run.
        if self.policy == MergePolicy::Always && layout != Layout::WHOLE {
            return None;
        }
        let (devices, habit) = (&self.devices, &series.habit);
        let part = habit.whole_seconds(devices, work) / layout.devices as f64;
        let period = (devices.overhead() / part / TIMING_BUDGET) as u32;
        let may_rebalance = !devices.is_balanced()
            && layout.devices == devices.weights().len()
            && part > 20.0 * devices.overhead()
            && habit.is_calm(devices, layout, work);
        let is_due = earlier > 0
            && (earlier <= 3
                || may_rebalance
                || earlier.is_multiple_of(period.clamp(1, LONGEST_PERIOD)));
        (is_due && self.samples.len() < MOST_SAMPLES).then(|| Sample::new(owner, layout, work))
    }

    pub fn note_split(&mut self) {
        self.split_launches += 1;
        self.schedule.level();
    }

    /// For a launch that can be split along `axis`: how to do so, or why not.
    ///
    /// `price` gives the seconds of copies that a layout needs now, `foresee` those that it would need
    /// every time, and `placed` the launch in it.
    pub fn choose_layout<P>(
        &self,
        series: &mut Series,
        state: &State,
        (work, axis): (&Workload, usize),
        (price, foresee, placed): (
            impl FnMut(Layout) -> Option<f64>,
            impl Fn(Layout) -> f64,
            impl Fn(Layout) -> Option<P>,
        ),
    ) -> std::result::Result<(P, Layout), &'static str> {
        let devices = &self.devices;
        let layout = match self.policy {
            MergePolicy::Always => Layout::across(devices.weights().len()),
            MergePolicy::Auto => {
                let now = (state.planner.gathering_seconds(), self.split_launches);
                let then = series.totals.replace(now).unwrap_or(now);
                let aftermath = (now.0 - then.0) / (now.1 - then.1).max(1) as f64;
                (series.habit).choose_with_foresight(
                    devices,
                    (work, axis),
                    aftermath,
                    price,
                    foresee,
                )
            }
        };
        match (layout != Layout::WHOLE).then(|| placed(layout)).flatten() {
            Some(placement) => Ok((placement, layout)),
            None if series.habit.is_large_enough(devices, work) => {
                Err("moving its data would cost more than splitting gains")
            }
            None => Err(TOO_SMALL),
        }
    }
}
