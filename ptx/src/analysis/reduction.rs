//! Atomic operations whose order does not matter, so that they can be made on private copies.

use crate::ir::Type;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub op: ReductionOp,
    /// One that `red` takes with `op`. Integer sums are unsigned, and bitwise operations untyped.
    pub ty: Type,
}

impl Reduction {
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
