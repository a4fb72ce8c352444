//! Chooses the values that a launch has to evaluate, and their order.

use super::ssa::Ssa;
use super::{Block, Op, ValueId};

/// Lists in each block the values behind addresses and branches. The rest is data.
pub(super) fn fill(ssa: &Ssa, blocks: &mut [Block]) {
    let mut pending = Vec::new();
    for block in blocks.iter() {
        pending.extend(block.entries.iter().filter_map(|edge| edge.condition));
        pending.extend(
            block
                .accesses
                .iter()
                .flat_map(|it| it.guard.into_iter().chain([it.address])),
        );
        let tests = block.heads.iter().flat_map(|it| &it.tests);
        pending.extend(tests.flat_map(|test| test.operands));
    }
    let mut needed = vec![false; ssa.values.len()];
    while let Some(value) = pending.pop() {
        if std::mem::replace(&mut needed[value], true) {
            continue;
        }
        match &ssa.values[value].op {
            Op::Carried { step: None, .. } => {}
            Op::Carried {
                first,
                step: Some(step),
                ..
            } => {
                pending.extend(step.iter().map(|term| term.value).chain([*first]));
            }
            other => pending.extend(other.operands()),
        }
    }
    let mut values: Vec<_> = (0..needed.len()).filter(|&value| needed[value]).collect();
    sort_operands_first(ssa, &mut values);
    for value in values {
        blocks[ssa.homes[value]].values.push(value);
    }
}

/// Values are numbered after their operands, except for phis, which are made on demand.
pub(super) fn sort_operands_first(ssa: &Ssa, values: &mut [ValueId]) {
    values.sort_unstable_by_key(|&value| match ssa.values[value].op {
        Op::Phi { .. } => (ssa.homes[value], 0, value),
        Op::Carried { .. } => (ssa.homes[value], 1, value),
        _ => (ssa.homes[value], 2, value),
    });
}
