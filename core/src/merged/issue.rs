//! Issues a launch that runs on devices other than home, in whole or in part.

use std::sync::Arc;

use troika_partitioner::{Footprint, Job, LaunchShape, ModuleCopy, Op, Part, VariableUse};
use troika_topology::DeviceId;

use super::combine::Combiner;
use super::kernel::Request;
use super::launch::Outcome;
use super::memory::Needs;
use super::plans::Placement;
use super::rewritten::{Rewritten, append_blocks};
use super::sample::Sample;
use super::{Merged, State};
use crate::backend::{Copy, Launch, Queue};
use crate::executor::{HostEnds, Task};
use crate::memory::Offsets;
use crate::report::Timer;
use crate::{Code, Result};

pub(super) const NO_ROOM: &str = "a device has no room for its share of the data";

/// What a placement needs besides the rewritten kernel.
pub(super) struct Equipment {
    /// The constants, then the variables that the kernel writes.
    pub variables: Vec<VariableUse>,
    /// Each constant's address in each device's copy of the module.
    copies: Vec<Vec<u64>>,
    combiners: Vec<Arc<Combiner>>,
    /// By device.
    offsets: Vec<Offsets>,
    needs: Needs,
}

impl Merged {
    /// The caller holds no lock, and is not issuing work.
    pub(super) fn run_away(
        self: &Arc<Self>,
        request: &Request<'_>,
        placement: &Placement,
        sample: Option<&mut Sample>,
    ) -> Result<Outcome<'static>> {
        use Outcome::Whole;

        let Request {
            stream,
            function,
            launch,
            ..
        } = *request;
        let Some(rewritten) = request.rewritten(&self.workers) else {
            return Ok(Whole("the rewritten kernel does not compile"));
        };
        if !request.kernel.allows_block(launch) || rewritten.accepts(function, launch) != Ok(true) {
            return Ok(Whole(
                "the rewritten kernel does not accept the launch's configuration",
            ));
        }
        let equip = || self.equip(request, placement, rewritten);
        let Some(equipment) = placement.equipment.get_or_init(equip) else {
            return Ok(Whole(
                "its variables or combining kernels could not be put on every device",
            ));
        };
        let job = placement.job(&equipment.variables);
        if !self.make_room(&equipment.needs)? || !self.reserve_scratch(job.scratch_bytes())? {
            return Ok(Whole(NO_ROOM));
        }
        self.load_carriers();
        let mut issuer = Issuer {
            merged: self,
            request,
            placement,
            rewritten,
            equipment,
            sample,
            timer: self.workers.machine.counters.timer(&function.counters),
        };
        let mut issue = || stream.in_order(|| issuer.issue(&job));
        let outcome = match self.workers.machine.verifies && job.parts.len() > 1 {
            true => self.verified(stream, function, launch, &job, issue),
            false => issue(),
        };
        issuer.timer.charge(&function.counters);
        outcome
    }

    /// Why `job` cannot leave home now. If it can, that holds while `state` stays locked.
    pub(super) fn hindrance(
        &self,
        state: &mut State,
        job: &Job<'_>,
        needs: &Needs,
    ) -> Option<&'static str> {
        if let Some(reason) = state.obstacle() {
            return Some(reason);
        }
        // A failure is kept as the fault, which running on home reports.
        if state.end_leases().is_err() || state.planner.must_run_on_home(job) {
            return Some("another thread is issuing work on the same memory");
        }
        let has_scratch = job.scratch_bytes() <= state.scratch.end - state.scratch.start;
        (!has_scratch || !self.has_room(state, needs)).then_some(NO_ROOM)
    }

    fn equip(
        self: &Arc<Self>,
        request: &Request<'_>,
        placement: &Placement,
        rewritten: &Rewritten,
    ) -> Option<Equipment> {
        let (mut variables, mut copies) = (Vec::new(), Vec::new());
        for name in &placement.constants {
            let mut variable = request.module.shadowed(name, self)?;
            let bytes = variable.shadow_region().bytes();
            let in_copies = rewritten.modules.iter().map(|module| {
                let copy = module.variable(name).ok().filter(|it| it.bytes == bytes)?;
                Some(copy.address)
            });
            let addresses = in_copies.collect::<Option<Vec<_>>>()?;
            variable.copy = Some(ModuleCopy {
                id: rewritten.id,
                address_on_home: addresses[0],
            });
            variables.push(variable);
            copies.push(addresses);
        }
        variables.extend_from_slice(request.written_variables());
        let combiners = placement.shared.iter().map(|shared| {
            (self.combiners).get(shared.method, &request.kernel.ptx, self.workers.home())
        });
        let combiners = combiners.collect::<Result<_>>().ok()?;
        let arena = self.arena.as_ref()?.lock();
        Some(Equipment {
            offsets: self.workers.iter().map(|it| arena.offsets(it.0)).collect(),
            needs: Needs::new(placement.job(&variables).regions()),
            variables,
            copies,
            combiners,
        })
    }
}

