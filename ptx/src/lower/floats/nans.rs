//! The NaNs of `f32` arithmetic.
//!
//! On a GPU every one is 0x7fffffff, while a NaN that is only moved keeps its bits. Making each result so
//! would double the cost of arithmetic. But more arithmetic cannot tell one NaN from another, so a
//! result stays *loose* until something sees its bits: a store, a shuffle, an integer instruction. It
//! is also settled where its path joins one on which the register holds bits that must be kept, if
//! anything can then see them. A loop that only accumulates gets no extra instruction.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{as_copy, copies, instructions, is_arithmetic, new_register, settling, spread};
use crate::ir::{Flag, Instruction, Modifier, Opcode, Operand, RegisterId, Type};
use crate::lower::flatten::{Block, Exit, Graph, waits};

/// What a register may hold. Where paths join, the greater holds.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Bits {
    /// Settling it would change nothing.
    #[default]
    Either,
    Loose,
    Exact,
}

type Registers = FxHashSet<RegisterId>;
type State = FxHashMap<RegisterId, Bits>;

fn makes_loose(instruction: &Instruction) -> bool {
    is_arithmetic(instruction, Type::F32)
        || (instruction.opcode == Opcode::Cvt
            && match instruction.types().collect::<Vec<_>>()[..] {
                [Type::F32, Type::F16] => true,
                [Type::F32, Type::Bf16] => instruction.has(Flag::Ftz),
                _ => false,
            })
}

/// Whether every NaN among its sources has the same effect.
fn is_blind(instruction: &Instruction) -> bool {
    let mut types = instruction.types();
    let (first, from_f32) = (
        instruction.ty(),
        instruction.types().last() == Some(Type::F32),
    );
    match instruction.opcode {
        _ if instruction
            .modifiers
            .contains(&Modifier::Other("xorsign".into())) =>
        {
            false
        }
        _ if is_arithmetic(instruction, Type::F32) => true,
        Opcode::Set | Opcode::Setp | Opcode::Testp => from_f32,
        Opcode::Cvt if types.nth(1) == Some(Type::F32) => {
            !matches!(first, Some(Type::F32 | Type::F64 | Type::Tf32))
        }
        _ => false,
    }
}

struct Analysis {
    /// The registers that are joined by copies to a loose result. The others are always exact.
    tracked: Vec<bool>,
    /// For each block, the registers whose bits may yet be seen when it starts.
    seen: Vec<Registers>,
    /// For each block, what those hold.
    states: Vec<State>,
}

pub(super) fn settle(graph: &mut Graph) {
    let mut tracked = vec![false; graph.registers.len()];
    for instruction in instructions(graph).filter(|it| makes_loose(it)) {
        instruction.for_each_written(|register| tracked[register.index()] = true);
    }
    if !tracked.contains(&true) {
        return;
    }
    let both_ways = copies(graph)
        .into_iter()
        .flat_map(|(x, y)| [(x, y), (y, x)]);
    spread(&mut tracked, both_ways.collect());
    let count = graph.blocks.len();
    let mut analysis = Analysis {
        tracked,
        seen: vec![Registers::default(); count],
        states: vec![State::default(); count],
    };
    analysis.find_seen(graph);
    analysis.find_states(graph);
    (0..count).for_each(|index| analysis.rewrite(graph, index));
}

impl Analysis {
    /// What is seen when a block starts, and for each instruction whether it may show its sources' bits.
    fn walk_back(&self, block: &Block) -> (Registers, Vec<bool>) {
        let successors = block.exit.successors().into_iter();
        let mut seen: Registers = successors
            .flat_map(|next| &self.seen[next])
            .copied()
            .collect();
        let mut shows = vec![false; block.instructions.len()];
        for (instruction, shows) in block.instructions.iter().zip(&mut shows).rev() {
            *shows = match as_copy(instruction) {
                Some((target, _)) => seen.contains(&target),
                None => !is_blind(instruction),
            };
            instruction.for_each_written(|register| _ = seen.remove(&register));
            instruction.for_each_read(|register| {
                if *shows && self.tracked[register.index()] {
                    seen.insert(register);
                }
            });
        }
        (seen, shows)
    }

    fn find_seen(&mut self, graph: &Graph) {
        let predecessors = graph.predecessors();
        let mut unvisited: BTreeSet<_> = (0..graph.blocks.len()).collect();
        while let Some(index) = unvisited.pop_last() {
            let (seen, _) = self.walk_back(&graph.blocks[index]);
            if seen.len() > self.seen[index].len() {
                self.seen[index] = seen;
                unvisited.extend(&predecessors[index]);
            }
        }
    }

