//! The table of a kernel's accesses to global memory.

use std::collections::{BTreeSet, HashMap};

use troika_ptx::analysis::{Access, AccessKind, Program, Update};
use troika_ptx::ir::{Body, Module, Opcode, Operand, Space, Symbol, VariableId};

use super::arguments::{Arguments, Root};
use super::formulas::{OWN_ADDRESS, formulas};
use super::lines::Lines;
use super::sum::Sum;

/// Accesses that differ only by a constant, as those of an unrolled loop do.
pub struct Row {
    kind: AccessKind,
    action: String,
    bytes: u32,
    base: String,
    /// Without its constant term. `None` if it depends on data.
    offset: Option<Sum>,
    constants: BTreeSet<i64>,
    /// Of the first.
    line: u32,
}

pub fn rows(module: &Module, body: &Body, program: &Program, arguments: &Arguments) -> Vec<Row> {
    let formulas = formulas(program, arguments);
    let variables = variables_by_line(module, body);
    let mut accesses: Vec<_> = program.blocks.iter().flat_map(|it| &it.accesses).collect();
    accesses.sort_by_key(|access| access.line);
    let mut rows = Vec::<Row>::new();
    for access in accesses {
        let (formula, roots) = (
            &formulas[access.address],
            arguments.roots_of(access.address),
        );
        let mut offset = formula.sum.plus(&Sum::constant(access.offset), 1);
        let mut bases = Vec::new();
        for root in roots {
            let (term, base) = match (*root, variables.get(&access.line)) {
                (Root::Argument(at), _) => (arguments.name(at), arguments.name(at)),
                (Root::Own, Some(&id)) => (
                    OWN_ADDRESS.into(),
                    super::demangled(&module.variable(id).name),
                ),
                // Shared or local memory, through a generic address.
                (Root::Own, None) => continue,
                (Root::Loaded, _) => (String::new(), "a loaded pointer".into()),
            };
            offset = offset.plus(&offset.common(&Sum::name(term)), -1);
            bases.push(base);
        }
        if roots.is_empty() {
            bases.push("no argument".into());
        } else if bases.is_empty() {
            continue;
        }
        let (offset, constant) = offset.split_constant();
        let row = Row {
            kind: access.kind,
            action: action(access),
            bytes: access.bytes,
            base: bases.join(" or "),
            offset: (!formula.depends_on_data).then_some(offset),
            constants: [constant].into(),
            line: access.line,
        };
        match rows.iter_mut().find(|it| it.key() == row.key()) {
            Some(known) => known.constants.extend(row.constants),
            None => rows.push(row),
        }
    }
    rows
}

impl Row {
    pub const HEADINGS: [&str; 5] = ["Access", "Bytes", "Of", "Where", "At byte"];

    fn key(&self) -> (&str, u32, &str, &Option<Sum>) {
        (&self.action, self.bytes, &self.base, &self.offset)
    }

    /// What it reads, if data decides where.
    pub fn gathers(&self) -> Option<&str> {
        (self.kind == AccessKind::Read && self.offset.is_none()).then_some(&self.base)
    }

    pub fn cells(&self, lines: &Lines) -> Vec<String> {
        let constants: Vec<_> = self.constants.iter().map(i64::to_string).collect();
        let choice = match &constants[..] {
            [a, b, _, _, .., last] => format!("{{{a}, {b}, ..., {last}}}"),
            few => format!("{{{}}}", few.join(", ")),
        };
        let offset = match (&self.offset, self.constants.first()) {
            (None, _) => "depends on data".into(),
            (Some(sum), Some(&only)) if constants.len() == 1 => {
                sum.plus(&Sum::constant(only), 1).to_string()
            }
            (Some(sum), _) if sum.as_constant().is_some() => choice,
            (Some(sum), _) => format!("{sum} + {choice}"),
        };
        let (action, base) = (self.action.clone(), self.base.clone());
        vec![
            action,
            self.bytes.to_string(),
            base,
            lines.place(self.line),
            offset,
        ]
    }
}

fn action(access: &Access) -> String {
    let action = match (access.kind, access.update) {
        (AccessKind::Read, _) => "read".into(),
        (AccessKind::Write, _) => "write".into(),
        (_, Some(Update::Reduce(it))) => format!("atomic {:?}", it.op).to_lowercase(),
        (AccessKind::Atomic, _) => "atomic".into(),
    };
    if access.ordered {
        format!("ordered {action}")
    } else {
        action
    }
}

/// The module variable that the address on each PTX line is computed from.
fn variables_by_line(module: &Module, body: &Body) -> HashMap<u32, VariableId> {
    let (mut held, mut by_line) = (HashMap::new(), HashMap::new());
    for it in body.instructions() {
        let variable_in = |operand: &Operand| {
            let mut found = match operand.symbol() {
                Some(Symbol::Variable(id)) if module.variable(id).space != Space::Shared => {
                    Some(id)
                }
                _ => None,
            };
            operand.for_each_register(&mut |id| found = held.get(&id).copied());
            found
        };
        if let Some(address) = it.address() {
            by_line.extend(variable_in(&Operand::Address(address)).map(|id| (it.line, id)));
        } else if let Some(id) = it.sources().iter().find_map(variable_in)
            && it.opcode != Opcode::Setp
        {
            it.for_each_written(|register| _ = held.insert(register, id));
        }
    }
    by_line
}
