//! A context: what a program has on one device.

mod events;
mod life;
mod settings;
mod streams;
mod waiting;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, ReentrantMutex, RwLock};
use troika_topology::DeviceId;

use crate::backend::{self, ContextKind, Handle};
use crate::machine::Machine;
use crate::memory::Heap;
use crate::merged::Merged;
use crate::transit::Helpers;
use crate::{Error, Result, Stream};

/// An event, with the context that it was made in.
type Barrier = (Weak<Context>, Arc<dyn backend::Event>);

pub struct Context {
    pub(crate) machine: Arc<Machine>,
    pub(crate) device: DeviceId,
    pub(crate) native: Arc<dyn backend::Context>,
    /// `None` for an annex of the merged device, which is not the program's.
    kind: Option<ContextKind>,
    flags: AtomicU32,
    /// The count of retains. Its lock is also held to activate and to reset,
    /// during which the CUDA runtime's destructors call back in.
    retains: ReentrantMutex<Cell<u32>>,
    /// A fault that the runtime found, which sticks as the device's own do.
    fault: RwLock<Option<Error>>,
    /// Until it is set, every call is spared that lock.
    has_ever_failed: AtomicBool,
    /// Present while the context is active.
    legacy: RwLock<Option<Arc<Stream>>>,
    /// The other streams, with those that are destroyed and still busy.
    pub(crate) streams: RwLock<Vec<Arc<Stream>>>,
    /// What streams that do not exist yet must wait for.
    pub(crate) barrier: Mutex<Option<Barrier>>,
    /// Contexts whose memory this one's kernels may use.
    pub(crate) peers: Mutex<Vec<Arc<Context>>>,
    /// Its device memory, unless the device is plain or merged.
    pub(crate) heap: Mutex<Option<Heap>>,
    pub(crate) helpers: Mutex<Helpers>,
    /// Contexts whose work may use this one's memory.
    visitors: Mutex<Vec<Weak<Context>>>,
}

impl Context {
    pub(crate) fn open(
        machine: &Arc<Machine>,
        device: DeviceId,
        kind: ContextKind,
    ) -> Result<Arc<Self>> {
        let native = machine.backend(device).open_context(kind)?;
        Ok(Self::around(machine, device, native, Some(kind)))
    }

    /// An active context around one that the merged device has opened, and will close.
    pub(crate) fn annex(
        machine: &Arc<Machine>,
        device: DeviceId,
        worker: &Arc<dyn backend::Context>,
    ) -> Result<Arc<Self>> {
        let context = Self::around(machine, device, Arc::clone(worker), None);
        let legacy = Stream::new(
            &context,
            None,
            context.watched(worker.legacy_queue()?),
            None,
        );
        *context.legacy.write() = Some(legacy);
        Ok(context)
    }

    pub(crate) fn close_annex(self: &Arc<Self>) {
        self.free_everything();
        self.streams.write().clear();
        self.legacy.write().take();
    }

    pub(crate) fn is_annex(&self) -> bool {
        self.kind.is_none()
    }

    /// The contexts in which a library has worked for this one. They end when it is reset.
    pub fn annexes(&self) -> Vec<Arc<Self>> {
        self.merged().map_or(Vec::new(), |merged| merged.annexes())
    }

    fn around(
        machine: &Arc<Machine>,
        device: DeviceId,
        native: Arc<dyn backend::Context>,
        kind: Option<ContextKind>,
    ) -> Arc<Self> {
        Arc::new(Self {
            native,
            machine: Arc::clone(machine),
            device,
            kind,
            flags: AtomicU32::new(0),
            retains: ReentrantMutex::default(),
            fault: RwLock::new(None),
            has_ever_failed: AtomicBool::new(false),
            legacy: RwLock::new(None),
            streams: RwLock::default(),
            barrier: Mutex::new(None),
            peers: Mutex::default(),
            heap: Mutex::new(None),
            helpers: Mutex::default(),
            visitors: Mutex::default(),
        })
    }

    pub fn handle(&self) -> Handle {
        self.native.handle()
    }

    /// The ordinal of its device.
    pub fn ordinal(&self) -> i32 {
        if self.is_annex() {
            0
        } else {
            self.device.0.into()
        }
    }

    pub fn is_primary(&self) -> bool {
        self.kind == Some(ContextKind::Primary)
    }

    pub fn is_active(&self) -> bool {
        self.legacy.read().is_some()
    }

    /// Makes this the calling thread's context for forwarded calls, or makes it have none.
    pub fn bind(&self, current: bool) -> Result<()> {
        self.native.bind(current)
    }

    pub(crate) fn merged(&self) -> Option<Arc<Merged>> {
        self.legacy.read().as_ref()?.merged.clone()
    }

    pub(crate) fn stay_home(&self, reason: &'static str) -> Result<()> {
        self.merged()
            .map_or(Ok(()), |merged| merged.stay_home(reason))
    }

    /// Tells the report where the merged device's buffers lie, unless the context is being reset.
    pub(crate) fn note_buffers(&self) {
        if let Some(_retains) = self.retains.try_lock() {
            self.merged().inspect(|merged| merged.note_buffers());
        }
    }
}
