//! A stream-ordered pool: an allocator that keeps freed blocks until their last use has passed.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use troika_partitioner::StreamId;

use super::{DeviceSet, Heap, MemoryKind, Source};
use crate::backend::Handle;
use crate::{Code, Context, Device, Event, Result, Stream};

/// Bytes held and bytes in use, now and at their highest.
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolStatistics {
    pub reserved: u64,
    pub reserved_high: u64,
    pub used: u64,
    pub used_high: u64,
}

struct Block {
    /// The pool's home, or the stream's context for scratch and where a merged device has no home yet.
    context: Arc<Context>,
    start: u64,
    bytes: u64,
    /// The stream in which it was freed, and the point there, if that may not have passed.
    last_use: Option<(StreamId, Arc<Event>)>,
}

impl Block {
    fn is_idle(&self) -> bool {
        (self.last_use.as_ref()).is_none_or(|(_, event)| event.is_done() == Ok(true))
    }
}

#[derive(Default)]
struct State {
    live: FxHashMap<u64, Block>,
    kept: Vec<Block>,
    users: DeviceSet,
    /// What it keeps when the program synchronises.
    threshold: u64,
    statistics: PoolStatistics,
    /// Its three policies on reuse, which the program can read back. We keep only the safe ones.
    policies: [bool; 3],
}

pub struct Pool {
    handle: Handle,
    /// The primary context of its device.
    pub(super) home: Arc<Context>,
    limit: u64,
    /// It outlives every context, as the pool's allocations do. A merged device has its arena instead.
    heap: Mutex<Option<Heap>>,
    is_scratch: bool,
    state: Mutex<State>,
}

/// What the runtime keeps of its own buffers when the program synchronises.
const SCRATCH_KEPT: u64 = 256 << 20;

impl Pool {
    pub(super) fn new(home: Arc<Context>, limit: u64, is_scratch: bool) -> Arc<Self> {
        let state = State {
            users: DeviceSet::only(home.device),
            policies: [true; 3],
            threshold: if is_scratch { SCRATCH_KEPT } else { 0 },
            ..State::default()
        };
        Arc::new(Self {
            handle: Handle::unique(),
            home,
            limit: if limit == 0 { u64::MAX } else { limit },
            heap: Mutex::new(None),
            is_scratch,
            state: Mutex::new(state),
        })
    }

    /// Gives up all that it keeps, waiting for it if need be.
    pub(super) fn empty(&self) {
        let uses: Vec<_> = self
            .state
            .lock()
            .kept
            .iter()
            .filter_map(|block| block.last_use.clone())
            .collect();
        for (_, event) in uses {
            // A fault is reported by the allocation that follows.
            let _ = event.synchronize();
        }
        self.trim_to(0);
    }

    /// Drops what belongs to an idle context that is being reset.
    pub(super) fn forget(&self, context: &Arc<Context>) {
        let mut state = self.state.lock();
        let State { live, kept, .. } = &mut *state;
        for block in live.values_mut().chain(kept) {
            block
                .last_use
                .take_if(|(_, event)| Arc::ptr_eq(event.context(), context));
        }
        drop(state);
        self.release(|_, block| Arc::ptr_eq(&block.context, context) && block.is_idle());
    }

    pub fn handle(&self) -> Handle {
        self.handle
    }

    /// The ordinal of its device.
    pub fn ordinal(&self) -> i32 {
        self.home.ordinal()
    }

    pub(super) fn is_scratch(&self) -> bool {
        self.is_scratch
    }

    fn users(&self) -> DeviceSet {
        self.state.lock().users
    }

    pub fn is_open_to(&self, device: &Device) -> bool {
        self.users().has(device.id)
    }

    pub fn open_to(&self, device: &Device, open: bool) -> Result<()> {
        let Context {
            machine,
            device: owner,
            ..
        } = &*self.home;
        if device.id == *owner {
            return Code::INVALID_DEVICE.unless(open);
        }
        Code::INVALID_DEVICE.unless(machine.can_access(device.id, *owner))?;
        let mut heap = self.heap.lock();
        match &mut *heap {
            Some(heap) if open => heap.allow(device.id)?,
            Some(heap) => heap.forbid(device.id),
            None => {}
        }
        let users = &mut self.state.lock().users;
        *users = users.with(device.id, open);
        Ok(())
    }

    pub fn threshold(&self) -> u64 {
        self.state.lock().threshold
    }

    pub fn set_threshold(&self, bytes: u64) {
        self.state.lock().threshold = bytes;
    }

