//! Which devices are linked, and the route that traffic takes between them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};

use crate::{Position, Proximity};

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
    /// Direct inside one processor, and where the probe passes: drivers report
    /// peer access that corrupts data, so it is not taken on trust.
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

/// The speed of a link, one way: measured, or that to which it is held.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub bytes_per_second: f64,
    pub latency: Duration,
}

/// An end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Host,
    Device(DeviceId),
}

impl From<DeviceId> for Node {
    fn from(device: DeviceId) -> Self {
        Self::Device(device)
    }
}

impl Node {
    fn index(self) -> NodeIndex<u16> {
        NodeIndex::new(match self {
            Self::Host => 0,
            Self::Device(device) => device.index() + 1,
        })
    }
}

/// How many times faster the path through the host must be to replace a direct
/// link, which also has less latency and serves kernels' peer pointers.
const STAGING_MARGIN: f64 = 2.0;

/// PCIe 3.0 x16, which is assumed of a link between processors that has not been measured.
pub const PCIE_BYTES_PER_SECOND: f64 = 12e9;

/// The host and the devices, with an edge for each way that one copy can go.
/// An edge holds its measured speed. Every device reaches the host.
#[derive(Clone, Debug)]
pub struct Topology {
    graph: DiGraph<Position, Option<Limit>, u16>,
    limits: BTreeMap<(DeviceId, DeviceId), Limit>,
}

impl Topology {
    /// Devices that reach only the host.
    pub fn unlinked(positions: impl IntoIterator<Item = Position>) -> Self {
        let mut graph = DiGraph::default();
        let host = graph.add_node(Position::default());
        for position in positions {
            let device = graph.add_node(position);
            graph.extend_with_edges([(host, device, None), (device, host, None)]);
        }
        Self {
            graph,
            limits: BTreeMap::new(),
        }
    }

    /// Links devices under `policy`, with no probe: `auto` links only those that
    /// are cut from one processor. `processors` has one name a device.
    pub fn new(policy: LinkPolicy, processors: &[&str]) -> Self {
        let mut topology = Self::unlinked(processors.iter().map(|name| Position::of(name)));
        for (a, b) in topology.pairs() {
            let direct = match policy {
                LinkPolicy::Auto => topology.proximity(a, b) == Proximity::Processor,
                LinkPolicy::Direct => true,
                LinkPolicy::Staged => false,
            };
            if direct {
                topology.link(a, b);
            }
        }
        topology
    }

    /// Every ordered pair of distinct devices.
    pub fn pairs(&self) -> impl Iterator<Item = (DeviceId, DeviceId)> + use<> {
        let count = self.graph.node_count() - 1;
        DeviceId::first(count)
            .flat_map(move |from| DeviceId::first(count).map(move |to| (from, to)))
            .filter(|(from, to)| from != to)
    }

    /// Adds a direct link, both ways.
    pub fn link(&mut self, a: DeviceId, b: DeviceId) {
        let [a, b] = [a, b].map(|device| Node::from(device).index());
        self.graph.update_edge(a, b, None);
        self.graph.update_edge(b, a, None);
    }

    pub fn has_link(&self, from: DeviceId, to: DeviceId) -> bool {
        self.graph
            .contains_edge(Node::from(from).index(), Node::from(to).index())
    }

    /// Records the speed of an edge that exists.
    pub fn set_measured(&mut self, from: Node, to: Node, speed: Limit) {
        if let Some(edge) = self.graph.find_edge(from.index(), to.index()) {
            self.graph[edge] = Some(speed);
        }
    }

    /// Slows copies from one device to another, on whichever route they take.
    pub fn set_limit(&mut self, from: DeviceId, to: DeviceId, limit: Limit) {
        self.limits.insert((from, to), limit);
    }

    pub fn limit(&self, from: DeviceId, to: DeviceId) -> Option<Limit> {
        self.limits.get(&(from, to)).copied()
    }

    /// The speed that was measured on the route between two devices, if it was.
    pub fn measured(&self, from: DeviceId, to: DeviceId) -> Option<Limit> {
        let edge =
            |from: Node, to: Node| self.graph[self.graph.find_edge(from.index(), to.index())?];
        if self.route(from, to) == Route::Direct {
            return edge(from.into(), to.into());
        }
        let (out, back) = (edge(from.into(), Node::Host)?, edge(Node::Host, to.into())?);
        Some(Limit {
            bytes_per_second: out.bytes_per_second.min(back.bytes_per_second),
            latency: out.latency + back.latency,
        })
    }

    /// The speed of the route between two devices if no limit held it: as measured, or else a low guess.
    pub fn unlimited_speed(&self, from: DeviceId, to: DeviceId) -> Limit {
        self.measured(from, to).unwrap_or_else(|| {
            let (bytes_per_second, microseconds) =
                match (self.route(from, to), self.proximity(from, to)) {
                    (Route::Direct, Proximity::Processor) => (100e9, 5),
                    (Route::Direct, _) => (PCIE_BYTES_PER_SECOND, 10),
                    (Route::Staged, _) => (PCIE_BYTES_PER_SECOND, 20),
                };
            Limit {
                bytes_per_second,
                latency: Duration::from_micros(microseconds),
            }
        })
    }

