//! Scenarios on several devices that the program sees.

use std::sync::Arc;

use troika_core::backend::{Fill, GRANULE};
use troika_core::{Extent, Planes, Result, Stream, Wait};

use super::buffer::{Buffer, EACH_WORD, Kernel, WORDS, end};
use super::rig::{Outcome, Rig, Stop, new_stream};
use super::sweep::{Run, Scenario, run, sweep};
use crate::coverage::MOVED_CHUNKS;
use crate::setup::Setup;
use crate::simulator::{Attempt, Doom, Paging};

const DIRECT: bool = true;
const STAGED: bool = false;

/// The sound runs over a staged link, with virtual memory and without.
fn sweep_each_link(devices: u8, scenario: Scenario<'_>) -> [Run; 2] {
    [(Paging::Full, 0), (Paging::None, 1)].map(|(paging, seed)| {
        sweep(&Setup::explicit(devices, DIRECT, paging, seed), scenario);
        sweep(&Setup::explicit(devices, STAGED, paging, seed), scenario)
    })
}

fn bytes_staged(run: &Run) -> u64 {
    run.report["transfers"]["bytes_staged"].as_u64().unwrap()
}

/// What is left of a copy that has failed must not land after what the program does next.
fn copy_or_go_on(
    rig: &Rig<'_>,
    by: usize,
    wait: Wait,
    to: &mut Buffer,
    copy: impl Fn() -> Result<()>,
) -> Outcome {
    if copy().is_err() {
        rig.world.relent();
        if wait == Wait::No {
            rig.seats[by].stream.synchronize()?;
        }
        rig.scramble(to)?;
        rig.world.drain();
        rig.expect(to)?;
        copy()?;
    }
    Ok(rig.seats[by].stream.synchronize()?)
}

/// More planes than a ring has slots, of rows with room between them.
fn copy_planes(stream: &Stream, from: &Buffer, to: &Buffer, wait: Wait) -> Result<()> {
    let extent = Extent {
        width: 4,
        height: 4,
    };
    let planes = Planes {
        depth: 5,
        from_pitch: 8 * from.stride,
        to_pitch: 8 * to.stride,
    };
    stream.copy_planes(from.end(), to.end(), extent, planes, wait)
}

fn is_in_planes(word: usize) -> bool {
    word < 5 * 8 && word % 8 < 4
}

fn copy_between(rig: &Rig<'_>, by: usize, wait: Wait, from: &Buffer, to: &mut Buffer) -> Outcome {
    let (stream, target) = (&rig.seats[by].stream, Buffer { ..*to });
    copy_or_go_on(rig, by, wait, to, || {
        copy_planes(stream, from, &target, wait)
    })?;
    for word in (0..WORDS).filter(|&it| is_in_planes(it)) {
        to.model[word] = from.model[word];
    }
    rig.expect(to)
}

#[test]
fn copies_between_devices_by_either_end_or_a_third() {
    for (by, wait) in [
        (0, Wait::No),
        (0, Wait::AsCudaDoes),
        (1, Wait::No),
        (2, Wait::No),
    ] {
        let runs = sweep_each_link(2.max(by as u8 + 1), &|rig| {
            let (from, mut to) = (rig.buffer(0, 8)?, rig.buffer(1, 12)?);
            rig.begin();
            copy_between(rig, by, wait, &from, &mut to)
        });
        assert_eq!(runs.map(|it| bytes_staged(&it)), [5 * 4 * 4; 2]);
    }
}

