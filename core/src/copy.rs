//! Copies and fills: where their ends lie, and which device does the work.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;
use troika_partitioner::{Crossing, Extent, Place, Rows, Transfer};
use troika_topology::Route;

use crate::backend::{Copy, Fill};
use crate::executor::HostEnds;
use crate::journal::{Kind, Label};
use crate::stream::Work;
use crate::{Code, Context, MemoryKind, Result, Stream};

/// One end of a copy, as the program named it.
#[derive(Clone, Copy, Debug)]
pub struct CopyEnd {
    pub rows: Rows,
    /// The program said that it is device memory, so pageable memory is a mistake.
    pub on_device: bool,
}

impl CopyEnd {
    /// The ends of a copy of one row, from the device to the host.
    pub(crate) fn download(from: u64, to: u64) -> [Self; 2] {
        [(from, true), (to, false)].map(|(start, on_device)| Self {
            rows: Rows { start, pitch: 0 },
            on_device,
        })
    }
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

pub(crate) enum Located {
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

/// The planes of a 3D copy.
#[derive(Clone, Copy, Debug)]
pub struct Planes {
    pub depth: u64,
    /// Bytes from one plane of the source to the next.
    pub from_pitch: u64,
    pub to_pitch: u64,
}

impl Planes {
    pub const ONE: Self = Self {
        depth: 1,
        from_pitch: 0,
        to_pitch: 0,
    };

    /// As few copies as do `first` in every plane.
    fn copies(self, mut first: Copy) -> SmallVec<[Copy; 1]> {
        let mut depth = self.depth;
        let follows =
            |rows: Rows, pitch| rows.pitch.checked_mul(first.extent.height) == Some(pitch);
        if depth > 1 && first.extent.height == 1 {
            (first.from.pitch, first.to.pitch) = (self.from_pitch, self.to_pitch);
            first.extent.height = std::mem::replace(&mut depth, 1);
        } else if follows(first.from, self.from_pitch) && follows(first.to, self.to_pitch) {
            first.extent.height *= std::mem::replace(&mut depth, 1);
        }
        if [first.from.pitch, first.to.pitch] == [first.extent.width; 2] {
            first.extent = Extent::linear(first.extent.bytes());
            (first.from.pitch, first.to.pitch) = (first.extent.width, first.extent.width);
        }
        let plane = |z| {
            let mut copy = first;
            copy.from.start += z * self.from_pitch;
            copy.to.start += z * self.to_pitch;
            copy
        };
        (0..depth).map(plane).collect()
    }
}

impl Stream {
    pub fn copy(&self, from: CopyEnd, to: CopyEnd, extent: Extent, wait: Wait) -> Result<()> {
        self.copy_planes(from, to, extent, Planes::ONE, wait)
    }

    /// A 3D copy, whose first plane the ends name. It is one copy to `wait`, and to a link.
    pub fn copy_planes(
        &self,
        from: CopyEnd,
        to: CopyEnd,
        extent: Extent,
        planes: Planes,
        wait: Wait,
    ) -> Result<()> {
        if extent.width == 0 || extent.height == 0 || planes.depth == 0 {
            return Ok(());
        }
        if self.copy_across_mappings([from, to], extent, planes, wait)? {
            return Ok(());
        }
        let source = self.locate_planes(from, extent, planes.depth, planes.from_pitch)?;
        let target = self.locate_planes(to, extent, planes.depth, planes.to_pitch)?;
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
        let issue = || {
            self.route_copies(&planes.copies(copy), &source, &target)?;
            if copy.to_pageable {
                // It has finished, and the program will use the bytes with no further call.
                self.context.check_all_devices()?;
            }
            self.finish_if_asked(&[from.rows, to.rows], wait)
        };
        match (source.owner(), target.owner()) {
            (Some(a), Some(b)) if wait == Wait::AsCudaDoes && !Arc::ptr_eq(a, b) => {
                let mut contexts = vec![Arc::clone(a), Arc::clone(b)];
                if !contexts.iter().any(|c| Arc::ptr_eq(c, &self.context)) {
                    contexts.push(Arc::clone(&self.context));
                }
                (self.serialized(&contexts, issue)).inspect_err(|_| self.finish_pieces())
            }
            _ if blocks => {
                self.check_not_capturing()?;
                let copied = issue().and_then(|()| self.synchronize());
                copied.inspect_err(|_| self.finish_pieces())
            }
            _ => issue(),
        }
    }

    /// Waits for the pieces of a copy that failed half way. The program may now free its buffer, or
    /// use the target in any stream.
    fn finish_pieces(&self) {
        if self.queue.is_capturing() {
            return;
        }
        let elsewhere = self.merged.as_ref().map(|it| it.own_work());
        // The copy's own error is the one to report.
        (elsewhere.into_iter().chain(self.work_of_peers())).for_each(|work| drop(work.wait()));
        let _ = self.queue.synchronize();
    }

