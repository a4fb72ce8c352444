//! The standard library, except that shuttle schedules its threads and what they share.

pub use std::*;

pub mod thread {
    pub use shuttle::thread::{Builder, JoinHandle, ThreadId, current, spawn, yield_now};
    pub use std::thread::{LocalKey, panicking};

    /// Whoever sleeps is waiting for another thread.
    pub fn sleep(_: std::time::Duration) {
        yield_now();
    }
}

pub mod sync {
    pub use shuttle::sync::{Condvar, Mutex, mpsc};
    pub use std::sync::{Arc, Weak};

    use parking_lot::switch;

    /// The real one would block the one real thread, on which its initialiser has to go on.
    #[derive(Debug)]
    pub struct OnceLock<T>(std::sync::OnceLock<T>, parking_lot::Mutex<()>);

    impl<T> OnceLock<T> {
        pub const fn new() -> Self {
            Self(std::sync::OnceLock::new(), parking_lot::Mutex::new(()))
        }

        pub fn get(&self) -> Option<&T> {
            switch();
            self.0.get()
        }

        pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
            self.get().unwrap_or_else(|| {
                let _alone = self.1.lock();
                self.0.get_or_init(make)
            })
        }
    }

    impl<T> From<T> for OnceLock<T> {
        fn from(value: T) -> Self {
            Self(value.into(), parking_lot::Mutex::new(()))
        }
    }

    impl<T> Default for OnceLock<T> {
        fn default() -> Self {
            Self::new()
        }
    }

    #[derive(Default)]
    pub struct Once(OnceLock<()>);

    impl Once {
        pub const fn new() -> Self {
            Self(OnceLock::new())
        }

        pub fn call_once(&self, call: impl FnOnce()) {
            self.0.get_or_init(call);
        }
    }

    /// Another thread may run before each operation. Unlike shuttle's own, these can be statics
    /// that outlive a schedule.
    pub mod atomic {
        pub use std::sync::atomic::Ordering;

        macro_rules! atomics {
            ($($name:ident($value:ty)),*) => {$(
                #[derive(Debug, Default)]
                pub struct $name(std::sync::atomic::$name);

                impl $name {
                    pub const fn new(value: $value) -> Self {
                        Self(std::sync::atomic::$name::new(value))
                    }
                }

                impl From<$value> for $name {
                    fn from(value: $value) -> Self {
                        Self::new(value)
                    }
                }

                impl std::ops::Deref for $name {
                    type Target = std::sync::atomic::$name;

                    fn deref(&self) -> &Self::Target {
                        super::switch();
                        &self.0
                    }
                }
            )*};
        }

        atomics!(
            AtomicBool(bool),
            AtomicU32(u32),
            AtomicU64(u64),
            AtomicUsize(usize)
        );
    }
}
