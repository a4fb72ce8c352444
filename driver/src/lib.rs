//! The C ABI of CUDA's driver library.
//!
//! It checks arguments and maps handles and errors, and holds no policy. The
//! exports are generated from the tables in `entry-points`: each decodes its arguments
//! ([`args`]) and calls a handler ([`api`]), or NVIDIA's driver ([`forward`]).

mod api;
mod args;
mod blas;
mod boundary;
mod current;
mod ending;
mod exports;
mod floats;
mod forward;
mod handles;
mod host_memory;
mod image;
mod jit;
mod log;
mod phase;
