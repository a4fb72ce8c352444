//! Compiles LLVM IR with clang, through a cache on disk.
//!
//! A back end describes its [`Target`], and gets a [`Compiler`] that turns a kernel's IR into the
//! bytes of a binary. Loading those is the back end's own business.

mod cache;
mod child;
mod clang;
mod compiler;
mod entry;
mod folders;
mod lock;
mod patience;
mod programs;
mod search;
mod workshop;

pub use clang::Target;
pub use compiler::{Built, CompileError, Compiler, Job, SIZE_VARIABLE};
pub use entry::Key;
pub use folders::{
    cache_folder, create_guarded, create_private, create_stand_in, read_own, remove_foreign,
    temporary_folders,
};
pub use patience::silence_slow_compiles;
pub use programs::{chosen_clang, installed};
