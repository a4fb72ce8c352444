//! Induction variables, and the comparisons that end loops.

use rustc_hash::FxHashMap;

use super::schedule::sort_operands_first;
use super::ssa::Ssa;
use super::{Binary, Block, BlockId, ExitTest, Loop, Op, StepTerm, ValueId};

/// Bounds the walk over one expression, which may share operands exponentially often.
const MAX_VISITS: usize = 256;

/// Finds the step of each carried value to which every iteration adds the same amount.
pub(super) fn find_steps(ssa: &mut Ssa) {
    for carried in 0..ssa.values.len() {
        let Op::Carried { next, .. } = &ssa.values[carried].op else {
            continue;
        };
        let mut steps = next
            .iter()
            .map(|&next| step_to(ssa, carried, next, &mut MAX_VISITS.clone()));
        let first = steps.next().flatten();
        let agreed = first.filter(|first| steps.all(|other| other.as_ref() == Some(first)));
        if let Op::Carried { step, .. } = &mut ssa.values[carried].op {
            *step = agreed;
        }
    }
}

/// The terms that `value` adds to `carried`, if it is that plus values from outside the loop.
fn step_to(
    ssa: &Ssa,
    carried: ValueId,
    value: ValueId,
    visits: &mut usize,
) -> Option<Vec<StepTerm>> {
    *visits = visits.checked_sub(1)?;
    if value == carried {
        return Some(Vec::new());
    }
    let is_outside = |value: ValueId| !ssa.cfg.is_in_loop(ssa.homes[value], ssa.homes[carried]);
    let (rest, term, negated) = match ssa.values[value].op {
        Op::Binary(Binary::Add, a, b) if is_outside(a) => (b, a, false),
        Op::Binary(Binary::Add, a, b) if is_outside(b) => (a, b, false),
        Op::Binary(Binary::Sub, a, b) if is_outside(b) => (a, b, true),
        Op::Phi { ref values, .. } => {
            let mut steps = values
                .iter()
                .map(|&value| step_to(ssa, carried, value, visits));
            let first = steps.next()??;
            return steps
                .all(|other| other.as_ref() == Some(&first))
                .then_some(first);
        }
        _ => return None,
    };
    let mut step = step_to(ssa, carried, rest, visits)?;
    step.push(StepTerm {
        value: term,
        negated,
    });
    Some(step)
}

/// Marks the loop headers, with the tests that every iteration must pass to reach the next.
pub(super) fn find_exit_tests(
    ssa: &Ssa,
    conditions: &FxHashMap<(BlockId, BlockId), ValueId>,
    blocks: &mut [Block],
) {
    let cfg = ssa.cfg;
    for header in (0..blocks.len()).filter(|&block| cfg.nodes[block].header == Some(block)) {
        let inside = |block| cfg.is_in_loop(block, header);
        let leaves = |&block: &BlockId| {
            cfg.nodes[block].returns
                || cfg.nodes[block]
                    .successors
                    .iter()
                    .any(|&(to, _)| !inside(to))
        };
        let exits: Vec<_> = (header..blocks.len())
            .filter(|&it| inside(it))
            .filter(leaves)
            .collect();
        let mut tests = Vec::new();
        for &exit in &exits {
            let node = &cfg.nodes[exit];
            let staying: Vec<_> = node
                .successors
                .iter()
                .filter(|&&(to, _)| inside(to))
                .collect();
            if let [&(to, _)] = staying[..]
                && let Some(&condition) = conditions.get(&(exit, to))
                && node.header == Some(header)
                && cfg.latches(header).all(|latch| cfg.dominates(exit, latch))
            {
                tests.extend(tests_in(ssa, header, condition, exits.len() == 1));
            }
        }
        blocks[header].heads = Some(Loop { tests });
    }
}

/// The comparisons whose outcome follows from `condition` being true.
fn tests_in(ssa: &Ssa, header: BlockId, condition: ValueId, is_only_exit: bool) -> Vec<ExitTest> {
    let mut tests = Vec::new();
    let mut pending = vec![(condition, true, is_only_exit)];
    for _ in 0..MAX_VISITS {
        let Some((value, stays, is_only_exit)) = pending.pop() else {
            break;
        };
        match ssa.values[value].op {
            Op::Binary(Binary::Xor, a, b) if ssa.values[b].op == Op::Constant(-1) => {
                pending.push((a, !stays, is_only_exit));
            }
            Op::Binary(op, a, b) if op == if stays { Binary::And } else { Binary::Or } => {
                pending.extend([(a, stays, false), (b, stays, false)]);
            }
            Op::Compare(relation, a, b) => {
                let operands = [a, b];
                let inputs = inputs_of(ssa, header, operands);
                tests.extend(inputs.map(|inputs| ExitTest {
                    relation,
                    operands,
                    stays,
                    inputs,
                    is_only_exit,
                }));
            }
            _ => {}
        }
    }
    tests
}

fn inputs_of(ssa: &Ssa, header: BlockId, operands: [ValueId; 2]) -> Option<Vec<ValueId>> {
    let mut inputs = Vec::new();
    let mut pending = operands.to_vec();
    while let Some(value) = pending.pop() {
        if !ssa.cfg.is_in_loop(ssa.homes[value], header) || inputs.contains(&value) {
            continue;
        }
        match &ssa.values[value].op {
            _ if inputs.len() == MAX_VISITS => return None,
            Op::Carried { step: Some(_), .. } if ssa.homes[value] == header => {}
            op @ (Op::Binary(..) | Op::Resize { .. }) => pending.extend(op.operands()),
            _ => return None,
        }
        inputs.push(value);
    }
    sort_operands_first(ssa, &mut inputs);
    Some(inputs)
}
