//! Device specs, links and routes.

#![forbid(unsafe_code)]

mod links;
mod spec;

pub use links::{DeviceId, Limit, LinkPolicy, Route, Topology};
pub use spec::{BackendKind, DeviceSpec, SpecError};

/// The most devices that one process can have: a set of them fits one word.
pub const MAX_DEVICES: usize = 64;
