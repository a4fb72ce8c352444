//! Makes up a launch of a kernel and plans it, since a file holds no real one.

use std::collections::BTreeMap;
use std::ops::Range;

use troika_partitioner::{Allocations, LaunchShape, Method, Plan, Unsplit, Wish, plan_launch_with};
use troika_ptx::analysis::{Op, Program, Summary};
use troika_ptx::ir::{Axis, Function};

use super::arguments::Arguments;

const AXES: [Axis; 3] = [Axis::X, Axis::Y, Axis::Z];
const FIRST_ADDRESS: u64 = 1 << 44;
const ALLOCATION_BYTES: u64 = 1 << 36;
/// Blocks along the axis on which a block is longest.
const BLOCKS: u32 = 4;
/// The most integers that are tried as 1, one at a time.
const MAX_VARIED: usize = 8;
/// The usual blocks, by their number of dimensions. A kernel may be written for just one of them.
const USUAL_BLOCKS: [&[[u32; 3]]; 3] = [
    &[
        [256, 1, 1],
        [128, 1, 1],
        [64, 1, 1],
        [32, 1, 1],
        [16, 1, 1],
        [512, 1, 1],
        [1024, 1, 1],
    ],
    &[[16, 16, 1], [32, 8, 1], [32, 32, 1], [8, 8, 1], [16, 4, 1]],
    &[[8, 8, 4], [4, 4, 4]],
];
const WISH: Wish = Wish {
    weights: &[1, 1],
    axis: None,
    shares: true,
    constants: true,
    boundary_first: false,
};

pub struct Sample {
    pub shape: LaunchShape,
    /// The integers that decide an address or a branch, by their offsets in the parameters.
    pub integers: BTreeMap<usize, u64>,
    pub memory: Memory,
    pub plan: Plan,
}

/// An allocation for each pointer, by its offset in the parameters.
#[derive(Clone)]
pub struct Memory(BTreeMap<usize, Range<u64>>);

impl Memory {
    pub fn pointer_to(&self, address: u64) -> Option<usize> {
        let found = self
            .0
            .iter()
            .find(|it| (it.1.start..=it.1.end).contains(&address));
        found.map(|(&offset, _)| offset)
    }
}

impl Allocations for Memory {
    fn containing(&self, address: u64) -> Option<Range<u64>> {
        Some(self.0[&self.pointer_to(address)?].clone())
    }

    fn meeting(&self, range: Range<u64>) -> Option<Box<dyn Iterator<Item = Range<u64>> + '_>> {
        let all = self.0.values().cloned();
        Some(Box::new(all.filter(move |it| {
            it.start < range.end && range.start < it.end
        })))
    }
}

