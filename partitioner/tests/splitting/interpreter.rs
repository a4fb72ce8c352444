//! Runs one thread of a kernel and records what it does to global memory.
//!
//! It shares nothing with the analysis but the parser. Integer instructions are exact. The analysis
//! has to hold for any data, so a load gives a small number made up from its address, and any other
//! instruction one made up from its operands. That leaves threads independent of each other.

use std::ops::Range;

use troika_ptx::ir::{
    Address, Base, Body, Compare, Flag, Function, Instruction, Opcode, Operand, Space, Special,
    Statement, Symbol, Type,
};

use crate::harness::Random;

/// A thread that takes longer is given up on.
const MAX_STEPS: usize = 50_000;
/// Shared, local and parameter memory and module variables lie below this.
const GLOBAL: u64 = 1 << 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    pub address: u64,
    pub bytes: u64,
    /// A digest of the value, for a write.
    pub written: Option<u64>,
    pub line: u32,
}

/// A kernel, with what every thread would otherwise work out again.
pub struct Code<'a> {
    pub kernel: &'a Function,
    pub params: Vec<Range<usize>>,
    body: &'a Body,
    steps: Vec<Step<'a>>,
    /// The index of the step that follows each.
    labels: Vec<usize>,
}

struct Step<'a> {
    instruction: &'a Instruction,
    destination: Option<&'a Operand>,
    sources: &'a [Operand],
    /// Its type, if it copies a scalar or computes with integers alone.
    exact: Option<Type>,
}

impl<'a> Code<'a> {
    pub fn new(kernel: &'a Function) -> Self {
        let body = kernel.body().unwrap();
        let (mut steps, mut labels) = (Vec::new(), vec![0; body.label_count as usize]);
        for statement in &body.statements {
            match statement {
                Statement::Label(label) => labels[label.index()] = steps.len(),
                Statement::Instruction(instruction) => steps.push(Step::new(instruction)),
                Statement::Pragma(_) => {}
            }
        }
        Self {
            kernel,
            params: kernel.param_layout(),
            body,
            steps,
            labels,
        }
    }
}

impl<'a> Step<'a> {
    fn new(instruction: &'a Instruction) -> Self {
        let is_scalar = (instruction.operands.iter()).all(|it| it.elements().len() == 1);
        let copies = matches!(instruction.opcode, Opcode::Mov | Opcode::Selp);
        let is_exact = is_scalar && (copies || !instruction.types().any(Type::is_float));
        Self {
            instruction,
            destination: instruction.destination(),
            sources: instruction.sources(),
            exact: instruction.ty().filter(|_| is_exact),
        }
    }
}

pub struct Machine<'a> {
    pub code: &'a Code<'a>,
    pub params: &'a [u8],
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Taken off every global address, so that a run on a mirror sees and records the same.
    pub mirror_offset: u64,
}

impl Machine<'_> {
    /// The accesses of one block, thread after thread. `None` if a thread does not finish.
    pub fn run_block(&self, block_index: [u32; 3]) -> Option<Vec<Touch>> {
        let mut touches = Vec::new();
        for index in points(self.block) {
            let body = self.code.body;
            let registers = vec![0; body.registers.len()];
            Thread {
                machine: self,
                body,
                index,
                block_index,
                registers,
                touches: &mut touches,
            }
            .run()?;
        }
        Some(touches)
    }
}

pub fn points([x, y, z]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..x * y * z).map(move |n| [n % x, n / x % y, n / x / y])
}

/// The number that the low bits of `raw` stand for in a type.
fn extend(raw: i128, ty: Type) -> i128 {
    let unused = 128 - ty.bits();
    if ty.is_signed() {
        raw << unused >> unused
    } else {
        ((raw as u128) << unused >> unused) as i128
    }
}

fn digest(values: impl IntoIterator<Item = i128>) -> u64 {
    values
        .into_iter()
        .fold(0, |state, value| Random(state ^ value as u64).bits())
}

