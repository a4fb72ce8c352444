//! The runtime: contexts, memory, streams, events, modules and the executor.
//!
//! It gives CUDA's meaning to every call, once, above the thin [`backend`]
//! traits. It knows no back end by name, and nothing of the C ABI.

#![forbid(unsafe_code)]

mod advice;
mod analysis;
mod array;
pub mod backend;
pub mod blas;
mod context;
mod copy;
mod device;
mod error;
mod event;
mod executor;
pub mod graph;
mod image;
mod journal;
mod launch;
mod library;
mod linker;
mod machine;
mod memory;
mod merged;
mod module;
mod ordering;
mod peers;
mod report;
mod runtime;
mod settings;
mod stopwatch;
mod stream;
mod transit;
mod words;

pub use advice::{Advice, AdviceBook, Advised, ManagedRange, Residence};
pub use array::{Array, ArrayRequest};
pub use context::Context;
pub use copy::{CopyEnd, Planes, Wait};
pub use device::Device;
pub use error::{Code, Error, Result, notice};
pub use event::Event;
pub use image::{Image, PtxError};
pub use library::{Kernel, Library};
pub use linker::Linker;
pub use memory::{Allocation, MemoryKind, PhysicalMemory, Pool, PoolStatistics, Source};
pub use merged::kernels_for_splitting;
pub use module::{Function, Module};
pub use report::{Moment, Outputs, Report, demangled};
pub use runtime::Runtime;
pub use settings::Settings;
pub use stream::{Effect, Stream};
pub use troika_partitioner::{Extent, LaunchShape, MergePolicy, Rows, Speed};
