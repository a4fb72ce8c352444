//! The floating-point formats, and how their bits are held.

use super::Result;
use crate::ir::Type;
use crate::lower::llvm::{Builder, F16, F32, I16, I32, Value};

/// The 16-bit formats are held as integers and computed in `f32`. That has more than twice their
/// precision, so rounding a sum or product twice gives the same as rounding it once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    F16,
    Bf16,
    F32,
    F64,
}

impl Format {
    /// The format of a type, and how many numbers the type packs.
    pub fn of(ty: Type) -> Result<(Self, u32)> {
        Ok(match ty {
            Type::F16 => (Self::F16, 1),
            Type::F16x2 => (Self::F16, 2),
            Type::Bf16 => (Self::Bf16, 1),
            Type::Bf16x2 => (Self::Bf16, 2),
            Type::F32 => (Self::F32, 1),
            Type::F64 => (Self::F64, 1),
            _ => return Err(format!("`.{}` is not supported there", ty.name())),
        })
    }

    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    pub fn sign_bit(self) -> i64 {
        match self {
            Self::F16 | Self::Bf16 => 1 << 15,
            Self::F32 => 1 << 31,
            Self::F64 => i64::MIN,
        }
    }

    pub fn exponent_bits(self) -> i64 {
        match self {
            Self::F16 => 0x7c00,
            Self::Bf16 => 0x7f80,
            Self::F32 => 0x7f80_0000,
            Self::F64 => 0x7ff << 52,
        }
    }

    /// If `enabled`, turns a held subnormal into a zero of the same sign.
    pub fn flush(self, b: &Builder, held: Value, enabled: bool) -> Value {
        if !enabled {
            return held;
        }
        let bits = b.bits(held);
        let tiny = b.compare("eq", b.and(bits, self.exponent_bits()), 0);
        b.bitcast(b.select(tiny, b.and(bits, self.sign_bit()), bits), held.ty)
    }

    /// A held value as an `f32` or `f64`, exactly.
    pub fn decode(self, b: &Builder, held: Value) -> Value {
        match self {
            Self::F16 => b.convert("fpext", b.bitcast(held, F16), F32),
            Self::Bf16 => b.bitcast(b.shl(b.unsigned(held, I32), 16), F32),
            Self::F32 | Self::F64 => held,
        }
    }

    /// The inverse of [`Self::decode`], rounding to nearest even.
    pub fn encode(self, b: &Builder, value: Value) -> Value {
        let held = match self {
            Self::F16 => b.bits(b.convert("fptrunc", value, F16)),
            Self::Bf16 => {
                let bits = b.bits(value);
                let half_way = b.add(b.and(b.lshr(bits, 16), 1), 0x7fff);
                b.unsigned(b.lshr(b.add(bits, half_way), 16), I16)
            }
            Self::F32 | Self::F64 => return value,
        };
        b.select(b.is_nan(value), 0x7fff, held)
    }
}

/// `.sat`: clamps to [0, 1], and turns NaN into 0.
pub(super) fn saturate(b: &Builder, value: Value) -> Value {
    let capped = b.select(b.compare("ogt", value, 1.0), 1.0, value);
    b.select(b.compare("ule", value, 0.0), 0.0, capped)
}

/// `.relu`: clamps below at 0, and keeps NaN.
pub(super) fn rectify(b: &Builder, value: Value) -> Value {
    b.select(b.compare("ole", value, 0.0), 0.0, value)
}
