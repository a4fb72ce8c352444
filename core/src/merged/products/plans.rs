//! The ways in which one product can run. They are made once and cached.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use troika_partitioner::{
    Compute, Devices, Element, Footprint, Gemm, GemmSplit, Job, Layout, Shelf, Workload,
};
use troika_topology::DeviceId;

use super::Request;
use crate::blas::Method;
use crate::merged::Merged;
use crate::merged::memory::Needs;
use crate::merged::model::{Likeness, Series, likeness};

/// A step of training has a few hundred products. A program with more plans some of them again.
const PLANS_KEPT: RangeInclusive<usize> = 1024..=8192;

const NOT_REPLICATED: &str = "it accesses pinned, managed or other memory that is not replicated";

/// What makes products alike to the cost model. The last is the axis to cut.
type Kind = (Likeness, Element, Compute, Option<usize>);

pub(super) struct PlanBook {
    /// By the product and the library's id.
    plans: Shelf<(Gemm, Option<usize>), Kept>,
    series: FxHashMap<Kind, Arc<Mutex<Series>>>,
}

impl Default for PlanBook {
    fn default() -> Self {
        Self {
            plans: Shelf::new(PLANS_KEPT),
            series: FxHashMap::default(),
        }
    }
}

/// Plans, with all that they depend on besides their product.
struct Kept {
    plans: Arc<Plans>,
    is_replicated: bool,
    /// The arena's, when that was last so.
    generation: u64,
    /// How often the devices' weights had changed.
    weighing: u64,
}

pub(super) struct Plans {
    pub on_home: Footprint,
    pub needs_on_home: Needs,
    /// The axis to cut, or why there is none.
    pub axis: Result<usize, &'static str>,
    pub work: Workload,
    pub series: Arc<Mutex<Series>>,
    cuts: Mutex<Vec<(Layout, Option<Arc<Cut>>)>>,
}

pub(super) struct Cut {
    pub split: GemmSplit,
    pub needs: Needs,
    /// A vendor's method for each part, chosen when it first runs.
    pub methods: OnceLock<Option<Vec<Method>>>,
}

impl Cut {
    pub fn job(&self) -> Job<'_> {
        Job::of(&self.split.parts)
    }
}

impl Merged {
    pub(super) fn plans_of(&self, request: &Request<'_>, devices: &Devices) -> Arc<Plans> {
        let PlanBook { plans, series } = &mut *self.products.plans.lock();
        let arena = self.arena.as_ref().map(Mutex::lock);
        let generation = arena.as_ref().map_or(0, |it| it.generation());
        let (gemm, library) = (request.gemm, request.vendor.map(|it| it.0.id()));
        let is_replicated = || {
            gemm.spans().all(|(span, _)| {
                let allocation = arena.as_ref().and_then(|it| it.containing(span.start));
                allocation.is_some_and(|it| span.end <= it.end)
            })
        };
        let is_current = |kept: &mut Kept| {
            kept.weighing == devices.changes()
                && (std::mem::replace(&mut kept.generation, generation) == generation
                    || kept.is_replicated == is_replicated())
        };
        let make = || {
            let is_replicated = is_replicated();
            let axis = match is_replicated {
                true => axis_to_cut(gemm, devices.weights()),
                false => Err(NOT_REPLICATED),
            };
            let work = gemm.workload(library.is_some());
            let kind = (likeness(&work), gemm.a.element, gemm.compute, axis.ok());
            let series = Arc::clone(series.entry(kind).or_default());
            Kept {
                plans: Arc::new(Plans::new(gemm, axis, work, series)),
                is_replicated,
                generation,
                weighing: devices.changes(),
            }
        };
        Arc::clone(&plans.get(&(*gemm, library), is_current, make).plans)
    }
}

fn axis_to_cut(gemm: &Gemm, weights: &[u32]) -> Result<usize, &'static str> {
    let attempt = |axis| gemm.split(axis, weights).map(|_| axis);
    let best = attempt(gemm.best_axis(weights));
    best.or_else(|reason| {
        [2, 1, 0]
            .into_iter()
            .find_map(|it| attempt(it).ok())
            .ok_or(reason)
    })
}

impl Plans {
    fn new(
        gemm: &Gemm,
        axis: Result<usize, &'static str>,
        work: Workload,
        series: Arc<Mutex<Series>>,
    ) -> Self {
        let mut on_home = gemm.footprint();
        // A call can be refused after home has been readied for it, so nothing is taken to be overwritten.
        on_home.must_write.clear();
        let touched = on_home.may_read.iter().chain(&on_home.may_write);
        Self {
            needs_on_home: Needs::new(touched.map(|&region| (DeviceId::HOME, region))),
            on_home,
            axis,
            work,
            series,
            cuts: Mutex::default(),
        }
    }

    /// `None` if the product cannot be split so.
    pub fn in_layout(&self, layout: Layout, gemm: &Gemm, devices: &Devices) -> Option<Arc<Cut>> {
        let mut cuts = self.cuts.lock();
        if let Some((_, known)) = cuts.iter().find(|it| it.0 == layout) {
            let has_failed = |cut: &Arc<Cut>| cut.methods.get().is_some_and(Option::is_none);
            return known.clone().filter(|cut| !has_failed(cut));
        }
        let axis = layout.axis.or(self.axis.ok())?;
        let split = gemm.split(axis, &devices.weights()[..layout.devices]).ok();
        let cut = split.map(|split| {
            Arc::new(Cut {
                needs: Needs::new(Job::of(&split.parts).regions()),
                methods: OnceLock::new(),
                split,
            })
        });
        cuts.push((layout, cut.clone()));
        cut
    }
}
