//! Keeps other threads from memory while one thread runs a launch again.

use std::cell::Cell;
use std::time::Duration;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

thread_local! {
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(super) struct Turns(RwLock<()>);

pub(crate) type Turn<'a> = RwLockReadGuard<'a, ()>;

/// While it lives, only its thread gets a turn.
pub(super) struct Alone<'a> {
    _all: RwLockWriteGuard<'a, ()>,
}

impl Turns {
    /// `None` for the thread that is alone. Turns may nest.
    pub fn share(&self) -> Option<Turn<'_>> {
        (!IS_ALONE.get()).then(|| self.0.read_recursive())
    }

    pub fn take_all(&self, patience: Duration) -> Option<Alone<'_>> {
        let all = self.0.try_write_for(patience)?;
        IS_ALONE.set(true);
        Some(Alone { _all: all })
    }
}

impl Drop for Alone<'_> {
    fn drop(&mut self) {
        IS_ALONE.set(false);
    }
}
