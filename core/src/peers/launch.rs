//! A launch in explicit mode: how it will get to the memory of other devices that it touches.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use troika_partitioner::{Allocations, Reach, Touch};

use super::migrate::move_to_host;
use super::reach::{ALL_ADDRESSES, DeviceMemory, words};
use crate::analysis::Readable;
use crate::backend::Launch;
use crate::memory::Mapping;
use crate::{Allocation, Code, Error, Function, Result, Stream};

impl Stream {
    pub(crate) fn launch_among_peers(
        &self,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let (machine, device) = (&*self.context.machine, self.context.device);
        if machine.is_plain || machine.devices().count() == 1 {
            return self.launch_here(function, launch);
        }
        let named = machine.allocations.pointed_to(words(launch), |found| {
            found.is_on_device() && found.context.device != device
        });
        let shares = machine.mappings.shares_over_staged_link(device);
        if named.is_empty() && !shares {
            return self.launch_here(function, launch);
        }
        if !machine.has_host_granules(device) {
            return self.launch_without_moves(function, launch, &named);
        }

        match function.analysis() {
            Ok(kernel) => self.launch_with_moves(function, launch, kernel),
            // All that can be seen of such a kernel is its arguments.
            Err(_) => {
                let whole = |it: &Arc<Allocation>| DeviceMemory(machine).containing(it.range.start);
                let far = (named.iter().filter_map(whole)).flat_map(|it| self.out_of_reach(it));
                self.launch_after_moving(function, launch, &far.collect::<Vec<_>>())
            }
        }
    }

    fn launch_with_moves(
        &self,
        function: &Function,
        launch: &Launch<'_>,
        kernel: &Readable,
    ) -> Result<()> {
        let reach = self.reach_of(kernel, launch);
        if let Reach::Known(touches) = &*reach {
            self.check_access(function, touches)?;
        }
        let to_move = match &*reach {
            _ if kernel.summary.may_poll() && self.touches_shared_memory(&reach) => {
                let may_be_handed_more = !matches!(*reach, Reach::Known(_));
                let mappings = &self.context.machine.mappings;
                (mappings.shares_from_birth).fetch_or(may_be_handed_more, Relaxed);
                self.all_shared_memory()
            }
            Reach::Unknown => self.out_of_reach(ALL_ADDRESSES),
            Reach::Indexed(ranges) => self.out_of_reach_by_index(ranges, launch),
            Reach::Known(touches) => {
                let far = self.far_touches(touches);
                if self.launch_on_replicas(function, launch, &far)? {
                    return Ok(());
                }
                if let Some(variable) = far.iter().find(|it| self.is_far_variable(&it.hull)) {
                    return Err(self.context.fail(immovable(function, variable)));
                }
                let mappings = far.iter().flat_map(|it| self.out_of_reach(it.hull.clone()));
                mappings.collect()
            }
        };
        self.launch_after_moving(function, launch, &to_move)
    }

    fn launch_after_moving(
        &self,
        function: &Function,
        launch: &Launch<'_>,
        mappings: &[Arc<Mapping>],
    ) -> Result<()> {
        let name = function.name().to_string_lossy();
        move_to_host(&self.context.machine, &name, mappings)?;
        self.launch_here(function, launch)
    }
}

fn immovable(function: &Function, touch: &Touch) -> Error {
    Code::NOT_SUPPORTED.because(format!(
        "`{}` needs to share the `__device__` variable at {:#x} with a peer, and over a staged link only \
         allocated memory can be shared that way.\nKeep the data in memory from cudaMalloc.",
        function.name().to_string_lossy(),
        touch.hull.start
    ))
}
