//! The C ABI of CUDA's driver library.
