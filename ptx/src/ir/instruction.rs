//! One instruction, and the questions that passes ask of it.

use rustc_hash::FxHashSet;

use super::{
    Address, Compare, Flag, Modifier, Opcode, Operand, Order, RegisterId, Rounding, Scope, Space,
    Type,
};

/// `@p` or `@!p`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    pub predicate: RegisterId,
    pub negated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub guard: Option<Guard>,
    pub opcode: Opcode,
    /// In source order, which matters for types and for printing.
    pub modifiers: Vec<Modifier>,
    /// In source order, so the destination, if any, is first.
    pub operands: Vec<Operand>,
    /// In the PTX text; 0 for an instruction that a pass made.
    pub line: u32,
}

/// The operands of a `call`.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub results: &'a [Operand],
    /// A function's symbol, or a register for an indirect call.
    pub callee: &'a Operand,
    pub arguments: &'a [Operand],
}

impl Instruction {
    /// An unguarded instruction, for passes that add code.
    pub fn new(opcode: Opcode, modifiers: Vec<Modifier>, operands: Vec<Operand>) -> Self {
        Self {
            guard: None,
            opcode,
            modifiers,
            operands,
            line: 0,
        }
    }

    /// The types in source order: for `cvt`, destination then source.
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.modifiers.iter().filter_map(|modifier| match modifier {
            Modifier::Type(ty) => Some(*ty),
            _ => None,
        })
    }

    /// The first type.
    pub fn ty(&self) -> Option<Type> {
        self.types().next()
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.modifiers.contains(&Modifier::Flag(flag))
    }

    /// The N of `.vN`, or 1.
    pub fn vector(&self) -> u8 {
        let found = self.modifiers.iter().find_map(|modifier| match modifier {
            Modifier::Vector(count) => Some(*count),
            _ => None,
        });
        found.unwrap_or(1)
    }

    pub fn space(&self) -> Option<Space> {
        self.modifiers.iter().find_map(|modifier| match modifier {
            Modifier::Space(found) => Some(*found),
            _ => None,
        })
    }

    pub fn rounding(&self) -> Option<Rounding> {
        self.modifiers.iter().find_map(|modifier| match modifier {
            Modifier::Rounding(found) => Some(*found),
            _ => None,
        })
    }

    pub fn compare(&self) -> Option<Compare> {
        self.modifiers.iter().find_map(|modifier| match modifier {
            Modifier::Compare(found) => Some(*found),
            _ => None,
        })
    }

    pub fn order(&self) -> Option<Order> {
        self.modifiers.iter().find_map(|modifier| match modifier {
            Modifier::Order(found) => Some(*found),
            _ => None,
        })
    }

    pub fn scope(&self) -> Option<Scope> {
        self.modifiers.iter().find_map(|modifier| match modifier {
            Modifier::Scope(found) => Some(*found),
            _ => None,
        })
    }

    /// Whether it only warms a cache.
    pub(crate) fn is_hint(&self) -> bool {
        matches!(self.opcode, Opcode::Prefetch | Opcode::Prefetchu)
    }

    /// Whether it reads or moves the stack pointer.
    pub(crate) fn uses_stack(&self) -> bool {
        matches!(self.opcode.name(), "alloca" | "stacksave" | "stackrestore")
    }

    /// Makes a floating-point `mul` round its product, which could otherwise become part of an `fma`.
    pub(crate) fn forbid_fusing(&mut self) {
        if self.opcode == Opcode::Mul
            && self.ty().is_some_and(Type::is_float)
            && self.rounding().is_none()
        {
            self.modifiers.insert(0, Modifier::Rounding(Rounding::Rn));
        }
    }

    /// One step of a walk backwards from a use that needs rounded values. `wanted` has the registers
    /// that hold those after this instruction, and then the ones that do before it.
    pub(crate) fn round_for(&mut self, wanted: &mut FxHashSet<RegisterId>) {
        let mut is_wanted = false;
        self.for_each_written(|id| {
            is_wanted |= match self.guard {
                Some(_) => wanted.contains(&id),
                None => wanted.remove(&id),
            }
        });
        match self.opcode {
            _ if !is_wanted => {}
            Opcode::Mov | Opcode::Neg => self.for_each_read(|id| _ = wanted.insert(id)),
            _ => self.forbid_fusing(),
        }
    }

    /// The first `[address]` operand.
    pub fn address(&self) -> Option<Address> {
        self.operands.iter().find_map(|operand| match operand {
            Operand::Address(address) => Some(*address),
            _ => None,
        })
    }

    /// The parts of a well-formed `call`.
    pub fn call(&self) -> Option<Call<'_>> {
        if self.opcode != Opcode::Call {
            return None;
        }
        let (results, rest) = match self.operands.as_slice() {
            [Operand::List(results), rest @ ..] => (results.as_slice(), rest),
            rest => (&[][..], rest),
        };
        let (callee, rest) = rest.split_first()?;
        let arguments = match rest.first() {
            Some(Operand::List(arguments)) => arguments.as_slice(),
            _ => &[],
        };
        Some(Call {
            results,
            callee,
            arguments,
        })
    }

    /// The operand that the instruction writes. For [`Opcode::Other`] this is a guess: the first
    /// operand, unless that is an address.
    pub fn destination(&self) -> Option<&Operand> {
        let first = self.operands.first()?;
        let writes = match self.opcode {
            Opcode::Bra | Opcode::Brx | Opcode::Nanosleep | Opcode::Cp => false,
            Opcode::Bar | Opcode::Barrier => self.has(Flag::Red),
            Opcode::Call => matches!(first, Operand::List(_)),
            _ => !matches!(first, Operand::Address(_) | Operand::Coordinates(_)),
        };
        writes.then_some(first)
    }

    /// The operands other than [`Self::destination`].
    pub fn sources(&self) -> &[Operand] {
        &self.operands[usize::from(self.destination().is_some())..]
    }

    pub fn for_each_written(&self, mut visit: impl FnMut(RegisterId)) {
        if let Some(destination) = self.destination() {
            destination.for_each_register(&mut visit);
        }
    }

    /// Visits the registers read, the guard included.
    pub fn for_each_read(&self, mut visit: impl FnMut(RegisterId)) {
        if let Some(guard) = self.guard {
            visit(guard.predicate);
        }
        for source in self.sources() {
            source.for_each_register(&mut visit);
        }
    }
}