struct Issuer<'a> {
    merged: &'a Merged,
    request: &'a Request<'a>,
    placement: &'a Placement,
    rewritten: &'a Rewritten,
    equipment: &'a Equipment,
    sample: Option<&'a mut Sample>,
    timer: Timer<'a>,
}

impl Issuer<'_> {
    fn issue(&mut self, job: &Job<'_>) -> Result<Outcome<'static>> {
        let mut state = self.merged.lock()?;
        if let Some(reason) = (self.merged).hindrance(&mut state, job, &self.equipment.needs) {
            return Ok(Outcome::Whole(reason));
        }
        let scratch = state.scratch.start;
        let batch = state.planner.launch(self.request.stream.id, job, scratch);
        let issue_node = |task: Task<'_>, queue: &dyn Queue| self.issue_task(job, &task, queue);
        let issued = state.executor.run(&batch, HostEnds::default(), issue_node);
        state.keep_fault(issued).map(|()| Outcome::Split)
    }

    fn issue_task(&mut self, job: &Job<'_>, task: &Task<'_>, queue: &dyn Queue) -> Result<()> {
        match *task {
            Task::Node(&Op::Part(device)) => {
                let part = &job.parts[device.index() - job.first_device.index()];
                self.launch(job, (part, false), device, queue)
            }
            Task::Node(&Op::Piece(device, index)) => {
                let pieces = job.pieces_on(device);
                let is_boundary = index + 1 < pieces.len();
                self.launch(job, (&pieces[index], is_boundary), device, queue)
            }
            Task::Node(&Op::Load(device, index)) => self.load(index, device, queue),
            Task::Combines(first, count, step) => {
                let mut combiners = self.equipment.combiners.iter();
                let combiner = combiners.find(|it| it.method == first.method);
                (combiner.ok_or(Code::UNKNOWN)?).launch(&first, (count, step), queue)
            }
            Task::Node(_) => Err(Code::UNKNOWN.into()),
        }
    }

    /// Launches a device's blocks, with the pointers moved to its mirror.
    fn launch(
        &mut self,
        job: &Job<'_>,
        (part, is_boundary): (&Part, bool),
        device: DeviceId,
        queue: &dyn Queue,
    ) -> Result<()> {
        let whole = self.request.launch;
        let function = &*self.rewritten.functions[device.index()];
        let mut params = self.request.params();
        append_blocks(&mut params, function, part.first_block, whole.shape.grid);
        let offsets = &self.equipment.offsets[device.index()];
        offsets.rebase(&mut params, &self.placement.split.pointer_offsets);
        let launch = Launch {
            shape: LaunchShape {
                grid: part.blocks,
                block: whole.shape.block,
            },
            shared_bytes: whole.shared_bytes,
            attributes: &[],
            params: &params,
        };
        let is_checked = self.merged.workers.machine.is_checked;
        if self.sample.is_some() || self.timer.is_on() {
            // A new shape of block may need compiling, which is not the kernel's time.
            function.load(launch.usage(is_checked))?;
        }
        let with_shares = (is_checked && !job.shared.is_empty()).then(|| {
            let mut footprint: Footprint = part.footprint.clone();
            footprint.may_write.extend(job.shares_of(device));
            footprint
        });
        let bounds = (device, with_shares.as_ref().unwrap_or(&part.footprint));
        let blocks = (&launch, part.first_block);
        let issue = || self.merged.launch_within(bounds, queue, function, blocks);
        if is_boundary {
            // It runs beside the interior, whose time stands for the part's.
            return issue();
        }
        let place = (&*self.merged.workers, device, queue);
        let clocks = (self.sample.as_deref_mut(), &mut self.timer);
        Sample::time(clocks, place, part.blocks, issue)
    }

    fn load(&self, constant: usize, device: DeviceId, queue: &dyn Queue) -> Result<()> {
        let shadow = self.equipment.variables[constant].shadow_region();
        let offset = self.equipment.offsets[device.index()].at(shadow.start());
        let from = shadow.shifted(offset.ok_or(Code::UNKNOWN)?).start();
        let to = self.equipment.copies[constant][device.index()];
        queue.copy(&Copy::linear(from, to, shadow.bytes()))
    }
}
