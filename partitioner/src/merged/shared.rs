//! Ranges that several parts write. Each writes its own copy, and home makes them one again.
//!
//! Copies that are parcels all cross at once, each to an inbox of its own, and are combined in the
//! program's stream. Larger ones cross in chunks, and are combined in home's compute lane meanwhile.

use std::ops::Range;

use troika_ptx::analysis::Reduction;
use troika_topology::DeviceId;

use super::exchange::{Delivery, Lanes, SMALL_PARCEL};
use super::rectangles::Rectangle;
use super::{HOME, Job, Planner, compute_lane};
use crate::cost::Traffic;
use crate::graph::{Combine, Filling, Lane, Op, StreamId};
use crate::hazards::{Access, Space};
use crate::region::hull_of;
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
        let hull = shares.reduce(hull_of);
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
        self.all_inbox_bytes() + twins.sum::<u64>()
    }

    fn inbox_bytes(&self) -> u64 {
        let shares = self.shared.iter().flat_map(Shared::shares_away);
        let largest = shares.map(|(_, share)| room_for(share)).max();
        largest.unwrap_or(0).min(LARGEST_INBOX)
    }

    fn all_inbox_bytes(&self) -> u64 {
        (INBOXES * self.inbox_bytes()).max(self.parcel_bytes().unwrap_or(0))
    }

    /// The room for all the other devices' copies, if together they are no more than a few parcels.
    fn parcel_bytes(&self) -> Option<u64> {
        let shares = self.shared.iter().flat_map(Shared::shares_away);
        let mut rooms = shares.map(|(_, share)| room_for(share));
        let add = |sum, room| Some(sum + room).filter(|_| room <= SMALL_PARCEL);
        (rooms.try_fold(0, add)).filter(|&sum| sum <= INBOXES * LARGEST_INBOX)
    }

    /// Each shared range, with the address of its twin.
    fn twins(&self, scratch: u64) -> impl Iterator<Item = (&Shared, u64)> {
        let first = scratch + self.all_inbox_bytes();
        self.shared.iter().scan(first, |next, shared| {
            let twin = *next;
            *next += room_for(shared.twinned());
            Some((shared, twin))
        })
    }
}

impl Planner {
    /// Gives each copy its starting contents.
    pub(super) fn ready_shared(&mut self, job: &Job<'_>, scratch: u64) {
        for shared in job.shared {
            self.fetch_region(HOME, Region::contiguous(shared.range.clone()));
        }
        // Device by device, so that each one's fills lie together.
        for (device, _) in job.devices().skip(1) {
            for shared in job.shared {
                match (shared.share_of(device), shared.method) {
                    (Some(share), Method::Private(reduction)) => {
                        self.reset(device, share, reduction)
                    }
                    (Some(share), _) => self.fetch_region(device, Region::contiguous(share)),
                    (None, _) => {}
                }
            }
        }
        for (shared, twin) in job.twins(scratch) {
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
        if job.shared.is_empty() {
            return;
        }
        let as_parcels = self.uses_parcels && job.parcel_bytes().is_some();
        let size = job.inbox_bytes();
        let (mut combines, mut next) = (Vec::new(), scratch);
        for (shared, twin) in job.twins(scratch) {
            let twinned = shared.twinned();
            for (device, share) in shared.shares_away() {
                for into in share.clone().step_by(size as usize) {
                    let combine = Combine {
                        method: shared.method,
                        into,
                        theirs: next,
                        twin: match shared.method {
                            Method::Twin { .. } => twin + (into - twinned.start),
                            Method::Private(_) => 0,
                        },
                        bytes: size.min(share.end - into),
                    };
                    next = match as_parcels {
                        true => next + room_for(0..combine.bytes),
                        false => scratch + (next - scratch + size) % (INBOXES * size),
                    };
                    combines.push((device, combine));
                }
            }
        }
        let (lane, lanes, at_once) = match as_parcels {
            true => {
                let lanes = job.devices().map(|it| (it.0, compute_lane(stream, it.0)));
                (Lane::Program(stream), Lanes(lanes.collect()), usize::MAX)
            }
            false => (Lane::Compute(HOME), Lanes::default(), 1),
        };
        for together in combines.chunks(at_once) {
            self.deliver(together.iter().map(to_inbox).collect(), &lanes);
            for &(_, combine) in together {
                self.add_combine(stream, lane, combine);
            }
        }
        for shared in job.shared {
            self.overwrite(Region::contiguous(shared.range.clone()), HOME);
        }
    }

    fn add_combine(&mut self, stream: StreamId, lane: Lane, combine: Combine) {
        let home = Space::Device(HOME);
        let region = |start| Region::contiguous(start..start + combine.bytes);
        let accesses = [
            Access::write(home, region(combine.into)),
            Access::read(home, region(combine.theirs)),
            Access::read(home, region(combine.twin)),
        ];
        let accesses = accesses.map(Access::added);
        let accesses = match combine.method {
            Method::Twin { .. } => &accesses[..],
            Method::Private(_) => &accesses[..2],
        };
        let point = self.graph.add(lane, Op::Combine(combine), accesses, &[]);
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

fn to_inbox(&(source, combine): &(DeviceId, Combine)) -> Delivery {
    let rows = |start| Rows::of(&(start..start + combine.bytes));
    let [(from, extent), (to, _)] = [combine.into, combine.theirs].map(rows);
    Delivery {
        source,
        target: HOME,
        rows: Rectangle { from, to, extent },
    }
}
