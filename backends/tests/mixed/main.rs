//! Devices of two back ends in one process, with no GPU.

mod other;

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use troika_core::backend::{Fill, HostCall, JitOptions, Launch, QueueOptions};
use troika_core::{
    Code, Context, CopyEnd, Extent, Image, LaunchShape, MergePolicy, Rows, Runtime, Settings,
    Stream, Wait,
};
use troika_topology::Topology;

/// More than a ring of staging slots.
const LARGE: u64 = (17 << 20) + 5;

fn runtime(settings: &Settings) -> Runtime {
    let mut devices = troika_cpu::open(2);
    let second = other::Device::over(devices.remove(1));
    devices.push(second);
    let topology = Topology::unlinked(devices.iter().map(|_| Default::default()));
    Runtime::new(devices, topology, settings)
}

/// Runs `test` from each back end to the other. A call that wrongly waits makes it fail, not hang.
fn both_ways(test: fn(&Runtime, &Arc<Context>, &Arc<Context>)) {
    // What the second back end knows is kept by address, for the process.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    for ordinals in [[0, 1], [1, 0]] {
        other::KNOWN.lock().unwrap().clear();
        let (finished, verdict) = mpsc::channel();
        std::thread::spawn(move || {
            let runtime = runtime(&Settings::default());
            let context = |ordinal| runtime.device(ordinal)?.create_context(0);
            let [a, b] = ordinals.map(|ordinal| context(ordinal).unwrap());
            test(&runtime, &a, &b);
            [a, b].iter().for_each(|context| context.reset(|| {}));
            finished.send(()).unwrap();
        });
        let verdict = verdict.recv_timeout(Duration::from_secs(60));
        assert_eq!(verdict, Ok(()), "between devices {ordinals:?}");
    }
}

fn stream(context: &Arc<Context>) -> Arc<Stream> {
    context.create_stream(QueueOptions::default()).unwrap()
}

/// Holds `stream` until the result is dropped.
fn gate(stream: &Stream) -> mpsc::Sender<()> {
    let (open, opened) = mpsc::channel();
    let wait = move |_| opened.iter().for_each(drop);
    let call = HostCall::Callback(Box::new(wait));
    stream.call_host(call).unwrap();
    open
}

fn is_held(stream: &Stream) -> bool {
    std::thread::sleep(Duration::from_millis(20));
    !stream.is_idle().unwrap()
}

fn copy(stream: &Stream, from: u64, to: u64, bytes: u64, wait: Wait) {
    let [from, to] = [from, to].map(|start| CopyEnd {
        rows: Rows { start, pitch: 0 },
        on_device: false,
    });
    stream.copy(from, to, Extent::linear(bytes), wait).unwrap();
}

fn fill(stream: &Stream, start: u64, bytes: u64, value: u8) {
    let fill = Fill {
        to: Rows { start, pitch: 0 },
        extent: Extent::linear(bytes),
        value: value.into(),
        element_bytes: 1,
    };
    stream.fill(&fill, Wait::No).unwrap();
}

fn read(stream: &Stream, start: u64, bytes: u64) -> Vec<u8> {
    let mut data = vec![0; bytes as usize];
    copy(stream, start, data.as_mut_ptr() as u64, bytes, Wait::No);
    data
}

#[test]
fn a_consumer_behind_an_event_sees_all_of_a_copy() {
    both_ways(|runtime, a, b| {
        let (producer, consumer) = (stream(a), stream(b));
        let (from, to) = (a.allocate(LARGE).unwrap(), b.allocate(LARGE).unwrap());
        let pattern = (0..251)
            .collect::<Vec<u8>>()
            .repeat(LARGE as usize / 251 + 1);
        copy(&producer, pattern.as_ptr() as u64, from, LARGE, Wait::No);
        let copied = a.create_event(0).unwrap();

        let held = gate(&producer);
        copy(&producer, from, to, LARGE, Wait::No);
        producer.record(&copied).unwrap();
        fill(&producer, from, LARGE, 0);
        consumer.wait(&copied).unwrap();

        assert!(is_held(&consumer));
        drop(held);
        assert!(read(&consumer, to, LARGE) == pattern[..LARGE as usize]);
        let report = format!("{:?}", runtime.report());
        assert!(
            report.contains(&format!("bytes_staged: {LARGE}")),
            "{report}"
        );
    });
}

