//! Moves device memory to the host, at the same addresses, where every device reaches it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLockWriteGuard;

use crate::error::notice;
use crate::machine::Machine;
use crate::memory::Mapping;
use crate::{Error, Result};

const POLL: Duration = Duration::from_micros(100);
const LONGEST_HOLD: Duration = Duration::from_secs(1);
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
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

/// Holds new work back and waits for the old. It lets go now and then, since the old may be
/// waiting for the new, and tells `go_on` how long it has waited.
pub(super) fn stop_all_work(
    machine: &Machine,
    go_on: impl Fn(Duration) -> Result<()>,
) -> Result<RwLockWriteGuard<'_, ()>> {
    let (started, mut hold) = (Instant::now(), 10 * POLL);
    loop {
        if let Some(still) = machine.mappings.stillness.try_write_for(hold)
            && becomes_idle(machine, hold)
        {
            return Ok(still);
        }
        go_on(started.elapsed())?;
        std::thread::sleep(POLL);
        hold = LONGEST_HOLD.min(2 * hold);
    }
}

fn becomes_idle(machine: &Machine, within: Duration) -> bool {
    let deadline = Instant::now() + within;
    loop {
        let contexts = machine.active_contexts();
        let mut streams = contexts.iter().flat_map(|context| context.all_streams());
        // A stream that has faulted runs nothing more.
        if streams.all(|stream| stream.queue.is_idle() != Ok(false)) {
            return true;
        }
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(POLL);
    }
}
