//! Arrays, and texture and surface objects, on devices that have no vendor's driver to ask.

pub(crate) mod array;
pub(crate) mod copy;
mod description;
pub(crate) mod format;
pub(crate) mod object;

use std::sync::Arc;

use troika_core::Context;

/// Drops those that live in `context`. It frees their memory itself.
pub(crate) fn withdraw(context: &Arc<Context>) {
    object::OBJECTS.remove_where(|object| Arc::ptr_eq(&object.context, context));
    array::ARRAYS.orphan_where(|array| Arc::ptr_eq(array.context(), context));
    array::MIPMAPS.orphan_where(|mipmap| Arc::ptr_eq(mipmap.whole.context(), context));
}
