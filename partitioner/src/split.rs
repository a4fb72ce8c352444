//! Decides whether one launch can be split, and how.

mod cut;
mod plan;
mod unsplit;

use troika_ptx::analysis::Summary;

use crate::footprint::Launch;
use crate::{Allocations, Footprint, LaunchShape};
use cut::Cut;
pub use plan::{Method, Plan, Shared, Wish};
pub use unsplit::Unsplit;

/// Stands in for the instructions of a thread when the kernel could not be evaluated.
const ASSUMED_INSTRUCTIONS: u64 = 1000;

/// A box of a launch's grid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub first_block: [u32; 3],
    pub blocks: [u32; 3],
    pub footprint: Footprint,
}

/// Parts that together are the grid. None may read or write a byte that another may write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// Part `i` is for device `i`. There are at least two, and fewer than devices if blocks are few.
    pub parts: Vec<Part>,
    /// The byte offsets of the 8-byte parameter words that must gain a device's mirror offset,
    /// which must be a multiple of 2 MiB.
    pub pointer_offsets: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchPlan {
    /// All that the unsplit launch can touch in replicable memory. `None` if that could be anything.
    pub whole: Option<Footprint>,
    pub split: Result<Split, Unsplit>,
    /// A rough count of the instructions that all threads together execute.
    pub instructions: u64,
}

/// Plans a launch with the packed arguments `params`, for devices whose speeds are as `weights`.
///
/// The plan depends on nothing but the arguments of this function.
pub fn plan_launch(
    summary: &Summary,
    shape: LaunchShape,
    params: &[u8],
    allocations: &dyn Allocations,
    weights: &[u32],
) -> LaunchPlan {
    let of_all_threads = |each: u64| {
        shape
            .grid
            .iter()
            .chain(&shape.block)
            .fold(each, |count, &size| count.saturating_mul(size.into()))
    };
    let opaque = |reason, instructions| LaunchPlan {
        whole: None,
        split: Err(reason),
        instructions,
    };
    let program = summary
        .program()
        .map_err(|obstacle| Unsplit::Kernel(obstacle.clone()));
    let launch = match program.and_then(|program| Launch::new(program, shape, params, allocations))
    {
        Ok(launch) => launch,
        Err(reason) => return opaque(reason, of_all_threads(ASSUMED_INSTRUCTIONS)),
    };
    let instructions = of_all_threads(launch.instructions_per_thread());
    let mut whole = Footprint::default();
    match launch.whole() {
        Ok(usages) => usages
            .iter()
            .for_each(|usage| usage.widened().add_to(&mut whole)),
        Err(reason) => return opaque(reason, instructions),
    }
    LaunchPlan {
        whole: Some(whole),
        split: split(&launch, shape, weights),
        instructions,
    }
}

/// Plans a launch as [`plan_launch`] does, with whatever more the caller can carry out.
pub fn plan_launch_with(
    summary: &Summary,
    shape: LaunchShape,
    params: &[u8],
    allocations: &dyn Allocations,
    wish: &Wish,
) -> Plan {
    let launch = plan_launch(summary, shape, params, allocations, wish.weights);
    let split = launch.split.as_ref().ok();
    Plan {
        axis: split.and_then(|it| (0..3).find(|&axis| it.parts[1].first_block[axis] > 0)),
        shared: Vec::new(),
        pieces: vec![Vec::new(); split.map_or(0, |it| it.parts.len())],
        constants: Vec::new(),
        strays: split.is_none(),
        reads_outside: split.is_none(),
        movable: split.map(|it| it.pointer_offsets.clone()),
        launch,
    }
}

/// Tries the axes outermost first: that one's slabs are contiguous in a row-major array.
fn split(launch: &Launch, shape: LaunchShape, weights: &[u32]) -> Result<Split, Unsplit> {
    let pointer_offsets = launch.pointer_offsets()?;
    if weights.len() < 2 {
        return Err(Unsplit::OneDevice);
    }
    let weights: Vec<_> = weights.iter().map(|&weight| weight.max(1)).collect();
    let mut best = Err(Unsplit::OneBlock);
    for axis in (0..3).rev().filter(|&axis| shape.grid[axis] > 1) {
        best = match (best, Cut::along(launch, shape, axis, &weights)) {
            (Ok(best), Ok(cut)) => Ok(if cut.beats(&best) { cut } else { best }),
            (Err(Unsplit::OneBlock), first) | (Err(_), first @ Ok(_)) => first,
            (best, Err(_)) => best,
        };
        if best.as_ref().is_ok_and(Cut::is_good) {
            break;
        }
    }
    Ok(Split {
        parts: best?.parts,
        pointer_offsets,
    })
}
