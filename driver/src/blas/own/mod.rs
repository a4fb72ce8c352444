//! cuBLAS where NVIDIA's cannot run: handles, settings and transfers, around the back ends' products.

mod descriptors;

use std::ffi::CStr;
use std::sync::Arc;

use parking_lot::Mutex;
use troika_core::backend::Handle;
use troika_core::{Code, CopyEnd, Extent, Result, Rows, Wait};

use super::library::{Library, Words};
use super::types;
use crate::api::{context, init};
use crate::args::{Arg, Out};
use crate::current::{self, DefaultStream::Legacy};
use crate::handles::{CONTEXTS, Table};

/// Major, minor and patch.
const VERSION: [u32; 3] = [13, 0, 0];
const VERSION_NUMBER: u32 = VERSION[0] * 10_000 + VERSION[1] * 100 + VERSION[2];

#[rustfmt::skip]
const STATUSES: [(u32, &CStr, &CStr); 10] = [
    (0, c"CUBLAS_STATUS_SUCCESS", c"success"),
    (1, c"CUBLAS_STATUS_NOT_INITIALIZED", c"there is no handle, or no device"),
    (3, c"CUBLAS_STATUS_ALLOC_FAILED", c"out of memory"),
    (7, c"CUBLAS_STATUS_INVALID_VALUE", c"an argument is invalid"),
    (8, c"CUBLAS_STATUS_ARCH_MISMATCH", c"the device lacks a feature"),
    (11, c"CUBLAS_STATUS_MAPPING_ERROR", c"device memory could not be reached"),
    (13, c"CUBLAS_STATUS_EXECUTION_FAILED", c"the work could not be run"),
    (14, c"CUBLAS_STATUS_INTERNAL_ERROR", c"an internal error"),
    (15, c"CUBLAS_STATUS_NOT_SUPPORTED", c"not supported by Troika's cuBLAS"),
    (16, c"CUBLAS_STATUS_LICENSE_ERROR", c"a licence is missing"),
];

/// cuBLAS's and cuBLASLt's, since a program may use the first as the second.
static HANDLES: Table<Mutex<Settings>> = Table::new(Code::NOT_INITIALIZED);

#[derive(Default)]
struct Settings {
    /// The one that was current when the handle was made.
    context: Handle,
    stream: u64,
    pointer_mode: u32,
    math_mode: u32,
    atomics_mode: u32,
    multiprocessors: u32,
}

/// For the functions that return something other than a status.
pub(super) fn answer(name: &str, words: &Words) -> Option<u64> {
    let status = || STATUSES.iter().find(|it| it.0 == words[0] as u32);
    let text = |text: Option<&CStr>| text.unwrap_or(c"an unknown status").as_ptr() as u64;
    Some(match name {
        "cublasGetStatusName" | "cublasLtGetStatusName" => text(status().map(|it| it.1)),
        "cublasGetStatusString" | "cublasLtGetStatusString" => text(status().map(|it| it.2)),
        "cublasGetCudartVersion" | "cublasLtGetCudartVersion" => (VERSION[0] * 1000).into(),
        "cublasLtGetVersion" => VERSION_NUMBER.into(),
        _ => return None,
    })
}

/// # Safety
///
/// `words` must be valid arguments for the function, and `library` the stand-in.
pub(super) unsafe fn serve(name: &'static str, library: Library, words: &Words) -> Result<()> {
    let handle = Handle(words[0] as usize);
    // SAFETY: the caller's promise, here and for each answer's pointer.
    unsafe {
        if let Some(product) = super::decode(name, library, words) {
            let made_in = HANDLES.get(handle)?.lock().context;
            if current::handle() == Handle::NULL {
                context::set_current(made_in)?;
            }
            let product = product?;
            return product.stream()?.multiply(&product.call);
        }
        let short = name.trim_start_matches("cublas").trim_end_matches("_64");
        match short {
            "Create_v2" | "LtCreate" => create(Out::decode(words[0], Legacy)?),
            "Destroy_v2" | "LtDestroy" => destroy(handle),
            "SetWorkspace_v2" => HANDLES.get(handle).map(drop),
            "SetStream_v2" => HANDLES.get(handle).map(|it| it.lock().stream = words[1]),
            "GetStream_v2" => {
                Out::decode(words[1], Legacy)?.put(HANDLES.get(handle)?.lock().stream)
            }
            "GetVersion_v2" => Out::decode(words[1], Legacy)?.put(VERSION_NUMBER),
            "GetProperty" | "LtGetProperty" => {
                let number = VERSION.get(words[0] as u32 as usize);
                Out::decode(words[1], Legacy)?.put(*number.ok_or(Code::INVALID_VALUE)?)
            }
            _ => (mode(short, words))
                .or_else(|| transfer(short, name.ends_with("_64"), words))
                .or_else(|| descriptors::serve(short, library, words))
                .unwrap_or_else(|| Err(refusal(name))),
        }
    }
}

