//! A context's settings that change nothing in how its kernels run.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use troika_core::backend::ContextSetting;
use troika_core::{Code, Result};

pub const DEFAULT_PRINTF_BYTES: u64 = 1 << 20;

const FETCH_GRANULARITY: ContextSetting = ContextSetting::Limit(5);
const PERSISTING_L2: ContextSetting = ContextSetting::Limit(6);

/// Kept for the program to read back.
#[derive(Default)]
pub struct Remembered(Mutex<FxHashMap<ContextSetting, u64>>);

impl Remembered {
    pub fn get(&self, setting: ContextSetting) -> Result<u64> {
        let set = self.0.lock().get(&setting).copied();
        set.map_or_else(|| default_value(setting), Ok)
    }

    pub fn set(&self, setting: ContextSetting, value: u64) -> Result<()> {
        default_value(setting)?;
        Code::INVALID_VALUE.unless(match setting {
            FETCH_GRANULARITY => value <= 128,
            ContextSetting::CacheConfig => value <= 3,
            ContextSetting::SharedMemoryConfig => value <= 2,
            _ => true,
        })?;
        self.0.lock().insert(setting, value);
        Ok(())
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

fn default_value(setting: ContextSetting) -> Result<u64> {
    match setting {
        ContextSetting::Flags | ContextSetting::CacheConfig => Ok(0),
        // Four-byte banks.
        ContextSetting::SharedMemoryConfig => Ok(1),
        ContextSetting::Limit(1) => Ok(DEFAULT_PRINTF_BYTES),
        // Pending device-side launches, bytes in a fetch from L2, and persisting L2.
        ContextSetting::Limit(4) => Ok(2048),
        FETCH_GRANULARITY => Ok(64),
        PERSISTING_L2 => Ok(0),
        ContextSetting::Limit(10..) => Err(Code::INVALID_VALUE.into()),
        ContextSetting::Limit(_) => Err(Code::UNSUPPORTED_LIMIT.into()),
    }
}
