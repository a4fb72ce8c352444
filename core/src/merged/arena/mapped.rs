//! One device's reserved addresses for the arena, and the memory behind each chunk of them.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use troika_topology::DeviceId;

use super::placement::Place;
use crate::backend::{self, Backing, GRANULE, Mapped, Users};
use crate::machine::Machine;
use crate::{Code, Result};

pub(super) struct MappedRange {
    machine: Arc<Machine>,
    device: DeviceId,
    context: Arc<dyn backend::Context>,
    /// The program's addresses.
    addresses: Range<u64>,
    /// What turns one of them into this device's, wrapping.
    pub offset: u64,
    /// By the chunk's start.
    backings: FxHashMap<u64, Box<dyn Backing>>,
    /// Kernels that read a little past their allocation work on a GPU, by luck. So this one
    /// granule is mapped at each of `gaps`, after a chunk that ends where its allocation does.
    guard: Option<Box<dyn Backing>>,
    pub gaps: FxHashSet<u64>,
    /// Whether it is mapped at the first granule too.
    is_guarded_in_front: bool,
}

impl MappedRange {
    /// `first` are the program's addresses, unless this side is to give them.
    pub fn reserve(
        machine: &Arc<Machine>,
        (device, context): (DeviceId, &Arc<dyn backend::Context>),
        first: Option<u64>,
        bytes: u64,
    ) -> Result<Self> {
        let start = match first {
            None => machine.reserve_heap(device, &**context, bytes)?,
            Some(_) => machine.reserve_mirror(device, &**context, bytes)?,
        };
        let first = first.unwrap_or(start);
        Ok(Self {
            machine: Arc::clone(machine),
            device,
            context: Arc::clone(context),
            addresses: first..first + bytes,
            offset: start.wrapping_sub(first),
            backings: FxHashMap::default(),
            guard: None,
            gaps: FxHashSet::default(),
            is_guarded_in_front: false,
        })
    }

    pub fn addresses(&self) -> Range<u64> {
        self.addresses.clone()
    }

    /// Gives kernels that read a little before the first allocation the same luck, if there is
    /// memory for it. Returns the addresses that are left.
    pub fn guard_front(&mut self) -> Range<u64> {
        self.is_guarded_in_front = self.map_guard(self.addresses.start).is_ok();
        self.addresses.start + GRANULE..self.addresses.end
    }

    pub fn create(&mut self, chunk: &Range<u64>, place: Place) -> Result<()> {
        let (memory, bytes) = (self.context.memory(), chunk.end - chunk.start);
        let mapped = |backing: Box<dyn Backing>| self.map(&*backing, chunk).map(|()| backing);
        let backing = match place {
            Place::Host => mapped(memory.create_in_host(bytes, Mapped::Once)?),
            _ => (self.machine).charge(self.device, bytes, || {
                mapped(memory.create(bytes, Mapped::Once)?)
            }),
        }?;
        self.backings.insert(chunk.start, backing);
        if self.gaps.contains(&chunk.end) && self.map_guard(chunk.end).is_err() {
            // No correct program needs it.
            self.gaps.remove(&chunk.end);
        }
        Ok(())
    }

    fn map_guard(&mut self, start: u64) -> Result<()> {
        let create = || (self.context.memory()).create(GRANULE, Mapped::AnyNumberOfTimes);
        let guard = self.guard.take().map_or_else(create, Ok)?;
        let mapped = self.map(&*guard, &(start..start + GRANULE));
        self.guard = Some(guard);
        mapped
    }

    pub fn relocate(&mut self, chunk: &Range<u64>, place: Place) -> Result<bool> {
        let (mappings, bytes) = ([(self.own(chunk), 0)], chunk.end - chunk.start);
        let (machine, device) = (&self.machine, self.device);
        let backing = self.backings.get_mut(&chunk.start).ok_or(Code::UNKNOWN)?;
        let moved = match place {
            Place::Host => {
                (backing.move_to_host(&mappings)).map(|()| machine.refund(device, bytes))
            }
            _ => machine.charge(device, bytes, || backing.move_to_device(&mappings)),
        };
        match moved {
            Ok(()) => self
                .grant(&*self.backings[&chunk.start], chunk)
                .map(|()| true),
            Err(error) if error.code == Code::UNKNOWN => Err(error),
            Err(_) => Ok(false),
        }
    }

    pub fn release(&mut self, chunk: &Range<u64>, place: Place) {
        let Some(backing) = self.backings.remove(&chunk.start) else {
            return;
        };
        backing.unmap(self.own(chunk));
        if let Some(guard) = (self.guard.as_ref()).filter(|_| self.gaps.contains(&chunk.end)) {
            guard.unmap(self.own(&(chunk.end..chunk.end + GRANULE)));
        }
        drop(backing);
        if place == Place::Device {
            self.machine.refund(self.device, chunk.end - chunk.start);
        }
    }

    fn map(&self, backing: &dyn Backing, range: &Range<u64>) -> Result<()> {
        backing.map(self.own(range), 0)?;
        (self.grant(backing, range)).inspect_err(|_| backing.unmap(self.own(range)))
    }

    /// A part uses only its own device's memory. Keeping its direct neighbours out would
    /// make the CPU check every access, which over a staged link it does anyway.
    fn grant(&self, backing: &dyn Backing, range: &Range<u64>) -> Result<()> {
        let machine = &self.machine;
        let near = (machine.devices()).filter(|&device| machine.reaches(device, self.device));
        let near: Vec<_> = near.map(|device| machine.identity(device)).collect();
        let users = Users {
            kernels: near.clone(),
            copies: near,
        };
        backing.grant(self.own(range), &users)
    }

    fn own(&self, range: &Range<u64>) -> Range<u64> {
        range.start.wrapping_add(self.offset)..range.end.wrapping_add(self.offset)
    }
}

/// Its chunks are released first.
impl Drop for MappedRange {
    fn drop(&mut self) {
        if let Some(guard) = self.guard.as_ref().filter(|_| self.is_guarded_in_front) {
            guard.unmap(self.own(&(self.addresses.start..self.addresses.start + GRANULE)));
        }
        self.machine
            .unreserve(&*self.context, self.own(&self.addresses));
    }
}
