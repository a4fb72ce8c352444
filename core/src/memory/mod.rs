//! Allocations: making them and freeing them.

mod addresses;
mod heap;
mod layout;
mod ledger;
mod mapped;
mod offsets;
mod paging;
mod pool;
mod pools;
mod registry;
mod seams;
mod segment;
mod tract;
mod vacancies;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) use self::heap::Heap;
pub(crate) use self::layout::{Layout, Owner, holes};
pub(crate) use self::ledger::{Charge, Ledger, Promise};
pub use self::mapped::PhysicalMemory;
pub(crate) use self::mapped::Reservations;
pub(crate) use self::offsets::Offsets;
pub(crate) use self::paging::Paging;
pub use self::pool::{Pool, PoolStatistics};
pub(crate) use self::pools::Pools;
pub(crate) use self::registry::Registry;
pub(crate) use self::segment::{DeviceSet, Mapping, Mappings, Segment};
pub(crate) use self::tract::{MARGIN, Stock, Supplier, Tract, Tracts};
use crate::{Code, Context, Device, Result, backend};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    /// A module's variable, which goes with its module.
    Variable,
    Managed,
    /// A library's `__managed__` variable, which goes with its library.
    ManagedVariable,
    Pinned {
        flags: u32,
    },
    /// The program's own memory, which kernels reach at `on_device`.
    Registered {
        flags: u32,
        on_device: u64,
    },
}

pub struct Allocation {
    pub range: Range<u64>,
    pub kind: MemoryKind,
    pub context: Arc<Context>,
    /// Never used again in this process.
    pub id: u64,
    pub source: Source,
    /// The program asked that synchronous calls on it have finished on return.
    pub syncs_memory_operations: AtomicBool,
}

/// Where device memory goes back to.
#[derive(Clone, Default)]
pub enum Source {
    #[default]
    Context,
    Pool(Arc<Pool>),
    /// The program mapped it, and only the program unmaps it.
    Mapped,
}

impl Allocation {
    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Whether it lies in one device's memory.
    pub fn is_on_device(&self) -> bool {
        matches!(self.kind, MemoryKind::Device | MemoryKind::Variable)
    }

    /// Whether the program lets the kernels of `device` use it.
    pub fn is_open_to(&self, device: &Device) -> bool {
        match &self.source {
            Source::Pool(pool) => pool.is_open_to(device),
            _ => !self.is_on_device() || self.context.users().has(device.id),
        }
    }

    /// Whether `cuMemFree` is the way to free it.
    pub fn is_freed_by_free(&self) -> bool {
        matches!(self.kind, MemoryKind::Device | MemoryKind::Managed)
            && !matches!(self.source, Source::Mapped)
    }

    /// Waits for the work that may use it, and frees it.
    pub fn free(&self) -> Result<()> {
        let machine = &self.context.machine;
        if matches!(self.source, Source::Pool(_)) {
            // The program has waited for whatever uses a pool's memory, and we must not.
            self.context.check()?;
        } else if self.is_on_device() {
            if let Some(merged) = self.context.merged() {
                // Before the wait, or another thread's opaque work could queue a copy of it after.
                merged.forget(self.range.clone());
            }
            self.context.wait_for_users()?;
            return self.release().map(|()| machine.trim_spares());
        } else {
            machine.wait_for_all_work();
            self.context.wait_for_work()?;
        }
        self.release()
    }

    /// Of two threads that free it, one fails. A launch that is being verified may still be reading it.
    fn unlist(&self) -> Result<()> {
        let merged = self.context.merged();
        let _turn = merged.as_deref().and_then(|merged| merged.turn());
        Code::INVALID_VALUE.unless(self.context.machine.allocations.remove(self))
    }

    fn release(&self) -> Result<()> {
        let Context {
            machine, native, ..
        } = &*self.context;
        self.unlist()?;
        let start = self.range.start;
        machine.unshare_host(start);
        match self.kind {
            MemoryKind::Device => match &self.source {
                Source::Pool(pool) => {
                    pool.recycle(start, None);
                    Ok(())
                }
                _ => self.context.give_back(start, self.bytes()),
            },
            MemoryKind::Managed => native.memory().free(start),
            MemoryKind::Pinned { .. } => native.memory().free_host(start),
            MemoryKind::Registered { .. } => native.memory().unregister(start),
            MemoryKind::Variable | MemoryKind::ManagedVariable => Ok(()),
        }
    }
}

impl Context {
    /// Free and total bytes.
    pub fn memory_info(self: &Arc<Self>) -> Result<(u64, u64)> {
        let free = (self.machine).free_bytes(self.device, self.active()?.memory())?;
        Ok((free, self.machine.stated_bytes(self.device)))
    }

    pub fn allocate(self: &Arc<Self>, bytes: u64) -> Result<u64> {
        Code::INVALID_VALUE.unless(bytes > 0)?;
        let start = self.machine.making_room(self.device, || self.take(bytes))?;
        Ok(self.list(start, bytes, MemoryKind::Device))
    }

