//! A thread's local memory: the kernel's own variables, and after them a stack that grows upwards.
//!
//! Only routines and `alloca` need the stack. Its pointer is an ordinary register, and its addresses
//! are those of local memory, so a target has only to say where that ends.

use super::parameters::WORD;
use super::{Exit, Flattener, Place, Result, SystemCall, made, typed};
use crate::ir::{
    Address, Base, Compare, Guard, Instruction, Modifier, Opcode, Operand, RegisterId, Space,
    Symbol, Type, Variable,
};
use crate::lower::Problem;

/// The type of the registers that point into the stack.
pub(super) const ADDRESS: Type = Type::U32;
/// What the engine aligns local memory to.
const MAX_ALIGNMENT: i64 = 1024;
/// More than any stack holds, and little enough that no address wraps.
const TOO_MANY_BYTES: i64 = 1 << 30;

/// Where the variables of a function go.
#[derive(Clone, Copy, Default)]
pub(super) struct Area {
    /// The routine whose frame it is in. `None` for the kernel's own.
    pub routine: Option<usize>,
    pub end: u64,
}

pub(super) struct Stack {
    pub pointer: RegisterId,
    /// How far the pointer may go. Beyond it there is still room for `most_kept` bytes.
    limit: RegisterId,
    overflow: usize,
    most_kept: u64,
    /// Of every routine together, which is enough unless one recurses.
    frame_bytes: u64,
}

impl Stack {
    pub fn owns(&self, register: RegisterId) -> bool {
        register == self.pointer || register == self.limit
    }
}

