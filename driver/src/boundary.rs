//! The last step of every call: errors become codes, and panics stop.

use std::panic::{AssertUnwindSafe, catch_unwind};

use troika_core::{Code, Error, Result, notice};

pub(crate) fn guard(call: impl FnOnce() -> Result<()>) -> u32 {
    let _modes = crate::floats::DefaultModes::enter();
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => report(&error),
        // The panic hook has printed it.
        Err(_) => Code::UNKNOWN.0,
    }
}

/// Prints an error's message, the first time that it occurs, and gives its code.
#[cold]
pub(crate) fn report(error: &Error) -> u32 {
    if let Some(message) = &error.message {
        notice(message);
    }
    error.code.0
}
