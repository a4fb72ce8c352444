//! Floating-point arithmetic.

use super::format::{Format, rectify, saturate};
use super::rounding::Inexact;
use super::{Result, Step};
use crate::ir::{Flag, Opcode, Rounding, Type};
use crate::lower::llvm::{Builder, F64, Inlining, Value};

/// Applies `operation` to the numbers in `count` sources, both halves of a pair included, with
/// `.ftz` on the way in and out.
pub(super) fn elementwise(
    step: &Step,
    ty: Type,
    count: usize,
    operation: impl Fn(&[Value]) -> Value,
) -> Result<()> {
    let (b, (format, packed)) = (step.b, Format::of(ty)?);
    let flush = step.flag(Flag::Ftz);
    let sources = match count {
        1 => step.sources([ty; 1])?.to_vec(),
        2 => step.sources([ty; 2])?.to_vec(),
        _ => step.sources([ty; 3])?.to_vec(),
    };
    let sources: Vec<_> = sources
        .into_iter()
        .map(|source| step.unpack(source, packed))
        .collect();
    let results = (0..packed as usize).map(|part| {
        let numbers = sources
            .iter()
            .map(|parts| format.decode(b, format.flush(b, parts[part], flush)));
        format.flush(
            b,
            format.encode(b, operation(&numbers.collect::<Vec<_>>())),
            flush,
        )
    });
    step.result(ty, step.pack(&results.collect::<Vec<_>>()))
}

/// The mode of an instruction that rounds to a float; to nearest if it names none.
pub(super) fn float_rounding(mode: Option<Rounding>) -> Result<Rounding> {
    match mode.unwrap_or(Rounding::Rn) {
        mode @ (Rounding::Rn | Rounding::Rz | Rounding::Rm | Rounding::Rp) => Ok(mode),
        mode => Err(format!("`.{}` is not supported there", mode.name())),
    }
}

pub(super) fn arithmetic(step: &Step) -> Result<()> {
    let (b, opcode) = (step.b, &step.instruction.opcode);
    let divides = matches!(opcode, Opcode::Div | Opcode::Rcp | Opcode::Sqrt);
    let ty = step.ty(|ty| !divides || matches!(ty, Type::F32 | Type::F64))?;
    let (format, _) = Format::of(ty)?;
    let mode = float_rounding(step.rounding())?;
    if format.is_half() && mode != Rounding::Rn {
        return Err("half precision rounds only to nearest".into());
    }
    // The correctly rounded result is within the bounds of `.approx` and `.full`.
    let approximate = divides && step.one_of(&[Flag::Approx, Flag::Full]) == Some(Flag::Approx);
    let (saturates, rectifies) = (step.flag(Flag::Sat), step.flag(Flag::Relu));
    let count = match opcode {
        Opcode::Rcp | Opcode::Sqrt => 1,
        Opcode::Fma | Opcode::Mad => 3,
        _ => 2,
    };
    elementwise(step, ty, count, |v| {
        let result = match (opcode, mode) {
            (Opcode::Div, _) if approximate => {
                // Specified as a product with the reciprocal, which underflows to zero.
                let huge = b.compare("ogt", b.intrinsic("fabs", [v[1]]), 2f64.powi(126));
                let zero = b.intrinsic("copysign", [b.float(v[1].ty, 0.0), v[1]]);
                b.select(huge, b.fmul(v[0], zero), b.fdiv(v[0], v[1]))
            }
            (Opcode::Rcp, _) if approximate && ty == Type::F64 => {
                upper_word(b, v[0], |x| reciprocal(b, x))
            }
            (Opcode::Fma | Opcode::Mad, _) if format.is_half() => {
                Inexact::fused(b, v[0], v[1], v[2]).round_to_odd(b)
            }
            (_, Rounding::Rn) => to_nearest(b, opcode, v),
            // Checking an f64 product takes quadruple precision, which is long code in software.
            _ if ty == Type::F64 && !matches!(opcode, Opcode::Add | Opcode::Sub) => {
                let shape = F64.lanes(v.iter().map(|x| x.lanes).max().unwrap_or(1));
                let name = format!("{}.{}", opcode.name(), mode.name());
                b.function(&name, Inlining::Never, shape, v, |v| {
                    directed(b, opcode, mode, v)
                })
            }
            _ => directed(b, opcode, mode, v),
        };
        let result = if saturates {
            saturate(b, result)
        } else {
            result
        };
        if rectifies {
            rectify(b, result)
        } else {
            result
        }
    })
}

