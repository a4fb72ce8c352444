//! Memory that kernels reach by address.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;

/// Zeroed bytes that Rust holds no references into, so that kernels may write them at any time.
pub(super) struct Buffer {
    allocation: NonNull<u8>,
    layout: Layout,
    address: u64,
}

// SAFETY: a `Buffer` owns its allocation, and gives out only its address.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `None` if the host has no room.
    pub fn zeroed(bytes: usize, alignment: usize) -> Option<Self> {
        // Aligned by hand: asked for more than malloc's alignment, the allocator touches every page.
        let layout = Layout::from_size_align(bytes.checked_add(alignment.max(1))?, 1).ok()?;
        // SAFETY: the size is not zero.
        let allocation = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        let address = allocation
            .as_ptr()
            .expose_provenance()
            .next_multiple_of(alignment) as u64;
        Some(Self {
            allocation,
            layout,
            address,
        })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Copies `bytes` to the start.
    pub fn fill(&mut self, bytes: &[u8]) {
        let padding = self.address as usize - self.allocation.as_ptr().addr();
        assert!(
            padding + bytes.len() <= self.layout.size(),
            "the bytes do not fit"
        );
        // SAFETY: the range was just checked, and `bytes` cannot be in an allocation that is ours.
        unsafe {
            self.allocation
                .as_ptr()
                .add(padding)
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: allocated in `zeroed` with this layout.
        unsafe { dealloc(self.allocation.as_ptr(), self.layout) }
    }
}
