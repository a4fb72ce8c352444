//! One of a block's numbered barriers.

use std::collections::VecDeque;

use troika_ptx::lower::cpu::abi::WARP;

use super::fragment::{Fragment, ones};

/// The most warps that a block has.
const WARPS: usize = 32;

#[derive(Default)]
pub(super) struct Barrier {
    /// The lanes of each warp that have arrived, and those of them that voted true.
    arrived: [u32; WARPS],
    votes: [u32; WARPS],
    /// How many threads complete it; 0 for all that have not exited.
    threads: u32,
    waiting: Vec<Fragment>,
}

impl Barrier {
    pub fn arrive(&mut self, fragment: &Fragment) {
        let header = fragment.header();
        self.arrived[fragment.warp] |= header.lanes;
        self.votes[fragment.warp] |= header.votes & header.lanes;
        self.threads = header.threads;
    }

    pub fn wait(&mut self, fragment: Fragment) {
        self.waiting.push(fragment);
    }

    /// Frees the waiting fragments if the barrier is complete. `alive` has the lanes of each warp
    /// that have not exited. Returns whether any arrival is still counted.
    pub fn release(&mut self, alive: &[u32], ready: &mut VecDeque<Fragment>) -> bool {
        let Self {
            arrived,
            votes,
            threads,
            waiting,
        } = self;
        // A GPU counts a warp as 32 threads once all of its lanes that are left have arrived.
        let is_here = |warp: &usize| arrived[*warp] != 0 && alive[*warp] & !arrived[*warp] == 0;
        // From the last warp, which is the last to arrive.
        let everyone = (0..alive.len())
            .rev()
            .all(|warp| alive[warp] & !arrived[warp] == 0);
        if !everyone
            && (*threads == 0
                || (0..alive.len()).filter(is_here).count() * WARP < *threads as usize)
        {
            return true;
        }
        let mut released = 0u32;
        let (mut ayes, mut voters) = (0, 0);
        for warp in (0..alive.len()).filter(is_here) {
            released |= 1 << warp;
            ayes += votes[warp].count_ones();
            voters += arrived[warp].count_ones();
        }
        for mut fragment in waiting.extract_if(.., |fragment| released >> fragment.warp & 1 == 1) {
            fragment.header_mut().answer = [ayes, voters - ayes];
            ready.push_back(fragment);
        }
        for warp in ones(released) {
            (arrived[warp], votes[warp]) = (0, 0);
        }
        *arrived != [0; WARPS]
    }
}
