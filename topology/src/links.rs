//! Which devices are linked, and the route that traffic takes between them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use petgraph::graph::{DiGraph, NodeIndex};
use serde::Serialize;

/// A device that does work, as opposed to the ordinal that a program sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DeviceId(pub u8);

impl DeviceId {
    /// In merged mode, the device whose addresses are the program's.
    pub const HOME: Self = Self(0);

    pub fn index(self) -> usize {
        self.0.into()
    }

    /// The first `count` devices.
    pub fn first(count: usize) -> impl Iterator<Item = Self> {
        (0..=u8::MAX).take(count).map(Self)
    }
}

/// The `--link` option.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LinkPolicy {
    /// Direct between devices in one physical memory, else staged: drivers
    /// report peer access that corrupts data, so it is not taken on trust.
    #[default]
    Auto,
    Direct,
    Staged,
}

impl LinkPolicy {
    fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Direct => "direct",
            Self::Staged => "staged",
        }
    }
}

impl FromStr for LinkPolicy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::Auto, Self::Direct, Self::Staged]
            .into_iter()
            .find(|policy| text.trim().eq_ignore_ascii_case(policy.name()))
            .ok_or_else(|| format!("`{text}` is not a kind of link. Use auto, direct or staged."))
    }
}

impl fmt::Display for LinkPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// How bytes travel from one device to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// One copy, from device memory to device memory.
    Direct,
    /// Out to pinned host memory, and in again.
    Staged,
}

/// The speed to which a link is held, one way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub bytes_per_second: f64,
    pub latency: Duration,
}

/// The devices, with an edge for each direct link. Every device reaches the host.
#[derive(Clone, Debug)]
pub struct Topology {
    links: DiGraph<(), (), u16>,
    limits: BTreeMap<(DeviceId, DeviceId), Limit>,
}

impl Topology {
    /// Links devices under `policy`. `memories` has one item a device, equal
    /// for devices that are cut from one processor.
    pub fn new<M: PartialEq>(policy: LinkPolicy, memories: &[M]) -> Self {
        let mut links = DiGraph::default();
        let nodes: Vec<_> = memories.iter().map(|_| links.add_node(())).collect();
        for &from in &nodes {
            for &to in nodes.iter().filter(|&&to| to != from) {
                let direct = match policy {
                    LinkPolicy::Auto => memories[from.index()] == memories[to.index()],
                    LinkPolicy::Direct => true,
                    LinkPolicy::Staged => false,
                };
                if direct {
                    links.add_edge(from, to, ());
                }
            }
        }
        Self {
            links,
            limits: BTreeMap::new(),
        }
    }

    /// Slows copies from one device to another, on whichever route they take.
    pub fn set_limit(&mut self, from: DeviceId, to: DeviceId, limit: Limit) {
        self.limits.insert((from, to), limit);
    }

    pub fn limit(&self, from: DeviceId, to: DeviceId) -> Option<Limit> {
        self.limits.get(&(from, to)).copied()
    }

    pub fn route(&self, from: DeviceId, to: DeviceId) -> Route {
        let node = |device: DeviceId| NodeIndex::new(device.index());
        if from == to || self.links.contains_edge(node(from), node(to)) {
            Route::Direct
        } else {
            Route::Staged
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routes_from_first(policy: LinkPolicy) -> Vec<Route> {
        let topology = Topology::new(policy, &["gpu 0", "gpu 0", "gpu 1"]);
        DeviceId::first(3)
            .map(|to| topology.route(DeviceId(0), to))
            .collect()
    }

    #[test]
    fn auto_trusts_only_links_inside_one_memory() {
        use Route::{Direct, Staged};
        assert_eq!(
            routes_from_first(LinkPolicy::Auto),
            [Direct, Direct, Staged]
        );
        assert_eq!(routes_from_first(LinkPolicy::Direct), [Direct; 3]);
        assert_eq!(
            routes_from_first(LinkPolicy::Staged),
            [Direct, Staged, Staged]
        );
    }
}
