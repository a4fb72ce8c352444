//! The ways in which one launch, with its arguments, can run. They are made once and cached.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use troika_partitioner::{
    Allocations, Devices, Footprint, Job, Layout, Part, Plan, Premises, Region, Shared, Split,
    VariableUse, Wish, Workload, plan_launch_with,
};
use troika_topology::DeviceId;

use super::arena::Arena;
use super::issue::Equipment;
use super::kernel::Request;
use super::memory::Needs;
use super::model::Series;
use crate::Module;
use crate::backend::Launch;

/// What a plan depends on, besides the launch.
struct Memory<'a> {
    arena: &'a Arena,
    module: &'a Module,
}

impl Allocations for Memory<'_> {
    fn containing(&self, address: u64) -> Option<Range<u64>> {
        self.arena.containing(address)
    }

    fn meeting(&self, range: Range<u64>) -> Option<Box<dyn Iterator<Item = Range<u64>> + '_>> {
        Some(Box::new(self.arena.meeting(range)))
    }

    fn group_of(&self, allocation: &Range<u64>) -> u64 {
        self.arena
            .tract_of(allocation.start)
            .map_or(0, |tract| tract.start)
    }

    fn is_unseen_by_host(&self, variable: &str) -> bool {
        !self.module.has_shown(variable)
    }
}

pub(super) struct Plans {
    /// What the launch touches when it runs on home. `None` is anything.
    pub on_home: Option<Footprint>,
    pub needs_on_home: Needs,
    /// Across all the devices, along the axis that the analysis prefers.
    pub split: Result<Arc<Placement>, String>,
    pub axis: usize,
    /// Whole, on each device but home. Empty if it cannot leave home.
    pub moved: Vec<Arc<Placement>>,
    pub work: Workload,
    pub series: Arc<Mutex<Series>>,
    /// The other layouts that the cost model has asked about.
    others: Mutex<Vec<(Layout, Option<Arc<Placement>>)>>,
    premises: Mutex<Premises>,
    /// How often the devices' weights had changed.
    weighing: u64,
    /// The addresses outside the arena, if `on_home` lists them.
    outside: Option<Vec<Range<u64>>>,
}

/// A launch on devices other than home, in whole or in part.
pub(super) struct Placement {
    first_device: DeviceId,
    pub split: Split,
    pieces: Vec<Vec<Part>>,
    pub shared: Vec<Shared>,
    pub constants: Vec<String>,
    /// Made when it first runs.
    pub equipment: OnceLock<Option<Equipment>>,
}

impl Placement {
    fn of_split(plan: Plan) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self {
            first_device: DeviceId::HOME,
            split: plan.launch.split.map_err(|reason| reason.to_string())?,
            pieces: plan.pieces,
            shared: plan.shared,
            constants: plan.constants,
            equipment: OnceLock::new(),
        }))
    }

    fn moved_to(device: DeviceId, plan: &Plan, grid: [u32; 3]) -> Option<Arc<Self>> {
        let pointer_offsets = plan.movable.clone()?;
        let whole = Part {
            first_block: [0; 3],
            blocks: grid,
            footprint: plan.launch.whole.clone()?,
        };
        Some(Arc::new(Self {
            first_device: device,
            split: Split {
                parts: vec![whole],
                pointer_offsets,
            },
            pieces: Vec::new(),
            shared: Vec::new(),
            constants: plan.constants.clone(),
            equipment: OnceLock::new(),
        }))
    }

    /// The count of its parts, and the axis between them.
    pub fn cut(&self) -> (usize, Option<usize>) {
        let parts = &self.split.parts;
        let last = parts.last().map_or([0; 3], |it| it.first_block);
        (parts.len(), last.iter().position(|&block| block > 0))
    }

    /// For pricing. Its constants are known once it has run.
    pub fn likely_job<'a>(&'a self, request: &'a Request<'_>) -> Job<'a> {
        let equipment = self.equipment.get().and_then(Option::as_ref);
        self.job(equipment.map_or(request.written_variables(), |it| &it.variables))
    }

    pub fn job<'a>(&'a self, variables: &'a [VariableUse]) -> Job<'a> {
        Job {
            first_device: self.first_device,
            parts: &self.split.parts,
            pieces: &self.pieces,
            shared: &self.shared,
            variables,
        }
    }
}

impl Plans {
    pub fn of(request: &Request<'_>, arena: &Arena, devices: &Devices) -> Arc<Self> {
        let Request { module, launch, .. } = *request;
        let memory = &Memory { arena, module };
        // None of them ever falls.
        let version = arena.generation() + devices.changes() + module.variables_seen() as u64;
        let params = &launch.params[..request.function.param_bytes()];
        let mut cache = request.kernel.merged.plans.lock(request.summary());
        Arc::clone(cache.get(
            (launch.shape, params),
            (memory, version),
            |plans| plans.hold(memory, devices),
            |premises| Arc::new(Self::make(request, premises, arena, devices)),
        ))
    }

    /// Whether making them again would give the same. Their [`Needs`] notice by themselves when
    /// an allocation has gone and another has come in its place.
    fn hold(&self, memory: &Memory<'_>, devices: &Devices) -> bool {
        let others = self.others.lock();
        let mut placements = (self.split.iter().chain(&self.moved))
            .chain(others.iter().filter_map(|it| it.1.as_ref()));
        let is_outside = |then: &Vec<_>| memory.arena.outside().eq(then.iter().cloned());
        self.weighing == devices.changes()
            && self.premises.lock().hold(memory)
            && self.outside.as_ref().is_none_or(is_outside)
            // There may be room for it now.
            && !placements.any(|it| matches!(it.equipment.get(), Some(None)))
    }

