//! Rewrites a kernel so that it can run a part of its grid, and so that the analysis sees all it does.

mod frame;
mod grid;
mod inline;
mod lift;
mod promote;
mod prune;
mod splice;

pub use inline::inline_calls;
#[cfg(test)]
pub(crate) use inline::inline_within;
pub use lift::lift_variables;

use crate::ir::{Function, Module, ParseError, Statement};

/// Why a kernel could not be rewritten.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RewriteError {
    #[error("the module does not define the kernel `{0}`")]
    NoSuchKernel(String),
    #[error(transparent)]
    Unreadable(#[from] ParseError),
    #[error("`{0}` reads the block index or the grid size, which only a kernel can be given")]
    CalleeReadsGrid(String),
}

/// A module with only `kernel` and what it needs, in which the kernel runs a box of a larger grid.
///
/// The kernel takes six more `.u32` parameters after its own: the index of the box's first block
/// (x, y, z), which it adds to `%ctaid`, and the size of the whole grid (x, y, z), which it sees in
/// `%nctaid`. Module variables that it uses are copies, with their initial values.
pub fn for_part(module: &Module, kernel: &str) -> Result<Module, RewriteError> {
    let (id, _) = module
        .kernel(kernel)
        .ok_or_else(|| RewriteError::NoSuchKernel(kernel.into()))?;
    let mut part = prune::to_function(module, id)?;
    for function in part
        .functions
        .iter_mut()
        .filter(|function| function.is_defined())
    {
        drop_hints(function)?;
        if function.name == kernel {
            grid::take_from_params(function)?;
        } else if grid::is_read_by(function.body()?) {
            return Err(RewriteError::CalleeReadsGrid(function.name.clone()));
        }
    }
    Ok(part)
}

/// A prefetch may name bytes that the part never reads, and that its device does not hold.
fn drop_hints(function: &mut Function) -> Result<(), ParseError> {
    let mut body = function.body()?.clone();
    body.statements
        .retain(|statement| !matches!(statement, Statement::Instruction(it) if it.is_hint()));
    function.set_body(body);
    Ok(())
}
