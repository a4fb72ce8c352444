//! Walks a kernel's instructions and builds its [`Program`].

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::calls::{call_obstacles, fails_assertion, operand_obstacles, reports_assertion};
use super::cfg::{Cfg, Taken};
use super::effect::{Effect, asks_for_clusters, effect_of, inputs_of, update_of};
use super::ssa::Ssa;
use super::tables::{Symbols, loaded_variables, static_variable_in};
use super::used::Used;
use super::{
    Access, Binary, Block, BlockId, Cause, Edge, Obstacle, Op, Program, Relation, ValueId,
    countdown, loops, narrowing, schedule,
};
use crate::budget::{Budget, ITEM};
use crate::ir::{
    Address, Base, Flag, Function, Instruction, Module, Opcode, Operand, RegisterId, Space, Type,
};

/// The result means nothing if the budget is then spent.
pub(super) fn program(
    module: &Module,
    kernel: &Function,
    budget: &Budget,
) -> Result<Program, Obstacle> {
    let body = kernel.body()?;
    let cfg = Cfg::new(body, budget)?;
    let mut translator = Translator {
        module,
        ssa: Ssa::new(&cfg, body),
        symbols: Symbols::new(module, budget),
        used: Used::of(body, budget),
        line: 0,
        blocks: vec![Block::default(); cfg.nodes.len()],
        conditions: FxHashMap::default(),
        params: kernel.param_layout(),
        param_addresses: FxHashMap::default(),
    };
    translator.obstruct(static_variable_in(body), kernel.line);
    translator.obstruct(
        asks_for_clusters(kernel).then_some(Cause::Cluster),
        kernel.line,
    );
    for block in (0..cfg.nodes.len()).take_while(|_| !budget.is_spent()) {
        translator.block(block);
    }
    let program = translator.finish(loaded_variables(module, kernel, budget));
    program.ok_or(Obstacle::too_large(kernel.line))
}

pub(super) struct Translator<'a> {
    module: &'a Module,
    pub ssa: Ssa<'a>,
    symbols: Symbols<'a>,
    used: Used,
    /// Of the instruction being translated.
    line: u32,
    pub blocks: Vec<Block>,
    /// The predicate of each conditional edge, back edges included.
    conditions: FxHashMap<(BlockId, BlockId), ValueId>,
    pub params: Vec<Range<usize>>,
    /// Values that are the address of a parameter (by index) plus a constant.
    pub param_addresses: FxHashMap<ValueId, (usize, i64)>,
}

