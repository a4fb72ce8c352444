//! Turns a kernel and the functions that it calls into one [`Graph`].
//!
//! A call is inlined, or becomes branches to and from a `routine`, so a barrier or shuffle in a
//! device function is no different from one in the kernel. Only a function that has none may be
//! a `subroutine`. A guard becomes a branch around its instruction, so targets have one kind of
//! divergence to get right.

mod calls;
mod graph;
pub(super) mod liveness;
mod parameters;
mod plan;
mod routine;
mod site;
mod slots;
mod stack;
mod subroutine;
mod symbols;
mod system;
mod writing;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Problem;
pub(super) use crate::ir::system_call::SystemCall;
use crate::ir::{
    Address, Base, Body, Flag, FunctionId, Guard, Instruction, LocalId, Modifier, Module, Opcode,
    Operand, RegisterId, Space, Statement, Symbol, Type, Variable,
};
pub(super) use graph::{
    Block, Exit, Graph, Handover, Peers, Place, Target, may_poll, reads, waits, writes,
};
use plan::Plan;
use routine::Routines;
use slots::Slots;
use stack::{Area, Stack};
use writing::{made, typed};

/// More would keep clang busy for hours.
const MAX_INSTRUCTIONS: usize = 200_000;
/// NVIDIA's own limits.
const MAX_LOCAL_BYTES: u64 = 512 << 10;
const MAX_SHARED_BYTES: u64 = 228 << 10;
/// The first two are checked at launch; the others only tune NVIDIA's register allocator.
const DIRECTIVES: [&str; 5] = [
    "maxntid",
    "reqntid",
    "minnctapersm",
    "maxnctapersm",
    "maxnreg",
];

type Result<T> = std::result::Result<T, Problem>;

pub(super) fn flatten(module: &Module, kernel: FunctionId) -> Result<Graph> {
    let mut directives = module.function(kernel).directives.iter();
    if let Some(unknown) =
        directives.find(|directive| !DIRECTIVES.contains(&directive.name.as_str()))
    {
        return Err(Problem::Directive(unknown.name.clone()));
    }
    let mut flattener = Flattener {
        module,
        graph: Graph {
            registers: vec![Type::Pred],
            ..Graph::default()
        },
        current: 0,
        instructions: 0,
        plan: Plan::new(module, kernel),
        routines: Routines::default(),
        subroutines: Vec::new(),
        stack: None,
        on_stack: FxHashMap::default(),
        held: FxHashMap::default(),
        addressed: FxHashMap::default(),
        statics: FxHashMap::default(),
        local_alignment: 16,
        dynamic_alignment: 16,
    };
    flattener.new_block();
    let mut frame = flattener.frame(kernel, None, Area::default())?;
    for (id, range) in (0..)
        .map(crate::ir::ParamId)
        .zip(module.function(kernel).param_layout())
    {
        frame.symbols.insert(
            Symbol::Param(id),
            flattener.add_place(Place::Param(range.start as u64)),
        );
    }
    flattener.body(&mut frame)?;
    flattener.link_routines()?;
    flattener.write_subroutines()?;
    if flattener.graph.local_bytes > MAX_LOCAL_BYTES {
        return Err(Problem::TooLarge(
            "more than 512 KiB of local memory for each thread",
        ));
    }
    flattener.finish_stack();

    let mut graph = flattener.graph;
    graph.local_bytes = graph
        .local_bytes
        .next_multiple_of(flattener.local_alignment);
    graph.dynamic_shared_offset = graph
        .static_shared_bytes
        .next_multiple_of(flattener.dynamic_alignment);
    if graph.dynamic_shared_offset > MAX_SHARED_BYTES {
        return Err(Problem::TooLarge(
            "more than 228 KiB of static shared memory",
        ));
    }
    graph.skip_empty_blocks();
    super::floats::rewrite(&mut graph);
    Ok(graph)
}

struct Flattener<'a> {
    module: &'a Module,
    graph: Graph,
    /// The block being filled.
    current: usize,
    instructions: usize,
    plan: Plan<'a>,
    routines: Routines,
    subroutines: Vec<(FunctionId, Slots)>,
    stack: Option<Stack>,
    /// The variables of routines: a register, and an offset from where it points.
    on_stack: FxHashMap<Symbol, (RegisterId, i64)>,
    /// The variables that are in registers.
    held: FxHashMap<Symbol, Vec<RegisterId>>,
    /// The variables of each function that cannot be.
    addressed: FxHashMap<FunctionId, FxHashSet<Symbol>>,
    /// Symbols that are one object however often their function is inlined.
    statics: FxHashMap<(Option<FunctionId>, Symbol), Symbol>,
    local_alignment: u64,
    dynamic_alignment: u64,
}

fn size(body: &Body) -> usize {
    body.statements.len() + body.variables.len()
}

/// Whether each call of a function has its own.
fn is_in_frame(variable: &Variable) -> bool {
    matches!(variable.space, Space::Local | Space::Param)
}

/// One copy of a function.
struct Frame<'a> {
    function: FunctionId,
    body: &'a Body,
    first_register: u32,
    /// The block of each label that is branched to.
    labels: FxHashMap<u32, usize>,
    symbols: FxHashMap<Symbol, Symbol>,
    returns_to: Target,
    /// Where the local memory of the functions that are inlined in this one begins.
    area: Area,
}

impl Frame<'_> {
    fn register(&self, id: RegisterId) -> RegisterId {
        RegisterId(self.first_register + id.0)
    }
}

