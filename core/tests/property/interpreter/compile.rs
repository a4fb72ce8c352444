//! Turns a kernel's IR into the interpreter's operations.

use rustc_hash::FxHashMap;
use troika_ptx::ir::{
    Base, Body, Flag, Function, Instruction, Modifier, Module, Opcode, Operand, Space, Special,
    Statement, Symbol, Type,
};

use super::{Action, Atomic, CTAID, Code, NCTAID, NTID, Operation, TID, Width};

const ZERO: usize = NCTAID + 3;
const ALWAYS: (usize, u64) = (ZERO, 0);

impl Code {
    /// `variables` are the addresses of the module's variables.
    pub fn new(module: &Module, name: &str, variables: &[u64]) -> Option<Self> {
        let (_, kernel) = module.kernel(name)?;
        let mut compiler = Compiler {
            module,
            variables,
            labels: Vec::new(),
            code: Self {
                name: name.into(),
                params: kernel.param_layout(),
                operations: Vec::new(),
                slots: vec![0; ZERO + 1],
            },
        };
        compiler.splice(kernel, FxHashMap::default());
        for operation in &mut compiler.code.operations {
            if let Action::Jump(target) = &mut operation.action {
                *target = compiler.labels[*target];
            }
        }
        Some(compiler.code)
    }

    pub fn has_atomics(&self) -> bool {
        (self.operations.iter()).any(|operation| matches!(operation.action, Action::Atomic(..)))
    }
}

struct Compiler<'a> {
    module: &'a Module,
    variables: &'a [u64],
    labels: Vec<usize>,
    code: Code,
}

/// One call of a function.
struct Frame<'a> {
    body: &'a Body,
    first_slot: usize,
    first_label: usize,
    /// The slots of its own parameters and results, and of those of the calls that it makes.
    passed: FxHashMap<Symbol, usize>,
}

impl Frame<'_> {
    fn end_label(&self) -> usize {
        self.first_label + self.body.label_count as usize
    }

    fn reads(&self, result: &Operand) -> bool {
        let mut is_read = false;
        for instruction in self.body.instructions() {
            instruction.for_each_read(|read| is_read |= Some(read) == result.as_register());
        }
        is_read
    }
}

