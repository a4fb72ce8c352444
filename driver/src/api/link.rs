//! Linking PTX, where NVIDIA's linker is not there to do it.

use std::ffi::CStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use troika_core::backend::Handle;
use troika_core::{Code, Image, Linker, Result};

use super::init::runtime;
use crate::args::{Out, array, put_optional};
use crate::handles::LINKS;
use crate::jit::{INFO_LOG, Jit};
use crate::{current, image};

/// The last `CUjitInputType` that can hold PTX as it is: after cubins and PTX, fatbins.
const INPUT_FATBIN: u32 = 2;
const INPUT_TYPES: u32 = 6;

pub(crate) struct Link {
    linker: Linker,
    jit: Jit,
    spent: Duration,
    /// The program may use these until it destroys the link.
    outputs: Vec<Arc<Image>>,
}

pub(crate) unsafe fn create(count: u32, options: u64, values: u64, out: Out<Handle>) -> Result<()> {
    let link = Link {
        linker: Linker::new(runtime()?.device(current::context()?.ordinal())?),
        // SAFETY: the program keeps its options in place until it destroys the link.
        jit: unsafe { Jit::new(count, options, values)? },
        spent: Duration::ZERO,
        outputs: Vec::new(),
    };
    out.put(LINKS.insert(Handle::unique(), Arc::new(Mutex::new(link))))
}

/// Runs one step, and tells the program how it went.
fn step<T>(handle: Handle, run: impl FnOnce(&mut Link) -> Result<T>) -> Result<T> {
    let (link, start) = (LINKS.get(handle)?, Instant::now());
    let link = &mut *link.lock();
    let result = run(link);
    link.spent += start.elapsed();
    link.jit.set_wall_time(link.spent);
    link.jit.report(result)
}

fn add(
    handle: Handle,
    kind: u32,
    name: &str,
    image: impl FnOnce() -> Result<Arc<Image>>,
) -> Result<()> {
    step(handle, |link| {
        Code::INVALID_VALUE.unless(kind < INPUT_TYPES)?;
        if kind > INPUT_FATBIN {
            return Err(Code::NOT_SUPPORTED.because(format!(
                "`{name}` is a host object, a library or NVVM IR, and only PTX can be linked for these devices.\n\
                 Give its PTX or its fatbin instead, or use --devices nvidia."
            )));
        }
        link.linker.add(name, &*image()?)
    })
}

/// An input's own options tune a compiler that we do not run.
#[expect(clippy::too_many_arguments, reason = "the C signature")]
pub(crate) unsafe fn add_data(
    handle: Handle,
    kind: u32,
    data: u64,
    bytes: usize,
    name: Option<&CStr>,
    _count: u32,
    _options: u64,
    _values: u64,
) -> Result<()> {
    Code::INVALID_VALUE.unless(bytes > 0)?;
    // SAFETY: the data has that many bytes.
    let data = unsafe { array::<u8>(data, bytes)? };
    let name = name.map_or("an input".into(), CStr::to_string_lossy);
    add(handle, kind, &name, || {
        Ok(Image::owned([data, &[0]].concat()))
    })
}

pub(crate) fn add_file(
    handle: Handle,
    kind: u32,
    path: &CStr,
    _count: u32,
    _options: u64,
    _values: u64,
) -> Result<()> {
    add(handle, kind, &path.to_string_lossy(), || {
        image::from_file(path)
    })
}

pub(crate) fn complete(handle: Handle, out: Out<usize>, bytes: Option<Out<usize>>) -> Result<()> {
    step(handle, |link| {
        let image = link.linker.complete()?;
        let summary = format!("linked {} inputs into PTX", link.linker.input_count());
        link.jit.log(INFO_LOG, &summary);
        out.put(image.address())?;
        put_optional(bytes, image.byte_count())?;
        link.outputs.push(image);
        Ok(())
    })
}

pub(crate) fn destroy(handle: Handle) -> Result<()> {
    LINKS.remove(handle).map(drop)
}
