//! Leaves the summary and the files that were asked for, however the program ends.
//!
//! A signal handler can do next to nothing safely, so a thread writes and the handler waits for it.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use troika_core::{Moment, Report, Result, Settings, notice};

use crate::api::init::runtime;
use crate::boundary::guard;

const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
const REQUESTS: [c_int; 6] = [
    libc::SIGABRT,
    libc::SIGINT,
    libc::SIGTERM,
    libc::SIGHUP,
    libc::SIGQUIT,
    libc::SIGPIPE,
];

const TICK: Duration = Duration::from_millis(20);
const BETWEEN_WRITES: Duration = Duration::from_secs(1);

/// Lets the kernels of a program that ends without waiting for them print.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// How long a signal waits, since the thread that it stopped may hold a lock that the writer needs.
const PATIENCE_IN_TICKS: u32 = 500;

struct Duties {
    /// Not a forked child.
    process: u32,
    has_files: bool,
    has_summary: bool,
    verifies: bool,
}

static DUTIES: OnceLock<Duties> = OnceLock::new();
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static IS_WRITTEN: AtomicBool = AtomicBool::new(false);

fn duties() -> Option<&'static Duties> {
    DUTIES.get().filter(|it| it.process == std::process::id())
}

/// Before any back end opens: one that handles faults passes on those that are not its own.
pub(crate) fn catch_signals(settings: &Settings) {
    if settings.outputs().is_empty() {
        return;
    }
    for signal in FAULTS.into_iter().chain(REQUESTS) {
        // A container's first process is not ended by a signal that it does not handle.
        let is_fatal =
            std::process::id() != 1 || signal == libc::SIGABRT || FAULTS.contains(&signal);
        if is_fatal && handler_of(signal) == libc::SIG_DFL {
            set_handler(signal, own_handler());
        }
    }
}

/// Once the back ends are open, so that their own exit handlers run after ours.
pub(crate) fn prepare(settings: &Settings) {
    let duties = DUTIES.get_or_init(|| Duties {
        process: std::process::id(),
        has_files: !settings.outputs().is_empty(),
        has_summary: settings.has_summary(),
        verifies: settings.verify,
    });
    // SAFETY: the handler is ours, and this library is never unloaded.
    unsafe { libc::atexit(at_exit) };
    if duties.has_files {
        let writer = std::thread::Builder::new().name("troika-writer".into());
        // Without it, the files are still written at a normal exit.
        let _ = writer.spawn(keep_writing);
    }
}

/// `keep` gets the report, unless the files were complete already.
fn write(moment: Moment, keep: impl FnOnce(Report)) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    if IS_WRITTEN.load(SeqCst) {
        return Ok(());
    }
    let written = runtime().and_then(|it| {
        let (written, report) = it.write_and_report(moment);
        keep(report);
        written
    });
    IS_WRITTEN.store(moment != Moment::Meanwhile, SeqCst);
    written
}

fn keep_writing() {
    // SAFETY: zero bytes are a valid set, and the mask is this thread's own.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, std::ptr::null_mut());
    }
    let mut last = Instant::now();
    while !IS_WRITTEN.load(SeqCst) {
        std::thread::sleep(TICK);
        if let signal @ 1.. = SIGNAL.load(SeqCst) {
            guard(|| write(Moment::Signal(signal), drop));
            return;
        }
        if last.elapsed() >= BETWEEN_WRITES {
            guard(|| write(Moment::Meanwhile, drop));
            last = Instant::now();
        }
    }
}

extern "C" fn at_exit() {
    let Some(duties) = duties() else {
        return;
    };
    crate::phase::end();
    let mut written = None;
    if SIGNAL.load(SeqCst) == 0 && duties.has_files {
        guard(|| write(Moment::Exit, |report| written = Some(report)));
    }
    if SIGNAL.load(SeqCst) != 0 {
        // Another thread's handler is about to end the process, which must not seem to succeed.
        std::thread::sleep(2 * PATIENCE_IN_TICKS * TICK);
    }
    if duties.has_summary || duties.verifies {
        guard(|| {
            let runtime = runtime()?;
            let report = written.unwrap_or_else(|| runtime.report());
            if duties.has_summary && report.has_launches() {
                without_sigpipe(|| notice(&report.summary()));
            }
            let verdict = report.verification_summary().filter(|_| duties.verifies);
            verdict.inspect(|line| notice(line));
            Ok(())
        });
    }
    guard(|| runtime().map(|it| _ = it.finishes_within(LAST_WAIT)));
}

/// A reader of stderr that has left must not change the program's exit status.
fn without_sigpipe(print: impl FnOnce()) {
    // SAFETY: zero bytes are a valid set and time, and the mask is this thread's own.
    unsafe {
        let ([mut pipe, mut before], no_time) =
            std::mem::zeroed::<([libc::sigset_t; 2], libc::timespec)>();
        libc::sigaddset(&raw mut pipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const pipe, &raw mut before);
        print();
        libc::sigtimedwait(&raw const pipe, std::ptr::null_mut(), &raw const no_time);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
    }
}

fn own_handler() -> usize {
    on_signal as extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) as usize
}

extern "C" fn on_signal(signal: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    // A handler that replaced ours is passing the signal on, and has dealt with it. A fault would recur.
    if handler_of(signal) != own_handler() && !FAULTS.contains(&signal) {
        return;
    }
    if duties().is_some() {
        let _ = SIGNAL.compare_exchange(0, signal, SeqCst, SeqCst);
        for _ in (0..PATIENCE_IN_TICKS).take_while(|_| !IS_WRITTEN.load(SeqCst)) {
            std::thread::sleep(TICK);
        }
    }
    set_handler(signal, libc::SIG_DFL);
    // SAFETY: it is safe in a handler. The signal is delivered when that returns, where it first was.
    unsafe { libc::raise(signal) };
}

fn handler_of(signal: c_int) -> usize {
    // SAFETY: zero bytes are a valid action, and the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction
    }
}

fn set_handler(signal: c_int, handler: usize) {
    // SAFETY: the handler is the default or `on_signal`, which makes only calls that are safe in one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(signal, &raw const action, std::ptr::null_mut());
    }
}
