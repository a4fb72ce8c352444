//! Cuts the bytes in which two results are unequal into the values that they belong to.

use std::ops::Range;

use troika_partitioner::{Method, Shared};
use troika_ptx::analysis::Reduction;

use super::buffers::Buffer;
use super::float::Format;
use super::snapshot::Snapshot;

/// The size of a value of which nothing is known.
const WORD: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Element {
    /// An index into the buffers.
    pub buffer: usize,
    /// Where it starts in a snapshot.
    pub at: usize,
    pub bytes: usize,
    /// If it may be a floating-point sum.
    pub format: Option<Format>,
    /// If the parts' copies of it are folded into one.
    pub reduction: Option<Reduction>,
}

impl Element {
    pub fn span(&self) -> Range<usize> {
        self.at..self.at + self.bytes
    }

    pub fn bits(&self, snapshot: &Snapshot) -> u128 {
        let mut bytes = [0; 16];
        bytes[..self.bytes].copy_from_slice(&snapshot.bytes()[self.span()]);
        u128::from_le_bytes(bytes)
    }
}

pub(super) struct Elements<'a> {
    pub buffers: &'a [Buffer],
    pub before: &'a Snapshot,
    shared: &'a [Shared],
    sums: &'a [Format],
}

impl<'a> Elements<'a> {
    pub fn new(
        buffers: &'a [Buffer],
        shared: &'a [Shared],
        sums: &'a [Format],
        before: &'a Snapshot,
    ) -> Self {
        Self {
            buffers,
            before,
            shared,
            sums,
        }
    }

    /// In order, those in which `a` and `b` are further apart than any sum's rounding explains.
    pub fn unequal(&self, a: &Snapshot, b: &Snapshot) -> impl Iterator<Item = Element> {
        let (left, right) = (a.bytes(), b.bytes());
        let spans = a.unequal(b, self.buffers).into_iter();
        spans.flat_map(move |mut rest| {
            std::iter::from_fn(move || {
                loop {
                    let at = rest.find(|&at| left[at] != right[at])?;
                    match self.around(at, [a, b]) {
                        Ok(rounded) => rest.start = rounded.span().end,
                        Err(element) => {
                            rest.start = element.span().end;
                            return Some(element);
                        }
                    }
                }
            })
        })
    }

    /// The element that holds a byte: `Ok` if the results differ in it only by rounding.
    fn around(&self, at: usize, results: [&Snapshot; 2]) -> Result<Element, Element> {
        let index = self.buffers.partition_point(|it| it.at <= at) - 1;
        let buffer = &self.buffers[index];
        let address = buffer.address(at);
        let shared = self.shared.iter().find(|it| it.range.contains(&address));
        let (width, reduction) = match shared.map(|it| it.method) {
            Some(Method::Twin { element_bytes }) => (Some(element_bytes as usize), None),
            Some(Method::Private(sum)) => (Some(sum.bytes() as usize), Some(sum)),
            None => (None, None),
        };
        let sized = |bytes: usize, format| {
            let start = at.saturating_sub(address as usize % bytes).max(buffer.at);
            Element {
                buffer: index,
                at: start,
                bytes: bytes.min(buffer.span().end - start),
                format,
                reduction,
            }
        };
        let mut found = sized(width.unwrap_or(WORD), None);
        for &format in self.sums {
            let element = sized(format.bytes(), Some(format));
            let [a, b] = results.map(|result| element.bits(result));
            let may_be_sum = match reduction {
                Some(reduction) => Format::of(reduction.ty) == Some(format),
                None => !format.looks_like_integer(a) && !format.looks_like_integer(b),
            };
            if may_be_sum && element.bytes == format.bytes() {
                let old = format.value(element.bits(self.before));
                if format.agree(format.value(a), format.value(b), old, 0.0) {
                    return Ok(element);
                }
                if width.is_none_or(|width| width == element.bytes) {
                    found = element;
                }
            }
        }
        Err(found)
    }
}
