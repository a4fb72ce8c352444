//! Verifies a split matrix product. A library may add its terms in another order when it is whole.

use std::ops::Range;

use troika_partitioner::Gemm;

use super::buffers::Buffer;
use super::snapshot::Snapshot;
use super::tolerance::first_difference;
use super::{Kept, tell_unverified};
use crate::merged::Merged;
use crate::merged::launch::Outcome;
use crate::report::{Origin, Verdict};
use crate::{CopyEnd, Extent, Result, Stream, Wait};

impl Merged {
    /// Like [`Self::verified`]. `whole` puts the whole product in `stream`.
    pub(in crate::merged) fn verified_product<'a>(
        &self,
        stream: &Stream,
        (name, gemm): (&str, &Gemm),
        split: impl FnOnce() -> Result<Outcome<'a>>,
        whole: impl FnOnce() -> Result<()>,
    ) -> Result<Outcome<'a>> {
        let _alone = match self.be_alone(stream)? {
            Ok(alone) => alone,
            Err(reason) => return Ok(Outcome::Whole(reason)),
        };
        let Kept {
            snapshots: [before, parts, after, _],
            ..
        } = &mut *self.verifier.kept.lock();
        let operands = buffers(gemm.spans().map(|it| it.0));
        let result = &operands[..1];
        let fitted = (before.fit(&stream.context, &operands))
            .and_then(|()| parts.fit(&stream.context, result))
            .and_then(|()| after.fit(&stream.context, result));
        if let Err(cause) = fitted {
            tell_unverified(name, &cause);
            return split();
        }
        before.take(stream, &operands)?;
        if let declined @ Outcome::Whole(_) = split()? {
            return Ok(declined);
        }
        // From here on the product can be neither undone nor made again.
        (parts.take(stream, result))
            .and_then(|()| put_back(stream, before, &result[0]))
            .and_then(|()| whole())
            .and_then(|()| after.take(stream, result))
            .map_err(|error| stream.context.fail(error))?;

        let [before, parts, after] = [before, parts, after].map(|it| it.bytes());
        let difference = first_difference(gemm, &operands, [before, parts, after]);
        let verdict = difference.map_or(Verdict::Equal, Verdict::Differs);
        let counters = self.workers.machine.counters.kernel(name);
        counters.count_verdict(name, verdict);
        Ok(Outcome::Split)
    }
}

pub(super) fn buffers(spans: impl Iterator<Item = Range<u64>>) -> Vec<Buffer> {
    let mut end = 0;
    let place = |addresses: Range<u64>| {
        let at = end;
        end += (addresses.end - addresses.start) as usize;
        let origin = Origin::Result;
        Buffer {
            addresses,
            at,
            origin,
        }
    };
    spans.map(place).collect()
}

fn put_back(stream: &Stream, snapshot: &Snapshot, buffer: &Buffer) -> Result<()> {
    let [to, from] = CopyEnd::download(buffer.addresses.start, snapshot.address(buffer.at));
    stream.copy(
        from,
        to,
        Extent::linear(buffer.span().len() as u64),
        Wait::No,
    )
}
