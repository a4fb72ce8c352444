//! Compiles every test program with both nvccs into a directory for `TROIKA_TEST_PROGRAMS`.

use std::path::PathBuf;
use std::{env, fs, io};

use troika_tests::{Nvcc, programs};

fn main() -> io::Result<()> {
    let root = env::args_os().nth(1).map(PathBuf::from);
    let root = root.ok_or_else(|| io::Error::other("usage: build-programs DIRECTORY"))?;
    for program in programs::ALL {
        for nvcc in Nvcc::BOTH {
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
