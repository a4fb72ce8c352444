//! Ranges that several parts write. Each writes its own copy, and home makes them one again.
//!
//! The work around the parts runs on home's compute lane. On the program's stream it would not be
//! ordered against another stream's use of the same scratch memory.

use std::ops::Range;

use troika_ptx::analysis::Reduction;
use troika_topology::DeviceId;

use super::{HOME, Job, MergedPlanner};
use crate::cost::Traffic;
use crate::graph::{Combine, Filling, Lane, Op, StreamId};
use crate::hazards::{Access, Space};
use crate::transfer::{Extent, Place, Rows, Transfer};
use crate::{Footprint, Method, Region, Shared};

/// Other devices' copies reach home in chunks, through this many buffers in turn.
const INBOXES: u64 = 4;
const LARGEST_INBOX: u64 = 1 << 20;
const ALIGNMENT: u64 = 256;

impl Shared {
    pub(super) fn share_of(&self, device: DeviceId) -> Option<Range<u64>> {
        self.by_part.get(device.index())?.clone()
    }

    /// The shares of the devices other than home.
    fn shares_away(&self) -> impl Iterator<Item = (DeviceId, Range<u64>)> {
        let away = DeviceId::first(self.by_part.len()).skip(1);
        away.filter_map(|device| Some((device, self.share_of(device)?)))
    }

    /// The bytes whose old contents home keeps.
    fn twinned(&self) -> Range<u64> {
        let shares = self.shares_away().map(|(_, share)| share);
        let hull = shares.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        hull.filter(|_| matches!(self.method, Method::Twin { .. }))
            .unwrap_or(0..0)
    }
}

fn room_for(range: Range<u64>) -> u64 {
    (range.end - range.start).next_multiple_of(ALIGNMENT)
}

impl Job<'_> {
    /// The memory that home needs to combine the shared ranges: the inboxes, then the twins.
    pub fn scratch_bytes(&self) -> u64 {
        let twins = self.shared.iter().map(|it| room_for(it.twinned()));
        INBOXES * self.inbox_bytes() + twins.sum::<u64>()
    }

    fn inbox_bytes(&self) -> u64 {
        let shares = self.shared.iter().flat_map(Shared::shares_away);
        let largest = shares.map(|(_, share)| room_for(share)).max();
        largest.unwrap_or(0).min(LARGEST_INBOX)
    }

    /// Each shared range, with the address of its twin.
    fn twins(&self, scratch: u64) -> impl Iterator<Item = (&Shared, u64)> {
        let first = scratch + INBOXES * self.inbox_bytes();
        self.shared.iter().scan(first, |next, shared| {
            let twin = *next;
            *next += room_for(shared.twinned());
            Some((shared, twin))
        })
    }
}

impl MergedPlanner {
    /// Gives each copy its starting contents.
    pub(super) fn ready_shared(&mut self, job: &Job<'_>, scratch: u64) {
        for (shared, twin) in job.twins(scratch) {
            self.fetch_except(HOME, Region::contiguous(shared.range.clone()), &[]);
            for (device, share) in shared.shares_away() {
                match shared.method {
                    Method::Private(reduction) => self.reset(device, share, reduction),
                    Method::Twin { .. } => {
                        self.fetch_except(device, Region::contiguous(share), &[])
                    }
                }
            }
            let (old, extent) = Rows::of(&shared.twinned());
            if extent.width > 0 {
                let twin = Place::Device(HOME, Rows { start: twin, ..old });
                let keep = Transfer::new(Place::Device(HOME, old), twin, extent);
                keep.add(&mut self.graph, Lane::Compute(HOME), &[]);
            }
        }
    }

    /// Fills a private copy with the identity.
    fn reset(&mut self, device: DeviceId, share: Range<u64>, reduction: Reduction) {
        let (identity, bytes) = (reduction.identity(), u64::from(reduction.bytes()));
        let (low, high) = (identity as u32, (identity >> 32) as u32);
        let (to, extent) = Rows::of(&share);
        let all = Filling {
            to,
            extent,
            value: low,
            element_bytes: bytes.min(4) as u8,
        };
        let place = (device, Lane::Compute(device));
        all.add(&mut self.graph, place, &[]);
        // No fill has 8-byte elements, so their upper halves are a column.
        if bytes == 8 && high != low {
            let upper = Filling {
                to: Rows {
                    start: to.start + 4,
                    pitch: 8,
                },
                extent: Extent {
                    width: 4,
                    height: extent.width / 8,
                },
                value: high,
                element_bytes: 4,
            };
            upper.add(&mut self.graph, place, &[]);
        }
    }

    /// Folds the other devices' copies into home's, which is then the only one.
    pub(super) fn combine_shared(&mut self, stream: StreamId, job: &Job<'_>, scratch: u64) {
        let size = job.inbox_bytes();
        let mut turn = 0;
        for (shared, twin) in job.twins(scratch) {
            let twinned = shared.twinned();
            for (device, share) in shared.shares_away() {
                for into in share.clone().step_by(size as usize) {
                    let combine = Combine {
                        method: shared.method,
                        into,
                        theirs: scratch + turn % INBOXES * size,
                        twin: match shared.method {
                            Method::Twin { .. } => twin + (into - twinned.start),
                            Method::Private(_) => 0,
                        },
                        bytes: size.min(share.end - into),
                    };
                    self.add_combine(stream, device, combine);
                    turn += 1;
                }
            }
            self.overwrite(Region::contiguous(shared.range.clone()), HOME);
        }
    }

    fn add_combine(&mut self, stream: StreamId, device: DeviceId, combine: Combine) {
        let at = |start: u64| start..start + combine.bytes;
        let [(from, extent), (to, _)] = [combine.into, combine.theirs].map(|it| Rows::of(&at(it)));
        let route = self.topology.route(device, HOME);
        (self.router).add(
            &mut self.graph,
            route,
            (device, from),
            (HOME, to),
            extent,
            &[],
        );

        let (home, region) = (Space::Device(HOME), |start| Region::contiguous(at(start)));
        let accesses = [
            Access::write(home, region(combine.into)),
            Access::read(home, region(combine.theirs)),
            Access::read(home, region(combine.twin)),
        ];
        let accesses = match combine.method {
            Method::Twin { .. } => &accesses[..],
            Method::Private(_) => &accesses[..2],
        };
        let point = (self.graph).add(Lane::Compute(HOME), Op::Combine(combine), accesses, &[]);
        self.streams.entry(stream).or_default().extend_to(point);
    }

    /// Adds the copies that precede the parts to `before`, and gives those that follow them.
    pub(super) fn count_shared(&self, job: &Job<'_>, before: &mut Traffic) -> Traffic {
        let reading = |range| Footprint::reading(Region::contiguous(range));
        let mut after = Traffic::default();
        for shared in job.shared {
            self.count_fetch(HOME, &reading(shared.range.clone()), before);
            for (device, share) in shared.shares_away() {
                after.add(device, HOME, share.end - share.start);
                if matches!(shared.method, Method::Twin { .. }) {
                    self.count_fetch(device, &reading(share), before);
                }
            }
        }
        after
    }
}
