//! Plans copies that a stream's own device cannot do, in explicit mode.

use troika_topology::Topology;

use crate::graph::{Batch, DependencyGraph, Lane, Op, StreamId};
use crate::transfer::{Place, Router, Transfer};

/// Plans for one stream. Streams share no lane and no slot, so that one which
/// is held up never holds up another.
#[derive(Debug)]
pub struct PeerPlanner {
    stream: Lane,
    graph: DependencyGraph,
    router: Router,
}

impl PeerPlanner {
    pub fn new(stream: StreamId) -> Self {
        Self {
            stream: Lane::Program(stream),
            graph: DependencyGraph::default(),
            router: Router::default(),
        }
    }

    /// The nodes that do `copy` in stream order, on the devices that own its ends.
    pub fn copy(&mut self, topology: &Topology, copy: Transfer) -> Batch {
        let graph = &mut self.graph;
        let start = [graph.add(self.stream, Op::Marker, &[], &[])];
        let end = match (copy.from, copy.to) {
            (Place::Device(source, from), Place::Device(target, to)) => {
                let route = topology.route(source, target);
                let (from, to) = ((source, from), (target, to));
                self.router.add(graph, route, from, to, copy.extent, &start)
            }
            (Place::Device(source, _), _) => Some(copy.add(graph, Lane::Outbound(source), &start)),
            (_, Place::Device(target, _)) => Some(copy.add(graph, Lane::Inbound(target), &start)),
            _ => Some(copy.add(graph, self.stream, &[])),
        };
        graph.add(self.stream, Op::Marker, &[], end.as_slice());
        graph.take_batch()
    }
}