    pub fn fill(&self, fill: &Fill, wait: Wait) -> Result<()> {
        if fill.extent.width == 0 || fill.extent.height == 0 {
            return Ok(());
        }
        let element = u64::from(fill.element_bytes);
        let aligned = fill.to.start.is_multiple_of(element)
            && (fill.extent.height == 1 || fill.to.pitch.is_multiple_of(element));
        Code::INVALID_VALUE.unless(aligned)?;
        if self.fill_across_mappings(fill, wait)? || self.fill_over_staged_link(fill, wait)? {
            return Ok(());
        }
        let end = CopyEnd {
            rows: fill.to,
            on_device: true,
        };
        let target = self.locate(end, fill.extent)?;
        let work = Work::Moves {
            from: None,
            to: fill.to.region(fill.extent),
        };
        if !(self.merged.as_ref()).map_or(Ok(false), |it| it.fill_in_place(self, fill))? {
            self.submit(work, |queue| queue.fill(fill))?;
        }
        match (target, wait) {
            (Located::Pinned | Located::Managed, Wait::AsCudaDoes) => self.synchronize(),
            _ => self.finish_if_asked(&[fill.to], wait),
        }
    }

    /// Waits, after a synchronous call, if the program has asked that of memory that it used.
    fn finish_if_asked(&self, ends: &[Rows], wait: Wait) -> Result<()> {
        let asks = |rows: &Rows| {
            let found = self.context.machine.allocations.containing(rows.start);
            found.is_some_and(|found| found.syncs_memory_operations.load(Relaxed))
        };
        if wait == Wait::AsCudaDoes && ends.iter().any(asks) {
            self.synchronize()
        } else {
            Ok(())
        }
    }

    fn locate_planes(
        &self,
        mut end: CopyEnd,
        extent: Extent,
        depth: u64,
        pitch: u64,
    ) -> Result<Located> {
        let first = self.locate(end, extent)?;
        if depth == 1 {
            return Ok(first);
        }
        let width = end.rows.pitch * (extent.height - 1) + extent.width;
        end.rows.pitch = pitch;
        self.locate(
            end,
            Extent {
                width,
                height: depth,
            },
        )
    }

    /// Finds what memory an end is, and checks that it stays inside it.
    fn locate(&self, end: CopyEnd, extent: Extent) -> Result<Located> {
        let Rows { start, pitch } = end.rows;
        Code::INVALID_VALUE.unless(start != 0 && (extent.height == 1 || pitch >= extent.width))?;
        let last = (pitch.checked_mul(extent.height - 1))
            .and_then(|rows| rows.checked_add(extent.width)?.checked_add(start))
            .ok_or(Code::INVALID_VALUE)?;
        let Some(allocation) = self.context.machine.allocations.containing(start) else {
            // What the vendor's capture allocates has no memory behind it until its graph runs.
            let unborn = || end.on_device && self.queue.is_capturing();
            if self.context.is_foreign(start) || unborn() {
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

    fn route_copies(&self, copies: &[Copy], source: &Located, target: &Located) -> Result<()> {
        let machine = &self.context.machine;
        let here = self.context.device;
        let [from, to] = [source, target].map(|end| end.owner().map_or(here, |c| c.device));
        if !(machine.linked(here, from) && machine.linked(here, to) && machine.linked(from, to)) {
            return self.in_order(|| self.copy_elsewhere(copies, [source, target]));
        }
        let bytes = copies.iter().map(|copy| copy.extent.bytes()).sum();
        let crosses = from != to && source.owner().is_some() && target.owner().is_some();
        let label = |copy: &Copy| Label {
            kind: Kind::Copy,
            name: match [source, target].map(|end| end.owner().is_some()) {
                [false, true] => "copy from the host",
                [true, false] => "copy to the host",
                _ => "copy",
            },
            link: crosses.then_some([from, to]),
            bytes: copy.extent.bytes(),
        };
        let mut arrival = None;
        for (index, copy) in copies.iter().enumerate() {
            if let Some(merged) = &self.merged
                && merged.copy_in_place(self, copy, [source, target])?
            {
                continue;
            }
            self.submit(Work::copying(copy), |queue| {
                if crosses && index == 0 {
                    arrival = machine.depart(queue, Crossing { from, to, bytes })?;
                }
                machine
                    .counters
                    .labelled(|| vec![label(copy)], || queue.copy(copy))?;
                let arrival = arrival.take_if(|_| index + 1 == copies.len());
                arrival.map_or(Ok(()), |arrival| arrival.hold(queue))
            })?;
        }
        if crosses {
            machine
                .counters
                .count_transfer((from, to, Route::Direct), bytes);
        }
        Ok(())
    }

    /// Copies where this stream's device cannot reach both ends.
    fn copy_elsewhere(&self, copies: &[Copy], ends: [&Located; 2]) -> Result<()> {
        let backend = self.context.mixed_backend();
        let mut owners = ends.iter().filter_map(|end| end.owner());
        let leaves_backend = owners.any(|owner| owner.mixed_backend() != backend);
        // Only this stream's back end can touch what its vendor allocated.
        let here = Located::Device(Arc::clone(&self.context));
        let [source, target] = ends.map(|end| match end {
            Located::Foreign if leaves_backend => &here,
            _ => end,
        });
        let transfer = |copy: &Copy| {
            Transfer::new(source.place(copy.from), target.place(copy.to), copy.extent)
        };
        let host = HostEnds {
            from_pageable: copies.iter().any(|copy| copy.from_pageable),
            to_pageable: copies.iter().any(|copy| copy.to_pageable),
        };
        let transfers: SmallVec<[_; 1]> = copies.iter().map(transfer).collect();
        self.copy_on_owners(&transfers, [source.owner(), target.owner()], host)
    }
}
