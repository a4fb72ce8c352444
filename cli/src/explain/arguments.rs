//! A kernel's arguments: their names, and which of them its addresses are based on.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use troika_ptx::analysis::{Binary, Op, Program, ValueId};
use troika_ptx::ir::{Base, Body, Extent, Function, Opcode, Space, Symbol};

/// What an address is based on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Root {
    /// A pointer that was loaded from memory.
    Loaded,
    /// The word at this offset of the parameters.
    Argument(usize),
    /// A variable, in any state space.
    Own,
}

pub struct Arguments {
    /// The bytes and the name of each parameter, and whether it is a struct.
    params: Vec<(Range<usize>, String, bool)>,
    /// By [`ValueId`].
    roots: Vec<BTreeSet<Root>>,
    /// The offsets of the words that are used as pointers.
    pub pointers: BTreeSet<usize>,
    /// The words that are compared with a pointer or subtracted from one, and that pointer.
    pub ends: BTreeMap<usize, usize>,
}

impl Arguments {
    /// `lifted` names the variables that the kernel's last parameters point to.
    pub fn new(kernel: &Function, body: &Body, lifted: &[String], program: &Program) -> Self {
        let own = kernel.params.len() - lifted.len();
        let names = (0..own).map(|index| format!("arg{index}"));
        let names = names.chain(lifted.iter().map(|name| super::demangled(name)));
        let params = (kernel
            .param_layout()
            .into_iter()
            .zip(names)
            .zip(&kernel.params))
        .map(|((bytes, name), param)| (bytes, name, param.extent != Extent::Scalar));
        let converted = converted_to_global(kernel, body);
        let roots = roots(program, &converted);
        let accesses = program.blocks.iter().flat_map(|block| &block.accesses);
        let offsets = |value: ValueId| {
            roots[value].iter().filter_map(|root| match root {
                Root::Argument(offset) => Some(*offset),
                _ => None,
            })
        };
        let pointers: BTreeSet<_> = accesses.flat_map(|it| offsets(it.address)).collect();
        let mut ends = BTreeMap::new();
        for value in &program.values {
            if let Op::Compare(_, a, b) | Op::Binary(Binary::Sub, a, b) = value.op {
                let is_difference = matches!(value.op, Op::Binary(..));
                // `pointer - count` is no difference of pointers.
                for (end, start) in [(a, b), (b, a)]
                    .into_iter()
                    .take(2 - usize::from(is_difference))
                {
                    if let Some(end) = offsets(end).find(|it| !pointers.contains(it))
                        && let Some(start) = offsets(start).find(|it| pointers.contains(it))
                    {
                        ends.insert(end, start);
                    }
                }
            }
        }
        let mut pointers = pointers;
        pointers.extend(converted.iter().filter(|it| !ends.contains_key(it)));
        Self {
            params: params.collect(),
            roots,
            pointers,
            ends,
        }
    }

    /// `arg2`, or `arg2@8` for the field 8 bytes into a struct.
    pub fn name(&self, offset: usize) -> String {
        match self.params.iter().find(|it| it.0.contains(&offset)) {
            Some((bytes, name, true)) => format!("{name}@{}", offset - bytes.start),
            Some((_, name, false)) => name.clone(),
            None => format!("args@{offset}"),
        }
    }

    /// The length of the packed parameters.
    pub fn bytes(&self) -> usize {
        self.params.last().map_or(0, |it| it.0.end)
    }

    /// More than one if the kernel chooses among pointers.
    pub fn roots_of(&self, address: ValueId) -> &BTreeSet<Root> {
        &self.roots[address]
    }
}

/// PTX has no pointer type, but nvcc converts most pointer arguments with `cvta`.
fn converted_to_global(kernel: &Function, body: &Body) -> BTreeSet<usize> {
    let layout = kernel.param_layout();
    let (mut loaded, mut converted) = (HashMap::new(), BTreeSet::new());
    for it in body.instructions() {
        if let Some(address) = it.address()
            && let Base::Symbol(Symbol::Param(param)) = address.base
            && let Ok(offset) = usize::try_from(address.offset)
            && it.opcode == Opcode::Ld
            && it.ty().is_some_and(|ty| ty.bits() == 64)
        {
            let words = layout[param.index()].clone().skip(offset).step_by(8);
            loaded.extend(
                it.destination()
                    .map_or(&[][..], |it| it.elements())
                    .iter()
                    .zip(words),
            );
        } else if it.opcode == Opcode::Cvta && it.space() == Some(Space::Global) {
            converted.extend(it.sources().first().and_then(|from| loaded.get(from)));
        }
    }
    converted
}

fn roots(program: &Program, converted: &BTreeSet<usize>) -> Vec<BTreeSet<Root>> {
    // How likely the value is the pointer, when it is added to another.
    let rank = |roots: &BTreeSet<Root>| {
        let rank = |root: &Root| match root {
            Root::Loaded => 1,
            Root::Argument(offset) if !converted.contains(offset) => 2,
            Root::Argument(_) | Root::Own => 3,
        };
        roots.iter().map(rank).max()
    };
    let mut all = vec![BTreeSet::new(); program.values.len()];
    for &id in program
        .order
        .iter()
        .filter(|&&id| program.values[id].bits == 64)
    {
        let union = |values: &[ValueId]| values.iter().flat_map(|&it| all[it].clone()).collect();
        all[id] = match program.values[id].op {
            Op::Param(offset) => [Root::Argument(offset)].into(),
            Op::OwnAddress => [Root::Own].into(),
            Op::Unknown => [Root::Loaded].into(),
            Op::Binary(Binary::Add, a, b) if rank(&all[b]) > rank(&all[a]) => union(&[b]),
            Op::Binary(Binary::Add | Binary::Sub | Binary::And | Binary::Or, a, _) => union(&[a]),
            Op::Binary(Binary::Min { .. } | Binary::Max { .. }, a, b) => union(&[a, b]),
            Op::Select {
                then, otherwise, ..
            } => union(&[then, otherwise]),
            Op::Phi { .. } | Op::Carried { .. } => union(&program.values[id].op.operands()),
            _ => continue,
        };
    }
    all
}
