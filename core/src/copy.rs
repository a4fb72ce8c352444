//! Copies and fills: where their ends lie, and which device does the work.

use std::sync::Arc;

use troika_partitioner::{Extent, PeerPlanner, Place, Rows, Transfer};
use troika_topology::Route;

use crate::backend::{Copy, Fill};
use crate::executor::{Executor, HostEnds};
use crate::stream::Work;
use crate::{Code, Context, MemoryKind, Result, Stream};

/// One end of a copy, as the program named it.
#[derive(Clone, Copy, Debug)]
pub struct CopyEnd {
    pub rows: Rows,
    /// The program said that it is device memory, so pageable memory is a mistake.
    pub on_device: bool,
}

/// What a copy promises beyond its place in the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// An asynchronous call: on return it has finished with pageable memory, and
    /// with a copy from the host to the host.
    No,
    /// A synchronous call. One with a host end has finished on return, and one
    /// between contexts is serialised with all their work.
    AsCudaDoes,
}

enum Located {
    Device(Arc<Context>),
    Pinned,
    Managed,
    /// Memory from a forwarded call, which only the vendor's driver knows.
    Foreign,
    Pageable,
}

impl Located {
    fn owner(&self) -> Option<&Arc<Context>> {
        match self {
            Self::Device(context) => Some(context),
            _ => None,
        }
    }

    fn place(&self, rows: Rows) -> Place {
        match self.owner() {
            Some(context) => Place::Device(context.device, rows),
            None => Place::Host(rows),
        }
    }
}

/// A stream's lanes and staging buffers on other devices.
pub(crate) struct PeerPipeline {
    planner: PeerPlanner,
    executor: Executor,
}

impl Stream {
    pub fn copy(&self, from: CopyEnd, to: CopyEnd, extent: Extent, wait: Wait) -> Result<()> {
        if extent.width == 0 || extent.height == 0 {
            return Ok(());
        }
        let (source, target) = (self.locate(from, extent)?, self.locate(to, extent)?);
        let in_host = |end: &Located| matches!(end, Located::Pinned | Located::Pageable);
        let host_sees = |end: &Located| in_host(end) || matches!(end, Located::Managed);
        let blocks = match wait {
            Wait::AsCudaDoes => host_sees(&source) || host_sees(&target),
            Wait::No => in_host(&source) && in_host(&target) && !self.queue.is_capturing(),
        };
        let copy = Copy {
            from: from.rows,
            to: to.rows,
            extent,
            from_pageable: matches!(source, Located::Pageable) && !blocks,
            to_pageable: matches!(target, Located::Pageable) && !blocks,
        };
        let issue = || self.route_copy(&copy, &source, &target);
        match (source.owner(), target.owner()) {
            (Some(a), Some(b)) if wait == Wait::AsCudaDoes && !Arc::ptr_eq(a, b) => {
                let mut contexts = vec![Arc::clone(a), Arc::clone(b)];
                if !contexts.iter().any(|c| Arc::ptr_eq(c, &self.context)) {
                    contexts.push(Arc::clone(&self.context));
                }
                self.serialized(&contexts, issue)
            }
            _ if blocks => issue().and_then(|()| self.synchronize()),
            _ => issue(),
        }
    }

    pub fn fill(&self, fill: &Fill, wait: Wait) -> Result<()> {
        if fill.extent.width == 0 || fill.extent.height == 0 {
            return Ok(());
        }
        let element = u64::from(fill.element_bytes);
        let aligned = fill.to.start.is_multiple_of(element)
            && (fill.extent.height == 1 || fill.to.pitch.is_multiple_of(element));
        Code::INVALID_VALUE.unless(aligned)?;
        let end = CopyEnd {
            rows: fill.to,
            on_device: true,
        };
        let target = self.locate(end, fill.extent)?;
        let work = Work::Moves {
            from: None,
            to: fill.to.region(fill.extent),
        };
        self.submit(work, |queue| queue.fill(fill))?;
        match (target, wait) {
            (Located::Pinned | Located::Managed, Wait::AsCudaDoes) => self.synchronize(),
            _ => Ok(()),
        }
    }

    /// Finds what memory an end is, and checks that it stays inside it.
    fn locate(&self, end: CopyEnd, extent: Extent) -> Result<Located> {
        let Rows { start, pitch } = end.rows;
        Code::INVALID_VALUE.unless(start != 0 && (extent.height == 1 || pitch >= extent.width))?;
        let last = (pitch.checked_mul(extent.height - 1))
            .and_then(|rows| rows.checked_add(extent.width)?.checked_add(start))
            .ok_or(Code::INVALID_VALUE)?;
        let Some(allocation) = self.context.machine.allocations.containing(start) else {
            if self.context.native.memory().is_foreign(start) {
                return Ok(Located::Foreign);
            }
            return Code::INVALID_VALUE
                .unless(!end.on_device)
                .map(|()| Located::Pageable);
        };
        Code::INVALID_VALUE.unless(last <= allocation.range.end)?;
        match allocation.kind {
            MemoryKind::Managed | MemoryKind::ManagedVariable => return Ok(Located::Managed),
            _ if !allocation.is_on_device() => return Ok(Located::Pinned),
            _ => {}
        }
        allocation.context.admit(&self.context);
        Ok(Located::Device(Arc::clone(&allocation.context)))
    }

    fn route_copy(&self, copy: &Copy, source: &Located, target: &Located) -> Result<()> {
        let machine = &self.context.machine;
        let here = self.context.device;
        let [from, to] = [source, target].map(|end| end.owner().map_or(here, |c| c.device));
        if !(machine.linked(here, from) && machine.linked(here, to) && machine.linked(from, to)) {
            return self.in_order(|| self.copy_on_owners(copy, source, target));
        }
        let work = Work::Moves {
            from: Some(copy.from.region(copy.extent)),
            to: copy.to.region(copy.extent),
        };
        self.submit(work, |queue| queue.copy(copy))?;
        if from != to && source.owner().is_some() && target.owner().is_some() {
            machine
                .counters
                .count_transfer(Route::Direct, copy.extent.bytes());
        }
        Ok(())
    }

    /// Copies where this stream's device cannot reach both ends.
    fn copy_on_owners(&self, copy: &Copy, source: &Located, target: &Located) -> Result<()> {
        if self.queue.is_capturing() {
            return Err(Code::NOT_SUPPORTED.because(
                "a copy over a staged link cannot be captured into a graph.\n\
                 Use --link direct, or copy outside the capture.",
            ));
        }
        let machine = &self.context.machine;
        let mut pipeline = self.peer_pipeline.lock();
        let PeerPipeline { planner, executor } = pipeline.get_or_insert_with(|| {
            let mut executor = Executor::new(machine);
            executor.add_stream(self.id, &self.queue, &self.context.native);
            let planner = PeerPlanner::new(self.id);
            PeerPipeline { planner, executor }
        });
        for owner in [source.owner(), target.owner()].into_iter().flatten() {
            executor.add_device(owner.device, &owner.native, 0);
        }
        let transfer = Transfer {
            from: source.place(copy.from),
            to: target.place(copy.to),
            extent: copy.extent,
        };
        let host = HostEnds {
            from_pageable: copy.from_pageable,
            to_pageable: copy.to_pageable,
        };
        executor.run_copies(&planner.copy(&machine.topology, transfer), host)
    }

    /// Lets go of what the stream holds in `peer`, which has waited for it and is being reset.
    pub(crate) fn forget_peer(&self, peer: &Context) {
        let mut pipeline = self.peer_pipeline.lock();
        pipeline.take_if(|pipeline| pipeline.executor.uses(&peer.native));
    }
}
