//! Finds clang, and runs it in a child process.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::EngineError;

const OLDEST_VERSION: u32 = 19;
const HOST_CPU: &str = if cfg!(target_arch = "x86_64") {
    "-march=native"
} else {
    "-mcpu=native"
};
/// The IR is vectorised already, and PTX is unrolled already.
const FLAGS: [&str; 10] = [
    HOST_CPU,
    "-O2",
    "-fno-vectorize",
    "-fno-slp-vectorize",
    "-fno-unroll-loops",
    "-fPIC",
    "-shared",
    "-nostartfiles",
    "-Wno-override-module",
    "-Wl,-z,defs",
];

#[derive(Clone, Debug)]
pub(super) struct Clang {
    path: PathBuf,
    major: u32,
    /// Everything besides the IR that decides the code: version, host CPU and flags.
    pub identity: String,
}

impl Clang {
    /// The process's clang, looked for once.
    pub fn get(troika_folder: Option<&Path>) -> Result<&'static Self, EngineError> {
        static FOUND: OnceLock<Result<Clang, String>> = OnceLock::new();
        let found = FOUND.get_or_init(|| {
            let chosen = std::env::var_os("TROIKA_CLANG").filter(|path| !path.is_empty());
            let folders: Vec<_> =
                std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
            Self::find(
                chosen,
                &folders,
                troika_folder.map(|folder| folder.join("tools/clang/bin/clang")),
            )
        });
        found.as_ref().map_err(|cause| EngineError::NoCompiler {
            cause: cause.clone(),
        })
    }

    fn find(
        chosen: Option<OsString>,
        folders: &[PathBuf],
        unpacked: Option<PathBuf>,
    ) -> Result<Self, String> {
        let on_path = |name: &Path| {
            folders
                .iter()
                .map(|folder| folder.join(name))
                .find(|path| is_executable(path))
        };
        if let Some(chosen) = chosen.map(PathBuf::from) {
            let is_bare = chosen.components().count() == 1;
            let path = on_path(&chosen).filter(|_| is_bare).unwrap_or(chosen);
            return Self::probe(&path).map_err(|cause| {
                format!("TROIKA_CLANG names `{}`, which {cause}", path.display())
            });
        }
        let entries = folders
            .iter()
            .filter_map(|folder| folder.read_dir().ok())
            .flatten()
            .flatten();
        let mut numbered: Vec<(u32, PathBuf)> = entries
            .filter_map(|entry| {
                Some((
                    entry
                        .file_name()
                        .to_str()?
                        .strip_prefix("clang-")?
                        .parse()
                        .ok()?,
                    entry.path(),
                ))
            })
            .filter(|(major, _)| *major >= OLDEST_VERSION)
            .collect();
        numbered.sort_by_key(|(major, _)| std::cmp::Reverse(*major));
        let numbered = numbered.iter().find_map(|(_, path)| Self::probe(path).ok());
        let plain = on_path(Path::new("clang")).and_then(|path| Self::probe(&path).ok());
        let newest = plain
            .into_iter()
            .chain(numbered)
            .max_by_key(|clang| clang.major);
        newest
            .or_else(|| Self::probe(&unpacked?).ok())
            .ok_or_else(|| "there is none on PATH".to_owned())
    }

    /// The error completes "a program which ...".
    fn probe(path: &Path) -> Result<Self, String> {
        // A dry run prints the version, and what the flag for the host's CPU stands for.
        let (_, log) = run(
            path,
            &[HOST_CPU, "-###", "-c", "-x", "ir", "-"].map(OsString::from),
        )
        .map_err(|error| format!("cannot be run ({error})"))?;
        let version = log
            .lines()
            .find(|line| line.contains("clang version "))
            .unwrap_or_default();
        let number = version
            .split("clang version ")
            .nth(1)
            .and_then(|rest| rest.split('.').next());
        let major = number
            .and_then(|number| number.parse().ok())
            .ok_or("is not clang")?;
        if major < OLDEST_VERSION {
            return Err(format!("is version {major}"));
        }
        let words: Vec<&str> = log.split_whitespace().collect();
        let is_target =
            |pair: &&[&str]| pair[0].starts_with("\"-target-") || pair[0] == "\"-triple\"";
        let target: String = words
            .windows(2)
            .filter(is_target)
            .map(|pair| pair[1])
            .collect();
        Ok(Self {
            path: path.to_owned(),
            major,
            identity: format!("{version}\n{target}\n{FLAGS:?}\n"),
        })
    }

    /// Compiles a file of LLVM IR to a shared library. The error is clang's log.
    pub fn compile(&self, source: &Path, library: &Path) -> Result<(), String> {
        let files = [source.into(), "-o".into(), library.into(), "-lm".into()];
        let arguments: Vec<OsString> = FLAGS.iter().map(OsString::from).chain(files).collect();
        match run(&self.path, &arguments) {
            // With no status to go by, the library tells: clang removes it when it fails.
            Ok((Some(true) | None, _)) if library.exists() => Ok(()),
            Ok((_, log)) => Err(log.trim_end().to_owned()),
            Err(error) => Err(format!("{}: {error}", self.path.display())),
        }
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn ignores_children() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGCHLD, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Returns whether the program succeeded, and its standard error. The first is `None` if the host
/// program took the child's status, by ignoring SIGCHLD or by reaping in a handler.
fn run(program: &Path, arguments: &[OsString]) -> io::Result<(Option<bool>, String)> {
    if !is_executable(program) {
        return Err(io::Error::other("no such executable file"));
    }
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_remove("LD_PRELOAD")
        .env_remove("LD_AUDIT");
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    if ignores_children() {
        // The child would inherit that, and could not wait for its linker.
        let restore = || {
            // SAFETY: it changes the signal's action in the child alone.
            unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: `signal` is async-signal-safe, so it may be called between fork and exec.
        unsafe { command.pre_exec(restore) };
    }
    let mut child = command.spawn()?;
    let mut log = Vec::new();
    let read = child
        .stderr
        .take()
        .map_or(Ok(0), |mut pipe| pipe.read_to_end(&mut log));
    let success = child.wait().ok().map(|status| status.success());
    read.map(|_| (success, String::from_utf8_lossy(&log).into_owned()))
}
