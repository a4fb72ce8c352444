//! A matrix product in explicit mode, whose operands may be other devices' memory.

use troika_partitioner::Gemm;

use super::migrate::move_to_host;
use super::reach::no_access;
use crate::{Code, Result, Stream};

impl Stream {
    pub(crate) fn multiply_among_peers(&self, name: &str, gemm: &Gemm) -> Result<()> {
        let (machine, device) = (&*self.context.machine, self.context.device);
        let mut far = Vec::new();
        for (span, _) in gemm.spans() {
            let mappings = machine.mappings.overlapping(span.clone());
            if let Some(closed) = mappings.iter().find(|it| !it.users().has(device)) {
                return Err(no_access(machine, name, device, closed.segment.owner));
            }
            far.extend(self.out_of_reach(span));
        }
        if !far.is_empty() && !machine.has_host_granules(device) {
            return Err(Code::NOT_SUPPORTED.because(format!(
                "{name} cannot use a peer's memory over a staged link on {}.\nCopy the matrices to it first.",
                machine.identity(device).id
            )));
        }
        move_to_host(machine, name, &far)?;
        let kernel = &machine.counters.kernel(name);
        (machine.counters).during(kernel, || {
            self.run_explicit(kernel, || self.queue.gemm(gemm))
        })
    }
}
