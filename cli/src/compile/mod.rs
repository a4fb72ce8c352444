//! `troika compile`: fills the cache with a file's kernels, so that running them starts no compiler.

mod modules;
mod work;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use troika_backends::{Precompiled, Precompiler, hip};
use troika_core::{Code, Result};

use crate::input::{is_wanted, lacks_kernel};
use crate::options::Options;
use work::Task;

#[derive(Args)]
pub struct Request {
    /// A program, library, object file, fatbin or PTX
    file: PathBuf,

    /// What to compile for: the CPU, or a Radeon of RDNA 2, 3 or 4
    #[arg(long, value_name = "cpu|gfx1100", default_value = "cpu")]
    target: String,

    /// Only the kernels whose names contain this
    #[arg(long, value_name = "TEXT")]
    kernel: Option<String>,

    /// How many kernels to compile at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    #[command(flatten, next_help_heading = "Options of the run to prepare for")]
    options: Options,
}

/// `None` is the CPU.
fn radeon(target: &str) -> Result<Option<hip::Target>> {
    match target {
        "cpu" => Ok(None),
        _ if target.starts_with("gfx") => hip::Target::named(target).map(Some),
        _ => Err(Code::INVALID_VALUE.because(format!(
            "`{target}` is not a target.\nUse --target cpu, or a Radeon's name, such as gfx1100. \
             NVIDIA's GPUs need none: their driver compiles for them."
        ))),
    }
}

/// The status is 1 if the command could start its work, but not do all of it.
pub fn run(request: &Request) -> Result<ExitCode> {
    let radeon = radeon(&request.target)?;
    let settings = request.options.settings()?;
    let (modules, mut problems) = modules::read(&request.file)?;
    let wanted = request.kernel.as_deref();
    let mut tasks = Vec::new();
    for module in modules {
        let kernels = module
            .kernels()
            .filter(|(_, it)| is_wanted(&it.name, wanted));
        tasks.extend(kernels.map(|(id, _)| Task::new(&module, id)));
    }
    if tasks.is_empty() && problems.is_empty() {
        return Err(Code::NOT_FOUND.because(lacks_kernel(&request.file, wanted)));
    }

    let precompiler = match radeon {
        Some(target) => hip::precompiler(target, &settings)?,
        None => Precompiler::new(&settings)?.into(),
    };
    let cores = std::thread::available_parallelism();
    let jobs = request.jobs.or(cores.ok()).map_or(1, NonZeroUsize::get);
    let outcomes = work::compile_all(&precompiler, tasks, jobs);
    let count = |kind| outcomes.iter().filter(|it| **it == Ok(kind)).count();
    let (now, before) = (count(Precompiled::Now), count(Precompiled::Before));
    let summary = format!(
        "Kernels for {}: {now} compiled, {before} already in the cache, {} failed.\n",
        request.target,
        outcomes.len() - now - before
    );

    problems.extend(outcomes.into_iter().filter_map(Result::err));
    problems.extend(precompiler.finish().err());
    // A cause that names no kernel, such as a full disk, is told once.
    problems.dedup();
    for problem in &problems {
        eprintln!("{}", problem.for_terminal());
    }
    crate::print(summary.as_bytes())?;
    Ok(ExitCode::from(u8::from(!problems.is_empty())))
}
