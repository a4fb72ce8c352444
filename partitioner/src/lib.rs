//! Pure planning: regions, split plans, the directory and the dependency graph.

#![forbid(unsafe_code)]

mod cost;
mod directory;
mod footprint;
mod graph;
mod hazards;
mod merged;
mod peer;
mod reach;
mod region;
mod split;
mod transfer;

pub use cost::{MergePolicy, Speed};
pub use footprint::{Allocations, Footprint, LaunchShape};
pub use graph::{Batch, Lane, Node, Op, Point, Step, StreamId};
pub use merged::{MergedPlanner, Ticket};
pub use peer::PeerPlanner;
pub use reach::{Reach, Replica, Touch, plan_reach};
pub use region::Region;
pub use split::{
    LaunchPlan, Method, Part, Plan, Shared, Split, Unsplit, Wish, plan_launch, plan_launch_with,
};
pub use transfer::{Crossing, Extent, Place, Rows, SLOT_BYTES, SLOTS_PER_RING, Slot, Transfer};
