//! Runs a program, and tells whether it picked up our library, or why not.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::ExitStatus;

use troika_backends::installation::{DOCTORS_FOLDER, INITIALIZED};
use troika_core::{Result, Settings};

use super::executable;
use super::findings::Findings;
use super::loader::{self, Log, Request};
use crate::environment::SEARCH_PATH;
use crate::launch;
use crate::libraries::{self, DRIVER, NVML};
use crate::paths::{is_same_file, own_path, scratch_folder};
use crate::preload::PRELOAD;

/// The loader adds a process's number.
const LOG: &str = "loader";

pub fn check(settings: Settings, program: &OsString, arguments: &[OsString]) -> Result<Findings> {
    let (ours, scratch) = (libraries::folder()?, scratch_folder()?);
    let status = watch(settings, program, arguments, scratch.path())?;
    let logs = read_logs(scratch.path());
    let requests = logs.iter().flat_map(|log| &log.requests);
    let requests = Vec::from_iter(requests.filter(|it| !is_from_troika(it, &ours)));

    let mut findings = Findings::default();
    let driver = ours.join(DRIVER[1]);
    let is_ours = |it: &Request| {
        it.loaded
            .as_ref()
            .is_some_and(|it| is_same_file(it, &driver))
    };
    let users = requests.iter().filter(|it| is_ours(it)).map(|it| &it.by);
    let users = BTreeSet::from_iter(users);
    for user in &users {
        findings.found(format!("{} loaded Troika's {}", user.display(), DRIVER[1]));
    }
    for request in requests.iter().filter(|it| !is_ours(it)) {
        // A program may try several names and paths, and load ours in the end.
        if request.loaded.is_some() || users.is_empty() {
            findings.missing(why_not_ours(request, &ours));
        }
    }
    if scratch.path().join(INITIALIZED).exists() {
        findings.found("it called Troika's cuInit");
    } else if requests.is_empty() {
        findings.missing(why_none(program, &logs));
    } else if !users.is_empty() {
        findings.missing(
            "it never called Troika's cuInit, so it used none of its devices.\n\
             It may have stopped early, or chosen the CPU. TROIKA_LOG=calls shows the calls that it made.",
        );
    }
    if !status.success() {
        findings.note(format!("it ended with {status}"));
    }
    Ok(findings)
}

/// Runs it as `troika run` would, with the loader and our library leaving notes in `folder`.
fn watch(
    settings: Settings,
    program: &OsString,
    arguments: &[OsString],
    folder: &Path,
) -> Result<ExitStatus> {
    let mut command = launch::command(settings, program)?;
    command.env("LD_DEBUG", "libs,files");
    command.env("LD_DEBUG_OUTPUT", folder.join(LOG));
    let status = command.env(DOCTORS_FOLDER, folder).args(arguments).status();
    status.map_err(|cause| launch::failure(program, &cause))
}

fn read_logs(folder: &Path) -> Vec<Log> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let files = BTreeSet::from_iter(entries.map(|entry| entry.path()));
    let logs = (files.iter()).filter(|file| file.file_stem().is_some_and(|stem| stem == LOG));
    let texts = logs.filter_map(|file| fs::read(file).ok());
    Vec::from_iter(texts.map(|text| loader::read(&String::from_utf8_lossy(&text))))
}

/// Our libraries and their child processes open NVIDIA's driver by its path.
fn is_from_troika(request: &Request, ours: &Path) -> bool {
    let command = own_path().unwrap_or_default();
    let files = [ours.join(DRIVER[1]), ours.join(NVML[1]), command];
    request.name.contains('/') && files.iter().any(|it| is_same_file(&request.by, it))
}

fn why_not_ours(request: &Request, ours: &Path) -> String {
    let (name, by) = (&request.name, request.by.display());
    let outcome = match &request.loaded {
        Some(file) => format!("{by} loaded {}, which is not this Troika's", file.display()),
        None => format!("{by} could not load {name}"),
    };
    let ours_was_tried = request.tried.iter().any(|it| it.parent() == Some(ours));
    let preloaded = std::env::var(PRELOAD).unwrap_or_default();
    let way_out = match &request.rpath_of {
        _ if preloaded.split([':', ' ']).any(|it| it == name) => {
            format!("{PRELOAD} names it. Take it out of that variable.")
        }
        _ if name.contains('/') || !DRIVER.contains(&name.as_str()) => {
            format!(
                "It asks for that very file, so no search finds ours. Have it ask for plain `{}`.",
                DRIVER[1]
            )
        }
        Some(file) if request.loaded.is_some() => format!(
            "The RPATH of {0} comes before {SEARCH_PATH}. Run it with {PRELOAD}={1},\n\
             or make that a RUNPATH, by linking {0} with -Wl,--enable-new-dtags.",
            file.display(),
            ours.join(DRIVER[1]).display()
        ),
        _ if ours_was_tried => {
            "The loader tried ours, and refused it. `troika doctor` may show why.".into()
        }
        _ => format!(
            "A wrapper replaced {SEARCH_PATH}, or put another folder before Troika's.\n\
             Have it add to the end of that variable, or move `troika run --` inside it."
        ),
    };
    format!("{outcome}.\n{way_out}")
}

/// No process that we could follow asked for a driver.
fn why_none(program: &OsString, logs: &[Log]) -> String {
    if let Some(obstacle) = executable::obstacle(Path::new(program)) {
        return obstacle;
    }
    let programs = logs.iter().flat_map(|log| &log.programs);
    let names = programs.filter_map(|it| Some(it.file_name()?.to_string_lossy()));
    let names = Vec::from_iter(BTreeSet::from_iter(names)).join(", ");
    format!(
        "no process asked for {}. Those seen were: {}.\n\
         It may have been built without CUDA, or have stopped before it needed a GPU.\n\
         If a wrapper clears the environment (sudo, env -i, ssh, a container), move `troika run --` inside it.\n\
         If one starts a setuid or static program, which cannot be followed, give that to `troika doctor`.",
        DRIVER[1],
        if names.is_empty() { "none" } else { &names }
    )
}
