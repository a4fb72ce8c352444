//! Brings the work of all devices to an end, so that memory can move or a kernel can run alone.

use std::time::{Duration, Instant};

use parking_lot::RwLockWriteGuard;

use crate::Result;
use crate::machine::Machine;

const POLL: Duration = Duration::from_micros(100);
const LONGEST_HOLD: Duration = Duration::from_secs(1);
/// A longer wait is explained to the user.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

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
    while !machine.streams_have_drained() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(POLL);
    }
    true
}
