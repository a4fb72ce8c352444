//! Scenarios on a merged device, for the modes that few generated programs reach.

use std::sync::Arc;

use troika_core::backend::GRANULE;
use troika_core::{Code, Event, Extent, MergePolicy, Result, Wait};

use super::buffer::{Buffer, Kernel, WORDS, end};
use super::rig::{Outcome, Rig};
use super::sweep::{run, sweep};
use crate::coverage::MOVED_CHUNKS;
use crate::setup::Setup;
use crate::simulator::{Attempt, Doom, Paging};

pub fn merged(devices: u8, is_direct: bool) -> Setup {
    let mut setup = Setup::explicit(devices, is_direct, Paging::Full, is_direct.into());
    setup.merge = Some(MergePolicy::Always);
    setup
}

fn two_launches(rig: &Rig<'_>) -> Outcome {
    let (mut a, mut b) = (rig.buffer(0, 4)?, rig.buffer(0, 4)?);
    rig.begin();
    rig.launch(Kernel::Turn, &mut a, &mut b)?;
    rig.launch(Kernel::Sum, &mut b, &mut a)?;
    rig.expect(&a).and_then(|()| rig.expect(&b))
}

#[test]
fn verified_launches() {
    let mut setup = merged(2, false);
    setup.verifies = true;
    assert_eq!(sweep(&setup, &two_launches).total("verified_launches"), 2);
}

#[test]
fn more_data_than_home_holds() {
    let run = sweep(&merged(2, false).with_memory(4 * GRANULE), &|rig| {
        rig.begin();
        let buffer = || rig.buffer(0, 2 * GRANULE / WORDS as u64);
        let (mut a, mut b, mut c) = (buffer()?, buffer()?, buffer()?);
        for _ in 0..2 {
            rig.launch(Kernel::Mix, &mut b, &mut c)?;
        }
        rig.launch(Kernel::Mix, &mut a, &mut c)?;
        [a, b, c].iter().try_for_each(|it| rig.expect(it))
    });
    assert_eq!(run.total("split_launches"), 3);
    assert!(run.coverage.get(MOVED_CHUNKS) > 0);
}

#[test]
fn virtual_memory_keeps_its_contents_when_it_is_mapped_again() {
    let run = sweep(&merged(2, false), &|rig| {
        let (mut a, device) = (rig.buffer(0, 4)?, rig.runtime.device(0)?);
        let start = device.reserve_addresses(GRANULE, 0)?;
        let memory = device.create_memory(GRANULE)?;
        rig.finally(move |runtime| {
            if runtime.allocation(start).is_some() {
                runtime.unmap(start, GRANULE)?;
            }
            runtime.free_addresses(start, GRANULE)
        });
        let map = || {
            rig.call(|| rig.runtime.map(start, GRANULE, 0, Arc::clone(&memory)))?;
            rig.call(|| device.set_access(start, GRANULE, 3))
        };
        rig.begin();
        map()?;
        let mut mapped = rig.buffer_at(0, start, 4)?;
        rig.launch(Kernel::Turn, &mut a, &mut mapped)?;
        rig.call(|| rig.runtime.unmap(start, GRANULE))?;
        map()?;
        rig.expect(&mapped)
    });
    assert_eq!(run.total("split_launches"), 1);
}

#[test]
fn launches_run_whole_if_a_device_cannot_compile_them_or_hold_a_replica() {
    let (no_code, no_room) = ("does not compile", "no room");
    for (paging, doomed, device, reason) in [
        (Paging::Full, Attempt::Compile, 0, no_code),
        (Paging::Full, Attempt::Compile, 1, no_code),
        (Paging::Full, Attempt::Allocate, 1, no_room),
        (Paging::Full, Attempt::Map, 1, no_room),
        (Paging::None, Attempt::Allocate, 1, no_room),
    ] {
        let mut setup = merged(2, true);
        setup.paging = paging;
        assert_eq!(run(&setup, &two_launches, None).total("split_launches"), 2);

        let run = run(&setup, &two_launches, Some(Doom::Every(doomed, device)));

        assert!(run.is_unharmed);
        assert_eq!(
            ["launches", "split_launches"].map(|it| run.total(it)),
            [2, 0]
        );
        for kernel in run.report["kernels"].as_array().unwrap() {
            let reasons = kernel["unsplit_reasons"].to_string();
            assert!(reasons.contains(reason), "{doomed:?}: {reasons}");
        }
    }
}

