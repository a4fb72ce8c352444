//! How fast the devices are, and the share of a grid that each should get.

use troika_topology::{DeviceId, PCIE_BYTES_PER_SECOND};

use super::Speed;

/// The weight of one multiprocessor, until launches have been timed.
const UNIT: u32 = 256;

/// New weights move data, so they must make launches at least this much faster.
const WORTH_REBALANCING: f64 = 1.1;

/// Timed launches that are averaged. Each change doubles the number, so that noise cannot keep it up.
const WINDOW: std::ops::RangeInclusive<u32> = 3..=384;

/// What a device is said to have.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub speed: Speed,
    pub multiprocessors: u32,
    pub memory_bytes: u64,
}

/// The size of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub grid: [u32; 3],
    pub instructions: u64,
    /// Of memory that it may touch.
    pub bytes: u64,
}

impl Workload {
    fn blocks(&self) -> f64 {
        self.grid.iter().copied().map(f64::from).product()
    }
}

#[derive(Debug)]
pub struct Devices {
    capacities: Vec<Capacity>,
    weights: Vec<u32>,
    /// Each device's work and seconds in the launches of this window.
    totals: Vec<(f64, f64)>,
    samples: u32,
    window: u32,
    /// The device that held up the last window, if one did.
    laggard: Option<usize>,
    changes: u64,
    is_balanced: bool,
}

impl Devices {
    /// Home comes first.
    pub fn new(capacities: Vec<Capacity>) -> Self {
        let weights = capacities.iter().map(|it| it.multiprocessors.max(1) * UNIT);
        Self {
            weights: weights.collect(),
            totals: vec![(0.0, 0.0); capacities.len()],
            capacities,
            samples: 0,
            window: *WINDOW.start(),
            laggard: None,
            changes: 0,
            is_balanced: false,
        }
    }

    pub fn weights(&self) -> &[u32] {
        &self.weights
    }

    /// How often the weights have changed.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Whether the devices kept pace in the last launches that were timed.
    pub fn is_balanced(&self) -> bool {
        self.is_balanced
    }

    /// What one more part costs.
    pub fn overhead(&self) -> f64 {
        self.capacities[0].speed.seconds_per_part
    }

    /// Takes account of a launch on all devices: each one's blocks, and the seconds that they took.
    pub fn observe(&mut self, parts: &[(u64, f64)]) {
        let slowest = parts.iter().map(|part| part.1).fold(0.0, f64::max);
        if parts.len() != self.weights.len() || slowest < 10.0 * self.overhead() {
            return;
        }
        let blocks: f64 = parts.iter().map(|part| part.0 as f64).sum();
        for (total, &(own, seconds)) in self.totals.iter_mut().zip(parts) {
            // A long launch counts for more.
            total.0 += own as f64 / blocks * slowest;
            total.1 += seconds.max(slowest / 100.0);
        }
        self.samples += 1;
        if self.samples == self.window {
            self.rebalance();
            self.samples = 0;
            self.totals.fill((0.0, 0.0));
        }
    }

    /// Follows the measured rates, once the same device has held up two windows running.
    fn rebalance(&mut self) {
        let rates: Vec<f64> = self.totals.iter().map(|(work, time)| work / time).collect();
        let all: f64 = self.weights.iter().copied().map(f64::from).sum();
        let scale = all / rates.iter().sum::<f64>();
        let delay = |device: usize| f64::from(self.weights[device]) / (rates[device] * scale);
        let laggard = (0..rates.len()).max_by(|&a, &b| delay(a).total_cmp(&delay(b)));
        let laggard = laggard.filter(|&device| delay(device) > WORTH_REBALANCING);
        self.is_balanced = laggard.is_none();
        if std::mem::replace(&mut self.laggard, laggard) == laggard && laggard.is_some() {
            self.weights = (rates.iter().map(|rate| ((rate * scale) as u32).max(1))).collect();
            self.window = (self.window * 2).min(*WINDOW.end());
            self.laggard = None;
            self.changes += 1;
        }
    }

    /// The time of the whole launch on one device, going by its instructions.
    pub(super) fn nominal_seconds_on(&self, device: DeviceId, work: &Workload) -> f64 {
        let speed = self.capacities[device.index()]
            .speed
            .instructions_per_second;
        work.instructions.max(1) as f64 / (speed * self.occupancy(device, work))
    }

    /// The share of a device that the launch keeps busy.
    pub(super) fn occupancy(&self, device: DeviceId, work: &Workload) -> f64 {
        let multiprocessors = self.capacities[device.index()].multiprocessors;
        (work.blocks() / f64::from(multiprocessors)).min(1.0)
    }

    /// The time of the launch when the first `devices` share it, over its time on home.
    pub(super) fn relative_time(&self, devices: usize, work: &Workload) -> f64 {
        let weights = self.weights[..devices].iter().copied().map(f64::from);
        let multiprocessors = self.capacities[..devices]
            .iter()
            .map(|it| it.multiprocessors);
        let all: f64 = multiprocessors.map(f64::from).sum();
        let home = f64::from(self.capacities[0].multiprocessors);
        // Multiprocessors beyond the blocks have nothing to do.
        let unused = home.min(work.blocks()) / work.blocks().min(all);
        (f64::from(self.weights[0]) / weights.sum::<f64>()).max(if work.blocks() < all {
            unused
        } else {
            0.0
        })
    }

    /// The time to reach what the first `devices` have no room for, in host memory.
    pub(super) fn spill_seconds(&self, devices: usize, work: &Workload) -> f64 {
        let room = self.capacities[..devices].iter().map(|it| it.memory_bytes);
        work.bytes.saturating_sub(room.sum()) as f64 / PCIE_BYTES_PER_SECOND
    }

    /// Whether the parts of a launch are long enough to pay for launching their boundaries apart.
    pub fn can_hide_halos(&self, work: &Workload) -> bool {
        let part = self.nominal_seconds_on(DeviceId::HOME, work)
            * self.relative_time(self.weights.len(), work);
        part > self.overhead() * (3 * self.weights.len()).max(10) as f64
    }
}
