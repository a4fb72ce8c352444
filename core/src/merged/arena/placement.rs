//! Decides which chunks of the arena get one device's own memory. It touches no memory itself.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// Moving a chunk costs about as much as this many passes over it in the host.
const MISSES_PER_MOVE: u32 = 4;

/// Work that touches less than this fraction of a chunk, as a halo does, loses little in the host.
const LIGHT_USE: u64 = 8;

/// What stands behind a chunk's addresses on one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// On home, only until the allocation that adds it has been placed.
    Nowhere,
    Device,
    Host,
}

struct Chunk {
    bytes: u64,
    place: Place,
    /// When work last wanted it, or 0.
    used: u64,
    /// How often it has been wanted and not on the device, and since when.
    misses: (u32, u64),
}

/// A chunk that work is about to touch.
#[derive(Clone, Copy)]
pub(super) struct Want {
    pub start: u64,
    touched: u64,
    /// When it was noted.
    now: u64,
    /// It may take the place of chunks that were last used before this.
    displaces_before: u64,
}

impl Want {
    pub fn new(start: u64, touched: u64) -> Self {
        Self {
            start,
            touched,
            now: 0,
            displaces_before: 0,
        }
    }
}

/// What a device has left, and what may be done to get more.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub on_device: u64,
    /// The most that a mirror may have in the host. Home has no limit.
    pub in_host: Option<u64>,
    /// Whether chunks that have memory may lose it or move, for which all work has to finish.
    pub may_move: bool,
}

/// A chunk, and the place that it gets.
pub(super) type Step = (u64, Place);

#[derive(Default)]
pub(super) struct Placement {
    chunks: BTreeMap<u64, Chunk>,
    host_bytes: u64,
    now: u64,
}

impl Placement {
    pub fn add(&mut self, range: Range<u64>) {
        let chunk = Chunk {
            bytes: range.end - range.start,
            place: Place::Nowhere,
            used: 0,
            misses: (0, 0),
        };
        self.chunks.insert(range.start, chunk);
    }

    pub fn remove(&mut self, start: u64) {
        self.set(start, Place::Nowhere);
        self.chunks.remove(&start);
    }

    pub fn set(&mut self, start: u64, place: Place) {
        if let Some(chunk) = self.chunks.get_mut(&start) {
            let in_host = |place| chunk.bytes * u64::from(place == Place::Host);
            self.host_bytes = self.host_bytes + in_host(place) - in_host(chunk.place);
            (chunk.place, chunk.misses) = (place, (0, 0));
        }
    }

    pub fn get(&self, start: u64) -> Option<(Range<u64>, Place)> {
        let chunk = self.chunks.get(&start)?;
        Some((start..start + chunk.bytes, chunk.place))
    }

    pub fn host_bytes(&self) -> u64 {
        self.host_bytes
    }

