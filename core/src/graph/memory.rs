//! The memory of allocation nodes.
//!
//! It is allocated with the node and stays, so its address is the same at every launch. Launches
//! and frees only decide whether the program owns it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Attachment;
use crate::{Allocation, Code, Context, Device, Result};

static BY_ADDRESS: Mutex<BTreeMap<u64, Weak<GraphMemory>>> = Mutex::new(BTreeMap::new());
static BY_DEVICE: Mutex<BTreeMap<usize, Usage>> = Mutex::new(BTreeMap::new());

/// For what must wait for a device, in a call that may not.
pub(super) fn in_background(task: impl FnOnce() + Send + 'static) {
    // If there is no thread to be had, what the task would have freed goes with its context.
    let _ = (std::thread::Builder::new().name("troika-graph".into())).spawn(task);
}

/// An allocation that is freed, once it is idle, when this is dropped.
pub(super) struct Held(Arc<Allocation>);

impl Held {
    pub fn at(context: &Context, address: u64) -> Result<Self> {
        let allocation = context.machine.allocations.containing(address);
        allocation.map(Self).ok_or(Code::INVALID_VALUE.into())
    }

    pub fn address(&self) -> u64 {
        self.0.range.start
    }

    /// A reset of its context frees it.
    pub fn holds(&self, bytes: u64) -> bool {
        let listed = (self.0.context.machine.allocations).containing(self.address());
        listed.is_some_and(|listed| listed.id == self.0.id) && bytes <= self.0.bytes()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.holds(0) {
            let allocation = Arc::clone(&self.0);
            // Faults are reported by the program's own calls.
            in_background(move || drop(allocation.free()));
        }
    }
}

/// The bytes that a device holds for allocation nodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub now: u64,
    pub most: u64,
}

pub struct GraphMemory {
    held: Held,
    bytes: u64,
    /// The node's parameters, in the program's own terms.
    pub description: Attachment,
    /// Itself, while the program owns it: that outlasts its graphs.
    live: Mutex<Option<Arc<Self>>>,
}

impl GraphMemory {
    /// Memory of `device` that the kernels of `peers` may use too.
    pub fn new(
        device: &Device,
        peers: &[&Device],
        bytes: u64,
        description: Attachment,
    ) -> Result<Arc<Self>> {
        Code::INVALID_VALUE.unless(bytes > 0)?;
        let primary = device.primary_context()?;
        let context = primary.keep_active()?;
        let address = if peers.is_empty() {
            context.allocate(bytes)?
        } else {
            // Only a pool has its own list of users.
            let pool = device.create_pool(0)?;
            peers.iter().try_for_each(|peer| pool.open_to(peer, true))?;
            pool.allocate(bytes, &*context.legacy_stream()?)?
        };
        let memory = Arc::new(Self {
            held: Held::at(context, address)?,
            bytes,
            description,
            live: Mutex::new(None),
        });
        (BY_ADDRESS.lock()).insert(memory.address(), Arc::downgrade(&memory));
        let mut devices = BY_DEVICE.lock();
        let usage = devices.entry(context.device.index()).or_default();
        usage.now += bytes;
        usage.most = usage.most.max(usage.now);
        Ok(memory)
    }

    pub fn starting_at(address: u64) -> Option<Arc<Self>> {
        let memory = BY_ADDRESS.lock().get(&address)?.upgrade();
        memory.filter(|memory| memory.held.holds(0))
    }

    pub fn address(&self) -> u64 {
        self.held.address()
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.held.0.context
    }

    pub(super) fn is_live(&self) -> bool {
        self.live.lock().is_some()
    }

    pub(super) fn make_live(self: &Arc<Self>) {
        *self.live.lock() = Some(Arc::clone(self));
    }

    /// Takes it back from the program, which must own it.
    pub fn free(&self) -> Result<()> {
        let was_live = self.live.lock().take();
        Code::INVALID_VALUE.unless(was_live.is_some())
    }
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        let mut listed = BY_ADDRESS.lock();
        // After a reset, the address may be another node's.
        if (listed.get(&self.address())).is_some_and(|entry| entry.strong_count() == 0) {
            listed.remove(&self.address());
        }
        if let Some(usage) = BY_DEVICE.lock().get_mut(&self.context().device.index()) {
            usage.now -= self.bytes;
        }
    }
}

impl Device {
    pub fn graph_memory(&self) -> Usage {
        let usage = BY_DEVICE.lock().get(&self.id.index()).copied();
        usage.unwrap_or_default()
    }

    pub fn reset_graph_memory_peak(&self) {
        if let Some(usage) = BY_DEVICE.lock().get_mut(&self.id.index()) {
            usage.most = usage.now;
        }
    }
}
