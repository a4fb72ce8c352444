//! What is counted while a program runs.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use troika_topology::{DeviceId, Route};

use super::buffers::Buffers;
use super::files::Files;
use super::times::{KernelTimes, Timesheet};
use super::verdicts::Verdicts;
use super::{KernelReport, LinkReport, Timer, TransferReport, Verdict, demangled};
use crate::Settings;
use crate::backend::{Context, Queue};
use crate::journal::{self, FEW, Journal, Label, MANY, Timeline};

const ROUTES: [(Route, &str); 2] = [(Route::Direct, "direct"), (Route::Staged, "staged")];

thread_local! {
    /// The bytes that this thread has sent between devices, and not yet put down to a kernel.
    static MOVED: Cell<u64> = const { Cell::new(0) };
}

pub(crate) struct Counters {
    /// `None` if launches are not timed.
    timesheet: Option<Timesheet>,
    journal: Option<Arc<Journal>>,
    pub(super) files: Files,
    /// `None` if nobody will see them.
    pub buffers: Option<Buffers>,
    kernels: Mutex<BTreeMap<Arc<str>, Arc<KernelCounters>>>,
    devices: usize,
    /// Bytes, by source, target and route.
    links: Vec<[AtomicU64; 2]>,
}

/// The devices of a split launch, and the axis of its grid that was cut, if it has a grid.
type Cut = (usize, Option<usize>);

#[derive(Debug, Default)]
pub(crate) struct KernelCounters {
    name: Arc<str>,
    demangled: OnceLock<String>,
    launches: AtomicU64,
    moved_launches: AtomicU64,
    cuts: Mutex<BTreeMap<Cut, u64>>,
    unsplit_reasons: Mutex<BTreeMap<String, u64>>,
    bytes_moved: AtomicU64,
    most_bytes_moved: AtomicU64,
    pub(super) times: KernelTimes,
    verdicts: Mutex<Verdicts>,
}

impl KernelCounters {
    pub(super) fn launches(&self) -> u64 {
        self.launches.load(Relaxed)
    }

    pub fn count_verdict(&self, kernel: &str, verdict: Verdict) {
        self.verdicts.lock().count(kernel, verdict);
    }

    pub fn count_explicit(&self) {
        self.launches.fetch_add(1, Relaxed);
    }

    pub fn count_split(&self, cut: Cut) {
        self.launches.fetch_add(1, Relaxed);
        *self.cuts.lock().entry(cut).or_default() += 1;
    }

    pub fn count_moved(&self, reason: &str) {
        self.moved_launches.fetch_add(1, Relaxed);
        self.count_unsplit(reason);
    }

    pub fn count_unsplit(&self, reason: &str) {
        self.launches.fetch_add(1, Relaxed);
        let mut reasons = self.unsplit_reasons.lock();
        match reasons.get_mut(reason) {
            Some(count) => *count += 1,
            None => drop(reasons.insert(reason.to_owned(), 1)),
        }
    }

    fn report(&self) -> KernelReport {
        let cuts = self.cuts.lock().clone();
        let in_words = |(devices, axis): Cut| match axis {
            Some(axis) => format!("{devices} devices along {}", ["x", "y", "z"][axis]),
            None => format!("{devices} devices"),
        };
        KernelReport {
            name: self.name.to_string(),
            demangled: self.demangled.get_or_init(|| demangled(&self.name)).clone(),
            launches: self.launches(),
            split_launches: cuts.values().sum(),
            layouts: cuts.into_iter().map(|it| (in_words(it.0), it.1)).collect(),
            unsplit_reasons: self.unsplit_reasons.lock().clone(),
            moved_launches: self.moved_launches.load(Relaxed),
            bytes_moved: Some(self.bytes_moved.load(Relaxed)),
            times: *self.times.totals.lock(),
            advice: None,
            verdicts: self.verdicts.lock().clone(),
        }
    }
}

impl Counters {
    pub fn new(settings: &Settings, devices: usize) -> Self {
        let outputs = settings.outputs();
        let journal = match &outputs {
            it if it.trace.is_some() || it.graph.is_some() => Some(Journal::new(MANY)),
            it => it.report.is_some().then(|| Journal::new(FEW)),
        };
        let is_timed = journal.is_some() || outputs.metrics.is_some() || settings.has_summary();
        Self {
            timesheet: is_timed.then(|| Timesheet::new(journal.is_some())),
            journal,
            buffers: outputs.report.is_some().then(Buffers::default),
            files: Files::new(outputs),
            kernels: Mutex::default(),
            devices,
            links: (0..devices * devices).map(|_| Default::default()).collect(),
        }
    }

