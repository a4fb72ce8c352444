//! Keeps replicas coherent: a device fetches what it lacks, and a write leaves the others stale.

use std::ops::Range;

use troika_topology::DeviceId;

use super::rectangles::{self, Rectangle};
use super::{HOME, MergedPlanner};
use crate::cost::Traffic;
use crate::directory::Holders;
use crate::graph::{Filling, Lane};
use crate::{Footprint, Region};

/// As a float it is huge, and as an index far out of bounds.
const POISON: u32 = 0xdb;

impl MergedPlanner {
    /// Copies to `device` what it lacks of may-read, and of may-write less must-write.
    pub(super) fn fetch(&mut self, device: DeviceId, footprint: &Footprint) {
        for (region, overwritten) in wanted(footprint) {
            self.fetch_except(device, region, overwritten);
        }
    }

    pub(super) fn fetch_except(
        &mut self,
        device: DeviceId,
        region: Region,
        overwritten: &[Region],
    ) {
        let stale = self.stale(device, region, overwritten);
        let mut runs = Vec::with_capacity(stale.len());
        for (run, holders) in stale {
            runs.push((self.nearest(holders, device), run.clone()));
            self.directory.set(run, holders.with(device));
        }
        runs.sort_by_key(|(source, run)| (*source, run.start));
        for group in runs.chunk_by(|a, b| a.0 == b.0) {
            let source = group[0].0;
            let route = self.topology.route(source, device);
            let runs = group.iter().map(|(_, run)| run.clone());
            for Rectangle { from, to, extent } in rectangles::in_place(runs) {
                let (from, to) = ((source, from), (device, to));
                self.router
                    .add(&mut self.graph, route, from, to, extent, &[]);
            }
        }
    }

    /// The predicted time of the copies that `device` needs before it can run `footprint`.
    pub fn price_on(&self, device: DeviceId, footprint: &Footprint) -> f64 {
        let mut traffic = Traffic::default();
        self.count_fetch(device, footprint, &mut traffic);
        traffic.seconds(&self.links)
    }

    pub(super) fn count_fetch(
        &self,
        device: DeviceId,
        footprint: &Footprint,
        traffic: &mut Traffic,
    ) {
        for (index, (region, overwritten)) in wanted(footprint).enumerate() {
            // An update in place lists its bytes twice.
            if (wanted(footprint).take(index)).any(|(earlier, _)| earlier.contains(&region)) {
                continue;
            }
            for (run, holders) in self.stale(device, region, overwritten) {
                traffic.add(self.nearest(holders, device), device, run.end - run.start);
            }
        }
    }

    /// Makes `device` the only holder of `region`. Whatever reads the old replicas is already planned.
    pub(super) fn overwrite(&mut self, region: Region, device: DeviceId) {
        if self.poisons {
            self.poison_others(region, device);
        }
        self.directory.write(region, device);
    }

    fn poison_others(&mut self, region: Region, device: DeviceId) {
        let only = Holders::only(device);
        let replicas = self.directory.select(region, |holders| holders != only);
        let mut stale = Vec::new();
        for (run, holders) in replicas {
            let others = holders.iter().filter(|&holder| holder != device);
            stale.extend(others.map(|holder| (holder, run.clone())));
        }
        stale.sort_by_key(|(holder, _)| *holder);
        for group in stale.chunk_by(|a, b| a.0 == b.0) {
            let holder = group[0].0;
            for rectangle in rectangles::in_place(group.iter().map(|(_, run)| run.clone())) {
                let poison = Filling {
                    to: rectangle.to,
                    extent: rectangle.extent,
                    value: POISON,
                    element_bytes: 1,
                };
                poison.add(&mut self.graph, (holder, Lane::Inbound(holder)), &[]);
            }
        }
    }

    /// The runs of `region` that `device` lacks and will not overwrite.
    fn stale(
        &self,
        device: DeviceId,
        region: Region,
        overwritten: &[Region],
    ) -> Vec<(Range<u64>, Holders)> {
        if overwritten.contains(&region) {
            return Vec::new();
        }
        let mut stale = self
            .directory
            .select(region, |holders| !holders.has(device));
        for hole in overwritten {
            stale = stale
                .into_iter()
                .flat_map(|(run, holders)| outside(run, hole).map(move |rest| (rest, holders)))
                .collect();
        }
        stale
    }

    fn nearest(&self, holders: Holders, target: DeviceId) -> DeviceId {
        let route = |&source: &DeviceId| self.topology.route(source, target);
        holders.iter().min_by_key(route).unwrap_or(HOME)
    }
}

/// The regions whose old contents matter, each with those of its bytes that do not.
fn wanted(footprint: &Footprint) -> impl Iterator<Item = (Region, &[Region])> {
    let reads = footprint.may_read.iter().map(|&region| (region, &[][..]));
    let writes = footprint.may_write.iter();
    reads.chain(writes.map(|&region| (region, &footprint.must_write[..])))
}

/// What is left of `range` without the bytes of `hole`.
fn outside(range: Range<u64>, hole: &Region) -> impl Iterator<Item = Range<u64>> + use<> {
    let mut cursor = range.start;
    hole.runs_within(range.clone())
        .chain(std::iter::once(range.end..range.end))
        .map(move |gap| std::mem::replace(&mut cursor, gap.end)..gap.start)
        .filter(|rest| !rest.is_empty())
}
