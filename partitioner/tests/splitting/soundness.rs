//! Plans for random launches, checked against what the threads really do.

use std::collections::HashSet;
use std::ops::{Range, RangeBounds};

use troika_partitioner::{Allocations, Footprint, Part, Plan, Region};
use troika_ptx::analysis::{Summary, summarize};
use troika_ptx::ir::Module;
use troika_ptx::rewrite::for_part;

use crate::generate;
use crate::harness::{
    AFFINE, AUX, Compiled, FORMS, FRAMEWORKS, IN, Launch, OUT, Random, SHARING, SIZE, WHOLE,
    compile,
};
use crate::interpreter::{Code, Machine, Touch, points};
use crate::invariants::{can_be_merged, holds, keeps_its_promises};

/// Set these to search further than the default run does.
pub fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn the_written_kernels_do_what_their_plans_say() {
    check_all(&AFFINE, 12, 0.3..);
    check_all(&WHOLE, 4, ..0.6);
    check_all(&FORMS, 4, 0.3..);
    check_all(&FRAMEWORKS, 12, 0.3..);
    check_all(&SHARING, 12, 0.3..);
}

#[test]
fn generated_kernels_do_what_their_plans_say() {
    let source = tempfile::Builder::new().suffix(".cu").tempfile().unwrap();
    let count = setting("TROIKA_TEST_KERNELS", 60) as usize;
    std::fs::write(
        &source,
        generate::kernels(setting("TROIKA_TEST_SEED", 0), count),
    )
    .unwrap();

    check_all(&compile(source.path()), 6, 0.2..);
}

/// Checks random launches of each kernel. The share that is split shows that there was work to check.
fn check_all(source: &[Compiled], launches_each: usize, share_split: impl RangeBounds<f64>) {
    let mut random = Random(setting("TROIKA_TEST_SEED", 0));
    let (mut launches, mut split) = (0, 0);
    let mut seen = HashSet::new();
    for Compiled { nvcc, module } in source {
        for name in module.kernel_names() {
            let rewritten = for_part(module, name).ok();
            // Most kernels come out of each compiler the same.
            if (rewritten.as_ref()).is_some_and(|it| !seen.insert(text_without_version(it))) {
                continue;
            }
            let subject = Subject {
                summary: summarize(module, name),
                whole: Code::new(module.kernel(name).unwrap().1),
                part: (rewritten.as_ref()).map(|it| Code::new(it.kernel(name).unwrap().1)),
            };
            for _ in 0..launches_each {
                let launch = random_launch(&mut random);
                let was_split = check(&subject, &launch).unwrap_or_else(|fault| {
                    panic!("`{name}` from {}: {fault}\n{launch:?}", nvcc.display())
                });
                (launches, split) = (launches + 1, split + u32::from(was_split));
            }
        }
    }
    let share = f64::from(split) / f64::from(launches);
    assert!(
        source.is_empty() || share_split.contains(&share),
        "{share} were split"
    );
}

fn text_without_version(module: &Module) -> String {
    let text = module.to_string();
    text[text.find(".target").unwrap()..].into()
}

/// What all launches of a kernel have in common.
struct Subject<'a> {
    summary: Summary,
    whole: Code<'a>,
    /// As rewritten to run a part of its grid, if it can be.
    part: Option<Code<'a>>,
}

