//! Decides which functions are inlined.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rustc_hash::FxHashMap;

use super::{SystemCall, may_poll, waits};
use crate::ir::{
    Body, Datum, FunctionId, FunctionKind, Instruction, Module, Opcode, Operand, Symbol, Variable,
};
use crate::lower::semantics::needs_whole_warp;

/// A kernel of up to this many statements, once inlined, has no subroutines.
const SMALL_KERNEL: usize = 3_000;
/// One of up to this many, with its subroutines, shares no routine between calls. Branches to and
/// from many sites make loops that are slow to compile and to run.
const LARGE_KERNEL: usize = 40_000;
/// Beyond either, functions above one of these sizes are not inlined: the first that is good enough.
const SIZES: [usize; 5] = [usize::MAX, 2048, 512, 128, 48];
/// A function this large is worth a subroutine even if it has one caller.
const LARGE_FUNCTION: usize = 2048;
/// About as many statements as a call takes that is not inlined.
const CALL_SIZE: usize = 8;
/// Inlining recurses on the host's stack.
const MAX_INLINE_DEPTH: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Treatment {
    Inlined,
    /// Recursive. Each call from outside the group gets its own copy of the group.
    Copied,
    /// One routine serves the whole kernel.
    Shared,
    /// A subroutine.
    Apart,
}

/// Functions that can all reach each other, or one that cannot reach itself.
struct Group {
    size: usize,
    is_recursive: bool,
    /// Whether it and all that it calls could be subroutines.
    can_stand_apart: bool,
    /// For each call that leaves the group, the groups that it may enter.
    calls: Vec<usize>,
    callers: usize,
}

pub(super) struct Plan<'a> {
    module: &'a Module,
    /// The functions whose address the module takes. Finding them reads every body.
    taken: OnceCell<BTreeSet<FunctionId>>,
    group_of: FxHashMap<FunctionId, usize>,
    treatments: Vec<Treatment>,
    /// The greatest of any local variable that the kernel can reach.
    pub alignment: u64,
}

impl<'a> Plan<'a> {
    pub fn new(module: &'a Module, kernel: FunctionId) -> Self {
        let mut plan = Self {
            module,
            taken: OnceCell::new(),
            group_of: FxHashMap::default(),
            treatments: Vec::new(),
            alignment: 16,
        };
        let groups = plan.find_groups(kernel);
        let (apart, _) = choose(SMALL_KERNEL, |size| treat(&groups, size, usize::MAX));
        plan.treatments = choose(LARGE_KERNEL, |size| treat(&groups, apart, size)).1;
        plan
    }

    /// The group of a function that the kernel can reach, and what is done with it.
    pub fn of(&self, function: FunctionId) -> (usize, Treatment) {
        let group = self.group_of[&function];
        (group, self.treatments[group])
    }

    /// The functions that an instruction of `body` may call. `None` if it is no call that we know.
    pub fn callees(&self, body: &Body, instruction: &Instruction) -> Option<Vec<FunctionId>> {
        let module = self.module;
        let is_callable = |id: &FunctionId| {
            let function = module.function(*id);
            function.kind == FunctionKind::Device
                && (function.is_defined() || SystemCall::named(&function.name).is_some())
        };
        match (instruction.call()?.callee, instruction.operands.last()?) {
            (Operand::Symbol(Symbol::Function(callee), 0), _) => Some(vec![*callee]),
            (Operand::Register(_), Operand::Prototype(id)) => {
                let prototype = &body.prototypes[id.index()];
                let fits = |id: &FunctionId| {
                    alike(&module.function(*id).returns, &prototype.returns)
                        && alike(&module.function(*id).params, &prototype.params)
                };
                let taken = self.taken.get_or_init(|| taken(module)).iter().copied();
                Some(taken.filter(is_callable).filter(fits).collect())
            }
            (Operand::Register(_), Operand::Symbol(Symbol::Variable(table), 0)) => {
                let listed: BTreeSet<_> = functions_in(module.variable(*table)).collect();
                Some(listed.into_iter().filter(is_callable).collect())
            }
            (Operand::Register(_), Operand::Vector(targets)) => {
                let listed: BTreeSet<_> = targets.iter().filter_map(function_named).collect();
                Some(listed.into_iter().filter(is_callable).collect())
            }
            _ => None,
        }
    }

