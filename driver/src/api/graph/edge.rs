//! A graph's shape: its lists of nodes, and the edges between them.

use std::sync::Arc;

use troika_core::backend::Handle;
use troika_core::graph::{Edge, EdgeData, Graph, Node};
use troika_core::{Code, Result};

use crate::args::{Out, array};

type Nodes = Option<Out<Handle>>;
type Data = Option<Out<EdgeData>>;

/// # Safety
///
/// `nodes`, and `data` unless it is null, must hold `count` items.
pub(super) unsafe fn dependencies(
    nodes: u64,
    data: u64,
    count: usize,
) -> Result<Vec<(Handle, EdgeData)>> {
    // SAFETY: the caller's promise.
    let (nodes, data) = unsafe { (array(nodes, count)?, array(data, count).unwrap_or_default()) };
    let data = data
        .iter()
        .copied()
        .chain(std::iter::repeat(EdgeData::default()));
    Ok(nodes.iter().copied().zip(data).collect())
}

/// Fills each array that is given from `items`, and the rest of it with nulls. `count` says how
/// much room there is, and then how many items were written, or exist if no array is given.
///
/// # Safety
///
/// The arrays must have that room.
unsafe fn answer<const N: usize>(
    items: &[([Handle; N], EdgeData)],
    arrays: [Nodes; N],
    data: Data,
    count: Out<usize>,
) -> Result<()> {
    if arrays.iter().all(Option::is_none) {
        Code::INVALID_VALUE.unless(data.is_none())?;
        return count.put(items.len());
    }
    let ordinary = items.iter().all(|(_, data)| *data == EdgeData::default());
    Code::LOSSY_QUERY.unless(ordinary || data.is_some())?;
    // SAFETY: the caller's promise.
    unsafe {
        let room = count.get();
        for (column, array) in arrays.into_iter().enumerate() {
            let nodes = items.iter().map(|(nodes, _)| nodes[column]);
            (array.ok_or(Code::INVALID_VALUE)?)
                .put_all(room, nodes.chain(std::iter::repeat(Handle::NULL)));
        }
        if let Some(data) = data {
            data.put_all(room, items.iter().map(|&(_, data)| data));
        }
        count.put(room.min(items.len()))
    }
}

/// Defines a handler that lists nodes.
macro_rules! nodes {
    ($($name:ident)*) => {$(
        pub(crate) unsafe fn $name(graph: Arc<Graph>, out: Nodes, count: Out<usize>) -> Result<()> {
            let nodes = graph.$name().into_iter();
            let items: Vec<_> = nodes.map(|node| ([node], EdgeData::default())).collect();
            // SAFETY: the entry point's contract.
            unsafe { answer(&items, [out], None, count) }
        }
    )*};
}

nodes!(nodes roots);

/// Defines the two versions of a handler that lists a node's neighbours.
macro_rules! neighbours {
    ($($name:ident, $first:ident: $end:ident;)*) => {$(
        pub(crate) unsafe fn $name(node: Node, out: Nodes, data: Data, count: Out<usize>) -> Result<()> {
            let items: Vec<_> = node.$name()?.iter().map(|edge| ([edge.$end], edge.data)).collect();
            // SAFETY: the entry point's contract.
            unsafe { answer(&items, [out], data, count) }
        }

        pub(crate) unsafe fn $first(node: Node, out: Nodes, count: Out<usize>) -> Result<()> {
            // SAFETY: likewise.
            unsafe { $name(node, out, None, count) }
        }
    )*};
}

neighbours! {
    incoming, incoming_v1: from;
    outgoing, outgoing_v1: to;
}

pub(crate) unsafe fn all(
    graph: Arc<Graph>,
    from: Nodes,
    to: Nodes,
    data: Data,
    count: Out<usize>,
) -> Result<()> {
    let edges = graph.edges().into_iter();
    let items: Vec<_> = edges
        .map(|edge| ([edge.from, edge.to], edge.data))
        .collect();
    // SAFETY: the entry point's contract.
    unsafe { answer(&items, [from, to], data, count) }
}

pub(crate) unsafe fn all_v1(
    graph: Arc<Graph>,
    from: Nodes,
    to: Nodes,
    count: Out<usize>,
) -> Result<()> {
    // SAFETY: the entry point's contract.
    unsafe { all(graph, from, to, None, count) }
}

/// Defines the two versions of a handler that changes edges.
macro_rules! changes {
    ($($name:ident, $first:ident;)*) => {$(
        pub(crate) unsafe fn $name(graph: Arc<Graph>, from: u64, to: u64, data: u64, count: usize) -> Result<()> {
            // SAFETY: the entry point's contract.
            let (from, to) = unsafe { (dependencies(from, data, count)?, array(to, count)?) };
            let edges = from.into_iter().zip(to);
            let edges: Vec<_> = edges.map(|((from, data), &to)| Edge { from, to, data }).collect();
            graph.$name(&edges)
        }

        pub(crate) unsafe fn $first(graph: Arc<Graph>, from: u64, to: u64, count: usize) -> Result<()> {
            // SAFETY: likewise.
            unsafe { $name(graph, from, to, 0, count) }
        }
    )*};
}

changes! {
    connect, connect_v1;
    disconnect, disconnect_v1;
}