fn refusal(name: &str) -> troika_core::Error {
    Code::NOT_SUPPORTED.because(format!(
        "{name} is not supported on these devices, where cuBLAS has only its matrix products.\n\
         Use --devices nvidia."
    ))
}

/// A thread with no context gets the first device's, as from the CUDA runtime.
fn ensure_context() -> Result<()> {
    init::init(0)?;
    if current::handle() == Handle::NULL {
        let primary = context::primary(init::runtime()?.device(0)?)?;
        context::set_current(primary.keep_active()?.handle())?;
    }
    Ok(())
}

fn create(out: Out<Handle>) -> Result<()> {
    ensure_context()?;
    let settings = Settings {
        context: current::context()?.handle(),
        ..Settings::default()
    };
    out.put(HANDLES.insert(Handle::unique(), Arc::new(settings.into())))
}

/// Programs rely on NVIDIA's waiting for the device here. At exit, we have waited already.
fn destroy(handle: Handle) -> Result<()> {
    let made_in = HANDLES.remove(handle)?.lock().context;
    match CONTEXTS.get(made_in) {
        Ok(context) if context.is_active() && crate::phase::check().is_ok() => {
            context.synchronize()
        }
        _ => Ok(()),
    }
}

/// Sets or gets one of a handle's modes.
///
/// # Safety
///
/// `words` must be valid arguments for the function.
unsafe fn mode(name: &str, words: &Words) -> Option<Result<()>> {
    type Field = fn(&mut Settings) -> &mut u32;
    let (field, most): (Field, u32) = match name.get(1..)? {
        "etPointerMode_v2" => (|it| &mut it.pointer_mode, 1),
        "etMathMode" => (|it| &mut it.math_mode, 31),
        "etAtomicsMode" => (|it| &mut it.atomics_mode, 1),
        "etSmCountTarget" => (|it| &mut it.multiprocessors, i32::MAX as u32),
        _ => return None,
    };
    let serve = |settings: Arc<Mutex<Settings>>| {
        let settings = &mut *settings.lock();
        if name.starts_with('G') {
            // SAFETY: the caller's promise.
            return unsafe { Out::decode(words[1], Legacy) }?.put(*field(settings));
        }
        Code::INVALID_VALUE.unless(words[1] as u32 <= most)?;
        *field(settings) = words[1] as u32;
        Ok(())
    };
    Some(HANDLES.get(Handle(words[0] as usize)).and_then(serve))
}

/// Copies a vector or a matrix to or from the device. A vector is a matrix with one row.
///
/// # Safety
///
/// `words` must be valid arguments for the function.
unsafe fn transfer(name: &str, is_wide: bool, words: &Words) -> Option<Result<()>> {
    let (rows, rest) = match name.get(1..)?.trim_end_matches("Async") {
        "etVector" => (1, &words[..]),
        "etMatrix" => (words[0], &words[1..]),
        _ => return None,
    };
    let size = |word| types::size_in(word, is_wide);
    let copy = || {
        let (rows, columns, bytes) = (size(rows)?, size(rest[0])?, size(rest[1])?);
        let in_bytes = |count: u64| count.checked_mul(bytes).ok_or(Code::INVALID_VALUE);
        let end = |at: usize, on_device| {
            let leading = size(rest[at + 1])?;
            Code::INVALID_VALUE.unless(bytes > 0 && leading >= rows.max(1))?;
            let rows = Rows {
                start: rest[at],
                pitch: in_bytes(leading)?,
            };
            Result::Ok(CopyEnd { rows, on_device })
        };
        let is_upload = name.starts_with('S');
        let (from, to) = (end(2, !is_upload)?, end(4, is_upload)?);
        let width = in_bytes(rows)?;
        let extent = match [from.rows.pitch, to.rows.pitch] == [width; 2] {
            true => Extent::linear(width.checked_mul(columns).ok_or(Code::INVALID_VALUE)?),
            false => Extent {
                width,
                height: columns,
            },
        };
        let (stream, wait) = match name.ends_with("Async") {
            true => (Handle(rest[6] as usize), Wait::No),
            false => (Handle::NULL, Wait::AsCudaDoes),
        };
        ensure_context()?;
        current::stream(stream, Legacy)?.copy(from, to, extent, wait)
    };
    Some(copy())
}
