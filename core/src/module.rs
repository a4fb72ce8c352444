//! Code in one context: modules and their functions.

use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::analysis::Analysis;
use crate::backend::{
    self, FunctionAttribute, FunctionSetting, Handle, JitOptions, Usage, Variable,
};
use crate::merged::Shadows;
use crate::report::KernelCounters;
use crate::{Allocation, Code, Context, Error, Image, MemoryKind, Result};

pub struct Module {
    context: Arc<Context>,
    image: Arc<Image>,
    pub(crate) native: Box<dyn backend::Module>,
    functions: Mutex<FxHashMap<String, Arc<Function>>>,
    /// The variables whose addresses the program has asked for, with those that we listed.
    variables: Mutex<FxHashMap<String, Option<Arc<Allocation>>>>,
    /// Those listed from the start, since a kernel can hand out the address of any.
    listed: Vec<Arc<Allocation>>,
    pub(crate) shadows: Shadows,
}

impl Context {
    pub fn load_module(
        self: &Arc<Self>,
        image: Arc<Image>,
        options: JitOptions,
    ) -> Result<Arc<Module>> {
        let native = self.active()?.load_module(&image, options)?;
        Ok(Module::new(self, image, native))
    }
}

fn list(
    context: &Arc<Context>,
    module: &dyn backend::Module,
    variable: Variable,
) -> Arc<Allocation> {
    let kind = match module.is_managed(variable) {
        true => MemoryKind::ManagedVariable,
        false => MemoryKind::Variable,
    };
    (context.machine.allocations).insert(context, variable.address, variable.bytes, kind)
}

impl Module {
    pub(crate) fn new(
        context: &Arc<Context>,
        image: Arc<Image>,
        native: Box<dyn backend::Module>,
    ) -> Arc<Self> {
        let list = |variable| list(context, &*native, variable);
        Arc::new(Self {
            listed: native.variables().into_iter().map(list).collect(),
            context: Arc::clone(context),
            image,
            native,
            functions: Mutex::default(),
            variables: Mutex::default(),
            shadows: Shadows::default(),
        })
    }

    pub fn handle(&self) -> Handle {
        self.native.handle()
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// See [`backend::Backend::diagnose`].
    pub fn diagnose(&self) -> Vec<Error> {
        let backend = self.context.machine.backend(self.context.device);
        backend.diagnose(&self.image)
    }

    pub fn function(self: &Arc<Self>, name: &str) -> Result<Arc<Function>> {
        if let Some(function) = self.functions.lock().get(name) {
            return Ok(Arc::clone(function));
        }
        // No lock is held here: this may wait for the device.
        let function = Function {
            native: self.native.function(name)?,
            name: CString::new(name).map_err(|_| Code::INVALID_VALUE)?,
            module: Arc::downgrade(self),
            context: Arc::clone(&self.context),
            image: Arc::clone(&self.image),
            counters: self.context.machine.counters.kernel(name),
            settings: Mutex::default(),
            analysis: OnceLock::new(),
        };
        let mut functions = self.functions.lock();
        let entry = functions.entry(name.to_owned());
        Ok(Arc::clone(entry.or_insert_with(|| Arc::new(function))))
    }

    pub fn function_names(&self) -> Result<Vec<String>> {
        self.native.function_names()
    }

    pub fn variable(&self, name: &str) -> Result<Variable> {
        let variable = self.native.variable(name)?;
        let allocations = &self.context.machine.allocations;
        // Its library, or the module in another context, may have listed it too.
        let is_new = || allocations.containing(variable.address).is_none();
        let list_if_new = || is_new().then(|| list(&self.context, &*self.native, variable));
        self.variables
            .lock()
            .entry(name.to_owned())
            .or_insert_with(list_if_new);
        Ok(variable)
    }

    /// How many variables the program has asked for, and so may have changed.
    pub(crate) fn variables_seen(&self) -> usize {
        self.variables.lock().len()
    }

    pub(crate) fn has_shown(&self, variable: &str) -> bool {
        self.variables.lock().contains_key(variable)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.shadows.release(&self.context);
        let variables = self.variables.get_mut();
        if !variables.is_empty() || !self.listed.is_empty() {
            // A queued copy may still use them. A fault is reported by other calls.
            let _ = self.context.wait_for_users();
        }
        for variable in variables.values().flatten().chain(&self.listed) {
            self.context.machine.allocations.remove(variable);
        }
    }
}

pub struct Function {
    pub(crate) native: Arc<dyn backend::Function>,
    name: CString,
    module: Weak<Module>,
    context: Arc<Context>,
    pub(crate) image: Arc<Image>,
    pub(crate) counters: Arc<KernelCounters>,
    /// What the program has set, for the rewritten kernel to follow.
    pub(crate) settings: Mutex<Vec<(FunctionSetting, i32)>>,
    pub(crate) analysis: OnceLock<Analysis>,
}

impl Function {
    pub fn handle(&self) -> Handle {
        self.native.handle()
    }

    pub fn name(&self) -> &CStr {
        &self.name
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// `None` once the module is unloaded.
    pub fn module(&self) -> Option<Arc<Module>> {
        self.module.upgrade()
    }

    /// Where each parameter lies when they are packed.
    pub fn params(&self) -> &[Range<usize>] {
        self.native.params()
    }

    pub fn param_bytes(&self) -> usize {
        self.params().last().map_or(0, |param| param.end)
    }

    /// Compiles it now, where that would be left to its first launch.
    pub fn load(&self) -> Result<()> {
        self.native.load(Usage::default())
    }

    pub fn is_loaded(&self) -> bool {
        self.native.is_loaded()
    }

    pub fn attribute(&self, attribute: FunctionAttribute) -> Result<i32> {
        self.native.attribute(attribute)
    }

    pub fn set(&self, setting: FunctionSetting, value: i32) -> Result<()> {
        self.native.set(setting, value)?;
        let mut settings = self.settings.lock();
        settings.retain(|(earlier, _)| *earlier != setting);
        settings.push((setting, value));
        Ok(())
    }

    pub fn max_active_blocks(&self, threads: i32, shared_bytes: u64, flags: u32) -> Result<i32> {
        self.native.max_active_blocks(threads, shared_bytes, flags)
    }
}
