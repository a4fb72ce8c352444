//! Groups of cores as a second back end, which is as strict as a real one: it shares no
//! event or code with the first, and copies only memory that it has been told of.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use troika_core::backend::*;
use troika_core::{Code, Image, Result};

/// The ranges that the back end can reach.
pub static KNOWN: Mutex<Vec<Range<u64>>> = Mutex::new(Vec::new());

pub fn knows(address: u64) -> bool {
    let known = KNOWN.lock().unwrap();
    known.iter().any(|range| range.contains(&address))
}

fn learn(start: Result<u64>, bytes: u64) -> Result<u64> {
    start.inspect(|&start| KNOWN.lock().unwrap().push(start..start + bytes))
}

fn forget(start: u64) {
    KNOWN.lock().unwrap().retain(|range| range.start != start);
}

/// Methods that go to the wrapped object as they are.
macro_rules! pass {
    ($inner:ident: $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $name(&self, $($argument: $type),*) -> $result {
            self.$inner().$name($($argument),*)
        }
    )*};
}

struct Other<T: ?Sized>(Arc<T>);

impl<T: ?Sized + 'static> Other<T> {
    fn inner(&self) -> &T {
        &self.0
    }

    fn unwrap(object: &dyn Any) -> Result<&T> {
        let ours = object.downcast_ref().map(Self::inner);
        ours.ok_or(Code::INVALID_HANDLE.into())
    }
}

pub struct Device(Box<dyn Backend>, Identity);

impl Device {
    pub fn over(cores: Box<dyn Backend>) -> Box<dyn Backend> {
        let identity = Identity {
            id: "other:0".into(),
            processor: "other".into(),
            backend: "other",
            ..cores.identity().clone()
        };
        Box::new(Self(cores, identity))
    }
}

impl Backend for Device {
    fn identity(&self) -> &Identity {
        &self.1
    }

    fn restate(&mut self, name: Option<&str>, memory_bytes: Option<u64>) {
        self.0.restate(name, memory_bytes);
    }

    fn attribute(&self, attribute: Attribute) -> Result<i32> {
        self.0.attribute(attribute)
    }

    fn can_access(&self, _peer: &Identity) -> bool {
        false
    }

    fn open_context(&self, kind: ContextKind) -> Result<Arc<dyn Context>> {
        Ok(Arc::new(Other(self.0.open_context(kind)?)))
    }

    fn load_library(&self, image: &Arc<Image>, options: JitOptions) -> Result<Box<dyn Library>> {
        let library: Arc<dyn Library> = self.0.load_library(image, options)?.into();
        Ok(Box::new(Other(library)))
    }
}

impl Library for Other<dyn Library> {
    pass! { inner:
        fn handle() -> Handle;
        fn kernel(name: &str) -> Result<Handle>;
        fn kernel_names() -> Result<Vec<String>>;
        fn managed_variable(name: &str) -> Result<Variable>;
    }

    fn instantiate(&self, context: &dyn Context) -> Result<Box<dyn Module>> {
        self.0.instantiate(Other::<dyn Context>::unwrap(context)?)
    }
}

impl Context for Other<dyn Context> {
    pass! { inner:
        fn handle() -> Handle;
        fn activate() -> Result<()>;
        fn reset() -> ();
        fn synchronize() -> Result<()>;
        fn setting(setting: ContextSetting) -> Result<u64>;
        fn set(setting: ContextSetting, value: u64) -> Result<()>;
        fn access_peer(peer: &dyn Context, enable: bool) -> Result<()>;
        fn priority_range() -> Result<(i32, i32)>;
        fn load_module(image: &Arc<Image>, options: JitOptions) -> Result<Box<dyn Module>>;
    }

    fn memory(&self) -> &dyn Memory {
        self
    }

    fn shares_hardware_queues(&self) -> bool {
        true
    }

    fn legacy_queue(&self) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(Other(self.0.legacy_queue()?)))
    }

    fn create_queue(&self, options: QueueOptions) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(Other(self.0.create_queue(options)?)))
    }

    fn create_event(&self, flags: u32) -> Result<Arc<dyn Event>> {
        Ok(Arc::new(Other(self.0.create_event(flags)?)))
    }
}

impl Other<dyn Context> {
    fn cores(&self) -> &dyn Memory {
        self.0.memory()
    }
}

impl Memory for Other<dyn Context> {
    pass! { cores:
        fn available() -> Result<u64>;
        fn free(address: u64) -> Result<()>;
        fn unreserve(range: Range<u64>) -> ();
        fn create(bytes: u64, mapped: Mapped) -> Result<Box<dyn Backing>>;
    }

    fn allocate(&self, bytes: u64) -> Result<u64> {
        learn(self.cores().allocate(bytes), bytes)
    }

    fn allocate_managed(&self, bytes: u64, flags: u32) -> Result<u64> {
        learn(self.cores().allocate_managed(bytes, flags), bytes)
    }

    fn allocate_host(&self, bytes: u64, flags: u32) -> Result<u64> {
        learn(self.cores().allocate_host(bytes, flags), bytes)
    }

    fn free_host(&self, address: u64) -> Result<()> {
        forget(address);
        self.cores().free_host(address)
    }

    fn register(&self, range: Range<u64>, _flags: u32) -> Result<u64> {
        learn(Ok(range.start), range.end - range.start)
    }

    fn unregister(&self, address: u64) -> Result<()> {
        forget(address);
        Ok(())
    }

    fn reserve(&self, bytes: u64) -> Result<u64> {
        learn(self.cores().reserve(bytes), bytes)
    }
}

impl Queue for Other<dyn Queue> {
    pass! { inner:
        fn handle() -> Handle;
        fn launch(function: &dyn Function, launch: &Launch<'_>) -> Result<()>;
        fn fill(fill: &Fill) -> Result<()>;
        fn call_host(call: HostCall) -> Result<()>;
        fn is_idle() -> Result<bool>;
        fn synchronize() -> Result<()>;
    }

    fn copy(&self, copy: &Copy) -> Result<()> {
        let reaches_source = copy.from_pageable || knows(copy.from.start);
        let reaches_target = copy.to_pageable || knows(copy.to.start);
        Code::ILLEGAL_ADDRESS.unless(reaches_source && reaches_target)?;
        self.0.copy(copy)
    }

    fn record(&self, event: &dyn Event) -> Result<()> {
        self.0.record(Other::<dyn Event>::unwrap(event)?)
    }

    fn wait(&self, event: &dyn Event) -> Result<()> {
        self.0.wait(Other::<dyn Event>::unwrap(event)?)
    }
}

impl Event for Other<dyn Event> {
    pass! { inner:
        fn handle() -> Handle;
        fn is_done() -> Result<bool>;
        fn synchronize() -> Result<()>;
    }

    fn milliseconds_since(&self, start: &dyn Event) -> Result<f32> {
        self.0.milliseconds_since(Self::unwrap(start)?)
    }
}
