//! What is worked out once for a kernel: the summary of its accesses, and the plans made from it.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use troika_partitioner::{LaunchShape, Reach};
use troika_ptx::analysis::{Summary, summarize};
use troika_ptx::{ImageError, ir, rewrite};

use crate::backend::{FunctionAttribute, Launch};
use crate::merged::Kernel;
use crate::{Function, PtxError};

/// Plans kept for a kernel. A program that cycles through more replans them.
const PLANS_KEPT: usize = 256;

/// The kernel's PTX and what follows from it, or why nothing is known of what it touches.
pub(crate) type Analysis = Result<Box<Readable>, &'static str>;

pub(crate) struct Readable {
    pub ptx: Arc<ir::Module>,
    pub summary: Summary,
    required_block: Option<Vec<u32>>,
    pub reaches: PlanCache<Reach>,
    pub merged: Kernel,
}

impl Readable {
    /// Whether the launch has the block that the kernel's `.reqntid`, if it has one, asks for.
    pub fn allows_block(&self, launch: &Launch<'_>) -> bool {
        let has_block = |sizes: &[u32]| {
            (0..3).all(|axis| sizes.get(axis).copied().unwrap_or(1) == launch.shape.block[axis])
        };
        self.required_block.as_deref().is_none_or(has_block)
    }
}

impl Function {
    pub(crate) fn analysis(&self) -> Result<&Readable, &'static str> {
        let analysis = self.analysis.get_or_init(|| self.analyse());
        analysis.as_deref().map_err(|&reason| reason)
    }

    fn analyse(&self) -> Analysis {
        let context = self.context();
        let machine = &context.machine;
        // On a merged device every worker has to run the same PTX.
        let runners = machine
            .devices()
            .filter(|&device| machine.merge.is_some() || device == context.device);
        let capability = runners
            .map(|device| machine.identity(device).compute_capability)
            .min();
        let ptx = self
            .image
            .ptx(capability.unwrap_or(0))
            .map_err(|error| match *error {
                PtxError::Image(ImageError::NoPtx { .. }) => "the kernel has no PTX",
                PtxError::Image(ImageError::TooNew { .. }) => {
                    "the kernel's PTX is newer than a device"
                }
                _ => "the kernel's PTX cannot be read",
            })?;
        // `__CUDA_ARCH__` can make them different programs, and the analysis sees only the PTX.
        if self.attribute(FunctionAttribute::PTX_VERSION) != Ok(ptx.target.sm as i32) {
            return Err("the kernel's machine code was not built from its PTX");
        }
        let inlined = rewrite::inline_calls(&ptx, &self.name().to_string_lossy());
        let ptx = inlined.map_or(ptx, Arc::new);
        let kernel = ptx.kernel(&self.name().to_string_lossy());
        Ok(Box::new(Readable {
            required_block: kernel.and_then(|(_, it)| Some(it.directive("reqntid")?.to_vec())),
            summary: summarize(&ptx, &self.name().to_string_lossy()),
            ptx,
            reaches: PlanCache::default(),
            merged: Kernel::default(),
        }))
    }
}

/// Changes whenever something that plans depend on does, besides the launch.
type Generation = (u64, usize);

/// A kernel's plans, by the shape and parameters of the launch.
pub(crate) struct PlanCache<P>(Mutex<Option<Plans<P>>>);

struct Plans<P> {
    generation: Generation,
    by_shape: FxHashMap<LaunchShape, FxHashMap<Box<[u8]>, Arc<P>>>,
    count: usize,
}

impl<P> Default for PlanCache<P> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<P> PlanCache<P> {
    pub fn get(
        &self,
        generation: Generation,
        launch: &Launch<'_>,
        make: impl FnOnce() -> P,
    ) -> Arc<P> {
        let mut plans = self.0.lock();
        plans.take_if(|plans| plans.generation != generation || plans.count > PLANS_KEPT);
        let plans = plans.get_or_insert_with(|| Plans {
            generation,
            by_shape: FxHashMap::default(),
            count: 0,
        });
        let known = plans.by_shape.entry(launch.shape).or_default();
        if let Some(plan) = known.get(launch.params) {
            return Arc::clone(plan);
        }
        let plan = Arc::new(make());
        known.insert(launch.params.into(), Arc::clone(&plan));
        plans.count += 1;
        plan
    }
}
