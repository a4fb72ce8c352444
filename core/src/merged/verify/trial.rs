//! Runs a launch again on home, from the memory that it started with.

use std::ops::Range;

use rangemap::RangeSet;
use troika_partitioner::{Footprint, LaunchShape, Region};

use super::buffers::Buffer;
use super::snapshot::Snapshot;
use super::subject::{PartKernel, Subject};
use crate::backend::{Copy, Fill, Launch, Queue};
use crate::merged::rewritten::append_blocks;
use crate::report::Origin;
use crate::stream::{Effect, Work};
use crate::{Code, Extent, Function, Result, Rows, Stream};

const OPAQUE: Work<'_> = Work::Opaque(Effect::Memory);

/// A box of the grid.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    pub first: [u32; 3],
    pub count: [u32; 3],
}

#[derive(Clone, Copy)]
pub(super) enum Run<'a> {
    /// The program's own kernel.
    Whole,
    /// These boxes, one after another, with these addresses zeroed first.
    InOrder(&'a [Blocks], &'a [Range<u64>]),
}

pub(super) struct Trial<'a> {
    stream: &'a Stream,
    function: &'a Function,
    launch: &'a Launch<'a>,
    subject: &'a Subject,
    buffers: &'a [Buffer],
    before: &'a Snapshot,
    /// The spans that any run has changed.
    changed: RangeSet<usize>,
    runs: usize,
}

impl<'a> Trial<'a> {
    pub fn new(
        stream: &'a Stream,
        (function, launch): (&'a Function, &'a Launch<'a>),
        subject: &'a Subject,
        buffers: &'a [Buffer],
        before: &'a Snapshot,
    ) -> Self {
        Self {
            stream,
            function,
            launch,
            subject,
            buffers,
            before,
            changed: RangeSet::new(),
            runs: 0,
        }
    }

    pub fn note_changes(&mut self, after: &Snapshot) {
        (self.changed).extend(self.before.unequal(after, self.buffers));
    }

    /// Runs the launch and reads its result, which must be noted before another run. If the first
    /// run's is not that of the parts, [`Self::keep`] must follow.
    pub fn run(&mut self, run: Run<'_>, result: &mut Snapshot) -> Result<()> {
        result.fit(&self.stream.context, self.buffers)?;
        let part_kernel = match run {
            Run::Whole => None,
            Run::InOrder(..) => Some(self.subject.part_kernel(self.function)?),
        };
        // The first run should leave on home the very bytes that the parts made. It is passed off
        // as a read, so that replicas stay valid and later launches meet them as they would have.
        let reads_all = Footprint {
            may_read: Footprint::everything().may_write,
            ..Footprint::default()
        };
        self.runs += 1;
        let work = match self.runs == 1 && self.subject.writable_variables().next().is_none() {
            true => Work::Touches(&reads_all),
            false => OPAQUE,
        };
        let issued = self.stream.submit(work, |queue| {
            self.put(queue, self.before)?;
            match (run, part_kernel) {
                (Run::InOrder(boxes, zeroed), Some(kernel)) => {
                    zeroed.iter().try_for_each(|range| zero(queue, range))?;
                    self.launch_boxes(queue, kernel, boxes)?;
                }
                _ => queue.launch(&*self.function.native, &self.plain_launch())?,
            }
            self.buffers.iter().try_for_each(|buffer| {
                let (from, to) = (buffer.addresses.start, result.address(buffer.at));
                copy(queue, from, to, buffer.span().len() as u64)
            })
        });
        issued.and(self.stream.context.wait_for_work())
    }

    /// Owns up to the bytes in which the first run left home unlike the other devices.
    pub fn keep(&self, unequal: &[Range<usize>]) -> Result<()> {
        let written = Footprint {
            may_write: (self.placed(unequal.iter()))
                .map(|(start, span)| Region::contiguous(start..start + span.len() as u64))
                .collect(),
            ..Footprint::default()
        };
        self.stream.submit(Work::Touches(&written), |_| Ok(()))
    }

    /// Leaves the result of the first run in memory, if there were others.
    pub fn finish(&self, first: &Snapshot) -> Result<()> {
        if self.runs == 1 {
            return Ok(());
        }
        let issued = self.stream.submit(OPAQUE, |queue| self.put(queue, first));
        issued.and(self.stream.context.wait_for_work())
    }

    /// Makes home's memory that of a snapshot.
    fn put(&self, queue: &dyn Queue, snapshot: &Snapshot) -> Result<()> {
        (self.placed(self.changed.iter())).try_for_each(|(start, span)| {
            copy(
                queue,
                snapshot.address(span.start),
                start,
                span.len() as u64,
            )
        })
    }

    /// Each span with its address.
    fn placed<'s>(
        &self,
        spans: impl Iterator<Item = &'s Range<usize>>,
    ) -> impl Iterator<Item = (u64, &'s Range<usize>)> {
        spans.map(|span| {
            let after = self.buffers.partition_point(|it| it.at <= span.start);
            (self.buffers[after - 1].address(span.start), span)
        })
    }

    fn plain_launch(&self) -> Launch<'a> {
        Launch {
            attributes: &[],
            ..*self.launch
        }
    }

    fn launch_boxes(&self, queue: &dyn Queue, kernel: &PartKernel, boxes: &[Blocks]) -> Result<()> {
        let module = self.function.module().ok_or(Code::INVALID_HANDLE)?;
        for name in self.subject.constants() {
            if let (Ok(from), Ok(to)) = (module.variable(name), kernel.module.variable(name)) {
                copy(queue, from.address, to.address, from.bytes)?;
            }
        }
        let variables = self.buffers.iter().filter_map(|it| match &it.origin {
            Origin::Variable(name) => {
                Some((it.addresses.start, kernel.module.variable(name).ok()?))
            }
            _ => None,
        });
        let variables: Vec<_> = variables.collect();
        for (original, own) in &variables {
            copy(queue, *original, own.address, own.bytes)?;
        }
        let whole = self.plain_launch();
        let mut params = whole.params.into();
        for blocks in boxes {
            append_blocks(
                &mut params,
                &*kernel.function,
                blocks.first,
                whole.shape.grid,
            );
            let shape = LaunchShape {
                grid: blocks.count,
                ..whole.shape
            };
            let params = &params[..];
            queue.launch(
                &*kernel.function,
                &Launch {
                    shape,
                    params,
                    ..whole
                },
            )?;
        }
        (variables.iter())
            .try_for_each(|(original, own)| copy(queue, own.address, *original, own.bytes))
    }
}

fn copy(queue: &dyn Queue, from: u64, to: u64, bytes: u64) -> Result<()> {
    queue.copy(&Copy::linear(from, to, bytes))
}

fn zero(queue: &dyn Queue, range: &Range<u64>) -> Result<()> {
    let (start, pitch) = (range.start, range.end - range.start);
    queue.fill(&Fill {
        to: Rows { start, pitch },
        extent: Extent::linear(pitch),
        value: 0,
        element_bytes: 1,
    })
}