    /// The chunks that overlap `range`, last first.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        (self.chunks.range(..range.end).rev())
            .map(|(&start, chunk)| start..start + chunk.bytes)
            .take_while(move |chunk| chunk.end > range.start)
    }

    pub fn any_in(&self, wants: &[Want], place: Place) -> bool {
        let is_there = |want: &Want| self.get(want.start).is_some_and(|chunk| chunk.1 == place);
        wants.iter().any(is_there)
    }

    /// Counts chunks as used, by work that moves nothing for their sake.
    pub fn touch(&mut self, wants: &[Want]) {
        self.now += 1;
        for want in wants {
            (self.chunks.entry(want.start)).and_modify(|chunk| chunk.used = self.now);
        }
    }

    /// Counts chunks as used, and decides what each may displace.
    ///
    /// A chunk's first use, and a part's share of a split launch, displace whatever was used least
    /// recently. Any other displaces only what stayed unused while it was missed several times,
    /// so work that cycles through more than fits moves nothing.
    pub fn note(&mut self, wants: &mut [Want], is_split: bool) {
        self.now += 1;
        let now = self.now;
        for want in wants {
            let Some(chunk) = self.chunks.get_mut(&want.start) else {
                continue;
            };
            let is_share = is_split && want.touched >= chunk.bytes / LIGHT_USE;
            want.now = now;
            want.displaces_before = match chunk.misses {
                _ if chunk.place == Place::Device || chunk.used == 0 || is_share => now,
                (count, since) if count + 1 == MISSES_PER_MOVE => {
                    chunk.misses = (0, 0);
                    since
                }
                (count, since) => {
                    chunk.misses = (count + 1, if count == 0 { now } else { since });
                    // What no work has ever wanted.
                    1
                }
            };
            chunk.used = now;
        }
    }

    /// What gives every wanted chunk memory, as many as can be on the device. `None` if nothing does.
    pub fn steps(&self, wants: &[Want], room: Room) -> Option<Vec<Step>> {
        let known = |want: &Want| Some((*want, self.chunks.get(&want.start)?));
        let mut missing: Vec<_> = wants.iter().filter_map(known).collect();
        missing.retain(|(_, chunk)| chunk.place != Place::Device);
        missing.sort_by_key(|(want, chunk)| Reverse(want.touched.min(chunk.bytes)));
        let in_host = missing.iter().filter(|it| it.1.place == Place::Host);
        let wanted_in_host: u64 = in_host.map(|(_, chunk)| chunk.bytes).sum();
        let host_limit = room.in_host.unwrap_or(u64::MAX);
        let mut host_left = host_limit.saturating_sub(wanted_in_host);
        let mut host_bytes = self.host_bytes;
        let displaced = room.in_host.map_or(Place::Host, |_| Place::Nowhere);

        let is_short = missing.iter().map(|it| it.1.bytes).sum::<u64>() > room.on_device;
        let victims = self.least_recent(Place::Device, room.may_move && is_short);
        let (mut victims, mut left, mut steps) = (&victims[..], room.on_device, Vec::new());
        for &(want, chunk) in &missing {
            let is_bare = chunk.place == Place::Nowhere;
            if !is_bare && !room.may_move {
                continue;
            }
            let before = match is_bare && host_left < chunk.bytes {
                true => want.now,
                false => want.displaces_before,
            };
            let (mut freed, mut count) = (left, 0);
            while freed < chunk.bytes
                && let Some((_, victim)) = victims.get(count).filter(|it| it.1.used < before)
            {
                (freed, count) = (freed + victim.bytes, count + 1);
            }
            if freed >= chunk.bytes {
                steps.extend(victims[..count].iter().map(|it| (it.0, displaced)));
                steps.push((want.start, Place::Device));
                (victims, left) = (&victims[count..], freed - chunk.bytes);
                if !is_bare {
                    host_left = host_left.saturating_add(chunk.bytes);
                    host_bytes -= chunk.bytes;
                }
            } else if is_bare {
                host_left = host_left.checked_sub(chunk.bytes)?;
                host_bytes += chunk.bytes;
                steps.push((want.start, Place::Host));
            }
        }
        let now = wants.first().map_or(0, |want| want.now);
        let is_over = room.may_move && host_bytes > host_limit;
        for (start, chunk) in self.least_recent(Place::Host, is_over) {
            if host_bytes > host_limit && chunk.used < now {
                host_bytes -= chunk.bytes;
                steps.insert(0, (start, Place::Nowhere));
            }
        }
        Some(steps)
    }

    fn least_recent(&self, place: Place, any: bool) -> Vec<(u64, &Chunk)> {
        let all = self.chunks.iter().take_while(|_| any);
        let there = all.filter(|(_, chunk)| chunk.place == place);
        let mut chunks: Vec<_> = there.map(|(&start, chunk)| (start, chunk)).collect();
        // Home's share of a buffer is its start, so among equals the end goes first.
        chunks.sort_by_key(|&(start, chunk)| (chunk.used, Reverse(start)));
        chunks
    }
}

#[cfg(test)]
mod tests;
