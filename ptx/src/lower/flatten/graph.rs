//! A kernel as one control-flow graph.

use crate::ir::system_call::SystemCall;
use crate::ir::{
    Flag, Instruction, Opcode, Operand, Order, RegisterId, Space, Symbol, Type, VariableId,
};

/// A block's index, or `None` where the thread ends.
pub type Target = Option<usize>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Jump(Target),
    /// To the first target if the predicate holds, else to the second.
    Branch(RegisterId, [Target; 2]),
    Trap,
    /// An indirect call that matched no function.
    BadCall,
}

impl Exit {
    pub fn targets_mut(&mut self) -> &mut [Target] {
        match self {
            Self::Jump(target) => std::slice::from_mut(target),
            Self::Branch(_, targets) => targets,
            Self::Trap | Self::BadCall => &mut [],
        }
    }

    pub fn successors(mut self) -> Vec<usize> {
        self.targets_mut().iter().flatten().copied().collect()
    }
}

/// Instructions without guards or branches. One that [`waits`] is always the first.
#[derive(Clone)]
pub struct Block {
    pub instructions: Vec<Instruction>,
    pub exit: Exit,
}

impl Block {
    pub fn empty(exit: Exit) -> Self {
        Self {
            instructions: Vec::new(),
            exit,
        }
    }
}

/// Whom an instruction waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peers {
    Warp,
    Block,
}

pub fn waits(instruction: &Instruction) -> Option<Peers> {
    use Opcode::*;
    match instruction.opcode {
        Bar | Barrier if instruction.has(Flag::Warp) => Some(Peers::Warp),
        Bar | Barrier => Some(Peers::Block),
        Shfl | Vote | Match | Redux if instruction.has(Flag::Sync) => Some(Peers::Warp),
        _ => None,
    }
}

/// Whether an instruction is one that programs use to see another thread's store.
pub fn may_poll(instruction: &Instruction, is_read: impl Fn(&usize) -> bool) -> bool {
    use Opcode::*;
    match instruction.opcode {
        Ld if instruction.space() == Some(Space::Local) => false,
        Ld => {
            instruction.order().is_some_and(|it| it != Order::Weak)
                || instruction.has(Flag::Cv)
                || instruction.has(Flag::Cg)
        }
        Atom => writes(instruction).iter().any(is_read),
        Mbarrier | Membar | Fence | Nanosleep => true,
        _ => false,
    }
}

/// The callee of a `call` that passes registers to or from a subroutine.
#[derive(Clone, Copy)]
pub enum Handover {
    /// Runs the subroutine with this index.
    Call(usize),
    /// A subroutine's first instruction receives its arguments as results, and its last gives its
    /// results as arguments.
    Edge,
}

/// Where a symbol is. Offsets are in bytes.
#[derive(Clone, Copy)]
pub enum Place {
    Shared(u64),
    DynamicShared,
    /// In the thread's own memory, as the parameters of calls are too.
    Local(u64),
    /// The end of the thread's own memory, which the launch decides if the kernel has a stack.
    StackEnd,
    /// In the kernel's packed parameters.
    Param(u64),
    /// An index into [`Graph::variables`].
    Variable(Space, usize),
    /// The value of a pointer to a device function.
    Function(u64),
    System(SystemCall),
    Handover(Handover),
}

/// Block 0 is the entry.
#[derive(Default)]
pub struct Graph {
    pub blocks: Vec<Block>,
    /// The blocks of functions that stand apart, each with its index. They neither wait, poll nor
    /// recurse; one returns where its thread would end, and reads no register but its own.
    pub subroutines: Vec<(usize, Vec<Block>)>,
    /// The first is the carry flag.
    pub registers: Vec<Type>,
    /// Every symbol is a [`Symbol::Local`] that indexes this.
    pub places: Vec<Place>,
    /// The module's global and constant variables that the kernel names.
    pub variables: Vec<VariableId>,
    pub static_shared_bytes: u64,
    pub dynamic_shared_offset: u64,
    /// For each thread; a multiple of every local variable's alignment.
    pub local_bytes: u64,
    /// If a stack follows `local_bytes`: what each thread's local memory must be aligned to.
    pub stack_alignment: Option<u64>,
}

impl Graph {
    pub const CARRY: RegisterId = RegisterId(0);

    pub fn place(&self, symbol: Symbol) -> Place {
        match symbol {
            Symbol::Local(id) => self.places[id.index()],
            _ => unreachable!("flattening renames every symbol"),
        }
    }

    pub fn names_local_memory(&self, instruction: &Instruction) -> bool {
        let mut symbols = instruction.operands.iter().filter_map(Operand::symbol);
        instruction.space() == Some(Space::Local)
            || symbols.any(|symbol| matches!(self.place(symbol), Place::Local(_)))
    }

    /// Moves a block's instructions from `position` on, and its exit, to a new block. Returns that.
    pub fn split(&mut self, block: usize, position: usize) -> &mut Block {
        let last = self.blocks.len();
        let block = &mut self.blocks[block];
        let instructions = block.instructions.split_off(position);
        let exit = std::mem::replace(&mut block.exit, Exit::Jump(Some(last)));
        self.blocks.push(Block { instructions, exit });
        &mut self.blocks[last]
    }

    /// Those of the subroutines too.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        let apart = self.subroutines.iter().flat_map(|it| &it.1);
        (self.blocks.iter().chain(apart)).flat_map(|block| &block.instructions)
    }

    pub fn predecessors(&self) -> Vec<Vec<usize>> {
        let mut predecessors = vec![Vec::new(); self.blocks.len()];
        for (index, block) in self.blocks.iter().enumerate() {
            for next in block.exit.successors() {
                predecessors[next].push(index);
            }
        }
        predecessors
    }

    /// Sends edges past empty blocks, so that a branch to a lone `ret` is seen to end the thread.
    pub fn skip_empty_blocks(&mut self) {
        for index in (0..self.blocks.len()).rev() {
            let mut exit = self.blocks[index].exit;
            for target in exit.targets_mut() {
                // Bounded, as empty blocks may form a loop.
                for _ in 0..64 {
                    match target.map(|block| &self.blocks[block]) {
                        Some(Block {
                            instructions,
                            exit: Exit::Jump(next),
                        }) if instructions.is_empty() => *target = *next,
                        _ => break,
                    }
                }
            }
            self.blocks[index].exit = match exit {
                Exit::Branch(_, [first, second]) if first == second => Exit::Jump(first),
                exit => exit,
            };
        }
    }
}

pub fn reads_carry(instruction: &Instruction) -> bool {
    matches!(
        instruction.opcode,
        Opcode::Addc | Opcode::Subc | Opcode::Madc
    )
}

/// The registers that an instruction reads, the carry flag included.
pub fn reads(instruction: &Instruction) -> Vec<usize> {
    let mut registers = Vec::from_iter(reads_carry(instruction).then_some(Graph::CARRY.index()));
    instruction.for_each_read(|register| registers.push(register.index()));
    registers
}

/// The registers that an instruction writes, the carry flag included.
pub fn writes(instruction: &Instruction) -> Vec<usize> {
    let mut registers = Vec::from_iter(instruction.has(Flag::Cc).then_some(Graph::CARRY.index()));
    instruction.for_each_written(|register| registers.push(register.index()));
    registers
}
