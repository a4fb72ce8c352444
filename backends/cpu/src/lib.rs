//! Groups of CPU cores as CUDA devices.
