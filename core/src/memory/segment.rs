//! Physical memory and its mappings: the units in which access is given and memory moves.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use troika_topology::DeviceId;

use super::{Charge, DeviceSet, Promise};
use crate::backend::{Backing, Mapped, Memory, Users};
use crate::machine::Machine;
use crate::{Code, Result};

/// One piece of a device's memory, which may since have moved to the host.
pub(crate) struct Segment {
    machine: Arc<Machine>,
    pub owner: DeviceId,
    pub bytes: u64,
    /// What counts against the device's memory.
    charged: u64,
    /// What counts against pooled memory.
    _promise: Option<Promise>,
    state: Mutex<SegmentState>,
}

/// A part of a tract. It is at its address already, and open to whoever can reach its device.
struct Fixed {
    _charge: Charge,
}

impl Backing for Fixed {
    fn map(&self, _range: Range<u64>, _offset: u64) -> Result<()> {
        Ok(())
    }

    fn unmap(&self, _range: Range<u64>) {}

    fn grant(&self, _range: Range<u64>, _users: &Users<'_>) -> Result<()> {
        Ok(())
    }

    fn move_to_host(&mut self, _mappings: &[(Range<u64>, u64)]) -> Result<()> {
        Err(Code::NOT_SUPPORTED.into())
    }
}

struct SegmentState {
    backing: Box<dyn Backing>,
    in_host: bool,
    /// A move failed half way, and took its contents or the access to them.
    is_lost: bool,
    /// By start: the end, the offset into the segment, and whose kernels may use it.
    mappings: BTreeMap<u64, (u64, u64, DeviceSet)>,
}

impl Segment {
    /// Pooled memory that its device has no room for starts in the host.
    pub fn create(
        machine: &Arc<Machine>,
        (owner, memory): (DeviceId, &dyn Memory),
        bytes: u64,
        charged: u64,
        mapped: Mapped,
    ) -> Result<Arc<Self>> {
        let promise = machine.is_pooled().then(|| machine.promise(charged));
        let promise = promise.transpose()?;
        let (backing, in_host) =
            match machine.charge(owner, charged, || memory.create(bytes, mapped)) {
                Err(error) if error.code == Code::OUT_OF_MEMORY && promise.is_some() => (
                    memory.create_in_host(bytes, mapped).map_err(|_| error)?,
                    true,
                ),
                on_device => (on_device?, false),
            };
        let state = SegmentState {
            backing,
            in_host,
            is_lost: false,
            mappings: BTreeMap::new(),
        };
        Ok(Arc::new(Self {
            machine: Arc::clone(machine),
            owner,
            bytes,
            charged: if in_host { 0 } else { charged },
            _promise: promise,
            state: Mutex::new(state),
        }))
    }

    /// Stands for `bytes` of a tract.
    pub fn fixed(machine: &Arc<Machine>, owner: DeviceId, bytes: u64) -> Result<Arc<Self>> {
        let _charge = Charge::new(machine, owner, bytes)?;
        let state = SegmentState {
            backing: Box::new(Fixed { _charge }),
            in_host: machine.allocates_in_host(owner),
            is_lost: false,
            mappings: BTreeMap::new(),
        };
        Ok(Arc::new(Self {
            machine: Arc::clone(machine),
            owner,
            bytes,
            charged: 0,
            _promise: None,
            state: Mutex::new(state),
        }))
    }

    pub fn map(
        self: &Arc<Self>,
        range: Range<u64>,
        offset: u64,
        users: DeviceSet,
    ) -> Result<Arc<Mapping>> {
        {
            let mut state = self.state.lock();
            state.backing.map(range.clone(), offset)?;
            state
                .mappings
                .insert(range.start, (range.end, offset, users));
        }
        let mapping = Arc::new(Mapping {
            range,
            segment: Arc::clone(self),
            is_mapped: true.into(),
        });
        mapping.allow(users)?;
        self.machine.mappings.list(&mapping);
        Ok(mapping)
    }

    pub fn is_mapped_once(&self) -> bool {
        self.state.lock().mappings.len() == 1
    }

