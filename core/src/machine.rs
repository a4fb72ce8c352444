//! The devices that do the work, and what every context shares.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rangemap::RangeSet;
use troika_partitioner::MergePolicy;
use troika_topology::{DeviceId, Route, Topology};

use crate::backend::{Backend, Identity};
use crate::memory::{Ledger, Mappings, Paging, Pools, Registry, Reservations, Stock};
use crate::report::Counters;
use crate::transit::Transit;
use crate::{Code, Context, Result, Settings};

pub(crate) struct Machine {
    backends: Vec<Box<dyn Backend>>,
    /// Bytes taken on each device. Slices share a memory, and only this keeps each to its share.
    used: Vec<AtomicU64>,
    pub topology: Topology,
    pub merge: Option<MergePolicy>,
    pub verifies: bool,
    pub is_checked: bool,
    pub is_plain: bool,
    /// By device.
    pub paging: Vec<Paging>,
    pub memory_in_host: bool,
    pub stock: Stock,
    pub allocations: Registry,
    pub ledger: Ledger,
    pub mappings: Mappings,
    pub heap_addresses: RwLock<RangeSet<u64>>,
    pub reservations: Reservations,
    pub pools: Pools,
    pub counters: Counters,
    pub transit: Transit,
    contexts: Mutex<Vec<Weak<Context>>>,
    /// Held from when a context is listed until it is active, so that the next one finds it so.
    pub activating: Mutex<()>,
}

impl Machine {
    pub fn new(backends: Vec<Box<dyn Backend>>, topology: Topology, settings: &Settings) -> Self {
        let merge = settings.merge;
        let devices = || DeviceId::first(backends.len());
        let is_real = |device: DeviceId| {
            let vendor = backends[device.index()].vendor();
            vendor
                .is_some_and(|vendor| vendor.is_whole() && vendor.ordinal() == i32::from(device.0))
        };
        let is_bare = |from, to| {
            topology.route(from, to) == Route::Direct && topology.limit(from, to).is_none()
        };
        Self {
            is_plain: merge.is_none()
                && !settings.no_virtual_memory
                && devices().all(is_real)
                && devices().all(|from| devices().all(|to| is_bare(from, to))),
            paging: Paging::of_each(&backends, settings),
            memory_in_host: settings.memory_in_host,
            stock: Stock::default(),
            counters: Counters::new(settings, backends.len()),
            topology,
            used: backends.iter().map(|_| AtomicU64::new(0)).collect(),
            backends,
            merge,
            verifies: settings.verify,
            is_checked: settings.checked,
            allocations: Registry::default(),
            ledger: Ledger::default(),
            mappings: Mappings::default(),
            heap_addresses: RwLock::default(),
            reservations: Reservations::default(),
            pools: Pools::default(),
            transit: Transit::default(),
            contexts: Mutex::default(),
            activating: Mutex::default(),
        }
    }

    pub fn devices(&self) -> impl Iterator<Item = DeviceId> + use<> {
        DeviceId::first(self.backends.len())
    }

    pub fn backend(&self, device: DeviceId) -> &dyn Backend {
        &*self.backends[device.index()]
    }

    pub fn identity(&self, device: DeviceId) -> &Identity {
        self.backend(device).identity()
    }

    /// Whether copies go directly, both ways.
    pub fn linked(&self, a: DeviceId, b: DeviceId) -> bool {
        self.topology.route(a, b) == Route::Direct && self.topology.route(b, a) == Route::Direct
    }

    /// Whether the hardware lets the kernels of `device` use the memory of `owner`.
    pub fn reaches(&self, device: DeviceId, owner: DeviceId) -> bool {
        device == owner
            || (self.linked(device, owner) && self.backend(device).can_access(self.identity(owner)))
    }

    /// Whether peer access can be enabled. Where the hardware has no path, we make one
    /// through host memory, which only devices of one back end map alike.
    pub fn can_access(&self, device: DeviceId, peer: DeviceId) -> bool {
        device != peer && self.identity(device).backend == self.identity(peer).backend
    }

    pub fn unused_bytes(&self, device: DeviceId) -> u64 {
        let used = self.used[device.index()].load(Relaxed);
        self.identity(device).memory_bytes.saturating_sub(used)
    }

    /// Counts `bytes` against the device's memory, if they fit and `take` succeeds.
    pub fn charge<T>(
        &self,
        device: DeviceId,
        bytes: u64,
        take: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let total = self.identity(device).memory_bytes;
        let fits = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= total);
        let charged = self.used[device.index()].fetch_update(Relaxed, Relaxed, fits);
        Code::OUT_OF_MEMORY.unless(charged.is_ok())?;
        take().inspect_err(|_| self.refund(device, bytes))
    }

    pub fn refund(&self, device: DeviceId, bytes: u64) {
        self.used[device.index()].fetch_sub(bytes, Relaxed);
    }

    /// Lists a context as active, and returns the others that are.
    pub fn enlist(&self, context: &Arc<Context>) -> Vec<Arc<Context>> {
        let mut contexts = self.contexts.lock();
        let others = contexts.iter().filter_map(Weak::upgrade).collect();
        contexts.push(Arc::downgrade(context));
        others
    }

    pub fn delist(&self, context: &Context) {
        let mut contexts = self.contexts.lock();
        contexts.retain(|listed| !std::ptr::eq(listed.as_ptr(), context));
    }

    pub fn wait_for_all_work(&self) {
        for context in self.active_contexts() {
            // Its faults are its own to report.
            let _ = context.wait_for_work();
        }
    }

    /// Starts something that may never end, and tells whether it ended in time.
    pub fn within(self: &Arc<Self>, time: Duration, task: fn(&Self)) -> bool {
        let (machine, (done, ended)) = (Arc::clone(self), mpsc::channel());
        let _ = std::thread::Builder::new().spawn(move || {
            task(&machine);
            done.send(())
        });
        ended.recv_timeout(time).is_ok()
    }

    pub fn streams_have_drained(&self) -> bool {
        let contexts = self.active_contexts();
        let mut streams = contexts.iter().flat_map(|context| context.all_streams());
        streams.all(|stream| stream.queue.has_drained())
    }

    pub fn active_contexts(&self) -> Vec<Arc<Context>> {
        let contexts = self.contexts.lock();
        contexts.iter().filter_map(Weak::upgrade).collect()
    }
}
