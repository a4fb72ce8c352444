//! cuBLAS's calls, as the libraries of the `troika-blas` crate hand them over.
//!
//! A matrix product is decoded by [`classic`] or [`light`]. It then runs through [`nvidia`]'s
//! library, or on a back end, in which case the handles and descriptors are our [`own`].

mod classic;
mod library;
mod light;
mod nvidia;
mod own;
mod scratch;
mod types;

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use troika_core::backend::Handle;
use troika_core::{Result, blas};

use self::library::{Library, Words};
pub(crate) use self::nvidia::withdraw;
use self::types::Status;
use crate::current::{self, DefaultStream};
use crate::{log, phase};

/// `struct call` in `blas/c/call.h`.
#[repr(C)]
struct Call {
    name: *const c_char,
    library: Library,
    original: usize,
    arguments: *const Words,
}

/// A matrix product, and what else its call says.
struct Product {
    call: blas::Call,
    stream: Handle,
    /// The address and size of one that is among the arguments.
    workspace: [u64; 2],
}

/// # Safety
///
/// `call` must come from one of our libraries, whose caller keeps the contract of cuBLAS's headers.
#[unsafe(no_mangle)]
unsafe extern "C" fn troika_blas(call: &Call) -> u64 {
    // SAFETY: the name is a literal in a library that is never unloaded, and the words are all there.
    let (name, words) = unsafe { (CStr::from_ptr(call.name), &*call.arguments) };
    let name = name.to_str().unwrap_or_default();
    let serve = || {
        if let Some(answer) = own::answer(name, words) {
            return answer;
        }
        // SAFETY: the caller's promise.
        let serve = |()| unsafe {
            match call.original {
                0 => own::serve(name, call.library, words),
                original => nvidia::serve(name, call.library, original, words),
            }
        };
        log::call(
            name,
            &[],
            Status::of(phase::check_not_forked().and_then(serve)).0,
        )
        .into()
    };
    let _modes = crate::floats::DefaultModes::enter();
    // The panic hook has printed it.
    catch_unwind(AssertUnwindSafe(serve)).unwrap_or(Status::INTERNAL_ERROR.0.into())
}

/// `None` if the function is not a matrix product.
///
/// # Safety
///
/// `words` must be valid arguments for the function in `library`.
unsafe fn decode(name: &'static str, library: Library, words: &Words) -> Option<Result<Product>> {
    // SAFETY: the caller's promise.
    unsafe {
        match name {
            light::MATMUL => Some(light::decode(library, words)),
            _ => classic::Signature::of(name).map(|it| it.decode(library, words)),
        }
    }
}

impl Product {
    fn stream(&self) -> Result<std::sync::Arc<troika_core::Stream>> {
        let stream = current::stream(self.stream, DefaultStream::Legacy)?;
        stream.context().check_health().map(|()| stream)
    }
}
