//! Allocations: making them, finding them by address, and freeing them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;

use crate::{Code, Context, Result};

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
}

impl Allocation {
    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Whether it lies in one device's memory.
    pub fn is_on_device(&self) -> bool {
        matches!(self.kind, MemoryKind::Device | MemoryKind::Variable)
    }

    /// Waits for the work that may use it, and frees it.
    pub fn free(&self) -> Result<()> {
        let machine = &self.context.machine;
        if self.is_on_device() {
            if let Some(merged) = self.context.merged() {
                // Before the wait, or another thread's opaque work could queue a copy of it after.
                merged.forget(self.range.clone());
            }
            self.context.wait_for_users()?;
        } else {
            let contexts = machine.active_contexts();
            contexts
                .iter()
                .try_for_each(|context| context.wait_for_work())?;
        }
        self.release()
    }

    fn release(&self) -> Result<()> {
        let Context {
            machine,
            native,
            device,
            ..
        } = &*self.context;
        Code::INVALID_VALUE.unless(machine.allocations.remove(self))?;
        let start = self.range.start;
        match self.kind {
            MemoryKind::Device => {
                if self
                    .context
                    .merged()
                    .is_some_and(|merged| merged.free(start))
                {
                    return Ok(());
                }
                machine.refund(*device, self.bytes());
                native.memory().free(start)
            }
            MemoryKind::Managed => native.memory().free(start),
            MemoryKind::Pinned { .. } => native.memory().free_host(start),
            MemoryKind::Registered { .. } => native.memory().unregister(start),
            MemoryKind::Variable | MemoryKind::ManagedVariable => Ok(()),
        }
    }
}

/// Every allocation of the process, by its start.
#[derive(Default)]
pub(crate) struct Registry(RwLock<BTreeMap<u64, Arc<Allocation>>>);

impl Registry {
    pub fn containing(&self, address: u64) -> Option<Arc<Allocation>> {
        self.overlapping(address..address.saturating_add(1))
    }

    fn overlapping(&self, range: Range<u64>) -> Option<Arc<Allocation>> {
        let allocations = self.0.read();
        let (_, last) = allocations.range(..range.end).next_back()?;
        (last.range.end > range.start).then(|| Arc::clone(last))
    }

    pub fn insert(
        &self,
        context: &Arc<Context>,
        start: u64,
        bytes: u64,
        kind: MemoryKind,
    ) -> Arc<Allocation> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let allocation = Arc::new(Allocation {
            range: start..start + bytes,
            kind,
            context: Arc::clone(context),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        });
        self.0.write().insert(start, Arc::clone(&allocation));
        allocation
    }

    /// Whether it was still there: of two threads that free it, one loses.
    pub fn remove(&self, allocation: &Allocation) -> bool {
        let mut allocations = self.0.write();
        let start = allocation.range.start;
        let listed = allocations
            .get(&start)
            .is_some_and(|a| a.id == allocation.id);
        listed && allocations.remove(&start).is_some()
    }
}

impl Context {
    /// Free and total bytes.
    pub fn memory_info(self: &Arc<Self>) -> Result<(u64, u64)> {
        let available = self.active()?.memory().available()?;
        let free = available.min(self.machine.unused_bytes(self.device));
        Ok((free, self.machine.identity(self.device).memory_bytes))
    }

    pub fn allocate(self: &Arc<Self>, bytes: u64) -> Result<u64> {
        let memory = self.active()?.memory();
        Code::INVALID_VALUE.unless(bytes > 0)?;
        let start = match self.merged().and_then(|merged| merged.allocate(bytes)) {
            Some(in_arena) => in_arena?,
            None => self
                .machine
                .charge(self.device, bytes, || memory.allocate(bytes))?,
        };
        Ok(self.list(start, bytes, MemoryKind::Device))
    }

    pub fn allocate_managed(self: &Arc<Self>, bytes: u64, flags: u32) -> Result<u64> {
        let memory = self.active()?.memory();
        Code::INVALID_VALUE.unless(bytes > 0 && matches!(flags, 1 | 2))?;
        let start = memory.allocate_managed(bytes, flags)?;
        Ok(self.list(start, bytes, MemoryKind::Managed))
    }

    pub fn allocate_host(self: &Arc<Self>, bytes: u64, flags: u32) -> Result<u64> {
        let memory = self.active()?.memory();
        Code::INVALID_VALUE.unless(flags < 8)?;
        if bytes == 0 {
            return Ok(0);
        }
        let start = memory.allocate_host(bytes, flags)?;
        Ok(self.list(start, bytes, MemoryKind::Pinned { flags }))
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
                self.list(start, bytes, MemoryKind::Registered { flags, on_device });
                Ok(())
            }
        }
    }

    /// Frees memory that a forwarded call allocated.
    pub fn free_foreign(self: &Arc<Self>, address: u64) -> Result<()> {
        let memory = self.active()?.memory();
        Code::INVALID_VALUE.unless(memory.is_foreign(address))?;
        memory.free(address)
    }

    fn list(self: &Arc<Self>, start: u64, bytes: u64, kind: MemoryKind) -> u64 {
        self.machine.allocations.insert(self, start, bytes, kind);
        start
    }

    pub(crate) fn free_everything(self: &Arc<Self>) {
        let mut owned: Vec<_> = self
            .machine
            .allocations
            .0
            .read()
            .values()
            .cloned()
            .collect();
        owned.retain(|allocation| Arc::ptr_eq(&allocation.context, self));
        if owned.iter().any(|allocation| !allocation.is_on_device()) {
            for context in self.machine.active_contexts() {
                // Any context may be using host memory. Its faults are its own to report.
                let _ = context.wait_for_work();
            }
        }
        for allocation in owned {
            // After a fault the back end may refuse, and its reset then frees the memory.
            let _ = allocation.release();
        }
    }
}
