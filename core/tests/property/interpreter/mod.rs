//! Runs PTX, a thread after another. It shares nothing with the runtime but the parser.
//!
//! It knows the instructions of generated kernels and of the runtime's own, and panics on others.

mod compile;

use std::ops::Range;

use troika_core::LaunchShape;
use troika_ptx::ir::{Compare, Flag, Type};

pub type Fault = String;

/// Global memory, as a kernel sees it. Accesses are aligned, and at most 16 bytes long.
pub trait Bus {
    fn start_thread(&mut self) {}

    fn load(&mut self, address: u64, into: &mut [u8]) -> Result<(), Fault>;

    fn store(&mut self, address: u64, from: &[u8]) -> Result<(), Fault>;

    /// Gives the old value.
    fn atomic(&mut self, address: u64, atomic: Atomic, operand: u64) -> Result<u64, Fault>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    pub operation: Flag,
    pub ty: Type,
    pub is_used: bool,
}

impl Atomic {
    pub fn apply(self, old: u64, operand: u64) -> u64 {
        let width = Width::of(self.ty);
        let (a, b) = (width.extend(old), width.extend(operand));
        match (self.operation, self.ty) {
            (Flag::Add, Type::F32) => {
                let sum = f32::from_bits(a as u32) + f32::from_bits(b as u32);
                sum.to_bits().into()
            }
            (Flag::Add, Type::F64) => (f64::from_bits(a) + f64::from_bits(b)).to_bits(),
            (Flag::Add, _) => a.wrapping_add(b),
            (Flag::Min, _) => [a, b][usize::from(width.is_less(b, a))],
            (Flag::Max, _) => [a, b][usize::from(width.is_less(a, b))],
            (Flag::And, _) => a & b,
            (Flag::Or, _) => a | b,
            (Flag::Xor, _) => a ^ b,
            (Flag::Exch, _) => b,
            (Flag::Inc, _) if a >= b => 0,
            (Flag::Inc, _) => a + 1,
            _ => panic!("the interpreter lacks {self:?}"),
        }
    }
}

/// How a register's low bits are read.
#[derive(Clone, Copy)]
struct Width {
    bits: u32,
    is_signed: bool,
}

impl Width {
    fn of(ty: Type) -> Self {
        assert!(ty.bits() <= 64, "the interpreter lacks {ty:?}");
        Self {
            bits: ty.bits(),
            is_signed: ty.is_signed(),
        }
    }

    fn extend(self, raw: u64) -> u64 {
        let unused = 64 - self.bits;
        match self.is_signed {
            true => ((raw << unused) as i64 >> unused) as u64,
            false => raw << unused >> unused,
        }
    }

    /// The number that an extended value stands for.
    fn number(self, value: u64) -> i128 {
        match self.is_signed {
            true => (value as i64).into(),
            false => value.into(),
        }
    }

    fn is_less(self, a: u64, b: u64) -> bool {
        self.number(a) < self.number(b)
    }
}

#[derive(Clone, Copy)]
enum Action {
    /// Reads its source in the operation's width, and writes it in this one.
    Convert(Width),
    ToFloat,
    Add,
    Subtract,
    /// With a third operand of zero, `mul`.
    MultiplyAdd,
    MultiplyHigh,
    Divide,
    Remainder,
    Min,
    Max,
    Abs,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Select,
    Compare(Compare),
    Jump(usize),
    Parameter(usize),
    /// The number of elements, and the offset from the address.
    Load(usize, i64),
    Store(usize, i64),
    Atomic(Atomic, i64),
}

/// Every operand is a slot of one array, which holds constants and special registers too.
struct Operation {
    action: Action,
    width: Width,
    /// A slot, and the value of its low bit that lets the operation run.
    guard: (usize, u64),
    /// The result and the sources; for a load or store, the address and the elements.
    slots: [usize; 5],
}

/// The first slots, of three axes each.
const TID: usize = 0;
const NTID: usize = 3;
const CTAID: usize = 6;
const NCTAID: usize = 9;

/// A kernel with its calls spliced in.
pub struct Code {
    pub name: String,
    pub params: Vec<Range<usize>>,
    operations: Vec<Operation>,
    slots: Vec<u64>,
}

impl Code {
    /// Runs a grid, and gives the number of instructions that it took, which is at most `fuel`.
    pub fn run(
        &self,
        shape: LaunchShape,
        params: &[u8],
        bus: &mut impl Bus,
        fuel: u64,
    ) -> Result<u64, Fault> {
        let (mut slots, mut left) = (self.slots.clone(), fuel);
        let set = |slots: &mut [u64], first: usize, values: [u32; 3]| {
            slots[first..first + 3].copy_from_slice(&values.map(u64::from));
        };
        set(&mut slots, NTID, shape.block);
        set(&mut slots, NCTAID, shape.grid);
        for block in points(shape.grid) {
            set(&mut slots, CTAID, block);
            for thread in points(shape.block) {
                set(&mut slots, TID, thread);
                bus.start_thread();
                self.run_thread(&mut slots, params, bus, &mut left)
                    .map_err(|fault| format!("block {block:?}, thread {thread:?}: {fault}"))?;
            }
        }
        Ok(fuel - left)
    }