#[test]
fn copies_and_fills_of_a_peers_memory_with_pinned_and_pageable_ends() {
    sweep_each_link(2, &|rig| {
        let (context, stream) = (&rig.seats[0].context, &rig.seats[0].stream);
        let mut far = rig.buffer(1, 8)?;
        rig.begin();
        let start = rig.call(|| context.allocate_host(8 * WORDS as u64, 0))?;
        let mut pinned = rig.buffer_at(0, start, 8)?;
        copy_between(rig, 0, Wait::No, &pinned, &mut far)?;
        rig.scramble(&mut far)?;
        copy_between(rig, 0, Wait::AsCudaDoes, &far, &mut pinned)?;

        let mut pageable = [7; WORDS];
        let host = end(pageable.as_mut_ptr() as u64, 4);
        rig.call(|| stream.copy(host, far.end(), EACH_WORD, Wait::No))?;
        let fill = Fill {
            to: far.end().rows,
            extent: Extent {
                height: 9,
                ..EACH_WORD
            },
            value: 5,
            element_bytes: 4,
        };
        rig.call(|| stream.fill(&fill, Wait::No))?;
        far.model = std::array::from_fn(|word| if word < 9 { 5 } else { 7 });
        rig.call(|| stream.copy(far.end(), host, EACH_WORD, Wait::No))?;
        far.compare(std::hint::black_box(&pageable))
    });
}

#[test]
fn more_streams_than_rings_copy_at_once() {
    for seed in [0, 1] {
        sweep(&Setup::explicit(2, STAGED, Paging::Full, seed), &|rig| {
            let (from, mut targets) = (rig.buffer(0, 4)?, Vec::new());
            for _ in 0..6 {
                targets.push((new_stream(&rig.seats[0].context)?, rig.buffer(1, 4)?));
            }
            for (index, (stream, to)) in targets.iter_mut().enumerate() {
                // The first four take the rings that two devices have, and the others share one.
                if index == 3 {
                    rig.begin();
                }
                rig.call(|| stream.copy(from.end(), to.end(), EACH_WORD, Wait::No))?;
                to.model = from.model;
            }
            rig.synchronize()?;
            targets.iter().try_for_each(|it| rig.expect(&it.1))
        });
    }
}

/// Has the stream of `later` wait for that of `earlier`.
fn follow(rig: &Rig<'_>, later: usize, earlier: usize) -> Result<()> {
    let event = rig.call(|| rig.seats[earlier].context.create_event(0))?;
    rig.call(|| rig.seats[earlier].stream.record(&event))?;
    rig.call(|| rig.seats[later].stream.wait(&event))
}

#[test]
fn events_order_kernels_and_copies_across_devices() {
    sweep_each_link(2, &|rig| {
        let (mut a, mut b) = (rig.buffer(0, 4)?, rig.buffer(0, 4)?);
        let (mut c, mut d) = (rig.buffer(1, 4)?, rig.buffer(1, 4)?);
        rig.begin();
        rig.launch(Kernel::Turn, &mut a, &mut b)?;
        follow(rig, 1, 0)?;
        rig.call(|| {
            rig.seats[1]
                .stream
                .copy(b.end(), c.end(), EACH_WORD, Wait::No)
        })?;
        c.model = b.model;
        rig.launch(Kernel::Turn, &mut c, &mut d)?;
        follow(rig, 0, 1)?;
        rig.launch(Kernel::Mix, &mut a, &mut b)?;
        rig.expect(&b).and_then(|()| rig.expect(&d))
    });
}

/// Device 0 runs a kernel that can use a replica of `far`, and then one that cannot.
fn share(rig: &Rig<'_>, near: &mut Buffer, far: &mut Buffer) -> Outcome {
    rig.launch(Kernel::Mix, near, far)?;
    rig.launch(Kernel::Sum, near, far)?;
    follow(rig, 1, 0)?;
    rig.expect(far).and_then(|()| rig.expect(near))
}

#[test]
fn peer_pointers_in_kernels() {
    let [moving, fixed] = sweep_each_link(2, &|rig| {
        let [ours, theirs] = [0, 1].map(|it| &rig.seats[it].context);
        // Access must reach both of the peer's mappings.
        let (mut near, _large) = (rig.buffer(0, 4)?, theirs.allocate(GRANULE)?);
        let mut far = rig.buffer(1, 4)?;
        rig.begin();
        rig.call(|| ours.enable_peer_access(theirs))?;
        share(rig, &mut near, &mut far)?;
        rig.call(|| ours.disable_peer_access(theirs))?;
        rig.expect(&far)
    });
    // A replica comes and goes for each launch that does not move the memory.
    let counts = |run: Run| (run.coverage.get(MOVED_CHUNKS), bytes_staged(&run));
    assert_eq!(counts(moving), (1, 2 * 256));
    assert_eq!(counts(fixed), (0, 2 * 256 + 2 * 4));
}

