//! Makes some of the back end's calls fail, and do nothing.

use troika_core::{Code, Result};

use super::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attempt {
    Allocate,
    /// Of host memory.
    Pin,
    /// Also reserving addresses, and giving access to them.
    Map,
    Copy,
    Compile,
    /// Of a kernel or a matrix product.
    Launch,
    /// Of a queue or an event.
    Create,
}

impl Attempt {
    pub const KINDS: usize = 7;
}

/// Which attempts fail. They are counted from 0, when the doom is given.
#[derive(Clone, Copy, Debug)]
pub enum Doom {
    Only(usize),
    /// That one, and the later ones of its kind on its device.
    From(usize),
    /// Those of a kind on a device.
    Every(Attempt, usize),
}

#[derive(Default)]
pub struct Sabotage {
    doom: Option<Doom>,
    attempts: usize,
    /// The first attempt that has failed, and its device.
    victim: Option<(Attempt, usize)>,
}

impl World {
    pub fn doom(&self, doom: Option<Doom>) {
        self.0.lock().sabotage = Sabotage {
            doom,
            ..Sabotage::default()
        };
    }

    /// Lets every later attempt succeed.
    pub fn relent(&self) {
        self.0.lock().sabotage.doom = None;
    }

    pub fn attempts(&self) -> usize {
        self.0.lock().sabotage.attempts
    }

    pub fn victim(&self) -> Option<(Attempt, usize)> {
        self.0.lock().sabotage.victim
    }

    pub(super) fn attempt(&self, attempt: Attempt, device: usize) -> Result<()> {
        let sabotage = &mut self.0.lock().sabotage;
        let (number, this) = (sabotage.attempts, (attempt, device));
        sabotage.attempts += 1;
        let is_doomed = sabotage.doom.is_some_and(|doom| match doom {
            Doom::Only(nth) => number == nth,
            Doom::From(nth) => number == nth || sabotage.victim == Some(this),
            Doom::Every(attempt, device) => this == (attempt, device),
        });
        sabotage.victim = sabotage.victim.or(is_doomed.then_some(this));
        let code = match attempt {
            Attempt::Compile => Code::INVALID_PTX,
            Attempt::Copy | Attempt::Launch => Code::UNKNOWN,
            _ => Code::OUT_OF_MEMORY,
        };
        code.unless(!is_doomed)
    }
}
