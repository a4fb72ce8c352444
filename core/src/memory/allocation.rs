//! An allocation: what it is, and how it is freed.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Pool;
use crate::{Code, Context, Device, Result};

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
    pub(super) fn unlist(&self) -> Result<()> {
        let merged = self.context.merged();
        let _turn = merged.as_deref().and_then(|merged| merged.turn());
        Code::INVALID_VALUE.unless(self.context.machine.allocations.remove(self))
    }

    pub(super) fn release(&self) -> Result<()> {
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
