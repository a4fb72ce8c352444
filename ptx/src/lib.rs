//! Reads, analyses, rewrites, prints and lowers PTX.

mod container;
pub mod ir;
mod parse;
mod print;

pub use container::{ImageError, extract_ptx, image_size};
pub use ir::ParseError;
pub use parse::parse;
