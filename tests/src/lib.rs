//! End-to-end tests: real CUDA programs on the built library.