#[test]
fn a_launch_with_no_room_for_a_peers_replica_uses_the_memory_in_the_host() {
    let scenario = |rig: &Rig<'_>| {
        let (mut near, mut far) = (rig.buffer(0, 4)?, rig.buffer(1, 4)?);
        (rig.seats[0].context).enable_peer_access(&rig.seats[1].context)?;
        rig.begin();
        rig.launch(Kernel::Mix, &mut near, &mut far)?;
        rig.expect(&near).and_then(|()| rig.expect(&far))
    };
    let setup = Setup::explicit(2, STAGED, Paging::Full, 0);

    let run = run(&setup, &scenario, Some(Doom::Every(Attempt::Allocate, 0)));

    assert!(run.victim.is_some() && run.is_unharmed);
    assert_eq!((run.coverage.get(MOVED_CHUNKS), bytes_staged(&run)), (1, 0));
}

#[test]
fn a_pool_that_a_peer_is_given_access_to() {
    sweep_each_link(2, &|rig| {
        let (mut near, stream) = (rig.buffer(0, 4)?, &rig.seats[1].stream);
        let (user, pool) = (
            rig.runtime.device(0)?,
            rig.runtime.device(1)?.default_pool()?,
        );
        let allocate = |bytes| -> Result<u64> {
            let start = rig.call(|| pool.allocate(bytes, stream))?;
            rig.finally(move |runtime| runtime.allocation(start).map_or(Ok(()), |it| it.free()));
            Ok(start)
        };
        let kept = Arc::clone(&pool);
        rig.finally(move |_| {
            kept.trim_to(0);
            Ok(())
        });
        let large = rig.runtime.allocation(allocate(GRANULE)?).unwrap();
        rig.begin();
        let mut far = rig.buffer_at(1, allocate(4 * WORDS as u64)?, 4)?;
        let mut is_misleading = false;
        rig.call(|| {
            (pool.open_to(user, true)).inspect_err(|_| is_misleading |= pool.is_open_to(user))
        })?;
        if is_misleading {
            return Err(Stop::Wrong(
                "a pool claims access that it could not give".into(),
            ));
        }
        rig.call(|| stream.free(&large))?;
        allocate(GRANULE)?;
        share(rig, &mut near, &mut far)
    });
}

#[test]
fn virtual_memory_that_spans_two_devices() {
    let scenario = |rig: &Rig<'_>| {
        let (stride, devices) = (2 * GRANULE / WORDS as u64, rig.runtime.devices());
        let (mut near, mut other) = (rig.buffer(0, stride)?, rig.buffer(1, stride)?);
        rig.begin();
        let start = rig.call(|| devices[0].reserve_addresses(2 * GRANULE, 0))?;
        rig.finally(move |runtime| runtime.free_addresses(start, 2 * GRANULE));
        for (device, at) in devices.iter().zip([start, start + GRANULE]) {
            let memory = rig.call(|| device.create_memory(GRANULE))?;
            rig.call(|| rig.runtime.map(at, GRANULE, 0, Arc::clone(&memory)))?;
            rig.finally(move |runtime| runtime.unmap(at, GRANULE));
        }
        for device in devices {
            rig.call(|| device.set_access(start, 2 * GRANULE, 3))?;
        }
        let mut both = rig.buffer_at(1, start, stride)?;
        rig.launch(Kernel::Mix, &mut near, &mut both)?;
        follow(rig, 1, 0)?;
        rig.launch(Kernel::Turn, &mut both, &mut other)?;
        rig.expect(&other).and_then(|()| rig.expect(&both))
    };
    let moved = [DIRECT, STAGED].map(|link| {
        let run = sweep(&Setup::explicit(2, link, Paging::Full, 1), &scenario);
        run.coverage.get(MOVED_CHUNKS)
    });
    assert_eq!(moved, [0, 2]);
}