struct Thread<'a> {
    machine: &'a Machine<'a>,
    body: &'a Body,
    index: [u32; 3],
    block_index: [u32; 3],
    registers: Vec<i128>,
    touches: &'a mut Vec<Touch>,
}

impl Thread<'_> {
    fn run(&mut self) -> Option<()> {
        let Code { steps, labels, .. } = self.machine.code;
        let mut next = 0;
        for _ in 0..MAX_STEPS {
            let Some(step) = steps.get(next) else {
                return Some(());
            };
            next += 1;
            let instruction = step.instruction;
            if instruction
                .guard
                .is_some_and(|it| (self.registers[it.predicate.index()] != 0) == it.negated)
            {
                continue;
            }
            match (&instruction.opcode, &instruction.operands[..]) {
                (Opcode::Ret | Opcode::Exit, _) => return Some(()),
                (Opcode::Bra, [Operand::Label(label)]) => next = labels[label.index()],
                (Opcode::Brx, [index, Operand::Labels(table)]) => {
                    next = labels[table[self.read(index) as usize].index()]
                }
                (Opcode::Ld | Opcode::St | Opcode::Atom | Opcode::Red, _) => self.access(step),
                (Opcode::Cp, [_, from, Operand::Int(bytes), rest @ ..]) => {
                    let Operand::Address(at) = from else {
                        panic!("`cp.async` has no source");
                    };
                    let bytes = match rest {
                        [ignores @ Operand::Register(id)]
                            if self.body.register_type(*id) == Type::Pred =>
                        {
                            *bytes as u64 * u64::from(self.read(ignores) == 0)
                        }
                        [size] => self.read(size) as u64,
                        _ => *bytes as u64,
                    };
                    self.touches.extend((bytes > 0).then_some(Touch {
                        address: (self.address(*at)).wrapping_sub(self.machine.mirror_offset),
                        bytes,
                        written: None,
                        line: instruction.line,
                    }));
                }
                _ => self.compute(step),
            }
        }
        None
    }

    fn read(&self, operand: &Operand) -> i128 {
        match operand {
            Operand::Register(register) => self.registers[register.index()],
            Operand::Not(register) => self.registers[register.index()] ^ 1,
            Operand::Int(value) => (*value).into(),
            Operand::Special(Special::Tid(axis)) => self.index[*axis as usize].into(),
            Operand::Special(Special::Ntid(axis)) => self.machine.block[*axis as usize].into(),
            Operand::Special(Special::Ctaid(axis)) => self.block_index[*axis as usize].into(),
            Operand::Special(Special::Nctaid(axis)) => self.machine.grid[*axis as usize].into(),
            Operand::Symbol(Symbol::Param(param), offset) => {
                self.machine.code.params[param.index()].start as i128 + i128::from(*offset)
            }
            Operand::Vector(items) => digest(items.iter().map(|item| self.read(item))).into(),
            _ => 0,
        }
    }

    fn write(&mut self, destination: &Operand, value: i128) {
        destination.for_each_register(&mut |register| {
            self.registers[register.index()] = extend(value, self.body.register_type(register));
        });
    }

    fn address(&self, at: Address) -> u64 {
        let base = match at.base {
            Base::Register(register) => self.registers[register.index()],
            Base::Symbol(symbol) => self.read(&Operand::Symbol(symbol, 0)),
            Base::Absolute => 0,
        };
        (base + i128::from(at.offset)) as u64
    }

    fn access(&mut self, step: &Step) {
        let instruction = step.instruction;
        let (at, ty) = (instruction.address().unwrap(), instruction.ty().unwrap());
        let mut address = self.address(at);
        let width = u64::from(ty.bytes());
        if matches!(instruction.space(), None | Some(Space::Global)) && address >= GLOBAL {
            address = address.wrapping_sub(self.machine.mirror_offset);
            let bytes = width * u64::from(instruction.vector());
            let touch = Touch {
                address,
                bytes,
                written: None,
                line: instruction.line,
            };
            let written = Some(digest(step.sources.iter().map(|it| self.read(it))));
            self.touches
                .extend((instruction.opcode != Opcode::St).then_some(touch));
            self.touches
                .extend((instruction.opcode != Opcode::Ld).then_some(Touch { written, ..touch }));
        }
        let is_argument = instruction.space() == Some(Space::Param)
            && !matches!(at.base, Base::Symbol(Symbol::Local(_)));
        for (result, nth) in step
            .destination
            .map_or(&[][..], Operand::elements)
            .iter()
            .zip(0..)
        {
            let address = address.wrapping_add(nth * width);
            let value = if is_argument {
                let bytes = self
                    .machine
                    .params
                    .iter()
                    .skip(address as usize)
                    .take(width as usize);
                bytes
                    .rev()
                    .fold(0, |value, &byte| value << 8 | i128::from(byte))
            } else {
                i128::from(digest([address.into()]) % 24) - 4
            };
            self.write(result, extend(value, ty));
        }
    }

    fn compute(&mut self, step: &Step) {
        let Some(destination) = step.destination else {
            return;
        };
        let mut first = [0; 4];
        for (value, source) in first.iter_mut().zip(step.sources) {
            *value = self.read(source);
        }
        let made_up = || (digest(step.sources.iter().map(|it| self.read(it))) % 24).into();
        self.write(
            destination,
            integer_result(step, first).unwrap_or_else(made_up),
        );
    }
}

