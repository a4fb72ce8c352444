//! Lets streams use one thing in turn, in the order in which they become ready.
//!
//! A stream that is held never asks for its turn, so it holds up no other.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Signal;
use crate::Result;
use crate::backend::{Queue, Trigger};

#[derive(Default)]
pub(super) struct Turnstile(Mutex<Line>);

#[derive(Default)]
struct Line {
    /// Those that have not left, in the order of their issue.
    tickets: BTreeMap<u64, Ticket>,
    issued: u64,
    inside: Option<u64>,
}

struct Ticket {
    in_order: bool,
    /// Present from when its stream is ready until its turn.
    admit: Option<Trigger>,
}

impl Turnstile {
    /// Holds `queue` until its turn, which lasts until the result is dropped.
    ///
    /// Turns that are `in_order` also follow each other as they were issued. Their
    /// work may lie behind an earlier one's in a hardware queue, and could not overtake it.
    pub fn enter(self: &Arc<Self>, queue: &dyn Queue, in_order: bool) -> Result<Trigger> {
        let number = {
            let mut line = self.0.lock();
            line.issued += 1;
            let (number, admit) = (line.issued, None);
            line.tickets.insert(number, Ticket { in_order, admit });
            number
        };
        let (turn, admit) = Signal::new();
        let (at_entry, at_exit) = (Arc::clone(self), Arc::clone(self));
        let leave = Trigger::new(move || {
            at_exit.change(|line| {
                line.inside.take_if(|inside| *inside == number);
                line.tickets.remove(&number)?.admit
            });
        });
        queue.notify(Trigger::new(move || {
            at_entry.change(|line| match line.tickets.get_mut(&number) {
                Some(ticket) => ticket.admit.replace(admit),
                None => Some(admit),
            });
        }))?;
        turn.hold(queue).map(|()| leave)
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().tickets.is_empty()
    }

    fn change(&self, change: impl FnOnce(&mut Line) -> Option<Trigger>) {
        let _released_with_no_lock = {
            let mut line = self.0.lock();
            [change(&mut line), line.next()]
        };
    }
}

impl Line {
    fn next(&mut self) -> Option<Trigger> {
        if self.inside.is_some() {
            return None;
        }
        let mut one_is_ahead = false;
        let (&number, ticket) = self.tickets.iter_mut().find(|(_, ticket)| {
            let follows = ticket.in_order && std::mem::replace(&mut one_is_ahead, true);
            ticket.admit.is_some() && !follows
        })?;
        self.inside = Some(number);
        ticket.admit.take()
    }
}
