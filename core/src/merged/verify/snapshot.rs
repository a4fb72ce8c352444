//! A launch's buffers as they were at one moment, in pinned memory that is used again.

use std::ops::Range;
use std::sync::Arc;

use super::buffers::Buffer;
use crate::{Code, Context, CopyEnd, Extent, Result, Stream, Wait};

/// The largest page of any host. Memory is pinned in pages, and ours share none with the program's.
const PAGE: usize = 64 << 10;

/// Bytes that are compared, and put back, as one.
const CHUNK: usize = 4 << 10;

/// The context unpins it when it ends, before it drops its merged device.
#[derive(Default)]
pub(super) struct Snapshot {
    storage: Vec<u8>,
    /// The pinned part of the storage.
    pages: Range<usize>,
    start: u64,
}

impl Snapshot {
    pub fn fit(&mut self, context: &Arc<Context>, buffers: &[Buffer]) -> Result<()> {
        let needed = buffers.last().map_or(0, |last| last.span().end);
        if needed <= self.pages.len() {
            return Ok(());
        }
        if let Some(pinned) = context.machine.allocations.containing(self.start) {
            pinned.free()?;
        }
        *self = Self::default();
        let bytes = (needed + needed / 8).next_multiple_of(PAGE);
        let no_room = || {
            Code::OUT_OF_MEMORY.because(format!(
                "the host cannot pin three or four copies of its {needed} bytes.\nUse a smaller input."
            ))
        };
        // Zeroed memory is the quickest to get, but asking for it cannot fail softly.
        (Vec::<u8>::new().try_reserve_exact(bytes + PAGE)).map_err(|_| no_room())?;
        let mut storage = vec![0; bytes + PAGE];
        let address = storage.as_mut_ptr().expose_provenance();
        let first = address.next_multiple_of(PAGE) - address;
        let start = (address + first) as u64;
        (context.register_host(start, bytes as u64, 0)).map_err(|_| no_room())?;
        *self = Self {
            storage,
            pages: first..first + bytes,
            start,
        };
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.storage[self.pages.clone()]
    }

    /// Where a copy finds the byte at `at`.
    pub fn address(&self, at: usize) -> u64 {
        self.start + at as u64
    }

    /// Reads the buffers as the program would.
    pub fn take(&mut self, stream: &Stream, buffers: &[Buffer]) -> Result<()> {
        let issued = buffers.iter().try_for_each(|buffer| {
            let [from, to] = CopyEnd::download(buffer.addresses.start, self.address(buffer.at));
            stream.copy(
                from,
                to,
                Extent::linear(buffer.span().len() as u64),
                Wait::No,
            )
        });
        issued.and(stream.context.wait_for_work())
    }

    /// Ascending spans, each in one buffer, outside of which the two are equal.
    pub fn unequal(&self, other: &Self, buffers: &[Buffer]) -> Vec<Range<usize>> {
        let (mine, theirs) = (self.bytes(), other.bytes());
        let mut spans = Vec::<Range<usize>>::new();
        for whole in buffers.iter().map(Buffer::span) {
            for start in whole.clone().step_by(CHUNK) {
                let chunk = start..whole.end.min(start + CHUNK);
                match spans.last_mut() {
                    _ if mine[chunk.clone()] == theirs[chunk.clone()] => {}
                    Some(last) if last.end == start => last.end = chunk.end,
                    _ => spans.push(chunk),
                }
            }
        }
        spans
    }
}
