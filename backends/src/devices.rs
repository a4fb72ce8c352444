//! Which devices there are, and what they are called.

use troika_core::backend::Backend;
use troika_core::{Code, Result, Settings};
use troika_nvidia::Gpus;
use troika_topology::{BackendKind, Description, DeviceList, DeviceSpec, MAX_DEVICES};

use crate::visible;

/// The machine that `--topology` describes.
pub fn described(settings: &Settings) -> Result<Option<Description>> {
    let description = settings.topology.as_deref().map(Description::load);
    (description.transpose()).map_err(|cause| Code::INVALID_VALUE.because(cause))
}

/// Every device, before `CUDA_VISIBLE_DEVICES` selects among them.
pub(crate) fn open(
    settings: &Settings,
    description: Option<&Description>,
) -> Result<Vec<Box<dyn Backend>>> {
    let gpus = visible::gpus(settings);
    let described = description.map(|machine| &machine.devices[..]);
    let specs = match &settings.devices {
        Some(specs) => specs.clone(),
        None => vec![default_spec(settings, gpus, described.map(<[_]>::len))?],
    };
    let mut backends = Vec::new();
    let shares = settings.shares.clone();
    for (spec, shares) in (DeviceList { specs, shares }).iter() {
        backends.extend(open_spec(spec, &shares, gpus)?);
    }
    let count = backends.len();
    if !(1..=MAX_DEVICES).contains(&count) {
        return Err(Code::INVALID_DEVICE.because(format!(
            "--devices names {count} devices.\nName from 1 to {MAX_DEVICES}."
        )));
    }
    if let Some(wanted) = described.map(<[_]>::len).filter(|&wanted| wanted != count) {
        return Err(Code::INVALID_DEVICE.because(format!(
            "--topology describes {wanted} device(s), but --devices names {count}.\n\
             Leave --devices out, or name as many, such as cpu/{wanted}."
        )));
    }
    for (index, backend) in backends.iter_mut().enumerate() {
        let device = described.map(|devices| &devices[index]);
        backend.restate(
            device.and_then(|device| device.name.as_deref()),
            (settings.memory).or(device.and_then(|device| device.memory_bytes)),
        );
    }
    Ok(backends)
}

/// Every GPU, or enough slices of one to stand in for `described` devices. With no GPU, the cores.
fn default_spec(
    settings: &Settings,
    gpus: Gpus<'_>,
    described: Option<usize>,
) -> Result<DeviceSpec> {
    let described = described.map(|count| count as u32);
    let (backend, index, slices) = match troika_nvidia::start(gpus) {
        Ok(1..) => (
            BackendKind::Nvidia,
            described.map(|_| 0),
            described.unwrap_or(1),
        ),
        // The variable hides every GPU. It does not ask for cores instead.
        _ if gpus == Gpus::AsTheVariableSays
            && settings.visible.is_some()
            && visible::has_gpus() =>
        {
            return Err(Code::NO_DEVICE.into());
        }
        _ => (BackendKind::Cpu, None, described.unwrap_or(2)),
    };
    Ok(DeviceSpec {
        backend,
        index,
        slices,
    })
}

fn open_spec(spec: DeviceSpec, shares: &[u32], gpus: Gpus<'_>) -> Result<Vec<Box<dyn Backend>>> {
    match (spec.backend, spec.index) {
        (BackendKind::Nvidia, Some(index)) => troika_nvidia::open_shares(gpus, index, shares),
        (BackendKind::Nvidia, None) => {
            let mut devices = Vec::new();
            for index in 0..troika_nvidia::start(gpus)? {
                devices.extend(troika_nvidia::open_shares(gpus, index, shares)?);
            }
            Ok(devices)
        }
        (BackendKind::Cpu, None | Some(0)) => Ok(troika_cpu::open_shares(shares)),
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
