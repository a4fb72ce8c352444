//! The host's memory, at addresses that a program gave.

use troika_core::backend::Copy;

/// False only if reading the byte would crash. Where the system will not say, it is true.
pub(crate) fn is_readable(address: u64) -> bool {
    let mut byte = 0u8;
    let piece = |iov_base| libc::iovec {
        iov_base,
        iov_len: 1,
    };
    let (to, from) = (piece((&raw mut byte).cast()), piece(address as *mut _));
    // SAFETY: the kernel writes the one byte of ours, and checks the other address.
    let read = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
    read == 1 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

pub(crate) fn copy(copy: &Copy) {
    for row in 0..copy.extent.height {
        let [from, to] = [copy.from, copy.to].map(|rows| rows.start + row * rows.pitch);
        // SAFETY: each end is checked pinned memory, or pageable memory that the program vouches for.
        unsafe { std::ptr::copy(from as *const u8, to as *mut u8, copy.extent.width as usize) };
    }
}
