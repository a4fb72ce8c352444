//! Folders for files that are being made, and the removal of those whose process was killed.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::folders::{PRIVATE_FOLDER, open_private};
use crate::lock::Locked;

/// Its maker holds a lock on this file, and writes to it once it does.
const CLAIM: &str = "claim";
/// Far longer than it takes to claim a new workshop.
const UNCLAIMED_FOR: Duration = Duration::from_secs(600);

/// A private folder, which is removed with what it holds when this is dropped.
pub(crate) struct Workshop {
    // Closed first: NFS cannot remove a folder that has an open file.
    _claim: Locked,
    folder: TempDir,
}

impl Workshop {
    pub fn within(parent: &Path) -> io::Result<Self> {
        let folder = (tempfile::Builder::new().prefix("troika-"))
            .permissions(Permissions::from_mode(PRIVATE_FOLDER))
            .tempdir_in(parent)?;
        let mut claim = Locked::attempt(open_private(&folder.path().join(CLAIM))?)
            .map_err(|_| io::Error::from(io::ErrorKind::WouldBlock))?;
        claim.0.write_all(b"\n")?;
        Ok(Self {
            _claim: claim,
            folder,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }
}

/// Removes the abandoned workshops of a folder that holds nothing but workshops.
pub(crate) fn sweep(parent: &Path) {
    for workshop in parent.read_dir().into_iter().flatten().flatten() {
        if is_abandoned(&workshop.path()) {
            // Another process may be removing it too.
            let _ = fs::remove_dir_all(workshop.path());
        }
    }
}

fn is_abandoned(workshop: &Path) -> bool {
    let claim = File::options().write(true).open(workshop.join(CLAIM));
    match claim {
        Ok(claim) if claim.metadata().is_ok_and(|it| it.len() > 0) => {
            Locked::attempt(claim).is_ok()
        }
        _ => (workshop.metadata().and_then(|it| it.modified()))
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > UNCLAIMED_FOR)),
    }
}
