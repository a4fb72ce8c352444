//! Induction variables, and the comparisons that end loops.

use rustc_hash::FxHashMap;

use super::schedule::sort_operands_first;
use super::ssa::Ssa;
use super::{Binary, Block, BlockId, ExitTest, Loop, Op, Recurrence, StepTerm, ValueId};

/// Bounds the walk over one expression, which may share operands exponentially often.
const MAX_VISITS: usize = 256;

/// Finds how each carried value changes. Steps come first, since delayed values are made of those.
pub(super) fn find_recurrences(ssa: &mut Ssa) {
    for find in [step_of, delay_of, shrinkage_of] {
        for carried in 0..ssa.values.len() {
            if let Op::Carried {
                next,
                recurrence: Recurrence::Unknown,
                ..
            } = &ssa.values[carried].op
                && let Some(found) = find(ssa, carried, next)
                && let Op::Carried { recurrence, .. } = &mut ssa.values[carried].op
            {
                *recurrence = found;
            }
        }
    }
}

fn step_of(ssa: &Ssa, carried: ValueId, next: &[ValueId]) -> Option<Recurrence> {
    let mut visits = MAX_VISITS;
    common_step(ssa, carried, next, &mut visits).map(Recurrence::Step)
}

fn delay_of(ssa: &Ssa, carried: ValueId, next: &[ValueId]) -> Option<Recurrence> {
    inputs_of(ssa, ssa.homes[carried], next)
        .filter(|_| next.len() == 1)
        .map(Recurrence::Delayed)
}

fn shrinkage_of(ssa: &Ssa, carried: ValueId, next: &[ValueId]) -> Option<Recurrence> {
    let shrinks = |&value: &ValueId| matches!(ssa.values[value].op, Op::Binary(Binary::Shr { .. }, from, _) if from == carried);
    next.iter().all(shrinks).then_some(Recurrence::Shrinking)
}

fn common_step(
    ssa: &Ssa,
    carried: ValueId,
    values: &[ValueId],
    visits: &mut usize,
) -> Option<Vec<StepTerm>> {
    let mut steps = values
        .iter()
        .map(|&value| step_to(ssa, carried, value, visits));
    let first = steps.next()??;
    steps
        .all(|other| other.as_ref() == Some(&first))
        .then_some(first)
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
        // Extending and cutting back change no bit that the step depends on.
        Op::Resize { value: from, .. } if ssa.values[value].bits >= ssa.values[carried].bits => {
            return step_to(ssa, carried, from, visits);
        }
        Op::Phi { ref values, .. } => return common_step(ssa, carried, values, visits),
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
                let inputs = inputs_of(ssa, header, &operands);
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

/// See [`ExitTest::inputs`]. `None` if the operands depend on anything else.
fn inputs_of(ssa: &Ssa, header: BlockId, operands: &[ValueId]) -> Option<Vec<ValueId>> {
    let mut inputs = Vec::new();
    let mut pending = operands.to_vec();
    while let Some(value) = pending.pop() {
        if !ssa.cfg.is_in_loop(ssa.homes[value], header) || inputs.contains(&value) {
            continue;
        }
        match &ssa.values[value].op {
            _ if inputs.len() == MAX_VISITS => return None,
            Op::Carried {
                recurrence: Recurrence::Step(_),
                ..
            } if ssa.homes[value] == header => {}
            op @ (Op::Binary(..) | Op::Resize { .. }) => pending.extend(op.operands()),
            _ => return None,
        }
        inputs.push(value);
    }
    sort_operands_first(ssa, &mut inputs);
    Some(inputs)
}
