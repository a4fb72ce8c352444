//! Finds clang, and learns what decides the code that it makes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::Command;

use crate::cache::Cache;
use crate::child::{Finished, run};
use crate::clang::{Clang, Target};
use crate::entry::Key;
use crate::programs::{chosen_clang, numbered, on_path, unpacked};

const OLDEST_VERSION: u32 = 19;

pub(crate) struct Search<'a> {
    pub target: &'a Target,
    /// What clang has answered before, since starting it takes longer than loading a cached kernel.
    pub answers: Option<Cache>,
}

impl Search<'_> {
    /// The error completes "kernels need clang, and ...".
    pub fn find(&self) -> Result<Clang, String> {
        if let Some(path) = chosen_clang() {
            return self.probe(&path).map_err(|cause| {
                format!("TROIKA_CLANG names `{}`, which {cause}", path.display())
            });
        }
        let numbered = (numbered("clang").into_iter())
            .filter(|(major, _)| *major >= OLDEST_VERSION)
            .find_map(|(_, path)| self.probe(&path).ok());
        let plain = on_path("clang").and_then(|path| self.probe(&path).ok());
        let newest = (plain.into_iter().chain(numbered)).max_by_key(|clang| clang.major);
        newest
            .or_else(|| self.probe(&unpacked("clang", "clang")?).ok())
            .ok_or_else(|| "there is none on PATH".to_owned())
    }

    /// The error completes "a program which ...".
    pub fn probe(&self, path: &Path) -> Result<Clang, String> {
        // The program may change its directory before it next needs clang.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let log = self.dry_run(&path)?;
        let (version, major) = version_in(&log).ok_or("is not clang")?;
        if major < OLDEST_VERSION {
            return Err(format!("is version {major}"));
        }
        let words: Vec<&str> = log.split_whitespace().collect();
        let is_target =
            |pair: &&[&str]| pair[0].starts_with("\"-target-") || pair[0] == "\"-triple\"";
        let processor: String = words.windows(2).filter(is_target).map(|it| it[1]).collect();
        let configuration: Vec<u8> = (log.lines())
            .filter_map(|line| fs::read(line.strip_prefix("Configuration file: ")?).ok())
            .flatten()
            .collect();
        let flags = format!("{:?}", self.target);
        let parts = [version, &processor, &flags].map(str::as_bytes);
        Ok(Clang {
            path,
            major,
            identity: Key::of(&[&parts[..], &[&configuration]].concat()),
        })
    }

    /// A dry run prints the version, and what a flag for the host's own processor stands for.
    fn dry_run(&self, path: &Path) -> Result<String, String> {
        let memory = self.answers.as_ref().zip(question(path, self.target));
        if let Some(log) = memory.and_then(|(answers, key)| answers.get(key)) {
            return Ok(String::from_utf8_lossy(&log).into_owned());
        }
        let mut command = Command::new(path);
        command.args(&self.target.flags);
        let Finished { status, log } = run(command.args(["-###", "-c", "-x", "ir", "-"]))
            .map_err(|error| format!("cannot be run ({error})"))?;
        if let Some((answers, key)) = memory.filter(|_| status.is_some_and(|it| it.success())) {
            // It only saves time.
            let _ = answers.put(key, log.as_bytes());
        }
        Ok(log)
    }
}

/// The line that gives the version, and its first number.
fn version_in(log: &str) -> Option<(&str, u32)> {
    log.lines().find_map(|line| {
        let (_, version) = line.split_once("clang version ")?;
        Some((line, version.split('.').next()?.parse().ok()?))
    })
}

/// What a dry run depends on. `None` for a script or another wrapper, which may run any clang.
fn question(path: &Path, target: &Target) -> Option<Key> {
    let real = path.canonicalize().ok()?;
    let (file, mut magic) = (File::open(&real).ok()?, [0; 4]);
    file.read_exact_at(&mut magic, 0).ok()?;
    if magic != *b"\x7fELF" || !real.file_name()?.to_str()?.starts_with("clang") {
        return None;
    }
    let file = file.metadata().ok()?;
    let stamp = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    let text = format!("{path:?} {real:?} {stamp:?} {:?}", target.flags);
    Some(Key::of(&[text.as_bytes(), host_processor()?.as_bytes()]))
}

/// The model and features of the first core. Machines that share a home folder can differ in them.
fn host_processor() -> Option<String> {
    let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines();
    let is_speed = |line: &str| ["mhz", "bogomips"].iter().any(|word| line.contains(word));
    let first: String = (lines.map_while(Result::ok))
        .take_while(|line| !line.is_empty())
        .map(|line| line.to_lowercase())
        .filter(|line| !is_speed(line))
        .collect();
    (first.contains("flags") || first.contains("features")).then_some(first)
}
