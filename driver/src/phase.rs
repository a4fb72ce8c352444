//! When calls are served: from `cuInit` until the process exits, and not in a forked child.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use troika_core::{Code, Result};

const UNSTARTED: u8 = 0;
const RUNNING: u8 = 1;
/// The child has the devices' state but none of their threads, so a call would wait for ever.
const FORKED: u8 = 2;
const ENDED: u8 = 3;

static PHASE: AtomicU8 = AtomicU8::new(UNSTARTED);

/// Once the devices are open.
pub(crate) fn start() {
    extern "C" fn mark_child() {
        PHASE.store(FORKED, Relaxed);
    }
    if (PHASE.compare_exchange(UNSTARTED, RUNNING, Relaxed, Relaxed)).is_ok() {
        // SAFETY: the handler only stores to an atomic, and this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(mark_child)) };
    }
}

/// From our exit handler on. NVIDIA's driver too refuses the handlers that were registered before `cuInit`.
pub(crate) fn end() {
    PHASE.store(ENDED, Relaxed);
}

/// The errors have no message, since the CUDA runtime makes calls as any process exits.
pub(crate) fn check() -> Result<()> {
    match PHASE.load(Relaxed) {
        RUNNING => Ok(()),
        ENDED => Err(Code::DEINITIALIZED.into()),
        _ => Err(Code::NOT_INITIALIZED.into()),
    }
}

/// The same for `cuInit`.
pub(crate) fn check_start() -> Result<()> {
    match PHASE.load(Relaxed) {
        UNSTARTED => Ok(()),
        _ => check(),
    }
}

/// For our cuBLAS, which starts the driver itself, and whose handles are often destroyed at exit.
pub(crate) fn check_not_forked() -> Result<()> {
    Code::NOT_INITIALIZED.unless(PHASE.load(Relaxed) != FORKED)
}
