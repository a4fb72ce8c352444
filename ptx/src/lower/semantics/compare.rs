//! Comparison and selection.

use super::format::Format;
use super::{Result, Step};
use crate::ir::{Compare, Flag, Opcode, Type};
use crate::lower::llvm::{F32, I1, Ty, Value};

fn predicate(compare: Compare, ty: Type) -> Option<&'static str> {
    use Compare::*;
    let by_type = |float, signed, unsigned| match ty {
        _ if ty.is_float() => Some(float),
        _ if ty.is_signed() => Some(signed),
        _ => Some(unsigned),
    };
    let float_only = |name| ty.is_float().then_some(name);
    let unsigned_only = |name| (ty.is_integer() && !ty.is_signed()).then_some(name);
    match compare {
        Eq => by_type("oeq", "eq", "eq"),
        Ne => by_type("one", "ne", "ne"),
        Lt => by_type("olt", "slt", "ult"),
        Le => by_type("ole", "sle", "ule"),
        Gt => by_type("ogt", "sgt", "ugt"),
        Ge => by_type("oge", "sge", "uge"),
        Lo => unsigned_only("ult"),
        Ls => unsigned_only("ule"),
        Hi => unsigned_only("ugt"),
        Hs => unsigned_only("uge"),
        Equ => float_only("ueq"),
        Neu => float_only("une"),
        Ltu => float_only("ult"),
        Leu => float_only("ule"),
        Gtu => float_only("ugt"),
        Geu => float_only("uge"),
        Num => float_only("ord"),
        Nan => float_only("uno"),
    }
}

/// The two truths that `setp` can write, each combined with the optional predicate operand: one for
/// each half of a pair, or else the comparison and its negation. Also whether `ty` is a pair.
fn truths(step: &Step, ty: Type) -> Result<([Value; 2], bool)> {
    let b = step.b;
    let name = step.compare().and_then(|compare| predicate(compare, ty));
    let name = name.ok_or("its comparison does not suit its type")?;
    let (x, y, combine) = match step.one_of(&[Flag::And, Flag::Or, Flag::Xor]) {
        Some(operation) => step
            .sources([ty, ty, Type::Pred])
            .map(|[x, y, z]| (x, y, Some((operation, z))))?,
        None => step.sources([ty; 2]).map(|[x, y]| (x, y, None))?,
    };
    let results: Vec<Value> = if ty.is_float() {
        let ((format, count), flush) = (Format::of(ty)?, step.flag(Flag::Ftz));
        let number = |held| format.decode(b, format.flush(b, held, flush));
        let pairs = step.unpack(x, count).into_iter().zip(step.unpack(y, count));
        pairs
            .map(|(x, y)| b.compare(name, number(x), number(y)))
            .collect()
    } else {
        vec![b.compare(name, x, y)]
    };
    let second = results.get(1).copied().unwrap_or_else(|| b.not(results[0]));
    let combined =
        |truth| combine.map_or(truth, |(operation, z)| b.binary(operation.name(), truth, z));
    Ok(([results[0], second].map(combined), results.len() == 2))
}

pub(super) fn setp(step: &Step) -> Result<()> {
    let ([first, second], _) = truths(step, step.ty(|ty| ty != Type::Pred)?)?;
    step.result_and_predicate(Type::Pred, first, second)
}

pub(super) fn set(step: &Step) -> Result<()> {
    let ty = step.ty(|ty| matches!(ty.bits(), 16 | 32))?;
    let (truths, pair) = truths(step, step.ty(|ty| ty != Type::Pred)?)?;
    let count = 1 + usize::from(pair);
    let yes = match (ty, pair) {
        (Type::F16, false) | (Type::F16x2, true) => 0x3c00,
        (Type::Bf16, false) | (Type::Bf16x2, true) => 0x3f80,
        (Type::F32, false) => 0x3f80_0000,
        (Type::U16 | Type::S16, false) | (Type::U32 | Type::S32, _) => -1,
        _ => return Err("its two types do not go together".into()),
    };
    let no = Value::int(Ty::Int(ty.bits() / count as u32), 0);
    step.result(
        ty,
        step.pack(&truths.map(|truth| step.b.select(truth, yes, no))[..count]),
    )
}

pub(super) fn select(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(|ty| ty != Type::Pred)?);
    let by = match step.instruction.opcode {
        Opcode::Selp => Type::Pred,
        _ => step.ty(|ty| matches!(ty, Type::S32 | Type::F32))?,
    };
    let [x, y, z] = step.sources([ty, ty, by])?;
    let first = match z.ty {
        I1 => z,
        F32 => b.compare("oge", Format::F32.flush(b, z, step.flag(Flag::Ftz)), 0.0),
        _ => b.compare("sge", z, 0),
    };
    step.result(ty, b.select(first, x, y))
}

pub(super) fn classify(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(|ty| matches!(ty, Type::F32 | Type::F64))?);
    let size = b.intrinsic("fabs", step.sources([ty])?);
    let least_normal = if ty == Type::F32 {
        f32::MIN_POSITIVE.into()
    } else {
        f64::MIN_POSITIVE
    };
    let finite = b.compare("olt", size, f64::INFINITY);
    let subnormal = b.and(
        b.compare("ogt", size, 0.0),
        b.compare("olt", size, least_normal),
    );
    let classes = [
        "finite",
        "infinite",
        "number",
        "notanumber",
        "normal",
        "subnormal",
    ];
    let truth = match step.word(&classes).ok_or("it names no class")? {
        "finite" => finite,
        "infinite" => b.compare("oeq", size, f64::INFINITY),
        "number" => b.not(b.is_nan(size)),
        "notanumber" => b.is_nan(size),
        // PTX counts zero as normal.
        "normal" => b.and(finite, b.not(subnormal)),
        _ => subnormal,
    };
    step.result(Type::Pred, truth)
}
