//! Plans work on the merged device: fetches what is stale, and orders it all.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use troika_topology::{DeviceId, Topology};

use crate::directory::{Directory, Holders};
use crate::graph::{Batch, DependencyGraph, Lane, Op, Point, StreamId};
use crate::hazards::{Access, Space};
use crate::region::Region;
use crate::transfer::{Extent, Router, Rows};
use crate::{Footprint, Part};

const HOME: DeviceId = DeviceId::HOME;

/// Rows further apart are separate copies. A gap this wide can hold a granule
/// that a mirror does not back, and a driver may refuse a copy that spans one.
const WIDEST_GAP: u64 = 2 << 20;

type Accesses = SmallVec<[Access; 8]>;

/// Work on home that is planned, and that the caller is still issuing.
#[derive(Debug)]
#[must_use = "pass it to `finish_on_home`"]
pub struct Ticket {
    number: u64,
    stream: StreamId,
}

#[derive(Debug, Default)]
struct StreamState {
    /// The stream's last part on each device but home.
    parts: SmallVec<[Point; 4]>,
    /// Its last event, which parts elsewhere must not overtake.
    fence: Option<Point>,
}

/// The directory and the graph of one merged device.
///
/// Home's work runs on the program's own streams. The other lanes are ordered
/// against it, and against each other, by byte-range hazards alone: calls
/// arrive in an order that the program's dependencies allow, so that is enough.
#[derive(Debug)]
pub struct MergedPlanner {
    topology: Topology,
    directory: Directory,
    graph: DependencyGraph,
    router: Router,
    streams: FxHashMap<StreamId, StreamState>,
    open: Vec<(u64, Accesses)>,
    tickets: u64,
}

impl MergedPlanner {
    pub fn new(topology: Topology) -> Self {
        Self {
            topology,
            directory: Directory::default(),
            graph: DependencyGraph::default(),
            router: Router::default(),
            streams: FxHashMap::default(),
            open: Vec::new(),
            tickets: 0,
        }
    }

    /// Plans a split launch, whose part `i` runs on device `i`.
    pub fn split(&mut self, stream: StreamId, parts: &[Part]) -> Batch {
        let devices = || DeviceId::first(parts.len()).zip(parts);
        for (device, part) in devices() {
            self.fetch(device, &part.footprint);
        }
        let state = self.streams.entry(stream).or_default();
        for (device, part) in devices() {
            let lane = match device {
                HOME => Lane::Program(stream),
                _ => Lane::Compute(device),
            };
            let accesses = accesses(device, &part.footprint);
            let after = state.fence.as_slice();
            let point = self.graph.add(lane, Op::Part(device), &accesses, after);
            if device != HOME {
                state.parts.retain(|earlier| earlier.lane != lane);
                state.parts.push(point);
            }
            for &region in &part.footprint.may_write {
                self.directory.write(region, device);
            }
        }
        self.graph.take_batch()
    }

    /// Whether work that is still being issued may write what `parts` touch.
    /// Nothing can wait for such work yet, so its bytes must not leave home.
    pub fn must_stay_home(&self, parts: &[Part]) -> bool {
        let open = self.open.iter().flat_map(|(_, accesses)| accesses);
        open.filter(|access| access.writes).any(|written| {
            let mut touched = parts
                .iter()
                .flat_map(|part| accesses(HOME, &part.footprint));
            touched.any(|access| access.conflicts(written))
        })
    }

    /// Readies home for work that the caller will issue on `stream` itself,
    /// holding no lock.
    pub fn begin_on_home(&mut self, stream: StreamId, footprint: &Footprint) -> (Ticket, Batch) {
        self.fetch(HOME, footprint);
        let accesses = accesses(HOME, footprint);
        self.graph
            .add_waiting(Lane::Program(stream), Op::Marker, &accesses, &[]);
        for &region in &footprint.may_write {
            self.directory.write(region, HOME);
        }
        self.tickets += 1;
        self.open.push((self.tickets, accesses));
        let ticket = Ticket {
            number: self.tickets,
            stream,
        };
        (ticket, self.graph.take_batch())
    }

    /// Notes that the work is in its stream, where later nodes can wait for it.
    pub fn finish_on_home(&mut self, ticket: Ticket) -> Batch {
        if let Some(index) = self.open.iter().position(|open| open.0 == ticket.number) {
            let (_, accesses) = self.open.swap_remove(index);
            let point = self
                .graph
                .add(Lane::Program(ticket.stream), Op::Marker, &[], &[]);
            self.graph.remember(point, &accesses);
        }
        self.graph.take_batch()
    }

    /// Brings every byte's current value to home.
    pub fn gather(&mut self) -> Batch {
        self.fetch(HOME, &Footprint::everything());
        self.graph.take_batch()
    }

    /// Makes `stream` wait for the parts that were launched on any of `streams`.
    pub fn join(&mut self, stream: StreamId, streams: &[StreamId]) -> Batch {
        let parts = self.last_parts(streams);
        self.graph
            .add(Lane::Program(stream), Op::Marker, &[], &parts);
        self.graph.take_batch()
    }

