//! What several commands ask of the file system.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use troika_core::{Code, Result};

pub fn own_path() -> Result<PathBuf> {
    std::env::current_exe().map_err(|cause| {
        Code::OPERATING_SYSTEM.because(format!("cannot find this command: {cause}.\nMount /proc."))
    })
}

pub fn scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|cause| {
        Code::OPERATING_SYSTEM.because(format!(
            "cannot make a temporary folder: {cause}.\nSet TMPDIR to a folder that you can write."
        ))
    })
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
