//! The work that a node stands for.

use std::ffi::c_void;
use std::sync::Arc;

use super::{Attachment, Conditional, Graph, GraphMemory};
use crate::backend::{Fill, FunctionAttribute, Launch, LaunchAttribute, WordOperation};
use crate::{Code, Context, CopyEnd, Event, Extent, Function, LaunchShape, MemoryKind, Result};

/// Launch attributes that signal an event, or that let the device change the node.
const UNSUPPORTED_ATTRIBUTES: [u32; 3] = [7, 12, 13];

/// A `CUgraphNodeType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeType {
    Kernel = 0,
    Copy = 1,
    Fill = 2,
    Host = 3,
    Child = 4,
    Empty = 5,
    Wait = 6,
    Record = 7,
    Allocate = 10,
    Free = 11,
    Words = 12,
    Conditional = 13,
}

#[derive(Clone)]
pub enum Op {
    Kernel(KernelOp),
    /// A matrix product, which the program takes for a kernel of cuBLAS.
    Gemm(Arc<Context>, Arc<crate::blas::Call>),
    Copy(CopyOp),
    Fill(Arc<Context>, Fill),
    Host(unsafe extern "C" fn(*mut c_void), usize),
    /// A graph that belongs to this node alone.
    Child(Arc<Graph>),
    Empty,
    Wait(Arc<Event>),
    Record(Arc<Event>),
    Allocate(Arc<GraphMemory>),
    Free(Arc<GraphMemory>),
    /// Stream memory operations, and the same in the program's own terms.
    Words(Arc<Context>, Arc<[WordOperation]>, Attachment),
    Conditional(Arc<Conditional>),
}

#[derive(Clone)]
pub struct KernelOp {
    pub function: Arc<Function>,
    pub shape: LaunchShape,
    pub shared_bytes: u32,
    pub attributes: Vec<LaunchAttribute>,
    pub arguments: Arc<Arguments>,
}

/// A launch's packed parameters, which stay where they are: the program may ask for pointers to them.
pub struct Arguments {
    packed: Box<[u8]>,
    addresses: Box<[usize]>,
}

impl Arguments {
    pub fn new(function: &Function, packed: &[u8]) -> Arc<Self> {
        let mut packed = packed.to_vec();
        if !packed.is_empty() {
            // As in a stream, a launch may give only the part that its kernel reads.
            packed.resize(packed.len().max(function.param_bytes()), 0);
        }
        let packed = packed.into_boxed_slice();
        let starts = function.params().iter();
        let addresses = starts.map(|param| packed.as_ptr() as usize + param.start);
        Arc::new(Self {
            addresses: addresses.collect(),
            packed,
        })
    }

    pub fn addresses(&self) -> &[usize] {
        &self.addresses
    }
}

impl KernelOp {
    pub(super) fn launch(&self) -> Launch<'_> {
        Launch {
            shape: self.shape,
            shared_bytes: self.shared_bytes,
            attributes: &self.attributes,
            params: &self.arguments.packed,
        }
    }

    fn check(&self) -> Result<()> {
        let launch = self.launch();
        launch.check(&self.function)?;
        let limit = |attribute| self.function.attribute(attribute).map(|n| n as u64);
        Code::INVALID_VALUE.unless(
            launch.threads_per_block() <= limit(FunctionAttribute::MAX_THREADS_PER_BLOCK)?
                && u64::from(self.shared_bytes)
                    <= limit(FunctionAttribute::MAX_DYNAMIC_SHARED_BYTES)?,
        )?;
        let unsupported = |attribute: &&LaunchAttribute| {
            UNSUPPORTED_ATTRIBUTES.contains(&attribute.id) && attribute.value[0] != 0
        };
        match self.attributes.iter().find(unsupported) {
            None => Ok(()),
            Some(LaunchAttribute { id, .. }) => Err(Code::NOT_SUPPORTED.because(format!(
                "launch attribute {id} of {:?} is not supported in a graph on these devices.\n\
                 Use --devices nvidia:0.",
                self.function.name()
            ))),
        }
    }
}

#[derive(Clone)]
pub struct CopyOp {
    pub context: Arc<Context>,
    /// The source and the destination of each plane.
    pub planes: Arc<[(CopyEnd, CopyEnd)]>,
    pub extent: Extent,
    /// The copy in the program's own terms.
    pub description: Attachment,
}

