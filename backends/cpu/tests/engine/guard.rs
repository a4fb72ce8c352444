//! A guarded kernel against memory of which one granule is forbidden.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use troika_cpu::engine::{Fault, Guard, Kernel, Request};
use troika_ptx::lower::cpu::abi::{GUARD_GRANULE_BITS, GUARD_WORDS};

use crate::harness::{address, kernel, submit};

const GRANULE: u64 = 1 << GUARD_GRANULE_BITS;
const FILL: u32 = 0x5a5a_5a5a;

/// Each puts an address in `%d0`, and is paired with how far past `%in` it reaches in 64 threads.
const PATTERNS: [(&str, u64); 5] = [
    ("mov.u64 %d0, %in;", 0),
    ("mad.wide.u32 %d0, %t, 4, %in;", 63 * 4),
    ("mad.wide.u32 %d0, %t, 40, %in;", 63 * 40),
    // The lanes that would go further have left.
    (
        "setp.gt.u32 %p0, %t, 40; @%p0 ret; mad.wide.u32 %d0, %t, 4, %in;",
        40 * 4,
    ),
    // Through a pointer that is loaded from memory.
    (
        "mad.wide.u32 %d1, %t, 8, %out; mad.wide.u32 %d2, %t, 4, %in; st.u64 [%d1], %d2;
      ld.volatile.u64 %d0, [%d1];",
        63 * 4,
    ),
];

const ACCESSES: [&str; 7] = [
    "ld.global.u32 %r0, [%d0]; st.global.u32 [%out+512], %r0;",
    "ld.volatile.u32 %r0, [%d0];",
    "st.u32 [%d0], %t;",
    "st.volatile.global.u32 [%d0], %t;",
    "atom.add.u32 %r0, [%d0], 1;",
    "red.global.add.u32 [%d0], 1;",
    "mov.u32 %r1, 0; cp.async.ca.shared.global [%r1], [%d0], 4;",
];

#[test]
fn an_access_fails_exactly_when_a_running_lane_is_in_a_forbidden_granule() {
    let mut words = vec![0u64; GUARD_WORDS];
    // SAFETY: the two types have one layout, and `words` is not used again.
    let table = unsafe { &*words.as_mut_ptr().cast::<[AtomicU64; GUARD_WORDS]>() };
    let mut memory = vec![FILL; GRANULE as usize];
    let forbidden = address(&mut memory).next_multiple_of(GRANULE) + GRANULE;
    let first_forbidden = (forbidden - address(&mut memory)) as usize / 4;
    table[(forbidden / GRANULE) as usize].store(1 << 5, Relaxed);
    let run = |kernel: &Kernel, bit, start| {
        let guard = Some(Guard { table, bit });
        let request = Request {
            grid: [1; 3],
            block: [64, 1, 1],
            guard,
            ..Request::default()
        };
        submit(kernel, request, &[start, address(&mut [0u64; 65])])
    };

    for (pattern, reach) in PATTERNS {
        for access in ACCESSES {
            let body = format!("{pattern} {access}");
            let kernel = kernel(&body);
            assert_eq!(run(&kernel, 5, forbidden - reach - 4), Ok(()), "{body}");
            for start in [forbidden - reach, forbidden, forbidden + GRANULE - 4] {
                let fault = run(&kernel, 5, start);
                let expected = start.max(forbidden);
                assert!(
                    matches!(fault, Err(Fault::Forbidden { address, .. }) if address == expected),
                    "{body}: {fault:?}"
                );
            }
            let granule = &memory[first_forbidden..][..GRANULE as usize / 4];
            assert!(*granule == *vec![FILL; granule.len()], "{body}");
            assert_eq!(run(&kernel, 4, forbidden), Ok(()), "{body}");
            memory[first_forbidden..][..1024].fill(FILL);
        }
    }
}
