//! Copies. Under unified addressing they differ only in shape and in what they promise.

mod description;

use std::sync::Arc;

use troika_core::{Context, CopyEnd, Extent, Result, Rows, Runtime, Stream, Wait};

use self::description::run;
pub(crate) use self::description::{Copy2d, Copy3d};
use super::init::runtime;
use crate::args::In;
use crate::host_memory::is_readable;

// `CUmemorytype`.
pub(super) const HOST: u32 = 1;
pub(super) const DEVICE: u32 = 2;
pub(super) const ARRAY: u32 = 3;
pub(super) const UNIFIED: u32 = 4;

/// Defines the synchronous and asynchronous handlers of a 1D copy.
macro_rules! linear {
    ($($blocking:ident, $asynchronous:ident: $to:ident <- $from:ident;)*) => {$(
        pub(crate) fn $blocking(to: u64, from: u64, bytes: u64, stream: Arc<Stream>) -> Result<()> {
            stream.copy(row(from, $from), row(to, $to), Extent::linear(bytes), Wait::AsCudaDoes)
        }

        pub(crate) fn $asynchronous(to: u64, from: u64, bytes: u64, stream: Arc<Stream>) -> Result<()> {
            if Copy3d::from(Copy2d::row(($from, from, 0), ($to, to, 0), bytes)).capture(&stream)? {
                return Ok(());
            }
            stream.copy(row(from, $from), row(to, $to), Extent::linear(bytes), Wait::No)
        }
    )*};
}

linear! {
    any, any_async: UNIFIED <- UNIFIED;
    to_device, to_device_async: DEVICE <- HOST;
    to_host, to_host_async: HOST <- DEVICE;
    on_device, on_device_async: DEVICE <- DEVICE;
}

fn row(start: u64, memory_type: u32) -> CopyEnd {
    end(Rows { start, pitch: 0 }, memory_type)
}

/// An address that cannot be the host's counts as a device's. A freed one is thus refused, and not read.
pub(super) fn end(rows: Rows, memory_type: u32) -> CopyEnd {
    let is_not_host = |runtime: &Runtime| {
        runtime.allocation(rows.start).is_none()
            && (runtime.is_vacant(rows.start) || !is_readable(rows.start))
    };
    let on_device =
        memory_type == DEVICE || (memory_type == UNIFIED && runtime().is_ok_and(is_not_host));
    CopyEnd { rows, on_device }
}

/// The addresses tell the contexts, which are only checked.
pub(crate) fn peer(
    to: u64,
    _: Option<Arc<Context>>,
    from: u64,
    _: Option<Arc<Context>>,
    bytes: u64,
    stream: Arc<Stream>,
) -> Result<()> {
    on_device(to, from, bytes, stream)
}

pub(crate) fn peer_async(
    to: u64,
    _: Option<Arc<Context>>,
    from: u64,
    _: Option<Arc<Context>>,
    bytes: u64,
    stream: Arc<Stream>,
) -> Result<()> {
    on_device_async(to, from, bytes, stream)
}

/// Defines the two handlers of a copy that a structure describes.
macro_rules! described {
    ($($blocking:ident, $asynchronous:ident: $type:ty, $symbol:literal;)*) => {$(
        pub(crate) fn $blocking(In(copy): In<$type>, stream: Arc<Stream>) -> Result<()> {
            run(copy, &stream, $symbol, Wait::AsCudaDoes)
        }

        pub(crate) fn $asynchronous(In(copy): In<$type>, stream: Arc<Stream>) -> Result<()> {
            if Copy3d::from(copy).capture(&stream)? {
                return Ok(());
            }
            run(copy, &stream, $symbol, Wait::No)
        }
    )*};
}

described! {
    rows, rows_async: Copy2d, "cuMemcpy2DAsync_v2";
    volume, volume_async: Copy3d, "cuMemcpy3DAsync_v2";
    peer_volume, peer_volume_async: Copy3d, "cuMemcpy3DPeerAsync";
}
