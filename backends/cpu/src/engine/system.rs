//! The functions that a running kernel calls.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::LazyLock;
use std::time::Instant;

use troika_ptx::lower::cpu::abi::{Context, Header, SystemCall};

use super::fragment::Fragment;
use super::printf;

/// Where these functions leave things for the worker, which is the context's `host`.
pub(super) struct Mailbox {
    frame_bytes: usize,
    splits: RefCell<Vec<Fragment>>,
    /// The first lane that failed an assertion, and its message.
    assertion: RefCell<Option<(usize, String)>>,
}

impl Mailbox {
    pub fn new(frame_bytes: usize) -> Self {
        Self {
            frame_bytes,
            splits: RefCell::default(),
            assertion: RefCell::default(),
        }
    }

    pub fn take_split(&self) -> Option<Fragment> {
        self.splits.borrow_mut().pop()
    }

    pub fn take_assertion(&self) -> Option<(usize, String)> {
        self.assertion.take()
    }
}

/// # Safety
///
/// `context` and `frame` must be those that a worker gave to the kernel that is running.
pub(super) unsafe extern "C" fn split(context: *const Context, frame: *const Header) {
    // SAFETY: the worker's context points to its mailbox.
    let (warp, mailbox) = unsafe { ((*context).warp, &*(*context).host.cast::<Mailbox>()) };
    let mut copy = Fragment::new(warp as usize, mailbox.frame_bytes);
    // SAFETY: both frames have that size, and the copy is new.
    unsafe {
        copy.as_mut_ptr()
            .cast::<u8>()
            .copy_from_nonoverlapping(frame.cast(), mailbox.frame_bytes)
    };
    mailbox.splits.borrow_mut().push(copy);
}

/// # Safety
///
/// `context` must be the one that a worker gave to the kernel that is running, and the arguments
/// must be valid for the function.
pub(super) unsafe extern "C" fn call(
    context: *const Context,
    function: SystemCall,
    lane: u32,
    first: u64,
    second: u64,
    third: u64,
    fourth: u64,
    _char_size: u64,
) -> u64 {
    // SAFETY: the worker's context points to its mailbox, and the caller vouches for the arguments.
    unsafe {
        match function {
            SystemCall::Printf => return i64::from(printf::print(first, second)) as u64,
            SystemCall::Malloc => return libc::malloc(first as usize).expose_provenance() as u64,
            SystemCall::Free => libc::free(with_exposed_provenance_mut(first as usize)),
            SystemCall::AssertFail => {
                let [condition, file, function] =
                    [first, second, fourth].map(|text| String::from_utf8_lossy(c_string(text)));
                let message =
                    format!("{file}:{third}: {function}: Assertion `{condition}` failed.");
                (*(*context).host.cast::<Mailbox>())
                    .assertion
                    .borrow_mut()
                    .get_or_insert((lane as usize, message));
            }
        }
    }
    0
}

pub(super) extern "C" fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

/// # Safety
///
/// `address` must be null, or that of a NUL-terminated string that outlives the result.
pub(super) unsafe fn c_string<'a>(address: u64) -> &'a [u8] {
    if address == 0 {
        return b"(null)";
    }
    // SAFETY: passed on from the caller.
    unsafe { CStr::from_ptr(with_exposed_provenance::<c_char>(address as usize)).to_bytes() }
}
