//! Reads of a kernel's parameters, resolved to offsets in the launch's buffer.

use std::ops::Range;

use super::translate::Translator;
use super::{Op, ValueId};
use crate::ir::{Instruction, Opcode, Operand, Symbol, Type};

impl Translator<'_> {
    /// nvcc reads the fields of a struct parameter through a register that holds its address.
    pub(super) fn param_address(&mut self, instruction: &Instruction) -> Option<ValueId> {
        let (param, offset) = match (&instruction.opcode, instruction.sources()) {
            (Opcode::Mov, [Operand::Symbol(Symbol::Param(param), offset)]) => {
                (param.index(), *offset)
            }
            (Opcode::Add, [Operand::Register(base), Operand::Int(more)]) => {
                let (param, offset) = *self.param_addresses.get(&self.ssa.read(*base))?;
                (param, offset.checked_add(*more)?)
            }
            _ => return None,
        };
        let value = self.ssa.fresh(Op::OwnAddress, instruction.ty()?.bits());
        self.param_addresses.insert(value, (param, offset));
        Some(value)
    }

    pub(super) fn load_param(
        &mut self,
        load: &Instruction,
        ty: Type,
        guard: Option<ValueId>,
    ) -> Option<()> {
        let address = load.address().filter(|_| ty.bits() <= 64)?;
        let base = self.base(address);
        let (param, offset) = *self.param_addresses.get(&base)?;
        let results = load.destination()?.elements();
        let first = usize::try_from(offset.checked_add(address.offset)?).ok()?;
        let width = ty.bytes() as usize;
        if results.len() != usize::from(load.vector())
            || first + results.len() * width > self.params[param].len()
        {
            return None;
        }
        for (index, result) in results.iter().enumerate() {
            let at = self.params[param].start + first + index * width;
            let value = self.ssa.leaf(Op::Param(at), ty.bits());
            result.for_each_register(&mut |register| {
                self.write(register, value, ty.is_signed(), guard)
            });
        }
        Some(())
    }

    pub(super) fn address_of(&mut self, symbol: Symbol) -> ValueId {
        let value = self.ssa.fresh(Op::OwnAddress, 64);
        if let Symbol::Param(param) = symbol {
            self.param_addresses.insert(value, (param.index(), 0));
        }
        value
    }

    /// The parameters whose address goes anywhere but into a load at a constant offset.
    pub(super) fn indexed_params(&self) -> Vec<Range<usize>> {
        let computed = self.ssa.values.iter().flat_map(|value| value.op.operands());
        let used = self.blocks.iter().flat_map(|block| {
            block
                .observed
                .iter()
                .copied()
                .chain(block.accesses.iter().map(|access| access.address))
        });
        let escaped = computed
            .chain(used)
            .filter_map(|value| self.param_addresses.get(&value));
        let mut params: Vec<_> = escaped.map(|&(param, _)| param).collect();
        params.sort_unstable();
        params.dedup();
        params
            .into_iter()
            .map(|param| self.params[param].clone())
            .collect()
    }
}