#[test]
fn a_wait_is_for_the_record_that_came_before_it() {
    both_ways(|_, a, b| {
        let (early, late, waiter) = (stream(a), stream(a), stream(b));
        let event = a.create_event(0).unwrap();
        waiter.wait(&event).unwrap();
        waiter.synchronize().unwrap();

        let first = gate(&early);
        early.record(&event).unwrap();
        waiter.wait(&event).unwrap();
        late.record(&event).unwrap();
        event.synchronize().unwrap();
        assert!(is_held(&waiter));

        let _second = gate(&early);
        early.record(&event).unwrap();
        drop(first);
        waiter.synchronize().unwrap();
    });
}

#[test]
fn a_synchronous_copy_comes_before_streams_that_are_made_later() {
    both_ways(|_, a, b| {
        let (from, to) = (a.allocate(64).unwrap(), b.allocate(64).unwrap());
        let producer = stream(a);
        let held = gate(&producer);
        fill(&producer, from, 64, 7);

        copy(&b.legacy_stream().unwrap(), from, to, 64, Wait::AsCudaDoes);

        let later = [stream(a), stream(b)];
        assert!(later.iter().all(|stream| is_held(stream)));
        drop(held);
        assert_eq!(read(&later[0], to, 64), [7; 64]);
    });
}

#[test]
fn host_memory_is_pinned_for_both_until_it_is_freed() {
    both_ways(|runtime, a, b| {
        let mut own = vec![0_u8; 64];
        let registered = own.as_mut_ptr() as u64;
        a.register_host(registered, 64, 0).unwrap();
        let pinned = a.allocate_host(64, 0).unwrap();
        let managed = a.allocate_managed(64, 1).unwrap();
        let (queue, on_device) = (stream(b), b.allocate(64).unwrap());

        fill(&queue, on_device, 64, 9);
        for hop in [on_device, pinned, managed, registered].windows(2) {
            copy(&queue, hop[0], hop[1], 64, Wait::AsCudaDoes);
        }

        for start in [pinned, registered] {
            runtime.allocation(start).unwrap().free().unwrap();
            assert!(!other::knows(start));
        }
        assert_eq!(own, [9; 64]);
    });
}

#[test]
fn staging_memory_stays_bounded_however_many_streams_copy() {
    both_ways(|_, a, b| {
        let flow = |value| {
            let (from, to) = (a.allocate(64).unwrap(), b.allocate(64).unwrap());
            let stream = stream(a);
            let held = gate(&stream);
            fill(&stream, from, 64, value);
            copy(&stream, from, to, 64, Wait::No);
            (held, (stream, to, value))
        };
        let (gates, flows): (Vec<_>, Vec<_>) = (0..30).map(flow).unzip();

        let is_ring = |range: &&std::ops::Range<u64>| range.end - range.start == 16 << 20;
        let rings = other::KNOWN.lock().unwrap().iter().filter(is_ring).count();
        assert_eq!(rings, 2 * 2 + 1);
        gates.into_iter().rev().for_each(drop);
        for (stream, to, value) in flows {
            assert_eq!(read(&stream, to, 64), [value; 64]);
        }
    });
}

#[test]
fn a_library_is_loaded_on_each_back_end() {
    both_ways(|runtime, a, b| {
        let ptx = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry k() { ret; }\0";
        let image = Image::owned(ptx.into());
        let library = runtime.load_library(image, JitOptions::default()).unwrap();
        let kernel = library.kernel("k").unwrap();

        let [first, second] = [a, b].map(|context| kernel.function(context).unwrap());

        assert_ne!(first.handle(), second.handle());
    });
}

#[test]
fn back_ends_do_not_merge() {
    let runtime = runtime(&Settings {
        merge: Some(MergePolicy::Always),
        ..Settings::default()
    });

    let error = runtime.devices()[0].create_context(0).err().unwrap();

    assert_eq!(error.code, Code::NOT_SUPPORTED);
    assert!(error.to_string().contains("cpu:0 and other:0"), "{error}");
}

#[test]
fn a_fault_at_the_source_reaches_a_queued_copy() {
    const TRAP: &str =
        ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry stop() { trap; }\0";
    both_ways(|_, a, b| {
        let (copying, faulting) = (stream(a), stream(b));
        let (to, from) = (a.allocate(8).unwrap(), b.allocate(8).unwrap());
        let module = b
            .load_module(Image::owned(TRAP.into()), JitOptions::default())
            .unwrap();
        let launch = Launch {
            shape: LaunchShape {
                grid: [1; 3],
                block: [1; 3],
            },
            shared_bytes: 0,
            attributes: &[],
            params: &[],
        };

        let held = gate(&copying);
        copy(&copying, from, to, 8, Wait::No);
        faulting
            .launch(&module.function("stop").unwrap(), &launch)
            .unwrap();
        faulting.synchronize().unwrap_err();
        drop(held);

        assert_eq!(copying.synchronize().unwrap_err().code, Code::LAUNCH_FAILED);
    });
}
