//! `troika env`: the variables of a run, for something else to set.

mod container;
mod job;
mod shells;

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use troika_core::{Code, Result, Settings};

use crate::environment::{self, Variables};
use crate::options::Options;

#[derive(Args)]
pub struct Request {
    /// What will read them
    #[arg(long = "for", value_name = "READER", default_value = "sh")]
    reader: Reader,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, ValueEnum)]
enum Reader {
    /// sh, bash or zsh: eval "$(troika env)"
    #[value(alias = "bash", alias = "zsh")]
    Sh,
    /// troika env --for fish | source
    Fish,
    /// csh or tcsh: eval "`troika env --for csh`"
    #[value(alias = "tcsh")]
    Csh,
    /// The --env-file of Docker or Podman, which also lists what to mount
    Container,
    /// A file for a batch job's script to source; it leaves the choice of GPUs to the scheduler
    Job,
}

pub fn run(request: &Request) -> Result<ExitCode> {
    let settings = request.options.settings()?;
    let here = || environment::variables(&settings);
    let text = match request.reader {
        Reader::Sh => shells::sh(&here()?),
        Reader::Fish => shells::fish(&here()?),
        Reader::Csh => shells::csh(&on_one_line(here()?)?),
        Reader::Container => container::env_file(&settings, &on_one_line(elsewhere(&settings)?)?)?,
        Reader::Job => job::script(&elsewhere(&settings)?)?,
    };
    crate::cached::warn_of_stand_in("Do not store these variables.");
    crate::print(&text)
}

/// Variables that owe nothing to this shell's search paths, or to this machine's GPUs.
fn elsewhere(settings: &Settings) -> Result<Variables> {
    if settings.devices.is_none() {
        // A login node with no GPU would otherwise replace cuBLAS on nodes that have one.
        return Err(Code::INVALID_VALUE.because(
            "the variables depend on the devices, and this machine's may not be the program's.\n\
             Name them, as in --devices nvidia or --devices cpu/2.",
        ));
    }
    let settings = Settings {
        gpus: None,
        hip_gpus: None,
        ..settings.clone()
    };
    environment::variables_over(&settings, |_| None)
}

fn on_one_line(variables: Variables) -> Result<Variables> {
    let mut values = variables
        .iter()
        .filter_map(|it| Some((it.0, it.1.as_ref()?)));
    match values.find(|(_, value)| value.as_encoded_bytes().contains(&b'\n')) {
        Some((name, _)) => Err(Code::INVALID_VALUE.because(format!(
            "{name} would have a line break, which this format cannot hold.\nUse a path without one."
        ))),
        None => Ok(variables),
    }
}
