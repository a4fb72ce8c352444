//! What the merged device keeps for a kernel, and one request to launch it.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;
use troika_partitioner::{VariableUse, Workload};
use troika_ptx::analysis::{Summary, summarize};
use troika_ptx::{ir, rewrite};

use super::Merged;
use super::lull::Lull;
use super::model::{Likeness, Series, likeness};
use super::plans::Plans;
use super::rewritten::Rewritten;
use super::workers::Workers;
use crate::analysis::{Cached, Readable};
use crate::backend::Launch;
use crate::{Function, Module, Stream};

#[derive(Default)]
pub(crate) struct Kernel {
    lifted: OnceLock<Option<Lifted>>,
    pub(super) plans: Cached<Arc<Plans>>,
    pub(super) lull: Lull,
    rewritten: OnceLock<Option<Rewritten>>,
    series: Mutex<Vec<(Likeness, Arc<Mutex<Series>>)>>,
}

/// A kernel that writes module variables, changed to take the addresses of their shadows.
struct Lifted {
    ptx: ir::Module,
    summary: Summary,
    variables: Vec<VariableUse>,
}

pub(super) struct Request<'a> {
    pub stream: &'a Stream,
    pub function: &'a Function,
    pub module: &'a Module,
    pub kernel: &'a Readable,
    /// As the program made it.
    pub launch: &'a Launch<'a>,
}

impl Request<'_> {
    /// Finds the variables that the kernel writes, on its first launch. It comes before all else here.
    pub fn lift(&self, merged: &Arc<Merged>) {
        self.kernel.merged.lifted.get_or_init(|| {
            let name = self.function.name().to_string_lossy();
            let (ptx, names) = rewrite::lift_variables(&self.kernel.ptx, &name)?;
            let shadowed = |name: &String| self.module.shadowed(name, merged);
            Some(Lifted {
                variables: names.iter().map(shadowed).collect::<Option<_>>()?,
                summary: summarize(&ptx, &name),
                ptx,
            })
        });
    }

    fn lifted(&self) -> Option<&Lifted> {
        self.kernel.merged.lifted.get()?.as_ref()
    }

    /// Of the kernel that parts run.
    pub fn summary(&self) -> &Summary {
        self.lifted().map_or(&self.kernel.summary, |it| &it.summary)
    }

    pub fn written_variables(&self) -> &[VariableUse] {
        self.lifted().map_or(&[], |it| &it.variables)
    }

    /// The arguments of the kernel that [`Self::summary`] describes.
    pub fn params(&self) -> SmallVec<[u8; 256]> {
        let mut params = SmallVec::from_slice(&self.launch.params[..self.function.param_bytes()]);
        for variable in self.written_variables() {
            params.resize(params.len().next_multiple_of(8), 0);
            params.extend_from_slice(&variable.shadow.to_ne_bytes());
        }
        params
    }

    /// Compiles on first use. `None` if a device cannot.
    pub fn rewritten(&self, workers: &Workers) -> Option<&Rewritten> {
        let ptx = self.lifted().map_or(&*self.kernel.ptx, |it| &it.ptx);
        let compile = || Rewritten::compile(ptx, self.function, self.launch, workers);
        self.kernel.merged.rewritten.get_or_init(compile).as_ref()
    }

    pub fn series(&self, work: &Workload) -> Arc<Mutex<Series>> {
        let likeness = likeness(work);
        let mut all = self.kernel.merged.series.lock();
        let index = all.iter().position(|it| it.0 == likeness);
        let index = index.unwrap_or_else(|| {
            all.push((likeness, Arc::default()));
            all.len() - 1
        });
        Arc::clone(&all[index].1)
    }
}
