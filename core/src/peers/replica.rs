//! Runs a kernel on local copies of peer memory, and writes back exactly what it stores.

use std::sync::Arc;

use smallvec::SmallVec;
use troika_partitioner::{Extent, Region, Replica, Rows, Touch};

use crate::backend::{GRANULE, Launch};
use crate::launch::rebase;
use crate::{Allocation, CopyEnd, Function, Result, Stream, Wait};

/// A replica, and what turns the peer's addresses into its own.
struct Placed<'a> {
    plan: &'a Replica,
    offset: u64,
    buffer: Arc<Allocation>,
}

impl Stream {
    /// `false` if that cannot be done, and nothing has been launched.
    pub(super) fn launch_on_replicas(
        &self,
        function: &Function,
        launch: &Launch<'_>,
        far: &[&Touch],
    ) -> Result<bool> {
        // A reservation may have holes, which a copy of its regions would run into.
        let reservations = &self.context.machine.reservations;
        let is_copyable = |touch: &&Touch| {
            touch.replica.is_some() && reservations.containing(touch.hull.start).is_none()
        };
        if far.is_empty() || !far.iter().all(is_copyable) {
            return Ok(false);
        }
        let placed: Vec<_> = far.iter().map_while(|touch| self.place(touch)).collect();
        let has_room = placed.len() == far.len();
        let ran = if has_room {
            self.run_on(&placed, function, launch)
        } else {
            Ok(())
        };
        placed.iter().for_each(|it| self.free_scratch(&it.buffer));
        ran.map(|()| has_room)
    }

    /// The offset is whole granules, so that a kernel's tests of alignment come out the same.
    fn place<'a>(&self, touch: &'a Touch) -> Option<Placed<'a>> {
        let plan = touch.replica.as_ref()?;
        let lead = touch.hull.start % GRANULE;
        let buffer = self
            .scratch(touch.hull.end - touch.hull.start + GRANULE)
            .ok()?;
        let start = (buffer.range.start - lead).next_multiple_of(GRANULE) + lead;
        Some(Placed {
            plan,
            offset: start.wrapping_sub(touch.hull.start),
            buffer,
        })
    }

    fn run_on(
        &self,
        replicas: &[Placed<'_>],
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let mut params = SmallVec::<[u8; 256]>::from_slice(launch.params);
        for replica in replicas {
            rebase(&mut params, &replica.plan.pointer_offsets, replica.offset);
            for &region in &replica.plan.reads {
                self.copy_region(region, region.shifted(replica.offset))?;
            }
        }
        self.launch_here(
            function,
            &Launch {
                params: &params,
                ..*launch
            },
        )?;
        for replica in replicas {
            for &region in &replica.plan.writes {
                // The kernel will run, so the launch can be neither undone nor made again.
                (self.copy_region(region.shifted(replica.offset), region))
                    .map_err(|error| self.context.fail(error))?;
            }
        }
        Ok(())
    }

    fn copy_region(&self, from: Region, to: Region) -> Result<()> {
        let [source, target] = [from, to].map(|region| CopyEnd {
            rows: Rows {
                start: region.start(),
                pitch: region.pitch(),
            },
            on_device: true,
        });
        let extent = Extent {
            width: from.run(),
            height: from.count(),
        };
        self.copy(source, target, extent, Wait::No)
    }
}
