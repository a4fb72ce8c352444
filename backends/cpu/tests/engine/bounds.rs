//! A checked kernel against the regions that it may touch.

use troika_core::backend::{self, Region};
use troika_cpu::engine::{Bounds, Fault, Kernel, Request};

use crate::harness::{Random, address, kernel, submit_within};

const THREADS: u64 = 40;
const BYTES: u64 = 4096;

/// Each with its width, and whether it writes.
const ACCESSES: [(&str, u64, bool); 6] = [
    ("ld.global.u32 %r0, [%d0];", 4, false),
    ("ld.v4.u32 {%r0, %r1, %r2, %r3}, [%d0];", 16, false),
    ("st.global.u8 [%d0], %t;", 1, true),
    ("st.volatile.u64 [%d0], %d0;", 8, true),
    ("red.global.add.u32 [%d0], 1;", 4, true),
    (
        "mov.u32 %r1, 0; cp.async.ca.shared.global [%r1], [%d0], 8;",
        8,
        false,
    ),
];

/// Thread `t` accesses `start + t * step`. Returns the byte that was refused, and whether to a write.
fn run(kernel: &Kernel, start: u64, step: u64, bounds: &backend::Bounds) -> Option<(u64, bool)> {
    let request = Request {
        grid: [1; 3],
        block: [THREADS as u32, 1, 1],
        ..Request::default()
    };
    match submit_within(kernel, request, &[start, step], Some(&Bounds::new(bounds))) {
        Ok(()) => None,
        Err(Fault::Stray {
            address, writes, ..
        }) => Some((address, writes)),
        Err(other) => panic!("{other}"),
    }
}

fn strided(access: &str) -> Kernel {
    kernel(&format!(
        "cvt.u64.u32 %d1, %t; mad.lo.u64 %d0, %d1, %out, %in; {access}"
    ))
}

#[test]
fn the_first_byte_outside_the_regions_is_refused() {
    let mut memory = vec![0u128; BYTES as usize / 16];
    let base = address(&mut memory);
    let mut random = Random(1);
    let mut below = |limit: u64| random.bits() % limit;
    for (access, width, writes) in ACCESSES {
        let (kernel, mut refusals) = (strided(access), 0);
        for _ in 0..300 {
            let (start, step) = (base + 16 * below(8), width * below(4));
            let mut bounds = backend::Bounds::default();
            bounds.watched.push(base..base + BYTES);
            // The access's own bytes as two regions, each perhaps a little wrong, and a stranger.
            let cut = below(width + 1);
            let mut slip = || u64::from(below(8) == 0);
            let regions = [
                Region::strided(start + slip(), cut, step, THREADS - slip()),
                Region::strided(start + cut, width - cut, step + slip(), THREADS),
                Region::strided(base + below(200), below(20), below(60), below(50)),
            ];
            for region in regions {
                match below(6) {
                    0 => bounds.may_read.push(region),
                    _ => bounds.may_write.push(region),
                }
            }
            let readable = bounds.may_read.iter().filter(|_| !writes);
            let allowed = readable.chain(&bounds.may_write).flat_map(Region::runs);
            let allowed: Vec<_> = allowed.collect();
            let mut touched = (0..THREADS).flat_map(|t| start + t * step..start + t * step + width);
            let stray = touched.find(|byte| !allowed.iter().any(|run| run.contains(byte)));

            let expected = stray.map(|byte| (byte, writes));
            assert_eq!(
                run(&kernel, start, step, &bounds),
                expected,
                "{access} {bounds:?}"
            );
            refusals += usize::from(stray.is_some());
        }
        assert!((30..270).contains(&refusals), "{access}: {refusals}");
    }
}

#[test]
fn a_refused_store_is_not_made_and_unwatched_memory_is_free() {
    let kernel = strided("st.global.u32 [%d0], 7;");
    let [mut home, mut mirror, mut other] = [[0u32; THREADS as usize]; 3];
    let range = |start: u64| start..start + 4 * THREADS;
    let starts = [&mut home, &mut mirror, &mut other].map(|memory| address(memory));
    let bounds = backend::Bounds {
        watched: vec![range(starts[0]), range(starts[1])],
        may_read: Vec::new(),
        may_write: vec![Region::contiguous(range(starts[1]))],
        offset: starts[1].wrapping_sub(starts[0]),
    };

    let outcomes = starts.map(|start| run(&kernel, start, 4, &bounds));

    assert_eq!(outcomes, [Some((starts[0], true)), None, None]);
    assert_eq!(
        [home, mirror, other],
        [0, 7, 7].map(|value| [value; THREADS as usize])
    );
    assert!(bounds.describe(starts[0]).contains("another device's"));
    let own = format!("{:#x}, in this device's", starts[0] + 8);
    assert!(bounds.describe(starts[1] + 8).contains(&own));
}