    /// Callees come before their callers, so the kernel's is the last.
    fn find_groups(&mut self, kernel: FunctionId) -> Vec<Group> {
        let mut edges = DiGraph::<FunctionId, ()>::new();
        let mut nodes = FxHashMap::from_iter([(kernel, edges.add_node(kernel))]);
        let mut found = FxHashMap::default();
        let mut unvisited = vec![kernel];
        while let Some(function) = unvisited.pop() {
            // One that cannot be read is reported where it is called.
            let empty = Body::default();
            let body = self.module.function(function).body().unwrap_or(&empty);
            let calls = body.instructions().filter_map(|it| self.callees(body, it));
            let calls: Vec<_> = calls.collect();
            for callee in calls.iter().flatten() {
                let node = *nodes.entry(*callee).or_insert_with(|| {
                    unvisited.push(*callee);
                    edges.add_node(*callee)
                });
                edges.add_edge(nodes[&function], node, ());
            }
            for variable in body.variables.iter().filter(|it| super::is_in_frame(it)) {
                self.alignment = self.alignment.max(variable.alignment().into());
            }
            let stands_apart = !body.instructions().any(needs_the_kernel);
            found.insert(function, (super::size(body), calls, stands_apart));
        }

        let mut groups: Vec<Group> = Vec::new();
        for (index, members) in kosaraju_scc(&edges).into_iter().enumerate() {
            let members: Vec<_> = members.into_iter().map(|node| edges[node]).collect();
            self.group_of.extend(members.iter().map(|id| (*id, index)));
            let mut group = Group {
                size: members.iter().map(|id| found[id].0).sum(),
                is_recursive: false,
                can_stand_apart: members.iter().all(|id| found[id].2),
                calls: Vec::new(),
                callers: 0,
            };
            for callees in members.iter().flat_map(|id| &found[id].1) {
                let mut entered: BTreeSet<_> = callees.iter().map(|id| self.group_of[id]).collect();
                group.is_recursive |= entered.remove(&index);
                entered.iter().for_each(|it| groups[*it].callers += 1);
                group.calls.extend(entered);
            }
            group.can_stand_apart &=
                !group.is_recursive && group.calls.iter().all(|it| groups[*it].can_stand_apart);
            groups.push(group);
        }
        groups
    }
}

/// Whether an instruction may suspend or end its thread, or uses the stack.
fn needs_the_kernel(instruction: &Instruction) -> bool {
    waits(instruction).is_some()
        || may_poll(instruction, |_| true)
        || needs_whole_warp(instruction)
        || instruction.uses_stack()
        || instruction.opcode == Opcode::Exit
}

/// The first of [`SIZES`] that makes the kernel no larger than `small`, or nearly as small as any.
fn choose(
    small: usize,
    treat: impl Fn(usize) -> (usize, Vec<Treatment>),
) -> (usize, Vec<Treatment>) {
    let choices = SIZES.map(|size| (size, treat(size)));
    let least = choices.iter().map(|it| it.1.0).min().unwrap_or(0);
    let enough = small.max(least.saturating_add(least / 2));
    let mut good = choices.into_iter().filter(|it| it.1.0 <= enough);
    let (size, (_, treatments)) = good.next().expect("the least is small enough");
    (size, treatments)
}

/// The kernel's size if groups above those sizes stand apart or are shared, and their treatments.
fn treat(groups: &[Group], apart_size: usize, shared_size: usize) -> (usize, Vec<Treatment>) {
    // What each group adds to a caller: statements, and levels of inlining.
    let mut added: Vec<(usize, usize)> = Vec::new();
    let (mut total, mut treatments) = (0usize, Vec::new());
    for group in groups {
        let below = group.calls.iter().map(|callee| added[*callee]);
        let (size, depth) = below.fold((group.size, 0), |(size, depth), callee| {
            (size.saturating_add(callee.0), depth.max(callee.1))
        });
        let is_large = match group.can_stand_apart {
            true if group.callers == 1 => size > LARGE_FUNCTION,
            true => size > apart_size.min(shared_size),
            false => group.callers > 1 && size > shared_size,
        };
        let is_shared = is_large || depth >= MAX_INLINE_DEPTH;
        if is_shared || group.callers == 0 {
            total = total.saturating_add(size);
        }
        let (treatment, adds) = match (is_shared, group.is_recursive) {
            (true, _) if group.can_stand_apart => (Treatment::Apart, (CALL_SIZE, 0)),
            (true, _) => (Treatment::Shared, (CALL_SIZE, 0)),
            (false, true) => (Treatment::Copied, (size, 0)),
            (false, false) => (Treatment::Inlined, (size, depth + 1)),
        };
        treatments.push(treatment);
        added.push(adds);
    }
    (total, treatments)
}

fn alike(a: &[Variable], b: &[Variable]) -> bool {
    let shape = |variable: &Variable| (variable.space, variable.size());
    a.iter().map(shape).eq(b.iter().map(shape))
}

fn function_named(operand: &Operand) -> Option<FunctionId> {
    match operand.symbol() {
        Some(Symbol::Function(id)) => Some(id),
        _ => None,
    }
}

fn functions_in(variable: &Variable) -> impl Iterator<Item = FunctionId> {
    variable.init.iter().filter_map(|datum| match datum {
        Datum::Address {
            symbol: Symbol::Function(id),
            ..
        } => Some(*id),
        _ => None,
    })
}

fn taken(module: &Module) -> BTreeSet<FunctionId> {
    let bodies = module.functions.iter().filter_map(|it| it.body().ok());
    let named = bodies
        .flat_map(Body::instructions)
        .filter(|instruction| instruction.opcode != Opcode::Call)
        .flat_map(|instruction| &instruction.operands)
        .filter_map(function_named);
    let listed = module.variables.iter().flat_map(functions_in);
    listed.chain(named).collect()
}
