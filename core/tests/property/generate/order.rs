//! Keeps a program free of races between its streams, with no more order than that takes.

use super::Generator;
use crate::kernel::one_in;
use crate::program::{Call, EVENTS, STREAMS};
use crate::reference::Touched;

/// The host counts as one more stream.
pub const HOST: usize = STREAMS;

/// For each stream, how many of its calls are known to have finished.
type Clock = [u32; STREAMS + 1];

fn join(clock: &mut Clock, other: Clock) {
    (clock.iter_mut().zip(other)).for_each(|(known, also)| *known = also.max(*known));
}

#[derive(Default)]
pub struct Order {
    pub is_blocking: [bool; STREAMS],
    clocks: [Clock; STREAMS + 1],
    events: [Clock; EVENTS],
    /// The stream and count of each call that touched memory.
    past: Vec<(usize, u32, Touched)>,
}

impl Order {
    /// What a call in `stream` would come after.
    fn start(&self, stream: usize) -> Clock {
        let mut clock = self.clocks[stream];
        join(&mut clock, self.clocks[HOST]);
        if stream != HOST && self.is_blocking[stream] {
            let is_implied = |&other: &usize| self.is_blocking[other] && stream.min(other) == 0;
            (0..STREAMS)
                .filter(is_implied)
                .for_each(|other| join(&mut clock, self.clocks[other]));
        }
        clock
    }

    fn issue(&mut self, stream: usize) -> Clock {
        self.clocks[stream] = self.start(stream);
        self.clocks[stream][stream] += 1;
        self.clocks[stream]
    }

    /// The latest call that would race with `touched` in `stream`.
    fn race(&self, stream: usize, touched: &Touched) -> Option<(usize, u32)> {
        let known = self.start(stream);
        let mut past = self.past.iter().rev();
        let found = past
            .find(|(other, count, earlier)| *count > known[*other] && earlier.conflicts(touched));
        found.map(|&(other, count, _)| (other, count))
    }
}

impl Generator {
    /// Adds a call that touches no memory.
    pub(super) fn push(&mut self, call: Call) {
        let order = &mut self.order;
        let finished = match call {
            Call::Record { stream, event } => {
                order.events[event] = order.issue(stream);
                vec![]
            }
            Call::Wait { stream, event } => {
                order.issue(stream);
                join(&mut order.clocks[stream], order.events[event]);
                vec![]
            }
            Call::HostFunction { stream } => {
                order.issue(stream);
                vec![]
            }
            Call::SyncStream { stream, .. } => vec![order.clocks[stream]],
            Call::SyncEvent { event, .. } => vec![order.events[event]],
            Call::SyncDevice | Call::Free { .. } => order.clocks.to_vec(),
            _ => vec![],
        };
        (finished.into_iter()).for_each(|clock| join(&mut order.clocks[HOST], clock));
        self.calls.push(call);
    }

    /// Adds a call in `stream`, after whatever it takes to order it against those that it would race with.
    pub(super) fn push_ordered(&mut self, stream: usize, touched: Touched, call: Call) {
        while let Some((other, count)) = self.order.race(stream, &touched) {
            self.follow(stream, other, count);
        }
        let clock = self.order.issue(stream);
        self.order.past.push((stream, clock[stream], touched));
        if matches!(call, Call::Download { .. }) {
            join(&mut self.order.clocks[HOST], clock);
        }
        self.calls.push(call);
    }

    fn follow(&mut self, stream: usize, other: usize, count: u32) {
        let polls = one_in(&mut self.random, 4);
        match self.random.u32(..12) {
            0 => return self.push(Call::SyncDevice),
            1..4 => {
                return self.push(Call::SyncStream {
                    stream: other,
                    polls,
                });
            }
            _ => {}
        }
        let recorded = self
            .order
            .events
            .iter()
            .position(|clock| clock[other] >= count);
        let event = recorded.unwrap_or_else(|| {
            let event = self.random.usize(..EVENTS);
            self.push(Call::Record {
                stream: other,
                event,
            });
            event
        });
        match stream == HOST || one_in(&mut self.random, 6) {
            true => self.push(Call::SyncEvent { event, polls }),
            false => self.push(Call::Wait { stream, event }),
        }
    }
}
