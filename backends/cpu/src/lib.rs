//! Groups of CPU cores as CUDA devices.
//!
//! Kernels are compiled by the [`engine`], and their blocks run on rayon threads
//! that are pinned to the group's cores. Each queue has a thread of its own.

mod access;
mod ahead;
mod arguments;
mod attributes;
mod backing;
mod blas;
mod code;
mod context;
mod cores;
mod delay;
mod device;
pub mod engine;
mod event;
mod launch;
mod memory;
mod queue;
mod word;

pub use ahead::Precompiler;
pub use device::{open, open_shares};
pub use troika_kernel::Precompiled;
