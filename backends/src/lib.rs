//! Opens the devices that the settings name, and links them.

#![forbid(unsafe_code)]

mod devices;
pub mod installation;
pub mod inventory;
mod links;
pub mod probe;
mod speed;
pub mod visible;

use std::sync::Arc;

use troika_core::{Result, Runtime, Settings, notice};
use troika_hip::{VirtualMemory, VirtualMemoryCheck};

pub use devices::described;
pub use links::connect;
pub use speed::measure;
pub use troika_cpu::{Precompiled, Precompiler};
pub use troika_hip as hip;
pub use troika_kernel::Ahead;

/// The CUDA version whose driver API this library knows.
const API_VERSION: i32 = 13_000;

/// Starts a runtime on the devices that `settings` names.
pub fn open(settings: &Settings) -> Result<Runtime> {
    let settings = &visible::settle(settings);
    let description = described(settings)?;
    let own = settings.clone();
    let check: VirtualMemoryCheck =
        Arc::new(move |device| probe::Prober::installed(&own).virtual_memory(device));
    let all = devices::open(settings, description.as_ref(), &check)?;
    let (numbers, backends): (Vec<_>, Vec<_>) = visible::select(settings, all)?.into_iter().unzip();
    let stated = |a: usize, b: usize| {
        let link = (description.as_ref()).map(|machine| machine.link(numbers[a], numbers[b]));
        link.unwrap_or_default()
    };
    let policy = settings.link.unwrap_or_default();
    let prober = probe::Prober::installed(settings);
    let (topology, notices) = connect(&backends, policy, stated, &prober);
    notices.iter().for_each(|it| notice(it));
    Ok(Runtime::new(backends, topology, settings))
}

/// The child's side of a probe, on the devices that `settings` names.
pub fn serve_probe(settings: &Settings, request: &str) -> Result<()> {
    let unchecked: VirtualMemoryCheck = Arc::new(|_| VirtualMemory::InHostToo);
    let backends = devices::open(settings, described(settings)?.as_ref(), &unchecked)?;
    probe::serve(&backends, request);
    Ok(())
}

/// The CUDA version to report. It starts no device, since a program may still fork.
pub fn driver_version(settings: &Settings) -> i32 {
    let theirs = visible::may_use_nvidia(settings)
        .then(troika_nvidia::driver_version)
        .and_then(Result::ok);
    theirs.map_or(API_VERSION, |version| version.min(API_VERSION))
}
