//! The structures that describe 2D and 3D copies.

use std::sync::Arc;

use troika_core::graph::{CopyOp, Op};
use troika_core::{Code, Context, CopyEnd, Effect, Extent, Planes, Result, Rows, Stream, Wait};

use super::{ARRAY, DEVICE, HOST, UNIFIED, end};
use crate::api::texture::array::Array;
use crate::forward;

/// A node lists its planes, so a wild count of them must not reach the allocator.
const MAX_DEPTH: u64 = 1 << 24;

/// How both descriptions name the memory at one end.
#[derive(Clone, Copy)]
#[repr(C)]
struct Memory {
    kind: u32,
    host: u64,
    device: u64,
    array: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Side2d {
    x: u64,
    y: u64,
    memory: Memory,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Copy2d {
    from: Side2d,
    to: Side2d,
    width: u64,
    height: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Side3d {
    x: u64,
    y: u64,
    z: u64,
    level: u64,
    memory: Memory,
    context: u64,
    pitch: u64,
    height: u64,
}

/// `CUDA_MEMCPY3D`, and `CUDA_MEMCPY3D_PEER`, which fills in the contexts.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Copy3d {
    from: Side3d,
    to: Side3d,
    width: u64,
    height: u64,
    depth: u64,
}

impl Memory {
    fn at(address: u64, kind: u32) -> Self {
        let only_if = |wanted: bool| if wanted { address } else { 0 };
        Self {
            kind,
            host: only_if(kind == HOST),
            device: only_if(matches!(kind, DEVICE | UNIFIED)),
            array: only_if(kind == ARRAY),
        }
    }

    /// Whether it is an array that no call of ours made, where a vendor's driver may have.
    fn is_foreign_array(self) -> bool {
        self.kind == ARRAY
            && self.array != 0
            && Array::named(self.array).is_err()
            && forward::has_vendor()
    }

    /// The rows that start at column `x` of row `y`, and are `width` wide.
    fn rows(self, x: u64, y: u64, pitch: u64, width: u64) -> Result<CopyEnd> {
        let base = match self.kind {
            HOST => self.host,
            DEVICE | UNIFIED => self.device,
            _ => return Err(Code::INVALID_VALUE.into()),
        };
        // A pitch of zero stands for packed rows.
        let pitch = if pitch == 0 { width } else { pitch };
        let start = y
            .checked_mul(pitch)
            .and_then(|rows| rows.checked_add(x)?.checked_add(base));
        let start = start
            .filter(|_| base != 0 && pitch >= width)
            .ok_or(Code::INVALID_VALUE)?;
        Ok(end(Rows { start, pitch }, self.kind))
    }
}

impl Copy2d {
    /// A copy of one row. Each end is a kind of memory, an address or an array, and an offset.
    pub fn row(from: (u32, u64, u64), to: (u32, u64, u64), width: u64) -> Self {
        let [from, to] = [from, to].map(|(kind, address, x)| Side2d {
            x,
            y: 0,
            memory: Memory::at(address, kind),
            pitch: 0,
        });
        Self {
            from,
            to,
            width,
            height: 1,
        }
    }
}

impl From<Copy2d> for Copy3d {
    fn from(copy: Copy2d) -> Self {
        let side = |Side2d {
                        x,
                        y,
                        memory,
                        pitch,
                    }| Side3d {
            x,
            y,
            z: 0,
            level: 0,
            memory,
            context: 0,
            pitch,
            height: 0,
        };
        Self {
            from: side(copy.from),
            to: side(copy.to),
            width: copy.width,
            height: copy.height,
            depth: 1,
        }
    }
}

impl Copy3d {
    fn has_foreign_array(&self) -> bool {
        self.from.memory.is_foreign_array() || self.to.memory.is_foreign_array()
    }

    fn is_empty(&self) -> bool {
        [self.width, self.height, self.depth].contains(&0)
    }

    fn extent(&self) -> Extent {
        Extent {
            width: self.width,
            height: self.height,
        }
    }

    /// For a copy that a vendor's driver will do.
    fn check_linear_end(&self) -> Result<()> {
        let mut sides = [self.from, self.to].into_iter();
        let Some(side) = sides.find(|it| it.memory.kind != ARRAY && !self.is_empty()) else {
            return Ok(());
        };
        let (first, last) = (
            self.end(side, 0)?.rows,
            self.end(side, self.depth - 1)?.rows,
        );
        let bytes = (last.pitch.saturating_mul(self.height - 1))
            .saturating_add(self.width)
            .saturating_add(last.start - first.start);
        forward::check_range(first.start, bytes)
    }

    /// The source and the destination of one plane.
    fn plane(&self, z: u64) -> Result<(CopyEnd, CopyEnd)> {
        Ok((self.end(self.from, z)?, self.end(self.to, z)?))
    }

    fn end(&self, side: Side3d, z: u64) -> Result<CopyEnd> {
        if side.memory.kind == ARRAY {
            Code::INVALID_VALUE.unless(side.level == 0)?;
            let corner = [side.x, side.y, side.z.saturating_add(z)];
            let extent = [self.width, self.height, self.depth - z];
            return Array::named(side.memory.array)?.rows(corner, extent);
        }
        let fits = side.pitch == 0 || side.x.saturating_add(self.width) <= side.pitch;
        Code::INVALID_VALUE.unless(fits)?;
        let rows = if side.height == 0 {
            self.height
        } else {
            side.height
        };
        let y = (side.z.checked_add(z))
            .and_then(|z| z.checked_mul(rows)?.checked_add(side.y))
            .filter(|_| rows >= self.height || self.depth == 1)
            .ok_or(Code::INVALID_VALUE)?;
        side.memory.rows(side.x, y, side.pitch, self.width)
    }

    fn run(&self, stream: &Stream, wait: Wait) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let (from, to) = self.plane(0)?;
        let (next_from, next_to) = self.plane(u64::from(self.depth > 1))?;
        let planes = Planes {
            depth: self.depth,
            from_pitch: next_from.rows.start - from.rows.start,
            to_pitch: next_to.rows.start - to.rows.start,
        };
        stream.copy_planes(from, to, self.extent(), planes, wait)
    }

    /// The copy as the work of a graph's node.
    pub fn node(self, context: &Arc<Context>) -> Result<Op> {
        if self.has_foreign_array() {
            return Err(forward::not_supported(
                "a graph node that copies an array of an NVIDIA device",
            ));
        }
        Code::INVALID_VALUE.unless(!self.is_empty() && self.depth <= MAX_DEPTH)?;
        Ok(Op::Copy(CopyOp {
            context: Arc::clone(context),
            planes: (0..self.depth)
                .map(|z| self.plane(z))
                .collect::<Result<_>>()?,
            extent: self.extent(),
            description: Arc::new(self),
        }))
    }

    pub(super) fn capture(self, stream: &Arc<Stream>) -> Result<bool> {
        Ok(!self.is_empty() && stream.capture(|| self.node(stream.context()))?)
    }
}

/// Only a vendor's driver can copy the arrays that it made.
pub(super) fn run<T>(description: T, stream: &Stream, symbol: &str, wait: Wait) -> Result<()>
where
    T: Copy + Into<Copy3d>,
{
    let copy: Copy3d = description.into();
    if !copy.has_foreign_array() {
        return copy.run(stream, wait);
    }
    if [copy.from, copy.to]
        .iter()
        .any(|side| side.memory.kind == ARRAY && !side.memory.is_foreign_array())
    {
        return Err(Code::NOT_SUPPORTED.because(
            "a copy between an array of an NVIDIA device and one of another is not supported.\n\
             Copy through linear memory.",
        ));
    }
    copy.check_linear_end()?;
    let words = [&raw const description as u64, stream.handle().0 as u64];
    // SAFETY: the description is a copy of the program's, and `symbol` takes it and a stream.
    stream.forward(Effect::Memory, || unsafe {
        forward::by_name(symbol, &words)
    })??;
    match wait {
        Wait::AsCudaDoes => stream.synchronize(),
        Wait::No => Ok(()),
    }
}
