//! Start-up.

use std::sync::OnceLock;

use troika_core::{Code, Result, Runtime, Settings};

use crate::args::Out;

static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();

pub(crate) fn runtime() -> Result<&'static Runtime> {
    match RUNTIME.get() {
        Some(Ok(runtime)) => Ok(runtime),
        _ => Err(Code::NOT_INITIALIZED.into()),
    }
}

pub(crate) fn init(flags: u32) -> Result<()> {
    Code::INVALID_VALUE.unless(flags == 0)?;
    troika_backends::installation::tell_doctor();
    RUNTIME.get_or_init(start).as_ref().map_err(Clone::clone)?;
    crate::phase::start();
    Ok(())
}

fn settings() -> Result<Settings> {
    Settings::from_variables(std::env::var_os)
}

fn start() -> Result<Runtime> {
    let settings = settings()?;
    crate::ending::catch_signals(&settings);
    let runtime = troika_backends::open(&settings)?;
    crate::ending::prepare(&settings);
    Ok(runtime)
}

pub(crate) fn version() -> i32 {
    static VERSION: OnceLock<i32> = OnceLock::new();
    // Bad settings are reported by `cuInit`.
    let own =
        *VERSION.get_or_init(|| troika_backends::driver_version(&settings().unwrap_or_default()));
    let least = Settings::least_cuda_version(std::env::var_os).unwrap_or_default();
    own.max(least.unwrap_or(own))
}

pub(crate) fn driver_version(out: Out<i32>) -> Result<()> {
    out.put(version())
}

/// With no profiler attached, starting and stopping one does nothing, as on a GPU.
pub(crate) fn profiler() -> Result<()> {
    Ok(())
}
