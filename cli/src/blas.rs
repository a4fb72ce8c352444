//! Chooses the library that brings cuBLAS's calls to the driver.

use std::io;
use std::path::{Path, PathBuf};

use troika_backends::visible;
use troika_core::{Result, Settings, notice};

use crate::cached;
use crate::environment::switch;

const SWITCH: &str = "TROIKA_BLAS";
const FILE: &str = "libtroika-blas.so";

/// The library to preload, if any. Its folder goes on the search path.
pub fn library(settings: &Settings) -> Result<Option<PathBuf>> {
    let (contents, names) = match visible::uses_nvidia(settings) {
        _ if switch(SWITCH)? == Some(false) => return Ok(None),
        false => (troika_blas::STAND_IN, &troika_blas::STANDS_IN_FOR[..]),
        true if settings.merge.is_some() => (troika_blas::INTERPOSER, &[][..]),
        true => return Ok(None),
    };
    let folder = cached::folder("blas", (contents, names), |folder| {
        cached::write(&folder.join(FILE), contents)?;
        (names.iter()).try_for_each(|name| cached::link(Path::new(FILE), &folder.join(name)))
    });
    // Most programs have no use for it, and must still run.
    let tell = |cause: &io::Error| {
        notice(&format!(
            "cannot write {FILE} to the cache or a temporary folder ({cause}). cuBLAS will run only on NVIDIA devices, and whole.\n\
             Set XDG_CACHE_HOME to a folder of your own, or {SWITCH}=0."
        ));
    };
    Ok(folder.inspect_err(tell).ok().map(|it| it.join(FILE)))
}

/// Whether `path` is a library that an outer `troika` chose, or its folder.
pub fn is_ours(path: &Path) -> bool {
    path.ends_with(FILE) || path.join(FILE).exists()
}
