//! The options of `troika run`, which several other commands take too.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use troika_core::{Code, MergePolicy, Result, Settings};
use troika_topology::{Description, DeviceList, LinkPolicy, parse_memory};

#[derive(Args, Default)]
pub struct Options {
    /// BACKEND[:INDEX][/SLICES], such as nvidia, nvidia:0/4, nvidia:0/3+1 or cpu/2
    /// [default: every GPU, else cpu/2] [env: TROIKA_DEVICES]
    #[arg(long, value_name = "SPEC,...")]
    devices: Option<String>,

    /// Show one device, and split its launches where that should gain (auto)
    /// or wherever it is safe (always) [env: TROIKA_MERGE]
    #[arg(
        long,
        value_name = "auto|always",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "auto"
    )]
    merge: Option<MergePolicy>,

    /// How devices exchange data; staged goes through host memory
    /// [default: auto] [env: TROIKA_LINK]
    #[arg(long, value_name = "auto|direct|staged")]
    link: Option<LinkPolicy>,

    /// Memory of each device, such as 512MiB [env: TROIKA_MEMORY]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    memory: Option<u64>,

    /// Devices and links from a file or a preset, such as grid-k2; links are
    /// slowed to the stated speed [env: TROIKA_TOPOLOGY]
    #[arg(long, value_name = "PRESET|FILE.toml")]
    topology: Option<PathBuf>,

    /// With --merge: also run every split launch whole, and compare [env: TROIKA_VERIFY]
    #[arg(long)]
    verify: bool,

    /// Write what happened, when the program exits; {rank} in the name
    /// stands for the MPI rank [env: TROIKA_REPORT]
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,

    /// Write a timeline that opens in Perfetto [env: TROIKA_TRACE]
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,

    /// Write the dependency graph, with repeated steps folded [env: TROIKA_GRAPH]
    #[arg(long, value_name = "FILE.dot")]
    graph: Option<PathBuf>,

    /// Keep Prometheus metrics in a file [env: TROIKA_METRICS]
    #[arg(long, value_name = "FILE.prom")]
    metrics: Option<PathBuf>,

    /// Print no summary after a merged run [env: TROIKA_QUIET]
    #[arg(long, short)]
    quiet: bool,
}

impl Options {
    pub fn of_devices(devices: Option<String>) -> Self {
        Self {
            devices,
            ..Self::default()
        }
    }

    /// The options, with a variable standing in for each that is not given.
    pub fn settings(&self) -> Result<Settings> {
        let list = self.devices.as_deref().map(str::parse).transpose();
        let list: Option<DeviceList> = list.map_err(|cause| Code::INVALID_VALUE.because(cause))?;
        let given = Settings {
            devices: list.clone().map(|list| list.specs),
            shares: list.unwrap_or_default().shares,
            merge: self.merge,
            link: self.link,
            report: self.report.clone(),
            trace: self.trace.clone(),
            graph: self.graph.clone(),
            metrics: self.metrics.clone(),
            quiet: self.quiet,
            memory: self.memory,
            topology: self.topology.clone(),
            verify: self.verify,
            ..Settings::default()
        };
        let given = given.to_variables();
        let lookup = |name| -> Option<OsString> {
            let found = given.iter().find(|variable| variable.0 == name);
            found
                .map(|variable| variable.1.clone())
                .or_else(|| std::env::var_os(name))
        };
        let mut settings = Settings::from_variables(lookup)?;
        // A mistake in the file shows now, not when the program starts CUDA.
        troika_backends::described(&settings)?;
        // The program, or a shell that evaluates `troika env`, may change its directory.
        let file = (settings.topology.as_mut()).filter(|source| !Description::is_preset(source));
        let outputs = [
            &mut settings.report,
            &mut settings.trace,
            &mut settings.graph,
            &mut settings.metrics,
        ];
        for path in outputs.into_iter().flatten().chain(file) {
            if let Ok(absolute) = std::path::absolute(&path) {
                *path = absolute;
            }
        }
        Ok(troika_backends::visible::settle(&settings))
    }
}