/// The sample with the best plan, of those that give both devices work. `variable_sizes` are those of
/// the variables that the kernel's last parameters point to.
pub fn best(
    kernel: &Function,
    summary: &Summary,
    program: &Program,
    arguments: &Arguments,
    variable_sizes: &[u64],
) -> Sample {
    let layout = kernel.param_layout();
    let variables = layout.iter().rev().zip(variable_sizes.iter().rev());
    let sizes = arguments
        .pointers
        .iter()
        .map(|&offset| (offset, ALLOCATION_BYTES));
    let sizes: BTreeMap<_, _> = sizes
        .chain(variables.map(|(at, &size)| (at.start, size)))
        .collect();
    let starts = (FIRST_ADDRESS..).step_by(2 * ALLOCATION_BYTES as usize);
    let allocation = |((offset, size), start): ((usize, u64), u64)| {
        (offset, start..start + size.min(ALLOCATION_BYTES))
    };
    let memory = Memory(sizes.into_iter().zip(starts).map(allocation).collect());
    let widths = integers(program, |offset| {
        memory.0.contains_key(&offset) || arguments.ends.contains_key(&offset)
    });

    let plan = |block: [u32; 3], set_to_one: Option<usize>| {
        let size = BLOCKS * block.iter().max().unwrap_or(&1);
        let blocks = |axis: Axis| match reads(program, Op::BlockIndex(axis)) {
            true => size / block[axis as usize],
            false => 1,
        };
        let shape = LaunchShape {
            grid: AXES.map(blocks),
            block,
        };
        let is_small = |offset, bytes| bytes == 1 || set_to_one == Some(offset);
        let integers: BTreeMap<_, _> = (widths.iter())
            .map(|(&at, &bytes)| (at, if is_small(at, bytes) { 1 } else { size.into() }))
            .collect();
        let mut params = vec![0; arguments.bytes()];
        let mut put = |offset: usize, value: u64, bytes: usize| {
            let room = params.iter_mut().skip(offset).take(bytes);
            room.zip(value.to_le_bytes())
                .for_each(|(byte, value)| *byte = value);
        };
        integers
            .iter()
            .for_each(|(at, &value)| put(*at, value, widths[at]));
        memory
            .0
            .iter()
            .for_each(|(&at, range)| put(at, range.start, 8));
        for (&at, start) in &arguments.ends {
            put(at, memory.0[start].start + 16 * u64::from(size), 8);
        }
        Sample {
            plan: plan_launch_with(summary, shape, &params, &memory, &WISH),
            shape,
            integers,
            memory: memory.clone(),
        }
    };
    let plan_with_work = |block| {
        let first = plan(block, None);
        // One integer may be where the work starts, and not where it ends.
        let others = widths
            .keys()
            .take(MAX_VARIED)
            .map(|&at| plan(block, Some(at)));
        match first.merit() {
            Merit::Idle => others.fold(first, Sample::or_better),
            _ => first,
        }
    };
    let (first, others) = blocks_to_try(kernel, program);
    let mut best = plan_with_work(first);
    for block in others {
        if best.merit() == Merit::Disjoint
            || matches!(best.plan.launch.split, Err(Unsplit::Kernel(_)))
        {
            break;
        }
        best = best.or_better(plan_with_work(block));
    }
    best
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Merit {
    /// At most one device writes, which says little about the kernel.
    Idle,
    Whole,
    Twin,
    Private,
    Disjoint,
}

impl Sample {
    fn merit(&self) -> Merit {
        let Ok(split) = &self.plan.launch.split else {
            return Merit::Whole;
        };
        let shared = &self.plan.shared;
        if shared
            .iter()
            .any(|it| matches!(it.method, Method::Twin { .. }))
        {
            Merit::Twin
        } else if !shared.is_empty() {
            Merit::Private
        } else if split
            .parts
            .iter()
            .any(|it| it.footprint.may_write.is_empty())
        {
            Merit::Idle
        } else {
            Merit::Disjoint
        }
    }

    fn or_better(self, other: Self) -> Self {
        std::cmp::max_by_key(other, self, Self::merit)
    }

    pub fn is_idle(&self) -> bool {
        self.merit() == Merit::Idle
    }
}

fn reads(program: &Program, op: Op) -> bool {
    program.values.iter().any(|value| value.op == op)
}

/// The offsets and widths of the integer arguments that matter.
fn integers(program: &Program, is_pointer: impl Fn(usize) -> bool) -> BTreeMap<usize, usize> {
    let deciding = program.blocks.iter().flat_map(|block| &block.values);
    let values = deciding.map(|&id| &program.values[id]);
    values
        .filter_map(|value| match value.op {
            Op::Param(at) if !is_pointer(at) => Some((at, value.bits.div_ceil(8) as usize)),
            _ => None,
        })
        .collect()
}

/// The likeliest block, and others.
fn blocks_to_try(kernel: &Function, program: &Program) -> ([u32; 3], Vec<[u32; 3]>) {
    if let Some(required) = kernel.directive("reqntid") {
        let size = |axis| {
            required
                .get(axis)
                .map_or(1, |&size: &u32| size.clamp(1, 1024))
        };
        return ([0, 1, 2].map(size), Vec::new());
    }
    let used: Vec<_> = AXES
        .into_iter()
        .filter(|&it| reads(program, Op::ThreadIndex(it)))
        .collect();
    let limit = kernel.directive("maxntid").map_or(u32::MAX, |sizes| {
        sizes
            .iter()
            .fold(1, |all: u32, &size| all.saturating_mul(size))
    });
    let usual = used
        .len()
        .checked_sub(1)
        .map_or(&[][..], |it| USUAL_BLOCKS[it]);
    let mut blocks = (usual.iter())
        .filter(|sizes| sizes.iter().product::<u32>() <= limit)
        .map(|sizes| {
            AXES.map(|axis| {
                used.iter()
                    .position(|&it| it == axis)
                    .map_or(1, |it| sizes[it])
            })
        });
    (blocks.next().unwrap_or([1; 3]), blocks.collect())
}
