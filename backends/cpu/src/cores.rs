//! Groups of cores, and the threads that run kernels on them.

use std::sync::Arc;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use troika_core::{Code, Result};

/// A warp's registers and its threads' local arrays live on the stack.
const STACK_BYTES: usize = 64 << 20;

pub(crate) struct Cores {
    ids: Arc<[usize]>,
    threads: usize,
    idle_pools: Mutex<Vec<ThreadPool>>,
}

impl Cores {
    /// Cuts the cores that this process may use into one group for each share.
    pub fn cut(shares: &[u32]) -> Vec<Self> {
        let allowed = allowed_cores();
        // A container's quota can be less than the cores that it shows.
        let usable = std::thread::available_parallelism().map_or(1, usize::from);
        let count = shares.iter().sum::<u32>() as usize;
        let mut equal = (0..count).map(|index| share(&allowed, index, count));
        let group = |&size: &u32| Self {
            ids: (&mut equal)
                .take(size as usize)
                .flatten()
                .copied()
                .collect(),
            threads: (usable / count).max(1) * size as usize,
            idle_pools: Mutex::default(),
        };
        shares.iter().map(group).collect()
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Lends a pool. Kernels that run at once get one each, so that a kernel
    /// which waits for another never holds the threads that the other needs.
    pub fn with_pool<T>(&self, run: impl FnOnce(&ThreadPool) -> T) -> Result<T> {
        let idle = self.idle_pools.lock().pop();
        let pool = idle.map_or_else(|| self.start_pool(), Ok)?;
        let result = run(&pool);
        self.idle_pools.lock().push(pool);
        Ok(result)
    }

    fn start_pool(&self) -> Result<ThreadPool> {
        let ids = Arc::clone(&self.ids);
        ThreadPoolBuilder::new()
            .num_threads(self.threads)
            .stack_size(STACK_BYTES)
            .thread_name(|index| format!("troika-core-{index}"))
            .start_handler(move |_| pin_thread(&ids))
            .build()
            .map_err(|cause| {
                Code::OPERATING_SYSTEM.because(format!("cannot start threads: {cause}"))
            })
    }
}

/// Group `index` of `count` equal groups. Groups that outnumber the cores share them in turn.
fn share(cores: &[usize], index: usize, count: usize) -> &[usize] {
    match cores.len() / count {
        _ if cores.is_empty() => cores,
        0 => &cores[index % cores.len()..][..1],
        each => &cores[index * each..][..each],
    }
}

fn allowed_cores() -> Vec<usize> {
    // SAFETY: a zeroed set is an empty one, the size is its own, and the indices are inside it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &raw mut set);
        (0..libc::CPU_SETSIZE as usize)
            .filter(|&core| libc::CPU_ISSET(core, &set))
            .collect()
    }
}

/// A thread that cannot be pinned still works, so failure is ignored.
fn pin_thread(cores: &[usize]) {
    // SAFETY: as in `allowed_cores`, which is where the indices come from.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        cores.iter().for_each(|&core| libc::CPU_SET(core, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &raw const set);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(cores: &[usize], count: usize) -> Vec<&[usize]> {
        (0..count).map(|index| share(cores, index, count)).collect()
    }

    #[test]
    fn groups_are_equal_and_may_outnumber_the_cores() {
        assert_eq!(groups(&[0, 2, 4, 6, 8], 2), [[0, 2], [4, 6]]);
        assert_eq!(groups(&[3, 5], 3), [[3], [5], [3]]);
    }
}
