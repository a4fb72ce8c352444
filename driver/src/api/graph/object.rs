//! User objects: the program's resources, whose lives graphs extend.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use troika_core::backend::Handle;
use troika_core::graph::Graph;
use troika_core::{Code, Result};

use crate::args::{Arg, Out};
use crate::current::DefaultStream;

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE: u32 = 1;

static OBJECTS: Mutex<BTreeMap<usize, Weak<UserObject>>> = Mutex::new(BTreeMap::new());

pub(crate) struct UserObject {
    handle: Handle,
    destructor: unsafe extern "C" fn(*mut c_void),
    data: usize,
    /// The program's own references, and the object itself while there are any.
    own: Mutex<(u64, Option<Arc<Self>>)>,
}

impl Drop for UserObject {
    /// The destructor runs on a thread of its own, as in CUDA: it may take a lock that this one holds.
    fn drop(&mut self) {
        OBJECTS.lock().remove(&self.handle.0);
        let (destructor, data) = (self.destructor, self.data);
        // SAFETY: the program vouches for its function and argument.
        let destroy = move || unsafe { destructor(data as *mut c_void) };
        if std::thread::Builder::new().spawn(destroy).is_err() {
            destroy();
        }
    }
}

impl Arg for Arc<UserObject> {
    unsafe fn decode(word: u64, _: DefaultStream) -> Result<Self> {
        let object = OBJECTS.lock().get(&(word as usize)).and_then(Weak::upgrade);
        object.ok_or(Code::INVALID_VALUE.into())
    }
}

fn check_count(count: u32) -> Result<()> {
    Code::INVALID_VALUE.unless(count.cast_signed() > 0)
}

pub(crate) unsafe fn create(
    out: Out<Handle>,
    data: usize,
    destructor: usize,
    count: u32,
    flags: u32,
) -> Result<()> {
    Code::INVALID_VALUE.unless(destructor != 0 && flags == NO_DESTRUCTOR_SYNC)?;
    check_count(count)?;
    let object = Arc::new(UserObject {
        handle: Handle::unique(),
        // SAFETY: it is a `CUhostFn`.
        destructor: unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_void)>(destructor)
        },
        data,
        own: Mutex::default(),
    });
    OBJECTS
        .lock()
        .insert(object.handle.0, Arc::downgrade(&object));
    out.put(object.handle)?;
    retain(object, count)
}

pub(crate) fn retain(object: Arc<UserObject>, count: u32) -> Result<()> {
    check_count(count)?;
    let mut own = object.own.lock();
    *own = (own.0 + u64::from(count), Some(Arc::clone(&object)));
    Ok(())
}

pub(crate) fn release(object: Arc<UserObject>, count: u32) -> Result<()> {
    check_count(count)?;
    let mut own = object.own.lock();
    own.0 = own.0.checked_sub(count.into()).ok_or(Code::INVALID_VALUE)?;
    if own.0 == 0 {
        own.1 = None;
    }
    Ok(())
}

pub(crate) fn retain_in(
    graph: Arc<Graph>,
    object: Arc<UserObject>,
    count: u32,
    flags: u32,
) -> Result<()> {
    Code::INVALID_VALUE.unless(flags & !MOVE == 0)?;
    check_count(count)?;
    if flags == MOVE {
        release(Arc::clone(&object), count)?;
    }
    graph.retain(object.handle, object, count);
    Ok(())
}

pub(crate) fn release_in(graph: Arc<Graph>, object: Handle, count: u32) -> Result<()> {
    check_count(count)?;
    graph.release(object, count)
}
