//! Reads, analyses, rewrites, prints and lowers PTX.

pub mod ir;
