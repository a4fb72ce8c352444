//! Holds links to the speeds that a topology states.
//!
//! The real copy runs at the host's speed. Its queue is then held until the
//! moment when the stated link, which carries one copy at a time, would be done.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use troika_partitioner::Crossing;
use troika_topology::{DeviceId, Limit};

use super::Signal;
use crate::backend::{Queue, Trigger};
use crate::machine::Machine;
use crate::{Code, Result};

/// A sleep overshoots by up to about this much, so the rest is spent awake.
const AWAKE: Duration = Duration::from_micros(200);

/// A copy that a mistaken speed would make longer takes this long.
const LONGEST: Duration = Duration::from_secs(u32::MAX as u64);

#[derive(Default)]
pub(super) struct Pacer(Arc<Clock>);

#[derive(Default)]
struct Clock {
    schedule: Mutex<Schedule>,
    changed: Condvar,
}

#[derive(Default)]
struct Schedule {
    busy_until: BTreeMap<(DeviceId, DeviceId), Instant>,
    arrivals: BTreeMap<Instant, Vec<Trigger>>,
    has_thread: bool,
}

impl Schedule {
    /// When a copy that is ready at `now` arrives.
    fn book(&mut self, crossing: Crossing, limit: Limit, now: Instant) -> Instant {
        let seconds = crossing.bytes as f64 / limit.bytes_per_second;
        let length = Duration::try_from_secs_f64(seconds).unwrap_or(LONGEST);
        let link = self.busy_until.entry((crossing.from, crossing.to));
        let busy_until = link.or_insert(now);
        *busy_until = now.max(*busy_until) + length.min(LONGEST);
        *busy_until + limit.latency.min(LONGEST)
    }
}

impl Clock {
    fn run(&self) {
        let mut schedule = self.schedule.lock();
        loop {
            let Some(first) = schedule.arrivals.first_entry() else {
                self.changed.wait(&mut schedule);
                continue;
            };
            let left = first.key().saturating_duration_since(Instant::now());
            if left.is_zero() {
                let arrived = first.remove();
                MutexGuard::unlocked(&mut schedule, || drop(arrived));
            } else if left > AWAKE {
                self.changed.wait_for(&mut schedule, left - AWAKE);
            } else {
                MutexGuard::unlocked(&mut schedule, std::thread::yield_now);
            }
        }
    }

    fn start(self: &Arc<Self>) -> Result<()> {
        let mut schedule = self.schedule.lock();
        if !schedule.has_thread {
            let clock = Arc::clone(self);
            let thread = std::thread::Builder::new().name("troika-links".into());
            thread.spawn(move || clock.run()).map_err(|cause| {
                Code::OPERATING_SYSTEM
                    .because(format!("cannot start the thread that paces links: {cause}"))
            })?;
            schedule.has_thread = true;
        }
        Ok(())
    }
}

impl Machine {
    /// Puts a copy on its link once `queue` gets this far, and gives its arrival.
    /// `None` if the link has no limit.
    pub fn depart(&self, queue: &dyn Queue, crossing: Crossing) -> Result<Option<Signal>> {
        let Some(mut limit) = self.topology.limit(crossing.from, crossing.to) else {
            return Ok(None);
        };
        limit.latency = limit.latency.saturating_sub(queue.relay_time());
        let clock = Arc::clone(&self.transit.pacer.0);
        clock.start()?;
        let (arrival, arrive) = Signal::new();
        queue.notify(Trigger::new(move || {
            let mut schedule = clock.schedule.lock();
            let due = schedule.book(crossing, limit, Instant::now());
            schedule.arrivals.entry(due).or_default().push(arrive);
            clock.changed.notify_one();
        }))?;
        Ok(Some(arrival))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_share_a_link_but_not_its_latency_or_its_other_direction() {
        let limit = Limit {
            bytes_per_second: 1000.0,
            latency: Duration::from_secs(1),
        };
        let (mut schedule, start) = (Schedule::default(), Instant::now());
        let mut arrival = |from, to, ready| {
            let crossing = Crossing {
                from: DeviceId(from),
                to: DeviceId(to),
                bytes: 10_000,
            };
            let ready = start + Duration::from_secs(ready);
            (schedule.book(crossing, limit, ready) - start).as_secs()
        };

        assert_eq!(arrival(0, 1, 0), 11);
        assert_eq!(arrival(0, 1, 2), 21);
        assert_eq!(arrival(1, 0, 2), 13);
        assert_eq!(arrival(0, 1, 50), 61);
    }
}