pub fn random_launch(random: &mut Random) -> Launch {
    let (mut grid, mut block) = ([1; 3], [1; 3]);
    let axes = random.pick(&[1, 1, 2, 2, 3]);
    for axis in 0..axes {
        // Now and then thick enough to have boundaries.
        let most = random.pick(&[[7, 4, 3], [7, 4, 3], [40, 4, 3]]);
        grid[axis] = 1 + random.below(most[axes - 1]);
        block[axis] = random.pick([&[1, 3, 8, 32][..], &[1, 2, 3, 4], &[1, 2]][axes - 1]);
    }
    let sizes = [0, 1, 2].map(|axis| {
        let threads = grid[axis] * block[axis];
        let near = [
            threads,
            threads,
            threads - random.below(block[axis]),
            random.below(40),
            random.below(12),
        ];
        let unusual = [0, -3, 3 * threads as i32 + 1, 1 << 30, i32::MAX];
        if random.below(12) == 0 {
            random.pick(&unusual)
        } else {
            random.pick(&near) as i32
        }
    });
    // Mostly mid-allocation, so that negative indices are checked too; sometimes aliased.
    let mut pointers =
        [OUT, IN, AUX].map(|start| start + random.pick(&[SIZE / 2, SIZE / 2, SIZE / 2 + 4, 0]));
    match random.below(10) {
        0 => pointers[1] = pointers[0] + random.pick(&[0, 4, 256, 4096]),
        1 => pointers[2] = pointers[1] + 4 * u64::from(random.below(100)),
        2 => pointers[2] = 0,
        _ => {}
    }
    Launch {
        pointers,
        n: random.below(200).into(),
        weights: (0..2 + random.below(3))
            .map(|_| 1 + random.below(3))
            .collect(),
        host_saw_variables: false,
        lists_allocations: random.below(4) > 0,
        axis: random.pick(&[None, None, Some(0), Some(1)]),
        ..Launch::new(grid, block, sizes)
    }
}

/// Whether the launch was split, or what is wrong with its plan.
fn check(subject: &Subject, launch: &Launch) -> Result<bool, String> {
    let plan = launch.full_plan_from(&subject.summary);
    let Some(whole) = &plan.launch.whole else {
        return Ok(false);
    };
    let (grid, block, params) = (launch.shape.grid, launch.shape.block, &launch.params());
    let machine = Machine {
        code: &subject.whole,
        params,
        grid,
        block,
        mirror_offset: 0,
    };
    let blocks: Option<Vec<_>> = points(grid).map(|index| machine.run_block(index)).collect();
    let Some(blocks) = blocks else {
        return Ok(false);
    };

    covers(whole, &blocks.concat(), launch)?;
    let run = |pointer_offsets: &[usize], parts: &[Part]| {
        let code = subject.part.as_ref().unwrap();
        run_parts(code, pointer_offsets, parts, launch, &blocks)
    };
    let Ok(split) = &plan.launch.split else {
        let all = Part {
            first_block: [0; 3],
            blocks: grid,
            footprint: whole.clone(),
        };
        return (plan.movable.iter())
            .try_for_each(|offsets| run(offsets, std::slice::from_ref(&all)).map(drop))
            .map(|()| false);
    };
    keeps_its_promises(&plan)?;
    let touches = run(&split.pointer_offsets, &split.parts)?;
    can_be_merged(&plan, subject.whole.kernel, &touches)?;
    for (index, part) in split.parts.iter().enumerate() {
        for piece in plan.pieces[index].iter().chain([part]) {
            let inside = points(grid)
                .zip(&blocks)
                .filter(|it| has_block(piece, it.0));
            let touches: Vec<_> = inside.flat_map(|it| it.1).copied().collect();
            covers(
                &with_shared(&piece.footprint, &plan, index),
                &touches,
                launch,
            )?;
        }
    }
    // Where a plain plan is enough, no part may depend on an old value.
    if let Ok(plain) = launch.plan_from(&subject.summary).split {
        are_independent(&plain.parts)?;
    }
    Ok(true)
}

fn has_block(part: &Part, index: [u32; 3]) -> bool {
    (0..3).all(|axis| index[axis].wrapping_sub(part.first_block[axis]) < part.blocks[axis])
}

/// All that the part with this index, or a piece of it, may touch.
fn with_shared(footprint: &Footprint, plan: &Plan, index: usize) -> Footprint {
    let mut footprint = footprint.clone();
    for shared in &plan.shared {
        let own = shared.by_part[index].clone().map(Region::contiguous);
        footprint.may_write.extend(own);
        footprint.may_read.extend(own);
    }
    footprint
}

