//! What can be told of a kernel and its callees in far less time than lowering takes.

use super::LowerError;
use super::flatten::{Graph, flatten};
use crate::ir::{Axis, FunctionId, Module, Operand, Special};

fn graph(module: &Module, kernel: FunctionId) -> Result<Graph, LowerError> {
    flatten(module, kernel).map_err(|problem| LowerError {
        kernel: module.function(kernel).name.clone(),
        problem,
    })
}

/// A kernel's static shared memory, and its local memory for each thread.
pub fn declared_bytes(module: &Module, kernel: FunctionId) -> Result<(usize, usize), LowerError> {
    let graph = graph(module, kernel)?;
    Ok((
        graph.static_shared_bytes as usize,
        graph.local_bytes as usize,
    ))
}

/// A block for each way that the warps of a useful launch can be laid out. A kernel that cannot
/// tell a block's rows apart has no use for several.
pub fn useful_blocks(module: &Module, kernel: FunctionId) -> Result<Vec<[u32; 3]>, LowerError> {
    if let Some(sizes) = module.function(kernel).directive("reqntid") {
        return Ok(vec![
            [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1)),
        ]);
    }
    let graph = graph(module, kernel)?;
    let tells_rows = (graph.instructions().flat_map(|it| &it.operands)).any(names_row);
    let widths = (1..=32).filter(|_| tells_rows);
    Ok([[32, 1, 1]]
        .into_iter()
        .chain(widths.map(|width| [width, 2, 1]))
        .collect())
}

fn names_row(operand: &Operand) -> bool {
    match operand {
        Operand::Special(Special::Tid(axis)) => *axis != Axis::X,
        Operand::Vector(items) => items.iter().any(names_row),
        _ => false,
    }
}
