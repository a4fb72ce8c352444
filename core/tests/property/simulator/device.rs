//! A simulated device, its contexts and their memory.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use troika_core::backend::{
    self, Attribute, Backend, ContextKind, ContextSetting, Handle, Identity, JitOptions, Mapped,
    QueueOptions, Users,
};
use troika_core::blas::{Element, Gemm};
use troika_core::{Code, Image, Result, Speed};

use super::code::Module;
use super::memory::{ZONES, is_packed};
use super::queue::{Event, Queue};
use super::{Attempt, Paging, Role, World};
use crate::coverage;

pub const CAPABILITY: u32 = 80;

pub struct Device {
    world: Arc<World>,
    identity: Identity,
}

impl Device {
    /// `speed` is the instructions that a multiprocessor runs in a second.
    pub fn new(
        world: &Arc<World>,
        index: usize,
        multiprocessors: u32,
        memory_bytes: u64,
        speed: f64,
    ) -> Self {
        let identity = Identity {
            id: format!("simulated:{index}"),
            processor: format!("simulated:{index}"),
            backend: "simulated",
            name: "Simulated".into(),
            uuid: [index as u8; 16],
            pci: [0, index as i32, 0],
            memory_bytes,
            multiprocessors,
            compute_capability: CAPABILITY,
            speed: Speed {
                instructions_per_second: speed * f64::from(multiprocessors),
                seconds_per_part: 5e-6,
            },
        };
        let world = Arc::clone(world);
        Self { world, identity }
    }
}

fn index_of(identity: &Identity) -> usize {
    identity.uuid[0].into()
}

impl Backend for Device {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn restate(&mut self, name: Option<&str>, memory_bytes: Option<u64>) {
        self.identity.restate(name, memory_bytes);
    }

    fn attribute(&self, _attribute: Attribute) -> Result<i32> {
        Err(Code::NOT_SUPPORTED.into())
    }

    fn can_access(&self, _peer: &Identity) -> bool {
        true
    }

    fn has_virtual_memory(&self) -> bool {
        self.world.0.lock().paging != Paging::None
    }

    fn has_host_granules(&self) -> bool {
        self.world.0.lock().paging == Paging::Full
    }

    fn open_context(&self, _kind: ContextKind) -> Result<Arc<dyn backend::Context>> {
        Ok(Arc::new(Context {
            world: Arc::clone(&self.world),
            handle: Handle::unique(),
            device: index_of(&self.identity),
            speed: self.identity.speed,
            capacity: self.identity.memory_bytes
                * if index_of(&self.identity) == 0 { 4 } else { 1 },
            queues: Mutex::default(),
        }))
    }

    fn load_library(&self, _: &Arc<Image>, _: JitOptions) -> Result<Box<dyn backend::Library>> {
        Err(Code::NOT_SUPPORTED.into())
    }
}

struct Context {
    world: Arc<World>,
    handle: Handle,
    device: usize,
    speed: Speed,
    /// What it can allocate without virtual memory. Only home has room to waste.
    capacity: u64,
    queues: Mutex<Vec<usize>>,
}

impl Context {
    fn allocate_on(&self, owner: Option<usize>, bytes: u64) -> Result<u64> {
        let attempt = owner.map_or(Attempt::Pin, |_| Attempt::Allocate);
        self.world.attempt(attempt, self.device)?;
        let mut state = self.world.0.lock();
        state.blocks += 1;
        Ok(state.memory.allocate(owner, bytes))
    }

    fn add_queue(&self, role: Role) -> Result<Arc<dyn backend::Queue>> {
        let queues = &mut self.world.0.lock().queues;
        let index = queues.len();
        queues.push(super::Queue {
            device: self.device,
            role,
            instructions_per_second: self.speed.instructions_per_second,
            waiting: Default::default(),
            ends: Vec::new(),
            polls: 0,
        });
        self.queues.lock().push(index);
        Ok(Arc::new(Queue {
            world: Arc::clone(&self.world),
            handle: Handle::unique(),
            device: self.device,
            index,
        }))
    }
}

