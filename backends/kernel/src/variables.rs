//! Which of a module's variables have memory, and what is in it at first.

use troika_core::backend;
use troika_ptx::ir::{Datum, Linkage, Space, Symbol, Type, Variable, VariableId};
use troika_ptx::lower::function_address;

pub fn has_memory(variable: &Variable) -> bool {
    matches!(variable.space, Space::Global | Space::Const) && variable.linkage != Linkage::Extern
}

/// At least what `cudaMalloc` gives, and so what programs assume of any device memory.
pub fn alignment(variable: &Variable) -> u64 {
    variable.alignment().max(256).into()
}

/// The variables that have memory in one load of a module, each with its address.
pub struct Placed<I>(pub I);

impl<'a, I: Iterator<Item = (&'a Variable, u64)>> Placed<I> {
    pub fn is_managed(mut self, variable: backend::Variable) -> bool {
        (self.0).any(|(it, address)| it.managed && address == variable.address)
    }

    /// A managed one may be its library's, and is listed when it is asked for.
    pub fn own(self) -> Vec<backend::Variable> {
        let own = self.0.filter(|(it, _)| it.size() > 0 && !it.managed);
        own.map(|(it, address)| backend::Variable {
            address,
            bytes: it.size(),
        })
        .collect()
    }
}

/// Its first bytes; the others are zero. The error is a cause for [`crate::Processor::bad_initialiser`].
pub fn initial_bytes(
    variable: &Variable,
    address_of: impl Fn(VariableId) -> Option<u64>,
) -> Result<Vec<u8>, &'static str> {
    let mut bytes = Vec::new();
    for datum in &variable.init {
        let bits: i128 = match (*datum, variable.ty) {
            (Datum::Packed(run), _) => {
                bytes.extend(run);
                continue;
            }
            (Datum::Int(value), Type::F32) => (value as f32).to_bits().into(),
            (Datum::Int(value), Type::F64) => (value as f64).to_bits().into(),
            (Datum::Int(value), _) => value.into(),
            (Datum::F32(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits().into(),
            (Datum::F64(bits), Type::F32) => (f64::from_bits(bits) as f32).to_bits().into(),
            (Datum::F32(bits), Type::F32 | Type::B32) => bits.into(),
            (Datum::F64(bits), Type::F64 | Type::B64) => bits.into(),
            (
                Datum::Address {
                    symbol,
                    offset,
                    byte,
                    ..
                },
                ty,
            ) if byte.is_some() || ty.bits() == 64 => {
                let address = match symbol {
                    Symbol::Variable(id) => address_of(id),
                    Symbol::Function(id) => Some(function_address(id)),
                    _ => None,
                };
                let address = address
                    .ok_or("it points to a variable that is not in this module's global memory, or is managed and points to one that is not")?;
                let address = address.wrapping_add_signed(offset);
                byte.map_or(address, |byte| address >> (8 * byte) & 0xff)
                    .into()
            }
            _ => return Err("a value does not fit its type"),
        };
        bytes.extend(&bits.to_le_bytes()[..variable.ty.bytes() as usize]);
    }
    Ok(bytes)
}
