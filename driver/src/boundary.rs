//! The last step of every call: errors become codes, and panics stop.

use std::collections::BTreeSet;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use troika_core::{Code, Error, Result};

pub(crate) fn guard(call: impl FnOnce() -> Result<()>) -> u32 {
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
    static PRINTED: Mutex<BTreeSet<Arc<str>>> = Mutex::new(BTreeSet::new());
    if let Some(message) = &error.message
        && PRINTED.lock().insert(Arc::clone(message))
    {
        // A closed stderr is the program's choice.
        let _ = writeln!(std::io::stderr(), "{}", error.for_terminal());
    }
    error.code.0
}