/// A call that tells the program that a launch has ended. The event was recorded behind it.
type Observer = fn(&Rig<'_>, &Event, &Buffer) -> Result<()>;

fn poll(is_done: impl Fn() -> Result<bool>) -> Result<()> {
    while !is_done()? {}
    Ok(())
}

/// Only its first word, which home has made.
fn download(rig: &Rig<'_>, buffer: &Buffer, wait: Wait) -> Result<()> {
    let mut word = 0u32;
    let to = end(&raw mut word as u64, 4);
    (rig.seats[0].stream).copy(buffer.end(), to, Extent::linear(4), wait)
}

const OBSERVERS: [(&str, Observer); 7] = [
    ("a context's wait", |rig, _, _| {
        rig.seats[0].context.synchronize()
    }),
    ("a stream's wait", |rig, _, _| {
        rig.seats[0].stream.synchronize()
    }),
    ("a stream's query", |rig, _, _| {
        poll(|| rig.seats[0].stream.is_idle())
    }),
    ("an event's wait", |_, event, _| event.synchronize()),
    ("an event's query", |_, event, _| poll(|| event.is_done())),
    ("a blocking copy", |rig, _, it| {
        download(rig, it, Wait::AsCudaDoes)
    }),
    ("a copy to pageable memory", |rig, _, it| {
        download(rig, it, Wait::No)
    }),
];

/// What each observer says after a fault in `block`, when `first` has asked first.
fn codes_after_a_fault(setup: &Setup, block: usize, first: Observer) -> Result<Vec<Option<Code>>> {
    let (runtime, world) = setup.open();
    let rig = Rig::open(&runtime, &world, None)?;
    let (mut a, b) = (rig.buffer(0, 4)?, rig.buffer(0, 4)?);
    a.model[block] = 0;
    rig.upload(&a)?;
    let event = rig.seats[0].context.create_event(0)?;
    rig.issue(Kernel::Divide, &a, &b)?;
    // A sound device goes on with whatever it gets from the other end.
    rig.issue(Kernel::Turn, &b, &a)?;
    rig.seats[0].stream.record(&event)?;

    let observers = [first].into_iter().chain(OBSERVERS.map(|it| it.1));
    let mut results: Vec<_> = observers.map(|observe| observe(&rig, &event, &a)).collect();
    results.push(rig.seats[0].context.allocate(4).map(drop));
    let fault = world.check().unwrap_err().to_string();
    let device = block * runtime.workers().count() / WORDS;
    assert!(
        fault.starts_with(&format!("on device {device},")),
        "{fault}"
    );
    Ok(Vec::from_iter(
        results.into_iter().map(|it| Some(it.err()?.code)),
    ))
}

#[test]
fn a_fault_in_one_part_reaches_the_program_as_from_one_device() {
    let single = Setup::explicit(1, false, Paging::Full, 0);
    for setup in [single, merged(2, true), merged(3, false)] {
        for (block, (name, first)) in [0, WORDS - 1]
            .into_iter()
            .flat_map(|it| OBSERVERS.map(|first| (it, first)))
        {
            let codes = codes_after_a_fault(&setup, block, first).unwrap();
            let expected = [Some(Code::ILLEGAL_ADDRESS); OBSERVERS.len() + 2];
            assert_eq!(codes, expected, "block {block}, first {name}, {setup:?}");
        }
    }
}
