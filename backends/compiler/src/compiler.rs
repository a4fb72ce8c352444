//! From a kernel's IR to its binary: out of the cache, or by clang and then into the cache.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use troika_core::notice;
use troika_topology::parse_size;

use crate::cache::Cache;
use crate::clang::{Clang, Target};
use crate::entry::Key;
use crate::folders::{cache_folder, temporary_folders};
use crate::patience::explaining;
use crate::search::Search;
use crate::workshop::Workshop;

pub const SIZE_VARIABLE: &str = "TROIKA_CACHE_SIZE";
const DEFAULT_SIZE: u64 = 2 << 30;
/// Room for the dry runs of many clangs on many machines.
const ANSWERS_SIZE: u64 = 1 << 20;
/// How clang and its linker report a disk that is full.
const DISK_FULL: [&str; 2] = ["No space left on device", "Disk quota exceeded"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CompileError {
    /// With clang's log.
    #[error("{0}")]
    Clang(String),
    #[error("no folder has room to compile it in ({0})")]
    NoRoom(String),
    /// The back end refused a binary that clang had just made.
    #[error("{0}")]
    Load(String),
}

pub struct Compiler {
    target: Target,
    clang: Clang,
    cache: Option<Cache>,
}

/// One kernel to compile.
pub struct Job<'a> {
    compiler: &'a Compiler,
    kernel: &'a str,
    llvm: &'a str,
    pub key: Key,
}

pub struct Built<T> {
    pub loaded: T,
    /// Whether clang was not needed.
    pub was_cached: bool,
    /// Why the cache did not take it, and what to do about that.
    pub not_kept: Option<String>,
}

impl Compiler {
    /// Looks for clang. The error completes "kernels need clang, and ...".
    pub fn find(target: Target) -> Result<Self, String> {
        Self::new(target, |search| search.find())
    }

    /// With the clang at `path`. `inputs` are files that the flags name, whose contents decide the
    /// code too. The error completes "a program which ...".
    pub fn at(path: &Path, target: Target, inputs: &[PathBuf]) -> Result<Self, String> {
        let mut compiler = Self::new(target, |search| search.probe(path))?;
        for input in inputs {
            let contents = fs::read(input)
                .map_err(|cause| format!("cannot read `{}` ({cause})", input.display()))?;
            compiler.clang.identity = Key::of(&[&compiler.clang.identity.0, &contents]);
        }
        Ok(compiler)
    }

    fn new(
        target: Target,
        find: impl FnOnce(&Search<'_>) -> Result<Clang, String>,
    ) -> Result<Self, String> {
        let home = cache_folder();
        let within = |name| home.as_ref().map(|home| home.join(name));
        let search = Search {
            target: &target,
            answers: within("compilers").map(|folder| Cache::new(folder, ANSWERS_SIZE)),
        };
        Ok(Self {
            clang: find(&search)?,
            cache: within("kernels").map(|folder| Cache::new(folder, size_limit())),
            target,
        })
    }

    /// Its clang's path and major version.
    pub fn clang(&self) -> (&Path, u32) {
        (&self.clang.path, self.clang.major)
    }

    /// `kernel` is a name for messages.
    pub fn job<'a>(&'a self, kernel: &'a str, llvm: &'a str) -> Job<'a> {
        Job {
            compiler: self,
            kernel,
            llvm,
            key: Key::of(&[&self.clang.identity.0, llvm.as_bytes()]),
        }
    }

    /// Whether the cache still has what a job put there.
    pub fn holds(&self, key: Key) -> bool {
        self.cache.as_ref().is_some_and(|cache| cache.holds(key))
    }

    /// What a job put there.
    pub fn cached(&self, key: Key) -> Option<Vec<u8>> {
        self.cache.as_ref()?.get(key)
    }

    /// Keeps a note for processes that have the same compiler, if the cache will take it.
    pub fn note(&self, subject: &str, note: &[u8]) {
        // It only saves time.
        let _ = self.keep(self.note_key(subject), note);
    }

    pub fn noted(&self, subject: &str) -> Option<Vec<u8>> {
        self.cached(self.note_key(subject))
    }

    fn note_key(&self, subject: &str) -> Key {
        Key::of(&[b"note", &self.clang.identity.0, subject.as_bytes()])
    }

    fn keep(&self, key: Key, binary: &[u8]) -> Result<(), String> {
        let way_out = "Set XDG_CACHE_HOME to a folder of your own that has room.";
        let cache = (self.cache.as_ref())
            .ok_or_else(|| format!("there is no cache, since HOME is not set.\n{way_out}"))?;
        cache.put(key, binary).map_err(|cause| match cause.kind() {
            ErrorKind::FileTooLarge => format!(
                "the cache may hold only {} bytes.\nRaise {SIZE_VARIABLE}.",
                cache.limit
            ),
            _ => format!(
                "`{}` cannot be written: {cause}.\n{way_out}",
                cache.entries.display()
            ),
        })
    }
}

fn size_limit() -> u64 {
    let given = std::env::var_os(SIZE_VARIABLE).filter(|text| !text.is_empty());
    let size = given.map_or(Ok(DEFAULT_SIZE), |text| parse_size(&text.to_string_lossy()));
    size.unwrap_or_else(|cause| {
        let default = DEFAULT_SIZE >> 30;
        notice(&format!(
            "{SIZE_VARIABLE}: {cause}\nThe cache is held to its default of {default}GiB."
        ));
        DEFAULT_SIZE
    })
}

impl Job<'_> {
    /// Gives the binary to `load`. One from the cache that does not load is compiled again.
    pub fn run<T>(
        &self,
        load: impl Fn(&[u8]) -> Result<T, String>,
    ) -> Result<Built<T>, CompileError> {
        let Compiler { cache, target, .. } = self.compiler;
        let cached = cache.as_ref().and_then(|cache| cache.get(self.key));
        if let Some(loaded) = cached.and_then(|binary| load(&binary).ok()) {
            return Ok(Built {
                loaded,
                was_cached: true,
                not_kept: None,
            });
        }
        let binary = explaining(self.kernel, &target.name, || self.compile())?;
        Ok(Built {
            loaded: load(&binary).map_err(CompileError::Load)?,
            was_cached: false,
            not_kept: self.compiler.keep(self.key, &binary).err(),
        })
    }

    /// Works in the cache, or failing that in a temporary folder, or in memory.
    fn compile(&self) -> Result<Vec<u8>, CompileError> {
        let in_cache = self.compiler.cache.iter().map(Cache::workshop);
        let elsewhere = temporary_folders();
        let mut causes = Vec::new();
        for workshop in in_cache.chain(elsewhere.iter().map(|it| Workshop::within(it))) {
            match workshop.and_then(|workshop| self.compile_in(&workshop)) {
                Ok(outcome) => return outcome.map_err(CompileError::Clang),
                Err(cause) => causes.push(cause.to_string()),
            }
        }
        causes.dedup();
        Err(CompileError::NoRoom(causes.join("; ")))
    }

    /// The outer error is the folder's fault, and the inner one is not.
    fn compile_in(&self, workshop: &Workshop) -> io::Result<Result<Vec<u8>, String>> {
        let source = workshop.file("kernel.ll");
        fs::write(&source, self.llvm)?;
        match self.compiler.clang.compile(&self.compiler.target, &source) {
            Err(log) if DISK_FULL.iter().any(|words| log.contains(words)) => {
                Err(ErrorKind::StorageFull.into())
            }
            // The cache was deleted meanwhile.
            Err(_) if !source.exists() => Err(ErrorKind::NotFound.into()),
            outcome => Ok(outcome),
        }
    }
}