impl Compiler<'_> {
    fn splice(&mut self, function: &Function, passed: FxHashMap<Symbol, usize>) {
        let mut frame = Frame {
            body: function.body().unwrap(),
            first_slot: self.code.slots.len(),
            first_label: self.labels.len(),
            passed,
        };
        let slots = frame.first_slot + frame.body.registers.len();
        self.code.slots.resize(slots, 0);
        self.labels.resize(frame.end_label() + 1, 0);
        for statement in &frame.body.statements {
            match statement {
                Statement::Label(label) => self.place(frame.first_label + label.index()),
                Statement::Instruction(instruction) => self.instruction(&mut frame, instruction),
                Statement::Pragma(_) => {}
            }
        }
        self.place(frame.end_label());
    }

    fn place(&mut self, label: usize) {
        self.labels[label] = self.code.operations.len();
    }

    fn constant(&mut self, value: u64) -> usize {
        self.code.slots.push(value);
        self.code.slots.len() - 1
    }

    fn slot(&mut self, frame: &mut Frame<'_>, operand: &Operand) -> usize {
        match *operand {
            Operand::Register(register) => frame.first_slot + register.index(),
            Operand::Int(value) => self.constant(value as u64),
            Operand::F32(bits) => self.constant(bits.into()),
            Operand::F64(bits) => self.constant(bits),
            Operand::Sink => self.constant(0),
            Operand::Special(Special::Tid(axis)) => TID + axis as usize,
            Operand::Special(Special::Ntid(axis)) => NTID + axis as usize,
            Operand::Special(Special::Ctaid(axis)) => CTAID + axis as usize,
            Operand::Special(Special::Nctaid(axis)) => NCTAID + axis as usize,
            Operand::Symbol(Symbol::Variable(id), offset) => {
                self.constant(self.variables[id.index()].wrapping_add_signed(offset))
            }
            Operand::Symbol(symbol, 0) => {
                *(frame.passed.entry(symbol)).or_insert_with(|| self.constant(0))
            }
            Operand::Address(address) => match address.base {
                Base::Register(register) => frame.first_slot + register.index(),
                Base::Symbol(symbol) => self.slot(frame, &Operand::Symbol(symbol, 0)),
                Base::Absolute => ZERO,
            },
            _ => panic!("the interpreter lacks {operand:?}"),
        }
    }

    fn call(&mut self, frame: &mut Frame<'_>, instruction: &Instruction) {
        let call = instruction.call().unwrap();
        let (Some(Symbol::Function(callee)), None) = (call.callee.symbol(), instruction.guard)
        else {
            panic!("the interpreter lacks {instruction:?}");
        };
        let ids = || (0..).map(troika_ptx::ir::ParamId);
        let arguments = ids().map(Symbol::Param).zip(call.arguments);
        let passed = arguments.chain(ids().map(Symbol::Return).zip(call.results));
        let passed = passed.map(|(symbol, operand)| (symbol, self.slot(frame, operand)));
        let passed = passed.collect();
        self.splice(self.module.function(callee), passed);
    }

    fn instruction(&mut self, frame: &mut Frame<'_>, instruction: &Instruction) {
        let label = match (&instruction.opcode, &instruction.operands[..]) {
            (Opcode::Call, _) => return self.call(frame, instruction),
            (Opcode::Membar | Opcode::Fence, _) => return,
            (Opcode::Bra, [Operand::Label(label)]) => Some(frame.first_label + label.index()),
            (Opcode::Ret | Opcode::Exit, _) => Some(frame.end_label()),
            _ => None,
        };
        let (action, used) = match label {
            Some(label) => (Action::Jump(label), Vec::new()),
            None => self.action(frame, instruction),
        };
        let mut slots = [ZERO; 5];
        slots[..used.len()].copy_from_slice(&used);
        self.code.operations.push(Operation {
            action,
            width: Width::of(instruction.types().last().unwrap_or(Type::B64)),
            guard: instruction.guard.map_or(ALWAYS, |guard| {
                let slot = frame.first_slot + guard.predicate.index();
                (slot, u64::from(!guard.negated))
            }),
            slots,
        });
    }

    fn action(&mut self, frame: &mut Frame<'_>, instruction: &Instruction) -> (Action, Vec<usize>) {
        let operands = instruction.operands.iter().flat_map(Operand::elements);
        let mut slots: Vec<_> = operands.map(|it| self.slot(frame, it)).collect();
        let ty = instruction.ty().unwrap();
        let copy = Action::Convert(Width::of(ty));
        let address = instruction.address();
        let offset = address.map_or(0, |address| address.offset);
        let is_param = instruction.space() == Some(Space::Param);
        let is_kernel = frame.first_label == 0;
        let action = match instruction.opcode {
            Opcode::Ld | Opcode::St if is_param => match address.unwrap().base {
                Base::Symbol(Symbol::Param(id)) if is_kernel => {
                    Action::Parameter(self.code.params[id.index()].start + offset as usize)
                }
                _ => copy,
            },
            Opcode::Ld => {
                slots.rotate_right(1);
                Action::Load(slots.len() - 1, offset)
            }
            Opcode::St => Action::Store(slots.len() - 1, offset),
            Opcode::Atom | Opcode::Red => {
                let returns = instruction.opcode == Opcode::Atom;
                let operation = instruction.modifiers.iter().find_map(|it| match it {
                    Modifier::Flag(flag) => Some(*flag),
                    _ => None,
                });
                let atomic = Atomic {
                    operation: operation.unwrap(),
                    ty,
                    is_used: returns && frame.reads(&instruction.operands[0]),
                };
                slots = match slots[..] {
                    [result, address, operand] => vec![result, operand, ZERO, address],
                    _ => vec![self.constant(0), slots[1], ZERO, slots[0]],
                };
                Action::Atomic(atomic, offset)
            }
            Opcode::Mov | Opcode::Cvta if slots.len() == 2 => copy,
            Opcode::Cvt if ty == Type::F32 => Action::ToFloat,
            Opcode::Selp => Action::Select,
            _ if ty.is_float() => panic!("the interpreter lacks {instruction:?}"),
            Opcode::Cvt => copy,
            Opcode::Add => Action::Add,
            Opcode::Sub => Action::Subtract,
            Opcode::Mul if instruction.has(Flag::Hi) => Action::MultiplyHigh,
            Opcode::Mul | Opcode::Mad => Action::MultiplyAdd,
            Opcode::Div => Action::Divide,
            Opcode::Rem => Action::Remainder,
            Opcode::Min => Action::Min,
            Opcode::Max => Action::Max,
            Opcode::Abs => Action::Abs,
            Opcode::And => Action::And,
            Opcode::Or => Action::Or,
            Opcode::Xor => Action::Xor,
            Opcode::Shl => Action::ShiftLeft,
            Opcode::Shr => Action::ShiftRight,
            Opcode::Neg => {
                slots.insert(1, ZERO);
                Action::Subtract
            }
            Opcode::Not => {
                slots.push(self.constant(u64::MAX));
                Action::Xor
            }
            Opcode::Setp if slots.len() == 3 => Action::Compare(instruction.compare().unwrap()),
            _ => panic!("the interpreter lacks {instruction:?}"),
        };
        (action, slots)
    }
}
