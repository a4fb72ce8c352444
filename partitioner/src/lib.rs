//! Pure planning: regions, split plans, the directory and the dependency graph.

mod footprint;
mod region;
mod split;

pub use footprint::{Allocations, Footprint, LaunchShape};
pub use region::Region;
pub use split::{LaunchPlan, Part, Split, Unsplit, plan_launch};
