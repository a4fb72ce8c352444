//! Puts the bodies of device functions in place of their calls.
//!
//! Arguments and results first become `.local` variables, which is always right. [`promote`] then
//! turns into registers those that it can.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::splice::{can_bind, param_to_local, splice};
use super::{grid, promote};
use crate::budget::{Budget, ITEM};
use crate::ir::{
    Base, Body, Call, Flag, FunctionId, FunctionKind, Instruction, Linkage, LocalId, Module,
    Opcode, Operand, Space, Statement, Symbol, Type, Variable, VariableId,
};

/// The statements that inlining may add to one function.
const MAX_ADDED: usize = 20_000;
const MAX_DEPTH: usize = 64;
/// A longer function that only computes, as the slow path of `pow` does, stays a call: the analysis
/// allows those, and would learn nothing from its branches.
const SHORT: usize = 100;

/// A copy of the module in which `kernel` holds the functions that it calls, and keeps its stack
/// variables in registers. `None` if that changes nothing, or would take too long.
///
/// Calls remain where they are indirect or recursive, or would make the kernel too long. Instructions
/// keep their PTX lines. All other functions stay, as they may write the module's variables.
pub fn inline_calls(module: &Module, kernel: &str) -> Option<Module> {
    inline_within(module, kernel, &Budget::default())
}

pub(crate) fn inline_within(module: &Module, kernel: &str, budget: &Budget) -> Option<Module> {
    let (id, function) = module.kernel(kernel)?;
    let original = function.body().ok()?;
    let has_frame = original.variables.iter().any(|it| it.space == Space::Local);
    if !has_frame && original.instructions().all(|it| it.opcode != Opcode::Call) {
        return None;
    }
    let mut inliner = Inliner {
        module: module.clone(),
        budget,
        expanded: FxHashMap::default(),
        stack: Vec::new(),
        recursive: FxHashSet::default(),
    };
    let mut body = inliner.expand(original);
    promote::to_registers(&mut body, budget);
    (!budget.is_spent() && body != *original).then(|| {
        inliner.module.functions[id.index()].set_body(body);
        inliner.module
    })
}

struct Inliner<'a> {
    module: Module,
    budget: &'a Budget,
    /// Each function with its own calls inlined, or `None` if calls of it stay.
    expanded: FxHashMap<FunctionId, Option<Rc<Body>>>,
    stack: Vec<FunctionId>,
    recursive: FxHashSet<FunctionId>,
}

impl Inliner<'_> {
    fn expand(&mut self, original: &Body) -> Body {
        let mut body = original.clone();
        let mut passed = FxHashMap::<Symbol, usize>::default();
        for call in original.instructions().filter_map(Instruction::call) {
            let operands = call.results.iter().chain(call.arguments);
            for symbol in operands.filter_map(Operand::symbol) {
                *passed.entry(symbol).or_default() += 1;
            }
        }
        let mut room = MAX_ADDED;
        for statement in std::mem::take(&mut body.statements) {
            if let Statement::Instruction(call) = &statement
                && let Some(Symbol::Function(id)) = call.call().and_then(|it| it.callee.symbol())
                && let Some(callee) = self.callee(id)
                && callee.statements.len() <= room
                && let function = self.module.function(id)
                && can_bind(call, function, &body, &passed)
                && self.budget.allows(steps_to_copy(&callee))
            {
                room -= callee.statements.len();
                splice(&mut body, call, function, &callee);
            } else {
                body.statements.push(statement);
            }
        }
        let locals: Vec<_> = body.variables.iter().map(|it| it.space).collect();
        for instruction in body.instructions_mut() {
            if let Some(Base::Symbol(Symbol::Local(id))) = instruction.address().map(|it| it.base)
                && locals[id.index()] == Space::Local
            {
                param_to_local(instruction);
            }
        }
        body
    }

    fn callee(&mut self, id: FunctionId) -> Option<Rc<Body>> {
        if let Some(first) = self.stack.iter().position(|&caller| caller == id) {
            self.recursive.extend(&self.stack[first..]);
            return None;
        }
        if let Some(known) = self.expanded.get(&id) {
            return known.clone();
        }
        let function = self.module.function(id);
        let body = function.body().ok()?;
        if self.stack.len() == MAX_DEPTH || self.budget.is_spent() {
            return None;
        }
        if function.kind != FunctionKind::Device
            || !can_move(body)
            || body.statements.len() > SHORT && only_computes(body)
        {
            self.expanded.insert(id, None);
            return None;
        }
        let body = self.with_shared_hoisted(id, body.clone());
        self.stack.push(id);
        let body = self.expand(&body);
        self.stack.pop();
        let body = (!self.recursive.contains(&id)).then(|| Rc::new(body));
        self.expanded.insert(id, body.clone());
        body
    }

    /// Gives a function's shared variables to the module, so that all its copies name the same ones.
    fn with_shared_hoisted(&mut self, id: FunctionId, mut body: Body) -> Body {
        let mut hoisted = FxHashMap::default();
        for (index, variable) in (0..).zip(&mut body.variables) {
            if variable.space == Space::Shared {
                let unused = Variable::scalar(variable.name.clone(), Space::Local, Type::B8);
                let mut variable = std::mem::replace(variable, unused);
                let variables = &mut self.module.variables;
                variable.name = format!("{}$hoisted{}", variable.name, variables.len());
                let symbol = Symbol::Variable(VariableId(variables.len() as u32));
                hoisted.insert(Symbol::Local(LocalId(index)), symbol);
                variables.push(variable);
            }
        }
        if !hoisted.is_empty() {
            body.for_each_symbol_mut(&mut |it| *it = *hoisted.get(it).unwrap_or(it));
            self.module.functions[id.index()].set_body(body.clone());
        }
        body
    }
}

