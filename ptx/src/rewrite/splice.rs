//! Replaces one call with a copy of its callee.

use rustc_hash::FxHashMap;

use crate::ir::{
    Address, Base, Body, Extent, Function, Guard, Instruction, LabelId, LocalId, Modifier, Opcode,
    Operand, RegisterId, Space, Statement, Symbol, Type, Variable,
};

/// Whether each operand of the call can become the variable of its parameter or result.
pub(super) fn can_bind(
    call: &Instruction,
    callee: &Function,
    caller: &Body,
    passed: &FxHashMap<Symbol, usize>,
) -> bool {
    let is_scalar = |it: &Variable| {
        let is_storable = it.ty.is_integer() || matches!(it.ty, Type::F32 | Type::F64);
        is_storable && it.vector == 1 && it.extent == Extent::Scalar
    };
    let fits = |(actual, formal): (&Operand, &Variable)| match *actual {
        _ if formal.space == Space::Reg && !is_scalar(formal) => false,
        Operand::Symbol(symbol @ Symbol::Local(id), 0) => {
            let variable = &caller.variables[id.index()];
            variable.space == Space::Param
                && variable.size() >= formal.size()
                && passed.get(&symbol) == Some(&1)
        }
        Operand::Register(_) | Operand::Int(_) | Operand::F32(_) | Operand::F64(_) => {
            is_scalar(formal)
        }
        _ => false,
    };
    call.call().is_some_and(|call| {
        [
            (call.arguments, &callee.params),
            (call.results, &callee.returns),
        ]
        .into_iter()
        .all(|(actuals, formals)| {
            actuals.len() == formals.len() && actuals.iter().zip(formals).all(fits)
        })
    })
}

/// Appends `callee`, the body of `function`, to `body`, in place of `call`.
pub(super) fn splice(body: &mut Body, call: &Instruction, function: &Function, callee: &Body) {
    let Some(operands) = call.call() else { return };
    let mut slots = |actuals: &[Operand], formals: &[Variable]| -> Vec<_> {
        let pairs = actuals.iter().zip(formals);
        pairs.map(|pair| slot_for(body, pair)).collect()
    };
    let params = slots(operands.arguments, &function.params);
    let returns = slots(operands.results, &function.returns);
    let (skip, end) = (body.add_label(), body.add_label());
    let copy = renumbered(callee, body, &params, &returns);

    let mut before = Vec::from_iter(call.guard.map(|guard| Instruction {
        guard: Some(Guard {
            negated: !guard.negated,
            ..guard
        }),
        ..branch(skip)
    }));
    let mut after = Vec::new();
    for ((actual, formal), &slot) in operands.arguments.iter().zip(&function.params).zip(&params) {
        if actual.symbol().is_none() {
            before.push(access(Opcode::St, formal.ty, slot, actual.clone()));
        }
    }
    for (binding, mut register) in callee.registers.iter().map(|it| it.binding).zip(0..) {
        register += body.registers.len() as u32;
        let register = Operand::Register(RegisterId(register));
        match binding {
            Some(Symbol::Param(id)) => {
                let (ty, slot) = (function.params[id.index()].ty, params[id.index()]);
                before.push(access(Opcode::Ld, ty, slot, register));
            }
            Some(Symbol::Return(id)) => {
                let (ty, slot) = (function.returns[id.index()].ty, returns[id.index()]);
                after.push(access(Opcode::St, ty, slot, register));
            }
            _ => {}
        }
    }
    for ((actual, formal), &slot) in operands.results.iter().zip(&function.returns).zip(&returns) {
        if actual.symbol().is_none() {
            after.push(access(Opcode::Ld, formal.ty, slot, actual.clone()));
        }
    }

    for register in &copy.registers {
        body.add_register(register.ty);
    }
    body.variables.extend(copy.variables);
    body.prototypes.extend(copy.prototypes);
    body.label_count += copy.label_count;
    let at_call = |it| {
        Statement::Instruction(Instruction {
            line: call.line,
            ..it
        })
    };
    let returning = |statement| match statement {
        Statement::Instruction(it) if it.opcode == Opcode::Ret => {
            Statement::Instruction(Instruction {
                guard: it.guard,
                line: it.line,
                ..branch(end)
            })
        }
        other => other,
    };
    let statements = &mut body.statements;
    statements.extend(before.into_iter().map(at_call));
    statements.extend(copy.statements.into_iter().map(returning));
    statements.push(Statement::Label(end));
    statements.extend(after.into_iter().map(at_call));
    statements.extend(call.guard.map(|_| Statement::Label(skip)));
}

/// The `.local` variable through which an argument or result passes.
fn slot_for(body: &mut Body, (actual, formal): (&Operand, &Variable)) -> Symbol {
    if let Some(symbol @ Symbol::Local(id)) = actual.symbol() {
        let variable = &mut body.variables[id.index()];
        variable.space = Space::Local;
        variable.align = Some(variable.alignment().max(formal.alignment()));
        return symbol;
    }
    (body.variables).push(Variable::scalar("passed", Space::Local, formal.ty));
    Symbol::Local(LocalId(body.variables.len() as u32 - 1))
}

/// A copy of `callee` whose ids follow those of `caller`.
fn renumbered(callee: &Body, caller: &Body, params: &[Symbol], returns: &[Symbol]) -> Body {
    let mut copy = callee.clone();
    let registers = caller.registers.len() as u32;
    copy.for_each_symbol_mut(&mut |symbol| match symbol {
        Symbol::Param(id) => *symbol = params[id.index()],
        Symbol::Return(id) => *symbol = returns[id.index()],
        Symbol::Local(id) => id.0 += caller.variables.len() as u32,
        Symbol::Variable(_) | Symbol::Function(_) => {}
    });
    copy.for_each_leaf_mut(|operand| match operand {
        Operand::Register(id)
        | Operand::Not(id)
        | Operand::Part { register: id, .. }
        | Operand::Address(Address {
            base: Base::Register(id),
            ..
        }) => id.0 += registers,
        Operand::Label(label) => label.0 += caller.label_count,
        Operand::Labels(labels) => labels.iter_mut().for_each(|it| it.0 += caller.label_count),
        Operand::Prototype(id) => id.0 += caller.prototypes.len() as u32,
        _ => {}
    });
    for statement in &mut copy.statements {
        match statement {
            Statement::Label(label) => label.0 += caller.label_count,
            Statement::Instruction(instruction) => {
                if let Some(guard) = &mut instruction.guard {
                    guard.predicate.0 += registers;
                }
                if matches!(
                    instruction.address().map(|it| it.base),
                    Some(Base::Register(_))
                ) {
                    param_to_local(instruction);
                }
            }
            Statement::Pragma(_) => {}
        }
    }
    copy
}

pub(super) fn param_to_local(instruction: &mut Instruction) {
    for modifier in &mut instruction.modifiers {
        if *modifier == Modifier::Space(Space::Param) {
            *modifier = Modifier::Space(Space::Local);
        }
    }
}

fn branch(to: LabelId) -> Instruction {
    Instruction::new(Opcode::Bra, Vec::new(), vec![Operand::Label(to)])
}

/// A load from a slot, or a store to it.
fn access(opcode: Opcode, ty: Type, slot: Symbol, value: Operand) -> Instruction {
    let address = Operand::Address(Address {
        base: Base::Symbol(slot),
        offset: 0,
    });
    let operands = match opcode {
        Opcode::St => vec![address, value],
        _ => vec![value, address],
    };
    let modifiers = vec![Modifier::Space(Space::Local), Modifier::Type(ty)];
    Instruction::new(opcode, modifiers, operands)
}
