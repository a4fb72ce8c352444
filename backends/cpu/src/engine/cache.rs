//! Compiled kernels on disk.
//!
//! A library is built in a folder of its own and then renamed to the hash of what it was made from,
//! so other processes see all of it or none. Two that race only do the same work twice.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use libloading::Library;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use troika_ptx::lower::cpu::abi::{ENTRY, Entry};

use super::EngineError;
use super::clang::Clang;

/// A loaded kernel.
pub(super) struct Code {
    pub entry: Entry,
    _library: Library,
}

impl Code {
    pub fn of(kernel: &str, llvm: &str) -> Result<Self, EngineError> {
        /// Devices ask for the same kernel at the same moment; one compiles it and the others wait.
        static COMPILING: [Mutex<()>; 256] = [const { Mutex::new(()) }; 256];

        let home = troika_folder();
        let clang = Clang::get(home.as_deref())?;
        let hash = Sha256::new()
            .chain_update(&clang.identity)
            .chain_update(llvm)
            .finalize();
        let build = Build {
            clang,
            kernel,
            llvm,
            file_name: format!("{hash:x}.so"),
        };
        let _turn = COMPILING[usize::from(hash[0])].lock();
        match home.map(|home| build.in_cache(&home.join("kernels"))) {
            None | Some(Err(EngineError::Load { .. })) => {
                build.in_cache(build.check(tempfile::tempdir())?.path())
            }
            Some(result) => result,
        }
    }

    fn open(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the library was compiled from our own IR. It has no initialisers, and it defines
        // `ENTRY` with the type `Entry`.
        unsafe {
            let library = Library::new(path)?;
            Ok(Self {
                entry: *library.get(ENTRY.as_bytes())?,
                _library: library,
            })
        }
    }
}

/// The XDG specification says to ignore a relative path.
fn troika_folder() -> Option<PathBuf> {
    let absolute = |variable| {
        std::env::var_os(variable)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    Some(
        absolute("XDG_CACHE_HOME")
            .or_else(|| Some(absolute("HOME")?.join(".cache")))?
            .join("troika"),
    )
}

struct Build<'a> {
    clang: &'a Clang,
    kernel: &'a str,
    llvm: &'a str,
    file_name: String,
}

impl Build<'_> {
    fn check<T>(&self, result: Result<T, impl ToString>) -> Result<T, EngineError> {
        result.map_err(|cause| EngineError::Load {
            kernel: self.kernel.to_owned(),
            cause: cause.to_string(),
        })
    }

    /// An entry that will not load is built again.
    fn in_cache(&self, cache: &Path) -> Result<Code, EngineError> {
        let entry = cache.join(&self.file_name);
        if let Ok(code) = Code::open(&entry) {
            return Ok(code);
        }
        self.check(fs::create_dir_all(cache))?;
        let workshop = self.check(tempfile::tempdir_in(cache))?;
        let (source, library) = (
            workshop.path().join("kernel.ll"),
            workshop.path().join("kernel.so"),
        );
        self.check(fs::write(&source, self.llvm))?;
        self.clang
            .compile(&source, &library)
            .map_err(|log| EngineError::Compile {
                kernel: self.kernel.to_owned(),
                log,
            })?;
        // Flushed first, or a power cut could leave a short file under the final name.
        self.check(File::open(&library).and_then(|file| file.sync_all()))?;
        self.check(fs::rename(&library, &entry))?;
        self.check(Code::open(&entry))
    }
}
