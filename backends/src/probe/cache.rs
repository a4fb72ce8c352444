//! Verdicts on disk. A file that is missing or damaged, or that another user could have written,
//! only costs another probe: a false verdict would send data over a link that corrupts it.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use troika_compiler::{create_guarded, read_own};
use troika_core::backend::Identity;

/// Changes when the probe does, since an old verdict says nothing of a new test.
const FORMAT: &str = "1";

/// The driver's version, and the kernel with its options, which set the IOMMU's mode.
pub(super) fn driver() -> String {
    let files = [
        "/proc/driver/nvidia/version",
        "/proc/sys/kernel/osrelease",
        "/proc/cmdline",
    ];
    let texts = files.map(|file| fs::read_to_string(file).unwrap_or_default());
    let hip = troika_hip::started_version().map(|version| {
        let module = fs::read_to_string("/sys/module/amdgpu/version");
        format!(" {version} {}", module.unwrap_or_default())
    });
    let nvidia = troika_nvidia::driver_version().ok();
    format!("{nvidia:?} {texts:?}{}", hip.unwrap_or_default())
}

/// A pair is ordered, as its speeds are.
pub(super) fn file(folder: &Path, driver: &str, devices: &[&Identity]) -> PathBuf {
    let hardware: Vec<_> = devices.iter().map(|it| (it.uuid, it.pci)).collect();
    let digest = Sha256::digest(format!("{FORMAT} {driver} {hardware:?}"));
    folder.join(format!("{digest:.32x}.json"))
}

pub(super) fn read<Verdict: DeserializeOwned>(file: &Path) -> Option<Verdict> {
    let (_, json) = read_own(file).ok()?;
    serde_json::from_slice(&json).ok()
}

pub(super) fn write(file: &Path, verdict: &impl Serialize) {
    let write = |folder| -> std::io::Result<()> {
        create_guarded(folder)?;
        let draft = NamedTempFile::new_in(folder)?;
        fs::write(&draft, serde_json::to_vec(verdict)?)?;
        Ok(draft.persist(file).map(drop)?)
    };
    // It only saves time.
    let _ = file.parent().map(write);
}
