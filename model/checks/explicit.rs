//! Copies between devices: the staging rings, the turnstile, and signals between back ends.

use crate::rig::{Link, Rig, together};
use crate::{check, pick};

const SMALL: u64 = 256;

/// It goes round a ring and a half.
const LARGE: u64 = 24 << 20;

/// The rings that two devices have for streams to keep.
const RINGS: usize = 4;

fn indirect() -> Link {
    pick(&[Link::Staged, Link::Foreign])
}

#[test]
fn more_streams_than_rings_copy_at_once() {
    check(|| {
        Rig::explicit(2, indirect(), |rig| {
            let thread = |a: usize| {
                let flows = [SMALL, LARGE, SMALL].map(|bytes| {
                    let (stream, from) = (rig.stream(pick(&[0, 1])), rig.context(a));
                    let mut to = rig.empty(rig.context(1 - a), bytes);
                    rig.copy(&stream, &rig.fresh(from, bytes), &mut to);
                    let mut back = rig.empty(from, bytes);
                    rig.copy(&stream, &to, &mut back);
                    (stream, back)
                });
                flows.iter().for_each(|it| rig.expect(&it.0, &it.1));
            };
            together(&[&|| thread(0), &|| thread(1)]);
        })
    });
}

#[test]
fn polling_kernels_that_keep_every_ring_are_released_by_a_copy() {
    check(|| {
        Rig::explicit(2, indirect(), |rig| {
            let (here, there) = (rig.context(0), rig.context(1));
            let flag = rig.empty(here, SMALL);
            let hold_a_copy = |_| {
                let (stream, mut to) = (rig.stream(0), rig.empty(there, SMALL));
                rig.wait_for(&stream, &flag);
                rig.copy(&stream, &rig.fresh(here, SMALL), &mut to);
                (stream, to)
            };
            let held: Vec<_> = (0..RINGS).map(hold_a_copy).collect();
            let take_turns = || {
                let (stream, mut to) = (rig.stream(1), rig.empty(there, SMALL));
                rig.copy(&stream, &rig.fresh(here, SMALL), &mut to);
                rig.expect(&stream, &to);
            };
            together(&[&take_turns, &take_turns, &take_turns]);
            let release = || {
                let stream = rig.stream(pick(&[0, 1]));
                rig.copy(&stream, &rig.fresh(there, SMALL), &mut flag.clone());
            };
            // Where streams share hardware queues, turns are taken in the order of their issue.
            release();
            let late = || {
                let (stream, to) = hold_a_copy(0);
                rig.expect(&stream, &to);
            };
            together(&[&late, &late]);
            held.iter().for_each(|it| rig.expect(&it.0, &it.1));
        })
    });
}

#[test]
fn an_event_orders_a_consumer_on_another_device() {
    check(|| {
        let link = pick(&[Link::Direct, Link::Staged, Link::Foreign]);
        Rig::explicit(2, link, |rig| {
            let thread = |a: usize| {
                let (here, there) = (rig.context(a), rig.context(1 - a));
                let [mut made, mut sent, mut used] =
                    [here, there, there].map(|context| rig.empty(context, SMALL));
                let (producer, consumer) = (rig.stream(a), rig.stream(1 - a));
                let event = here.create_event(0).unwrap();
                rig.mirror(&producer, &rig.fresh(here, SMALL), &mut made);
                rig.copy(&producer, &made, &mut sent);
                producer.record(&event).unwrap();
                producer.destroy();
                consumer.wait(&event).unwrap();
                rig.mirror(&consumer, &sent, &mut used);
                rig.expect(&consumer, &used);
            };
            together(&[&|| thread(0), &|| thread(1)]);
        })
    });
}

#[test]
fn a_context_ends_while_others_use_the_ring_that_it_made() {
    check(|| {
        Rig::explicit(2, indirect(), |rig| {
            let cross = |from| {
                let (stream, mut to) = (rig.stream(1), rig.empty(rig.context(1), SMALL));
                rig.copy(&stream, &rig.fresh(from, SMALL), &mut to);
                rig.expect(&stream, &to);
                rig.copy(&stream, &rig.fresh(from, SMALL), &mut to);
                rig.expect(&stream, &to);
                stream.destroy();
            };
            let doomed = rig.runtime.device(0).unwrap().create_context(0).unwrap();
            cross(&doomed);
            let lasting = || cross(rig.context(0));
            together(&[&|| doomed.release(|| ()).unwrap(), &lasting, &lasting]);
        })
    });
}

#[test]
fn a_context_ends_while_a_stream_that_had_a_lane_in_it_copies() {
    check(|| {
        Rig::explicit(2, indirect(), |rig| {
            let (here, there) = (rig.context(1), rig.context(0));
            let doomed = rig.runtime.device(0).unwrap().create_context(0).unwrap();
            let (stream, other) = (rig.stream(1), rig.stream(1));
            // The ring is made by a context that lasts.
            let mut visited = rig.empty(&doomed, SMALL);
            rig.copy(&stream, &rig.fresh(here, SMALL), &mut visited);
            stream.synchronize().unwrap();
            let [mut first, mut second] = [(); 2].map(|()| rig.empty(here, SMALL));
            let [a, b] = [(); 2].map(|()| rig.fresh(there, SMALL));
            shuttle::thread::scope(|scope| {
                scope.spawn(|| rig.copy(&stream, &a, &mut first));
                doomed.release(|| ()).unwrap();
            });
            rig.copy(&other, &b, &mut second);
            rig.expect(&other, &second);
            rig.expect(&stream, &first);
        })
    });
}