/// Runs each part as the runtime would, with the rewritten kernel on a mirror, and expects every
/// block to run once and do just what it did in the whole launch. Returns what each part touched.
fn run_parts(
    code: &Code,
    pointer_offsets: &[usize],
    parts: &[Part],
    launch: &Launch,
    blocks: &[Vec<Touch>],
) -> Result<Vec<Vec<Touch>>, String> {
    let own_params = code.params[code.params.len() - 6].start;
    let mut pending: Vec<_> = points(launch.shape.grid).zip(blocks).collect();
    let mut by_part = Vec::new();
    for (part, device) in parts.iter().zip(1u64..) {
        let mirror_offset = device * ((5 << 40) + (7 << 21));
        let mut params = launch.params()[..own_params].to_vec();
        for word in pointer_offsets.iter().map(|&offset| offset..offset + 8) {
            let pointer = u64::from_le_bytes(params[word.clone()].try_into().unwrap());
            params[word].copy_from_slice(&(pointer + mirror_offset).to_le_bytes());
        }
        params.extend(
            part.first_block
                .iter()
                .chain(&launch.shape.grid)
                .flat_map(|it| it.to_le_bytes()),
        );
        let machine = Machine {
            code,
            params: &params,
            grid: part.blocks,
            block: launch.shape.block,
            mirror_offset,
        };

        let mut touches = Vec::new();
        for index in points(part.blocks) {
            let in_grid = [0, 1, 2].map(|axis| part.first_block[axis] + index[axis]);
            let at = pending
                .iter()
                .position(|it| it.0 == in_grid)
                .ok_or("a block runs twice")?;
            let expected = pending.swap_remove(at).1;
            // The prologue may take a thread over the limit of steps.
            if machine
                .run_block(index)
                .is_some_and(|actual| !same(&actual, expected, launch))
            {
                return Err(format!(
                    "block {in_grid:?} does something else on device {device}"
                ));
            }
            touches.extend(expected.iter().filter(|it| is_in_bounds(it, launch)));
        }
        by_part.push(touches);
    }
    if pending.is_empty() {
        Ok(by_part)
    } else {
        Err("a block is in no part".into())
    }
}

fn same(actual: &[Touch], expected: &[Touch], launch: &Launch) -> bool {
    let in_bounds = |touch: &&Touch| is_in_bounds(touch, launch);
    actual
        .iter()
        .filter(in_bounds)
        .eq(expected.iter().filter(in_bounds))
}

fn is_in_bounds(touch: &Touch, launch: &Launch) -> bool {
    launch
        .containing(touch.address)
        .is_some_and(|it| touch.address + touch.bytes <= it.end)
}

fn covers(footprint: &Footprint, touches: &[Touch], launch: &Launch) -> Result<(), String> {
    let mut written: Vec<Range<u64>> = Vec::new();
    for touch in touches.iter().filter(|touch| is_in_bounds(touch, launch)) {
        let bytes = touch.address..touch.address + touch.bytes;
        let regions = if touch.written.is_some() {
            written.push(bytes.clone());
            &footprint.may_write
        } else {
            &footprint.may_read
        };
        let all = Region::contiguous(bytes.clone());
        let is_held = regions.iter().any(|it| it.contains(&all))
            || bytes.into_iter().all(|byte| holds(regions, byte));
        if !is_held {
            return Err(format!("{touch:x?} is outside {footprint:x?}"));
        }
    }
    let written = joined(written);
    let is_written = |run: &Range<u64>| {
        let next = written.partition_point(|it| it.end <= run.start);
        (written.get(next)).is_some_and(|it| it.start <= run.start && run.end <= it.end)
    };
    let mut promised = footprint.must_write.iter().flat_map(Region::runs);
    match promised.find(|run| !run.is_empty() && !is_written(run)) {
        Some(run) => Err(format!(
            "{run:x?} is not all written, despite {footprint:x?}"
        )),
        None => Ok(()),
    }
}

/// The same bytes, as ranges in order that do not meet.
fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|it| it.start);
    ranges.dedup_by(|later, earlier| {
        let meets = later.start <= earlier.end;
        if meets {
            earlier.end = earlier.end.max(later.end);
        }
        meets
    });
    ranges
}

fn are_independent(parts: &[Part]) -> Result<(), String> {
    for writer in parts {
        for other in parts.iter().filter(|&other| other != writer) {
            let (used, written) = (&other.footprint, &writer.footprint.may_write);
            let mut regions = used.may_read.iter().chain(&used.may_write);
            if regions.any(|region| written.iter().any(|it| it.may_overlap(region))) {
                return Err(format!("{writer:x?} writes what {other:x?} uses"));
            }
        }
    }
    Ok(())
}