    /// What a large copy can be expected to reach. A limit outranks a guess, but cannot raise a measured speed.
    pub fn bytes_per_second(&self, from: DeviceId, to: DeviceId) -> f64 {
        let known = [self.limit(from, to), self.measured(from, to)];
        (known.iter().flatten().map(|it| it.bytes_per_second))
            .filter(|it| it.is_finite())
            .reduce(f64::min)
            .unwrap_or_else(|| self.unlimited_speed(from, to).bytes_per_second)
    }

    pub fn position(&self, device: DeviceId) -> &Position {
        &self.graph[Node::from(device).index()]
    }

    pub fn proximity(&self, a: DeviceId, b: DeviceId) -> Proximity {
        self.position(a).proximity(self.position(b))
    }

    /// The same both ways: direct, unless there is no such link or it is much the slower.
    pub fn route(&self, from: DeviceId, to: DeviceId) -> Route {
        if from == to || (self.is_worth_taking(from, to) && self.is_worth_taking(to, from)) {
            Route::Direct
        } else {
            Route::Staged
        }
    }

    fn is_worth_taking(&self, from: DeviceId, to: DeviceId) -> bool {
        let edge = |from: Node, to: Node| {
            let edge = self.graph.find_edge(from.index(), to.index())?;
            Some(self.graph[edge].map(|speed| speed.bytes_per_second))
        };
        let (from, to) = (from.into(), to.into());
        // Staging is pipelined, so it runs at the speed of its slower leg.
        let staged = || Some(edge(from, Node::Host)??.min(edge(Node::Host, to)??));
        match edge(from, to) {
            None => false,
            Some(None) => true,
            Some(Some(direct)) => staged().is_none_or(|staged| staged < direct * STAGING_MARGIN),
        }
    }

    /// How many kinds of link on this machine are better: 0 for the best.
    pub fn rank(&self, from: DeviceId, to: DeviceId) -> usize {
        let kind = |(from, to)| {
            let stated = self
                .limit(from, to)
                .map(|limit| limit.bytes_per_second as u64);
            let speed = Reverse(stated.unwrap_or(u64::MAX));
            (speed, self.route(from, to), self.proximity(from, to))
        };
        let kinds: BTreeSet<_> = self.pairs().map(kind).collect();
        kinds.range(..kind((from, to))).count()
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

    fn speed(gigabytes_per_second: f64) -> Limit {
        Limit {
            bytes_per_second: gigabytes_per_second * 1e9,
            latency: Duration::ZERO,
        }
    }

    #[test]
    fn a_direct_link_that_is_much_slower_one_way_is_staged_both_ways() {
        let (a, b) = (DeviceId(0), DeviceId(1));
        let mut topology = Topology::new(LinkPolicy::Direct, &["gpu 0", "gpu 1"]);
        for device in [a, b] {
            topology.set_measured(Node::Host, device.into(), speed(50.0));
            topology.set_measured(device.into(), Node::Host, speed(20.0));
        }
        for (direct, route) in [(15.0, Route::Direct), (2.0, Route::Staged)] {
            topology.set_measured(a.into(), b.into(), speed(direct));
            assert_eq!([topology.route(a, b), topology.route(b, a)], [route; 2]);
        }
    }

    #[test]
    fn a_limit_outranks_a_guess_but_never_raises_a_measured_speed() {
        let (a, b) = (DeviceId(0), DeviceId(1));
        for (limit, measured, expected) in [
            (None, None, 12.0),
            (Some(50.0), None, 50.0),
            (Some(f64::INFINITY), None, 12.0),
            (None, Some(20.0), 20.0),
            (Some(5.0), Some(20.0), 5.0),
            (Some(50.0), Some(20.0), 20.0),
        ] {
            let mut topology = Topology::new(LinkPolicy::Direct, &["gpu 0", "gpu 1"]);
            if let Some(limit) = limit {
                topology.set_limit(a, b, speed(limit));
            }
            if let Some(measured) = measured {
                topology.set_measured(a.into(), b.into(), speed(measured));
            }
            assert_eq!(topology.bytes_per_second(a, b), expected * 1e9);
        }
    }

    #[test]
    fn ranks_count_the_better_kinds_of_link() {
        let mut topology = Topology::new(LinkPolicy::Auto, &["a", "a", "b", "c"]);
        topology.set_limit(DeviceId(0), DeviceId(3), speed(1.0));
        let ranks = [1, 2, 3].map(|to| topology.rank(DeviceId(0), DeviceId(to)));
        assert_eq!(ranks, [0, 1, 2]);
    }
}
