//! Turns the words of a C call into checked, typed arguments, so that handlers are safe code.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use troika_core::backend::{Attribute, FunctionAttribute, Handle};
use troika_core::{
    Code, Context, Device, Event, Function, Kernel, Library, Module, Pool, Result, Stream,
};

use crate::api::init::runtime;
use crate::current::{self, DefaultStream};
use crate::handles::{EVENTS, FUNCTIONS, KERNELS, LIBRARIES, MODULES, POOLS, named_context};

pub(crate) trait Arg: Sized {
    /// # Safety
    ///
    /// A word that the type takes as a pointer must be null, or valid for what
    /// the type does with it until the call returns: nothing here can check that.
    unsafe fn decode(word: u64, mode: DefaultStream) -> Result<Self>;
}

/// Implements [`Arg`] for types that read through no pointer.
macro_rules! plain_args {
    ($($type:ty => $decode:expr,)*) => {$(
        impl Arg for $type {
            unsafe fn decode(word: u64, _: DefaultStream) -> Result<Self> {
                let decode: fn(u64) -> Result<Self> = $decode;
                decode(word)
            }
        }
    )*};
}

fn handle(word: u64) -> Result<Handle> {
    runtime().map(|_| Handle(word as usize))
}

// The bits of a word above its argument's width are undefined, so the casts truncate.
plain_args! {
    u8 => |word| Ok(word as u8),
    u16 => |word| Ok(word as u16),
    u32 => |word| Ok(word as u32),
    i32 => |word| Ok(word as i32),
    u64 => Ok,
    usize => |word| Ok(word as usize),
    Handle => handle,
    Attribute => |word| Ok(Attribute(word as i32)),
    FunctionAttribute => |word| Ok(FunctionAttribute(word as i32)),
    &'static Device => |word| runtime()?.device(word as i32),
    Arc<Context> => |word| named_context(handle(word)?),
    Arc<Event> => |word| EVENTS.get(handle(word)?),
    Arc<Pool> => |word| POOLS.get(handle(word)?),
    Arc<Module> => |word| {
        let module = MODULES.get(handle(word)?)?;
        module.context().check_health().map(|()| module)
    },
    Arc<Library> => |word| LIBRARIES.get(handle(word)?),
    Arc<Kernel> => |word| KERNELS.get(handle(word)?),
    Callable => |word| Callable::find(handle(word)?),
    Arc<Function> => |word| {
        let function = Callable::find(handle(word)?)?.in_current_context()?;
        function.context().check_health().map(|()| function)
    },
}

impl Arg for Arc<Stream> {
    unsafe fn decode(word: u64, mode: DefaultStream) -> Result<Self> {
        let stream = current::stream(Handle(word as usize), mode)?;
        stream.context().check_health().map(|()| stream)
    }
}

impl Arg for DefaultStream {
    unsafe fn decode(_: u64, mode: DefaultStream) -> Result<Self> {
        Ok(mode)
    }
}

/// A `CUfunction`, or a `CUkernel` given in its place.
pub(crate) enum Callable {
    Function(Arc<Function>),
    Kernel(Arc<Kernel>),
}

impl Callable {
    pub fn find(handle: Handle) -> Result<Self> {
        match KERNELS.find(handle) {
            Some(kernel) => Ok(Self::Kernel(kernel)),
            None => FUNCTIONS.get(handle).map(Self::Function),
        }
    }

    pub fn in_context(self, context: &Arc<Context>) -> Result<Arc<Function>> {
        match self {
            Self::Function(function) => Ok(function),
            Self::Kernel(kernel) => kernel.function(context),
        }
    }

    fn in_current_context(self) -> Result<Arc<Function>> {
        match self {
            Self::Function(function) => Ok(function),
            Self::Kernel(kernel) => kernel.function(&current::context()?),
        }
    }
}

/// A pointer that may be null.
impl<T: Pointer> Arg for Option<T> {
    unsafe fn decode(word: u64, mode: DefaultStream) -> Result<Self> {
        // SAFETY: the caller's promise, passed on.
        (word != 0)
            .then(|| unsafe { T::decode(word, mode) })
            .transpose()
    }
}

/// An argument that refuses null unless it is wrapped in an `Option`.
pub(crate) trait Pointer: Arg {}

fn not_null<T>(word: u64) -> Result<*mut T> {
    Code::INVALID_VALUE
        .unless(word != 0)
        .map(|()| word as *mut T)
}

impl Pointer for Arc<Context> {}

/// A handle, in one of the calls where null is an invalid value and not an invalid handle.
pub(crate) struct Given<T>(pub T);

impl<T: Arg> Arg for Given<T> {
    unsafe fn decode(word: u64, mode: DefaultStream) -> Result<Self> {
        Code::INVALID_VALUE.unless(word != 0)?;
        // SAFETY: the caller's promise, passed on.
        unsafe { T::decode(word, mode) }.map(Self)
    }
}

/// Where the program wants an answer.
pub(crate) struct Out<T>(*mut T);

impl<T> Pointer for Out<T> {}

impl<T> Arg for Out<T> {
    unsafe fn decode(word: u64, _: DefaultStream) -> Result<Self> {
        not_null(word).map(Self)
    }
}

impl<T> Out<T> {
    pub fn put(self, value: T) -> Result<()> {
        // SAFETY: `decode` was promised a pointer to a `T`.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// # Safety
    ///
    /// The program must have put a value there.
    pub unsafe fn get(&self) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.0.read_unaligned() }
    }

    pub fn address(&self) -> u64 {
        self.0 as u64
    }

    /// Writes the first items of an array.
    ///
    /// # Safety
    ///
    /// The array must have room for `room` items; the pointer's type promises only one.
    pub unsafe fn put_all(self, room: usize, values: impl IntoIterator<Item = T>) {
        for (index, value) in values.into_iter().take(room).enumerate() {
            // SAFETY: the index is below `room`.
            unsafe { self.0.add(index).write_unaligned(value) };
        }
    }
}

/// Answers through a pointer that may be null.
pub(crate) fn put_optional<T>(out: Option<Out<T>>, value: T) -> Result<()> {
    out.map_or(Ok(()), |out| out.put(value))
}

/// A copy of a structure that the program points to.
pub(crate) struct In<T>(pub T);

impl<T: Copy> Pointer for In<T> {}

impl<T: Copy> Arg for In<T> {
    unsafe fn decode(word: u64, _: DefaultStream) -> Result<Self> {
        // SAFETY: the caller promises a pointer to a `T`.
        not_null::<T>(word).map(|pointer| Self(unsafe { pointer.read_unaligned() }))
    }
}

impl Pointer for &CStr {}

impl Arg for &CStr {
    unsafe fn decode(word: u64, _: DefaultStream) -> Result<Self> {
        // SAFETY: the caller promises a string that outlives the call.
        not_null::<c_char>(word).map(|pointer| unsafe { CStr::from_ptr(pointer) })
    }
}

/// The array of `count` items at `address`, which may be null if it is empty.
///
/// # Safety
///
/// The array must be aligned, and stay unchanged while the slice lives.
pub(crate) unsafe fn array<'a, T>(address: u64, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // Such as a negative count. No address space is that large.
    Code::INVALID_VALUE.unless(count < 1 << 48)?;
    // SAFETY: the caller's promise.
    not_null::<T>(address).map(|pointer| unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// A stream, with the handle that the program called it by.
impl Arg for (Handle, Arc<Stream>) {
    unsafe fn decode(word: u64, mode: DefaultStream) -> Result<Self> {
        let handle = Handle(word as usize);
        Ok((handle, current::stream(handle, mode)?))
    }
}
