//! A compiled kernel, and the spreading of its grid over threads.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use troika_ptx::ir::{FunctionId, Module};
use troika_ptx::lower::cpu::{self, Lowered};

use super::block::Worker;
use super::buffer::Buffer;
use super::cache::Code;
use super::program::Variables;
use super::{EngineError, Fault};

const MAX_THREADS_PER_BLOCK: u32 = 1024;
/// Each thread takes its share of a grid in about this many pieces, so that all finish together.
const PIECES_PER_THREAD: u64 = 32;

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
    _variables: Arc<Variables>,
}

/// What the threads that run one grid share.
pub(super) struct Launch<'a> {
    pub kernel: &'a Compiled,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
    pub params: Buffer,
    /// The first fault, which stops every thread.
    pub fault: OnceLock<Fault>,
}

fn volume(sizes: &[u32]) -> u64 {
    sizes
        .iter()
        .fold(1, |volume, size| volume.saturating_mul(u64::from(*size)))
}

impl Kernel {
    pub(super) fn build(
        module: &Module,
        id: FunctionId,
        variables: &Arc<Variables>,
    ) -> Result<Self, EngineError> {
        let function = module.function(id);
        let mut lowered = cpu::lower(module, id)?;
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
            _variables: Arc::clone(variables),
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

    /// Runs the grid on `pool`, and returns when it is done.
    ///
    /// Blocks start in the order of their indices, so a block may wait for an earlier one.
    ///
    /// # Safety
    ///
    /// The kernel's accesses are not checked. It must stay within its shared and local memory, and
    /// every global address that it uses must be valid, and not borrowed by Rust, until this returns.
    pub unsafe fn run(
        &self,
        pool: &rayon::ThreadPool,
        grid: [u32; 3],
        block: [u32; 3],
        dynamic_shared: u32,
        params: &[u8],
    ) -> Result<(), Fault> {
        let kernel = &*self.0;
        kernel
            .check(grid, block, params)
            .map_err(|cause| kernel.cannot_launch(cause))?;
        // A copy, as the kernel may take a parameter's address and rely on its alignment.
        let mut aligned = kernel.allocate(params.len())?;
        aligned.fill(params);
        let launch = Launch {
            kernel,
            grid,
            block,
            dynamic_shared,
            params: aligned,
            fault: OnceLock::new(),
        };

        let (blocks, next) = (volume(&grid), AtomicU64::new(0));
        let threads = blocks.min(pool.current_num_threads() as u64);
        let piece = (blocks / (threads * PIECES_PER_THREAD)).max(1);
        let work = || -> Result<(), Fault> {
            default_floating_point();
            let mut worker = Worker::new(&launch)?;
            loop {
                let first = next.fetch_add(piece, Relaxed);
                for index in first..first + piece {
                    if index >= blocks || launch.fault.get().is_some() {
                        return Ok(());
                    }
                    // SAFETY: the caller vouches for the kernel's accesses.
                    unsafe { worker.run_block(coordinates(index, grid))? };
                }
            }
        };
        let task = || {
            if let Err(fault) = work() {
                launch.fault.get_or_init(|| fault);
            }
        };
        pool.scope(|scope| {
            (1..threads).for_each(|_| scope.spawn(|_| task()));
            task();
        });
        launch.fault.into_inner().map_or(Ok(()), Err)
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

/// The x, y and z of the item at `index`, where x varies fastest.
pub(super) fn coordinates(index: u64, sizes: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = sizes.map(u64::from);
    [
        index % width,
        index / width % height,
        index / width / height,
    ]
    .map(|coordinate| coordinate as u32)
}

/// A thread inherits its creator's rounding mode and flushing of subnormals, which a program built
/// with `-ffast-math` has turned on.
fn default_floating_point() {
    unsafe extern "C" {
        fn fesetenv(environment: *const c_void) -> c_int;
    }
    // SAFETY: the address -1 is `FE_DFL_ENV`, and that is the environment that Rust assumes.
    unsafe { fesetenv(std::ptr::without_provenance(usize::MAX)) };
}
