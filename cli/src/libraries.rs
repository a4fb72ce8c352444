//! Finds our shared libraries: beside the command, or else built into it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use troika_backends::installation;
use troika_core::{Code, Result};

use crate::{cached, frameworks};

pub const DRIVER: [&str; 2] = ["libcuda.so", "libcuda.so.1"];
pub const NVML: [&str; 2] = ["libnvidia-ml.so", "libnvidia-ml.so.1"];
const NAMES: [&[&str]; 3] = [&DRIVER, &NVML, &[frameworks::LIBRARY]];

/// The contents of each of [`NAMES`], and their hash.
type BuiltIn = [Option<(&'static [u8], u64)>; 3];

#[cfg(not(debug_assertions))]
static BUILT_IN: BuiltIn = [
    troika_embed::shared_library!(cuda),
    troika_embed::shared_library!(nvidia_ml),
    troika_embed::shared_library!(troika_preload),
];
/// A debug build's are ten times as large, and would slow every rebuild.
#[cfg(debug_assertions)]
static BUILT_IN: BuiltIn = [None; 3];

/// A folder that has each library under all of its names. If one were missing,
/// a program could load NVIDIA's instead, and nothing would say so.
pub fn folder() -> Result<PathBuf> {
    let command = crate::paths::own_path()?;
    let folder = command.parent().unwrap_or(Path::new("."));
    let beside = NAMES.map(|names| {
        // Cargo writes underscores for hyphens.
        let built = folder.join(names[0].replace('-', "_"));
        let mut paths = names.iter().map(|name| folder.join(name)).chain([built]);
        paths.find(|path| path.is_file())
    });
    let outcome = match (&beside[0], BUILT_IN[0]) {
        (Some(_), _) => complete(folder, beside),
        (None, Some(_)) => unpack(&command),
        (None, None) => {
            return Err(Code::FILE_NOT_FOUND.because(format!(
                "{} is not beside the command, in {}, and a debug build has none built in.\n\
                 `cargo build` builds both; copy them together.",
                DRIVER[0],
                folder.display()
            )));
        }
    };
    outcome.map_err(|cause| {
        Code::OPERATING_SYSTEM.because(format!(
            "cannot put Troika's libraries in the cache or a temporary folder ({cause}).\n\
             Set XDG_CACHE_HOME to a folder of your own."
        ))
    })
}

/// `folder` if no name is missing there, or else a folder of links. Most programs need only the driver.
fn complete(folder: &Path, libraries: [Option<PathBuf>; 3]) -> io::Result<PathBuf> {
    let mut links = Vec::new();
    for (names, library) in NAMES.into_iter().zip(&libraries) {
        links.extend(names.iter().filter_map(|it| Some((it, library.as_ref()?))));
    }
    if links.iter().all(|link| folder.join(link.0).is_file()) {
        return Ok(folder.to_owned());
    }
    cached::folder("lib", &links, |folder| {
        (links.iter()).try_for_each(|(name, library)| cached::link(library, &folder.join(name)))
    })
}

fn unpack(command: &Path) -> io::Result<PathBuf> {
    let key = (command, BUILT_IN.map(|it| it.map(|(_, hash)| hash)));
    cached::folder("lib", key, |folder| {
        // The libraries start the command that is beside them.
        cached::link(command, &folder.join(installation::COMMAND))?;
        for (names, library) in NAMES.into_iter().zip(BUILT_IN) {
            let (contents, _) = library.ok_or(ErrorKind::NotFound)?;
            cached::write_once(&folder.join(names[0]), contents)?;
            for name in &names[1..] {
                cached::link(Path::new(names[0]), &folder.join(name))?;
            }
        }
        Ok(())
    })
}
