//! Batches of copies, whose hints of location and overlap make no difference here.

use std::sync::Arc;

use troika_core::{Code, CopyEnd, Extent, Planes, Result, Rows, Stream, Wait};

use super::init::runtime;
use crate::args::{Out, array, put_optional};
use crate::forward::not_supported;

// `CUmemcpySrcAccessOrder`.
const IN_STREAM_ORDER: u32 = 1;
const DURING_CALL: u32 = 2;
const AT_ANY_TIME: u32 = 3;
// `CUmemcpy3DOperandType`.
const POINTER: u32 = 1;
const ARRAY: u32 = 2;

/// `CUmemcpyAttributes`, which starts with the order.
type Attributes = [u32; 6];

/// `CUmemcpy3DOperand`.
#[repr(C)]
struct Operand {
    kind: u32,
    start: u64,
    row_bytes: u64,
    rows: u64,
    hint: u64,
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[repr(C)]
struct Volume {
    from: Operand,
    to: Operand,
    extent: [u64; 3],
    order: u32,
    flags: u32,
}

fn copy(
    stream: &Stream,
    from: Rows,
    to: Rows,
    extent: Extent,
    planes: Planes,
    order: u32,
) -> Result<()> {
    Code::INVALID_VALUE.unless((IN_STREAM_ORDER..=AT_ANY_TIME).contains(&order))?;
    // A stream reads pageable memory at once, and any other in its turn.
    let pageable = runtime()?.allocation(from.start).is_none();
    if pageable && order == IN_STREAM_ORDER {
        stream.synchronize()?;
    }
    let [from, to] = [from, to].map(|rows| CopyEnd {
        rows,
        on_device: false,
    });
    stream.copy_planes(from, to, extent, planes, Wait::No)?;
    match (pageable, order) {
        (false, DURING_CALL) => stream.synchronize(),
        _ => Ok(()),
    }
}

/// Makes each copy, and reports the index of the one that fails.
fn each(
    stream: &Arc<Stream>,
    count: usize,
    failed: Option<Out<usize>>,
    mut copy: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    Code::INVALID_VALUE.unless(count > 0 && !stream.is_legacy())?;
    stream.check_not_capturing()?;
    let failure = (0..count).find_map(|index| Some((index, copy(index).err()?)));
    put_optional(
        failed,
        failure.as_ref().map_or(usize::MAX, |(index, _)| *index),
    )?;
    failure.map_or(Ok(()), |(_, error)| Err(error))
}

#[expect(clippy::too_many_arguments, reason = "the C signature")]
pub(crate) unsafe fn linear_v1(
    to: u64,
    from: u64,
    sizes: u64,
    count: usize,
    attributes: u64,
    firsts: u64,
    attribute_count: usize,
    failed: Option<Out<usize>>,
    stream: Arc<Stream>,
) -> Result<()> {
    // SAFETY: each array has its count of items.
    let (to, from, sizes, attributes, firsts) = unsafe {
        (
            array::<u64>(to, count)?,
            array::<u64>(from, count)?,
            array::<u64>(sizes, count)?,
            array::<Attributes>(attributes, attribute_count)?,
            array::<usize>(firsts, attribute_count)?,
        )
    };
    Code::INVALID_VALUE.unless(
        firsts.first() == Some(&0)
            && firsts.is_sorted_by(|a, b| a < b)
            && firsts.last() < Some(&count),
    )?;
    each(&stream, count, failed, |index| {
        let [order, ..] = attributes[firsts.partition_point(|&first| first <= index) - 1];
        let [from, to] = [from[index], to[index]].map(|start| Rows { start, pitch: 0 });
        copy(
            &stream,
            from,
            to,
            Extent::linear(sizes[index]),
            Planes::ONE,
            order,
        )
    })
}

#[expect(clippy::too_many_arguments, reason = "the C signature")]
pub(crate) unsafe fn linear(
    to: u64,
    from: u64,
    sizes: u64,
    count: usize,
    attributes: u64,
    firsts: u64,
    attribute_count: usize,
    stream: Arc<Stream>,
) -> Result<()> {
    // SAFETY: the entry point's contract.
    unsafe {
        linear_v1(
            to,
            from,
            sizes,
            count,
            attributes,
            firsts,
            attribute_count,
            None,
            stream,
        )
    }
}

impl Operand {
    /// Zero stands for rows, or planes, that are packed.
    fn plane(&self, extent: Extent, z: u64) -> Result<Rows> {
        if self.kind == ARRAY {
            return Err(not_supported("a CUDA array in a batch of copies"));
        }
        let or_packed = |given, packed| if given == 0 { packed } else { given };
        let pitch = or_packed(self.row_bytes, extent.width);
        let rows = or_packed(self.rows, extent.height);
        let start = (pitch.checked_mul(rows))
            .and_then(|plane| plane.checked_mul(z)?.checked_add(self.start))
            .filter(|_| self.kind == POINTER && pitch >= extent.width && rows >= extent.height);
        let start = start.ok_or(Code::INVALID_VALUE)?;
        Ok(Rows { start, pitch })
    }
}

pub(crate) unsafe fn volumes_v1(
    count: usize,
    volumes: u64,
    failed: Option<Out<usize>>,
    flags: u64,
    stream: Arc<Stream>,
) -> Result<()> {
    Code::INVALID_VALUE.unless(flags == 0)?;
    // SAFETY: the array has its count of items.
    let volumes = unsafe { array::<Volume>(volumes, count) }?;
    each(&stream, count, failed, |index| {
        let Volume {
            from,
            to,
            extent,
            order,
            ..
        } = &volumes[index];
        Code::INVALID_VALUE.unless(!extent.contains(&0))?;
        let [width, height, depth] = *extent;
        let extent = Extent { width, height };
        let (first_from, first_to) = (from.plane(extent, 0)?, to.plane(extent, 0)?);
        let planes = Planes {
            depth,
            from_pitch: from.plane(extent, 1)?.start - first_from.start,
            to_pitch: to.plane(extent, 1)?.start - first_to.start,
        };
        copy(&stream, first_from, first_to, extent, planes, *order)
    })
}

pub(crate) unsafe fn volumes(
    count: usize,
    volumes: u64,
    flags: u64,
    stream: Arc<Stream>,
) -> Result<()> {
    // SAFETY: the entry point's contract.
    unsafe { volumes_v1(count, volumes, None, flags, stream) }
}
