//! Runs clang for a target.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::child::{Finished, run};
use crate::entry::Key;

/// What clang compiles for, and how.
#[derive(Clone, Debug)]
pub struct Target {
    /// Completes "compiling for ...".
    pub name: String,
    /// All but the files' names. They must choose the processor, and ask for a linked binary.
    pub flags: Vec<String>,
    /// Options of LLVM's own that only save time. They are left out for a clang that has lost one.
    pub tuning: Vec<String>,
    /// These follow the source.
    pub libraries: Vec<String>,
}

pub(crate) struct Clang {
    pub path: PathBuf,
    pub major: u32,
    /// Everything besides the IR that decides the code.
    pub identity: Key,
}

impl Clang {
    /// Compiles a file of LLVM IR, and leaves all its files beside it. The error is clang's log.
    pub fn compile(&self, target: &Target, source: &Path) -> Result<Vec<u8>, String> {
        match self.compile_with(target, &target.tuning, source) {
            Err(log) if log.contains("Unknown command line argument") => {
                self.compile_with(target, &[], source)
            }
            outcome => outcome,
        }
    }

    fn compile_with(
        &self,
        target: &Target,
        tuning: &[String],
        source: &Path,
    ) -> Result<Vec<u8>, String> {
        let binary = source.with_extension("so");
        let mut command = Command::new(&self.path);
        command.args(&target.flags).arg(source);
        command.args(tuning.iter().flat_map(|option| ["-mllvm", option]));
        command.arg("-o").arg(&binary).args(&target.libraries);
        command.env("TMPDIR", source.with_file_name(""));
        let clang = self.path.display();
        let Finished { status, log } =
            run(&mut command).map_err(|error| format!("{clang}: {error}"))?;
        let ending = match status {
            Some(status) if !status.success() => format!("ended with {status}"),
            // With no status to go by, the binary tells: clang removes it when it fails.
            _ => match fs::read(binary) {
                Ok(bytes) => return Ok(bytes),
                Err(_) => "made no file".to_owned(),
            },
        };
        Err(format!("{log}\n{clang} {ending}.").trim_start().to_owned())
    }
}
