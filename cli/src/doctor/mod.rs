//! `troika doctor`: what is installed, what is missing, and how to fix it.

mod access;
mod cpu;
mod executable;
mod findings;
mod libraries;
mod loader;
mod program;
mod radeon;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Args;
use troika_core::backend::Identity;
use troika_core::{Result, Settings};
use troika_topology::{BackendKind, DeviceList, DeviceSpec, LinkPolicy};

use crate::options::Options;
use findings::Findings;

#[derive(Args)]
pub struct Request {
    /// Check only these devices, and fail unless all of them work [env: TROIKA_DEVICES]
    #[arg(long, value_name = "SPEC,...")]
    devices: Option<String>,

    /// Run this program instead, and tell whether it picks up Troika's library, or why not
    #[arg(trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

type Check = fn(&Settings, &mut Findings);

const BACKENDS: [(BackendKind, &str, Check); 3] = [
    (BackendKind::Cpu, "CPU (--devices cpu)", cpu::check),
    (BackendKind::Nvidia, "NVIDIA (--devices nvidia)", nvidia),
    (BackendKind::Hip, "Radeon (--devices hip)", radeon::check),
];

/// The status is 0 if a back end works, or with `--devices`, if all those that it names do.
/// With a program, it is 0 if that used our library and no other.
pub fn run(request: Request) -> Result<ExitCode> {
    let settings = Options::of_devices(request.devices).settings()?;
    if let [name, arguments @ ..] = &request.command[..] {
        let findings = program::check(settings, name, arguments)?;
        crate::print(format!("\nProgram ({})\n{findings}", name.display()).as_bytes())?;
        return Ok(ExitCode::from(u8::from(!findings.is_ready())));
    }
    let mut own = Findings::default();
    libraries::check(&mut own);
    crate::print(format!("Troika {}\n{own}\n", env!("CARGO_PKG_VERSION")).as_bytes())?;
    let mut verdicts = Vec::new();
    for (backend, title, check) in BACKENDS {
        let Some(settings) = only(backend, &settings) else {
            continue;
        };
        // First, so that a driver that hangs is named.
        crate::print(format!("{title}\n").as_bytes())?;
        let mut findings = Findings::default();
        check(&settings, &mut findings);
        crate::print(format!("{findings}\n").as_bytes())?;
        let is_ready = own.is_ready() && findings.is_ready();
        verdicts.push((whole(backend).to_string(), is_ready));
    }
    let ready = Vec::from_iter(verdicts.iter().filter(|it| it.1).map(|it| it.0.as_str()));
    let summary = match ready.is_empty() {
        true => "Ready: none.\n".to_owned(),
        false => format!("Ready: {}.\n", ready.join(", ")),
    };
    crate::print(summary.as_bytes())?;
    let needed = settings.devices.map_or(1, |_| verdicts.len());
    Ok(ExitCode::from(u8::from(ready.len() < needed)))
}

fn whole(backend: BackendKind) -> DeviceSpec {
    DeviceSpec {
        backend,
        index: None,
        slices: 1,
    }
}

/// Settings that open one back end's devices and try no link; `None` if only others are asked for.
fn only(backend: BackendKind, settings: &Settings) -> Option<Settings> {
    let list = DeviceList {
        specs: (settings.devices.clone()).unwrap_or_else(|| vec![whole(backend)]),
        shares: settings.shares.clone(),
    };
    let (specs, shares): (Vec<_>, Vec<_>) =
        list.iter().filter(|it| it.0.backend == backend).unzip();
    (!specs.is_empty()).then(|| Settings {
        devices: Some(specs),
        shares,
        link: Some(LinkPolicy::Staged),
        gpus: settings.gpus.clone(),
        hip_gpus: settings.hip_gpus.clone(),
        visible: (settings.visible.clone()).filter(|_| backend == BackendKind::Nvidia),
        ..Settings::default()
    })
}

/// Opens the devices as a run would, and lists them.
fn open(settings: &Settings, findings: &mut Findings) -> Vec<Identity> {
    let devices = troika_backends::open(settings)
        .map(|runtime| Vec::from_iter(runtime.workers().map(|(_, it)| it.clone())));
    let devices = findings.require(devices).unwrap_or_default();
    for device in &devices {
        let Identity { id, name, .. } = device;
        findings.found(format!("{id}: {name}, {} MiB", device.memory_bytes >> 20));
    }
    devices
}

fn nvidia(settings: &Settings, findings: &mut Findings) {
    if !open(settings, findings).is_empty() {
        let version = troika_backends::driver_version(settings);
        let (major, minor) = (version / 1000, version % 1000 / 10);
        findings.found(format!(
            "NVIDIA's driver; programs see CUDA {major}.{minor}"
        ));
    }
}
