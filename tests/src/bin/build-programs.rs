//! Compiles every test program with both nvccs into a directory for `TROIKA_TEST_PROGRAMS`.

use std::path::PathBuf;
use std::{env, fs, io};

use troika_tests::{Nvcc, programs};

fn main() -> io::Result<()> {
    let root = env::args_os().nth(1).map(PathBuf::from);
    let root = root.ok_or_else(|| io::Error::other("usage: build-programs DIRECTORY"))?;
    for program in programs::ALL {
        let is_too_old = |nvcc: &Nvcc| {
            matches!(nvcc, Nvcc::V12)
                && programs::ONLY_CUDA_13
                    .iter()
                    .any(|only| only.name == program.name)
        };
        for nvcc in Nvcc::BOTH.into_iter().filter(|nvcc| !is_too_old(nvcc)) {
            let build = program
                .build(nvcc)
                .ok_or_else(|| io::Error::other("both nvccs are needed"))?;
            let directory = root.join(program.label(nvcc));
            fs::create_dir_all(&directory)?;
            for entry in fs::read_dir(build.executable.with_file_name(""))? {
                let entry = entry?;
                if entry.file_type()?.is_file() {
                    fs::copy(entry.path(), directory.join(entry.file_name()))?;
                }
            }
        }
    }
    Ok(())
}