impl<'a> Flattener<'a> {
    fn frame(&mut self, function: FunctionId, returns_to: Target, area: Area) -> Result<Frame<'a>> {
        let body = self.module.function(function).body()?;
        self.instructions += size(body);
        if self.instructions > MAX_INSTRUCTIONS {
            return Err(Problem::TooLarge(
                "more than 200,000 instructions, with those of its functions",
            ));
        }
        let first_register = self.graph.registers.len() as u32;
        self.graph
            .registers
            .extend(body.registers.iter().map(|register| register.ty));
        let mut labels = FxHashMap::default();
        for operand in body
            .instructions()
            .flat_map(|instruction| &instruction.operands)
        {
            let named = match operand {
                Operand::Label(label) => std::slice::from_ref(label),
                Operand::Labels(table) => table,
                _ => &[],
            };
            for label in named {
                labels.entry(label.0).or_insert_with(|| self.new_block());
            }
        }
        let mut frame = Frame {
            function,
            body,
            first_register,
            labels,
            symbols: FxHashMap::default(),
            returns_to,
            area,
        };
        for (id, variable) in (0..).map(LocalId).zip(&body.variables) {
            let symbol = if self.can_hold(function, Symbol::Local(id), variable) {
                self.hold(variable.size())
            } else if is_in_frame(variable) {
                self.allocate(&mut frame.area, variable)
            } else {
                continue;
            };
            frame.symbols.insert(Symbol::Local(id), symbol);
        }
        Ok(frame)
    }

    fn body(&mut self, frame: &mut Frame<'a>) -> Result<()> {
        for statement in &frame.body.statements {
            match statement {
                Statement::Label(label) => {
                    if let Some(block) = frame.labels.get(&label.0) {
                        self.fall_into(*block);
                    }
                }
                Statement::Pragma(_) => {}
                Statement::Instruction(instruction) => {
                    let guard = instruction.guard.map(|guard| Guard {
                        predicate: frame.register(guard.predicate),
                        ..guard
                    });
                    if guard.is_some_and(|guard| {
                        self.graph.registers[guard.predicate.index()] != Type::Pred
                    }) {
                        return Err(Problem::at(instruction, "its guard is not a predicate"));
                    }
                    // A split launch drops hints, and must have the same blocks to round alike.
                    let guard = guard.filter(|_| !instruction.is_hint());
                    let after = guard.map(|guard| self.only_if(guard));
                    self.instruction(frame, instruction)?;
                    if let Some(after) = after {
                        self.fall_into(after);
                    }
                }
            }
        }
        self.leave(Exit::Jump(frame.returns_to));
        Ok(())
    }

    fn instruction(&mut self, frame: &Frame<'a>, original: &Instruction) -> Result<()> {
        use Opcode::*;
        let refuse = |reason: String| Problem::at(original, reason);
        let operands = original
            .operands
            .iter()
            .map(|operand| self.rename(frame, operand).map_err(refuse));
        let operands = operands.collect::<Result<_>>()?;
        let mut instruction = Instruction {
            guard: None,
            operands,
            ..original.clone()
        };
        if instruction.uses_stack() {
            return self.use_stack(&instruction);
        }
        if !matches!(
            instruction.opcode,
            Bra | Brx | Call | Ret | Exit | Trap | Brkpt
        ) {
            self.situate(frame, &mut instruction)
                .map_err(|reason| refuse(reason.to_owned()))?;
            self.push(instruction);
            return Ok(());
        }

        // `.uni` is a promise that is not relied on.
        let known = |modifier: &&Modifier| match modifier {
            Modifier::Flag(flag) => {
                *flag == Flag::Uni || (*flag == Flag::Idx && instruction.opcode == Brx)
            }
            _ => false,
        };
        if let Some(modifier) = instruction
            .modifiers
            .iter()
            .find(|modifier| !known(modifier))
        {
            return Err(refuse(format!("`{modifier}` is not supported there")));
        }
        match (&instruction.opcode, instruction.operands.as_slice()) {
            (Call, _) => self.call(frame, original, &instruction)?,
            (Bra, [Operand::Label(label)]) => {
                self.leave(graph::Exit::Jump(Some(frame.labels[&label.0])))
            }
            (Brx, [index, Operand::Labels(table)]) => {
                for (position, label) in (0..).zip(table) {
                    let next = self.only_if_equal(&instruction, Type::U32, index, position);
                    self.close(graph::Exit::Jump(Some(frame.labels[&label.0])), next);
                }
                self.leave(graph::Exit::Trap);
            }
            (Ret, []) => self.leave(graph::Exit::Jump(frame.returns_to)),
            (Exit, []) => self.leave(graph::Exit::Jump(None)),
            // With no debugger to stop for, a breakpoint ends the launch.
            (Trap | Brkpt, []) => self.leave(graph::Exit::Trap),
            _ => return Err(refuse("its operands are malformed".into())),
        }
        Ok(())
    }

    /// Settles what can only be seen from an instruction's surroundings.
    fn situate(
        &mut self,
        frame: &Frame,
        instruction: &mut Instruction,
    ) -> std::result::Result<(), &'static str> {
        let through_register = matches!(
            instruction.address(),
            Some(Address {
                base: Base::Register(_),
                ..
            })
        );
        if instruction.space() == Some(Space::Param)
            && through_register
            && frame.returns_to.is_some()
        {
            // clang indexes a structure parameter this way. Its address is one in local memory.
            let own_param =
                |operand: &Operand| matches!(operand, Operand::Symbol(Symbol::Param(_), _));
            if !frame
                .body
                .instructions()
                .flat_map(|i| &i.operands)
                .any(own_param)
            {
                return Err("a device function may reach only its own parameters");
            }
            instruction
                .modifiers
                .retain(|modifier| *modifier != Modifier::Space(Space::Param));
            instruction
                .modifiers
                .insert(0, Modifier::Space(Space::Local));
        }
        Ok(())
    }
}
