//! Moves device memory to the host, at the same addresses, where every device reaches it.

use std::sync::Arc;

use super::stillness::{PATIENCE, stop_all_work};
use crate::error::notice;
use crate::machine::Machine;
use crate::memory::Mapping;
use crate::{Error, Result};

/// A smaller move is unlikely to be what makes a program slow.
const WORTH_A_NOTICE: u64 = 64 << 20;

/// Only idle memory can be remapped, so this waits for all work.
pub(super) fn move_to_host(machine: &Machine, name: &str, mappings: &[Arc<Mapping>]) -> Result<()> {
    if mappings.is_empty() {
        return Ok(());
    }
    let _still = stop_all_work(machine, |waited| {
        if waited > PATIENCE {
            notice(&format!(
                "`{name}` is waiting for all earlier work, so that peer memory can move to the host.\n\
                 If that work is waiting for the program, launch the kernel once before it, or use --link direct."
            ));
        }
        Ok(())
    })?;
    let segments = mappings.iter().map(|mapping| &mapping.segment);
    for segment in segments.clone() {
        match segment.move_to_host() {
            Err(cause) if segment.is_lost() => return Err(fail_all(machine, name, &cause)),
            moved => moved?,
        }
    }
    if segments.map(|segment| segment.bytes).sum::<u64>() >= WORTH_A_NOTICE {
        notice(&format!(
            "`{name}` may share memory with a peer over a staged link, so that memory has moved to the host.\n\
             Kernels will be slower on it. To avoid that, use peer copies and leave peer access off."
        ));
    }
    Ok(())
}

/// Any context may go on to use the memory, if only in a copy.
fn fail_all(machine: &Machine, name: &str, cause: &Error) -> Error {
    let error = cause.code.because(format!(
        "memory that `{name}` shares with a peer was lost on its way to the host ({cause}).\n\
         Free some of the host's memory, or use peer copies and leave peer access off."
    ));
    for context in machine.active_contexts() {
        context.fail(error.clone());
    }
    error
}