    fn find_states(&mut self, graph: &Graph) {
        let mut unvisited: BTreeSet<_> = (0..graph.blocks.len()).collect();
        while let Some(index) = unvisited.pop_first() {
            let (block, mut state) = (&graph.blocks[index], self.states[index].clone());
            for instruction in &block.instructions {
                self.step(&mut state, instruction);
            }
            for next in block.exit.successors() {
                for register in &self.seen[next] {
                    let known = self.states[next].entry(*register).or_default();
                    if held(&state, *register) > *known {
                        *known = held(&state, *register);
                        unvisited.insert(next);
                    }
                }
            }
        }
    }

    /// Returns what the instruction's results hold.
    fn step(&self, state: &mut State, instruction: &Instruction) -> Bits {
        let of = |source: &Operand| match *source {
            Operand::Register(register) => held(state, register),
            Operand::F32(bits) if !f32::from_bits(bits).is_nan() => Bits::Either,
            Operand::F64(bits) if !f64::from_bits(bits).is_nan() => Bits::Either,
            Operand::Int(bits) if !f32::from_bits(bits as u32).is_nan() => Bits::Either,
            _ => Bits::Exact,
        };
        let result = match as_copy(instruction) {
            Some((_, sources)) => sources.iter().map(of).max().unwrap_or_default(),
            None if makes_loose(instruction) => Bits::Loose,
            None => Bits::Exact,
        };
        instruction.for_each_written(|register| {
            if self.tracked[register.index()] {
                state.insert(register, result);
            }
        });
        result
    }

    fn rewrite(&self, graph: &mut Graph, index: usize) {
        let (_, shows) = self.walk_back(&graph.blocks[index]);
        let (mut state, mut rewritten) = (self.states[index].clone(), Vec::new());
        let original = std::mem::take(&mut graph.blocks[index].instructions);
        for (mut instruction, shows) in original.into_iter().zip(shows) {
            let mut loose = Vec::new();
            instruction.for_each_read(|register| {
                if shows && held(&state, register) == Bits::Loose && !loose.contains(&register) {
                    loose.push(register);
                }
            });
            let result = self.step(&mut state, &instruction);
            if as_copy(&instruction).is_none() || result == Bits::Exact {
                // Into a new register, so that a loop around this does not come to change the old one.
                for register in loose {
                    let ty = graph.registers[register.index()];
                    let settled = new_register(&mut graph.registers, ty);
                    rewritten.push(settle_into(settled, register));
                    let first = usize::from(instruction.destination().is_some());
                    for source in &mut instruction.operands[first..] {
                        replace(source, register, settled);
                    }
                }
            }
            rewritten.push(instruction);
        }
        graph.blocks[index].instructions = rewritten;

        let mut exit = graph.blocks[index].exit;
        let branches = exit.successors().len() > 1;
        for next in exit.targets_mut().iter_mut().flatten() {
            let joins_exact = |(register, bits): (&RegisterId, &Bits)| {
                (*bits == Bits::Exact && held(&state, *register) == Bits::Loose)
                    .then_some(*register)
            };
            let mut loose: Vec<_> = self.states[*next].iter().filter_map(joins_exact).collect();
            loose.sort_unstable_by_key(|register| register.index());
            let mut place = index;
            if branches && !loose.is_empty() {
                place = graph.blocks.len();
                graph.blocks.push(Block::empty(Exit::Jump(Some(*next))));
                *next = place;
            }
            let settled = loose
                .into_iter()
                .map(|register| settle_into(register, register));
            graph.blocks[place].instructions.extend(settled);
        }
        graph.blocks[index].exit = exit;

        // An instruction that waits must stay the first of a block.
        let all = &graph.blocks[index].instructions;
        if let Some(first @ 1..) = all.iter().position(|it| waits(it).is_some()) {
            graph.split(index, first);
        }
    }
}

fn held(state: &State, register: RegisterId) -> Bits {
    state.get(&register).copied().unwrap_or_default()
}

fn settle_into(target: RegisterId, source: RegisterId) -> Instruction {
    settling(Type::F32, [target, source].map(Operand::Register).into())
}

fn replace(operand: &mut Operand, old: RegisterId, new: RegisterId) {
    match operand {
        Operand::Register(register) | Operand::Part { register, .. } if *register == old => {
            *register = new
        }
        Operand::Vector(items) | Operand::List(items) | Operand::Coordinates(items) => {
            items.iter_mut().for_each(|item| replace(item, old, new));
        }
        _ => {}
    }
}
