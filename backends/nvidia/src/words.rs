//! Words of pinned memory, by which the host and a stream wait for each other.
//!
//! Host functions would be simpler, but the driver runs all those of a context on
//! one thread, so one that the program has blocked would hold up ours. Nor does the
//! thread that watches words call the driver, whose lock a waiting call may hold.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use troika_core::backend::{Handle, Memory, Trigger};
use troika_core::{Code, Result};

use crate::context::Raw;

/// `CU_STREAM_WAIT_VALUE_GEQ`, which allows for wrapping.
const AT_LEAST: u32 = 0;

/// From a stream to the watcher and back. On an H200 it took from 8 to 11 us.
pub(crate) const ROUND_TRIP: Duration = Duration::from_micros(8);

/// The watcher stays awake this long after anything has happened, then naps.
const AWAKE: Duration = Duration::from_micros(500);
const NAP: Duration = Duration::from_micros(20);
const BETWEEN_HEALTH_CHECKS: Duration = Duration::from_millis(250);

#[repr(align(4096))]
struct Page([AtomicU32; 1024]);

/// It only counts up, so a stream that is late to see one use still passes during the next.
#[derive(Clone, Copy)]
struct Word {
    host: &'static AtomicU32,
    device: u64,
}

type FreeWords = Arc<Mutex<Vec<Word>>>;

/// A context's words. Their pages are never freed: a trigger may outlive the context.
#[derive(Default)]
pub(crate) struct Words(Mutex<FreeWords>);

impl Words {
    /// The context's reset has ended the pages' registration.
    pub fn forget(&self) {
        *self.0.lock() = FreeWords::default();
    }
}

/// One use of a word, which ends when the word reaches `goal`.
struct Use {
    word: Word,
    goal: u32,
    free: FreeWords,
}

impl Use {
    fn begin(context: &Raw) -> Result<Self> {
        let free = Arc::clone(&context.words.0.lock());
        loop {
            let word = free.lock().pop();
            if let Some(word) = word {
                let goal = word.host.load(Ordering::Relaxed).wrapping_add(1);
                return Ok(Self { word, goal, free });
            }
            let page = &Box::leak(Box::new(Page([const { AtomicU32::new(0) }; 1024]))).0;
            let start = page.as_ptr() as u64;
            let on_device = context.register(start..start + size_of::<Page>() as u64, 0)?;
            let words = page.iter().zip((on_device..).step_by(size_of::<u32>()));
            (free.lock()).extend(words.map(|(host, device)| Word { host, device }));
        }
    }

    fn is_over(&self) -> bool {
        self.word.host.load(Ordering::Acquire) == self.goal
    }

    fn recycle(&self) {
        self.free.lock().push(self.word);
    }
}

pub(crate) fn hold(context: &Raw, stream: Handle) -> Result<Trigger> {
    let used = Use::begin(context)?;
    let (address, goal) = (used.word.device, used.goal);
    let release = Trigger::new(move || {
        used.word.host.store(goal, Ordering::Release);
        used.recycle();
        // What the stream does next may be to notify.
        WATCHER.activity.fetch_add(1, Ordering::Relaxed);
    });
    // SAFETY: the stream is alive, and the word is registered and never freed.
    context.call(|api| unsafe { (api.cuStreamWaitValue32_v2)(stream, address, goal, AT_LEAST) })?;
    Ok(release)
}

pub(crate) fn notify(context: &Arc<Raw>, stream: Handle, trigger: Trigger) -> Result<()> {
    start_threads()?;
    let used = Use::begin(context)?;
    let (address, goal) = (used.word.device, used.goal);
    // SAFETY: the stream is alive, and the word is registered and never freed.
    context.call(|api| unsafe { (api.cuStreamWriteValue32_v2)(stream, address, goal, 0) })?;
    WATCHER.watches.lock().push(Watch {
        used,
        context: Arc::downgrade(context),
        abandoned: Arc::default(),
        _trigger: trigger,
    });
    WATCHER.activity.fetch_add(1, Ordering::Relaxed);
    WATCHER.added.notify_one();
    Ok(())
}

struct Watch {
    used: Use,
    context: Weak<Raw>,
    /// The word will never be written, since its context has had a fault.
    abandoned: Arc<AtomicBool>,
    _trigger: Trigger,
}

impl Watch {
    fn has_ended(&self) -> bool {
        let is_over = self.used.is_over();
        if is_over {
            self.used.recycle();
        }
        is_over || self.abandoned.load(Ordering::Relaxed)
    }
}

struct Watcher {
    watches: Mutex<Vec<Watch>>,
    added: Condvar,
    activity: AtomicU64,
}

static WATCHER: Watcher = Watcher {
    watches: Mutex::new(Vec::new()),
    added: Condvar::new(),
    activity: AtomicU64::new(0),
};

fn start_threads() -> Result<()> {
    static STARTED: OnceLock<Result<()>> = OnceLock::new();
    let start = |name: &str, work: fn()| {
        let thread = std::thread::Builder::new().name(name.into()).spawn(work);
        thread.map(drop).map_err(|cause| {
            Code::OPERATING_SYSTEM.because(format!(
                "cannot start the thread that watches streams: {cause}"
            ))
        })
    };
    let both = || start("troika-watch", watch).and(start("troika-health", abandon_faulty));
    STARTED.get_or_init(both).clone()
}

fn watch() {
    let (mut seen, mut since) = (0, Instant::now());
    loop {
        let ended: Vec<_> = {
            let mut watches = WATCHER.watches.lock();
            if since.elapsed() > AWAKE {
                (WATCHER.added).wait_while(&mut watches, |watches| watches.is_empty());
            }
            watches.extract_if(.., |watch| watch.has_ended()).collect()
        };
        let activity = WATCHER.activity.load(Ordering::Relaxed);
        if !ended.is_empty() || activity != seen {
            (seen, since) = (activity, Instant::now());
        } else if since.elapsed() > AWAKE {
            std::thread::sleep(NAP);
        } else {
            std::thread::yield_now();
        }
    }
}

/// Whether a context that gives this code runs no more work.
fn is_final(code: Code) -> bool {
    // Shut down or destroyed; ECC and NVLink errors; a kernel's faults; unknown.
    matches!(
        code.0,
        4 | 201 | 709 | 214 | 220 | 700 | 702 | 710 | 714..=719 | 999
    )
}

/// A stream stops at a fault, and whoever waits for it must still be released.
fn abandon_faulty() {
    loop {
        std::thread::sleep(BETWEEN_HEALTH_CHECKS);
        let mut waiting: Vec<_> = (WATCHER.watches.lock().iter())
            .map(|watch| {
                let free = Arc::clone(&watch.used.free);
                (watch.context.clone(), free, Arc::clone(&watch.abandoned))
            })
            .collect();
        waiting.sort_by_key(|(_, free, _)| Arc::as_ptr(free));
        for group in waiting.chunk_by(|a, b| Arc::ptr_eq(&a.1, &b.1)) {
            let (context, free, _) = &group[0];
            let is_running = context.upgrade().is_some_and(|context| {
                let was_reset = !Arc::ptr_eq(&context.words.0.lock(), free);
                !was_reset && !context.available().is_err_and(|error| is_final(error.code))
            });
            for (.., abandoned) in group {
                abandoned.fetch_or(!is_running, Ordering::Relaxed);
            }
        }
    }
}
