//! The options that every command shares.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use troika_core::{Code, MergePolicy, Result, Settings};
use troika_topology::{DeviceSpec, LinkPolicy};

#[derive(Args)]
pub struct Options {
    /// BACKEND[:INDEX][/SLICES], such as nvidia, nvidia:0/4 or cpu/2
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

    /// Write what happened, when the program exits [env: TROIKA_REPORT]
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
}

impl Options {
    /// The options, with a variable standing in for each that is not given.
    pub fn settings(&self) -> Result<Settings> {
        let devices = self
            .devices
            .as_deref()
            .map(DeviceSpec::parse_list)
            .transpose();
        let given = Settings {
            devices: devices.map_err(|cause| Code::INVALID_VALUE.because(cause))?,
            merge: self.merge,
            link: self.link,
            report: self.report.clone(),
        };
        let given = given.to_variables();
        let lookup = |name| -> Option<OsString> {
            let found = given.iter().find(|variable| variable.0 == name);
            found
                .map(|variable| variable.1.clone())
                .or_else(|| std::env::var_os(name))
        };
        let mut settings = Settings::from_variables(lookup)?;
        // The program, or a shell that evaluates `troika env`, may change its directory.
        settings.report = settings
            .report
            .map(|path| std::path::absolute(&path).unwrap_or(path));
        Ok(settings)
    }
}
