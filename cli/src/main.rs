//! The `troika` command.

#![deny(unsafe_code)]

mod blas;
mod cached;
mod compile;
mod demo;
mod devices;
mod doctor;
mod environment;
mod explain;
mod export;
mod frameworks;
mod input;
mod launch;
mod libraries;
mod manual;
mod measure;
mod options;
mod paths;
mod preload;
mod report;
mod table;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use troika_core::{Code, Error, Result, Settings};

use crate::options::Options;

/// The statuses that a shell gives for bad usage, and for a program that it cannot run or find.
const USAGE: u8 = 2;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Runs unmodified CUDA programs on several devices, or splits them across all.
#[derive(Parser)]
#[command(name = "troika", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a CUDA program. The exit status, signals and standard streams are its own
    Run {
        #[command(flatten)]
        options: Options,
        program: OsString,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// List the devices, and the link between each pair
    Devices {
        #[command(flatten)]
        options: Options,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show what each kernel accesses, and how it would be split or what prevents that
    Explain {
        /// A program, library, object file, fatbin, cubin or PTX
        file: PathBuf,
        /// Only the kernels whose names contain this
        #[arg(long, value_name = "TEXT")]
        kernel: Option<String>,
    },
    /// Show a stored report, as a summary or as a page for a browser
    Report(report::Request),
    /// Compile every kernel of a file into the cache, so that running it starts no compiler
    Compile(compile::Request),
    /// Show what is installed, what is missing, and how to fix it
    Doctor(doctor::Request),
    /// Print the variables that `run` would set, for a shell, a container or a batch job
    Env(export::Request),
    /// Run a built-in program on one device and then merged. It needs no CUDA toolkit
    Demo(Options),
    /// Print a shell's completions for this command
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// The program that `demo` runs
    #[command(hide = true)]
    DemoProgram {
        #[arg(value_parser = clap::value_parser!(u32).range(1..=demo::program::MOST_BLOCKS.into()))]
        blocks: Option<u32>,
    },
    /// The library's child process, which tests direct links
    #[command(hide = true)]
    Probe { request: String },
    /// NVML's child process, which lists the devices
    #[command(hide = true)]
    Inventory,
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run {
            options,
            program,
            args,
        } => run(&options, &program, &args),
        Command::Devices { options, json } => (options.settings())
            .and_then(|settings| devices::describe(&settings, json))
            .and_then(|text| print(text.as_bytes())),
        Command::Explain { file, kernel } => {
            explain::describe(&file, kernel.as_deref()).and_then(|text| print(text.as_bytes()))
        }
        Command::Report(request) => report::run(&request),
        Command::Compile(request) => compile::run(&request),
        Command::Doctor(request) => doctor::run(request),
        Command::Env(request) => export::run(&request),
        Command::Demo(options) => demo::run(&options),
        Command::Completions { shell } => print(&manual::completions(&Cli::command(), shell)),
        Command::Man => print(&manual::page(&Cli::command())),
        Command::DemoProgram { blocks } => {
            demo::program::run(blocks).and_then(|text| print(text.as_bytes()))
        }
        Command::Probe { request } => Settings::from_variables(std::env::var_os)
            .and_then(|settings| troika_backends::serve_probe(&settings, &request))
            .map(|()| ExitCode::SUCCESS),
        Command::Inventory => Settings::from_variables(std::env::var_os)
            .and_then(|settings| troika_backends::inventory::serve(&settings))
            .and_then(|text| print(text.as_bytes())),
    };
    outcome.unwrap_or_else(|error| fail(&error, USAGE))
}

/// Returns only if the program could not be started: it replaces this process.
fn run(options: &Options, program: &OsString, args: &[OsString]) -> Result<ExitCode> {
    let cause = launch::command(options.settings()?, program)?
        .args(args)
        .exec();
    let status = if cause.kind() == ErrorKind::NotFound {
        NOT_FOUND
    } else {
        CANNOT_RUN
    };
    Ok(fail(&launch::failure(program, &cause), status))
}

fn print(text: &[u8]) -> Result<ExitCode> {
    match std::io::stdout().write_all(text) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Code::OPERATING_SYSTEM.because(format!("cannot print: {cause}.")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn fail(error: &Error, status: u8) -> ExitCode {
    eprintln!("{}", error.for_terminal());
    ExitCode::from(status)
}
