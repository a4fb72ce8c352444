//! Stream memory operations.

use std::sync::Arc;

use troika_core::backend::{Comparison, Handle, WordAction, WordOperation};
use troika_core::graph::Op;
use troika_core::{Code, Context, Result, Stream};

use super::graph::params;
use crate::args::array;
use crate::current;

const WAIT_32: u32 = 1;
const WRITE_32: u32 = 2;
const FLUSH_REMOTE_WRITES: u32 = 3;
const WAIT_64: u32 = 4;
const WRITE_64: u32 = 5;
const BARRIER: u32 = 6;

const WAIT_FLUSH: u32 = 1 << 30;
const MAX_BATCH: u32 = 256;

/// `CUstreamBatchMemOpParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Params {
    kind: u32,
    barrier_flags: u32,
    address: u64,
    value: u64,
    flags: u32,
    unused: [u32; 5],
}

fn no_remote_writes() -> Result<WordOperation> {
    Err(Code::NOT_SUPPORTED.because(
        "this device cannot flush remote writes, as CU_DEVICE_ATTRIBUTE_CAN_FLUSH_REMOTE_WRITES says.\n\
         Leave the flush out.",
    ))
}

fn decode(kind: u32, address: u64, value: u64, flags: u32) -> Result<WordOperation> {
    let action = match (kind, flags) {
        (FLUSH_REMOTE_WRITES, _) => return no_remote_writes(),
        (WAIT_32 | WAIT_64, _) if flags & !3 == WAIT_FLUSH => return no_remote_writes(),
        (WAIT_32 | WAIT_64, 0) => WordAction::WaitUntil(Comparison::AtLeast),
        (WAIT_32 | WAIT_64, 1) => WordAction::WaitUntil(Comparison::Equal),
        (WAIT_32 | WAIT_64, 2) => WordAction::WaitUntil(Comparison::And),
        (WAIT_32 | WAIT_64, 3) => WordAction::WaitUntil(Comparison::Nor),
        // 1 allows the memory barrier to be left out.
        (WRITE_32 | WRITE_64, 0 | 1) => WordAction::Write,
        _ => return Err(Code::INVALID_VALUE.into()),
    };
    let (bytes, value) = match kind {
        WAIT_32 | WRITE_32 => (4, (value as u32).into()),
        _ => (8, value),
    };
    Ok(WordOperation {
        address,
        bytes,
        value,
        action,
    })
}

pub(crate) fn wait_32(stream: Arc<Stream>, address: u64, value: u64, flags: u32) -> Result<()> {
    one(&stream, WAIT_32, address, value, flags)
}

pub(crate) fn wait_64(stream: Arc<Stream>, address: u64, value: u64, flags: u32) -> Result<()> {
    one(&stream, WAIT_64, address, value, flags)
}

pub(crate) fn write_32(stream: Arc<Stream>, address: u64, value: u64, flags: u32) -> Result<()> {
    one(&stream, WRITE_32, address, value, flags)
}

pub(crate) fn write_64(stream: Arc<Stream>, address: u64, value: u64, flags: u32) -> Result<()> {
    one(&stream, WRITE_64, address, value, flags)
}

fn one(stream: &Arc<Stream>, kind: u32, address: u64, value: u64, flags: u32) -> Result<()> {
    issue(
        stream,
        &[Params {
            kind,
            address,
            value,
            flags,
            ..Params::default()
        }],
    )
}

pub(crate) unsafe fn batch(stream: Arc<Stream>, count: u32, params: u64, flags: u32) -> Result<()> {
    // SAFETY: the array has `count` items.
    issue(&stream, unsafe { read_batch(count, params, flags) }?)
}

/// # Safety
///
/// `params` must hold `count` items, which stay unchanged while the slice lives.
unsafe fn read_batch<'a>(count: u32, params: u64, flags: u32) -> Result<&'a [Params]> {
    Code::INVALID_VALUE.unless(flags == 0 && count <= MAX_BATCH)?;
    // SAFETY: the caller's promise.
    unsafe { array(params, count as usize) }
}

fn operations(batch: &[Params]) -> Result<Vec<WordOperation>> {
    let mut operations = Vec::new();
    for it in batch {
        match it.kind {
            // Every operation is a barrier already.
            BARRIER => Code::INVALID_VALUE.unless(it.barrier_flags <= 1)?,
            kind => operations.push(decode(kind, it.address, it.value, it.flags)?),
        }
    }
    Ok(operations)
}

fn issue(stream: &Arc<Stream>, batch: &[Params]) -> Result<()> {
    if stream.capture(|| node(Arc::clone(stream.context()), batch))? {
        return Ok(());
    }
    stream.operate(&operations(batch)?)
}

fn node(context: Arc<Context>, batch: &[Params]) -> Result<Op> {
    Ok(Op::Words(
        context,
        operations(batch)?.into(),
        Arc::new(batch.to_vec()),
    ))
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Words {
    context: Handle,
    count: u32,
    params: u64,
    flags: u32,
}

impl params::Params for Words {
    unsafe fn to_op(self) -> Result<Op> {
        // SAFETY: the caller's promise.
        let batch = unsafe { read_batch(self.count, self.params, self.flags) }?;
        node(current::context_or_current(self.context)?, batch)
    }

    fn of(op: &Op) -> Option<Self> {
        let Op::Words(context, _, description) = op else {
            return None;
        };
        let batch = description.downcast_ref::<Vec<Params>>()?;
        Some(Self {
            context: context.handle(),
            count: batch.len() as u32,
            params: batch.as_ptr() as u64,
            flags: 0,
        })
    }
}
