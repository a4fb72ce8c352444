//! Warp operations whose lanes did not arrive together.
//!
//! Since Volta, lanes that name the same member mask meet even if they are at different
//! instructions, and lanes that exit are not waited for.

use std::collections::VecDeque;

use troika_ptx::lower::cpu::abi::WARP;

use super::fragment::{Fragment, ones};

/// Frees each lane of one warp's `waiting` fragments whose members are all here or have exited.
pub(super) fn release(waiting: &mut Vec<Fragment>, alive: u32, ready: &mut VecDeque<Fragment>) {
    let mut members = [None; WARP];
    let mut values = [0; WARP];
    for header in waiting.iter().map(Fragment::header) {
        for lane in ones(header.lanes) {
            (members[lane], values[lane]) = (Some(header.members[lane]), header.values[lane]);
        }
    }
    let is_met = |mask: u32| ones(mask & alive).all(|member| members[member] == Some(mask));
    let met = (0..WARP)
        .filter(|lane| members[*lane].is_some_and(is_met))
        .fold(0, |met, lane| met | 1 << lane);

    for fragment in waiting
        .iter_mut()
        .filter(|fragment| fragment.lanes() & met != 0)
    {
        let mut freed = fragment.split_off(fragment.lanes() & met);
        let header = freed.header_mut();
        (header.values, header.answer) = (values, [met, 0]);
        ready.push_back(freed);
    }
    waiting.retain(|fragment| fragment.lanes() != 0);
}
