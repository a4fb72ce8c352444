//! Module variables that device code only ever reads, such as the table behind `sinf`.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Cause;
use super::calls::callee;
use super::effect::is_ordered;
use crate::ir::{
    Base, Body, Datum, Function, Instruction, Linkage, Module, Opcode, Operand, RegisterId, Space,
    Symbol, VariableId,
};

/// Judges the symbols that instructions name, and remembers the verdicts: each reads the whole module.
pub(super) struct Symbols<'a> {
    module: &'a Module,
    read_only: FxHashMap<VariableId, bool>,
}

impl<'a> Symbols<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self {
            module,
            read_only: FxHashMap::default(),
        }
    }

    /// Why the symbol might mean something else in another copy of the module.
    pub fn obstacle(&mut self, symbol: Symbol) -> Option<Cause> {
        match symbol {
            Symbol::Function(_) => Some(Cause::FunctionAddress),
            Symbol::Variable(id) if is_module_wide(self.module, symbol) => {
                let read_only = *self
                    .read_only
                    .entry(id)
                    .or_insert_with(|| is_only_read(self.module, id));
                Some(Cause::Variable {
                    name: self.module.variable(id).name.clone(),
                    read_only,
                })
            }
            _ => None,
        }
    }
}

/// Whether the symbol is a variable that outlives a block.
pub(super) fn is_module_wide(module: &Module, symbol: Symbol) -> bool {
    matches!(symbol, Symbol::Variable(id) if module.variable(id).space != Space::Shared)
}

/// A variable that is declared in a body but outlives it. Each copy of the module has its own.
pub(super) fn static_variable_in(body: &Body) -> Option<Cause> {
    let variable = body
        .variables
        .iter()
        .find(|it| matches!(it.space, Space::Global | Space::Const))?;
    Some(Cause::Variable {
        name: variable.name.clone(),
        read_only: false,
    })
}

/// See [`super::Program::loaded_variables`].
pub(super) fn loaded_variables(module: &Module, kernel: &Function) -> Vec<String> {
    let (mut bodies, mut visited) = (Vec::from_iter(kernel.body()), 0);
    let (mut called, mut named) = (FxHashSet::default(), BTreeSet::new());
    while let Some(&body) = bodies.get(visited) {
        visited += 1;
        for instruction in body.instructions() {
            let next = callee(instruction).filter(|&id| called.insert(id));
            bodies.extend(next.and_then(|id| module.function(id).body().ok()));
            for operand in &instruction.operands {
                operand.for_each_leaf(&mut |leaf| named.extend(leaf.symbol()));
            }
        }
    }
    let are_loaded = |roots: &dyn Fn(Symbol) -> bool| bodies.iter().all(|it| only_loads(it, roots));
    // A register may hold the address of either of two tables.
    let all_are = are_loaded(&|symbol| is_module_wide(module, symbol));
    let is_loaded = |&symbol: &Symbol| all_are || are_loaded(&|other| other == symbol);
    let name = |symbol| match symbol {
        Symbol::Variable(id) if is_module_wide(module, symbol) && is_plain(module, id) => {
            is_loaded(&symbol).then(|| module.variable(id).name.clone())
        }
        _ => None,
    };
    named.into_iter().filter_map(name).collect()
}

fn address_in(datum: &Datum) -> Option<Symbol> {
    match datum {
        Datum::Address { symbol, .. } => Some(*symbol),
        _ => None,
    }
}

/// Whether the variable holds numbers, which only the module's code and the host's calls change.
fn is_plain(module: &Module, id: VariableId) -> bool {
    let variable = module.variable(id);
    !variable.managed
        && variable.linkage != Linkage::Extern
        && (variable.ty.is_integer() || variable.ty.is_float())
        && variable.init.iter().all(|it| address_in(it).is_none())
}

fn is_only_read(module: &Module, id: VariableId) -> bool {
    let symbol = Symbol::Variable(id);
    let mut initial_data = module.variables.iter().flat_map(|other| &other.init);
    let mut functions = module
        .functions
        .iter()
        .filter(|function| function.is_defined());
    is_plain(module, id)
        && module.unknown.is_empty()
        && initial_data.all(|datum| address_in(datum) != Some(symbol))
        && functions.all(|function| {
            function
                .body()
                .is_ok_and(|body| only_loads(body, |it| it == symbol))
        })
}

fn only_loads(body: &Body, is_root: impl Fn(Symbol) -> bool) -> bool {
    let addresses = Addresses::of(body, is_root);
    body.instructions().all(|instruction| {
        let mut uses = 0;
        for source in instruction.sources() {
            source.for_each_leaf(&mut |leaf| uses += usize::from(addresses.holds(leaf)));
        }
        match instruction.opcode {
            _ if uses == 0 => true,
            // An ordered load may be waiting for a change.
            Opcode::Ld | Opcode::Ldu => !is_ordered(instruction),
            Opcode::Setp => uses == 2,
            _ => instruction
                .destination()
                .is_some_and(|result| addresses.holds(result)),
        }
    })
}

/// The registers of a function that never hold anything but an address within certain symbols.
pub(super) struct Addresses<F> {
    is_root: F,
    registers: FxHashSet<RegisterId>,
}

impl<F: Fn(Symbol) -> bool> Addresses<F> {
    pub fn of(body: &Body, is_root: F) -> Self {
        let mut addresses = Self {
            is_root,
            registers: FxHashSet::default(),
        };
        // Take every register that might hold such an address, then drop those that might not.
        addresses.settle(body, |registers, register, derived| {
            derived
                && body.registers[register.index()].binding.is_none()
                && registers.insert(register)
        });
        addresses.settle(body, |registers, register, derived| {
            !derived && registers.remove(&register)
        });
        addresses
    }

    /// Whether the operand is such an address, or is an `[address]` based on one.
    pub fn holds(&self, operand: &Operand) -> bool {
        let register = match operand {
            Operand::Address(address) => match address.base {
                Base::Register(register) => Some(register),
                _ => None,
            },
            other => other.as_register(),
        };
        register.is_some_and(|register| self.registers.contains(&register))
            || operand.symbol().is_some_and(&self.is_root)
    }

    fn derives(&self, instruction: &Instruction) -> bool {
        let held = instruction
            .sources()
            .iter()
            .filter(|source| self.holds(source))
            .count();
        let derives = match instruction.opcode {
            Opcode::Mov | Opcode::Cvta | Opcode::Add => held == 1,
            Opcode::Selp => held == 2,
            _ => false,
        };
        derives && matches!(instruction.destination(), Some(Operand::Register(_)))
    }

    /// Applies `update` to every write of a register, until it reports no change.
    fn settle(
        &mut self,
        body: &Body,
        update: impl Fn(&mut FxHashSet<RegisterId>, RegisterId, bool) -> bool,
    ) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for instruction in body.instructions() {
                let derived = self.derives(instruction);
                instruction.for_each_written(|register| {
                    changed |= update(&mut self.registers, register, derived);
                });
            }
        }
    }
}
