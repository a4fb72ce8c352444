//! A fill of memory over a staged link: it is made here, and copied there.

use troika_partitioner::Rows;

use crate::backend::Fill;
use crate::{Code, CopyEnd, Result, Stream, Wait};

impl Stream {
    /// Does the fill if it is such a one, and tells whether it did.
    pub(crate) fn fill_over_staged_link(&self, fill: &Fill, wait: Wait) -> Result<bool> {
        let machine = &self.context.machine;
        let target = machine
            .allocations
            .containing(fill.to.start)
            .filter(|found| found.is_on_device());
        let Some(target) =
            target.filter(|found| !machine.linked(self.context.device, found.context.device))
        else {
            return Ok(false);
        };
        let bytes = fill.extent.width.saturating_mul(fill.extent.height);
        Code::INVALID_VALUE.unless(bytes <= target.bytes())?;
        let pattern = self.scratch(bytes)?;
        let here = Rows {
            start: pattern.range.start,
            pitch: fill.extent.width,
        };
        let [from, to] = [here, fill.to].map(|rows| CopyEnd {
            rows,
            on_device: true,
        });
        let filled = self.fill(&Fill { to: here, ..*fill }, Wait::No);
        let sent = filled.and_then(|()| self.copy(from, to, fill.extent, wait));
        self.free_scratch(&pattern);
        sent.map(|()| true)
    }
}