    pub fn policies(&self) -> [bool; 3] {
        self.state.lock().policies
    }

    pub fn set_policies(&self, policies: [bool; 3]) {
        self.state.lock().policies = policies;
    }

    pub fn statistics(&self) -> PoolStatistics {
        self.state.lock().statistics
    }

    pub fn reset_reserved_high(&self) {
        let statistics = &mut self.state.lock().statistics;
        statistics.reserved_high = statistics.reserved;
    }

    pub fn reset_used_high(&self) {
        let statistics = &mut self.state.lock().statistics;
        statistics.used_high = statistics.used;
    }

    /// Frees idle blocks while it holds more than `bytes`.
    pub fn trim_to(&self, bytes: u64) {
        self.release(|reserved, block| reserved > bytes && block.is_idle());
    }

    fn release(&self, wanted: impl Fn(u64, &Block) -> bool) {
        let released: Vec<_> = {
            let State {
                kept, statistics, ..
            } = &mut *self.state.lock();
            let take = |block: &mut Block| {
                let taken = wanted(statistics.reserved, block);
                statistics.reserved -= if taken { block.bytes } else { 0 };
                taken
            };
            kept.extract_if(.., take).collect()
        };
        for block in released {
            match &mut *self.heap.lock() {
                Some(heap) => heap.free(block.start),
                // It fails only after a fault, which other calls report.
                None => drop(block.context.give_back(block.start, block.bytes)),
            }
        }
    }

    /// Memory that the later work of `stream` may use. It never waits unless memory is short.
    pub fn allocate(self: &Arc<Self>, bytes: u64, stream: &Stream) -> Result<u64> {
        stream.context.check()?;
        // Starting a second context on a merged device would end its splitting.
        let is_alone = stream.merged.is_some() && !self.home.is_active();
        let context = match self.is_scratch || is_alone {
            true => &stream.context,
            false => self.home.keep_active()?,
        };
        let block = match self.reuse(bytes, context, stream) {
            Some(block) => block,
            None => self.grow(bytes, context)?,
        };
        let start = block.start;
        {
            let State {
                live, statistics, ..
            } = &mut *self.state.lock();
            statistics.used += block.bytes;
            statistics.used_high = statistics.used_high.max(statistics.used);
            live.insert(start, block);
        }
        let source = Source::Pool(Arc::clone(self));
        context.machine.allocations.insert_from(
            source,
            context,
            start..start + bytes,
            MemoryKind::Device,
        );
        Ok(start)
    }

    fn reuse(&self, bytes: u64, context: &Arc<Context>, stream: &Stream) -> Option<Block> {
        let kept = &mut self.state.lock().kept;
        let fits = |block: &Block| (bytes..=bytes.saturating_mul(2)).contains(&block.bytes);
        let is_ordered = |block: &Block| {
            block
                .last_use
                .as_ref()
                .is_some_and(|(id, _)| *id == stream.id)
        };
        let index = kept.iter().rposition(|block| {
            fits(block)
                && Arc::ptr_eq(&block.context, context)
                && (is_ordered(block) || block.is_idle())
        })?;
        Some(kept.remove(index))
    }

    fn grow(&self, bytes: u64, context: &Arc<Context>) -> Result<Block> {
        Code::OUT_OF_MEMORY.unless(self.statistics().used.saturating_add(bytes) <= self.limit)?;
        let machine = &context.machine;
        let start = machine.making_room(context.device, || {
            if !machine.pools_have_heaps(context.device) {
                return context.take(bytes);
            }
            let supplier = match machine.has_tracts(context.device) {
                true => &machine.keeper(context.device)?,
                false => &context.native,
            };
            context.allocate_in(&mut self.heap.lock(), supplier, bytes, || self.users())
        })?;
        let statistics = &mut self.state.lock().statistics;
        statistics.reserved += bytes;
        statistics.reserved_high = statistics.reserved_high.max(statistics.reserved);
        Ok(Block {
            context: Arc::clone(context),
            start,
            bytes,
            last_use: None,
        })
    }

    pub(super) fn recycle(&self, start: u64, last_use: Option<(StreamId, Arc<Event>)>) {
        let state = &mut *self.state.lock();
        if let Some(block) = state.live.remove(&start) {
            state.statistics.used -= block.bytes;
            // With none given, the use before it was reused may still be unfinished.
            let last_use = last_use.or(block.last_use);
            state.kept.push(Block { last_use, ..block });
        }
    }
}
