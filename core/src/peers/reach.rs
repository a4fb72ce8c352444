//! What of other devices a launch touches, and whether its device may and can get there.

use std::ops::Range;
use std::sync::Arc;

use troika_partitioner::{Allocations, Premises, Reach, Touch, plan_reach};
use troika_topology::DeviceId;

use crate::analysis::Readable;
use crate::backend::Launch;
use crate::machine::Machine;
use crate::memory::Mapping;
use crate::{Allocation, Code, Error, Function, Result, Source, Stream};

pub(super) const ALL_ADDRESSES: Range<u64> = 0..u64::MAX;

/// The device memory of the process, as the analysis sees it.
pub(super) struct DeviceMemory<'a>(pub &'a Machine);

impl Allocations for DeviceMemory<'_> {
    /// An index may run from one of the program's mappings into the next, so
    /// there the whole reservation counts as the allocation.
    fn containing(&self, address: u64) -> Option<Range<u64>> {
        let found = self
            .0
            .allocations
            .pointed_to([address].into_iter(), Allocation::is_on_device);
        self.0
            .reservations
            .containing(address)
            .or_else(|| Some(found.first()?.range.clone()))
    }
}

impl Stream {
    pub(super) fn reach_of(&self, kernel: &Readable, launch: &Launch<'_>) -> Arc<Reach> {
        let machine = &*self.context.machine;
        let (summary, memory) = (&kernel.summary, &DeviceMemory(machine));
        let make = |mut premises: Premises| {
            let reach = premises.plan(memory, |params, memory| {
                plan_reach(summary, launch.shape, params, memory)
            });
            (Arc::new(reach), premises)
        };
        let mut reaches = kernel.reaches.lock(summary);
        let (reach, _) = reaches.get(
            (launch.shape, launch.params),
            (memory, machine.allocations.generation()),
            |(_, premises)| premises.hold(memory),
            make,
        );
        Arc::clone(reach)
    }

    /// The mappings in `range` that this device may use, and has no path to.
    pub(super) fn out_of_reach(&self, range: Range<u64>) -> Vec<Arc<Mapping>> {
        let device = self.context.device;
        let mut mappings = self.context.machine.mappings.overlapping(range);
        mappings
            .retain(|mapping| mapping.users().has(device) && !mapping.segment.is_in_reach(device));
        mappings
    }

    /// A 64-bit index could lead anywhere, and so would move all that is shared. It is taken to lead
    /// no further from an argument than all the data is long. Beyond that, a far access faults.
    pub(super) fn out_of_reach_by_index(
        &self,
        ranges: &[Range<u64>],
        launch: &Launch<'_>,
    ) -> Vec<Arc<Mapping>> {
        let machine = &*self.context.machine;
        let mut found = self.out_of_reach(ALL_ADDRESSES);
        if found.is_empty() {
            return found;
        }
        let all = machine.mappings.overlapping(ALL_ADDRESSES);
        let radius: u64 = all.iter().map(|it| it.range.end - it.range.start).sum();
        let widest = machine.stated_bytes(self.context.device).max(radius);
        let near = words(launch).map(|it| it.saturating_sub(radius)..it.saturating_add(radius));
        let near: Vec<_> = near.collect();
        found.retain(|mapping| {
            let meets =
                |it: &Range<u64>| it.start < mapping.range.end && mapping.range.start < it.end;
            let is_narrow = |it: &Range<u64>| it.end.saturating_sub(it.start) <= widest;
            let is_near = near.iter().any(meets);
            (ranges.iter()).any(|it| meets(it) && (is_near || is_narrow(it)))
        });
        found
    }

    pub(super) fn is_far(&self, range: &Range<u64>) -> bool {
        self.is_far_variable(range) || !self.out_of_reach(range.clone()).is_empty()
    }

    pub(super) fn far_touches<'a>(&self, touches: &'a [Touch]) -> Vec<&'a Touch> {
        touches.iter().filter(|it| self.is_far(&it.hull)).collect()
    }

    /// A module's variable is in no mapping of ours, so it can be copied but never moved.
    pub(super) fn is_far_variable(&self, range: &Range<u64>) -> bool {
        let machine = &self.context.machine;
        machine.mappings.overlapping(range.clone()).is_empty()
            && machine
                .allocations
                .containing(range.start)
                .is_some_and(|found| {
                    !matches!(found.source, Source::Mapped)
                        && !machine.reaches(self.context.device, found.context.device)
                        && found.context.users().has(self.context.device)
                })
    }

    pub(super) fn touches_shared_memory(&self, reach: &Reach) -> bool {
        let Reach::Known(touches) = reach else {
            return true;
        };
        let machine = &self.context.machine;
        let mut touched = touches
            .iter()
            .flat_map(|touch| machine.mappings.overlapping(touch.hull.clone()));
        touched.any(|mapping| {
            let (users, owner) = (mapping.users(), mapping.segment.owner);
            machine
                .devices()
                .any(|device| users.has(device) && !machine.reaches(device, owner))
        })
    }

    /// Nothing can move while a kernel runs, and one that polls may be waiting for
    /// a peer's kernel that needs something moved. So all that might goes first.
    pub(super) fn all_shared_memory(&self) -> Vec<Arc<Mapping>> {
        let mut mappings = self.context.machine.mappings.overlapping(ALL_ADDRESSES);
        mappings.retain(|mapping| mapping.may_have_to_move());
        mappings
    }

    /// Refuses a pointer that two cards would, where the device itself would not notice.
    pub(super) fn check_access(&self, function: &Function, touches: &[Touch]) -> Result<()> {
        let (machine, device) = (&self.context.machine, self.context.device);
        for touch in touches {
            let mappings = machine.mappings.overlapping(touch.hull.clone());
            let Some(owner) = mappings.first().map(|mapping| mapping.segment.owner) else {
                continue;
            };
            let is_enforced = self.context.native.memory().enforces_grants()
                && !machine.has_tracts(owner)
                && machine.can_access(device, owner);
            if owner != device
                && !is_enforced
                && !mappings.iter().any(|mapping| mapping.users().has(device))
            {
                let name = function.name().to_string_lossy();
                return Err(self.context.fail(no_access(machine, &name, device, owner)));
            }
        }
        Ok(())
    }
}

/// Those of the launch's parameters that could be pointers.
pub(super) fn words(launch: &Launch<'_>) -> impl Iterator<Item = u64> {
    (launch.params.as_chunks().0.iter()).map(|&word| u64::from_ne_bytes(word))
}

pub(super) fn no_access(machine: &Machine, name: &str, device: DeviceId, owner: DeviceId) -> Error {
    let way_out = match machine.can_access(device, owner) {
        true => "Enable peer access first (cudaDeviceEnablePeerAccess), or copy the data.",
        false => "Kernels cannot reach another back end's memory: copy the data.",
    };
    Code::ILLEGAL_ADDRESS.because(format!(
        "`{name}` on {} uses memory of {}, to which it has no peer access.\n{way_out}",
        machine.identity(device).id,
        machine.identity(owner).id,
    ))
}
