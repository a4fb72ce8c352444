//! A context's limits for its kernels, with NVIDIA's defaults and rounding.

pub use troika_common::settings::DEFAULT_PRINTF_BYTES;

pub const DEFAULT_STACK_BYTES: u64 = 1 << 10;
pub const DEFAULT_HEAP_BYTES: u64 = 8 << 20;

/// `None` if that is more than a GPU allows.
pub fn stack_bytes(wanted: u64) -> Option<u64> {
    (wanted < 512 << 10).then(|| wanted.next_multiple_of(16))
}

pub fn heap_bytes(wanted: u64) -> u64 {
    wanted.clamp(4 << 20, 16 << 30).next_multiple_of(64 << 10)
}
