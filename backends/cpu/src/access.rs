//! Which devices' kernels may not touch which memory.
//!
//! Groups of cores share one address space, so a pointer to another device's
//! memory would simply work. This table lets kernels refuse it, as two cards would.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use troika_core::backend::GRANULE;

/// Granules in 48 bits of addresses. Only the table's touched pages take memory.
pub(crate) const GRANULES: usize = ((1 << 48) / GRANULE) as usize;

/// For each granule, a bit for each group that is kept out. Empty if it could not be mapped.
static TABLE: LazyLock<&[AtomicU64]> = LazyLock::new(|| {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a fresh mapping is zeroed, aligned and ours alone, and is never unmapped.
    unsafe {
        match libc::mmap(std::ptr::null_mut(), GRANULES * 8, protection, flags, -1, 0) {
            libc::MAP_FAILED => &[],
            table => std::slice::from_raw_parts(table.cast(), GRANULES),
        }
    }
});

/// The groups that have ever been kept out of anything.
static RESTRICTED: AtomicU64 = AtomicU64::new(0);

/// The owner of each restricted range, by its start.
static OWNERS: Mutex<BTreeMap<u64, u8>> = Mutex::new(BTreeMap::new());

/// Keeps the groups in the mask `denied` out of granules that belong to `owner`.
pub(crate) fn restrict(range: Range<u64>, owner: u8, denied: u64) {
    let mut owners = OWNERS.lock();
    while let Some((&start, _)) = owners.range(range.clone()).next() {
        owners.remove(&start);
    }
    if denied != 0 {
        owners.insert(range.start, owner);
    }
    if RESTRICTED.fetch_or(denied, Relaxed) | denied != 0 {
        let granules = (range.start / GRANULE) as usize..(range.end / GRANULE) as usize;
        let entries = TABLE.get(granules).unwrap_or_default();
        entries
            .iter()
            .for_each(|entry| entry.store(denied, Relaxed));
    }
}

/// The table, of [`GRANULES`] entries, if the kernels of `group` have to consult it.
pub(crate) fn table_for(group: u8) -> Option<&'static [AtomicU64]> {
    (RESTRICTED.load(Relaxed) >> group & 1 == 1 && !TABLE.is_empty()).then(|| *TABLE)
}

/// The group that owns a restricted address.
pub(crate) fn owner_of(address: u64) -> Option<u8> {
    OWNERS
        .lock()
        .range(..=address)
        .next_back()
        .map(|(_, &owner)| owner)
}
