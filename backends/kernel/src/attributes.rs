//! What a program may ask of a function, and set in it.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use troika_core::backend::{FunctionAttribute, FunctionSetting, Launch, LaunchAttribute};
use troika_core::{Code, Result};
use troika_ptx::ir::{FunctionId, Module, Space};
use troika_ptx::lower::{LowerError, declared_bytes};

/// A limit that the program has left at its default.
const UNSET: i32 = -1;
const CONSTANT_BYTES: FunctionAttribute = FunctionAttribute(2);

/// What a device says of itself.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub compute_capability: u32,
    pub default_shared_bytes: i32,
    pub max_shared_bytes: i32,
    pub shared_bytes_per_multiprocessor: i32,
    pub threads_per_multiprocessor: i32,
    pub blocks_per_multiprocessor: i32,
}

/// The memory that a kernel declares.
#[derive(Clone, Copy, Default)]
pub struct Sizes {
    pub static_shared: usize,
    /// For each thread.
    pub local: usize,
}

impl Sizes {
    /// It reads the body, but lowers nothing.
    pub fn read(module: &Module, kernel: FunctionId) -> std::result::Result<Self, LowerError> {
        let (static_shared, local) = declared_bytes(module, kernel)?;
        Ok(Self {
            static_shared,
            local,
        })
    }
}

/// Its methods ask for the kernel's [`Sizes`] only if they depend on them.
pub struct Attributes {
    capacity: Capacity,
    ptx_version: i32,
    /// Of the whole module, as on a GPU.
    constant_bytes: i32,
    max_threads: u32,
    max_dynamic_shared: AtomicI32,
    carveout: AtomicI32,
}

impl Attributes {
    pub fn new(capacity: Capacity, module: &Module, max_threads: u32) -> Self {
        let constants = module
            .variables
            .iter()
            .filter(|it| it.space == Space::Const);
        let constant_bytes: u64 = constants.map(|it| it.size()).sum();
        Self {
            constant_bytes: constant_bytes.try_into().unwrap_or(i32::MAX),
            capacity,
            ptx_version: module.target.sm.cast_signed(),
            max_threads,
            max_dynamic_shared: AtomicI32::new(UNSET),
            carveout: AtomicI32::new(UNSET),
        }
    }

    fn max_dynamic_shared(&self, sizes: impl Fn() -> Result<Sizes>) -> Result<i32> {
        Ok(match self.max_dynamic_shared.load(Relaxed) {
            UNSET => (self.capacity.default_shared_bytes - sizes()?.static_shared as i32).max(0),
            set => set,
        })
    }

    fn allows(
        &self,
        threads: u64,
        shared_bytes: u64,
        sizes: impl Fn() -> Result<Sizes>,
    ) -> Result<bool> {
        Ok(threads <= self.max_threads.into()
            && shared_bytes <= self.max_dynamic_shared(sizes)? as u64)
    }

    pub fn check(&self, launch: &Launch<'_>, sizes: impl Fn() -> Result<Sizes>) -> Result<()> {
        let (threads, shared_bytes) = (launch.threads_per_block(), launch.shared_bytes.into());
        Code::INVALID_VALUE.unless(threads <= self.max_threads.into())?;
        let is_cooperative =
            |it: &LaunchAttribute| it.id == LaunchAttribute::COOPERATIVE.id && !it.is_hint();
        // With too much shared memory, no block is resident.
        let code = match launch.attributes.iter().any(is_cooperative) {
            true if launch.shared_bytes.cast_signed() >= 0 => Code::COOPERATIVE_LAUNCH_TOO_LARGE,
            _ => Code::INVALID_VALUE,
        };
        code.unless(self.allows(threads, shared_bytes, sizes)?)
    }

    pub fn get(
        &self,
        attribute: FunctionAttribute,
        sizes: impl Fn() -> Result<Sizes>,
    ) -> Result<i32> {
        Ok(match attribute {
            FunctionAttribute::MAX_THREADS_PER_BLOCK => self.max_threads.cast_signed(),
            FunctionAttribute::STATIC_SHARED_BYTES => sizes()?.static_shared as i32,
            FunctionAttribute::LOCAL_BYTES => sizes()?.local as i32,
            // As few as let the largest block fit, since here they limit no block.
            FunctionAttribute::REGISTERS => 32,
            FunctionAttribute::PTX_VERSION => self.ptx_version,
            FunctionAttribute::BINARY_VERSION => self.capacity.compute_capability.cast_signed(),
            FunctionAttribute::MAX_DYNAMIC_SHARED_BYTES => self.max_dynamic_shared(sizes)?,
            FunctionAttribute::SHARED_CARVEOUT => self.carveout.load(Relaxed),
            CONSTANT_BYTES => self.constant_bytes,
            // The cache mode and clusters do not exist here.
            FunctionAttribute(7 | 10..=15) => 0,
            _ => return Err(Code::INVALID_VALUE.into()),
        })
    }

    pub fn set(
        &self,
        setting: FunctionSetting,
        value: i32,
        sizes: impl Fn() -> Result<Sizes>,
    ) -> Result<()> {
        let (stored, allowed) = match setting {
            FunctionSetting::CacheConfig => {
                return Code::INVALID_VALUE.unless((0..4).contains(&value));
            }
            FunctionSetting::Attribute(FunctionAttribute::MAX_DYNAMIC_SHARED_BYTES) => (
                &self.max_dynamic_shared,
                0..=self.capacity.max_shared_bytes - sizes()?.static_shared as i32,
            ),
            FunctionSetting::Attribute(FunctionAttribute::SHARED_CARVEOUT) => {
                (&self.carveout, -1..=100)
            }
            FunctionSetting::Attribute(_) => return Err(Code::INVALID_VALUE.into()),
        };
        Code::INVALID_VALUE.unless(allowed.contains(&value))?;
        stored.store(value, Relaxed);
        Ok(())
    }

    /// How many such blocks a multiprocessor holds, going by the device's [`Capacity`] alone.
    pub fn max_active_blocks(
        &self,
        threads: i32,
        shared_bytes: u64,
        sizes: impl Fn() -> Result<Sizes>,
    ) -> Result<i32> {
        Code::INVALID_VALUE.unless(threads > 0)?;
        if !self.allows(threads as u64, shared_bytes, &sizes)? {
            return Ok(0);
        }
        let capacity = &self.capacity;
        let by_threads = capacity.threads_per_multiprocessor / ((threads + 31) / 32 * 32);
        let shared_bytes = sizes()?.static_shared as i32 + shared_bytes as i32;
        let by_shared = capacity.shared_bytes_per_multiprocessor / shared_bytes.max(1);
        Ok((by_threads.min(by_shared)).min(capacity.blocks_per_multiprocessor))
    }
}
