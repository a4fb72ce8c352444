//! The merged device of one context: keeps the devices' copies of memory coherent.

mod ahead;
mod arena;
mod checked;
mod choice;
mod combine;
mod home;
mod issue;
mod kernel;
mod launch;
mod lease;
mod lull;
mod memory;
mod model;
mod moves;
mod plans;
mod products;
mod rewritten;
mod sample;
mod scratch;
mod stillness;
mod variables;
mod verify;
mod waits;
mod workers;

use std::ops::Range;
use std::sync::{Arc, Once};

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use troika_partitioner::{Batch, MergedPlanner, StreamId};
use troika_topology::DeviceId;

pub use self::ahead::kernels_for_splitting;
use self::arena::Arena;
pub(crate) use self::arena::Guest;
use self::combine::Combiners;
pub(crate) use self::kernel::Kernel;
pub(crate) use self::lease::Lease;
use self::lease::Leases;
use self::model::Model;
use self::products::Products;
use self::stillness::Backlog;
pub(crate) use self::variables::Shadows;
use self::verify::Verifier;
use self::workers::Workers;
use crate::backend::{ContextSetting, Event, Queue};
use crate::executor::{Carrier, Executor, HostEnds};
use crate::memory::Offsets;
use crate::stopwatch::LinkTimes;
use crate::{Context, Error, Result, Stream};

const ONE_DEVICE: &str = "there is only one device";
const SEVERAL_CONTEXTS: &str = "the program has several contexts";

/// Its locks are taken in the order of its fields.
pub(crate) struct Merged {
    model: Mutex<Model>,
    products: Products,
    combiners: Combiners,
    carriers: Once,
    state: Mutex<State>,
    /// `None` if nothing was ever going to be split.
    arena: Option<Mutex<Arena>>,
    workers: Arc<Workers>,
    verifier: Verifier,
}

/// Planning and issuing happen under one lock, so that work reaches the
/// devices in the order in which it was planned.
struct State {
    planner: MergedPlanner,
    executor: Executor,
    /// For each stream, the end of its last work that may wait for later work.
    gates: FxHashMap<StreamId, Arc<dyn Event>>,
    leases: Leases,
    /// Where home combines what several parts wrote.
    scratch: Range<u64>,
    /// Whether all devices have had to come equally far since the cost model last asked.
    has_levelled: bool,
    backlog: Backlog,
    /// Why everything now runs on home for good, unplanned.
    home_only: Option<&'static str>,
    /// A batch failed half way, so the directory no longer tells the truth.
    fault: Option<Error>,
}

impl State {
    fn run(&mut self, batch: &Batch) -> Result<()> {
        let result = self.executor.run_copies(batch, HostEnds::default());
        self.keep_fault(result)
    }

    fn keep_fault<T>(&mut self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            self.fault = Some(error.clone());
            self.leases.withdraw();
        })
    }
}

impl Merged {
    /// `None` in explicit mode. `others` are the contexts that are already active.
    pub fn for_context(context: &Context, others: &[Arc<Context>]) -> Result<Option<Arc<Self>>> {
        let machine = &context.machine;
        let Some(policy) = machine.merge else {
            return Ok(None);
        };
        machine.check_mergeable()?;
        // Contexts can use each other's memory, and each would have its own directory.
        for other in others {
            other.stay_home(SEVERAL_CONTEXTS)?;
        }
        let home_only = match (machine.devices().count(), others) {
            (1, _) => Some(ONE_DEVICE),
            (_, []) => None,
            _ => Some(SEVERAL_CONTEXTS),
        };
        let workers = Arc::new(Workers::open(context, home_only.is_none())?);
        let arena = home_only
            .is_none()
            .then(|| Arena::reserve(&workers))
            .transpose()?;
        let mut executor = Executor::new(machine);
        for (device, context) in workers.iter() {
            let offsets = arena
                .as_ref()
                .map_or(Offsets::None, |arena| arena.offsets(device));
            executor.add_device(device, context, offsets);
        }
        executor.link_times = Some(LinkTimes::default());
        let mut planner = MergedPlanner::new(machine.topology.clone());
        planner.use_parcels();
        if machine.is_checked {
            planner.poison_stale_replicas();
        }
        let state = State {
            planner,
            scratch: 0..0,
            has_levelled: false,
            backlog: Backlog::default(),
            executor,
            gates: FxHashMap::default(),
            leases: Leases::default(),
            home_only,
            fault: None,
        };
        Ok(Some(Arc::new(Self {
            model: Mutex::new(Model::new(&workers, policy)),
            products: Products::default(),
            combiners: Combiners::default(),
            carriers: Once::new(),
            state: Mutex::new(state),
            arena: arena.map(Mutex::new),
            workers,
            verifier: Verifier::default(),
        })))
    }

    fn lock(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        state.fault.clone().map_or(Ok(state), Err)
    }

    pub fn add_stream(&self, stream: StreamId, queue: &Arc<dyn Queue>) {
        let executor = &mut self.state.lock().executor;
        executor.add_stream(DeviceId::HOME, stream, queue, self.workers.home());
    }

    pub fn remove_stream(&self, stream: StreamId) {
        self.products.remove_stream(stream);
        let mut state = self.state.lock();
        // A failure is kept as the fault.
        let _ = state.end_lease_of(stream);
        state.planner.remove_stream(stream);
        state.executor.remove_stream(stream);
        state.gates.remove(&stream);
    }

    /// Loads the kernels that do small copies, where those are quicker. The caller holds no lock.
    fn load_carriers(&self) {
        self.carriers.call_once(|| {
            for (device, context) in self.workers.iter() {
                let is_alone = self.workers.machine.mixed_backend(device).is_none();
                // Without one, the device does each copy by itself.
                if is_alone
                    && context.copies_by_kernel()
                    && let Ok(carrier) = Carrier::load(&**context)
                {
                    self.state.lock().executor.add_carrier(device, carrier);
                }
            }
        });
    }

    /// Gives the other devices a setting that home has taken.
    pub fn set(&self, setting: ContextSetting, value: u64) -> Result<()> {
        self.workers
            .mirrors()
            .try_for_each(|mirror| mirror.set(setting, value))
    }
}

fn covered_ids(stream: &Stream) -> SmallVec<[StreamId; 4]> {
    let others = stream.covered_streams();
    others
        .iter()
        .map(|other| other.id)
        .chain([stream.id])
        .collect()
}
