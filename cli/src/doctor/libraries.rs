//! Whether our libraries load, and whether programs that this shell starts would get them.

use std::env::{split_paths, var_os};
use std::path::Path;
use std::process::Command;

use troika_core::Settings;

use super::findings::Findings;
use crate::environment::SEARCH_PATH;
use crate::libraries::{self, DRIVER};
use crate::paths::{is_same_file, own_path};
use crate::preload::PRELOAD;

pub fn check(findings: &mut Findings) {
    let Some(folder) = findings.require(libraries::folder()) else {
        return;
    };
    if findings.require(load(&folder)).is_some() {
        findings.found(format!("its libraries: {}", folder.display()));
    }
    check_shell(&folder, findings);
}

/// In a child, since here the name is wanted for NVIDIA's driver.
fn load(folder: &Path) -> Result<(), String> {
    let mut child = Command::new(own_path().map_err(|error| error.to_string())?);
    child.env(SEARCH_PATH, folder).env(PRELOAD, DRIVER[1]);
    let output = (child.arg("--version").output()).map_err(|cause| cause.to_string())?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    match output.status.success() && !complaint.contains(DRIVER[1]) {
        true => Ok(()),
        false => Err(format!(
            "the library in {} does not load: {}\n\
             If it is damaged, delete it or install again. If its disk is mounted noexec, set XDG_CACHE_HOME to another.",
            folder.display(),
            complaint.trim()
        )),
    }
}

/// Variables are also a way to give options to `troika run`, so none of this is a failure.
fn check_shell(ours: &Path, findings: &mut Findings) {
    let settings = Settings::from_variables(var_os).unwrap_or_default();
    let names = Vec::from_iter(settings.to_variables().into_iter().map(|it| it.0));
    let search_path = var_os(SEARCH_PATH).unwrap_or_default();
    let mut drivers = split_paths(&search_path).map(|folder| folder.join(DRIVER[1]));
    let cause = match drivers.find(|driver| driver.is_file()) {
        Some(first) if is_same_file(&first, &ours.join(DRIVER[1])) => {
            return findings.found("programs that this shell starts will load them");
        }
        _ if names.is_empty() => return,
        Some(first) => format!("{SEARCH_PATH} leads first to {}", first.display()),
        None => format!("our {} is not on {SEARCH_PATH}", DRIVER[1]),
    };
    findings.note(format!(
        "this shell sets {}, but {cause}.\n\
         A program gets this Troika only under `troika run`, or after `eval \"$(troika env)\"`.",
        names.join(", ")
    ));
}
