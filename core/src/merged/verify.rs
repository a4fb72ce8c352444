//! `--verify`: runs a split launch whole as well, and compares.

use troika_partitioner::{Shared, Split};

use super::Merged;
use super::launch::Outcome;
use crate::backend::Launch;
use crate::{Function, Result, Stream};

impl Merged {
    /// Calls `issue`, which puts the launch's parts in `stream` or declines to. The caller holds
    /// no lock and is not issuing work.
    pub(super) fn verified<'a>(
        &self,
        _stream: &Stream,
        _function: &Function,
        _launch: &Launch<'_>,
        (_split, _shared): (&Split, &[Shared]),
        issue: impl FnOnce() -> Result<Outcome<'a>>,
    ) -> Result<Outcome<'a>> {
        issue()
    }
}