    /// For one launch.
    pub fn timer(&self, kernel: &KernelCounters) -> Timer<'_> {
        Timer::new(self.timesheet.as_ref(), kernel)
    }

    /// Reads the times of the work that has finished, and lets go of its events.
    pub fn read_times(&self) {
        self.timesheet.iter().for_each(Timesheet::read_finished);
        self.journal.iter().for_each(|it| it.read_finished());
    }

    /// Lets go of all events, once a context that is to end has finished its work.
    pub fn stop_clocks(&self) {
        self.journal.iter().for_each(|it| it.stop_clocks());
    }

    /// The counters of every kernel with this symbol, on all devices.
    pub fn kernel(&self, name: &str) -> Arc<KernelCounters> {
        // Of several processes, the first to have a kernel gets the files' own names.
        self.files.claim();
        let mut kernels = self.kernels.lock();
        if let Some(known) = kernels.get(name) {
            return Arc::clone(known);
        }
        let kernel = Arc::new(KernelCounters {
            name: name.into(),
            ..KernelCounters::default()
        });
        kernels.insert(Arc::clone(&kernel.name), Arc::clone(&kernel));
        kernel
    }

    /// Puts the work and the traffic that `issue` causes down to a launch of `kernel`.
    pub fn during<T>(&self, kernel: &KernelCounters, issue: impl FnOnce() -> T) -> T {
        if self.timesheet.is_none() {
            return issue();
        }
        let (result, bytes) = MOVED.with(|moved| {
            let outer = moved.replace(0);
            let result = match &self.journal {
                Some(journal) => journal::as_step(journal, &kernel.name, issue),
                None => issue(),
            };
            (result, moved.replace(outer))
        });
        if bytes > 0 {
            kernel.bytes_moved.fetch_add(bytes, Relaxed);
            kernel.most_bytes_moved.fetch_max(bytes, Relaxed);
        }
        result
    }

    /// Tells the journal, if one is kept, what `issue` issues.
    pub fn labelled<T>(&self, labels: impl FnOnce() -> Vec<Label>, issue: impl FnOnce() -> T) -> T {
        match self.journal {
            Some(_) => journal::labelled(labels(), issue),
            None => issue(),
        }
    }

    /// Every new queue passes through here.
    pub fn watched(
        &self,
        queue: Arc<dyn Queue>,
        place: (DeviceId, &Arc<dyn Context>),
    ) -> Arc<dyn Queue> {
        match &self.journal {
            Some(journal) => journal.watch(queue, place),
            None => queue,
        }
    }

    /// Counts bytes that reached one device from another.
    pub fn count_transfer(&self, (from, to, route): (DeviceId, DeviceId, Route), bytes: u64) {
        let link = &self.links[from.index() * self.devices + to.index()];
        link[usize::from(route == Route::Staged)].fetch_add(bytes, Relaxed);
        MOVED.set(MOVED.get().wrapping_add(bytes));
    }

    /// Each kernel that was launched, with the most bytes that one launch moved.
    pub(super) fn kernel_reports(&self) -> Vec<(KernelReport, u64)> {
        let kernels: Vec<_> = self.kernels.lock().values().cloned().collect();
        let launched = kernels.iter().filter(|it| it.launches() > 0);
        launched
            .map(|it| (it.report(), it.most_bytes_moved.load(Relaxed)))
            .collect()
    }

    /// With at most `kept` spans of each end of the run.
    pub(super) fn timeline(&self, kept: usize) -> Timeline {
        let journal = self.journal.as_ref();
        journal.map(|it| it.timeline(kept)).unwrap_or_default()
    }

    pub(super) fn transfer_report(&self) -> TransferReport {
        let mut report = TransferReport::default();
        for (index, link) in self.links.iter().enumerate() {
            for (bytes, (route, name)) in link.iter().map(|it| it.load(Relaxed)).zip(ROUTES) {
                report.bytes_between_devices += bytes;
                report.bytes_staged += if route == Route::Staged { bytes } else { 0 };
                report.links.extend((bytes > 0).then(|| LinkReport {
                    from: (index / self.devices) as u8,
                    to: (index % self.devices) as u8,
                    route: name.into(),
                    bytes,
                }));
            }
        }
        report
    }
}
