//! A back end whose devices exist only as data.
//!
//! Each has its own memory. Queues run late, in a seeded order that keeps only what the back-end
//! contract promises, so a transfer or an edge that the runtime leaves out changes the result.

mod code;
mod device;
mod memory;
mod queue;
mod sabotage;
mod work;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use parking_lot::Mutex;
use troika_core::backend::HostCall;
use troika_core::{Code, Result};

pub use self::device::Device;
use self::memory::{Memory, User};
use self::sabotage::Sabotage;
pub use self::sabotage::{Attempt, Doom};
pub use self::work::Run;
use self::work::Work;
use crate::coverage::Coverage;
use crate::interpreter::Fault;

/// The polls that a queue may ignore.
const PATIENCE: u32 = 4;

/// The moment when a queue has done its first `position` pieces of work.
#[derive(Clone, Copy)]
struct Point {
    queue: usize,
    position: usize,
}

/// What a queue has to do with the legacy default stream.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Legacy,
    Blocking,
    Free,
}

struct Queue {
    device: usize,
    role: Role,
    instructions_per_second: f64,
    /// Each with the time when it was issued.
    waiting: VecDeque<(Work, f64)>,
    /// When each piece of finished work ended, in seconds.
    ends: Vec<f64>,
    /// How often it was found unfinished since any queue was last given work.
    polls: u32,
}

/// What the devices can do with their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paging {
    None,
    WithoutHost,
    Full,
}

/// All the devices of one run.
pub struct World(Mutex<State>);

struct State {
    random: Rng,
    /// How likely, in hundredths, work is to run when nothing waits for it.
    eagerness: u32,
    /// As NVIDIA's driver does on a whole GPU, and not on a slice.
    orders_legacy_queues: bool,
    /// As a GPU's streams do. It changes only how the runtime issues staged copies.
    shares_hardware_queues: bool,
    paging: Paging,
    memory: Memory,
    /// A bit for each device that has refused an allocation, and made none since.
    are_short: u64,
    queues: Vec<Queue>,
    /// The host's time.
    now: f64,
    /// The first of any device.
    fault: Option<Fault>,
    /// A bit for each device that has faulted. The others know nothing of it, and go on.
    have_faulted: u64,
    coverage: Coverage,
    sabotage: Sabotage,
    /// Reservations and allocations, packed or not, that have not been freed.
    blocks: usize,
    /// By device.
    last_runs: std::collections::HashMap<usize, work::Run>,
}

