//! Small programs with several threads, each under many schedules of those threads and the queues.
//!
//! A wrong word, an error, the use of freed memory, a deadlock or a leaked queue fails a schedule.

mod explicit;
mod fake;
mod merged;
mod rig;

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, FailurePersistence, Runner};

const SCHEDULES: u64 = 300;

/// The changes of priority in a schedule, and one more.
const DEPTH: usize = 8;

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some((text.parse()).unwrap_or_else(|_| panic!("{name} must be a number, not `{text}`")))
}

/// Most schedules go by priorities, which can keep a thread or a queue waiting for long. The
/// others choose afresh at each step.
fn check(program: fn()) {
    let seed = variable("TROIKA_TEST_SEED").unwrap_or(0);
    let count = variable("TROIKA_TEST_COUNT").unwrap_or(SCHEDULES) as usize;
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    config.failure_persistence = FailurePersistence::None;
    let by_priority = PctScheduler::new_from_seed(seed, DEPTH, count - count / 3);
    Runner::new(by_priority, config.clone()).run(program);
    Runner::new(RandomScheduler::new_from_seed(seed, count / 3), config).run(program);
}

/// The scheduler's choice, so that one test covers several machines.
fn pick<T: Copy>(choices: &[T]) -> T {
    use shuttle::rand::{RngCore, thread_rng};

    choices[thread_rng().next_u64() as usize % choices.len()]
}
