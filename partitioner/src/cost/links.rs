//! How long copies between devices take.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use troika_topology::{DeviceId, Limit, Proximity, Route, Topology};

use crate::Crossing;

/// What a run costs besides its bytes: to plan, and as a row of a 2D copy.
const SECONDS_PER_RUN: f64 = 250e-9;

#[derive(Clone, Debug)]
struct Link {
    assumed: Limit,
    /// The best that a copy has reached, in bytes a second. A slow one may have had to wait.
    timed: Option<f64>,
    stated: Option<Limit>,
    /// Links between the slices of a processor share its memory or its bus, and so their bandwidth.
    medium: Option<Medium>,
}

/// A processor's first device, and the route.
type Medium = (DeviceId, Route);

#[derive(Clone, Debug)]
pub(crate) struct Links(FxHashMap<(DeviceId, DeviceId), Link>);

impl Links {
    pub fn new(topology: &Topology) -> Self {
        let link = |(from, to): (DeviceId, DeviceId)| {
            let in_one = |a, b| topology.proximity(a, b) == Proximity::Processor;
            let first = DeviceId::first(from.index()).find(|&it| in_one(it, from));
            let medium = (first.unwrap_or(from), topology.route(from, to));
            let link = Link {
                medium: in_one(from, to).then_some(medium),
                assumed: topology.unlimited_speed(from, to),
                timed: None,
                stated: topology.limit(from, to),
            };
            ((from, to), link)
        };
        Self(topology.pairs().map(link).collect())
    }

    /// Whether the copy was clearly faster than any before it.
    pub fn is_news(&self, Crossing { from, to, bytes }: Crossing, seconds: f64) -> bool {
        let best = self.0.get(&(from, to)).and_then(|link| link.timed);
        bytes as f64 > 1.05 * best.unwrap_or(0.0) * seconds
    }

    pub fn observe(&mut self, Crossing { from, to, bytes }: Crossing, seconds: f64) {
        let medium = self.0.get(&(from, to)).and_then(|link| link.medium);
        for (&ends, link) in self.0.iter_mut().filter(|_| seconds > 0.0) {
            if ends == (from, to) || medium.is_some() && link.medium == medium {
                link.timed = Some(link.timed.unwrap_or(0.0).max(bytes as f64 / seconds));
            }
        }
    }

    fn seconds(&self, Crossing { from, to, bytes }: Crossing) -> f64 {
        let Some(link) = self.0.get(&(from, to)) else {
            return 0.0;
        };
        let time = |it: Limit| it.latency.as_secs_f64() + bytes as f64 / it.bytes_per_second;
        let real = Limit {
            bytes_per_second: link.bytes_per_second(),
            ..link.assumed
        };
        time(real).max(link.stated.map_or(0.0, time))
    }

    /// The medium that a copy shares, and how long it has it to itself.
    fn occupation(&self, Crossing { from, to, bytes }: Crossing) -> Option<(Medium, f64)> {
        let link = self.0.get(&(from, to))?;
        Some((link.medium?, bytes as f64 / link.bytes_per_second()))
    }
}

impl Link {
    fn bytes_per_second(&self) -> f64 {
        self.timed.unwrap_or(self.assumed.bytes_per_second)
    }
}

/// Copies that can all start at once.
#[derive(Default)]
pub(crate) struct Traffic {
    crossings: SmallVec<[Crossing; 8]>,
    runs: u64,
}

impl Traffic {
    pub fn add(&mut self, from: DeviceId, to: DeviceId, bytes: u64) {
        self.runs += 1;
        match (self.crossings.iter_mut()).find(|it| (it.from, it.to) == (from, to)) {
            Some(crossing) => crossing.bytes += bytes,
            None => self.crossings.push(Crossing { from, to, bytes }),
        }
    }

    /// Takes account of runs that change hands with no copy. Each is noted, and later cleared away.
    pub fn add_fragments(&mut self, runs: usize) {
        self.runs += 2 * runs as u64;
    }

    /// The time of the busiest medium or device. A device sends one copy at a time, and receives one.
    pub fn seconds(&self, links: &Links) -> f64 {
        let busiest = |end: fn(&Crossing) -> DeviceId| {
            let at_end_of = |one: &Crossing| {
                let same = self.crossings.iter().filter(|it| end(it) == end(one));
                same.map(|&it| links.seconds(it)).sum::<f64>()
            };
            self.crossings.iter().map(at_end_of).fold(0.0, f64::max)
        };
        let mut media = SmallVec::<[(Medium, f64); 2]>::new();
        for (medium, seconds) in self.crossings.iter().filter_map(|&it| links.occupation(it)) {
            match media.iter_mut().find(|it| it.0 == medium) {
                Some(known) => known.1 += seconds,
                None => media.push((medium, seconds)),
            }
        }
        let devices = busiest(|it| it.from).max(busiest(|it| it.to));
        media.iter().map(|it| it.1).fold(devices, f64::max) + self.runs as f64 * SECONDS_PER_RUN
    }
}
