//! What a kernel does to memory, worked out once and for any arguments.
//!
//! [`summarize`] reduces a kernel to a [`Program`]: its control flow, its integer arithmetic in SSA
//! form, and the accesses that may reach global memory. Nothing here knows a launch's arguments or
//! shape. The partitioner evaluates the program with those.

mod calls;
mod cfg;
mod countdown;
mod effect;
mod loops;
mod narrowing;
mod obstacle;
mod params;
mod polling;
mod program;
mod reduction;
mod schedule;
mod ssa;
mod tables;
#[cfg(test)]
mod tests;
mod translate;
mod used;
mod values;

pub use obstacle::{Cause, Obstacle};
pub use program::{
    Access, AccessKind, Binary, Block, BlockId, Count, Edge, ExitTest, Loop, Op, Program,
    Recurrence, Relation, StepTerm, Update, Value, ValueId,
};
pub use reduction::{Reduction, ReductionOp};

use crate::budget::Budget;
use crate::ir::Module;

/// Everything that planning a launch needs to know about a kernel.
#[derive(Clone, Debug)]
pub struct Summary {
    program: Result<Program, Obstacle>,
    may_poll: bool,
}

impl Summary {
    /// The kernel's accesses and the arithmetic behind them, or why they could not be found.
    pub fn program(&self) -> Result<&Program, &Obstacle> {
        self.program.as_ref()
    }

    /// Whether the kernel might wait for another kernel or for the host. Nothing that the program
    /// left unordered may be made to wait for such a kernel.
    pub fn may_poll(&self) -> bool {
        self.may_poll
    }
}

/// Analyses one kernel. One that is missing, cannot be understood or would take too long gets an
/// opaque summary.
pub fn summarize(module: &Module, kernel: &str) -> Summary {
    summarize_within(module, kernel, &Budget::default())
}

fn summarize_within(module: &Module, kernel: &str, budget: &Budget) -> Summary {
    let Some((id, function)) = module.kernel(kernel) else {
        let cause = Cause::Unreadable("the module does not define this kernel".into());
        return Summary {
            program: Err(Obstacle { cause, line: 0 }),
            may_poll: true,
        };
    };
    // First, since it is cheap, and matters even for a kernel that runs whole.
    let may_poll = polling::may_poll(module, id, budget) || budget.is_spent();
    let mut program = translate::program(module, function, budget);
    if budget.is_spent() {
        program = Err(Obstacle::too_large(function.line));
    }
    Summary { program, may_poll }
}
