//! Issues the parts of a product.
//!
//! A vendor's library calls back into the driver, and in the program's stream such calls take the
//! planner's lock. So the other devices' parts are one batch, and home's follows as work on home.

use std::sync::Arc;

use troika_partitioner::{Gemm, Job, Op};
use troika_topology::DeviceId;

use super::plans::{Cut, Plans};
use super::workspace::Workspace;
use super::{Cover, Request};
use crate::backend::Queue;
use crate::blas::{Library, Method};
use crate::executor::{HostEnds, Task};
use crate::merged::Merged;
use crate::merged::issue::NO_ROOM;
use crate::merged::launch::Outcome;
use crate::merged::sample::Sample;
use crate::report::Timer;
use crate::stream::Work;
use crate::{Code, Result, Stream};

const NO_METHOD: &str = "the library has no kernel for its parts";

/// How a vendor's library runs one part.
struct Means<'a> {
    library: &'a dyn Library,
    stream: &'a Arc<Stream>,
    method: &'a Method,
    workspace: Option<Arc<Workspace>>,
}

impl Merged {
    /// The caller holds no lock, and is not issuing work.
    pub(super) fn multiply_in_parts(
        &self,
        request: &Request<'_>,
        plans: &Plans,
        cut: &Cut,
        sample: Option<&mut Sample>,
    ) -> Result<Outcome<'static>> {
        let means = match self.means(request, cut) {
            Ok(means) => means,
            Err(reason) => return Ok(Outcome::Whole(reason)),
        };
        if !self.make_room(&cut.needs)? {
            return Ok(Outcome::Whole(NO_ROOM));
        }
        let mut issuer = Issuer {
            merged: self,
            stream: request.stream,
            cut,
            means,
            sample,
            timer: self.workers.machine.counters.timer(&request.counters),
        };
        let mut split = || request.stream.in_order(|| issuer.issue());
        let outcome = match self.workers.machine.verifies {
            true => {
                let whole = || {
                    let work = Work::Touches(&request.on_home(plans));
                    (request.stream).submit(work, |queue| request.issue_whole(queue))
                };
                self.verified_product(request.stream, (request.name, request.gemm), split, whole)
            }
            false => split(),
        };
        issuer.timer.charge(&request.counters);
        outcome
    }

    /// By device. Empty if the back ends compute the parts.
    fn means<'a>(
        &'a self,
        request: &Request<'a>,
        cut: &'a Cut,
    ) -> std::result::Result<Vec<Means<'a>>, &'static str> {
        let Some((library, _)) = request.vendor else {
            return Ok(Vec::new());
        };
        let annexes = self.open_annexes().map_err(|_| NO_METHOD)?;
        let streams = || std::iter::once(request.stream).chain(annexes.iter().map(|it| &it.0));
        let machine = &self.workers.machine;
        let home = machine.identity(DeviceId::HOME);
        // The library takes every device for home, whose attributes it has been told.
        let choose = |(stream, part): (&Arc<Stream>, &Gemm)| {
            let own = machine.identity(stream.context.device);
            let multiprocessors = own.multiprocessors.min(home.multiprocessors);
            (own.compute_capability == home.compute_capability)
                .then(|| library.choose(&stream.context, part, multiprocessors))?
        };
        let choose_all = || streams().zip(&cut.split.products).map(choose).collect();
        let methods = cut.methods.get_or_init(choose_all).as_ref();
        let equip = |(stream, method): (&'a Arc<Stream>, &'a Method)| {
            let workspace = (method.needs_workspace).then(|| self.products.workspaces.of(stream));
            Ok(Means {
                library,
                stream,
                method,
                workspace: workspace.transpose().map_err(|_| NO_ROOM)?,
            })
        };
        streams()
            .zip(methods.ok_or(NO_METHOD)?)
            .map(equip)
            .collect()
    }
}

struct Issuer<'a> {
    merged: &'a Merged,
    stream: &'a Stream,
    cut: &'a Cut,
    means: Vec<Means<'a>>,
    sample: Option<&'a mut Sample>,
    timer: Timer<'a>,
}

impl Issuer<'_> {
    fn issue(&mut self) -> Result<Outcome<'static>> {
        let (merged, stream, cut) = (self.merged, self.stream, self.cut);
        let mut state = merged.lock()?;
        if let Some(reason) = merged.hindrance(&mut state, &cut.job(), &cut.needs) {
            return Ok(Outcome::Whole(reason));
        }
        let away = Job {
            first_device: DeviceId(1),
            ..Job::of(&cut.split.parts[1..])
        };
        let batch = state.planner.launch(stream.id, &away, 0);
        let issue_node = |task: Task<'_>, queue: &dyn Queue| match task {
            Task::Node(&Op::Part(device)) => self.issue_part(device, queue),
            _ => Err(Code::UNKNOWN.into()),
        };
        let issued = state.executor.run(&batch, HostEnds::default(), issue_node);
        state.keep_fault(issued)?;
        drop(state);
        let work = Work::Touches(&cut.split.parts[0].footprint);
        let on_home =
            |queue: &dyn Queue| Cover::over(stream, || self.issue_part(DeviceId::HOME, queue));
        // The other parts will run, so the product can be neither undone nor made again.
        (stream.submit(work, on_home)).map_err(|error| stream.context.fail(error))?;
        Ok(Outcome::Split)
    }

    fn issue_part(&mut self, device: DeviceId, queue: &dyn Queue) -> Result<()> {
        let arena = self.merged.arena.as_ref().ok_or(Code::UNKNOWN)?;
        let offsets = arena.lock().offsets(device);
        let in_mirror = |address: u64| address.wrapping_add(offsets.at(address).unwrap_or(0));
        let part = self.cut.split.products[device.index()].moved(in_mirror);
        let issue = || match self.means.get(device.index()) {
            None => queue.gemm(&part),
            Some(means) => {
                let held = means.workspace.as_ref().map(|it| it.address.lock());
                let workspace = held.as_deref().copied().unwrap_or(0);
                (means.library).run(means.stream, &part, means.method, workspace)
            }
        };
        let place = (&*self.merged.workers, device, queue);
        let clocks = (self.sample.as_deref_mut(), &mut self.timer);
        Sample::time(
            clocks,
            place,
            self.cut.split.parts[device.index()].blocks,
            issue,
        )
    }
}
