//! Reads, analyses, rewrites, prints and lowers PTX.

pub mod analysis;
mod container;
pub mod ir;
pub mod lower;
mod parse;
mod print;
pub mod rewrite;

pub use container::{ImageError, extract_ptx, image_size};
pub use ir::ParseError;
pub use parse::parse;
