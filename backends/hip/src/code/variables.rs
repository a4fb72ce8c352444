//! The memory of a module's variables, and the table by which its kernels find them.

use std::sync::Arc;

use troika_core::backend::Variable;
use troika_core::{Code, Error, Result};
use troika_kernel::variables::{alignment, has_memory, initial_bytes};
use troika_ptx::ir::{self, Module, VariableId};

use super::RADEON;
use crate::buffer::Buffer;
use crate::gpu::Gpu;

/// Zeros of up to this length are uploaded, which saves calls.
const LONGEST_GAP: u64 = 64 << 10;

/// Either a module's `__managed__` variables, or all of them in one context.
pub(super) struct Variables {
    pub module: Arc<Module>,
    /// By `VariableId`; 0 for one that has no memory here.
    addresses: Vec<u64>,
    /// It starts with a copy of `addresses`.
    block: Option<Buffer>,
    _managed: Option<Arc<Self>>,
}

impl Variables {
    /// They are in pinned memory, where the host and every GPU reach them.
    pub fn managed(gpu: &'static Gpu, module: Arc<Module>) -> Result<Arc<Self>> {
        let mut variables = Self {
            addresses: vec![0; module.variables.len()],
            module,
            block: None,
            _managed: None,
        };
        if variables.module.variables.iter().any(|it| it.managed) {
            variables.create(gpu, true)?;
        }
        Ok(Arc::new(variables))
    }

    /// With a copy of its own of each variable that is not managed.
    pub fn sharing(gpu: &'static Gpu, managed: Arc<Self>) -> Result<Self> {
        let mut variables = Self {
            module: Arc::clone(&managed.module),
            addresses: managed.addresses.clone(),
            block: None,
            _managed: Some(managed),
        };
        if variables.module.variables.iter().any(has_memory) {
            variables.create(gpu, false)?;
        }
        Ok(variables)
    }

    /// Allocates and initialises the managed variables, or the others.
    fn create(&mut self, gpu: &'static Gpu, managed: bool) -> Result<()> {
        let wanted = (self.module.variables.iter().enumerate())
            .filter(|(_, it)| has_memory(it) && it.managed == managed);
        let table_bytes = 8 * self.addresses.len() as u64;
        // Enough wherever the block starts. Each has an address of its own, even if it is empty.
        let room = |it: &ir::Variable| it.size().saturating_add(alignment(it));
        let bytes = (wanted.clone()).fold(table_bytes, |sum, (_, it)| sum.saturating_add(room(it)));
        let block = match managed {
            true => Buffer::pinned(gpu, bytes),
            false => Buffer::on_device(gpu, bytes),
        };
        let block = block.map_err(|cause| no_room(cause, bytes))?;
        let mut end = block.address() + table_bytes;
        for (index, variable) in wanted.clone() {
            self.addresses[index] = end.next_multiple_of(alignment(variable));
            end = self.addresses[index] + variable.size().max(1);
        }

        let is_small = bytes <= LONGEST_GAP;
        if !is_small {
            gpu.zero(block.address(), bytes)?;
        }
        let mut start = block.address();
        let mut run = Vec::from_iter(self.addresses.iter().flat_map(|it| it.to_le_bytes()));
        let address_of = |id: VariableId| Some(self.addresses[id.index()]).filter(|it| *it != 0);
        for (index, variable) in wanted.filter(|(_, it)| !it.init.is_empty()) {
            let address = self.addresses[index];
            if address - start > run.len() as u64 + LONGEST_GAP {
                gpu.upload(start, &std::mem::take(&mut run))?;
                start = address;
            }
            let first = initial_bytes(variable, address_of);
            let first = first.map_err(|cause| RADEON.bad_initialiser(&variable.name, cause))?;
            run.resize((address - start) as usize, 0);
            run.extend(first.iter().take(variable.size() as usize));
        }
        if is_small {
            run.resize(bytes as usize, 0);
        }
        gpu.upload(start, &run)?;
        self.block = Some(block);
        Ok(())
    }

    /// The address of the table, or 0 if no variable has memory.
    pub fn table(&self) -> u64 {
        self.block.as_ref().map_or(0, Buffer::address)
    }

    /// Those that have memory, and their addresses.
    pub fn placed(&self) -> impl Iterator<Item = (&ir::Variable, u64)> {
        let addresses = self.addresses.iter().copied();
        (self.module.variables.iter().zip(addresses)).filter(|(_, address)| *address != 0)
    }

    pub fn find(&self, name: &str) -> Result<Variable> {
        let found = self.placed().find(|(it, _)| it.name == name);
        let (variable, address) = found.ok_or(Code::NOT_FOUND)?;
        let bytes = variable.size();
        Ok(Variable { address, bytes })
    }
}

fn no_room(cause: Error, bytes: u64) -> Error {
    match cause.code {
        Code::OUT_OF_MEMORY => cause.code.because(format!(
            "there is no room for the {bytes} bytes of a module's variables.\nFree some memory, or make them smaller."
        )),
        _ => cause,
    }
}