pub(super) fn reciprocal(b: &Builder, x: Value) -> Value {
    b.fdiv(b.float(x.ty, 1.0), x)
}

/// The `.approx.ftz.f64` instructions read and write only the upper 32 bits.
pub(super) fn upper_word(b: &Builder, x: Value, operation: impl Fn(Value) -> Value) -> Value {
    let chop = |x| b.bitcast(b.and(b.bits(x), -1 << 32), F64);
    let result = operation(b.select(b.is_nan(x), x, chop(x)));
    let nan = b.bitcast(Value::int(F64.int(), 0x7fff_ffff << 32), F64);
    b.select(b.is_nan(result), nan, chop(result))
}

fn to_nearest(b: &Builder, opcode: &Opcode, v: &[Value]) -> Value {
    match opcode {
        Opcode::Add => b.fadd(v[0], v[1]),
        Opcode::Sub => b.fsub(v[0], v[1]),
        Opcode::Mul => b.fmul(v[0], v[1]),
        Opcode::Div => b.fdiv(v[0], v[1]),
        Opcode::Rcp => reciprocal(b, v[0]),
        Opcode::Sqrt => b.intrinsic("sqrt", [v[0]]),
        _ => b.intrinsic("fma", [v[0], v[1], v[2]]),
    }
}

fn directed(b: &Builder, opcode: &Opcode, mode: Rounding, v: &[Value]) -> Value {
    // A sum that cancels is -0 when rounding down. Rounding its negation up gives just that.
    let down = mode == Rounding::Rm;
    let sign = |x| if down { b.fneg(x) } else { x };
    let sum = |inexact: Inexact| sign(inexact.round(b, if down { Rounding::Rp } else { mode }));
    match opcode {
        Opcode::Add => sum(Inexact::sum(b, sign(v[0]), sign(v[1]))),
        Opcode::Sub => sum(Inexact::sum(b, sign(v[0]), sign(b.fneg(v[1])))),
        Opcode::Mul => Inexact::product(b, v[0], v[1]).round(b, mode),
        Opcode::Div => Inexact::quotient(b, v[0], v[1]).round(b, mode),
        Opcode::Rcp => Inexact::quotient(b, b.float(v[0].ty, 1.0), v[0]).round(b, mode),
        Opcode::Sqrt => Inexact::root(b, v[0]).round(b, mode),
        _ => sum(Inexact::fused(b, sign(v[0]), v[1], sign(v[2]))),
    }
}

/// `min` and `max`: a NaN loses to a number unless `.NaN` is given, and -0 is less than +0.
pub(super) fn extreme(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(Type::is_float)?);
    let keeps_nan = step.flag(Flag::NaN);
    let (wins, tie) = if step.instruction.opcode == Opcode::Min {
        ("olt", "or")
    } else {
        ("ogt", "and")
    };
    elementwise(step, ty, 2, |v| {
        let (x, y) = (v[0], v[1]);
        let tied = b.bitcast(b.binary(tie, b.bits(x), b.bits(y)), x.ty);
        let better = b.select(
            b.compare("oeq", x, y),
            tied,
            b.select(b.compare(wins, x, y), x, y),
        );
        b.select(b.is_nan(if keeps_nan { x } else { y }), x, better)
    })
}

pub(super) fn sign(step: &Step) -> Result<()> {
    let (b, ty) = (step.b, step.ty(Type::is_float)?);
    match step.instruction.opcode {
        Opcode::Abs => elementwise(step, ty, 1, |v| b.intrinsic("fabs", [v[0]])),
        Opcode::Neg => elementwise(step, ty, 1, |v| b.fneg(v[0])),
        // PTX takes the sign from its first operand, and C from its second.
        _ => elementwise(step, ty, 2, |v| b.intrinsic("copysign", [v[1], v[0]])),
    }
}
