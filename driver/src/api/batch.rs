//! Batches of copies, whose hints of location and overlap make no difference here.

use std::sync::Arc;

use troika_core::{Code, Extent, Planes, Result, Rows, Stream, Wait};

use super::copy::{UNIFIED, end};
use super::init::runtime;
use super::texture::array::Array;
use crate::args::{Out, array, put_optional};
use crate::forward::{has_vendor, not_supported};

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
    /// An address, or an array.
    start: u64,
    /// For an address: the elements in a row, the rows in a plane, and a hint. For an array: the
    /// element at which the copy starts.
    layout: [u64; 3],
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
    let [from, to] = [from, to].map(|rows| end(rows, UNIFIED));
    stream.copy_planes(from, to, extent, planes, Wait::No)?;
    match (pageable, order) {
        (false, DURING_CALL) => stream.synchronize(),
        _ => Ok(()),
    }
}

/// Tells which run of a batch an item is in, given the first item of each run.
pub(super) fn runs(firsts: &[usize], count: usize) -> Result<impl Fn(usize) -> usize> {
    Code::INVALID_VALUE.unless(
        firsts.first() == Some(&0)
            && firsts.is_sorted_by(|a, b| a < b)
            && firsts.last() < Some(&count),
    )?;
    Ok(|index| firsts.partition_point(|&first| first <= index) - 1)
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
    let run_of = runs(firsts, count)?;
    each(&stream, count, failed, |index| {
        let [order, ..] = attributes[run_of(index)];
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
    fn array(&self) -> Result<Option<Arc<Array>>> {
        let found = (self.kind == ARRAY).then(|| Array::named(self.start));
        found.transpose().map_err(|error| match has_vendor() {
            true => not_supported("an array of an NVIDIA device in a batch of copies"),
            false => error,
        })
    }

    /// The first plane of a box that is `width` bytes wide, and the bytes from there to the next.
    fn planes(&self, element: u64, [width, height, depth]: [u64; 3]) -> Result<(Rows, u64)> {
        let [x, y, z] = self.layout;
        let x = x.checked_mul(element).ok_or(Code::INVALID_VALUE)?;
        if let Some(array) = self.array()? {
            Code::INVALID_VALUE.unless(array.texel_bytes() == element)?;
            let first = array.rows([x, y, z], [width, height, depth])?;
            return Ok((first.rows, array.plane_bytes()));
        }
        // Zero stands for rows, or planes, that are packed.
        let or_packed = |given, packed| if given == 0 { packed } else { given };
        let (start, pitch, rows) = (self.start, or_packed(x, width), or_packed(y, height));
        let plane = (pitch.checked_mul(rows))
            .filter(|_| self.kind == POINTER && pitch >= width && rows >= height);
        Ok((Rows { start, pitch }, plane.ok_or(Code::INVALID_VALUE)?))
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
        // Between addresses, an element is a byte.
        let element = (from.array()?.or(to.array()?)).map_or(1, |array| array.texel_bytes());
        let width = width.checked_mul(element).ok_or(Code::INVALID_VALUE)?;
        let (from, from_pitch) = from.planes(element, [width, height, depth])?;
        let (to, to_pitch) = to.planes(element, [width, height, depth])?;
        let planes = Planes {
            depth,
            from_pitch,
            to_pitch,
        };
        copy(&stream, from, to, Extent { width, height }, planes, *order)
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