/// What an end of a copy means for when it may be touched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Residence {
    Device,
    Pinned,
    Pageable,
}

/// Also checks that the end stays inside its memory.
pub(super) fn residence(context: &Context, end: CopyEnd, extent: Extent) -> Result<Residence> {
    let rows = end.rows;
    let last = (rows.pitch.checked_mul(extent.height.saturating_sub(1)))
        .and_then(|bytes| bytes.checked_add(extent.width)?.checked_add(rows.start))
        .filter(|_| rows.start != 0 && (extent.height == 1 || rows.pitch >= extent.width))
        .ok_or(Code::INVALID_VALUE)?;
    match context.machine.allocations.containing(rows.start) {
        Some(allocation) => match allocation.kind {
            MemoryKind::Pinned { .. } | MemoryKind::Registered { .. } => {
                Code::INVALID_VALUE.unless(last <= allocation.range.end)?;
                Ok(Residence::Pinned)
            }
            // Mappings may adjoin, so the last byte need not be in the first one.
            _ => (context.machine.allocations.containing(last - 1))
                .map(|_| Residence::Device)
                .ok_or(Code::INVALID_VALUE.into()),
        },
        None if context.is_foreign(rows.start) => Ok(Residence::Device),
        None => Code::INVALID_VALUE
            .unless(!end.on_device)
            .map(|()| Residence::Pageable),
    }
}

impl Op {
    pub fn node_type(&self) -> NodeType {
        match self {
            Self::Kernel(_) | Self::Gemm(..) => NodeType::Kernel,
            Self::Copy(_) => NodeType::Copy,
            Self::Fill(..) => NodeType::Fill,
            Self::Host(..) => NodeType::Host,
            Self::Child(_) => NodeType::Child,
            Self::Empty => NodeType::Empty,
            Self::Wait(_) => NodeType::Wait,
            Self::Record(_) => NodeType::Record,
            Self::Allocate(_) => NodeType::Allocate,
            Self::Free(_) => NodeType::Free,
            Self::Words(..) => NodeType::Words,
            Self::Conditional(_) => NodeType::Conditional,
        }
    }

    /// The context that it must run in, if any will not do.
    pub fn context(&self) -> Option<&Arc<Context>> {
        match self {
            Self::Kernel(kernel) => Some(kernel.function.context()),
            Self::Copy(CopyOp { context, .. }) | Self::Fill(context, _) => Some(context),
            Self::Words(context, ..) | Self::Gemm(context, _) => Some(context),
            Self::Record(event) => Some(event.context()),
            Self::Conditional(conditional) => Some(conditional.context()),
            _ => None,
        }
    }

    pub(super) fn owns_memory(&self) -> bool {
        matches!(self, Self::Allocate(_) | Self::Free(_))
    }

    /// Whether its node can be neither copied nor given other parameters.
    pub(super) fn is_unique(&self) -> bool {
        self.owns_memory() || matches!(self, Self::Conditional(_))
    }

    /// Finds the mistakes that CUDA reports when a node is made, not when it runs.
    pub(super) fn check(&self) -> Result<()> {
        match self {
            Self::Kernel(kernel) => kernel.check(),
            Self::Copy(copy) => {
                Code::INVALID_VALUE.unless(!copy.planes.is_empty())?;
                let mut ends = copy.planes.iter().flat_map(|&(from, to)| [from, to]);
                ends.try_for_each(|end| residence(&copy.context, end, copy.extent).map(drop))
            }
            Self::Fill(context, fill) => {
                let Fill { to, extent, .. } = *fill;
                let element = u64::from(fill.element_bytes);
                Code::INVALID_VALUE.unless(
                    extent.width > 0
                        && extent.height > 0
                        && to.start.is_multiple_of(element)
                        && (extent.height == 1 || to.pitch.is_multiple_of(element)),
                )?;
                let end = CopyEnd {
                    rows: to,
                    on_device: true,
                };
                residence(context, end, extent).map(drop)
            }
            Self::Words(context, operations, _) => operations.iter().try_for_each(|it| {
                let known = context.machine.allocations.containing(it.address).is_some();
                Code::INVALID_VALUE.unless(known && it.address.is_multiple_of(it.bytes.into()))
            }),
            _ => Ok(()),
        }
    }
}
