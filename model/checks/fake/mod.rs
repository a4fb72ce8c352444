//! A back end that keeps the contract and no more. Each of its queues is a model thread.

mod code;
mod device;
mod memory;
mod queue;

pub use self::code::{BLOCK, PTX};
pub use self::device::Device;
pub use self::memory::World;
