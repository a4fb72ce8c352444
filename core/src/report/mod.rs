//! What happened in a run: the counters, the report made from them, and its other forms.

mod advice;
mod buffers;
mod counters;
mod files;
mod metrics;
mod rank;
mod reading;
mod summary;
mod times;
mod verdicts;
mod words;
mod writing;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use self::buffers::Buffer;
pub(crate) use self::counters::{Counters, KernelCounters};
pub use self::files::Outputs;
pub(crate) use self::times::Timer;
use self::times::Times;
use self::verdicts::Verdicts;
pub(crate) use self::verdicts::{Difference, Origin, Verdict};
pub use self::words::demangled;
pub(crate) use self::words::{shortened, size};
pub use self::writing::Moment;
use crate::Result;
use crate::journal::Timeline;

const VERSION: u64 = 1;

/// The file that `--report` writes. Users store these: add fields with defaults, and change none.
/// Where an older report's silence must not be taken for zero, the field is an `Option`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    version: u64,
    #[serde(default = "yes")]
    complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    signal: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<Process>,
    #[serde(skip_serializing_if = "Option::is_none")]
    merge: Option<String>,
    #[serde(default)]
    devices: Vec<DeviceReport>,
    kernels: Vec<KernelReport>,
    /// The sum over the kernels.
    #[serde(default)]
    kernel_time: Times,
    #[serde(default)]
    transfers: TransferReport,
    #[serde(default)]
    buffers: Vec<Buffer>,
    timeline: Option<Timeline>,
}

fn yes() -> bool {
    true
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Process {
    id: u32,
    command: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct DeviceReport {
    name: String,
    backend: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct KernelReport {
    name: String,
    demangled: String,
    launches: u64,
    split_launches: u64,
    layouts: BTreeMap<String, u64>,
    unsplit_reasons: BTreeMap<String, u64>,
    /// Unsplit launches that ran on a device other than the first.
    moved_launches: u64,
    bytes_moved: Option<u64>,
    #[serde(flatten)]
    times: Times,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
    #[serde(flatten)]
    verdicts: Verdicts,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct TransferReport {
    bytes_between_devices: u64,
    bytes_staged: u64,
    #[serde(default)]
    links: Vec<LinkReport>,
}

#[derive(Debug, Serialize, Deserialize)]
struct LinkReport {
    from: u8,
    to: u8,
    #[serde(default)]
    route: String,
    bytes: u64,
}

impl KernelReport {
    /// The time of all its launches, going by those that were timed.
    fn seconds(&self) -> Option<f64> {
        Some(self.times.mean()? * self.launches as f64)
    }

    /// The commonest reason for running it whole.
    fn main_reason(&self) -> Option<&str> {
        Some(self.unsplit_reasons.iter().max_by_key(|it| it.1)?.0)
    }
}

impl Report {
    /// The report of a run that has done nothing.
    pub fn empty() -> Self {
        Self {
            version: VERSION,
            complete: false,
            signal: None,
            process: None,
            merge: None,
            devices: Vec::new(),
            kernels: Vec::new(),
            kernel_time: Times::default(),
            transfers: TransferReport::default(),
            buffers: Vec::new(),
            timeline: Some(Timeline::default()),
        }
    }

    /// `{rank}` in the path stands for the process's rank in a parallel job.
    pub fn write(&self, path: &Path) -> Result<()> {
        let path = rank::Rank::of_this_process().fill(path);
        files::write(files::Format::Report, &path, &self.to_json())
    }

    fn to_json(&self) -> String {
        // Every key is a string, so it cannot fail.
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }
}