    fn run_thread(
        &self,
        slots: &mut [u64],
        params: &[u8],
        bus: &mut impl Bus,
        fuel: &mut u64,
    ) -> Result<(), Fault> {
        let mut next = 0;
        while let Some(operation) = self.operations.get(next) {
            next += 1;
            *fuel = fuel.checked_sub(1).ok_or("it does not end")?;
            if slots[operation.guard.0] & 1 != operation.guard.1 {
                continue;
            }
            let (width, [first, a, b, c, _]) = (operation.width, operation.slots);
            let (raw_b, c) = (slots[b], slots[c]);
            let (a, b) = (width.extend(slots[a]), width.extend(raw_b));
            let (bytes, shift) = (width.bits as usize / 8, raw_b as u32);
            let divisor = || (b != 0).then(|| width.number(b)).ok_or("division by zero");
            slots[first] = match operation.action {
                Action::Convert(to) => to.extend(a),
                Action::ToFloat => (width.number(a) as f32).to_bits().into(),
                Action::Add => a.wrapping_add(b),
                Action::Subtract => a.wrapping_sub(b),
                Action::MultiplyAdd => a.wrapping_mul(b).wrapping_add(c),
                Action::MultiplyHigh => {
                    (width.number(a).wrapping_mul(width.number(b)) >> width.bits) as u64
                }
                Action::Divide => (width.number(a) / divisor()?) as u64,
                Action::Remainder => (width.number(a) % divisor()?) as u64,
                Action::Min => [a, b][usize::from(width.is_less(b, a))],
                Action::Max => [a, b][usize::from(width.is_less(a, b))],
                Action::Abs => (a as i64).unsigned_abs(),
                Action::And => a & b,
                Action::Or => a | b,
                Action::Xor => a ^ b,
                Action::ShiftLeft => a.checked_shl(shift).unwrap_or(0),
                Action::ShiftRight => (width.number(a) >> shift.min(64)) as u64,
                Action::Select => [b, a][c as usize & 1],
                Action::Compare(compare) => holds(compare, width, a, b).into(),
                Action::Parameter(at) => width.extend(number(&params[at..at + bytes])),
                Action::Jump(target) => {
                    next = target;
                    continue;
                }
                Action::Load(count, offset) => {
                    let data = &mut [0; 16][..count * bytes];
                    bus.load(aligned(slots[first], offset, data.len())?, data)?;
                    for (element, &slot) in data.chunks(bytes).zip(&operation.slots[1..]) {
                        slots[slot] = width.extend(number(element));
                    }
                    continue;
                }
                Action::Store(count, offset) => {
                    let data = &mut [0; 16][..count * bytes];
                    for (element, &slot) in data.chunks_mut(bytes).zip(&operation.slots[1..]) {
                        element.copy_from_slice(&slots[slot].to_le_bytes()[..bytes]);
                    }
                    bus.store(aligned(slots[first], offset, data.len())?, data)?;
                    continue;
                }
                Action::Atomic(atomic, offset) => {
                    bus.atomic(aligned(c, offset, bytes)?, atomic, a)?
                }
            };
        }
        Ok(())
    }
}

fn holds(compare: Compare, width: Width, a: u64, b: u64) -> bool {
    match compare {
        Compare::Eq => a == b,
        Compare::Ne => a != b,
        Compare::Lt | Compare::Lo => width.is_less(a, b),
        Compare::Le | Compare::Ls => !width.is_less(b, a),
        Compare::Gt | Compare::Hi => width.is_less(b, a),
        Compare::Ge | Compare::Hs => !width.is_less(a, b),
        _ => panic!("the interpreter lacks {compare:?}"),
    }
}

fn aligned(base: u64, offset: i64, bytes: usize) -> Result<u64, Fault> {
    let address = base.wrapping_add_signed(offset);
    match address & (bytes as u64 - 1) {
        0 => Ok(address),
        _ => Err(format!("{address:#x} is not aligned to {bytes} bytes")),
    }
}

/// Up to eight bytes, the lowest first.
pub fn number(bytes: &[u8]) -> u64 {
    (bytes.iter().rev()).fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn points([x, y, z]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..x * y * z).map(move |n| [n % x, n / x % y, n / x / y])
}
