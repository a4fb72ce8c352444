//! Values that the CUDA runtime keeps with a context, such as its list of modules.

use std::collections::BTreeMap;

use parking_lot::RwLock;
use troika_core::backend::Handle;
use troika_core::{Code, Result};

use crate::args::{Arg, Out};
use crate::boundary::guard;
use crate::current::{self, DefaultStream};

type Destructor = unsafe extern "C" fn(context: Handle, key: usize, value: usize);

/// By context and key.
type Values = BTreeMap<(usize, usize), (usize, Option<Destructor>)>;

static VALUES: RwLock<Values> = RwLock::new(BTreeMap::new());

fn place(context: Handle, key: usize) -> Result<(usize, usize)> {
    let context = if context == Handle::NULL {
        current::handle()
    } else {
        context
    };
    Code::INVALID_CONTEXT.unless(context != Handle::NULL)?;
    Ok((context.0, key))
}

pub(super) extern "C" fn put(
    context: Handle,
    key: usize,
    value: usize,
    destructor: Option<Destructor>,
) -> u32 {
    guard(|| {
        VALUES
            .write()
            .insert(place(context, key)?, (value, destructor));
        Ok(())
    })
}

pub(super) extern "C" fn delete(context: Handle, key: usize) -> u32 {
    guard(|| Code::INVALID_HANDLE.unless(VALUES.write().remove(&place(context, key)?).is_some()))
}

pub(super) unsafe extern "C" fn get(out: u64, context: Handle, key: usize) -> u32 {
    guard(|| {
        let (value, _) = *VALUES
            .read()
            .get(&place(context, key)?)
            .ok_or(Code::INVALID_HANDLE)?;
        // SAFETY: `out` points to a pointer.
        unsafe { Out::decode(out, DefaultStream::Legacy)? }.put(value)
    })
}

/// Runs the destructors of a context that is about to be reset. They call back into us.
pub(crate) fn destroy_all(context: Handle) {
    let all = (context.0, 0)..=(context.0, usize::MAX);
    let places: Vec<_> = VALUES.read().range(all).map(|(&place, _)| place).collect();
    for place in places {
        let stored = VALUES.write().remove(&place);
        if let Some((value, Some(destructor))) = stored {
            // SAFETY: the runtime gave this destructor for this key and value.
            unsafe { destructor(context, place.1, value) };
        }
    }
}