impl backend::Context for Context {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn activate(&self) -> Result<()> {
        Ok(())
    }

    fn reset(&self) {}

    fn synchronize(&self) -> Result<()> {
        let mut queues = self.queues.lock().clone();
        self.world.0.lock().random.shuffle(&mut queues);
        (queues.into_iter()).try_for_each(|queue| self.world.wait_for(self.world.end_of(queue)))
    }

    fn setting(&self, _setting: ContextSetting) -> Result<u64> {
        Ok(0)
    }

    fn set(&self, _setting: ContextSetting, _value: u64) -> Result<()> {
        Ok(())
    }

    fn access_peer(&self, peer: &dyn backend::Context, enable: bool) -> Result<()> {
        let peer: &Self = (peer as &dyn Any).downcast_ref().expect("a simulated peer");
        let memory = &mut self.world.0.lock().memory;
        let visitors = memory.visitors.entry(peer.device).or_default();
        let had_access = *visitors >> self.device & 1 == 1;
        *visitors = *visitors & !(1 << self.device) | u64::from(enable) << self.device;
        match enable {
            true => Code::PEER_ACCESS_ALREADY_ENABLED.unless(!had_access),
            false => Code::PEER_ACCESS_NOT_ENABLED.unless(had_access),
        }
    }

    fn memory(&self) -> &dyn backend::Memory {
        self
    }

    fn priority_range(&self) -> Result<(i32, i32)> {
        Ok((0, 0))
    }

    fn legacy_queue(&self) -> Result<Arc<dyn backend::Queue>> {
        self.add_queue(Role::Legacy)
    }

    fn orders_legacy_queue(&self) -> bool {
        self.world.0.lock().orders_legacy_queues
    }

    fn shares_hardware_queues(&self) -> bool {
        self.world.0.lock().shares_hardware_queues
    }

    fn create_queue(&self, options: QueueOptions) -> Result<Arc<dyn backend::Queue>> {
        self.world.attempt(Attempt::Create, self.device)?;
        self.add_queue(if options.blocking {
            Role::Blocking
        } else {
            Role::Free
        })
    }

    fn create_event(&self, _flags: u32) -> Result<Arc<dyn backend::Event>> {
        self.world.attempt(Attempt::Create, self.device)?;
        Ok(Arc::new(Event::new(&self.world, self.device)))
    }

    fn load_module(&self, image: &Arc<Image>, _: JitOptions) -> Result<Box<dyn backend::Module>> {
        self.world.attempt(Attempt::Compile, self.device)?;
        Ok(Box::new(Module::load(&self.world, self.device, image)))
    }

    fn check_gemm(&self, gemm: &Gemm) -> Result<()> {
        Code::NOT_SUPPORTED.unless(gemm.a.element == Element::I32)
    }
}

impl backend::Memory for Context {
    /// With virtual memory, as on slices, only the runtime keeps a device to its share.
    fn available(&self) -> Result<u64> {
        self.world.check_device(self.device)?;
        let state = self.world.0.lock();
        Ok(match state.paging {
            Paging::None => self.capacity - state.memory.packed_bytes(|it| it == self.device),
            _ => 1 << 40,
        })
    }

    fn allocate(&self, bytes: u64) -> Result<u64> {
        let fits = bytes <= self.available()?;
        if self.world.0.lock().paging != Paging::None {
            return self.allocate_on(Some(self.device), bytes);
        }
        let fits = self.world.attempt(Attempt::Allocate, self.device).is_ok() && fits;
        let mut state = self.world.0.lock();
        state.are_short = state.are_short & !(1 << self.device) | u64::from(!fits) << self.device;
        Code::OUT_OF_MEMORY.unless(fits)?;
        if self.device > 0 {
            state.coverage.count(coverage::MIRRORED_TRACTS, 1);
        }
        state.blocks += 1;
        Ok(state.memory.allocate_packed(self.device, bytes))
    }

    fn allocate_managed(&self, bytes: u64, _flags: u32) -> Result<u64> {
        self.allocate_on(None, bytes)
    }

