//! Routes the copies that one call needs between devices.
//!
//! A large copy has lanes of its own, where it overlaps other work. A **parcel** is a copy so small
//! that the events to and from those lanes would cost more than it does. It runs in the lane of the
//! work that needs it, and the parcels of one lane lie together, so that they can be issued as one.

use smallvec::SmallVec;
use troika_topology::{DeviceId, Proximity, Route, Topology};

use super::Planner;
use super::rectangles::Rectangle;
use crate::graph::Lane;
use crate::transfer::{Place, Transfer};

/// On any link. It is some tens of microseconds of PCIe.
pub(super) const SMALL_PARCEL: u64 = 256 << 10;

const LARGEST_PARCEL: u64 = 4 << 20;

/// What the events to and from a lane for copies cost.
const SECONDS_SAVED: f64 = 25e-6;

/// The bytes of the largest copy between two devices that is a parcel.
pub fn largest_parcel(topology: &Topology, from: DeviceId, to: DeviceId) -> u64 {
    if from == to {
        return LARGEST_PARCEL;
    }
    let is_unlimited = || topology.limit(from, to).is_none();
    match (topology.route(from, to), topology.proximity(from, to)) {
        // A GPU copies within its memory far faster than the topology guesses.
        (Route::Direct, Proximity::Processor) if is_unlimited() => LARGEST_PARCEL,
        (Route::Direct, _) => {
            let carried = topology.bytes_per_second(from, to) * SECONDS_SAVED;
            (carried as u64).clamp(SMALL_PARCEL, LARGEST_PARCEL)
        }
        (Route::Staged, _) => SMALL_PARCEL,
    }
}

pub(super) struct Delivery {
    pub source: DeviceId,
    pub target: DeviceId,
    pub rows: Rectangle,
}

/// Where the devices that take part in a call run their parcels.
#[derive(Default)]
pub(super) struct Lanes(pub SmallVec<[(DeviceId, Lane); 8]>);

impl Lanes {
    fn of(&self, device: DeviceId) -> Option<Lane> {
        Some(self.0.iter().find(|it| it.0 == device)?.1)
    }
}

impl Delivery {
    /// The copy that brings it to its target, from its source or from a slot.
    fn arrival(&self, from: Place) -> (&Self, Transfer) {
        let to = Place::Device(self.target, self.rows.to);
        let copy = Transfer::new(from, to, self.rows.extent);
        (self, copy.crossing(self.source, self.target))
    }
}

impl Planner {
    fn is_parcel(&self, it: &Delivery) -> bool {
        self.uses_parcels
            && it.rows.extent.bytes() <= largest_parcel(&self.topology, it.source, it.target)
    }

    /// Tells whether all were parcels. No delivery reads or writes what another writes.
    pub(super) fn deliver(&mut self, mut deliveries: Vec<Delivery>, lanes: &Lanes) -> bool {
        deliveries.sort_by_key(|it| (it.source, it.rows.from.start, it.rows.extent.bytes()));
        let mut arrivals = Vec::with_capacity(deliveries.len());
        for of_source in deliveries.chunk_by(|a, b| a.source == b.source) {
            let (source, mut mailbox) = (of_source[0].source, None);
            for same in of_source.chunk_by(|a, b| a.rows == b.rows) {
                let Rectangle { from, to, extent } = same[0].rows;
                let here = Place::Device(source, from);
                let (direct, staged): (SmallVec<[_; 8]>, SmallVec<[_; 8]>) = (same.iter())
                    .partition(|it| self.topology.route(source, it.target) == Route::Direct);
                arrivals.extend(direct.into_iter().map(|it: &Delivery| it.arrival(here)));
                if staged.is_empty() {
                    continue;
                }
                let slot = self.is_parcel(staged[0]).then(|| {
                    let open = || self.router.open_mailbox(source);
                    mailbox.get_or_insert_with(open).take(extent.bytes())
                });
                let Some(slot) = slot.flatten().map(Place::Slot) else {
                    let targets: SmallVec<[_; 8]> = staged.iter().map(|it| it.target).collect();
                    (self.router).broadcast(
                        &mut self.graph,
                        (source, from),
                        (&targets, to),
                        extent,
                    );
                    continue;
                };
                let lane = lanes.of(source).unwrap_or(Lane::Outbound(source));
                Transfer::new(here, slot, extent).insert(&mut self.graph, lane);
                arrivals.extend(staged.into_iter().map(|it| it.arrival(slot)));
            }
        }
        // Each target starts with the device after it, so that they do not all draw on one source.
        arrivals.sort_by_key(|(it, _)| (it.target, it.source.0.wrapping_sub(it.target.0)));
        for (it, copy) in arrivals {
            let lane = lanes.of(it.target).filter(|_| self.is_parcel(it));
            copy.insert(&mut self.graph, lane.unwrap_or(Lane::Inbound(it.target)));
        }
        deliveries.iter().all(|it| self.is_parcel(it))
    }
}
