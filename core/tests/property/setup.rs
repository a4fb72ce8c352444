//! The machine that a program runs on.

use std::sync::Arc;

use fastrand::Rng;
use troika_core::backend::{Backend, GRANULE};
use troika_core::{MergePolicy, Runtime, Settings};
use troika_topology::{DeviceId, Topology};

use crate::kernel::{one_in, pick};
use crate::program::{Call, FIRST_VARIABLE, Memory, Program};
use crate::simulator::{Device, Paging, World};

const ROOMY: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Setup {
    /// The multiprocessors and the memory of each device.
    devices: Vec<(u32, u64)>,
    /// The pairs of devices with a direct link. The others are staged.
    links: Vec<(u8, u8)>,
    /// So low that some generated launches count as long.
    speed: f64,
    pub merge: Option<MergePolicy>,
    is_checked: bool,
    pub verifies: bool,
    pub paging: Paging,
    /// For the order in which queues run.
    seed: u64,
    eagerness: u32,
}

impl Setup {
    /// Equal devices in explicit mode, whose work runs only once something waits for it.
    pub fn explicit(count: u8, is_direct: bool, paging: Paging, seed: u64) -> Self {
        Self {
            devices: vec![(2, ROOMY); count.into()],
            links: pairs(count).filter(|_| is_direct).collect(),
            speed: 1e7,
            merge: None,
            is_checked: false,
            verifies: false,
            paging,
            seed,
            eagerness: 0,
        }
    }

    pub fn with_memory(mut self, bytes: u64) -> Self {
        self.devices.iter_mut().for_each(|it| it.1 = bytes);
        self
    }

    /// One device, in explicit mode.
    pub fn single(random: &mut Rng) -> Self {
        Self {
            merge: None,
            ..Self::merged(random, 1, None)
        }
    }

    /// For a large program, the devices mostly have only about its `memory` between them.
    pub fn merged(random: &mut Rng, count: u8, memory: Option<u64>) -> Self {
        let is_large = memory.is_some();
        let memory = memory.filter(|_| !one_in(random, 32));
        let (are_equal, direct_in_four) = (random.bool(), pick(random, &[0, 0, 2, 4, 4]));
        let mut device = |_| {
            let multiprocessors = if are_equal { 2 } else { random.u32(1..6) };
            let share = |total: u64| total.div_ceil(count.into()).next_multiple_of(GRANULE);
            let spare = pick(random, &[0, 0, 1, 3]) * GRANULE;
            (multiprocessors, memory.map_or(ROOMY, share) + spare)
        };
        let devices = (0..count).map(&mut device).collect();
        Self {
            devices,
            links: pairs(count)
                .filter(|_| random.u32(..4) < direct_in_four)
                .collect(),
            speed: pick(random, &[1e5, 1e6, 1e7]),
            merge: Some([MergePolicy::Always, MergePolicy::Auto][usize::from(one_in(random, 4))]),
            // The checked mode adds work, and with it edges that could hide a missing one.
            is_checked: !one_in(random, 4),
            verifies: !is_large && one_in(random, 16),
            paging: Paging::Full,
            seed: random.u64(..),
            eagerness: pick(random, &[0, 0, 10, 40, 70]),
        }
    }

    /// Devices whose memory does not add up. Home has room for a large program's `memory`, and the
    /// others mostly less.
    pub fn unpooled(random: &mut Rng, memory: Option<u64>) -> Self {
        let count = pick(random, &[2, 3, 5]);
        let mut setup = Self::merged(random, count, memory);
        setup.paging = [Paging::None, Paging::WithoutHost][usize::from(one_in(random, 6))];
        // Devices this small give each slab a tract of its own.
        let needed = memory.unwrap_or(0) + 7 * GRANULE;
        for (index, (_, bytes)) in setup.devices.iter_mut().enumerate() {
            let quarters = if index == 0 {
                4
            } else {
                pick(random, &[2, 3, 4, 8])
            };
            *bytes = needed * quarters / 4;
        }
        setup
    }

    pub fn is_always(&self) -> bool {
        self.merge == Some(MergePolicy::Always)
    }

    pub fn open(&self) -> (Runtime, Arc<World>) {
        let world = World::new(self.seed, self.eagerness, self.paging);
        if self.merge.is_none() {
            world.allow_peer_pointers();
        }
        let devices = self
            .devices
            .iter()
            .enumerate()
            .map(|(index, &(weight, bytes))| {
                Box::new(Device::new(&world, index, weight, bytes, self.speed)) as Box<dyn Backend>
            });
        let mut topology = Topology::unlinked(self.devices.iter().map(|_| Default::default()));
        (self.links.iter()).for_each(|&(a, b)| topology.link(DeviceId(a), DeviceId(b)));
        let settings = Settings {
            merge: self.merge,
            checked: self.is_checked,
            verify: self.verifies,
            ..Settings::default()
        };
        (Runtime::new(devices.collect(), topology, &settings), world)
    }
}

fn pairs(count: u8) -> impl Iterator<Item = (u8, u8)> {
    (0..count).flat_map(|b| (0..b).map(move |a| (a, b)))
}

/// The most device memory that a program holds at once.
pub fn peak_bytes(program: &Program) -> u64 {
    let mut held = [0; FIRST_VARIABLE];
    let totals = program.calls.iter().map(|call| {
        if let Call::Allocate {
            buffer,
            bytes,
            memory: Memory::Device { before, after },
        } = *call
        {
            held[buffer] = (before + bytes + after).next_multiple_of(GRANULE);
        }
        held.iter().sum()
    });
    totals.max().unwrap_or(0)
}
