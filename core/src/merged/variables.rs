//! The allocations that stand in for a module's variables when its kernels leave home.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use troika_partitioner::VariableUse;

use super::Merged;
use crate::{Context, Module};

#[derive(Default)]
pub(crate) struct Shadows(Mutex<FxHashMap<String, (Weak<Merged>, VariableUse)>>);

impl Module {
    /// A variable with its shadow, which is made on first use. `None` if it cannot have one.
    pub(super) fn shadowed(&self, name: &str, merged: &Arc<Merged>) -> Option<VariableUse> {
        let mut shadows = self.shadows.0.lock();
        if let Some((_, known)) = shadows.get(name) {
            return Some(known.clone());
        }
        let variable = self.native.variable(name).ok()?;
        // The host changes a managed one without a call.
        if self.native.is_managed(variable) || variable.bytes == 0 {
            return None;
        }
        let new = VariableUse {
            original: variable.address..variable.address + variable.bytes,
            shadow: merged.allocate_own(variable.bytes).ok()?,
            copy: None,
        };
        shadows.insert(name.to_owned(), (Arc::downgrade(merged), new.clone()));
        Some(new)
    }
}

impl Shadows {
    /// Ends the shadowing, before the variables go.
    pub fn release(&mut self, context: &Context) {
        let all = self.0.get_mut().drain().map(|(_, it)| it);
        let all: Vec<_> = all
            .filter_map(|(merged, variable)| Some((merged.upgrade()?, variable)))
            .collect();
        if all.is_empty() {
            return;
        }
        // Before the wait, or another thread's opaque work could queue a copy to a variable after it.
        for (merged, variable) in &all {
            merged.forget(variable.shadow_region().hull());
        }
        // A fault is reported by other calls.
        let _ = context.wait_for_users();
        for (merged, variable) in all {
            merged.free(variable.shadow);
        }
    }
}
