//! Nodes that allocate and free.

use std::sync::Arc;

use troika_core::backend::Handle;
use troika_core::graph::{Graph, GraphMemory, Op};
use troika_core::{Code, Device, Pool, Result, Stream};

use super::edge::dependencies;
use super::params::{Params, Word};
use crate::api::init::runtime;
use crate::args::{In, Out, array};

const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;
const READ_WRITE: u32 = 3;

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Allocate {
    kind: u32,
    handle_types: u32,
    location: [u32; 2],
    other_properties: [u64; 9],
    access: u64,
    access_count: usize,
    bytes: u64,
    address: u64,
}

/// A `CUmemAccessDesc`: a location, and flags.
type Access = [u32; 3];

impl Allocate {
    pub const ADDRESS_WORD: usize = std::mem::offset_of!(Self, address) / 8;

    fn make(self, access: Vec<Access>) -> Result<Arc<GraphMemory>> {
        Code::INVALID_VALUE.unless(self.kind == PINNED && self.handle_types == 0)?;
        let device = |place, ordinal: u32| {
            Code::INVALID_VALUE.unless(place == ON_DEVICE)?;
            runtime()?.device(ordinal.cast_signed())
        };
        let [place, owner] = self.location;
        let peers = access
            .iter()
            .filter(|&&[_, ordinal, flags]| ordinal != owner && flags != 0);
        let peers = peers.map(|&[place, ordinal, _]| device(place, ordinal));
        let peers = peers.collect::<Result<Vec<_>>>()?;
        GraphMemory::new(
            device(place, owner)?,
            &peers,
            self.bytes,
            Arc::new((self, access)),
        )
    }
}

impl Params for Allocate {
    unsafe fn to_op(self) -> Result<Op> {
        // SAFETY: the caller's promise.
        let access = unsafe { array::<Access>(self.access, self.access_count) }?;
        self.make(access.to_vec()).map(Op::Allocate)
    }

    fn of(op: &Op) -> Option<Self> {
        let Op::Allocate(memory) = op else {
            return None;
        };
        let (params, access) = memory.description.downcast_ref::<(Self, Vec<Access>)>()?;
        Some(Self {
            access: access.first().map_or(0, |_| access.as_ptr() as u64),
            address: memory.address(),
            ..*params
        })
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Free(u64);

impl Word for Free {
    fn new(address: u64) -> Self {
        Self(address)
    }
}

impl Params for Free {
    unsafe fn to_op(self) -> Result<Op> {
        free_node(self.0)
    }

    fn of(op: &Op) -> Option<Self> {
        let Op::Free(memory) = op else { return None };
        Some(Self(memory.address()))
    }
}

fn free_node(address: u64) -> Result<Op> {
    let memory = GraphMemory::starting_at(address);
    memory.map(Op::Free).ok_or(Code::INVALID_VALUE.into())
}

pub(crate) unsafe fn add(
    out: Out<Handle>,
    graph: Arc<Graph>,
    after: u64,
    count: usize,
    params: Out<Allocate>,
) -> Result<()> {
    // SAFETY: the entry point's contract, by which the parameters are read as well as written.
    let (asked, after) = unsafe { (params.get(), dependencies(after, 0, count)?) };
    // SAFETY: likewise.
    let op = unsafe { asked.to_op() }?;
    let address = Allocate::of(&op).ok_or(Code::INVALID_VALUE)?.address;
    out.put(graph.add(op, &after)?)?;
    params.put(Allocate { address, ..asked })
}

/// Records a stream-ordered allocation from `pool`, if the stream is capturing, and gives its address.
pub(crate) fn capture_allocation(
    stream: &Arc<Stream>,
    pool: &Pool,
    bytes: u64,
) -> Result<Option<u64>> {
    let mut address = None;
    stream.capture(|| {
        let users = (0..)
            .zip(runtime()?.devices())
            .filter(|(_, device)| pool.is_open_to(device));
        let access: Vec<_> = users
            .map(|(ordinal, _)| [ON_DEVICE, ordinal, READ_WRITE])
            .collect();
        let params = Allocate {
            kind: PINNED,
            handle_types: 0,
            location: [ON_DEVICE, pool.ordinal().cast_unsigned()],
            other_properties: [0; 9],
            access: 0,
            access_count: access.len(),
            bytes,
            address: 0,
        };
        let memory = params.make(access)?;
        address = Some(memory.address());
        Ok(Op::Allocate(memory))
    })?;
    Ok(address)
}

/// Records a free, or frees a graph's allocation. Says whether it was either.
pub(crate) fn free(address: u64, stream: Option<&Arc<Stream>>) -> Result<bool> {
    if let Some(stream) = stream.filter(|_| address != 0)
        && stream.capture(|| free_node(address))?
    {
        return Ok(true);
    }
    let Some(memory) = GraphMemory::starting_at(address) else {
        return Ok(false);
    };
    if stream.is_none() {
        memory.context().synchronize()?;
    }
    memory.free().map(|()| true)
}

/// All that is reserved is in use, by some graph's node.
pub(crate) fn attribute(device: &Device, attribute: u32, out: Out<u64>) -> Result<()> {
    match attribute {
        0 | 2 => out.put(device.graph_memory().now),
        1 | 3 => out.put(device.graph_memory().most),
        _ => Err(Code::INVALID_VALUE.into()),
    }
}

pub(crate) fn set_attribute(device: &Device, attribute: u32, In(value): In<u64>) -> Result<()> {
    Code::INVALID_VALUE.unless(matches!(attribute, 1 | 3) && value == 0)?;
    device.reset_graph_memory_peak();
    Ok(())
}

/// A node's memory is freed when the node goes, so none is ever cached.
pub(crate) fn trim(_: &Device) -> Result<()> {
    Ok(())
}
