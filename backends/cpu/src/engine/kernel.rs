//! A compiled kernel.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use troika_ptx::ir::{FunctionId, Module};
use troika_ptx::lower::LowerError;
use troika_ptx::lower::cpu::{self, Lowered};

use super::buffer::Buffer;
use super::cache::Code;
use super::launch::{Launch, Request};
use super::program::Variables;
use super::{Bounds, EngineError, Fault};

const MAX_THREADS_PER_BLOCK: u32 = 1024;

/// A kernel that is ready to run. It keeps its code and its program's variables alive.
#[derive(Clone)]
pub struct Kernel(Arc<Compiled>);

pub(super) struct Compiled {
    pub name: String,
    pub code: Code,
    /// Without its IR, which is no longer needed.
    pub lowered: Lowered,
    /// The addresses of the variables that the code names.
    pub addresses: Vec<u64>,
    params: Vec<Range<usize>>,
    max_threads: u32,
    required_block: Option<[u32; 3]>,
    module: Arc<Module>,
    id: FunctionId,
    variables: Arc<Variables>,
    guarded: OnceLock<Result<Kernel, EngineError>>,
    checked: OnceLock<Result<Kernel, EngineError>>,
}

pub(super) fn volume(sizes: &[u32]) -> u64 {
    sizes
        .iter()
        .fold(1, |volume, size| volume.saturating_mul(u64::from(*size)))
}

impl Kernel {
    pub(super) fn build(
        module: &Arc<Module>,
        id: FunctionId,
        variables: &Arc<Variables>,
    ) -> Result<Self, EngineError> {
        Self::compile(module, id, variables, cpu::lower(module, id)?)
    }

    fn compile(
        module: &Arc<Module>,
        id: FunctionId,
        variables: &Arc<Variables>,
        mut lowered: Lowered,
    ) -> Result<Self, EngineError> {
        let function = module.function(id);
        let code = Code::of(&function.name, &std::mem::take(&mut lowered.llvm))?;
        let addresses = lowered.variables.iter().map(|id| {
            variables[id.index()]
                .as_ref()
                .expect("lowering refuses variables that have no memory")
                .address()
        });
        let required = function.directive("reqntid");
        let limit = required
            .or(function.directive("maxntid"))
            .map_or(u64::MAX, volume);
        Ok(Self(Arc::new(Compiled {
            name: function.name.clone(),
            code,
            addresses: addresses.collect(),
            lowered,
            params: function.param_layout(),
            max_threads: limit.min(MAX_THREADS_PER_BLOCK.into()) as u32,
            required_block: required
                .map(|sizes| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1))),
            module: Arc::clone(module),
            id,
            variables: Arc::clone(variables),
            guarded: OnceLock::new(),
            checked: OnceLock::new(),
        })))
    }

    /// The bytes of each parameter in the packed buffer.
    pub fn params(&self) -> &[Range<usize>] {
        &self.0.params
    }

    pub fn static_shared_bytes(&self) -> usize {
        self.0.lowered.static_shared_bytes
    }

    /// For each thread.
    pub fn local_bytes(&self) -> usize {
        self.0.lowered.local_bytes
    }

    pub fn max_threads_per_block(&self) -> u32 {
        self.0.max_threads
    }

    /// Whether the kernel can be launched so.
    pub fn check(&self, request: &Request<'_>) -> Result<(), Fault> {
        let checked = self.0.check(request.grid, request.block, request.params);
        checked.map_err(|cause| self.0.cannot_launch(cause))
    }

    /// Runs the grid on `pool`, which must be otherwise idle if the launch is cooperative, and returns
    /// when it is done. The first guarded launch compiles the kernel again.
    ///
    /// Blocks start in the order of their indices, so a block may wait for an earlier one.
    ///
    /// # Safety
    ///
    /// The kernel must stay within its shared and local memory. Every global address that it uses
    /// must be valid, and not borrowed by Rust, until this returns, unless the guard forbids it.
    pub unsafe fn run(&self, pool: &rayon::ThreadPool, request: &Request<'_>) -> Result<(), Fault> {
        self.check(request)?;
        let kernel = match request.guard {
            Some(_) => self.variant(&self.0.guarded, cpu::lower_guarded)?,
            None => self,
        };
        // SAFETY: passed on from the caller.
        unsafe { Launch::new(&kernel.0, request, None)?.run(pool) }
    }

    /// Like [`Self::run`], with `bounds` in place of a guard. The first call compiles the kernel again.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`], unless `bounds` refuse the address.
    pub unsafe fn run_within(
        &self,
        pool: &rayon::ThreadPool,
        request: &Request<'_>,
        bounds: &Bounds,
    ) -> Result<(), Fault> {
        self.check(request)?;
        let kernel = self.variant(&self.0.checked, cpu::lower_checked)?;
        // SAFETY: passed on from the caller.
        unsafe { Launch::new(&kernel.0, request, Some(bounds))?.run(pool) }
    }

    fn variant<'a>(
        &self,
        kept: &'a OnceLock<Result<Self, EngineError>>,
        lower: fn(&Module, FunctionId) -> Result<Lowered, LowerError>,
    ) -> Result<&'a Self, EngineError> {
        let Compiled {
            module,
            id,
            variables,
            ..
        } = &*self.0;
        let build = || Self::compile(module, *id, variables, lower(module, *id)?);
        kept.get_or_init(build).as_ref().map_err(Clone::clone)
    }
}

impl Compiled {
    fn check(&self, grid: [u32; 3], block: [u32; 3], params: &[u8]) -> Result<(), String> {
        let needed = self.params.last().map_or(0, |last| last.end);
        if !(1..1 << 63).contains(&volume(&grid)) {
            Err(format!("a grid of {grid:?} is empty or too large"))
        } else if !(1..=self.max_threads.into()).contains(&volume(&block)) {
            Err(format!(
                "its blocks have from 1 to {} threads, not {block:?}",
                self.max_threads
            ))
        } else if let Some(required) = self.required_block.filter(|required| *required != block) {
            Err(format!("its blocks must be {required:?}, not {block:?}"))
        } else if params.len() < needed {
            Err(format!(
                "it takes {needed} bytes of parameters, not {}",
                params.len()
            ))
        } else {
            Ok(())
        }
    }

    fn cannot_launch(&self, cause: String) -> Fault {
        Fault::Launch {
            kernel: self.name.clone(),
            cause,
        }
    }

    /// Memory for the length of a launch, aligned for any variable that a kernel declares in it.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer, Fault> {
        Buffer::zeroed(bytes, 1024)
            .ok_or_else(|| self.cannot_launch(format!("the host has no room for {bytes} bytes")))
    }
}
