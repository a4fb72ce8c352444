use super::*;

const CHUNK: u64 = 64;
/// Chunks that the device holds.
const CAPACITY: u64 = 8;

/// A device with 32 chunks of addresses.
struct Device {
    placement: Placement,
    in_host: Option<u64>,
}

impl Device {
    fn new(in_host: Option<u64>, place: impl Fn(u64) -> Place) -> Self {
        let mut placement = Placement::default();
        for index in 0..32 {
            placement.add(index * CHUNK..(index + 1) * CHUNK);
            placement.set(index * CHUNK, place(index));
        }
        Self { placement, in_host }
    }

    fn home() -> Self {
        let place = |index| match index < CAPACITY {
            true => Place::Device,
            false => Place::Host,
        };
        Self::new(None, place)
    }

    fn mirror() -> Self {
        Self::new(Some(2 * CHUNK), |_| Place::Nowhere)
    }

    fn those_in(&self, place: Place) -> Vec<u64> {
        let is_there = |index: &u64| self.placement.get(index * CHUNK).unwrap().1 == place;
        (0..32).filter(is_there).collect()
    }

    /// The number of steps that a launch takes, which uses all of `chunks` and a byte of `halos`.
    fn launch(&mut self, chunks: Range<u64>, halos: &[u64], is_split: bool) -> Option<usize> {
        let halos = halos.iter().map(|index| Want::new(index * CHUNK, 1));
        let chunks = chunks.map(|index| Want::new(index * CHUNK, CHUNK));
        let mut wants: Vec<_> = halos.chain(chunks).collect();
        self.placement.note(&mut wants, is_split);
        let room = Room {
            on_device: (CAPACITY - self.those_in(Place::Device).len() as u64) * CHUNK,
            in_host: self.in_host,
            may_move: true,
        };
        let steps = self.placement.steps(&wants, room)?;
        for &(start, place) in &steps {
            self.placement.set(start, place);
            assert!(self.those_in(Place::Device).len() as u64 <= CAPACITY);
        }
        assert!(self.placement.host_bytes() <= self.in_host.unwrap_or(u64::MAX));
        assert!(!self.placement.any_in(&wants, Place::Nowhere));
        Some(steps.len())
    }

    fn split(&mut self, chunks: Range<u64>) -> Option<usize> {
        self.launch(chunks, &[], true)
    }

    fn whole(&mut self, chunks: Range<u64>) -> Option<usize> {
        self.launch(chunks, &[], false)
    }
}

#[test]
fn a_share_displaces_what_was_used_least_recently() {
    for mut device in [Device::home(), Device::mirror()] {
        for chunks in [0..4, 4..8, 0..4] {
            device.split(chunks);
        }
        assert_eq!(device.split(20..24), Some(8));
        assert_eq!(device.those_in(Place::Device), [0, 1, 2, 3, 20, 21, 22, 23]);
        assert_eq!(device.split(20..24), Some(0));
    }
}

#[test]
fn home_never_loses_a_chunk() {
    let mut home = Device::home();
    assert!(home.split(10..30).is_some());
    assert_eq!(home.those_in(Place::Nowhere), [0; 0]);
}

#[test]
fn whole_launches_that_cycle_through_too_much_stop_moving_it() {
    let mut home = Device::home();
    let mut cycle = || {
        let buffers = [0..6, 6..12, 12..30].into_iter();
        let whole: usize = buffers.map(|chunks| home.whole(chunks).unwrap()).sum();
        whole + home.split(0..2).unwrap()
    };
    assert!(cycle() > 0);
    assert_eq!((0..20).map(|_| cycle()).sum::<usize>(), 0);
}

#[test]
fn a_new_phase_of_whole_launches_gets_the_device() {
    let mut home = Device::home();
    home.whole(0..8);
    home.whole(8..16);
    let moved: Vec<_> = (0..5).map(|_| home.whole(0..8).unwrap()).collect();
    assert_eq!(moved, [0, 0, 0, 16, 0]);
}

#[test]
fn the_halos_of_a_full_mirror_settle_in_the_host() {
    let mut mirror = Device::mirror();
    let mut two_steps = || [0, 9].map(|halo| mirror.launch(1..8, &[halo], true).unwrap());
    two_steps();
    two_steps();
    assert!((0..20).all(|_| two_steps() == [0, 0]));
    assert!(matches!(mirror.those_in(Place::Host)[..], [0 | 9]));
}

#[test]
fn a_mirror_overflows_only_a_little() {
    let mut mirror = Device::mirror();
    assert_eq!(mirror.split(0..11), None);
    assert_eq!(mirror.split(0..10), Some(10));
    assert_eq!(mirror.split(10..20), Some(20));
}

#[test]
fn with_no_wait_nothing_is_displaced() {
    let mut mirror = Device::mirror();
    mirror.split(0..7);
    let room = Room {
        on_device: CHUNK,
        in_host: Some(0),
        may_move: false,
    };
    let wants = [10, 11].map(|index| Want::new(index * CHUNK, CHUNK));
    let steps = |wants| mirror.placement.steps(wants, room);
    assert_eq!(steps(&wants[..1]), Some(vec![(10 * CHUNK, Place::Device)]));
    assert_eq!(steps(&wants), None);
}