    /// Whether the kernels of `device` could use it as it is now.
    pub fn is_in_reach(&self, device: DeviceId) -> bool {
        self.machine.reaches(device, self.owner) || self.state.lock().in_host
    }

    /// The caller holds all work back, and has waited for what was queued. An error leaves it as it
    /// was, unless it then [is lost](Self::is_lost).
    pub fn move_to_host(&self) -> Result<()> {
        let mut state = self.state.lock();
        if state.in_host {
            return Ok(());
        }
        let mappings = state
            .mappings
            .iter()
            .map(|(&start, &(end, offset, _))| (start..end, offset));
        let mappings: Vec<_> = mappings.collect();
        if let Err(error) = state.backing.move_to_host(&mappings) {
            state.is_lost |= error.code == Code::UNKNOWN;
            return Err(error);
        }
        state.in_host = true;
        let granted = (state.mappings.iter())
            .try_for_each(|(&start, &(end, _, users))| self.grant(&state, start..end, users));
        granted.inspect_err(|_| state.is_lost = true)
    }

    pub fn is_lost(&self) -> bool {
        self.state.lock().is_lost
    }

    fn grant(&self, state: &SegmentState, range: Range<u64>, users: DeviceSet) -> Result<()> {
        let machine = &self.machine;
        let those = |wanted: &dyn Fn(DeviceId) -> bool| {
            let devices = machine.devices().filter(|&device| wanted(device));
            devices.map(|device| machine.identity(device)).collect()
        };
        let is_near = |device| machine.reaches(device, self.owner);
        let users = Users {
            kernels: those(&|device| users.has(device) && (state.in_host || is_near(device))),
            copies: those(&is_near),
        };
        state.backing.grant(range, &users)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.machine.refund(self.owner, self.charged);
    }
}

/// A segment at an address. Dropping it unmaps it, so it must be idle by then.
pub(crate) struct Mapping {
    pub range: Range<u64>,
    pub segment: Arc<Segment>,
    is_mapped: AtomicBool,
}

impl Mapping {
    /// The devices whose kernels the program lets use it, within reach or not.
    pub fn users(&self) -> DeviceSet {
        let state = self.segment.state.lock();
        state
            .mappings
            .get(&self.range.start)
            .map_or(DeviceSet::default(), |mapping| mapping.2)
    }

    /// An error changes nothing.
    pub fn allow(&self, users: DeviceSet) -> Result<()> {
        let Segment { machine, owner, .. } = &*self.segment;
        let mut state = self.segment.state.lock();
        if !self.is_mapped.load(Relaxed) {
            return Ok(());
        }
        self.segment.grant(&state, self.range.clone(), users)?;
        state
            .mappings
            .entry(self.range.start)
            .and_modify(|mapping| mapping.2 = users);
        for user in machine
            .devices()
            .filter(|&user| users.has(user) && !machine.reaches(user, *owner))
        {
            machine.mappings.note_sharing(user, *owner);
        }
        Ok(())
    }

    /// Takes access away, which cannot fail: what a back end leaves of it, no correct program uses.
    pub fn forbid(&self, device: DeviceId) {
        let mut state = self.segment.state.lock();
        let listed = state.mappings.get_mut(&self.range.start);
        if let Some((_, _, users)) = listed.filter(|_| self.is_mapped.load(Relaxed)) {
            *users = users.with(device, false);
            let users = *users;
            let _ = self.segment.grant(&state, self.range.clone(), users);
        }
    }

    /// Whether it is still on its device, though a user has no path to it there.
    pub fn may_have_to_move(&self) -> bool {
        let (users, mut devices) = (self.users(), self.segment.machine.devices());
        devices.any(|device| users.has(device) && !self.segment.is_in_reach(device))
    }

    /// Unmaps now, whoever else is looking at it, so that the addresses can be used again.
    pub fn unmap(&self) {
        let mut state = self.segment.state.lock();
        if self.is_mapped.swap(false, Relaxed) {
            state.mappings.remove(&self.range.start);
            self.segment.machine.mappings.unlist(self.range.start);
            state.backing.unmap(self.range.clone());
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.unmap();
    }
}
