//! The objects behind the program's handles.
//!
//! A handle is only ever looked up, never read through, so a stale or foreign
//! one is an error and not a crash.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};
use troika_core::backend::Handle;
use troika_core::{
    Code, Context, Error, Event, Function, Kernel, Library, Module, Pool, Result, Stream,
};

pub(crate) static CONTEXTS: Table<Context> = Table::new(Code::CONTEXT_IS_DESTROYED);
pub(crate) static STREAMS: Table<Stream> = Table::new(Code::INVALID_HANDLE);
pub(crate) static EVENTS: Table<Event> = Table::new(Code::INVALID_HANDLE);
pub(crate) static POOLS: Table<Pool> = Table::new(Code::INVALID_VALUE);
pub(crate) static LIBRARIES: Table<Library> = Table::new(Code::INVALID_HANDLE);
pub(crate) static LINKS: Table<parking_lot::Mutex<crate::api::link::Link>> =
    Table::new(Code::INVALID_HANDLE);
pub(crate) static KERNELS: Table<Kernel> = Table::new(Code::INVALID_HANDLE);
pub(crate) static MODULES: Table<Module> = Table::new(Code::INVALID_HANDLE);
pub(crate) static FUNCTIONS: Table<Function> = Table::new(Code::INVALID_HANDLE);

/// How many handles a table remembers after their contexts have ended.
const MAX_ORPHANS: usize = 4096;

/// No object is dropped under the lock, since that can wait for a device.
pub(crate) struct Table<T> {
    objects: RwLock<FxHashMap<Handle, Arc<T>>>,
    orphans: RwLock<VecDeque<Handle>>,
    unknown: Code,
}

impl<T> Table<T> {
    pub const fn new(unknown: Code) -> Self {
        Self {
            objects: RwLock::new(FxHashMap::with_hasher(FxBuildHasher)),
            orphans: RwLock::new(VecDeque::new()),
            unknown,
        }
    }

    pub fn get(&self, handle: Handle) -> Result<Arc<T>> {
        self.find(handle).ok_or_else(|| self.absence(handle))
    }

    pub fn find(&self, handle: Handle) -> Option<Arc<T>> {
        self.peek(handle, |object| Some(Arc::clone(object)))
    }

    #[cold]
    fn absence(&self, handle: Handle) -> Error {
        match self.orphans.read().contains(&handle) {
            true => Code::CONTEXT_IS_DESTROYED.into(),
            false => self.unknown.into(),
        }
    }

    /// Looks at an object under the lock, which is quicker than counting a reference.
    pub fn peek<R>(&self, handle: Handle, look: impl FnOnce(&Arc<T>) -> Option<R>) -> Option<R> {
        look(self.objects.read().get(&handle)?)
    }

    pub fn insert(&self, handle: Handle, object: Arc<T>) -> Handle {
        let _replaced = self.objects.write().insert(handle, object);
        handle
    }

    pub fn remove(&self, handle: Handle) -> Result<Arc<T>> {
        let removed = self.objects.write().remove(&handle);
        removed.ok_or_else(|| self.absence(handle))
    }

    pub fn remove_where(&self, gone: impl Fn(&Arc<T>) -> bool) {
        self.extract(gone);
    }

    /// The same for objects whose context is ending. Their handles then say so.
    pub fn orphan_where(&self, gone: impl Fn(&Arc<T>) -> bool) {
        let removed = self.extract(gone);
        let mut orphans = self.orphans.write();
        orphans.extend(removed.iter().map(|it| it.0));
        let excess = orphans.len().saturating_sub(MAX_ORPHANS);
        orphans.drain(..excess);
    }

    fn extract(&self, gone: impl Fn(&Arc<T>) -> bool) -> Vec<(Handle, Arc<T>)> {
        let mut objects = self.objects.write();
        objects.extract_if(|_, object| gone(object)).collect()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.objects.read().values().cloned().collect()
    }
}

pub(crate) fn named_context(handle: Handle) -> Result<Arc<Context>> {
    Code::INVALID_CONTEXT.unless(handle != Handle::NULL)?;
    CONTEXTS.get(handle)
}

/// Lists a function, and its module, which the program can reach from it.
pub(crate) fn publish_function(function: Arc<Function>) -> Handle {
    if let Some(module) = function.module() {
        MODULES.insert(module.handle(), module);
    }
    FUNCTIONS.insert(function.handle(), function)
}

pub(crate) fn withdraw_module(module: &Arc<Module>) {
    FUNCTIONS.remove_where(|function| function.module().is_some_and(|m| Arc::ptr_eq(&m, module)));
    // A library's module is listed only if the program asked for it.
    let _ = MODULES.remove(module.handle());
}

/// Drops every object that lives in `context`.
pub(crate) fn withdraw_contents(context: &Arc<Context>) {
    STREAMS.orphan_where(|stream| Arc::ptr_eq(stream.context(), context));
    crate::api::texture::withdraw(context);
    EVENTS.orphan_where(|event| Arc::ptr_eq(event.context(), context));
    FUNCTIONS.remove_where(|function| Arc::ptr_eq(function.context(), context));
    MODULES.remove_where(|module| Arc::ptr_eq(module.context(), context));
    LIBRARIES
        .all()
        .iter()
        .for_each(|library| library.forget(context));
}
