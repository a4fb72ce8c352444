//! Module variables that device code only ever reads, such as the table behind `sinf`.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Cause;
use super::calls::callee;
use super::effect::is_ordered;
use crate::budget::{Budget, LOOKUP};
use crate::ir::{
    Base, Body, Function, Instruction, Linkage, Module, Opcode, Operand, RegisterId, Space, Symbol,
    VariableId,
};

/// Judges the symbols that instructions name, and remembers the verdicts: each reads the whole module.
pub(super) struct Symbols<'a> {
    module: &'a Module,
    pub budget: &'a Budget,
    read_only: FxHashMap<VariableId, bool>,
    /// What each of the module's first functions names, as far as they have been read.
    named: Vec<FxHashSet<Symbol>>,
    in_initialisers: Option<FxHashSet<Symbol>>,
    texts: Option<FxHashSet<&'a str>>,
}

impl<'a> Symbols<'a> {
    pub fn new(module: &'a Module, budget: &'a Budget) -> Self {
        Self {
            module,
            budget,
            read_only: FxHashMap::default(),
            named: Vec::new(),
            in_initialisers: None,
            texts: None,
        }
    }

    /// Why the symbol might mean something else in another copy of the module.
    pub fn obstacle(&mut self, symbol: Symbol) -> Option<Cause> {
        match symbol {
            Symbol::Function(_) => Some(Cause::FunctionAddress),
            Symbol::Variable(id) if is_module_wide(self.module, symbol) => {
                let known = self.read_only.get(&id).copied();
                let read_only = known.unwrap_or_else(|| self.is_only_read(id));
                self.read_only.insert(id, read_only);
                Some(Cause::Variable {
                    name: self.module.variable(id).name.clone(),
                    read_only,
                })
            }
            _ => None,
        }
    }

    /// Whether the variable of this name starts out holding bytes, as a string does.
    pub fn is_text(&mut self, name: &str) -> bool {
        let texts = self.texts.get_or_insert_with(|| {
            (self.module.variables.iter())
                .filter(|it| it.ty.bits() == 8 && !it.init.is_empty() && !it.managed)
                .map(|it| it.name.as_str())
                .collect()
        });
        texts.contains(name)
    }

    fn is_only_read(&mut self, id: VariableId) -> bool {
        let (module, symbol) = (self.module, Symbol::Variable(id));
        if !is_plain(module, id) || !module.unknown.is_empty() {
            return false;
        }
        let in_initialisers = self.in_initialisers.get_or_insert_with(|| {
            module
                .variables
                .iter()
                .flat_map(|it| it.symbols())
                .collect()
        });
        let mut functions = module
            .functions
            .iter()
            .filter(|it| it.is_defined())
            .enumerate();
        !in_initialisers.contains(&symbol)
            && self.budget.allows(LOOKUP * module.functions.len())
            && functions.all(|(index, function)| {
                function.body().is_ok_and(|body| {
                    if index == self.named.len() {
                        self.named.push(body.symbols());
                    }
                    !self.named[index].contains(&symbol)
                        || only_loads(body, |it| it == symbol, self.budget)
                })
            })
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
pub(super) fn loaded_variables(module: &Module, kernel: &Function, budget: &Budget) -> Vec<String> {
    let (mut bodies, mut visited) = (Vec::from_iter(kernel.body()), 0);
    let (mut called, mut named) = (FxHashSet::default(), BTreeSet::new());
    while let Some(&body) = bodies.get(visited) {
        visited += 1;
        for instruction in body.instructions() {
            let next = callee(instruction).filter(|&id| called.insert(id));
            bodies.extend(next.and_then(|id| module.function(id).body().ok()));
        }
        named.extend(body.symbols());
    }
    let are_loaded =
        |roots: &dyn Fn(Symbol) -> bool| bodies.iter().all(|it| only_loads(it, roots, budget));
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

/// Whether the variable holds numbers, which only the module's code and the host's calls change.
fn is_plain(module: &Module, id: VariableId) -> bool {
    let variable = module.variable(id);
    !variable.managed
        && variable.linkage != Linkage::Extern
        && (variable.ty.is_integer() || variable.ty.is_float())
        && variable.symbols().next().is_none()
}

fn only_loads(body: &Body, is_root: impl Fn(Symbol) -> bool, budget: &Budget) -> bool {
    let addresses = Addresses::of(body, is_root, budget);
    budget.allows_pass(body)
        && body.instructions().all(|instruction| {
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
    pub fn of(body: &Body, is_root: F, budget: &Budget) -> Self {
        let mut addresses = Self {
            is_root,
            registers: FxHashSet::default(),
        };
        // Take every register that might hold such an address, then drop those that might not.
        addresses.settle(body, budget, |registers, register, derived| {
            derived
                && body.registers[register.index()].binding.is_none()
                && registers.insert(register)
        });
        addresses.settle(body, budget, |registers, register, derived| {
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
        budget: &Budget,
        update: impl Fn(&mut FxHashSet<RegisterId>, RegisterId, bool) -> bool,
    ) {
        let mut changed = true;
        while std::mem::take(&mut changed) && budget.allows_pass(body) {
            for instruction in body.instructions() {
                let derived = self.derives(instruction);
                instruction.for_each_written(|register| {
                    changed |= update(&mut self.registers, register, derived);
                });
            }
        }
    }
}
