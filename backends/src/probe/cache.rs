//! Verdicts on disk. A file that is missing or damaged only costs another probe.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Pair, Verdict};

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
    format!("{:?} {texts:?}", troika_nvidia::driver_version().ok())
}

/// The pair is ordered, as its speeds are.
pub(super) fn file(folder: &Path, driver: &str, pair: Pair<'_>) -> PathBuf {
    let hardware = pair.map(|device| (device.uuid, device.pci));
    let digest = Sha256::digest(format!("{FORMAT} {driver} {hardware:?}"));
    folder.join(format!("{digest:.32x}.json"))
}

pub(super) fn read(file: &Path) -> Option<Verdict> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

pub(super) fn write(file: &Path, verdict: &Verdict) {
    let draft = file.with_extension(std::process::id().to_string());
    let _ = fs::create_dir_all(file.with_file_name(""))
        .and_then(|()| fs::write(&draft, serde_json::to_vec(verdict)?))
        .and_then(|()| fs::rename(&draft, file));
}
