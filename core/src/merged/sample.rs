//! Times the parts of one launch, for the cost model.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use troika_partitioner::{Layout, Workload};
use troika_topology::DeviceId;

use super::model::Series;
use super::workers::Workers;
use crate::Result;
use crate::backend::Queue;
use crate::report::Timer;
use crate::stopwatch::Stopwatch;

/// A launch that is being timed.
pub(super) struct Sample {
    pub series: Arc<Mutex<Series>>,
    pub layout: Layout,
    pub work: Workload,
    /// Each launch that it is made of, with its device and blocks.
    launches: Vec<(DeviceId, u64, Stopwatch)>,
}

impl Sample {
    pub fn new(series: &Arc<Mutex<Series>>, layout: Layout, work: &Workload) -> Self {
        Self {
            series: Arc::clone(series),
            layout,
            work: *work,
            launches: Vec::new(),
        }
    }

    /// Issues one of the launches that make up `sample`, if there is one, and what `timer` times.
    pub fn time(
        (sample, timer): (Option<&mut Self>, &mut Timer<'_>),
        (workers, device, queue): (&Workers, DeviceId, &dyn Queue),
        blocks: [u32; 3],
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let place = (&**workers.get(device), queue);
        let Some(sample) = sample.filter(|_| !queue.is_capturing()) else {
            return timer.time(device, place, launch);
        };
        let stopwatch = Stopwatch::around(place, launch)?;
        timer.share(device, &stopwatch);
        let blocks = blocks.map(u64::from).iter().product();
        sample.launches.push((device, blocks, stopwatch));
        Ok(())
    }

    /// Called once all is issued. `None` if nothing was timed.
    pub fn complete(mut self) -> Option<Self> {
        self.launches.sort_by_key(|launch| launch.0);
        (!self.launches.is_empty()).then_some(self)
    }

    pub fn is_over(&self) -> bool {
        !self.launches.iter().any(|it| it.2.is_running())
    }

    /// Each device's blocks and seconds.
    pub fn by_device(&self) -> Option<SmallVec<[(u64, f64); 8]>> {
        let devices = self.launches.chunk_by(|a, b| a.0 == b.0);
        let total = |launches: &[(DeviceId, u64, Stopwatch)]| {
            let add = |sum: (u64, f64), it: &(_, u64, Stopwatch)| {
                Some((sum.0 + it.1, sum.1 + it.2.seconds()?))
            };
            launches.iter().try_fold((0, 0.0), add)
        };
        devices.map(total).collect()
    }
}
