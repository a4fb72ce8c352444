//! Keeps the program's floating-point modes out of Troika's own arithmetic.
//!
//! A program may trap exceptions, round another way, or flush subnormals, as `-ffast-math` does.
//! Rust assumes none of that, and a thread that we start takes the modes of its creator.

use std::arch::asm;

/// The thread has the default modes until this is dropped.
pub(crate) struct DefaultModes(u64);

impl DefaultModes {
    #[inline]
    pub fn enter() -> Self {
        let theirs = read();
        if theirs & !RAISED != DEFAULT {
            write(DEFAULT);
        }
        Self(theirs)
    }
}

impl Drop for DefaultModes {
    #[inline]
    fn drop(&mut self) {
        if read() != self.0 {
            write(self.0);
        }
    }
}

/// The control register's default, and its bits that only record exceptions.
const DEFAULT: u64 = if cfg!(target_arch = "x86_64") {
    0x1f80
} else {
    0
};
const RAISED: u64 = if cfg!(target_arch = "x86_64") {
    0x3f
} else {
    0
};

#[inline]
fn read() -> u64 {
    let mut control = 0;
    // SAFETY: it only fills in `control`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("stmxcsr [{}]", in(reg) &raw mut control, options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, fpcr", inout(reg) control, options(nostack, preserves_flags));
    }
    control
}

#[inline]
fn write(control: u64) {
    // SAFETY: these are the modes that Rust assumes, or the caller's own on the way back to it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("ldmxcsr [{}]", in(reg) &raw const control, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("msr fpcr, {}", in(reg) control, options(nostack));
    }
}
