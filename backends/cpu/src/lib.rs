//! Groups of CPU cores as CUDA devices.

pub mod engine;
