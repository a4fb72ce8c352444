//! Chooses a device for each launch that runs whole, so that independent ones run at once.
//!
//! It plays the launches forward on a clock of its own, from the last moment when all devices
//! were level, and puts each where it would finish first.

use std::collections::VecDeque;

use troika_topology::DeviceId;

use super::{Devices, Workload};
use crate::{Footprint, Region, StreamId};

/// Launches that are remembered. Older ones are taken to have finished.
const REMEMBERED: usize = 32;

/// Leaving home must save at least this share of the launch's own time.
const CLEAR_GAIN: f64 = 0.25;

#[derive(Debug)]
struct Booking {
    stream: StreamId,
    device: DeviceId,
    footprint: Footprint,
    end: f64,
}

#[derive(Debug, Default)]
pub struct Schedule {
    bookings: VecDeque<Booking>,
    /// When home has multiprocessors to spare. It runs several streams at once; the others run one.
    home_has_room: f64,
}

impl Devices {
    /// Whether a launch is long enough to gain from any device but home.
    pub fn is_worth_moving(&self, seconds: f64) -> bool {
        seconds * CLEAR_GAIN >= self.overhead()
    }
}

impl Schedule {
    /// Notes that all devices have, or will have, come equally far.
    pub fn level(&mut self) {
        self.bookings.clear();
        self.home_has_room = 0.0;
    }

    /// The device for a launch that takes `seconds` on home. `price` gives the seconds of copies that
    /// a device needs first, or `None` if it cannot run the launch.
    pub fn place(
        &mut self,
        devices: &Devices,
        stream: StreamId,
        (work, seconds): (&Workload, f64),
        footprint: &Footprint,
        mut price: impl FnMut(DeviceId) -> Option<f64>,
    ) -> DeviceId {
        let last_end = |wanted: &dyn Fn(&Booking) -> bool| {
            let ends = self.bookings.iter().filter(|it| wanted(it));
            ends.map(|it| it.end).fold(0.0, f64::max)
        };
        let ready = last_end(&|earlier| depends(footprint, &earlier.footprint));
        let in_stream = last_end(&|it| it.device == DeviceId::HOME && it.stream == stream);
        let start =
            (ready + price(DeviceId::HOME).unwrap_or(0.0)).max(in_stream.max(self.home_has_room));
        let (mut device, mut end) = (DeviceId::HOME, start + seconds);
        let mut to_beat = end - seconds * CLEAR_GAIN;
        for other in DeviceId::first(devices.weights().len()).skip(1) {
            let Some(copies) = price(other) else { continue };
            let relative = devices.nominal_seconds_on(other, work)
                / devices.nominal_seconds_on(DeviceId::HOME, work);
            let start = ready.max(last_end(&|it| it.device == other)) + copies;
            let finish = start + seconds * relative + devices.overhead();
            if finish < to_beat {
                (device, end, to_beat) = (other, finish, finish);
            }
        }
        if device == DeviceId::HOME {
            self.home_has_room += seconds * devices.occupancy(device, work);
        }
        if self.bookings.len() == REMEMBERED {
            self.bookings.pop_front();
        }
        self.bookings.push_back(Booking {
            stream,
            device,
            footprint: footprint.clone(),
            end,
        });
        device
    }
}

fn depends(later: &Footprint, earlier: &Footprint) -> bool {
    let meet = |a: &[Region], b: &[Region]| a.iter().any(|a| b.iter().any(|b| a.may_overlap(b)));
    meet(&later.may_read, &earlier.may_write)
        || meet(&later.may_write, &earlier.may_write)
        || meet(&later.may_write, &earlier.may_read)
}
