//! `troika demo`: runs a built-in program on one device and then merged, and compares the two.

mod cuda;
pub mod program;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use serde::Deserialize;
use troika_backends::visible;
use troika_core::{Code, Error, MergePolicy, Result, Settings};

use crate::options::Options;
use crate::paths::{own_path, scratch_folder};
use program::{Outcome, SAMPLES, STEPS};

/// What the demo reads of a report.
#[derive(Deserialize)]
struct Report {
    kernels: [Kernel; 1],
    transfers: Transfers,
}

#[derive(Deserialize)]
struct Kernel {
    launches: u64,
    split_launches: u64,
    unsplit_reasons: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
struct Transfers {
    bytes_between_devices: u64,
}

/// The status is 1 if a run fails, or its result is wrong.
pub fn run(options: &Options) -> Result<ExitCode> {
    let scratch = scratch_folder()?;
    let mut merged = options.settings()?;
    merged.merge.get_or_insert(MergePolicy::Auto);
    // The summary would come between the two times.
    merged.quiet = true;
    let report = (merged.report).get_or_insert_with(|| scratch.path().join("report.json"));
    let report = report.clone();
    let compared = compare(&visible::settle(&merged), &report);
    Ok(compared.unwrap_or_else(|error| crate::fail(&error, 1)))
}

fn compare(merged: &Settings, report: &Path) -> Result<ExitCode> {
    let say = |line: String| crate::print(format!("{line}\n").as_bytes());
    let one = launch(&explicit(merged), merged, None)?;
    let bodies = one.blocks * cuda::BLOCK;
    say(format!(
        "An n-body program written for one GPU: {bodies} bodies, {STEPS} timed steps.\n"
    ))?;
    let row = |label: &str, run: &Outcome| {
        let milliseconds = run.seconds * 1e3;
        say(format!(
            "{label:<11} {milliseconds:>7.1} ms on {}",
            run.device
        ))
    };
    row("one device:", &one)?;
    let all = launch(merged, merged, Some(one.blocks))?;
    row("merged:", &all)?;
    check(&one, &all)?;
    say(format!("speed-up:   {:>7.2}x\n", one.seconds / all.seconds))?;
    say(format!(
        "The two results have the same bits, and agree with the host on {SAMPLES} sampled bodies."
    ))?;

    let Report {
        kernels: [kernel],
        transfers,
    } = read(report)?;
    say(format!(
        "{} of {} launches were split, and {} bytes moved between devices.",
        kernel.split_launches, kernel.launches, transfers.bytes_between_devices
    ))?;
    for (reason, count) in kernel.unsplit_reasons {
        say(format!("{count} ran whole: {reason}."))?;
    }
    say(match one.devices {
        1 => "\nThere was one device to merge. Cut it in two with --devices nvidia:0/2, hip:0/2 or cpu/2.",
        _ => "\nRun your own program with `troika run --merge -- PROGRAM`.",
    }
    .to_owned())
}

/// The same devices, unmerged, with nothing to verify or write.
fn explicit(merged: &Settings) -> Settings {
    let merged = merged.clone();
    Settings {
        devices: merged.devices,
        shares: merged.shares,
        link: merged.link,
        memory: merged.memory,
        topology: merged.topology,
        gpus: merged.gpus,
        hip_gpus: merged.hip_gpus,
        visible: merged.visible,
        ..Settings::default()
    }
}

/// Runs the program under `troika run`. The variables of `given` may be this shell's.
fn launch(settings: &Settings, given: &Settings, blocks: Option<u32>) -> Result<Outcome> {
    let troika = own_path()?;
    let mut command = Command::new(&troika);
    command.arg("run").arg(&troika).arg("demo-program");
    command.args(blocks.map(|blocks| blocks.to_string()));
    for (name, _) in given.to_variables() {
        command.env_remove(name);
    }
    command.envs(settings.to_variables());
    if settings.visible.is_none() {
        command.env_remove(Settings::VISIBLE);
    }
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(|cause| failure(format!("cannot start the demo: {cause}.")))?;
    // A vendor's driver may print too.
    let text = String::from_utf8_lossy(&output.stdout);
    let outcome = text.lines().find_map(|it| serde_json::from_str(it).ok());
    outcome.filter(|_| output.status.success()).ok_or_else(|| {
        failure(format!(
            "the demo's program failed ({}).\n`troika doctor` shows what this machine lacks.",
            output.status
        ))
    })
}

fn check(one: &Outcome, all: &Outcome) -> Result<()> {
    let fault = match (one.wrong_samples, all.wrong_samples) {
        (0, 0) if one.hash == all.hash => return Ok(()),
        (0, 0) => "the merged result differs from one device's".to_owned(),
        (one, all) => format!(
            "of {SAMPLES} sampled bodies, {one} differ from the host's on one device, and {all} merged"
        ),
    };
    Err(failure(format!(
        "WRONG RESULT: {fault}.\nPlease report it, with what `troika doctor` and `troika demo --merge=always --verify` print."
    )))
}

fn read(report: &Path) -> Result<Report> {
    let text = std::fs::read(report);
    text.and_then(|text| Ok(serde_json::from_slice(&text)?))
        .map_err(|cause| failure(format!("cannot read {}: {cause}.", report.display())))
}

fn failure(message: String) -> Error {
    Code::UNKNOWN.because(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_sample_or_any_difference_between_the_runs_fails() {
        let outcome = |hash, wrong_samples| Outcome {
            device: String::new(),
            devices: 2,
            blocks: 16,
            seconds: 1.0,
            hash,
            wrong_samples,
        };
        assert!(check(&outcome(7, 0), &outcome(7, 0)).is_ok());
        assert!(check(&outcome(7, 0), &outcome(8, 0)).is_err());
        assert!(check(&outcome(7, 1), &outcome(7, 1)).is_err());
    }
}