impl Translator<'_> {
    fn block(&mut self, block: BlockId) {
        let cfg = self.ssa.cfg;
        let node = &cfg.nodes[block];
        self.ssa.block = block;
        let mut guard = None;
        for instruction in &node.instructions {
            if !cfg.budget.allows(ITEM) {
                return;
            }
            self.line = instruction.line;
            guard = instruction.guard.map(|guard| {
                let predicate = self.ssa.read(guard.predicate);
                self.observe(predicate);
                if guard.negated {
                    self.ssa.not(predicate)
                } else {
                    predicate
                }
            });
            self.instruction(instruction, guard);
        }
        if (node.instructions.iter()).any(|it| fails_assertion(self.module, it)) {
            let obstacles = &mut self.blocks[block].obstacles;
            obstacles.retain(|it| !reports_assertion(&mut self.symbols, &it.cause));
        }
        for &(to, taken) in &node.successors {
            let condition = match taken {
                Taken::Always => None,
                Taken::IfGuard(true) => guard,
                Taken::IfGuard(false) => guard.map(|guard| self.ssa.not(guard)),
                Taken::Sometimes => Some(self.ssa.fresh(Op::Unknown, 1)),
            };
            self.conditions
                .extend(condition.map(|condition| ((block, to), condition)));
        }
        let edge = |from| Edge {
            from,
            condition: self.conditions.get(&(from, block)).copied(),
        };
        self.blocks[block].entries = cfg.entries(block).map(edge).collect();
        self.blocks[block].rejoins = cfg.rejoined_at(block);
        self.blocks[block].enclosing = cfg.enclosing(block);
        self.blocks[block].instructions = node.instructions.len();
    }

    fn instruction(&mut self, instruction: &Instruction, guard: Option<ValueId>) {
        if instruction.is_hint() || self.used.is_idle(instruction) {
            return;
        }
        let line = instruction.line;
        let effect = effect_of(instruction);
        let causes = match &effect {
            Effect::Call => call_obstacles(self.module, instruction, &mut self.symbols),
            Effect::Refused(cause) => vec![cause.clone()],
            _ => Vec::new(),
        };
        self.obstruct(causes, line);
        let causes = operand_obstacles(instruction, &mut self.symbols);
        self.obstruct(causes, line);

        let mut skipped = None;
        if let Effect::Access {
            kind,
            at,
            bytes,
            ordered,
        } = effect
        {
            let address = self.base(at);
            let guard = self.unless_masked(instruction, guard);
            let access = Access {
                kind,
                address,
                offset: at.offset,
                bytes,
                guard,
                ordered,
                update: update_of(
                    instruction,
                    self.used.result_of(instruction),
                    self.stores_constant(instruction),
                ),
                line,
            };
            self.blocks[self.ssa.block].accesses.push(access);
            skipped = Some(Operand::Address(at));
        } else if matches!(effect, Effect::WithinBlock) && self.model(instruction, guard).is_some()
        {
            return;
        }
        for source in inputs_of(instruction)
            .iter()
            .filter(|&it| Some(it) != skipped.as_ref())
        {
            source.for_each_leaf(&mut |leaf| self.observe_operand(leaf));
        }
        self.write_unknown(instruction, guard);
    }

    /// `cp.async` reads nothing if it is told to ignore its source, or that its source is empty.
    fn unless_masked(&mut self, copy: &Instruction, guard: Option<ValueId>) -> Option<ValueId> {
        let (Opcode::Cp, &[_, _, _, Operand::Register(mask), ..]) =
            (&copy.opcode, &copy.operands[..])
        else {
            return guard;
        };
        let mask = self.ssa.read(mask);
        let is_masked = match self.ssa.values[mask].bits {
            1 => mask,
            32 => {
                let zero = self.ssa.constant(0, 32);
                self.ssa.pure(Op::Compare(Relation::Equal, mask, zero), 1)
            }
            // A cache policy.
            _ => return guard,
        };
        let reads = self.ssa.not(is_masked);
        Some(guard.map_or(reads, |guard| self.ssa.binary(Binary::And, guard, reads)))
    }

    fn stores_constant(&mut self, instruction: &Instruction) -> bool {
        match instruction.sources() {
            [_, Operand::Int(_) | Operand::F32(_) | Operand::F64(_)] => true,
            [_, Operand::Register(register)] => {
                let value = self.ssa.read(*register);
                matches!(self.ssa.values[value].op, Op::Constant(_))
            }
            _ => false,
        }
    }

    /// Writes the results of an instruction, if their meaning is known.
    fn model(&mut self, instruction: &Instruction, guard: Option<ValueId>) -> Option<()> {
        let ty = instruction.ty()?;
        if instruction.opcode == Opcode::Ld && instruction.space() == Some(Space::Param) {
            return self.load_param(instruction, ty, guard);
        }
        let register = instruction.destination()?.as_register()?;
        let value = match self.param_address(instruction) {
            Some(value) => value,
            None => self.ssa.result_of(instruction)?,
        };
        self.write(register, value, ty.is_signed(), guard);
        Some(())
    }

    fn write_unknown(&mut self, instruction: &Instruction, guard: Option<ValueId>) {
        let to_generic = instruction.opcode == Opcode::Cvta
            && !instruction.has(Flag::To)
            && instruction
                .space()
                .is_some_and(|space| space != Space::Global);
        // A narrow load fills the rest of its register with zeros or its sign, which bounds an index.
        let loaded = instruction
            .ty()
            .filter(|ty| instruction.opcode == Opcode::Ld && ty.is_integer());
        instruction.for_each_written(|register| {
            let bits = self
                .ssa
                .register_bits(register)
                .min(loaded.map_or(u32::MAX, Type::bits));
            let value = self.ssa.fresh(
                if to_generic {
                    Op::OwnAddress
                } else {
                    Op::Unknown
                },
                bits,
            );
            self.write(register, value, loaded.is_some_and(Type::is_signed), guard);
        });
    }

    pub fn write(
        &mut self,
        register: RegisterId,
        value: ValueId,
        signed: bool,
        guard: Option<ValueId>,
    ) {
        let bits = self.ssa.register_bits(register);
        let mut value = self.ssa.resize(value, bits, signed);
        if let Some(condition) = guard {
            let otherwise = self.ssa.read(register);
            value = self.ssa.pure(
                Op::Select {
                    condition,
                    then: value,
                    otherwise,
                },
                bits,
            );
        }
        self.ssa.write(register, value);
    }

    pub fn base(&mut self, address: Address) -> ValueId {
        match address.base {
            Base::Register(register) => self.ssa.read(register),
            Base::Absolute => self.ssa.constant(0, 64),
            Base::Symbol(symbol) => self.address_of(symbol),
        }
    }

    fn observe_operand(&mut self, operand: &Operand) {
        if let Some(symbol) = operand.symbol() {
            let address = self.address_of(symbol);
            self.observe(address);
        }
        operand.for_each_register(&mut |register| {
            let value = self.ssa.read(register);
            self.observe(value);
        });
    }

    fn observe(&mut self, value: ValueId) {
        let block = &mut self.blocks[self.ssa.block];
        block.observed.push(value);
        block.observed_lines.push(self.line);
    }

    fn obstruct(&mut self, causes: impl IntoIterator<Item = Cause>, line: u32) {
        let obstacles = &mut self.blocks[self.ssa.block].obstacles;
        obstacles.extend(causes.into_iter().map(|cause| Obstacle { cause, line }));
    }

    fn finish(mut self, loaded_variables: Vec<String>) -> Option<Program> {
        let budget = self.ssa.cfg.budget;
        let in_time = || (!budget.is_spent()).then_some(());
        self.ssa.finish();
        in_time()?;
        let indexed_params = self.indexed_params();
        for block in &mut self.blocks {
            let observed = block.observed.iter().zip(&block.observed_lines);
            (block.observed, block.observed_lines) = observed
                .filter(|&(&value, _)| self.ssa.values[value].op != Op::Unknown)
                .unzip();
        }
        narrowing::narrow_carried_values(&mut self.ssa);
        countdown::compare_shadows(&mut self.ssa);
        loops::find_recurrences(&mut self.ssa);
        loops::find_exit_tests(&self.ssa, &self.conditions, &mut self.blocks);
        in_time()?;
        let order = schedule::fill(&self.ssa, &mut self.blocks);
        Some(Program {
            values: self.ssa.values,
            order,
            blocks: self.blocks,
            indexed_params,
            loaded_variables,
        })
    }
}
