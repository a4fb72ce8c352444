//! The copies of a kernel that run parts of its grid, one on each device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use smallvec::SmallVec;
use troika_ptx::{ir, rewrite};

use super::workers::Workers;
use crate::backend::{self, FunctionAttribute, FunctionSetting, JitOptions, Launch};
use crate::{Function, Image, Result};

pub(super) struct Rewritten {
    /// No other has the same.
    pub id: u64,
    pub functions: Vec<Arc<dyn backend::Function>>,
    pub modules: Vec<Box<dyn backend::Module>>,
    max_threads: u64,
    /// The original's settings that have been copied, and the shared memory that all then allow.
    settings: Mutex<(Vec<(FunctionSetting, i32)>, u32)>,
}

impl Rewritten {
    /// `None` if a device cannot compile it.
    pub fn compile(
        ptx: &ir::Module,
        original: &Function,
        launch: &Launch<'_>,
        workers: &Workers,
    ) -> Option<Self> {
        let name = original.name().to_string_lossy();
        let image = Image::from_ptx(&rewrite::for_part(ptx, &name).ok()?);
        let rewritten = Self::load(&image, &name, original, workers).ok()?;
        let usage = launch.usage(workers.machine.is_checked);
        let compiles = (rewritten.functions.iter()).all(|it| it.load(usage).is_ok());
        compiles.then_some(rewritten)
    }

    fn load(
        image: &Arc<Image>,
        name: &str,
        original: &Function,
        workers: &Workers,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let modules = workers
            .iter()
            .map(|(_, context)| context.load_module(image, JitOptions::default()))
            .collect::<Result<Vec<_>>>()?;
        let functions = modules.iter().map(|module| module.function(name));
        let functions = functions.collect::<Result<Vec<_>>>()?;
        let limit = |attribute| least(attribute, original, &functions);
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            max_threads: limit(FunctionAttribute::MAX_THREADS_PER_BLOCK)?.into(),
            settings: Mutex::new((
                Vec::new(),
                limit(FunctionAttribute::MAX_DYNAMIC_SHARED_BYTES)?,
            )),
            functions,
            modules,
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

/// Gives a rewritten kernel its last six parameters: its first block, and the whole grid.
pub(super) fn append_blocks(
    params: &mut SmallVec<[u8; 256]>,
    function: &dyn backend::Function,
    first_block: [u32; 3],
    grid: [u32; 3],
) {
    let layout = function.params();
    params.resize(layout.last().map_or(0, |last| last.end), 0);
    let appended = first_block.into_iter().chain(grid);
    for (slot, value) in layout.iter().rev().zip(appended.rev()) {
        params[slot.clone()].copy_from_slice(&value.to_ne_bytes());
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