fn steps_to_copy(body: &Body) -> usize {
    let operands: usize = body.instructions().map(|it| it.operands.len()).sum();
    ITEM * (body.statements.len() + body.variables.len() + operands / 2) + 4 * body.registers.len()
}

/// Whether the body means the same inside another function.
fn can_move(body: &Body) -> bool {
    let is_own = |it: &Variable| {
        it.linkage != Linkage::Extern
            && matches!(it.space, Space::Local | Space::Param | Space::Shared)
    };
    let needs_own_frame = |it: &Instruction| {
        let forwards = |call: Call| {
            let mut operands = call.arguments.iter().chain(call.results);
            operands.any(|it| matches!(it.symbol(), Some(Symbol::Param(_) | Symbol::Return(_))))
        };
        it.uses_stack() || it.call().is_some_and(forwards)
    };
    // A `.param` address in a register must be that of one of its parameters.
    let takes_address = body.instructions().any(|it| {
        it.opcode == Opcode::Mov && matches!(it.sources(), [Operand::Symbol(Symbol::Param(_), _)])
    });
    let is_foreign = |it: &Instruction| {
        it.space() == Some(Space::Param)
            && !matches!(it.address().map(|it| it.base), Some(Base::Symbol(_)))
            && !(takes_address && it.opcode == Opcode::Ld)
    };
    body.variables.iter().all(is_own)
        && !body
            .instructions()
            .any(|it| needs_own_frame(it) || is_foreign(it))
}

/// Whether the body seems to touch no memory but its own and the module's tables.
fn only_computes(body: &Body) -> bool {
    let is_visible = |it: &Instruction| match (&it.opcode, it.space()) {
        (Opcode::Call | Opcode::Exit, _) => true,
        (Opcode::Cvta, Some(Space::Global)) => it.has(Flag::To),
        (Opcode::Ld, Some(Space::Global)) => false,
        (_, None | Some(Space::Global)) => it.address().is_some(),
        _ => false,
    };
    let loads = |it: &Instruction| it.opcode == Opcode::Ld && it.space() == Some(Space::Global);
    let names_variable = |it: &Instruction| {
        let mut symbols = it.operands.iter().filter_map(Operand::symbol);
        symbols.any(|symbol| matches!(symbol, Symbol::Variable(_)))
    };
    !grid::is_read_by(body)
        && !body.instructions().any(is_visible)
        && (!body.instructions().any(loads) || body.instructions().any(names_variable))
}
