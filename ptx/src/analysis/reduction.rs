//! Atomic operations whose order does not matter, so that they can be made on private copies.

use crate::ir::{Flag, Instruction, Operand, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ReductionOp {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
}

/// An operation on elements of 4 or 8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reduction {
    pub op: ReductionOp,
    /// One that `red` takes with `op`. Integer sums are unsigned, and bitwise operations untyped.
    pub ty: Type,
}

impl Reduction {
    /// What an `atom` or `red` does, if its result is not used.
    pub(super) fn of(instruction: &Instruction) -> Option<Self> {
        use ReductionOp::*;
        let ty = instruction.ty()?;
        // These wrap at their operand, so only with the largest are they sums.
        let counts = (instruction.has(Flag::Inc) || instruction.has(Flag::Dec))
            && matches!(instruction.sources(), [_, Operand::Int(-1 | 0xffff_ffff)]);
        let ops = [
            (Flag::Add, Add),
            (Flag::Min, Min),
            (Flag::Max, Max),
            (Flag::And, And),
            (Flag::Or, Or),
            (Flag::Xor, Xor),
        ];
        let named = ops.into_iter().find(|(flag, _)| instruction.has(*flag));
        let op = named.map(|(_, op)| op).or(counts.then_some(Add))?;
        let ty = match (op, ty) {
            (Add, Type::U32 | Type::S32) => Type::U32,
            (Add, Type::U64 | Type::F32 | Type::F64) if !counts => ty,
            (Min | Max, Type::U32 | Type::S32 | Type::U64 | Type::S64) => ty,
            (And | Or | Xor, Type::B32 | Type::B64) => ty,
            _ => return None,
        };
        Some(Self { op, ty })
    }

    /// The size of an element.
    pub fn bytes(&self) -> u32 {
        self.ty.bytes()
    }

    /// The bits of the element that changes no other. For a sum of floats that is -0.0.
    pub fn identity(&self) -> u64 {
        let ones = u64::MAX >> (64 - self.ty.bits());
        let sign = ones ^ ones >> 1;
        match self.op {
            ReductionOp::Add if self.ty.is_float() => sign,
            ReductionOp::Min if self.ty.is_signed() => ones >> 1,
            ReductionOp::Max if self.ty.is_signed() => sign,
            ReductionOp::Min | ReductionOp::And => ones,
            ReductionOp::Add | ReductionOp::Max | ReductionOp::Or | ReductionOp::Xor => 0,
        }
    }

    /// The instruction that folds one element into another, such as `red.global.add.f32`.
    pub fn instruction(&self) -> String {
        let op = match self.op {
            ReductionOp::Add => "add",
            ReductionOp::Min => "min",
            ReductionOp::Max => "max",
            ReductionOp::And => "and",
            ReductionOp::Or => "or",
            ReductionOp::Xor => "xor",
        };
        format!("red.global.{op}.{}", self.ty.name())
    }
}
