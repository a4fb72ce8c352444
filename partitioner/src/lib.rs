//! Pure planning: regions, split plans, the directory and the dependency graph.

mod region;

pub use region::Region;
