//! Compiles test programs with real nvcc, into a cache keyed by content.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs};

use crate::product::{repository, target_directory};
use crate::{run, skip};

/// A major release of nvcc.
#[derive(Clone, Copy, Debug)]
pub enum Nvcc {
    V12 = 12,
    V13 = 13,
}

impl Nvcc {
    pub const BOTH: [Self; 2] = [Self::V13, Self::V12];
}

/// A source file and the flags, beyond the defaults, that it is compiled with.
#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    pub(crate) source: &'static str,
    pub(crate) flags: &'static [&'static str],
}

/// A compiled program, alone in its directory with any library that it needs.
pub struct Build {
    pub executable: PathBuf,
}

impl Program {
    /// The name of this program's directory, in the cache and among prebuilt programs.
    pub fn label(&self, nvcc: Nvcc) -> String {
        format!("{}-{}", self.name, nvcc as u32)
    }

    /// Whether it is plain C++, whose kernels are PTX in strings.
    pub fn uses_only_the_driver(&self) -> bool {
        self.source.ends_with(".cpp")
    }

    /// The program as each available nvcc builds it.
    pub fn builds(&self) -> impl Iterator<Item = Build> {
        Nvcc::BOTH.into_iter().filter_map(|nvcc| self.build(nvcc))
    }

    /// `None`, with a notice that the test is skipped, if that nvcc is not configured.
    pub fn build(&self, nvcc: Nvcc) -> Option<Build> {
        let directory = match env::var_os("TROIKA_TEST_PROGRAMS") {
            Some(prebuilt) => Path::new(&prebuilt).join(self.label(nvcc)),
            None => {
                let variable = format!("TROIKA_TEST_NVCC{}", nvcc as u32);
                let Some(compiler) = env::var_os(&variable) else {
                    skip(&format!("{variable} is not set"));
                    return None;
                };
                self.cached(nvcc, Path::new(&compiler))
            }
        };
        Some(Build {
            executable: directory.join(self.name),
        })
    }

    /// Tests that want the same program wait for one compile.
    fn cached(&self, nvcc: Nvcc, compiler: &Path) -> PathBuf {
        static BUILDS: Mutex<BTreeMap<String, Arc<OnceLock<PathBuf>>>> =
            Mutex::new(BTreeMap::new());
        let slot = BUILDS
            .lock()
            .unwrap()
            .entry(self.label(nvcc))
            .or_default()
            .clone();
        slot.get_or_init(|| {
            let cache = target_directory().join("test-programs");
            let directory = cache.join(format!("{}-{:016x}", self.label(nvcc), self.key(compiler)));
            if !directory.exists() {
                fs::create_dir_all(&cache).expect("creating the cache");
                let scratch = tempfile::tempdir_in(&cache).expect("a scratch directory");
                self.compile(nvcc, compiler, scratch.path());
                // Another process may have got there first.
                if let Err(error) = fs::rename(scratch.path(), &directory) {
                    assert!(directory.exists(), "{}: {error}", directory.display());
                }
            }
            directory
        })
        .clone()
    }

    fn key(&self, compiler: &Path) -> u64 {
        let mut hasher = DefaultHasher::new();
        let version = run(Command::new(compiler).arg("--version"))
            .expect_exit(0)
            .stdout;
        (version, self.flags).hash(&mut hasher);
        // Further sources are among the flags.
        let others = self.flags.iter().filter(|flag| flag.ends_with(".cu"));
        for source in [&self.source].into_iter().chain(others) {
            let file = repository().join(source);
            hash_with_includes(&file, &mut BTreeSet::new(), &mut hasher);
        }
        hasher.finish()
    }

    fn compile(&self, nvcc: Nvcc, compiler: &Path, directory: &Path) {
        let mut command = Command::new(compiler);
        command.arg(repository().join(self.source)).args(self.flags);
        command.arg("-o").arg(directory.join(self.name));
        if self.flags.contains(&"--cudart=shared") {
            copy_shared_runtime(nvcc, compiler, directory);
            command
                .arg("-L")
                .arg(directory)
                .arg("-Xlinker=-rpath=$ORIGIN");
        }
        run(&mut command).expect_exit(0);
    }
}

fn hash_with_includes(file: &Path, seen: &mut BTreeSet<PathBuf>, hasher: &mut DefaultHasher) {
    let file = file
        .canonicalize()
        .unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    if !seen.insert(file.clone()) {
        return;
    }
    let text = fs::read_to_string(&file).expect("reading a source file");
    text.hash(hasher);
    for line in text.lines() {
        if let Some(include) = line
            .strip_prefix("#include \"")
            .and_then(|rest| rest.split('"').next())
        {
            hash_with_includes(&file.with_file_name(include), seen, hasher);
        }
    }
}

/// Puts cudart beside the program, with the unversioned link that some installs lack.
fn copy_shared_runtime(nvcc: Nvcc, compiler: &Path, directory: &Path) {
    let name = format!("libcudart.so.{}", nvcc as u32);
    let compiler = compiler.canonicalize().expect("nvcc's real path");
    let runtime = ["../lib64", "../lib", "../lib/x86_64-linux-gnu"]
        .map(|libraries| compiler.with_file_name(libraries).join(&name))
        .into_iter()
        .find(|path| path.exists())
        .unwrap_or_else(|| panic!("no {name} near {}", compiler.display()));
    fs::copy(runtime, directory.join(&name)).expect("copying cudart");
    std::os::unix::fs::symlink(&name, directory.join("libcudart.so")).expect("linking cudart");
}
