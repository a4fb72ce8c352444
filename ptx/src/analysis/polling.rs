//! Whether a kernel might wait for memory that something else has yet to write.

use rustc_hash::FxHashSet;

use super::calls::callee;
use super::cfg::Cfg;
use super::effect::{is_ordered, is_proxy_fence};
use crate::budget::Budget;
use crate::ir::system_call::SystemCall;
use crate::ir::{Body, Flag, FunctionId, Instruction, Module, Opcode, RegisterId, Space};

pub(super) fn may_poll(module: &Module, kernel: FunctionId, budget: &Budget) -> bool {
    let mut seen = FxHashSet::default();
    // Each function is visited as called once, and as called repeatedly if it ever is.
    let mut pending = vec![(kernel, false, Vec::new())];
    while let Some((id, repeated, mut callers)) = pending.pop() {
        let function = module.function(id);
        let repeated = repeated || callers.contains(&id);
        // No system call waits for the program.
        let is_system = !function.is_defined() && SystemCall::named(&function.name).is_some();
        if is_system || !seen.insert((id, repeated)) {
            continue;
        }
        let Ok(body) = function.body() else {
            return true;
        };
        let Ok(cfg) = Cfg::new(body, budget) else {
            return true;
        };
        callers.push(id);

        let mut used = FxHashSet::default();
        body.instructions().for_each(|instruction| {
            instruction.for_each_read(|register| _ = used.insert(register));
        });
        let looping = || {
            cfg.nodes
                .iter()
                .filter(|node| repeated || node.header.is_some())
        };
        let fenced = looping()
            .flat_map(|node| &node.instructions)
            .any(|it| matches!(it.opcode, Opcode::Fence | Opcode::Membar) && !is_proxy_fence(it));
        let mut loaded = FxHashSet::default();
        for instruction in looping().flat_map(|node| &node.instructions) {
            let mut is_used = false;
            instruction.for_each_written(|register| {
                is_used |=
                    used.contains(&register) || body.registers[register.index()].binding.is_some();
            });
            if is_used && sees_fresh_values(instruction, fenced) {
                if instruction.opcode != Opcode::Ld || is_ordered(instruction) {
                    return true;
                }
                instruction.for_each_written(|register| _ = loaded.insert(register));
            }
        }
        if !loaded.is_empty() && !only_stream(loaded, body, budget) {
            return true;
        }

        for node in &cfg.nodes {
            for call in node
                .instructions
                .iter()
                .filter(|it| it.opcode == Opcode::Call)
            {
                let Some(next) = callee(call).filter(|_| budget.allows(4 * callers.len())) else {
                    return true;
                };
                pending.push((next, repeated || node.header.is_some(), callers.clone()));
            }
        }
    }
    false
}

/// A plain load can poll too, if it bypasses the first-level cache or a fence comes between its tries.
fn sees_fresh_values(instruction: &Instruction, fenced: bool) -> bool {
    let global = instruction.address().is_some()
        && matches!(instruction.space(), None | Some(Space::Global));
    let coherent = fenced || is_ordered(instruction) || instruction.has(Flag::Cg);
    match instruction.opcode {
        Opcode::Ld => global && coherent && !instruction.has(Flag::Nc),
        Opcode::Atom | Opcode::Other(_) => global,
        _ => false,
    }
}

/// Whether the results of these plain loads only ever go into stores to global memory, and so cannot
/// keep a thread waiting.
fn only_stream(mut derived: FxHashSet<RegisterId>, body: &Body, budget: &Budget) -> bool {
    while budget.allows_pass(body) {
        let known = derived.len();
        for instruction in body.instructions() {
            let mut depends = false;
            instruction.for_each_read(|register| depends |= derived.contains(&register));
            let is_global = instruction.space() == Some(Space::Global);
            if !depends || is_global && matches!(instruction.opcode, Opcode::St | Opcode::Red) {
                continue;
            }
            // A branch, a call, or a store from which it may come back.
            if instruction.destination().is_none()
                || matches!(instruction.opcode, Opcode::Call | Opcode::Atom)
            {
                return false;
            }
            instruction.for_each_written(|register| _ = derived.insert(register));
        }
        if derived.len() == known {
            return derived
                .iter()
                .all(|it| body.registers[it.index()].binding.is_none());
        }
    }
    false
}
