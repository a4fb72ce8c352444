//! How a context gets each kind of memory, and gives all of it up.

use std::sync::Arc;

use super::{Allocation, DeviceSet, Heap, MemoryKind, Source};
use crate::{Code, Context, Result, backend};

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
    pub(super) fn take(self: &Arc<Self>, bytes: u64) -> Result<u64> {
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
    pub(super) fn allocate_in(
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
    pub(super) fn give_back(&self, start: u64, bytes: u64) -> Result<()> {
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
