//! A queue's waits for, and writes of, words of memory.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use troika_core::backend::{WordAction, WordOperation};

use crate::progress::Health;

/// Nothing tells us of a store, so a wait polls: eagerly for this long, then with naps this long.
const PATIENCE: Duration = Duration::from_micros(100);

/// A wait ends early if the context has a fault.
///
/// # Safety
///
/// The word must be aligned, and mapped until this returns.
pub(crate) unsafe fn operate(operation: &WordOperation, health: &Health) {
    let WordOperation {
        address,
        bytes,
        value,
        action,
    } = *operation;
    // SAFETY: the caller's promise; each is called only for a word of its width.
    let narrow = || unsafe { AtomicU32::from_ptr(address as *mut _) };
    // SAFETY: likewise.
    let wide = || unsafe { AtomicU64::from_ptr(address as *mut _) };
    let read = || match bytes {
        4 => narrow().load(SeqCst).into(),
        _ => wide().load(SeqCst),
    };
    match action {
        WordAction::Write if bytes == 4 => narrow().store(value as u32, SeqCst),
        WordAction::Write => wide().store(value, SeqCst),
        WordAction::WaitUntil(comparison) => {
            let start = Instant::now();
            while !comparison.holds(read(), value, bytes) && health.check().is_ok() {
                match start.elapsed() < PATIENCE {
                    true => std::thread::yield_now(),
                    false => std::thread::sleep(PATIENCE),
                }
            }
        }
    }
}
