//! Memory, all of it anonymous mappings. A device's addresses are the host's.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use troika_common::host;
use troika_common::progress::Health;
use troika_core::backend::{self, Copy, Fill, GRANULE, Mapped};
use troika_core::{Code, Result, Rows};

use crate::backing::Backing;
use crate::engine::pageable;
use crate::engine::region::Region;

/// Mapped on both sides of an allocation. Kernels that read a little outside
/// theirs work on a GPU, by luck, and should here.
const SLACK: u64 = 4096;

/// By their starts. One may outlive the context that made it.
static RESERVATIONS: Mutex<BTreeMap<u64, Region>> = Mutex::new(BTreeMap::new());

pub(crate) struct Memory {
    /// By the address that was given out.
    allocations: Mutex<FxHashMap<u64, Region>>,
    group: u8,
    health: Arc<Health>,
}

impl Memory {
    pub fn new(group: u8, health: &Arc<Health>) -> Self {
        Self {
            allocations: Mutex::default(),
            group,
            health: Arc::clone(health),
        }
    }
}

impl backend::Memory for Memory {
    fn available(&self) -> Result<u64> {
        self.health.check()?;
        Ok(host::available().unwrap_or_else(total_bytes))
    }

    fn allocate(&self, bytes: u64) -> Result<u64> {
        self.health.check()?;
        let length = bytes.checked_add(2 * SLACK).ok_or(Code::OUT_OF_MEMORY)?;
        let region = Region::allocate(length).ok_or(Code::OUT_OF_MEMORY)?;
        let address = region.addresses().start + SLACK;
        self.allocations.lock().insert(address, region);
        Ok(address)
    }

    fn allocate_managed(&self, bytes: u64, _flags: u32) -> Result<u64> {
        self.allocate(bytes)
    }

    fn free(&self, address: u64) -> Result<()> {
        let region = self.allocations.lock().remove(&address);
        Code::INVALID_VALUE.unless(region.is_some())
    }

    fn allocate_host(&self, bytes: u64, _flags: u32) -> Result<u64> {
        self.allocate(bytes)
    }

    fn free_host(&self, address: u64) -> Result<()> {
        self.free(address)
    }

    /// Kernels reach the program's memory as it is.
    fn register(&self, range: Range<u64>, _flags: u32) -> Result<u64> {
        self.health.check()?;
        pageable::register(range.clone());
        Ok(range.start)
    }

    fn unregister(&self, address: u64) -> Result<()> {
        pageable::unregister(address);
        Ok(())
    }

    fn reserve(&self, bytes: u64) -> Result<u64> {
        let region = Region::reserve(bytes, GRANULE).ok_or(Code::OUT_OF_MEMORY)?;
        let start = region.addresses().start;
        RESERVATIONS.lock().insert(start, region);
        Ok(start)
    }

    fn unreserve(&self, range: Range<u64>) {
        RESERVATIONS.lock().remove(&range.start);
    }

    fn create(&self, bytes: u64, mapped: Mapped) -> Result<Box<dyn backend::Backing>> {
        Ok(Box::new(Backing::new(self.group, bytes, mapped)?))
    }

    fn enforces_grants(&self) -> bool {
        true
    }
}

pub(crate) fn length(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

pub(crate) fn total_bytes() -> u64 {
    // SAFETY: no pointers are passed.
    let [pages, page] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let installed = pages.max(0) as u64 * page.max(0) as u64;
    installed.min(host::container_limit().unwrap_or(u64::MAX))
}

fn row(rows: Rows, index: u64) -> *mut u8 {
    (rows.start + index * rows.pitch) as *mut u8
}

/// # Safety
///
/// Both ends must hold the extent, since it is read and written unchecked.
pub(crate) unsafe fn copy(copy: &Copy) {
    for index in 0..copy.extent.height {
        // SAFETY: the caller's promise. The rows may overlap.
        unsafe {
            std::ptr::copy(
                row(copy.from, index),
                row(copy.to, index),
                copy.extent.width as usize,
            )
        };
    }
}

/// # Safety
///
/// The memory must hold the extent and be aligned to the element, since it is written unchecked.
pub(crate) unsafe fn fill(fill: &Fill) {
    let count = (fill.extent.width / u64::from(fill.element_bytes)) as usize;
    for index in 0..fill.extent.height {
        let start = row(fill.to, index);
        // SAFETY: the caller's promise.
        unsafe {
            match fill.element_bytes {
                1 => start.write_bytes(fill.value as u8, count),
                2 => std::slice::from_raw_parts_mut(start.cast(), count).fill(fill.value as u16),
                _ => std::slice::from_raw_parts_mut(start.cast(), count).fill(fill.value),
            }
        }
    }
}
