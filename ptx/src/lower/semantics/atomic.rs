//! `atom` and `red`.

use super::format::Format;
use super::integer::min_or_max;
use super::memory::{access, without_hints, writable};
use super::{Access, Result, Step};
use crate::ir::{Flag, Opcode, Order, Scope, Type};
use crate::lower::llvm::{Builder, Ty, Value};

/// A read-modify-write operation. Its methods work on one lane.
pub(in crate::lower) struct Atomic<'a> {
    step: &'a Step<'a>,
    operation: Flag,
    ty: Type,
    float: Option<(Format, u32)>,
}

pub(super) fn lower<'a>(step: &'a Step<'a>) -> Result<()> {
    use Flag::{Add, And, Cas, Dec, Exch, Inc, Max, Min, Or, Xor};
    let operation = step
        .one_of(&[Add, And, Or, Xor, Inc, Dec, Min, Max, Cas, Exch])
        .ok_or("it names no operation")?;
    let ty =
        step.ty(|ty| (16..=64).contains(&ty.bits()) && (ty.is_integer() || operation == Add))?;
    let float = if ty.is_integer() {
        None
    } else {
        Some(Format::of(ty)?)
    };
    if float.is_some_and(|(format, _)| format.is_half()) && !step.flag(Flag::Noftz) {
        return Err("it needs `.noftz`".into());
    }
    let returns = step.instruction.opcode == Opcode::Atom;
    let (address, operands) = match without_hints(step).get(usize::from(returns)..) {
        Some([address, operands @ ..]) if operands.len() == 1 + usize::from(operation == Cas) => {
            (address, operands)
        }
        _ => return Err("it has the wrong number of operands".into()),
    };
    let (order, scope) = (
        step.order().unwrap_or(Order::Relaxed),
        step.scope().unwrap_or(Scope::Gpu),
    );
    let access = writable(Access {
        ordered: true,
        ..access(step, step.space(), address, ty)?
    })?;
    step.finish()?;
    let operands = operands
        .iter()
        .map(|operand| step.read(operand, ty))
        .collect::<Result<Vec<_>>>()?;

    let (releases, acquires) = match order {
        Order::Relaxed => (false, false),
        Order::Acquire => (false, true),
        Order::Release => (true, false),
        Order::AcqRel => (true, true),
        _ => return Err(format!("an atomic cannot be `.{}`", order.name())),
    };
    if releases {
        step.machine.fence(Order::Release, scope);
    }
    let old = step.machine.atomic(
        &access,
        &Atomic {
            step,
            operation,
            ty,
            float,
        },
        &operands,
    );
    if acquires {
        step.machine.fence(Order::Acquire, scope);
    }
    if returns {
        step.result(ty, old)
    } else {
        Ok(())
    }
}

impl<'a> Atomic<'a> {
    /// An arrival at an mbarrier.
    pub(super) fn arrival(step: &'a Step<'a>) -> Self {
        Self {
            step,
            operation: Flag::Arrive,
            ty: Type::B64,
            float: None,
        }
    }

    /// The value that replaces `old`. NVIDIA's f32 sums flush subnormals in global memory and keep
    /// them in shared memory, so `in_shared` matters.
    pub fn apply(&self, old: Value, operands: &[Value], in_shared: Value) -> Value {
        let (b, x) = (self.step.b, operands[0]);
        if let Some((format, count)) = self.float {
            let sum = |flush: bool| {
                let number = |held| format.decode(b, format.flush(b, held, flush));
                let pairs = self
                    .step
                    .unpack(old, count)
                    .into_iter()
                    .zip(self.step.unpack(x, count));
                let sums = pairs.map(|(x, y)| {
                    format.flush(b, format.encode(b, b.fadd(number(x), number(y))), flush)
                });
                self.step.pack(&sums.collect::<Vec<_>>())
            };
            return b.select(in_shared, sum(false), sum(format == Format::F32));
        }
        match self.operation {
            Flag::Exch => x,
            Flag::Arrive => super::mbarrier::after_arrivals(b, old, x),
            Flag::Cas => b.select(b.compare("eq", old, x), operands[1], old),
            Flag::Inc => b.select(b.compare("uge", old, x), 0, b.add(old, 1)),
            Flag::Dec => b.select(
                b.or(b.compare("eq", old, 0), b.compare("ugt", old, x)),
                x,
                b.sub(old, 1),
            ),
            Flag::Min | Flag::Max => min_or_max(b, self.ty, self.operation == Flag::Min, old, x),
            operation => b.binary(operation.name(), old, x),
        }
    }

    /// Does the operation indivisibly, with relaxed order, and returns the old value.
    pub fn perform(&self, pointer: Value, operands: &[Value], in_shared: Value) -> Value {
        let (b, x) = (self.step.b, operands[0]);
        let native = match self.operation {
            _ if self.float.is_some() => None,
            Flag::Add | Flag::And | Flag::Or | Flag::Xor => Some(self.operation.name()),
            Flag::Exch => Some("xchg"),
            _ => None,
        };
        if let Some(name) = native {
            return b.assign(
                x.shape(),
                format_args!("atomicrmw {name} {pointer}, {x} monotonic"),
            );
        }
        let (again, done) = (b.label(), b.label());
        b.jump(again);
        b.place(again);
        let old = b.load_relaxed(x.ty, pointer);
        let new = self.apply(old, operands, in_shared);
        b.branch(replace(b, pointer, b.bits(old), b.bits(new)), done, again);
        b.place(done);
        old
    }
}

/// Compare-and-swap; true if it swapped.
fn replace(b: &Builder, pointer: Value, old: Value, new: Value) -> Value {
    let pair = b.assign(
        old.shape(),
        format_args!("cmpxchg {pointer}, {old}, {new} monotonic monotonic"),
    );
    b.assign(
        Ty::Int(1).lanes(1),
        format_args!("extractvalue {{{}, i1}} {}, 1", old.shape(), pair.bare()),
    )
}