    /// Holds the stream's later parts until it has come this far, so that an
    /// event recorded here times them too.
    pub fn fence(&mut self, stream: StreamId) -> Batch {
        let point = self.graph.add(Lane::Program(stream), Op::Marker, &[], &[]);
        self.streams.entry(stream).or_default().fence = Some(point);
        self.graph.take_batch()
    }

    /// Where the work of `streams` ends on the devices other than home.
    pub fn last_parts(&self, streams: &[StreamId]) -> Vec<Point> {
        let states = streams.iter().filter_map(|stream| self.streams.get(stream));
        states
            .flat_map(|state| state.parts.iter().copied())
            .collect()
    }

    /// Forgets the replicas of memory that is being freed.
    pub fn free(&mut self, range: Range<u64>) {
        self.directory.write(Region::contiguous(range), HOME);
    }

    /// Takes `range` from a device other than home: what only that device holds goes to home.
    /// Its memory is idle once every lane of ours has finished.
    pub fn evict(&mut self, device: DeviceId, range: Range<u64>) -> Batch {
        let region = Region::contiguous(range);
        let only = Holders::only(device);
        for (run, _) in self.directory.select(region, |holders| holders == only) {
            self.fetch_except(HOME, Region::contiguous(run), &[]);
        }
        for (run, holders) in self.directory.select(region, |holders| holders.has(device)) {
            self.directory.set(run, holders.without(device));
        }
        self.graph.take_batch()
    }

    /// Forgets a stream that is destroyed and idle.
    pub fn remove_stream(&mut self, stream: StreamId) {
        self.streams.remove(&stream);
        self.graph.remove_lane(Lane::Program(stream));
    }

    /// Copies to `device` what it lacks of may-read, and of may-write less must-write.
    fn fetch(&mut self, device: DeviceId, footprint: &Footprint) {
        for &region in &footprint.may_read {
            self.fetch_except(device, region, &[]);
        }
        for &region in &footprint.may_write {
            self.fetch_except(device, region, &footprint.must_write);
        }
    }

    fn fetch_except(&mut self, device: DeviceId, region: Region, overwritten: &[Region]) {
        let mut stale = self
            .directory
            .select(region, |holders| !holders.has(device));
        for hole in overwritten {
            stale = stale
                .into_iter()
                .flat_map(|(run, holders)| outside(run, hole).map(move |rest| (rest, holders)))
                .collect();
        }
        let mut runs = Vec::with_capacity(stale.len());
        for (run, holders) in stale {
            runs.push((self.nearest(holders, device), run.clone()));
            self.directory.set(run, holders.with(device));
        }
        runs.sort_by_key(|(source, run)| (*source, run.start));
        for group in runs.chunk_by(|a, b| a.0 == b.0) {
            let source = group[0].0;
            let route = self.topology.route(source, device);
            for (rows, extent) in as_rows(group.iter().map(|(_, run)| run.clone())) {
                let (from, to) = ((source, rows), (device, rows));
                self.router
                    .add(&mut self.graph, route, from, to, extent, &[]);
            }
        }
    }

    fn nearest(&self, holders: Holders, target: DeviceId) -> DeviceId {
        let route = |&source: &DeviceId| self.topology.route(source, target);
        holders.iter().min_by_key(route).unwrap_or(HOME)
    }
}

impl Footprint {
    /// The footprint of work that may read and write anything.
    pub fn everything() -> Self {
        Self {
            may_read: Vec::new(),
            may_write: vec![Region::contiguous(0..u64::MAX >> 1)],
            must_write: Vec::new(),
        }
    }
}

fn accesses(device: DeviceId, footprint: &Footprint) -> Accesses {
    let space = Space::Device(device);
    let reads = footprint.may_read.iter().map(|&r| Access::read(space, r));
    let writes = footprint.may_write.iter().map(|&r| Access::write(space, r));
    reads.chain(writes).collect()
}

/// What is left of `range` without the bytes of `hole`.
fn outside(range: Range<u64>, hole: &Region) -> impl Iterator<Item = Range<u64>> + use<> {
    let mut cursor = range.start;
    hole.runs_within(range.clone())
        .chain(std::iter::once(range.end..range.end))
        .map(move |gap| std::mem::replace(&mut cursor, gap.end)..gap.start)
        .filter(|rest| !rest.is_empty())
}

/// Groups ascending runs into as few 2D copies as one pass finds.
fn as_rows(runs: impl Iterator<Item = Range<u64>>) -> Vec<(Rows, Extent)> {
    let mut joined: Vec<Range<u64>> = Vec::new();
    for run in runs {
        match joined.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => joined.push(run),
        }
    }
    let mut copies: Vec<(Rows, Extent)> = Vec::new();
    for Range { start, end } in joined {
        let width = end - start;
        match copies.last_mut() {
            Some((rows, extent))
                if extent.width == width
                    && start - (rows.start + rows.pitch * (extent.height - 1))
                        < width + WIDEST_GAP
                    && (extent.height == 1 || start == rows.start + rows.pitch * extent.height) =>
            {
                rows.pitch = (start - rows.start) / extent.height;
                extent.height += 1;
            }
            _ => copies.push((
                Rows {
                    start,
                    pitch: width,
                },
                Extent::linear(width),
            )),
        }
    }
    copies
}