/// `raw` has the values of the first sources, and then zeros.
fn integer_result(step: &Step, raw: [i128; 4]) -> Option<i128> {
    let (instruction, ty) = (step.instruction, step.exact?);
    let (a, b, bits) = (extend(raw[0], ty), extend(raw[1], ty), ty.bits());
    let product = || a.wrapping_mul(b) >> if instruction.has(Flag::Hi) { bits } else { 0 };
    let amount = (raw[1] as u32).min(bits);
    Some(match instruction.opcode {
        Opcode::Mov | Opcode::Cvta => a,
        Opcode::Cvt => extend(extend(raw[0], instruction.types().nth(1)?), ty),
        Opcode::Add => a + b,
        Opcode::Sub => a - b,
        Opcode::Mul => product(),
        Opcode::Mad => product().wrapping_add(raw[2]),
        Opcode::Div => a.checked_div(b)?,
        Opcode::Rem => a.checked_rem(b)?,
        Opcode::Min => a.min(b),
        Opcode::Max => a.max(b),
        Opcode::Neg => -a,
        Opcode::Abs => a.abs(),
        Opcode::Not => !a,
        Opcode::And => a & b,
        Opcode::Or => a | b,
        Opcode::Xor => a ^ b,
        Opcode::Popc => (a as u64).count_ones().into(),
        Opcode::Clz => ((a as u64).leading_zeros() - (64 - bits)).into(),
        Opcode::Shl => a << amount,
        Opcode::Shr => a >> amount,
        Opcode::Bfe if !ty.is_signed() => a >> raw[1] & ((1 << raw[2]) - 1),
        Opcode::Bfi => {
            let mask = ((1 << raw[3]) - 1) << raw[2];
            b & !mask | a << raw[2] & mask
        }
        Opcode::Selp => [b, a][raw[2] as usize & 1],
        Opcode::Setp => {
            assert_eq!(
                step.sources.len(),
                2,
                "nvcc does not combine predicates in `setp`"
            );
            i128::from(match instruction.compare()? {
                Compare::Eq => a == b,
                Compare::Ne => a != b,
                Compare::Lt | Compare::Lo => a < b,
                Compare::Le | Compare::Ls => a <= b,
                Compare::Gt | Compare::Hi => a > b,
                Compare::Ge | Compare::Hs => a >= b,
                _ => return None,
            })
        }
        _ => return None,
    })
}
