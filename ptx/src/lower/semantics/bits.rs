//! Logic, shifts and bit fields.

use super::{Result, Step};
use crate::ir::Type::{B32, U32};
use crate::ir::{Flag, Opcode, Type};
use crate::lower::llvm::{Builder, I32, Value};

fn is_word(ty: Type) -> bool {
    ty.is_integer() && matches!(ty.bits(), 32 | 64)
}

pub(super) fn logic(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(|ty| ty == Type::Pred || ty.is_integer())?);
    let result = match &step.instruction.opcode {
        Opcode::Not => b.not(step.sources([ty])?[0]),
        Opcode::Cnot => {
            let [x] = step.sources([ty])?;
            b.unsigned(b.compare("eq", x, 0), x.ty)
        }
        Opcode::Lop3 => {
            let [x, y, z, table] = step.sources([ty; 4])?;
            let table = table.constant().ok_or("its table is not a constant")?;
            let literal = |value, set: i64| if set != 0 { value } else { b.not(value) };
            (0..8)
                .filter(|row| table >> row & 1 == 1)
                .fold(Value::int(x.ty, 0), |sum, row| {
                    b.or(
                        sum,
                        b.and(
                            b.and(literal(x, row & 4), literal(y, row & 2)),
                            literal(z, row & 1),
                        ),
                    )
                })
        }
        opcode => {
            let [x, y] = step.sources([ty; 2])?;
            b.binary(opcode.name(), x, y)
        }
    };
    step.result(ty, result)
}

/// A shift by any 32-bit amount: one of the width or more shifts every bit out.
fn clamped_shift(b: &Builder, operation: &str, value: Value, amount: Value) -> Value {
    let last = i64::from(value.ty.bits() - 1);
    let shifted = b.binary(
        operation,
        value,
        b.unsigned(b.at_most(amount, last), value.ty),
    );
    if operation == "ashr" {
        shifted
    } else {
        b.select(b.compare("ugt", amount, last), 0, shifted)
    }
}

fn right_shift(ty: Type) -> &'static str {
    if ty.is_signed() { "ashr" } else { "lshr" }
}

pub(super) fn shift(step: &Step) -> Result<()> {
    let ty = step.integer_type()?;
    let [x, amount] = step.sources([ty, U32])?;
    let operation = if step.instruction.opcode == Opcode::Shl {
        "shl"
    } else {
        right_shift(ty)
    };
    step.result(ty, clamped_shift(step.b, operation, x, amount))
}

pub(super) fn funnel_shift(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(|ty| ty == B32)?);
    let [low, high, amount] = step.sources([ty; 3])?;
    let (wrapped, beyond) = match step
        .one_of(&[Flag::L, Flag::R])
        .ok_or("it needs `.l` or `.r`")?
    {
        Flag::L => (b.intrinsic("fshl", [high, low, amount]), low),
        _ => (b.intrinsic("fshr", [high, low, amount]), high),
    };
    match step
        .one_of(&[Flag::Wrap, Flag::Clamp])
        .ok_or("it needs `.wrap` or `.clamp`")?
    {
        Flag::Wrap => step.result(ty, wrapped),
        _ => step.result(ty, b.select(b.compare("ugt", amount, 31), beyond, wrapped)),
    }
}

pub(super) fn scan(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(is_word)?);
    let [x] = step.sources([ty])?;
    let count = match step.instruction.opcode {
        Opcode::Brev => return step.result(ty, b.intrinsic("bitreverse", [x])),
        Opcode::Popc => b.intrinsic("ctpop", [x]),
        Opcode::Clz => b.leading_zeros(x),
        _ => {
            let last = i64::from(ty.bits() - 1);
            let x = if ty.is_signed() {
                b.xor(x, b.ashr(x, last))
            } else {
                x
            };
            let zeros = b.leading_zeros(x);
            let found = if step.flag(Flag::Shiftamt) {
                zeros
            } else {
                b.xor(zeros, last)
            };
            b.select(b.compare("eq", x, 0), -1, found)
        }
    };
    step.result(U32, b.unsigned(count, I32))
}

/// `length` ones, in the type of `like`.
fn low_ones(b: &Builder, like: Value, length: Value) -> Value {
    b.not(clamped_shift(b, "shl", Value::int(like.ty, -1), length))
}

pub(super) fn mask(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(|ty| ty == B32)?);
    let mode = step
        .one_of(&[Flag::Wrap, Flag::Clamp])
        .ok_or("it needs `.wrap` or `.clamp`")?;
    let [start, length] = step
        .sources([ty; 2])?
        .map(|x| if mode == Flag::Wrap { b.and(x, 31) } else { x });
    step.result(
        ty,
        clamped_shift(b, "shl", low_ones(b, start, length), start),
    )
}

pub(super) fn extract(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(is_word)?);
    let [x, start, length] = step.sources([ty, U32, U32])?;
    let (start, length) = (b.and(start, 0xff), b.and(length, 0xff));
    let mask = low_ones(b, x, length);
    let field = b.and(clamped_shift(b, right_shift(ty), x, start), mask);
    if !ty.is_signed() {
        return step.result(ty, field);
    }
    let sign = b.and(
        clamped_shift(b, "ashr", x, b.sub(b.add(start, length), 1)),
        1,
    );
    let negative = b.and(b.compare("ne", sign, 0), b.compare("ne", length, 0));
    step.result(ty, b.select(negative, b.or(field, b.not(mask)), field))
}

pub(super) fn insert(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(is_word)?);
    let [field, x, start, length] = step.sources([ty, ty, U32, U32])?;
    let to_start = |value| clamped_shift(b, "shl", value, b.and(start, 0xff));
    let mask = to_start(low_ones(b, x, b.and(length, 0xff)));
    step.result(
        ty,
        b.or(b.and(x, b.not(mask)), b.and(to_start(field), mask)),
    )
}

pub(super) fn permute_bytes(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(|ty| ty == B32)?);
    let [low, high, selectors] = step.sources([ty; 3])?;
    let result = (0..4).fold(Value::int(I32, 0), |result, position: i64| {
        let selector = b.lshr(selectors, 4 * position);
        let has = |bit: i64| b.compare("ne", b.and(selector, bit), 0);
        let byte = b.lshr(b.select(has(4), high, low), b.shl(b.and(selector, 3), 3));
        let byte = b.select(has(8), b.ashr(b.shl(byte, 24), 31), byte);
        b.or(result, b.shl(b.and(byte, 0xff), 8 * position))
    });
    step.result(ty, result)
}
