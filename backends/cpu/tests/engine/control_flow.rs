//! Random control-flow graphs, against an interpreter that runs each thread on its own.
//!
//! The graphs have loops with several entries, early exits, uniform and divergent branches, and
//! barriers or warp operations that threads reach at different places and times.

use crate::harness::{Random, address, kernel, launch};

/// `%r0` and `%r1` start from `%tid`; the others start uniform.
const REGISTERS: usize = 6;
const THREADS: usize = 75;
/// Enough for a polling loop to give up its turn.
const FUEL: u32 = 300;

#[derive(Clone, Copy, PartialEq)]
enum Meeting {
    Barrier,
    Shuffle,
    Ballot,
    /// Meets nobody, but makes its loop one that polls.
    Poll,
}

/// `to = from * 5 + to + constant`, perhaps a meeting, then a branch on two bits of a register.
struct Node {
    to: usize,
    from: usize,
    constant: u32,
    /// Only if the first register is odd.
    guarded: bool,
    meets: bool,
    tested: usize,
    /// One past the last node is the end. A branch back takes fuel, and is not taken without.
    target: usize,
}

fn ptx(nodes: &[Node], meeting: Meeting) -> String {
    let mut text = format!("mov.u32 %r8, {FUEL}; mul.lo.u32 %r0, %t, 77; shr.u32 %r1, %t, 3;\n");
    for register in 2..REGISTERS {
        text += &format!("ld.global.u32 %r{register}, [%in+{}];\n", 4 * register);
    }
    for (
        index,
        Node {
            to,
            from,
            constant,
            guarded,
            meets,
            tested,
            target,
        },
    ) in nodes.iter().enumerate()
    {
        text += &format!("L{index}: and.b32 %r9, %r0, 1; setp.ne.u32 %p1, %r9, 0;\n");
        text += &format!(
            "mad.lo.u32 %r10, %r{from}, 5, %r{to}; {} add.u32 %r{to}, %r10, {constant};\n",
            if *guarded { "@%p1" } else { "" }
        );
        if *meets {
            text += match meeting {
                Meeting::Barrier => "barrier.red.popc.u32 %r9, 0, %p1;",
                Meeting::Shuffle => "shfl.sync.bfly.b32 %r9, %r1, 5, 31, -1;",
                Meeting::Ballot => "vote.sync.ballot.b32 %r9, %p1, -1;",
                Meeting::Poll => "ld.volatile.global.u32 %r9, [%in];",
            };
            text += &format!("add.u32 %r{to}, %r{to}, %r9;\n");
        }
        text += &format!("and.b32 %r9, %r{tested}, 0x30; setp.ne.u32 %p0, %r9, 0;\n");
        if *target <= index {
            text += "sub.s32 %r8, %r8, 1; setp.gt.and.s32 %p0, %r8, 0, %p0;\n";
        } else {
            text += "not.pred %p0, %p0;\n";
        }
        text += &format!("@%p0 bra L{target};\n");
    }
    text + &format!(
        "L{}: mad.wide.u32 %out, %t, 16, %out; st.global.v4.u32 [%out], {{%r0, %r1, %r2, %r3}};",
        nodes.len()
    )
}

#[derive(Clone, Copy)]
struct Thread {
    registers: [u32; REGISTERS],
    node: usize,
    fuel: i32,
    odd: bool,
}

impl Thread {
    fn branch(&mut self, node: &Node) {
        let (set, back) = (
            self.registers[node.tested] & 0x30 != 0,
            node.target <= self.node,
        );
        self.fuel -= i32::from(back);
        let taken = if back { set && self.fuel > 0 } else { !set };
        self.node = if taken { node.target } else { self.node + 1 };
    }

    /// Stops at a meeting or at the end.
    fn run(&mut self, nodes: &[Node]) {
        while let Some(node) = nodes.get(self.node) {
            let r = &mut self.registers;
            self.odd = r[0] & 1 == 1;
            if self.odd || !node.guarded {
                r[node.to] = r[node.from]
                    .wrapping_mul(5)
                    .wrapping_add(r[node.to])
                    .wrapping_add(node.constant);
            }
            if node.meets {
                return;
            }
            self.branch(node);
        }
    }
}

fn interpret(nodes: &[Node], meeting: Meeting, input: [u32; REGISTERS]) -> Vec<u32> {
    let start = |tid: u32| {
        let mut registers = input;
        (registers[0], registers[1]) = (tid * 77, tid >> 3);
        Thread {
            registers,
            node: 0,
            fuel: FUEL as i32,
            odd: false,
        }
    };
    let mut threads: Vec<Thread> = (0..THREADS as u32).map(start).collect();
    while threads.iter().any(|thread| thread.node < nodes.len()) {
        threads.iter_mut().for_each(|thread| thread.run(nodes));
        let before = threads.clone();
        let present = |tid: usize| before.get(tid).filter(|thread| thread.node < nodes.len());
        let vote = |tid: usize| u32::from(present(tid).is_some_and(|thread| thread.odd));
        for (tid, thread) in threads.iter_mut().enumerate() {
            let Some(node) = nodes.get(thread.node) else {
                continue;
            };
            thread.registers[node.to] = thread.registers[node.to].wrapping_add(match meeting {
                Meeting::Barrier => (0..THREADS).map(vote).sum(),
                Meeting::Shuffle => present(tid ^ 5).map_or(0, |other| other.registers[1]),
                Meeting::Ballot => (0..32).map(|lane| vote(tid / 32 * 32 + lane) << lane).sum(),
                Meeting::Poll => input[0],
            });
            thread.branch(node);
        }
    }
    threads
        .iter()
        .flat_map(|thread| thread.registers[..4].to_vec())
        .collect()
}

/// `TROIKA_TEST_GRAPHS` sets how many graphs each test tries.
fn check(meeting: Meeting) {
    let graphs = std::env::var("TROIKA_TEST_GRAPHS").map_or(6, |count| count.parse().unwrap());
    for seed in 0..graphs {
        let mut random = Random(4 * seed + meeting as u64);
        let count = 3 + random.below(8);
        let mut node = |_| {
            // Mostly from a later register to an earlier one, so that some stay uniform.
            let to = random.below(REGISTERS);
            let from = if random.below(8) == 0 {
                0
            } else {
                to + random.below(REGISTERS - to)
            };
            let (guarded, meets) = (random.below(8) == 0, random.below(3) == 0);
            let tested = random.below(REGISTERS);
            Node {
                to,
                from,
                constant: random.below(1000) as u32,
                guarded,
                meets,
                tested,
                target: random.below(count + 1),
            }
        };
        let nodes: Vec<Node> = (0..count).map(&mut node).collect();
        let text = ptx(&nodes, meeting);
        let kernel = kernel(&text);
        for _ in 0..8 {
            let (mut input, mut output) = (
                [(); REGISTERS].map(|()| random.bits() as u32),
                vec![0u32; 4 * THREADS],
            );

            launch(
                &kernel,
                [1; 3],
                [THREADS as u32, 1, 1],
                &[address(&mut input), address(&mut output)],
            )
            .unwrap();

            assert!(
                output == interpret(&nodes, meeting, input),
                "seed {seed}, input {input:?}:\n{text}"
            );
        }
    }
}

#[test]
fn with_barriers() {
    check(Meeting::Barrier);
}

#[test]
fn with_shuffles() {
    check(Meeting::Shuffle);
}

#[test]
fn with_ballots() {
    check(Meeting::Ballot);
}

#[test]
fn with_polling() {
    check(Meeting::Poll);
}
