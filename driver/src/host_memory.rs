//! The host's memory, at addresses that a program gave.

use troika_core::backend::Copy;

/// Whether the byte can be read without a signal. Where the system will not say, it is true.
///
/// Linux reads a new signal mask before it looks at what to do with it, as Abseil found.
pub(crate) fn is_readable(address: u64) -> bool {
    const NO_ACTION: libc::c_long = -1;
    const MASK_BYTES: u64 = 8;
    let mask = address / MASK_BYTES * MASK_BYTES;
    // SAFETY: the kernel checks the address, and then refuses the action.
    let status = unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            NO_ACTION,
            mask,
            0usize,
            MASK_BYTES,
        )
    };
    let is_fault =
        status != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT);
    mask != 0 && !is_fault
}

pub(crate) fn copy(copy: &Copy) {
    for row in 0..copy.extent.height {
        let [from, to] = [copy.from, copy.to].map(|rows| rows.start + row * rows.pitch);
        // SAFETY: each end is checked pinned memory, or pageable memory that the program vouches for.
        unsafe { std::ptr::copy(from as *const u8, to as *mut u8, copy.extent.width as usize) };
    }
}
