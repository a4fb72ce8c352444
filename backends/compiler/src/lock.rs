//! Advisory locks on files, which also end when their process dies.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

pub(crate) struct Locked(pub File);

impl Locked {
    /// Gives the file back if another holds it. On a file system with no locks, nobody does.
    pub fn attempt(file: File) -> Result<Self, File> {
        // SAFETY: the descriptor is open.
        let failed = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } != 0;
        match failed && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock {
            true => Err(file),
            false => Ok(Self(file)),
        }
    }
}

impl Drop for Locked {
    /// Closing would not do: a child that the program forked meanwhile has the descriptor too.
    fn drop(&mut self) {
        // SAFETY: the descriptor is open.
        unsafe { libc::flock(self.0.as_raw_fd(), libc::LOCK_UN) };
    }
}
