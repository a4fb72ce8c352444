//! Holds queues up at random, so that a missing edge between two of them changes a result.
//!
//! A queue only ever sleeps in its own thread, and for a bounded time, so this adds no edge.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;
use troika_core::{Code, Result};

const VARIABLE: &str = "TROIKA_DELAY";

/// One command in so many is delayed.
const RARITY: u32 = 3;

/// Every factor of two between these is as likely as any other.
const SHORTEST: Duration = Duration::from_micros(10);
const LONGEST: Duration = Duration::from_millis(30);

/// A process's queues sleep for this long in all, and beyond it for half of the time.
const ALLOWANCE: Duration = Duration::from_secs(2);

/// What the queues of a process share.
struct Source {
    seed: u64,
    queues: AtomicU64,
    started: Instant,
    slept_microseconds: AtomicU64,
}

static SOURCE: LazyLock<Result<Option<Source>>> = LazyLock::new(|| {
    let text = std::env::var_os(VARIABLE).filter(|text| !text.is_empty());
    let source = |text: &str| match text.trim().parse() {
        Ok(seed) => Ok(Source::new(seed)),
        Err(_) => Err(Code::INVALID_VALUE.because(format!(
            "{VARIABLE}: `{text}` is not a seed. Use a whole number, or unset it."
        ))),
    };
    text.map(|text| source(&text.to_string_lossy())).transpose()
});

impl Source {
    fn new(seed: u64) -> Self {
        Self {
            seed,
            queues: AtomicU64::new(0),
            started: Instant::now(),
            slept_microseconds: AtomicU64::new(0),
        }
    }

    fn next_queue(&self) -> Delays<'_> {
        let number = self.queues.fetch_add(1, Relaxed);
        Delays {
            source: self,
            random: Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ number),
            timing: Timing::Off,
        }
    }

    fn grant(&self, delay: Duration, age: Duration) -> bool {
        let limit = (ALLOWANCE + age / 2).as_micros() as u64;
        let add = |slept| (slept < limit).then(|| slept + delay.as_micros() as u64);
        (self.slept_microseconds.fetch_update(Relaxed, Relaxed, add)).is_ok()
    }
}

/// One command between two timed events is not delayed apart from them: the cost model would
/// take that for its duration.
#[derive(Clone, Copy)]
enum Timing {
    Off,
    Started,
    AboutToEnd,
}

/// Those of one queue.
pub(crate) struct Delays<'a> {
    source: &'a Source,
    random: Rng,
    timing: Timing,
}

impl Delays<'_> {
    /// `None` unless the variable asks for them.
    pub fn for_new_queue() -> Result<Option<Delays<'static>>> {
        let source = SOURCE.as_ref().map_err(Clone::clone)?;
        Ok(source.as_ref().map(Source::next_queue))
    }

    /// Perhaps sleeps, ahead of a command.
    pub fn pause(&mut self, is_timed_event: bool) {
        if let Some(delay) = self.draw(is_timed_event)
            && self.source.grant(delay, self.source.started.elapsed())
        {
            std::thread::sleep(delay);
        }
    }

    fn draw(&mut self, is_timed_event: bool) -> Option<Duration> {
        let is_inside;
        (self.timing, is_inside) = match (self.timing, is_timed_event) {
            (Timing::Started, false) => (Timing::AboutToEnd, true),
            (Timing::AboutToEnd, true) => (Timing::Off, true),
            (_, true) => (Timing::Started, false),
            (_, false) => (Timing::Off, false),
        };
        let factor = LONGEST.div_duration_f64(SHORTEST).powf(self.random.f64());
        (!is_inside && self.random.u32(..RARITY) == 0).then(|| SHORTEST.mul_f64(factor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays_of_next_queue(source: &Source) -> Vec<Duration> {
        let mut queue = source.next_queue();
        (0..3000).filter_map(|_| queue.draw(false)).collect()
    }

    #[test]
    fn a_seed_gives_each_queue_its_own_delays_in_every_run() {
        let [first, again, other] = [7, 7, 8].map(Source::new);
        let delays = delays_of_next_queue(&first);
        assert_eq!(delays, delays_of_next_queue(&again));
        assert_ne!(delays, delays_of_next_queue(&first));
        assert_ne!(delays, delays_of_next_queue(&other));
    }

    #[test]
    fn most_delays_are_short_and_some_are_long() {
        let mut delays = delays_of_next_queue(&Source::new(0));
        delays.sort();
        assert!((900..1100).contains(&delays.len()));
        assert!(delays[500] < LONGEST / 30);
        assert!(delays[delays.len() - 50] > LONGEST / 2);
    }

    #[test]
    fn a_timed_command_is_delayed_only_with_its_events() {
        let source = Source::new(0);
        let mut queue = source.next_queue();
        let rounds = (0..100).map(|_| [true, false, true].map(|it| queue.draw(it).is_some()));
        let delayed: Vec<_> = rounds.filter(|it| it.contains(&true)).collect();
        assert!(!delayed.is_empty());
        assert!(delayed.iter().all(|it| *it == [true, false, false]));
    }

    #[test]
    fn a_long_run_sleeps_for_half_of_its_time() {
        let (source, second) = (Source::new(0), Duration::from_secs(1));
        let granted = |age| (0..100).filter(|_| source.grant(second, age)).count();
        assert_eq!(granted(Duration::ZERO), 2);
        assert_eq!(granted(20 * second), 10);
    }
}
