//! What CUDA promises of a kernel, for the back ends that compile PTX themselves.
//!
//! On NVIDIA's GPUs their driver does all this: it lays out variables, judges launches, keeps a
//! function's attributes and a context's limits, formats `printf` and names faults.

mod ahead;
mod attributes;
mod fault;
mod holder;
pub mod limits;
mod maps;
pub mod notes;
pub mod output;
pub mod printf;
mod processor;
mod shared;
mod signature;
pub mod variables;

pub use ahead::{Ahead, Precompiled, Stored};
pub use attributes::{Attributes, Capacity, Sizes};
pub use fault::{Mishap, both_names};
pub use maps::mapped_file;
pub use processor::{Processor, kernel_names};
pub use shared::Shared;
pub use signature::{Signature, is_cooperative, unlaunchable, volume};