impl World {
    pub fn new(seed: u64, eagerness: u32, paging: Paging) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            random: Rng::with_seed(seed),
            eagerness,
            orders_legacy_queues: seed.is_multiple_of(2),
            shares_hardware_queues: seed.is_multiple_of(3),
            paging,
            memory: Memory::default(),
            are_short: 0,
            queues: Vec::new(),
            now: 0.0,
            fault: None,
            have_faulted: 0,
            coverage: Coverage::default(),
            sabotage: Sabotage::default(),
            blocks: 0,
            last_runs: Default::default(),
        })))
    }

    /// Lets kernels use another device's memory where they are granted it. No part of a split
    /// launch may.
    pub fn allow_peer_pointers(&self) {
        self.0.lock().memory.has_peer_pointers = true;
    }

    /// Runs all the work that can run, though nobody waits for it.
    pub fn drain(&self) {
        let count = self.0.lock().queues.len();
        while (0..count).any(|queue| self.advance(queue)) {}
    }

    /// Reads pinned or managed memory, as the host does: with no regard for any queue.
    pub fn peek(&self, address: u64, into: &mut [u8]) {
        let memory = &mut self.0.lock().memory;
        memory.read(User::Host, address, into).unwrap();
    }

    pub fn poke(&self, address: u64, from: &[u8]) {
        let memory = &mut self.0.lock().memory;
        memory.write(User::Host, address, from).unwrap();
    }

    pub fn take_coverage(&self) -> Coverage {
        std::mem::take(&mut self.0.lock().coverage)
    }

    pub fn unfreed_blocks(&self) -> usize {
        self.0.lock().blocks
    }

    /// The first fault of any device.
    pub fn check(&self) -> Result<()> {
        let fault = self.0.lock().fault.clone();
        fault.map_or(Ok(()), |fault| Err(Code::ILLEGAL_ADDRESS.because(fault)))
    }

    fn check_device(&self, device: usize) -> Result<()> {
        let has_faulted = self.0.lock().have_faulted >> device & 1 == 1;
        if has_faulted { self.check() } else { Ok(()) }
    }

    fn check_queue(&self, queue: usize) -> Result<()> {
        let device = self.0.lock().queues[queue].device;
        self.check_device(device)
    }

    fn end_of(&self, queue: usize) -> Point {
        let state = &self.0.lock().queues[queue];
        let position = state.ends.len() + state.waiting.len();
        Point { queue, position }
    }

    fn issue(&self, queue: usize, work: Work) -> Result<()> {
        {
            let state = &mut *self.0.lock();
            state.queues.iter_mut().for_each(|queue| queue.polls = 0);
            state.follow_legacy_order(queue);
            state.queues[queue].waiting.push_back((work, state.now));
        }
        self.wander();
        self.check_queue(queue)
    }

    /// Perhaps runs some work that nobody waits for.
    fn wander(&self) {
        loop {
            let mut state = self.0.lock();
            if state.random.u32(..100) >= state.eagerness {
                return;
            }
            let count = state.queues.len();
            let queue = state.random.usize(..count);
            drop(state);
            self.advance(queue);
        }
    }

    /// Runs the next work of a queue, or of the one that holds it up. False if there is none.
    fn advance(&self, mut queue: usize) -> bool {
        let mut state = self.0.lock();
        loop {
            match state.queues[queue].waiting.front() {
                None => return false,
                Some((Work::Hold(is_held), _)) if is_held.load(SeqCst) => return false,
                Some((Work::Wait(point), _)) if !state.has_reached(*point) => queue = point.queue,
                Some(_) => break,
            }
        }
        let call = state.run_next(queue);
        drop(state);
        match call {
            Some(HostCall::Callback(callback)) => callback(self.check_queue(queue)),
            Some(HostCall::Function(..)) => panic!("the simulator calls no C functions"),
            None => {}
        }
        true
    }

    /// Only other work can release a queue that the host holds.
    fn advance_toward(&self, queue: usize) {
        let mut queues = 0..self.0.lock().queues.len();
        let has_moved = self.advance(queue) || queues.any(|other| self.advance(other));
        assert!(has_moved, "the devices are deadlocked");
    }

    /// A caller that does nothing but ask soon sees the end.
    fn poll(&self, point: Point) -> Result<bool> {
        let has_reached = || self.0.lock().has_reached(point);
        if !has_reached() {
            let mut state = self.0.lock();
            state.queues[point.queue].polls += 1;
            let is_insistent = state.queues[point.queue].polls > PATIENCE;
            drop(state);
            self.wander();
            while is_insistent && !has_reached() {
                self.advance_toward(point.queue);
            }
        }
        self.check_queue(point.queue).map(|()| has_reached())
    }

    fn wait_for(&self, point: Point) -> Result<()> {
        while !self.0.lock().has_reached(point) {
            self.advance_toward(point.queue);
            self.wander();
        }
        let mut state = self.0.lock();
        state.now = state.now.max(state.time_of(point));
        drop(state);
        self.check_queue(point.queue)
    }
}

impl State {
    fn follow_legacy_order(&mut self, index: usize) {
        let followed = match self.queues[index].role {
            Role::Legacy if self.orders_legacy_queues => Role::Blocking,
            Role::Blocking if self.orders_legacy_queues => Role::Legacy,
            _ => return,
        };
        for queue in 0..self.queues.len() {
            let other = &self.queues[queue];
            let is_near = other.device == self.queues[index].device;
            if is_near && other.role == followed && !other.waiting.is_empty() {
                let position = other.ends.len() + other.waiting.len();
                let wait = Work::Wait(Point { queue, position });
                self.queues[index].waiting.push_back((wait, self.now));
            }
        }
    }

    fn has_reached(&self, point: Point) -> bool {
        self.queues[point.queue].ends.len() >= point.position
    }

    fn time_of(&self, point: Point) -> f64 {
        let ends = &self.queues[point.queue].ends[..point.position];
        ends.last().copied().unwrap_or(0.0)
    }

    /// Gives back a host call, which must be made with no lock held.
    fn run_next(&mut self, index: usize) -> Option<HostCall> {
        let queue = &mut self.queues[index];
        let (work, issued) = queue.waiting.pop_front()?;
        let (device, speed) = (queue.device, queue.instructions_per_second);
        let mut end = queue.ends.last().map_or(issued, |last| last.max(issued));
        match &work {
            Work::Wait(point) => end = end.max(self.time_of(*point)),
            _ if self.have_faulted >> device & 1 == 1 => {}
            _ => match work.run(&mut self.memory, device, speed) {
                Ok(seconds) => end += seconds,
                Err(fault) => {
                    self.have_faulted |= 1 << device;
                    (self.fault).get_or_insert(format!("on device {device}, {fault}"));
                }
            },
        }
        self.queues[index].ends.push(end);
        match work {
            Work::Call(call) => Some(call),
            _ => None,
        }
    }
}
