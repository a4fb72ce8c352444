//! Makes the report of a running process, and writes its files.

use std::cell::LazyCell;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use std::time::Duration;

use super::advice::advise;
use super::files::Format;
use super::times::Times;
use super::{DeviceReport, Process, Report};
use crate::journal::{FEW, MANY, Timeline, graph, trace};
use crate::machine::Machine;
use crate::{Result, Runtime};

/// When the files are written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// In case the program is killed. It asks nothing of a device, and leaves out the trace and the graph.
    Meanwhile,
    Exit,
    Signal(i32),
}

impl Runtime {
    pub fn report(&self) -> Report {
        let mut report = self.machine.report(Moment::Exit);
        report.timeline = Some(self.machine.counters.timeline(FEW));
        report
    }

    /// Writes the files that the settings name. One that fails does not stop the others.
    pub fn write_outputs(&self, moment: Moment) -> Result<()> {
        self.write_and_report(moment).0
    }

    /// The same, with the report that they were made from. It has a timeline only if a file needed one.
    pub fn write_and_report(&self, moment: Moment) -> (Result<()>, Report) {
        let (mut report, counters) = (self.machine.report(moment), &self.machine.counters);
        let claims = match (report.is_idle(), moment) {
            (false, _) => counters.files.claim(),
            (true, Moment::Meanwhile) => &[],
            (true, _) => counters.files.claim_if_unwanted(),
        };
        let digest = report.digest();
        let long = LazyCell::new(|| counters.timeline(MANY));
        let mut result = Ok(());
        for claim in claims {
            if moment != Moment::Meanwhile || claim.is_kept_up() && !claim.renew(digest) {
                if claim.format == Format::Report {
                    report.timeline = Some(counters.timeline(FEW));
                }
                result = result.and(claim.write(&report.render(claim.format, || &long), digest));
            }
        }
        (result, report)
    }
}

impl Report {
    /// Only a graph or a trace asks for `timeline`, which may be longer than the report's own.
    pub(super) fn render<'a>(&self, format: Format, timeline: impl Fn() -> &'a Timeline) -> String {
        match format {
            Format::Report => self.to_json(),
            Format::Metrics => self.to_metrics(),
            Format::Graph => graph::render(timeline()),
            Format::Trace => {
                let names: Vec<_> = self.devices.iter().map(|it| &*it.name).collect();
                trace::render(timeline(), &names)
            }
        }
    }

    pub fn has_launches(&self) -> bool {
        !self.kernels.is_empty()
    }

    fn is_idle(&self) -> bool {
        self.kernels.is_empty()
            && self.transfers.links.is_empty()
            && (self.timeline.iter()).all(|it| it.spans.is_empty() && it.dropped_spans == 0)
    }

    fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        hasher.write(&serde_json::to_vec(self).unwrap_or_default());
        hasher.finish()
    }
}

impl Machine {
    /// Its timeline only counts the spans, which are most of a report's cost.
    fn report(self: &Arc<Self>, moment: Moment) -> Report {
        let counters = &self.counters;
        match moment {
            Moment::Meanwhile => {}
            Moment::Exit => counters.read_times(),
            // The thread that it has stopped may be inside a vendor's driver, with its lock.
            Moment::Signal(_) => {
                self.within(Duration::from_millis(500), |it| it.counters.read_times());
            }
        }
        if counters.buffers.is_some() {
            self.active_contexts()
                .iter()
                .for_each(|it| it.note_buffers());
        }
        // The copies that `--verify` makes are not the kernel's fault.
        let speed = if self.verifies {
            f64::MAX
        } else {
            self.traffic_speed()
        };
        let kernels = counters
            .kernel_reports()
            .into_iter()
            .map(|(mut kernel, most_moved)| {
                kernel.advice = self.merge.and_then(|_| advise(&kernel, most_moved, speed));
                kernel
            });
        let kernels: Vec<_> = kernels.collect();
        let device = |device| DeviceReport {
            name: self.identity(device).name.clone(),
            backend: self.identity(device).backend.into(),
        };
        let words = std::env::args_os().map(|it| it.to_string_lossy().into_owned());
        Report {
            complete: moment != Moment::Meanwhile,
            signal: match moment {
                Moment::Signal(signal) => Some(signal),
                _ => None,
            },
            process: Some(Process {
                id: std::process::id(),
                command: words.collect::<Vec<_>>().join(" "),
            }),
            merge: self.merge.map(|it| it.to_string()),
            devices: self.devices().map(device).collect(),
            kernel_time: (kernels.iter()).fold(Times::default(), |sum, it| sum.plus(it.times)),
            kernels,
            transfers: counters.transfer_report(),
            buffers: counters
                .buffers
                .iter()
                .flat_map(|it| it.largest_first())
                .collect(),
            timeline: Some(counters.timeline(0)),
            ..Report::empty()
        }
    }

    /// Roughly the bytes a second of the slowest link.
    fn traffic_speed(&self) -> f64 {
        let topology = &self.topology;
        let speed = |(from, to)| topology.bytes_per_second(from, to);
        topology.pairs().map(speed).fold(f64::MAX, f64::min)
    }
}