    fn make(
        request: &Request<'_>,
        mut premises: Premises,
        arena: &Arena,
        devices: &Devices,
    ) -> Self {
        let (all, grid) = (devices.weights().len(), request.launch.shape.grid);
        let mut across_all = |boundary_first| {
            let wish = (Layout::across(all), boundary_first);
            analyse(request, &mut premises, arena, devices, wish)
        };
        let mut plan = across_all(false);
        let whole = plan.launch.whole.iter();
        let touched = || (whole.clone()).flat_map(|it| it.may_read.iter().chain(&it.may_write));
        let work = Workload {
            grid,
            instructions: plan.launch.instructions,
            bytes: distinct_bytes(touched()),
        };
        let needs_on_home = Needs::new(touched().map(|&region| (DeviceId::HOME, region)));
        if may_have_halos(&plan) && devices.can_hide_halos(&work) {
            plan = across_all(true);
        }
        let away = DeviceId::first(all).skip(1);
        let mut outside = None;
        let list_outside = || outside.insert(arena.outside().collect::<Vec<_>>()).clone();
        Self {
            on_home: on_home(&plan, request.written_variables(), list_outside),
            needs_on_home,
            moved: away
                .map_while(|it| Placement::moved_to(it, &plan, grid))
                .collect(),
            axis: plan.axis.unwrap_or(0),
            split: Placement::of_split(plan),
            series: request.series(&work),
            work,
            others: Mutex::default(),
            premises: Mutex::new(premises),
            weighing: devices.changes(),
            outside,
        }
    }

    /// `None` if the launch cannot be split so.
    pub fn in_layout(
        &self,
        layout: Layout,
        request: &Request<'_>,
        arena: &Mutex<Arena>,
        devices: &Devices,
    ) -> Option<Arc<Placement>> {
        if layout == Layout::across(devices.weights().len()) {
            return self.split.clone().ok();
        }
        if let Some((_, known)) = self.others.lock().iter().find(|it| it.0 == layout) {
            return known.clone();
        }
        let wish = (layout, devices.can_hide_halos(&self.work));
        let arena = arena.lock();
        let plan = analyse(request, &mut self.premises.lock(), &arena, devices, wish);
        let is_as_asked = layout.axis.is_none() || plan.axis == layout.axis;
        let placement = Placement::of_split(plan).ok().filter(|_| is_as_asked);
        self.others.lock().push((layout, placement.clone()));
        placement
    }
}

fn analyse(
    request: &Request<'_>,
    premises: &mut Premises,
    arena: &Arena,
    devices: &Devices,
    (layout, boundary_first): (Layout, bool),
) -> Plan {
    let wish = Wish {
        weights: &devices.weights()[..layout.devices],
        axis: layout.axis,
        shares: true,
        constants: true,
        boundary_first,
    };
    let module = request.module;
    premises.plan(&Memory { arena, module }, |params, memory| {
        let launch = &Launch {
            params,
            ..*request.launch
        };
        let params = Request { launch, ..*request }.params();
        plan_launch_with(request.summary(), launch.shape, &params, memory, &wish)
    })
}

/// Whether neighbouring parts read some of the same bytes, other than those that all read.
fn may_have_halos(plan: &Plan) -> bool {
    let Ok([first, second, ..]) = plan.launch.split.as_ref().map(|it| &it.parts[..]) else {
        return false;
    };
    let theirs = &second.footprint.may_read;
    let mut own = (first.footprint.may_read.iter()).filter(|region| !theirs.contains(region));
    own.any(|region| theirs.iter().any(|other| other.may_overlap(region)))
}

fn distinct_bytes<'a>(regions: impl Iterator<Item = &'a Region>) -> u64 {
    let mut regions: Vec<_> = regions.collect();
    regions.sort_by_key(|region| (region.start(), std::cmp::Reverse(region.bytes())));
    regions.dedup_by(|later, earlier| earlier.contains(later));
    regions.iter().map(|region| region.bytes()).sum()
}

/// What the program's own kernel touches: the variables and not their shadows, and memory outside the arena.
fn on_home(
    plan: &Plan,
    variables: &[VariableUse],
    outside: impl FnOnce() -> Vec<Range<u64>>,
) -> Option<Footprint> {
    // The analysis saw shadows. A pointer into the real variable may give other addresses.
    if !variables.is_empty() && (plan.strays || plan.reads_outside) {
        return None;
    }
    let mut footprint = plan.launch.whole.clone()?;
    // A launch can be refused after home has been readied for it, so nothing is taken to be overwritten.
    footprint.must_write.clear();
    for variable in variables {
        let shadow = variable.shadow_region().hull();
        footprint
            .may_read
            .retain(|it| !shadow.contains(&it.start()));
        footprint
            .may_write
            .retain(|it| !shadow.contains(&it.start()));
        (footprint.may_write).push(Region::contiguous(variable.original.clone()));
    }
    let outside = || outside().into_iter().map(Region::contiguous);
    if plan.strays {
        footprint.may_write.extend(outside());
    } else if plan.reads_outside || !plan.constants.is_empty() {
        footprint.may_read.extend(outside());
    }
    Some(footprint)
}
