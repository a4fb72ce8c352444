//! The process's pools: which serves each device, and when they give memory back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use troika_topology::DeviceId;

use super::{Allocation, Pool, Source};
use crate::backend::GRANULE;
use crate::event::NO_TIMING;
use crate::machine::Machine;
use crate::{Code, Context, Device, Result, Stream};

/// What a device's own pools are for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Default,
    Current,
    /// The runtime's own short-lived buffers.
    Scratch,
}

#[derive(Default)]
pub(crate) struct Pools {
    all: Mutex<Vec<Arc<Pool>>>,
    roles: Mutex<FxHashMap<(DeviceId, Role), Arc<Pool>>>,
    /// Spares programs that have no pool a lock whenever they synchronise.
    any: AtomicBool,
}

impl Pools {
    fn create(&self, home: Arc<Context>, limit: u64, is_scratch: bool) -> Arc<Pool> {
        self.drop_destroyed();
        let pool = Pool::new(home, limit, is_scratch);
        self.all.lock().push(Arc::clone(&pool));
        self.any.store(true, Relaxed);
        pool
    }

    /// Lets go of every pool. Each holds its context, and so the machine.
    pub fn clear(&self) {
        let roles = std::mem::take(&mut *self.roles.lock());
        let all = std::mem::take(&mut *self.all.lock());
        drop((roles, all));
    }

    fn in_role(&self, home: &Arc<Context>, role: Role) -> Arc<Pool> {
        let mut roles = self.roles.lock();
        let pool = roles
            .entry((home.device, role))
            .or_insert_with(|| self.create(Arc::clone(home), 0, role == Role::Scratch));
        Arc::clone(pool)
    }

    fn all(&self) -> Vec<Arc<Pool>> {
        if self.any.load(Relaxed) {
            self.all.lock().clone()
        } else {
            Vec::new()
        }
    }

    pub fn trim_to_thresholds(&self) {
        for pool in self.all() {
            pool.trim_to(pool.threshold());
        }
        if self.any.load(Relaxed) {
            self.drop_destroyed();
        }
    }

    /// One that only this list holds was destroyed, and has no allocation left.
    fn drop_destroyed(&self) {
        let mut all = self.all.lock();
        all.retain(|pool| Arc::strong_count(pool) > 1 || pool.statistics().reserved > 0);
    }

    fn empty(&self, device: DeviceId) {
        for pool in self.all().iter().filter(|pool| pool.home.device == device) {
            pool.empty();
        }
    }

    /// Drops what belongs to an idle context that is being reset.
    pub fn forget(&self, context: &Arc<Context>) {
        for pool in self.all() {
            pool.forget(context);
        }
    }
}

impl Machine {
    /// Runs `take`, and if the device is full, again once all that is merely kept has been given up.
    pub fn making_room<T>(&self, device: DeviceId, take: impl Fn() -> Result<T>) -> Result<T> {
        match take() {
            Err(error) if error.code == Code::OUT_OF_MEMORY => {
                self.pools.empty(device);
                self.free_spares(device);
                take()
            }
            taken => taken,
        }
    }
}

impl Device {
    pub fn create_pool(&self, limit: u64) -> Result<Arc<Pool>> {
        Ok(self
            .machine
            .pools
            .create(self.primary_context()?, limit, false))
    }

    pub fn default_pool(&self) -> Result<Arc<Pool>> {
        Ok(self
            .machine
            .pools
            .in_role(&self.primary_context()?, Role::Default))
    }

    pub fn current_pool(&self) -> Result<Arc<Pool>> {
        let current = self
            .machine
            .pools
            .roles
            .lock()
            .get(&(self.id, Role::Current))
            .cloned();
        current.map_or_else(|| self.default_pool(), Ok)
    }

    pub fn set_current_pool(&self, pool: Arc<Pool>) -> Result<()> {
        Code::INVALID_VALUE.unless(pool.home.device == self.id)?;
        self.machine
            .pools
            .roles
            .lock()
            .insert((self.id, Role::Current), pool);
        Ok(())
    }
}

impl Pool {
    /// Its allocations stay valid until they are freed.
    pub fn destroy(self: &Arc<Self>) -> Result<()> {
        let mut roles = self.home.machine.pools.roles.lock();
        let is_default = roles
            .get(&(self.home.device, Role::Default))
            .is_some_and(|pool| Arc::ptr_eq(pool, self));
        Code::INVALID_VALUE.unless(!is_default)?;
        roles.retain(|_, pool| !Arc::ptr_eq(pool, self));
        drop(roles);
        self.set_threshold(0);
        self.trim_to(0);
        Ok(())
    }
}

impl Stream {
    /// Frees memory once the stream's earlier work has finished. Only a pool's needs no wait.
    pub fn free(&self, allocation: &Allocation) -> Result<()> {
        let Source::Pool(pool) = &allocation.source else {
            self.synchronize()?;
            return allocation.free();
        };
        let event = self.context.create_event(NO_TIMING)?;
        self.record(&event)?;
        allocation.context.admit(&self.context);
        allocation.unlist()?;
        pool.recycle(allocation.range.start, Some((self.id, event)));
        Ok(())
    }

    /// Memory of the stream's own device for the runtime's use, to be given to [`Self::free_scratch`].
    pub(crate) fn scratch(&self, bytes: u64) -> Result<Arc<Allocation>> {
        let machine = &self.context.machine;
        let pool = machine.pools.in_role(&self.context, Role::Scratch);
        // Few sizes, so that a kept buffer fits the next request.
        let mut rounded = bytes.next_power_of_two();
        if !machine.has_host_granules(self.context.device) {
            // There a replica may be large, and nothing can be done without it.
            rounded = rounded.min(bytes.next_multiple_of(8 * GRANULE));
        }
        let start = pool.allocate(rounded, self)?;
        machine
            .allocations
            .containing(start)
            .ok_or(Code::UNKNOWN.into())
    }

    /// The work that used it is right either way. If this fails, it goes with the context.
    pub(crate) fn free_scratch(&self, scratch: &Allocation) {
        let _ = self.free(scratch);
    }
}
