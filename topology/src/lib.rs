//! Device specs, topology files, links and routes.

#![forbid(unsafe_code)]

mod description;
mod links;
mod position;
mod presets;
mod shares;
mod spec;
mod units;
mod visible;

pub use description::{DescribedDevice, DescribedLink, Description};
pub use links::{DeviceId, Limit, LinkPolicy, Node, PCIE_BYTES_PER_SECOND, Route, Topology};
pub use position::{Position, Proximity, parse_pci};
pub use presets::preset_names;
pub use shares::DeviceList;
pub use spec::{BackendKind, DeviceSpec, SpecError};
pub use units::{parse_memory, parse_size};
pub use visible::{RepeatedDevice, select_visible, uuid_text};

/// The most devices that one process can have: a set of them fits one word.
pub const MAX_DEVICES: usize = 64;