    /// HIP would wait here for all the device's work, which could be waiting for the program.
    fn free(&self, address: u64) -> Result<()> {
        let mut state = self.world.0.lock();
        if is_packed(address) {
            let is_short = state.are_short >> self.device & 1 == 1;
            let mut queues = state.queues.iter().filter(|it| it.device == self.device);
            let is_idle = queues.all(|queue| queue.waiting.iter().all(|it| it.0.is_order()));
            assert!(
                is_idle || is_short,
                "memory is freed needlessly while work is unfinished"
            );
            state
                .coverage
                .count(coverage::FORCED_FREES, is_short.into());
        }
        Code::INVALID_VALUE.unless(state.memory.unmap(address))?;
        state.blocks -= 1;
        Ok(())
    }

    fn allocate_host(&self, bytes: u64, _flags: u32) -> Result<u64> {
        self.allocate_on(None, bytes)
    }

    fn free_host(&self, address: u64) -> Result<()> {
        self.free(address)
    }

    /// Copies reach it, as they do all of the process's own memory. Kernels do not.
    fn register(&self, range: Range<u64>, _flags: u32) -> Result<u64> {
        Ok(range.start)
    }

    fn unregister(&self, _address: u64) -> Result<()> {
        Ok(())
    }

    /// A mirror may lie below home's arena, or above it.
    fn reserve(&self, bytes: u64) -> Result<u64> {
        self.world.attempt(Attempt::Map, self.device)?;
        let mut state = self.world.0.lock();
        assert_ne!(state.paging, Paging::None);
        state.blocks += 1;
        let zone = state.random.usize(..ZONES);
        Ok(state.memory.reserve(zone, bytes))
    }

    fn unreserve(&self, _range: Range<u64>) {
        self.world.0.lock().blocks -= 1;
    }

    fn create(&self, bytes: u64, _mapped: Mapped) -> Result<Box<dyn backend::Backing>> {
        self.world.attempt(Attempt::Allocate, self.device)?;
        let store = self.world.0.lock().memory.create(Some(self.device), bytes);
        let world = Arc::clone(&self.world);
        Ok(Box::new(Backing {
            world,
            store,
            device: self.device,
        }))
    }
}

struct Backing {
    world: Arc<World>,
    store: usize,
    device: usize,
}

impl backend::Backing for Backing {
    fn map(&self, range: Range<u64>, offset: u64) -> Result<()> {
        self.world.attempt(Attempt::Map, self.device)?;
        self.world.0.lock().memory.map(range, self.store, offset);
        Ok(())
    }

    fn unmap(&self, range: Range<u64>) {
        self.world.0.lock().memory.unmap(range.start);
    }

    fn grant(&self, range: Range<u64>, users: &Users<'_>) -> Result<()> {
        self.world.attempt(Attempt::Map, self.device)?;
        let bits = |devices: &[&Identity]| devices.iter().map(|it| 1 << index_of(it)).sum();
        let grants = [bits(&users.kernels), bits(&users.copies)];
        self.world.0.lock().memory.grant(range.start, grants);
        Ok(())
    }

    fn move_to_host(&mut self, mappings: &[(Range<u64>, u64)]) -> Result<()> {
        self.move_to(None, mappings)
    }

    fn move_to_device(&mut self, mappings: &[(Range<u64>, u64)]) -> Result<()> {
        self.move_to(Some(self.device), mappings)
    }
}

impl Backing {
    /// Work that uses the memory meanwhile would lose data, and none may be unfinished.
    fn move_to(&self, owner: Option<usize>, mappings: &[(Range<u64>, u64)]) -> Result<()> {
        self.world.attempt(Attempt::Allocate, self.device)?;
        let mut state = self.world.0.lock();
        assert_eq!(state.paging, Paging::Full);
        if !mappings.is_empty() {
            let is_idle = state.queues.iter().all(|queue| queue.waiting.is_empty());
            assert!(is_idle, "memory moves while work is unfinished");
            state.coverage.count(coverage::MOVED_CHUNKS, 1);
        }
        state.memory.move_store(self.store, owner);
        Ok(())
    }
}
