//! Fills, with elements of type `T`.

use std::sync::Arc;

use troika_core::backend::Fill;
use troika_core::graph::Op;
use troika_core::{Code, Extent, Result, Rows, Stream, Wait};

pub(crate) fn linear<T: Into<u32>>(
    start: u64,
    value: T,
    count: u64,
    stream: Arc<Stream>,
) -> Result<()> {
    rows(start, 0, value, count, 1, stream)
}

pub(crate) fn linear_async<T: Into<u32>>(
    start: u64,
    value: T,
    count: u64,
    stream: Arc<Stream>,
) -> Result<()> {
    rows_async(start, 0, value, count, 1, stream)
}

pub(crate) fn rows<T: Into<u32>>(
    start: u64,
    pitch: u64,
    value: T,
    count: u64,
    height: u64,
    stream: Arc<Stream>,
) -> Result<()> {
    stream.fill(
        &describe(Rows { start, pitch }, value, count, height)?,
        Wait::AsCudaDoes,
    )
}

pub(crate) fn rows_async<T: Into<u32>>(
    start: u64,
    pitch: u64,
    value: T,
    count: u64,
    height: u64,
    stream: Arc<Stream>,
) -> Result<()> {
    let fill = describe(Rows { start, pitch }, value, count, height)?;
    let op = || Ok(Op::Fill(Arc::clone(stream.context()), fill));
    if count > 0 && height > 0 && stream.capture(op)? {
        return Ok(());
    }
    stream.fill(&fill, Wait::No)
}

fn describe<T: Into<u32>>(to: Rows, value: T, count: u64, height: u64) -> Result<Fill> {
    let width = count
        .checked_mul(size_of::<T>() as u64)
        .ok_or(Code::INVALID_VALUE)?;
    Ok(Fill {
        to,
        extent: Extent { width, height },
        value: value.into(),
        element_bytes: size_of::<T>() as u8,
    })
}
