//! The merged device: its lock, leases, gates and memory.

use troika_core::backend::{HostCall, QueueOptions};

use crate::rig::{Buffer, Rig, together};
use crate::{check, pick};

const ROOMY: u64 = 1 << 30;

/// Its parts cross as parcels.
const SMALL: u64 = 6 * 64;

/// Its parts cross in lanes of their own.
const LARGE: u64 = 3 << 20;

/// A buffer whose parts lie on different devices, and another of its size.
fn spread(rig: &Rig, stream: &troika_core::Stream, bytes: u64) -> [Buffer; 2] {
    let (source, mut spread) = (
        rig.fresh(rig.context(0), bytes),
        rig.empty(rig.context(0), bytes),
    );
    rig.mirror(stream, &source, &mut spread);
    [spread, source]
}

/// Launches that each need what the last one left on other devices.
fn bounce(rig: &Rig, stream: &troika_core::Stream, bytes: u64) {
    let [mut a, mut b] = spread(rig, stream, bytes);
    rig.mirror(stream, &a, &mut b);
    rig.mirror(stream, &b, &mut a);
    rig.expect(stream, &a);
}

fn any_size() -> u64 {
    pick(&[SMALL, LARGE])
}

#[test]
fn threads_split_launches_on_one_input() {
    check(|| {
        Rig::merged(ROOMY, |rig| {
            let (producer, bytes) = (rig.stream(0), any_size());
            let [input, _] = spread(rig, &producer, bytes);
            let made = rig.context(0).create_event(0).unwrap();
            producer.record(&made).unwrap();
            let thread = || {
                let stream = rig.stream(0);
                let [mut a, mut b] = [(); 2].map(|()| rig.empty(rig.context(0), bytes));
                stream.wait(&made).unwrap();
                rig.mirror(&stream, &input, &mut a);
                rig.mirror(&stream, &a, &mut b);
                rig.expect(&stream, &b);
            };
            together(&[&thread, &thread]);
            assert!(rig.split_launches() > 0);
        })
    });
}

#[test]
fn a_lease_ends_while_a_thread_works_under_it() {
    check(|| {
        Rig::merged(ROOMY, |rig| {
            let (stream, context) = (rig.stream(0), rig.context(0));
            let bytes = any_size();
            let [a, mut b, c] = [(); 3].map(|()| rig.fresh(context, bytes));
            (0..8).for_each(|_| rig.copy(&stream, &c, &mut b));
            let under_lease = || {
                let (mut b, mut c) = (b.clone(), c.clone());
                rig.copy(&stream, &a, &mut b);
                rig.mirror(&stream, &b, &mut c);
                rig.expect(&stream, &c);
            };
            let other = pick(&[&stream, &rig.stream(0)]).clone();
            together(&[&under_lease, &|| bounce(rig, &other, SMALL)]);
        })
    });
}

#[test]
fn a_polling_kernel_is_released_by_a_copy_behind_split_work() {
    check(|| {
        Rig::merged(ROOMY, |rig| {
            let (context, bytes) = (rig.context(0), any_size());
            let flag = rig.empty(context, bytes);
            let poll = || {
                let stream = rig.stream(0);
                let [a, mut b] = spread(rig, &stream, bytes);
                rig.wait_for(&stream, &flag);
                rig.mirror(&stream, &a, &mut b);
                rig.expect(&stream, &b);
            };
            let release = || {
                let stream = rig.stream(0);
                let [a, mut b] = spread(rig, &stream, bytes);
                rig.mirror(&stream, &a, &mut b);
                rig.copy(&stream, &b, &mut flag.clone());
            };
            together(&[&poll, &release]);
        })
    });
}

#[test]
fn a_stream_is_destroyed_while_the_context_records_an_event() {
    check(|| {
        Rig::merged(ROOMY, |rig| {
            let context = rig.context(0);
            let blocking = QueueOptions {
                blocking: pick(&[false, true]),
                priority: 0,
            };
            let doomed = std::sync::Mutex::new(Some(context.create_stream(blocking).unwrap()));
            let [a, _] = spread(rig, doomed.lock().unwrap().as_ref().unwrap(), SMALL);
            let destroy = || {
                doomed.lock().unwrap().take().unwrap().destroy();
                context.synchronize().unwrap();
            };
            let observe = || {
                let event = context.create_event(0).unwrap();
                context.record(&event).unwrap();
                context.wait(&event).unwrap();
                rig.expect(&context.legacy_stream().unwrap(), &a);
            };
            together(&[&destroy, &observe]);
            bounce(rig, &rig.stream(0), SMALL);
        })
    });
}

#[test]
fn memory_is_freed_while_another_thread_gathers() {
    check(|| {
        Rig::merged(ROOMY, |rig| {
            let bytes = any_size();
            let free_and_reuse = || {
                let stream = rig.stream(0);
                (spread(rig, &stream, bytes).into_iter()).for_each(|it| rig.free(it));
                bounce(rig, &stream, bytes);
            };
            let gather = || {
                let stream = rig.stream(0);
                for _ in 0..2 {
                    let [a, _] = spread(rig, &stream, bytes);
                    let nothing = HostCall::Callback(Box::new(drop));
                    stream.call_host(nothing).unwrap();
                    rig.expect(&stream, &a);
                }
            };
            together(&[&free_and_reuse, &gather]);
        })
    });
}

#[test]
fn a_second_context_starts_while_launches_are_split() {
    check(|| {
        Rig::merged(ROOMY, |rig| {
            let (stream, bytes) = (rig.stream(0), any_size());
            let [shared, _] = spread(rig, &stream, bytes);
            stream.synchronize().unwrap();
            let visit = || {
                let context = rig.runtime.device(0).unwrap().create_context(0).unwrap();
                rig.expect(&context.legacy_stream().unwrap(), &shared);
                context.release(|| ()).unwrap();
            };
            together(&[&|| bounce(rig, &stream, bytes), &visit, &visit]);
        })
    });
}

#[test]
fn threads_evict_each_others_data() {
    check(|| {
        Rig::merged(8 << 20, |rig| {
            let thread = || bounce(rig, &rig.stream(0), LARGE);
            together(&[&thread, &thread]);
        })
    });
}

#[test]
fn two_contexts_start_at_once() {
    check(|| {
        Rig::merged(ROOMY, |rig| {
            let first = rig.context(0);
            first.release(|| ()).unwrap();
            let second = rig.runtime.device(0).unwrap().primary_context().unwrap();
            together(&[&|| first.retain().unwrap(), &|| second.retain().unwrap()]);
            let stream = rig.stream(0);
            let [shared, _] = spread(rig, &stream, SMALL);
            stream.synchronize().unwrap();
            rig.expect(&second.legacy_stream().unwrap(), &shared);
            second.release(|| ()).unwrap();
        })
    });
}
