//! A context's life, its settings, and its ties to other contexts.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, ReentrantMutex, RwLock};
use troika_topology::DeviceId;

use crate::backend::{self, ContextKind, ContextSetting, Handle, QueueOptions};
use crate::machine::Machine;
use crate::memory::Heap;
use crate::merged::Merged;
use crate::transit::Helpers;
use crate::{Code, Error, Result, Stream};

const FLAGS_MASK: u32 = 0xff;
/// Every context can map host memory, and says so whatever it was asked.
const MAP_HOST: u32 = 0x08;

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

    pub fn retain(self: &Arc<Self>) -> Result<()> {
        let retains = self.retains.lock();
        self.activate()?;
        retains.set(retains.get() + 1);
        Ok(())
    }

    /// Starts a primary context that the program has not, for memory that must live on its
    /// device. That hold is never given up, as the real driver's is not.
    pub fn keep_active(self: &Arc<Self>) -> Result<&Arc<Self>> {
        if !self.is_active() {
            self.retain()?;
        }
        Ok(self)
    }

    /// Undoes a retain. The last one resets the context, as [`Self::reset`] does.
    pub fn release(self: &Arc<Self>, drop_objects: impl FnOnce()) -> Result<()> {
        let retains = self.retains.lock();
        retains.set(retains.get().checked_sub(1).ok_or(Code::INVALID_CONTEXT)?);
        if retains.get() == 0 {
            self.reset(drop_objects);
        }
        Ok(())
    }

    /// The legacy default stream. A context that was reset has none until it is retained again.
    pub fn legacy_stream(self: &Arc<Self>) -> Result<Arc<Stream>> {
        if let Some(stream) = self.legacy_if_active() {
            return Ok(stream);
        }
        // Another thread may be starting it.
        let _retains = self.retains.lock();
        (self.legacy_if_active()).ok_or(Code::CONTEXT_IS_DESTROYED.into())
    }

    /// The same, without waiting for that.
    pub fn legacy_if_active(&self) -> Option<Arc<Stream>> {
        self.legacy.read().clone()
    }

    /// The back end's context, once it is sure to be active.
    pub(crate) fn active(self: &Arc<Self>) -> Result<&dyn backend::Context> {
        self.legacy_stream()?;
        Ok(&*self.native)
    }

    fn activate(self: &Arc<Self>) -> Result<Arc<Stream>> {
        if let Some(stream) = self.legacy_if_active() {
            return Ok(stream);
        }
        self.machine.open_anchor(self.device)?;
        self.native.activate()?;
        // Or a merged device that is still starting would not be told to stay home.
        let _one_at_a_time = self.machine.activating.lock();
        let others = self.machine.enlist(self);
        for other in &others {
            (self.machine)
                .open_tracts([(self.device, &self.native), (other.device, &other.native)]);
        }
        let start = || -> Result<_> {
            if self.flags.load(Relaxed) != 0 {
                self.apply_flags()?;
            }
            let merged = Merged::for_context(self, &others)?;
            let queue = self.watched(self.native.legacy_queue()?);
            Ok(Stream::new(self, merged, queue, None))
        };
        let stream = start().inspect_err(|_| {
            self.machine.delist(self);
            self.native.reset();
        })?;
        *self.legacy.write() = Some(Arc::clone(&stream));
        Ok(stream)
    }

    /// Waits for the context's work and frees its memory and streams. First
    /// `drop_objects` lets go of the caller's events, streams and modules in it.
    pub fn reset(self: &Arc<Self>, drop_objects: impl FnOnce()) {
        let _retains = self.retains.lock();
        drop_objects();
        if !self.is_active() {
            return;
        }
        // A fault is no obstacle: this is how a program gets rid of one.
        let _ = self.wait_for_users();
        self.gather_mappings();
        self.free_everything();
        self.machine.counters.read_times();
        self.machine.counters.stop_clocks();
        self.machine.delist(self);
        for other in self.machine.active_contexts() {
            other.peers.lock().retain(|peer| !Arc::ptr_eq(peer, self));
            other
                .barrier
                .lock()
                .take_if(|(owner, _)| owner.as_ptr() == Arc::as_ptr(self));
            for stream in other.all_streams() {
                stream.forget_peer(self);
            }
        }
        self.all_streams().iter().for_each(|stream| stream.close());
        self.streams.write().clear();
        self.legacy.write().take();
        self.barrier.lock().take();
        self.fault.write().take();
        self.disable_all_peer_access();
        self.helpers.lock().clear();
        self.visitors.lock().clear();
        self.free_staging();
        self.machine.free_tracts(&self.native);
        self.native.reset();
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !self.has_ever_failed.load(Relaxed) {
            return Ok(());
        }
        self.fault.read().clone().map_or(Ok(()), Err)
    }

    /// Makes a fault stick, and returns it.
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.has_ever_failed.store(true, Relaxed);
        self.fault.write().get_or_insert(error).clone()
    }

    pub fn synchronize(self: &Arc<Self>) -> Result<()> {
        self.legacy_stream()?;
        self.wait_for_own_work()?;
        self.check_helpers(|_| true)?;
        self.machine.pools.trim_to_thresholds();
        self.machine.trim_spares();
        Ok(())
    }

    pub(crate) fn wait_for_work(&self) -> Result<()> {
        let Some(legacy) = self.legacy_if_active() else {
            return Ok(());
        };
        let elsewhere = legacy.merged.as_deref().map_or(Ok(()), Merged::synchronize);
        let here = self.native.synchronize();
        self.reap_streams();
        self.machine.counters.read_times();
        elsewhere.and(here).and(self.check())
    }

    /// Waits for all work that may use this context's memory.
    pub(crate) fn wait_for_users(&self) -> Result<()> {
        let visitors = self.visitors.lock().clone();
        for visitor in visitors.iter().filter_map(Weak::upgrade) {
            // Its faults are reported by its own calls.
            let _ = visitor.wait_for_work();
        }
        self.wait_for_work()
    }

    pub(crate) fn admit(&self, visitor: &Arc<Self>) {
        if std::ptr::eq(self, &**visitor) {
            return;
        }
        let mut visitors = self.visitors.lock();
        if !visitors
            .iter()
            .any(|known| known.as_ptr() == Arc::as_ptr(visitor))
        {
            visitors.retain(|known| known.strong_count() > 0);
            visitors.push(Arc::downgrade(visitor));
        }
    }

    pub(crate) fn merged(&self) -> Option<Arc<Merged>> {
        self.legacy.read().as_ref()?.merged.clone()
    }

    pub(crate) fn stay_home(&self, reason: &'static str) -> Result<()> {
        self.merged()
            .map_or(Ok(()), |merged| merged.stay_home(reason))
    }

    pub fn flags(&self) -> u32 {
        self.flags.load(Relaxed) | MAP_HOST
    }

    pub fn set_flags(&self, flags: u32) -> Result<()> {
        Code::INVALID_VALUE.unless(flags & !FLAGS_MASK == 0)?;
        self.flags.store(flags, Relaxed);
        if self.is_active() {
            self.apply_flags()
        } else {
            Ok(())
        }
    }

    fn apply_flags(&self) -> Result<()> {
        let flags = self.flags.load(Relaxed) & !MAP_HOST;
        self.native.set(ContextSetting::Flags, flags.into())
    }

    pub fn setting(self: &Arc<Self>, setting: ContextSetting) -> Result<u64> {
        self.active()?.setting(setting)
    }

    pub fn set(self: &Arc<Self>, setting: ContextSetting, value: u64) -> Result<()> {
        self.active()?.set(setting, value)?;
        self.merged()
            .map_or(Ok(()), |merged| merged.set(setting, value))
    }

    pub fn priority_range(self: &Arc<Self>) -> Result<(i32, i32)> {
        self.active()?.priority_range()
    }

    /// Tells the report where the merged device's buffers lie, unless the context is being reset.
    pub(crate) fn note_buffers(&self) {
        if let Some(_retains) = self.retains.try_lock() {
            self.merged().inspect(|merged| merged.note_buffers());
        }
    }

    fn watched(&self, queue: Arc<dyn backend::Queue>) -> Arc<dyn backend::Queue> {
        (self.machine.counters).watched(queue, (self.device, &self.native))
    }

    pub fn create_stream(self: &Arc<Self>, mut options: QueueOptions) -> Result<Arc<Stream>> {
        let merged = self.legacy_stream()?.merged.clone();
        self.reap_streams();
        let (least, greatest) = self.native.priority_range()?;
        options.priority = options.priority.max(greatest).min(least);
        let queue = self.watched(self.native.create_queue(options)?);
        if let Some((_, barrier)) = &*self.barrier.lock() {
            queue.wait(&**barrier)?;
        }
        let stream = Stream::new(self, merged, queue, Some(options));
        self.streams.write().push(Arc::clone(&stream));
        Ok(stream)
    }

    pub(crate) fn all_streams(&self) -> Vec<Arc<Stream>> {
        let mut streams = self.streams.read().clone();
        streams.extend(self.legacy_if_active());
        streams
    }

    /// Lets go of destroyed streams that have finished their work.
    pub(crate) fn reap_streams(&self) {
        let finished: Vec<_> = {
            let mut streams = self.streams.write();
            streams
                .extract_if(.., |stream| stream.is_finished())
                .collect()
        };
        finished.iter().for_each(|stream| stream.retire());
    }
}
