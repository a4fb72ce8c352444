//! Replaces `%ctaid` and `%nctaid` with registers that are set once, at the kernel's entry.

use crate::ir::{
    Address, Base, Body, Function, Instruction, Modifier, Opcode, Operand, ParamId, ParseError,
    RegisterId, Space, Special, Statement, Symbol, Type, Variable,
};

/// The suffixes of the appended parameters' names, in order.
const PARAMS: [&str; 6] = [
    "first_x", "first_y", "first_z", "grid_x", "grid_y", "grid_z",
];

pub(super) fn is_read_by(body: &Body) -> bool {
    let operands = body
        .instructions()
        .flat_map(|instruction| &instruction.operands);
    operands
        .flat_map(Operand::elements)
        .any(|operand| slot_of(operand).is_some())
}

pub(super) fn take_from_params(kernel: &mut Function) -> Result<(), ParseError> {
    let mut body = kernel.body()?.clone();
    let first_param = kernel.params.len();
    for suffix in PARAMS {
        let name = format!("{}_part_{suffix}", kernel.name);
        kernel
            .params
            .push(Variable::scalar(name, Space::Param, Type::U32));
    }

    let mut used = [const { None }; PARAMS.len()];
    for statement in &mut body.statements {
        if let Statement::Instruction(instruction) = statement {
            widen_legacy_move(instruction);
        }
    }
    body.for_each_leaf_mut(|operand| {
        if let Some(slot) = slot_of(operand) {
            used[slot] = Some(operand.clone());
        }
    });

    let mut prologue = Vec::new();
    let mut replacements = [None; PARAMS.len()];
    for (slot, special) in used.into_iter().enumerate() {
        let Some(special) = special else { continue };
        let value = body.add_register(Type::B32);
        prologue.push(load(value, ParamId((first_param + slot) as u32)));
        if matches!(special, Operand::Special(Special::Ctaid(_))) {
            let (value, index) = (
                Operand::Register(value),
                Operand::Register(body.add_register(Type::B32)),
            );
            prologue.push(on_u32(Opcode::Mov, vec![index.clone(), special]));
            prologue.push(on_u32(Opcode::Add, vec![value.clone(), value, index]));
        }
        replacements[slot] = Some(value);
    }
    body.for_each_leaf_mut(|operand| {
        if let Some(register) = slot_of(operand).and_then(|slot| replacements[slot]) {
            *operand = Operand::Register(register);
        }
    });
    body.statements
        .splice(0..0, prologue.into_iter().map(Statement::Instruction));
    kernel.set_body(body);
    Ok(())
}

/// The index in [`PARAMS`] of the parameter that goes with a special register.
fn slot_of(operand: &Operand) -> Option<usize> {
    match operand {
        Operand::Special(Special::Ctaid(axis)) => Some(*axis as usize),
        Operand::Special(Special::Nctaid(axis)) => Some(3 + *axis as usize),
        _ => None,
    }
}

/// `mov.u16` may read the low half of a special register, but not of an ordinary one.
fn widen_legacy_move(instruction: &mut Instruction) {
    if instruction.opcode == Opcode::Mov
        && instruction.ty().is_some_and(|ty| ty.bits() == 16)
        && instruction
            .sources()
            .iter()
            .any(|source| slot_of(source).is_some())
    {
        instruction.opcode = Opcode::Cvt;
        instruction.modifiers = vec![Modifier::Type(Type::U16), Modifier::Type(Type::U32)];
    }
}

fn load(into: RegisterId, param: ParamId) -> Instruction {
    let address = Address {
        base: Base::Symbol(Symbol::Param(param)),
        offset: 0,
    };
    let modifiers = vec![Modifier::Space(Space::Param), Modifier::Type(Type::U32)];
    Instruction::new(
        Opcode::Ld,
        modifiers,
        vec![Operand::Register(into), Operand::Address(address)],
    )
}

fn on_u32(opcode: Opcode, operands: Vec<Operand>) -> Instruction {
    Instruction::new(opcode, vec![Modifier::Type(Type::U32)], operands)
}
