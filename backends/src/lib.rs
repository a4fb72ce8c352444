//! Opens the devices that a list of specs names.

#![forbid(unsafe_code)]

use troika_core::backend::Backend;
use troika_core::{Code, Result, Runtime, Settings};
use troika_topology::{BackendKind, DeviceSpec, MAX_DEVICES, Topology};

/// The CUDA version whose driver API this library knows.
const API_VERSION: i32 = 13_000;

/// Starts a runtime on the devices that `settings` names.
pub fn open(settings: &Settings) -> Result<Runtime> {
    let specs = settings
        .devices
        .clone()
        .unwrap_or_else(|| vec![default_spec()]);
    let mut backends = Vec::new();
    for spec in specs {
        backends.extend(open_spec(spec)?);
    }
    if !(1..=MAX_DEVICES).contains(&backends.len()) {
        return Err(Code::INVALID_DEVICE.because(format!(
            "--devices names {} devices.\nName from 1 to {MAX_DEVICES}.",
            backends.len()
        )));
    }
    let processors: Vec<_> = backends
        .iter()
        .map(|backend| &backend.identity().processor)
        .collect();
    let topology = Topology::new(settings.link.unwrap_or_default(), &processors);
    Ok(Runtime::new(backends, topology, settings))
}

/// The CUDA version to report. It starts no device, since a program may still fork.
pub fn driver_version(settings: &Settings) -> i32 {
    let is_nvidia = |spec: &DeviceSpec| spec.backend == BackendKind::Nvidia;
    let may_use_nvidia =
        (settings.devices.as_ref()).is_none_or(|specs| specs.iter().any(is_nvidia));
    let theirs = may_use_nvidia
        .then(troika_nvidia::driver_version)
        .and_then(Result::ok);
    theirs.map_or(API_VERSION, |version| version.min(API_VERSION))
}

fn default_spec() -> DeviceSpec {
    let (backend, slices) = match troika_nvidia::gpu_count() {
        Ok(1..) => (BackendKind::Nvidia, 1),
        _ => (BackendKind::Cpu, 2),
    };
    DeviceSpec {
        backend,
        index: None,
        slices,
    }
}

fn open_spec(spec: DeviceSpec) -> Result<Vec<Box<dyn Backend>>> {
    match (spec.backend, spec.index) {
        (BackendKind::Nvidia, Some(index)) => troika_nvidia::open(index, spec.slices),
        (BackendKind::Nvidia, None) => {
            let mut devices = Vec::new();
            for index in 0..troika_nvidia::gpu_count()? {
                devices.extend(troika_nvidia::open(index, spec.slices)?);
            }
            Ok(devices)
        }
        (BackendKind::Cpu, None | Some(0)) => Ok(troika_cpu::open(spec.slices)),
        (BackendKind::Cpu, Some(_)) => Err(Code::INVALID_DEVICE.because(format!(
            "`{spec}` is not a device: all the cores together are cpu:0.\n\
             To cut them into groups, write cpu/2."
        ))),
        (BackendKind::Hip, _) => Err(Code::NO_DEVICE.because(format!(
            "`{spec}` cannot be opened: this release has no back end for Radeons.\n\
             Use --devices nvidia or cpu/2."
        ))),
    }
}
