//! Order that a program makes through words of memory, which its streams write and wait for.

use crate::backend::{WordAction, WordOperation};
use crate::stream::Work;
use crate::{Code, Effect, Result, Stream};

impl Stream {
    /// Queues the operations in order, or none if one is invalid.
    pub fn operate(&self, operations: &[WordOperation]) -> Result<()> {
        for &WordOperation { address, bytes, .. } in operations {
            let allocation = self.context.machine.allocations.containing(address);
            let allocation = allocation.ok_or(Code::INVALID_VALUE)?;
            let bytes = u64::from(bytes);
            Code::INVALID_VALUE
                .unless(address.is_multiple_of(bytes) && bytes <= allocation.range.end - address)?;
            allocation.context.admit(&self.context);
        }
        let effect = match operations.iter().all(|it| it.action == WordAction::Write) {
            true => Effect::Memory,
            false => Effect::Gate,
        };
        self.submit(Work::Opaque(effect), |queue| queue.operate(operations))
    }
}
