//! A context's flags and limits.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Context;
use crate::backend::ContextSetting;
use crate::{Code, Result};

const FLAGS_MASK: u32 = 0xff;
/// Every context can map host memory, and says so whatever it was asked.
const MAP_HOST: u32 = 0x08;

impl Context {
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

    pub(super) fn apply_flags(&self) -> Result<()> {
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
}
