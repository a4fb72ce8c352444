//! Tells a context of a fault on a device that its copies passed through.
//!
//! A device that has faulted skips its half of a copy, and still lets the other
//! half run, which would then deliver whatever the staging buffer held.

use std::sync::{Arc, Weak};

use troika_partitioner::StreamId;

use crate::{Context, Result, Stream};

/// The other contexts in which each stream has copies that nobody has seen finish.
pub(crate) type Helpers = Vec<(StreamId, Weak<Context>)>;

impl Stream {
    pub(super) fn rely_on(&self, helper: &Arc<Context>) {
        let mut helpers = self.context.helpers.lock();
        let is_listed = |(stream, known): &(StreamId, Weak<Context>)| {
            *stream == self.id && known.as_ptr() == Arc::as_ptr(helper)
        };
        if !helpers.iter().any(is_listed) {
            helpers.push((self.id, Arc::downgrade(helper)));
        }
    }
}

impl Context {
    /// Called when work on its own device has ended. That may have used what a faulted device left.
    pub(crate) fn check_all_devices(&self) -> Result<()> {
        self.check()?;
        self.check_helpers(|_| false)?;
        self.merged().map_or(Ok(()), |merged| merged.check())
    }

    /// Called after a wait or a query. The streams that are `finished` are not asked about again.
    pub(crate) fn check_helpers(&self, finished: impl Fn(StreamId) -> bool) -> Result<()> {
        let helpers = {
            let mut helpers = self.helpers.lock();
            let all = helpers.clone();
            helpers.retain(|(stream, _)| !finished(*stream));
            all
        };
        let streams = helpers
            .iter()
            .filter_map(|(_, helper)| helper.upgrade()?.legacy_if_active());
        for stream in streams {
            stream.queue.is_idle().map_err(|fault| self.fail(fault))?;
        }
        Ok(())
    }
}
