//! A kernel on the merged device: its plans and its rewritten copies.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use troika_partitioner::{Allocations, Footprint, Split, plan_launch};
use troika_ptx::rewrite;

use super::arena::Arena;
use super::memory::Needs;
use super::workers::Workers;
use crate::analysis::Readable;
use crate::backend::{self, FunctionAttribute, FunctionSetting, JitOptions, Launch};
use crate::{Function, Image, Module, Result};

/// What a plan depends on, besides the launch.
pub(super) struct Memory<'a> {
    pub arena: &'a Arena,
    pub module: &'a Module,
}

impl Allocations for Memory<'_> {
    fn containing(&self, address: u64) -> Option<Range<u64>> {
        self.arena.containing(address)
    }

    fn is_unseen_by_host(&self, variable: &str) -> bool {
        !self.module.has_shown(variable)
    }
}

pub(crate) struct Plan {
    /// What the launch touches when it runs whole. `None` is anything.
    pub whole: Option<Footprint>,
    pub split: std::result::Result<Split, String>,
    pub instructions: u64,
    pub(super) needs: Needs,
}

/// The kernel for a part of a grid, on each device.
pub(crate) struct Rewritten {
    pub functions: Vec<Arc<dyn backend::Function>>,
    max_threads: u64,
    /// The original's settings that have been copied, and the shared memory that all then allow.
    settings: Mutex<(Vec<(FunctionSetting, i32)>, u32)>,
}

impl Readable {
    pub(super) fn plan(
        &self,
        launch: &Launch<'_>,
        memory: &Memory<'_>,
        workers: &Workers,
    ) -> Arc<Plan> {
        let generation = (memory.arena.generation(), memory.module.variables_seen());
        self.splits.get(generation, launch, || {
            self.plan_afresh(launch, memory, workers)
        })
    }

    fn plan_afresh(&self, launch: &Launch<'_>, memory: &Memory<'_>, workers: &Workers) -> Plan {
        let weights = workers
            .iter()
            .map(|(d, _)| workers.machine.identity(d).multiprocessors);
        let weights: Vec<_> = weights.collect();
        let plan = plan_launch(&self.summary, launch.shape, launch.params, memory, &weights);
        let parts = plan.split.iter().flat_map(|split| &split.parts);
        let needs = workers.iter().zip(parts).flat_map(|((device, _), part)| {
            let regions = part.footprint.may_read.iter();
            (regions.chain(&part.footprint.may_write)).map(move |&region| (device, region))
        });
        Plan {
            needs: Needs::new(needs),
            // A launch can be refused after home has been readied for it, so
            // nothing is taken to be overwritten.
            whole: plan.whole.map(|whole| Footprint {
                must_write: Vec::new(),
                ..whole
            }),
            split: plan.split.map_err(|reason| reason.to_string()),
            instructions: plan.instructions,
        }
    }

    /// Compiles on first use. `None` if a device cannot.
    pub(super) fn rewritten(&self, function: &Function, workers: &Workers) -> Option<&Rewritten> {
        let compile = || {
            let name = function.name().to_string_lossy();
            let image = Image::from_ptx(&rewrite::for_part(&self.ptx, &name).ok()?);
            Rewritten::load(&image, &name, function, workers).ok()
        };
        self.rewritten.get_or_init(compile).as_ref()
    }
}

impl Rewritten {
    fn load(
        image: &Arc<Image>,
        name: &str,
        original: &Function,
        workers: &Workers,
    ) -> Result<Self> {
        let functions = workers
            .iter()
            .map(|(_, context)| {
                context
                    .load_module(image, JitOptions::default())?
                    .function(name)
            })
            .collect::<Result<Vec<_>>>()?;
        let limit = |attribute| least(attribute, original, &functions);
        Ok(Self {
            max_threads: limit(FunctionAttribute::MAX_THREADS_PER_BLOCK)?.into(),
            settings: Mutex::new((
                Vec::new(),
                limit(FunctionAttribute::MAX_DYNAMIC_SHARED_BYTES)?,
            )),
            functions,
        })
    }

    /// Brings the copies' settings up to date, and tells whether all of them,
    /// and the original, accept the launch.
    pub fn accepts(&self, original: &Function, launch: &Launch<'_>) -> Result<bool> {
        let (copied, max_shared) = &mut *self.settings.lock();
        let settings = original.settings.lock();
        if *copied != *settings {
            for function in &self.functions {
                for &(setting, value) in settings.iter() {
                    function.set(setting, value)?;
                }
            }
            *max_shared = least(
                FunctionAttribute::MAX_DYNAMIC_SHARED_BYTES,
                original,
                &self.functions,
            )?;
            copied.clone_from(&settings);
        }
        let has_clusters = copied.iter().any(|&(setting, value)| {
            let width = FunctionSetting::Attribute(FunctionAttribute::REQUIRED_CLUSTER_WIDTH);
            setting == width && value != 0
        });
        Ok(!has_clusters
            && launch.threads_per_block() <= self.max_threads
            && launch.shared_bytes <= *max_shared)
    }
}

fn least(
    attribute: FunctionAttribute,
    original: &Function,
    copies: &[Arc<dyn backend::Function>],
) -> Result<u32> {
    let mut all = copies.iter().chain([&original.native]);
    all.try_fold(u32::MAX, |least, function| {
        Ok(least.min(function.attribute(attribute)?.max(0) as u32))
    })
}
