//! Starts a user's program on our library.

use std::ffi::OsStr;
use std::io;
use std::process::Command;

use troika_core::{Code, Error, Result, Settings};

use crate::environment;

pub fn command(settings: Settings, program: &OsStr) -> Result<Command> {
    let settings = troika_backends::visible::for_program(settings);
    let variables = environment::variables(&settings)?;
    crate::cached::warn_of_stand_in("Ranks on other machines will not find them.");
    let mut command = Command::new(program);
    if !settings.outputs().is_empty() {
        command.envs([settings.outputs().start_run()?]);
    }
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Ok(command)
}

pub fn failure(program: &OsStr, cause: &io::Error) -> Error {
    Code::OPERATING_SYSTEM.because(format!(
        "cannot run `{}`: {cause}.\nA program in this folder is named as ./PROGRAM, and must be executable.",
        program.display()
    ))
}