impl Flattener<'_> {
    pub(super) fn stack(&mut self) -> &mut Stack {
        let stack = self.stack.take().unwrap_or_else(|| Stack {
            pointer: self.new_register(ADDRESS),
            limit: self.new_register(ADDRESS),
            overflow: self.new_block(),
            most_kept: 0,
            frame_bytes: 0,
        });
        self.stack.insert(stack)
    }

    /// Puts a variable at the end of `area`.
    pub(super) fn allocate(&mut self, area: &mut Area, variable: &Variable) -> Symbol {
        let offset = super::symbols::append(&mut area.end, variable);
        area.end = area.end.next_multiple_of(WORD);
        self.local_alignment = self.local_alignment.max(variable.alignment().into());
        let Some(routine) = area.routine else {
            self.graph.local_bytes = self.graph.local_bytes.max(area.end);
            return self.add_place(Place::Local(offset));
        };
        let frame_pointer = self.routines.grow(routine, area.end);
        self.place_at(frame_pointer, offset)
    }

    /// A variable in local memory, `offset` bytes past where `base` points.
    pub(super) fn place_at(&mut self, base: RegisterId, offset: u64) -> Symbol {
        let symbol = self.add_place(Place::Local(offset));
        self.on_stack.insert(symbol, (base, offset as i64));
        symbol
    }

    /// Replaces each variable that is on the stack with its address.
    pub(super) fn resolve(&mut self, instruction: &mut Instruction) {
        let space = instruction.space();
        if !matches!(space, None | Some(Space::Local | Space::Param)) {
            return;
        }
        let mut is_local = false;
        for operand in &mut instruction.operands {
            let found = operand.symbol().and_then(|it| self.on_stack.get(&it));
            let Some(&(base, start)) = found else {
                continue;
            };
            match operand {
                Operand::Address(address) => {
                    is_local = true;
                    *address = Address {
                        base: Base::Register(base),
                        offset: address.offset.wrapping_add(start),
                    };
                }
                Operand::Symbol(_, offset) => {
                    is_local = instruction.opcode == Opcode::Cvta;
                    let wide = self.new_register(Type::U64);
                    self.convert(wide, Operand::Register(base), ADDRESS);
                    self.compute(Opcode::Add, wide, wide, offset.wrapping_add(start));
                    *operand = Operand::Register(wide);
                }
                _ => {}
            }
        }
        if is_local {
            let modifiers = &mut instruction.modifiers;
            modifiers.retain(|modifier| !matches!(modifier, Modifier::Space(_)));
            modifiers.insert(0, Modifier::Space(Space::Local));
        }
    }

    /// Takes `bytes` of the stack for a routine, and leaves their address in `frame_pointer`.
    pub(super) fn open_frame(&mut self, frame_pointer: RegisterId, bytes: u64) {
        let bytes = (bytes.min(TOO_MANY_BYTES as u64)).next_multiple_of(self.plan.alignment);
        let stack = self.stack();
        stack.frame_bytes += bytes;
        let pointer = stack.pointer;
        self.set(frame_pointer, Operand::Register(pointer));
        self.compute(Opcode::Add, pointer, pointer, bytes as i64);
        self.check_stack();
    }

    /// Moves the pointer past `bytes` that were written at it. Returns what moves it back.
    pub(super) fn keep_on_stack(&mut self, bytes: u64) -> Option<Instruction> {
        let bytes = Some(bytes.next_multiple_of(self.plan.alignment)).filter(|it| *it > 0)?;
        let stack = self.stack();
        stack.most_kept = stack.most_kept.max(bytes);
        let pointer = stack.pointer;
        self.compute(Opcode::Add, pointer, pointer, bytes as i64);
        let [to, from] = [pointer; 2].map(Operand::Register);
        let operands = vec![to, from, Operand::Int(bytes as i64)];
        Some(Instruction::new(Opcode::Sub, typed(ADDRESS), operands))
    }

    /// Returns what frees all that is put on the stack from here on.
    pub(super) fn mark_stack(&mut self) -> Instruction {
        let (mark, pointer) = (self.new_register(ADDRESS), self.stack().pointer);
        self.set(mark, Operand::Register(pointer));
        let operands = [pointer, mark].map(Operand::Register);
        Instruction::new(Opcode::Mov, typed(ADDRESS), operands.into())
    }

    /// `alloca`, `stacksave` or `stackrestore`.
    pub(super) fn use_stack(&mut self, instruction: &Instruction) -> Result<()> {
        let refuse = |reason| Err(Problem::at(instruction, reason));
        // The specification's own syntax has `.local`, which ptxas lets go.
        let ([Modifier::Type(ty @ (Type::U32 | Type::U64))]
        | [
            Modifier::Space(Space::Local),
            Modifier::Type(ty @ (Type::U32 | Type::U64)),
        ]) = instruction.modifiers[..]
        else {
            return refuse("only `.u32` and `.u64` are supported there");
        };
        let pointer = self.stack().pointer;
        let give_pointer = |result: &Operand| {
            let operands = [result.clone(), Operand::Register(pointer)];
            let types = vec![Modifier::Type(ty), Modifier::Type(ADDRESS)];
            made(instruction, Opcode::Cvt, types, operands)
        };
        match (instruction.opcode.name(), &instruction.operands[..]) {
            ("stacksave", [result]) => self.push(give_pointer(result)),
            ("stackrestore", [saved]) => self.convert(pointer, saved.clone(), ty),
            ("alloca", [result, size, rest @ ..]) => {
                let alignment = match *rest {
                    [] => 1,
                    [Operand::Int(it @ 0..=MAX_ALIGNMENT)] if it.count_ones() <= 1 => it as u64,
                    _ => return refuse("its alignment must be a power of two, up to 1024"),
                };
                self.local_alignment = self.local_alignment.max(alignment);
                let bytes = self.new_register(ty);
                self.set(bytes, size.clone());
                self.compute(Opcode::Min, bytes, bytes, TOO_MANY_BYTES);
                self.round_up(pointer, alignment.max(1));
                self.push(give_pointer(result));
                let operands = [pointer, pointer, bytes].map(Operand::Register);
                self.push(made(instruction, Opcode::Add, typed(ADDRESS), operands));
                self.round_up(pointer, self.plan.alignment);
                self.check_stack();
            }
            _ => return refuse("its operands are malformed"),
        }
        Ok(())
    }

    /// Starts the stack, if anything has used it.
    pub(super) fn finish_stack(&mut self) {
        let Some(stack) = self.stack.take() else {
            return;
        };
        self.local_alignment = self.local_alignment.max(self.plan.alignment);
        self.graph.stack_alignment = Some(self.local_alignment);
        let start = self.graph.local_bytes.next_multiple_of(self.plan.alignment);
        self.graph.local_bytes = start + stack.frame_bytes + stack.most_kept;

        self.current = stack.overflow;
        let origin = Instruction::new(Opcode::Call, Vec::new(), Vec::new());
        self.call_target(&origin, SystemCall::StackOverflow, Vec::new());
        self.close(Exit::Trap, 0);

        let rest = std::mem::take(&mut self.graph.blocks[0].instructions);
        self.set(stack.pointer, Operand::Int(start as i64));
        let end = self.add_place(Place::StackEnd);
        self.set(stack.limit, Operand::Symbol(end, -(stack.most_kept as i64)));
        self.graph.blocks[0].instructions.extend(rest);
    }

    fn check_stack(&mut self) {
        let &mut Stack {
            pointer,
            limit,
            overflow,
            ..
        } = self.stack();
        let Guard { predicate, .. } = self.compare(Compare::Le, pointer, Operand::Register(limit));
        let fits = self.new_block();
        self.close(Exit::Branch(predicate, [Some(fits), Some(overflow)]), fits);
    }

    fn round_up(&mut self, register: RegisterId, unit: u64) {
        self.compute(Opcode::Add, register, register, unit as i64 - 1);
        let [to, from] = [register; 2].map(Operand::Register);
        let operands = vec![to, from, Operand::Int(-(unit as i64))];
        self.push(Instruction::new(Opcode::And, typed(Type::B32), operands));
    }
}
