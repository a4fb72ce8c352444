//! Guesses how much each register grows from one lane to the next along `%tid.x`.
//!
//! The guess only chooses which fast path an access gets. The kernel checks it at run time, so a
//! wrong one costs speed and nothing else, and this pass can ignore overflow and the block's shape.

use crate::ir::{Axis, Base, Instruction, Opcode, Operand, Special};
use crate::lower::flatten::{Graph, writes};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stride {
    /// No definition has been seen yet.
    Unset,
    Of(i64),
    Irregular,
}

pub(super) fn guess(graph: &Graph) -> Vec<Stride> {
    let mut strides = vec![Stride::Unset; graph.registers.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for instruction in graph.blocks.iter().flat_map(|block| &block.instructions) {
            let new = of_result(&strides, instruction).map_or(Stride::Irregular, Stride::Of);
            for register in writes(instruction) {
                let merged = match (strides[register], new) {
                    // A loop's counter may start at zero in one place and at `%tid.x` in another.
                    (Stride::Unset | Stride::Of(0), new) | (new, Stride::Of(0)) => new,
                    (old, new) if old == new => old,
                    _ => Stride::Irregular,
                };
                changed |= std::mem::replace(&mut strides[register], merged) != merged;
            }
        }
    }
    strides
}

fn of_operand(strides: &[Stride], operand: &Operand) -> Option<i64> {
    let register = match operand {
        Operand::Special(Special::Tid(Axis::X) | Special::LaneId) => return Some(1),
        Operand::Register(register) | Operand::Not(register) => register,
        Operand::Address(address) => match &address.base {
            Base::Register(register) => register,
            _ => return Some(0),
        },
        Operand::Vector(items) => {
            return items
                .iter()
                .all(|item| of_operand(strides, item) == Some(0))
                .then_some(0);
        }
        _ => return Some(0),
    };
    match strides[register.index()] {
        Stride::Unset => Some(0),
        Stride::Of(stride) => Some(stride),
        Stride::Irregular => None,
    }
}

fn of_result(strides: &[Stride], instruction: &Instruction) -> Option<i64> {
    use Opcode::*;
    let of = |operand| of_operand(strides, operand);
    let product = |x, y| match (x, y) {
        (other, &Operand::Int(factor)) | (&Operand::Int(factor), other) => {
            of(other)?.checked_mul(factor)
        }
        _ => (of(x)? == 0 && of(y)? == 0).then_some(0),
    };
    match (&instruction.opcode, instruction.sources()) {
        (Atom | Call, _) => None,
        (Mov | Cvt | Cvta, [x]) => of(x),
        (Add | Or, [x, y]) => of(x)?.checked_add(of(y)?),
        (Sub, [x, y]) => of(x)?.checked_sub(of(y)?),
        (Neg | Not, [x]) => of(x)?.checked_neg(),
        (Mul | Mul24, [x, y]) => product(x, y),
        (Mad | Mad24, [x, y, z]) => product(x, y)?.checked_add(of(z)?),
        (Shl, [x, Operand::Int(bits @ 0..32)]) => of(x)?.checked_mul(1 << bits),
        // Splitting an index into a row and a column: the row is mostly the same, the column runs on.
        (Shr | Div, [x, _]) => of(x).map(|_| 0),
        (And, [x, Operand::Int(mask)]) => {
            of(x).map(|stride| if stride & mask == 0 { 0 } else { stride })
        }
        (And | Rem | Min | Max, [x, y]) => Some(of(x)?.max(of(y)?)),
        (Selp, [x, y, _]) => Some(of(x)?.max(of(y)?)),
        (_, sources) => sources
            .iter()
            .all(|source| of(source) == Some(0))
            .then_some(0),
    }
}
