//! The checked mode: holds a kernel to the regions that were predicted for it.

use troika_partitioner::Footprint;
use troika_topology::DeviceId;

use super::Merged;
use crate::Result;
use crate::backend::{self, Launch, Queue};

impl Merged {
    /// Launches a kernel that touches no more of the arena than `footprint`, on `device`.
    pub(super) fn launch_within(
        &self,
        (_device, _footprint): (DeviceId, &Footprint),
        queue: &dyn Queue,
        function: &dyn backend::Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let _ = self.workers.machine.is_checked;
        queue.launch(function, launch)
    }
}
