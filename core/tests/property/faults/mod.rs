//! Whichever call of the back end fails, the program gets the right answer or an error.

mod buffer;
mod explicit;
mod generated;
mod merged;
mod products;
mod rig;
mod sweep;

use crate::simulator::Attempt;

/// Whether a merged device can do without this attempt on this device, by running a launch whole.
fn is_dispensable(victim: (Attempt, usize)) -> bool {
    matches!(
        victim,
        (Attempt::Compile, _) | (Attempt::Allocate | Attempt::Map, 1..)
    )
}
