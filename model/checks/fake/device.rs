//! Devices and their contexts.

use std::sync::{Arc, Mutex};

use troika_core::backend::{
    self, Attribute, Backend, ContextKind, ContextSetting, Handle, Identity, JitOptions,
    QueueOptions,
};
use troika_core::{Code, Image, Result, Speed};

use super::World;
use super::code::{CAPABILITY, Module};
use super::memory::Memory;
use super::queue::{Event, Point, Progress, Queue};

pub struct Device {
    world: Arc<World>,
    identity: Identity,
    shares_hardware_queues: bool,
}

impl Device {
    /// It may claim to share hardware queues, to have the runtime act so. Its queues never do.
    pub fn new(
        world: &Arc<World>,
        (backend, index): (&'static str, u8),
        memory_bytes: u64,
        shares_hardware_queues: bool,
    ) -> Self {
        let id = format!("{backend}:{index}");
        let identity = Identity {
            processor: id.clone(),
            name: id.clone(),
            id,
            backend,
            uuid: [index; 16],
            pci: [0, index.into(), 0],
            memory_bytes,
            multiprocessors: 1,
            compute_capability: CAPABILITY,
            speed: Speed {
                instructions_per_second: 1e9,
                seconds_per_part: 5e-6,
            },
        };
        Self {
            world: Arc::clone(world),
            identity,
            shares_hardware_queues,
        }
    }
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

    fn can_access(&self, peer: &Identity) -> bool {
        peer.backend == self.identity.backend
    }

    fn open_context(&self, _kind: ContextKind) -> Result<Arc<dyn backend::Context>> {
        Ok(Arc::new(Context {
            handle: Handle::unique(),
            backend: self.identity.backend,
            shares_hardware_queues: self.shares_hardware_queues,
            memory: Memory(Arc::clone(&self.world)),
            queues: Mutex::default(),
        }))
    }

    fn load_library(&self, _: &Arc<Image>, _: JitOptions) -> Result<Box<dyn backend::Library>> {
        Err(Code::NOT_SUPPORTED.into())
    }
}

struct Context {
    handle: Handle,
    backend: &'static str,
    shares_hardware_queues: bool,
    memory: Memory,
    queues: Mutex<Vec<Arc<Progress>>>,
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
        let queues = self.queues.lock().unwrap().clone();
        queues.iter().for_each(|it| Point::end_of(it).wait());
        Ok(())
    }

    fn setting(&self, _setting: ContextSetting) -> Result<u64> {
        Ok(0)
    }

    fn set(&self, _setting: ContextSetting, _value: u64) -> Result<()> {
        Ok(())
    }

    fn access_peer(&self, _peer: &dyn backend::Context, _enable: bool) -> Result<()> {
        Ok(())
    }

    fn memory(&self) -> &dyn backend::Memory {
        &self.memory
    }

    fn priority_range(&self) -> Result<(i32, i32)> {
        Ok((0, 0))
    }

    fn legacy_queue(&self) -> Result<Arc<dyn backend::Queue>> {
        self.create_queue(QueueOptions::default())
    }

    fn shares_hardware_queues(&self) -> bool {
        self.shares_hardware_queues
    }

    fn create_queue(&self, _options: QueueOptions) -> Result<Arc<dyn backend::Queue>> {
        let queue = Queue::start(&self.memory.0, self.backend);
        let progress = Arc::clone(&queue.progress);
        self.queues.lock().unwrap().push(progress);
        Ok(Arc::new(queue))
    }

    fn create_event(&self, _flags: u32) -> Result<Arc<dyn backend::Event>> {
        Ok(Arc::new(Event::new(self.backend)))
    }

    fn load_module(&self, image: &Arc<Image>, _: JitOptions) -> Result<Box<dyn backend::Module>> {
        Ok(Box::new(Module::load(image)))
    }
}
