//! Calls to the device runtime, which the target provides.

use super::parameters::{contents, in_param};
use super::{Exit, Flattener, Place, Result, SystemCall, made};
use crate::ir::{Instruction, Opcode, Operand, Type, Variable};
use crate::lower::Problem;

impl Flattener<'_> {
    pub(super) fn system_call(
        &mut self,
        origin: &Instruction,
        function: SystemCall,
        [results, arguments]: [&[(&Variable, Operand)]; 2],
    ) -> Result<()> {
        let expected: [&[u64]; 2] = match function {
            SystemCall::Printf => [&[4], &[8, 8]],
            SystemCall::AssertFail => [&[], &[8, 8, 4, 8, 8]],
            SystemCall::Malloc => [&[8], &[8]],
            SystemCall::AlignedMalloc => [&[8], &[8, 8]],
            SystemCall::StackOverflow => [&[], &[]],
            SystemCall::Free => [&[], &[8]],
        };
        let sizes = |all: &[(&Variable, _)]| Vec::from_iter(all.iter().map(|it| it.0.size()));
        if [sizes(results), sizes(arguments)] != expected {
            return Err(Problem::at(origin, "it has the wrong arguments"));
        }
        let access = |(formal, actual): &(&Variable, Operand)| match actual.symbol() {
            Some(variable) if formal.size() == 4 => {
                Ok((in_param(Type::B32), contents(variable, 0)))
            }
            Some(variable) => Ok((in_param(Type::B64), contents(variable, 0))),
            None => Err(Problem::at(origin, "its parameters must be `.param`")),
        };
        let mut values = Vec::new();
        for argument in arguments {
            let (ty, memory) = access(argument)?;
            let value = Operand::Register(self.new_register(Type::B64));
            self.push(made(origin, Opcode::Ld, ty, [value.clone(), memory]));
            values.push(value);
        }
        let value = self.call_target(origin, function, values);
        for result in results {
            let (ty, memory) = access(result)?;
            self.push(made(origin, Opcode::St, ty, [memory, value.clone()]));
        }
        if function == SystemCall::AssertFail {
            self.leave(Exit::Trap);
        }
        Ok(())
    }

    /// Leaves a `call` whose arguments are 64-bit registers, and returns that of its result.
    pub(super) fn call_target(
        &mut self,
        origin: &Instruction,
        function: SystemCall,
        arguments: Vec<Operand>,
    ) -> Operand {
        let value = Operand::Register(self.new_register(Type::B64));
        let operands = [
            Operand::List(vec![value.clone()]),
            Operand::Symbol(self.add_place(Place::System(function)), 0),
            Operand::List(arguments),
        ];
        self.push(made(origin, Opcode::Call, Vec::new(), operands));
        value
    }
}
