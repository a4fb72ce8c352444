//! What traffic between devices shares, across the process.

mod faults;
mod host;
mod pacing;
mod pipeline;
mod signal;
mod staging;
mod turnstile;

use std::sync::atomic::AtomicU64;

pub(crate) use self::faults::Helpers;
pub(crate) use self::pipeline::PeerPipeline;
pub(crate) use self::signal::{Mark, Signal};
pub(crate) use self::staging::Ring;

#[derive(Default)]
pub(crate) struct Transit {
    anchors: host::Anchors,
    pacer: pacing::Pacer,
    staging: staging::Pool,
    /// A bit for each device that has had a lane of another context's stream.
    hosts_of_lanes: AtomicU64,
}
