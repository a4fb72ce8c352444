//! What core uses of `parking_lot`, scheduled by shuttle.
//!
//! Shuttle's own wrapper has no timed, recursive or reentrant locks.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lock_api::{GuardNoSend, RawRwLock as _, RawRwLockTimed as _};
use shuttle::sync::mpsc::{Sender, channel};

pub type Mutex<T> = lock_api::Mutex<Raw, T>;
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, Raw, T>;
pub type MappedMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, Raw, T>;
pub type ReentrantMutex<T> = lock_api::ReentrantMutex<Raw, Threads, T>;
pub type RwLock<T> = lock_api::RwLock<Raw, T>;
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, Raw, T>;
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, Raw, T>;

/// Lets the scheduler choose another thread.
pub fn switch() {
    if !std::thread::panicking() {
        shuttle::thread::sleep(Duration::ZERO);
    }
}

/// Its real lock is never held across a switch.
pub struct Raw(std::sync::Mutex<State>);

struct State {
    readers: usize,
    is_written: bool,
    /// As in the real lock, they keep out readers that are not recursive.
    waiting_writers: usize,
    /// Dropping one wakes its thread.
    sleepers: Vec<Sender<()>>,
}

impl State {
    fn write(&mut self) -> bool {
        self.readers == 0 && !std::mem::replace(&mut self.is_written, true)
    }

    fn read(&mut self) -> bool {
        self.waiting_writers == 0 && self.read_recursively()
    }

    fn read_recursively(&mut self) -> bool {
        self.readers += usize::from(!self.is_written);
        !self.is_written
    }
}

impl Raw {
    const fn new() -> Self {
        Self(std::sync::Mutex::new(State {
            readers: 0,
            is_written: false,
            waiting_writers: 0,
            sleepers: Vec::new(),
        }))
    }

    fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.0.lock().unwrap())
    }

    fn attempt(&self, take: fn(&mut State) -> bool) -> bool {
        switch();
        self.with(take)
    }

    /// A timed wait gives up once the others have had a turn.
    fn attempt_twice(&self, take: fn(&mut State) -> bool) -> bool {
        self.attempt(take) || {
            shuttle::thread::yield_now();
            self.with(take)
        }
    }

    fn wait(&self, take: fn(&mut State) -> bool) {
        while !self.with(take) {
            let (sleeper, woken) = channel();
            self.with(|state| state.sleepers.push(sleeper));
            let _ = woken.recv();
        }
    }

    fn release(&self, change: fn(&mut State)) {
        self.with(change);
        drop(self.with(|state| std::mem::take(&mut state.sleepers)));
    }
}

// SAFETY: `State` admits either one writer or any number of readers.
unsafe impl lock_api::RawRwLock for Raw {
    const INIT: Self = Self::new();
    type GuardMarker = GuardNoSend;

    fn lock_shared(&self) {
        switch();
        self.wait(State::read);
    }

    fn try_lock_shared(&self) -> bool {
        self.attempt(State::read)
    }

    unsafe fn unlock_shared(&self) {
        self.release(|state| state.readers -= 1);
    }

    fn lock_exclusive(&self) {
        switch();
        self.with(|state| state.waiting_writers += 1);
        self.wait(State::write);
        self.with(|state| state.waiting_writers -= 1);
    }

    fn try_lock_exclusive(&self) -> bool {
        self.attempt(State::write)
    }

    unsafe fn unlock_exclusive(&self) {
        self.release(|state| state.is_written = false);
    }
}

// SAFETY: likewise.
unsafe impl lock_api::RawRwLockRecursive for Raw {
    fn lock_shared_recursive(&self) {
        switch();
        self.wait(State::read_recursively);
    }

    fn try_lock_shared_recursive(&self) -> bool {
        self.attempt(State::read_recursively)
    }
}

// SAFETY: likewise.
unsafe impl lock_api::RawRwLockTimed for Raw {
    type Duration = Duration;
    type Instant = Instant;

    fn try_lock_shared_for(&self, _: Duration) -> bool {
        self.attempt_twice(State::read)
    }

    fn try_lock_shared_until(&self, _: Instant) -> bool {
        self.attempt_twice(State::read)
    }

    fn try_lock_exclusive_for(&self, _: Duration) -> bool {
        self.attempt_twice(State::write)
    }

    fn try_lock_exclusive_until(&self, _: Instant) -> bool {
        self.attempt_twice(State::write)
    }
}

// SAFETY: it is the writer's side of that lock.
unsafe impl lock_api::RawMutex for Raw {
    const INIT: Self = Self::new();
    type GuardMarker = GuardNoSend;

    fn lock(&self) {
        self.lock_exclusive();
    }

    fn try_lock(&self) -> bool {
        self.try_lock_exclusive()
    }

    unsafe fn unlock(&self) {
        // SAFETY: the caller holds it.
        unsafe { self.unlock_exclusive() }
    }
}

// SAFETY: likewise.
unsafe impl lock_api::RawMutexTimed for Raw {
    type Duration = Duration;
    type Instant = Instant;

    fn try_lock_for(&self, time: Duration) -> bool {
        self.try_lock_exclusive_for(time)
    }

    fn try_lock_until(&self, end: Instant) -> bool {
        self.try_lock_exclusive_until(end)
    }
}

pub struct Threads;

// SAFETY: no two of a schedule's threads have the same number.
unsafe impl lock_api::GetThreadId for Threads {
    const INIT: Self = Self;

    fn nonzero_thread_id(&self) -> NonZeroUsize {
        NonZeroUsize::MIN.saturating_add(shuttle::current::me().into())
    }
}

/// Core's only one paces links by the clock, which a schedule does not have.
#[derive(Default)]
pub struct Condvar(());

impl Condvar {
    pub fn wait<T>(&self, _: &mut MutexGuard<'_, T>) {
        panic!("the model has no paced links");
    }

    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _: Duration) {
        self.wait(guard);
    }

    pub fn notify_one(&self) {}
}
