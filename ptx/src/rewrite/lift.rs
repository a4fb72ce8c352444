//! Turns the module variables that a kernel writes into pointer parameters.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::budget::Budget;
use crate::ir::{
    Address, Base, Body, Flag, Instruction, Linkage, Modifier, Module, Opcode, Operand, ParamId,
    RegisterId, Space, Statement, Symbol, Type, Variable, VariableId,
};

/// A copy of the module in which `kernel` finds the `.global` variables that it may write through
/// 8-byte parameters after its own, and those variables' names in the same order. `None` if there
/// are none, or finding them would take too long.
///
/// A variable stays as it is if the kernel could also reach it in another way: through a function
/// that it calls, or an address in an initialiser. So do managed and external variables, and those
/// that start out holding addresses. So does one whose address the kernel stores, passes on or
/// compares with another pointer, since the parameter will point to a copy.
pub fn lift_variables(module: &Module, kernel: &str) -> Option<(Module, Vec<String>)> {
    let (id, function) = module.kernel(kernel)?;
    let original = function.body().ok()?;
    let budget = Budget::default();
    let mut lifted: Vec<_> = original
        .symbols()
        .into_iter()
        .filter_map(|symbol| match symbol {
            Symbol::Variable(id) => Some(id),
            _ => None,
        })
        .filter(|&id| {
            is_plain(module.variable(id))
                && is_written_in_place(original, Symbol::Variable(id), &budget)
        })
        .collect();
    if lifted.is_empty() || budget.is_spent() {
        return None;
    }
    let initialisers = module.variables.iter().chain(&original.variables);
    let mut elsewhere: FxHashSet<_> = initialisers.flat_map(Variable::symbols).collect();
    for symbol in module.named_from(id).ok()? {
        if let Symbol::Function(callee) = symbol
            && callee != id
            && let Ok(body) = module.function(callee).body()
        {
            elsewhere.extend(body.symbols());
            elsewhere.extend(body.variables.iter().flat_map(Variable::symbols));
        }
    }
    lifted.retain(|&id| !elsewhere.contains(&Symbol::Variable(id)));
    lifted.sort_unstable();
    if lifted.is_empty() {
        return None;
    }

    let mut copy = module.clone();
    let kernel = &mut copy.functions[id.index()];
    kernel.set_body(through_params(original, &lifted, function.params.len()));
    for index in 0..lifted.len() {
        let name = format!("{}_variable_{index}", kernel.name);
        (kernel.params).push(Variable::scalar(name, Space::Param, Type::U64));
    }
    let names = lifted.iter().map(|&id| module.variable(id).name.clone());
    Some((copy, names.collect()))
}

fn is_plain(variable: &Variable) -> bool {
    variable.space == Space::Global
        && !variable.managed
        && variable.linkage != Linkage::Extern
        && variable.size() > 0
        && (variable.ty.is_integer() || variable.ty.is_float())
        && variable.symbols().next().is_none()
}

/// Whether something computed from the symbol's address is that of a write, and none is used as a value.
fn is_written_in_place(body: &Body, symbol: Symbol, budget: &Budget) -> bool {
    let mut derived = FxHashSet::<RegisterId>::default();
    let mut is_written = false;
    while budget.allows_pass(body) {
        let known = derived.len();
        for it in body.instructions() {
            let (mut as_address, mut as_value) = (false, 0);
            for source in it.sources() {
                let mut uses = false;
                source.for_each_leaf(&mut |leaf| uses |= leaf.symbol() == Some(symbol));
                source.for_each_register(&mut |id| uses |= derived.contains(&id));
                match source {
                    Operand::Address(_) => as_address |= uses,
                    _ => as_value += usize::from(uses),
                }
            }
            match it.opcode {
                Opcode::Ld | Opcode::Ldu | Opcode::Prefetch | Opcode::Prefetchu => {}
                _ if as_value == 0 => is_written |= as_address,
                Opcode::Setp if as_value == 2 => {}
                Opcode::Setp | Opcode::Call => return false,
                _ if it.address().is_some() => return false,
                _ => it.for_each_written(|id| _ = derived.insert(id)),
            }
        }
        if derived.len() == known {
            return is_written;
        }
    }
    false
}

fn through_params(original: &Body, lifted: &[VariableId], first_param: usize) -> Body {
    let mut body = original.clone();
    let mut prologue = Vec::new();
    let mut next = body.registers.len() as u32;
    let mut compute = |opcode, mut modifiers: Vec<Modifier>, sources: &[Operand]| {
        let result = RegisterId(next);
        next += 1;
        modifiers.push(Modifier::Type(Type::U64));
        let operands = [&[Operand::Register(result)], sources].concat();
        prologue.push(Statement::Instruction(Instruction::new(
            opcode, modifiers, operands,
        )));
        result
    };
    let mut bases = FxHashMap::default();
    for (param, &id) in (first_param as u32..).zip(lifted) {
        let param = Operand::Address(Address {
            base: Base::Symbol(Symbol::Param(ParamId(param))),
            offset: 0,
        });
        let generic = compute(Opcode::Ld, vec![Modifier::Space(Space::Param)], &[param]);
        let to_global = vec![Modifier::Flag(Flag::To), Modifier::Space(Space::Global)];
        let base = compute(Opcode::Cvta, to_global, &[Operand::Register(generic)]);
        bases.insert(Symbol::Variable(id), base);
    }
    body.for_each_leaf_mut(|operand| {
        let Some(&base) = operand.symbol().and_then(|symbol| bases.get(&symbol)) else {
            return;
        };
        match operand {
            Operand::Address(address) => address.base = Base::Register(base),
            Operand::Symbol(_, offset) if *offset != 0 => {
                let sources = [Operand::Register(base), Operand::Int(*offset)];
                *operand = Operand::Register(compute(Opcode::Add, Vec::new(), &sources));
            }
            _ => *operand = Operand::Register(base),
        }
    });
    while body.registers.len() < next as usize {
        body.add_register(Type::B64);
    }
    body.statements.splice(0..0, prologue);
    body
}
