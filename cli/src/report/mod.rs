//! `troika report`.

mod page;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueHint};
use troika_core::{Code, Report, Result};

use crate::paths::is_same_file;

#[derive(Args)]
pub struct Request {
    /// What `troika run --report` wrote
    #[arg(value_name = "FILE.json", value_hint = ValueHint::FilePath)]
    file: PathBuf,

    /// Write one self-contained page instead of the summary: the timeline, the
    /// kernels, the traffic, and which device holds which part of each buffer
    #[arg(long, value_name = "FILE.html", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
}

pub fn run(request: &Request) -> Result<ExitCode> {
    let report = Report::read(&request.file)?;
    let Some(html) = &request.html else {
        return crate::print(report.summary().as_bytes());
    };
    write_page(&report, &request.file, html)?;
    Ok(ExitCode::SUCCESS)
}

fn write_page(report: &Report, input: &Path, output: &Path) -> Result<()> {
    if is_same_file(output, input) {
        return Err(Code::INVALID_VALUE.because(format!(
            "`{}` is the report itself, which the page would replace.\nGive --html another name.",
            output.display()
        )));
    }
    let name = input.file_name().unwrap_or_default().to_string_lossy();
    fs::write(output, page::render(&name, report)?).map_err(|cause| {
        Code::OPERATING_SYSTEM.because(format!(
            "cannot write the page to `{}`: {cause}.\nGive --html a file in a folder that you can write.",
            output.display()
        ))
    })
}