    /// Gets device memory, and leaves it unlisted.
    fn take(self: &Arc<Self>, bytes: u64) -> Result<u64> {
        let memory = self.active()?.memory();
        self.check()?;
        if let Some(in_arena) = self.merged().and_then(|merged| merged.allocate(bytes)) {
            return in_arena;
        }
        if self.machine.is_plain {
            return self
                .machine
                .charge(self.device, bytes, || memory.allocate(bytes));
        }
        // A heap may need nothing of the device, and must still report a fault on it.
        memory.available()?;
        self.allocate_in(&mut self.heap.lock(), &self.native, bytes, || self.users())
    }

    /// Allocates from a heap on this context's device, which is made on first use.
    fn allocate_in(
        &self,
        heap: &mut Option<Heap>,
        supplier: &Arc<dyn backend::Context>,
        bytes: u64,
        users: impl FnOnce() -> DeviceSet,
    ) -> Result<u64> {
        let heap = match heap {
            Some(heap) => heap,
            None => heap.insert(Heap::reserve(
                &self.machine,
                self.device,
                supplier,
                users(),
            )?),
        };
        heap.allocate(bytes)
    }

    /// Undoes `take`, once the memory is idle.
    fn give_back(&self, start: u64, bytes: u64) -> Result<()> {
        if self.merged().is_some_and(|merged| merged.free(start)) {
            return Ok(());
        }
        if let Some(heap) = &mut *self.heap.lock() {
            heap.free(start);
            return Ok(());
        }
        self.machine.refund(self.device, bytes);
        self.native.memory().free(start)
    }

    pub fn allocate_managed(self: &Arc<Self>, bytes: u64, flags: u32) -> Result<u64> {
        let memory = self.active()?.memory();
        Code::INVALID_VALUE.unless(bytes > 0 && matches!(flags, 1 | 2))?;
        let start = memory.allocate_managed(bytes, flags)?;
        self.list_on_host(start, bytes, MemoryKind::Managed)
    }

    pub fn allocate_host(self: &Arc<Self>, bytes: u64, flags: u32) -> Result<u64> {
        let memory = self.active()?.memory();
        Code::INVALID_VALUE.unless(flags < 8)?;
        if bytes == 0 {
            return Ok(0);
        }
        let start = memory.allocate_host(bytes, flags)?;
        self.list_on_host(start, bytes, MemoryKind::Pinned { flags })
    }

    pub fn register_host(self: &Arc<Self>, start: u64, bytes: u64, flags: u32) -> Result<()> {
        let memory = self.active()?.memory();
        let end = start.checked_add(bytes).ok_or(Code::INVALID_VALUE)?;
        Code::INVALID_VALUE.unless(start != 0 && bytes > 0 && flags < 16)?;
        match self
            .machine
            .allocations
            .overlapping(start..end)
            .map(|a| a.kind)
        {
            Some(MemoryKind::Registered { .. }) => Err(Code::HOST_MEMORY_ALREADY_REGISTERED.into()),
            Some(_) => Err(Code::INVALID_VALUE.into()),
            None => {
                let on_device = memory.register(start..end, flags)?;
                self.list_on_host(start, bytes, MemoryKind::Registered { flags, on_device })
                    .map(drop)
            }
        }
    }

    /// Frees memory that a forwarded call allocated.
    pub fn free_foreign(self: &Arc<Self>, address: u64) -> Result<()> {
        let memory = self.active()?.memory();
        Code::INVALID_VALUE.unless(self.is_foreign(address))?;
        memory.free(address)
    }

    fn list(self: &Arc<Self>, start: u64, bytes: u64, kind: MemoryKind) -> u64 {
        self.machine.allocations.insert(self, start, bytes, kind);
        start
    }

    /// Lists memory that the devices of every back end may use.
    fn list_on_host(self: &Arc<Self>, start: u64, bytes: u64, kind: MemoryKind) -> Result<u64> {
        let allocation = self.machine.allocations.insert(self, start, bytes, kind);
        let shared = self.machine.share_host(self.device, start..start + bytes);
        shared
            .map(|()| start)
            .inspect_err(|_| drop(allocation.release()))
    }

    pub(crate) fn free_everything(self: &Arc<Self>) {
        let mut owned = self.machine.allocations.all();
        let ends_with_it = |allocation: &Allocation| match &allocation.source {
            Source::Context => true,
            Source::Pool(pool) => pool.is_scratch() || !self.machine.pools_have_heaps(self.device),
            Source::Mapped => false,
        };
        owned.retain(|allocation| {
            Arc::ptr_eq(&allocation.context, self) && ends_with_it(allocation)
        });
        if owned.iter().any(|allocation| !allocation.is_on_device()) {
            // Any context may be using host memory.
            self.machine.wait_for_all_work();
        }
        for allocation in owned {
            // After a fault the back end may refuse, and its reset then frees the memory.
            let _ = allocation.release();
        }
        self.machine.pools.forget(self);
        self.heap.lock().take();
    }
}
