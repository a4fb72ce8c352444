//! Reads a module's code from the bare pointer, or the file, that a program gives.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use troika_core::backend::JitOptions;
use troika_core::{Code, Image, Result};

use crate::args::{Arg, array};
use crate::current::DefaultStream;

/// The start of the structure that nvcc puts around a fatbin.
const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
const WRAPPER_DATA_OFFSET: usize = 8;

/// The options that hold a log's buffer. The next number is the option for its size.
const LOG_BUFFERS: [u32; 2] = [3, 5];

/// A fatbin, cubin or PTX text in the program's memory, valid until the call returns.
pub(crate) struct ImageArg {
    origin: usize,
    bytes: &'static [u8],
}

impl Arg for ImageArg {
    unsafe fn decode(word: u64, _: DefaultStream) -> Result<Self> {
        Code::INVALID_VALUE.unless(word != 0)?;
        let origin = word as *const u8;
        // SAFETY: the caller promises a whole image. A magic number is compared a
        // byte at a time, so nothing past the NUL of a short text is read.
        let bytes = unsafe {
            let start = match (0..4).all(|index| origin.add(index).read() == WRAPPER_MAGIC[index]) {
                true => origin
                    .add(WRAPPER_DATA_OFFSET)
                    .cast::<*const u8>()
                    .read_unaligned(),
                false => origin,
            };
            Code::INVALID_IMAGE.unless(!start.is_null())?;
            let read =
                |offset, length| std::slice::from_raw_parts(start.add(offset), length).to_vec();
            match Image::size(read)? {
                Some(length) => std::slice::from_raw_parts(start, length),
                None => CStr::from_ptr(start.cast()).to_bytes_with_nul(),
            }
        };
        let origin = origin as usize;
        Ok(Self { origin, bytes })
    }
}

impl ImageArg {
    pub fn copied(&self) -> Arc<Image> {
        Image::owned(self.bytes.to_vec())
    }

    /// # Safety
    ///
    /// The code must stay in place for as long as the image is used, not just for this call.
    pub unsafe fn in_place(&self) -> Arc<Image> {
        Image::preserved(self.bytes, self.origin)
    }
}

pub(crate) fn from_file(path: &CStr) -> Result<Arc<Image>> {
    let path = OsStr::from_bytes(path.to_bytes());
    let mut bytes = std::fs::read(path).map_err(|_| Code::FILE_NOT_FOUND)?;
    // A file has a length, which a vendor's driver will not be told: a short one stops here.
    let length = bytes.len();
    let size = Image::size(|offset, wanted| {
        let mut piece = bytes.get(offset..).unwrap_or_default().iter().copied();
        (0..wanted).map(|_| piece.next().unwrap_or(0)).collect()
    })?;
    if size.is_some_and(|size| size > length) {
        return Err(Code::INVALID_IMAGE.because(format!(
            "{} is shorter than its header says.\nBuild or copy it again.",
            path.display()
        )));
    }
    bytes.push(0);
    Ok(Image::owned(bytes))
}

/// Takes the program's JIT options, and empties their logs for back ends that write none.
///
/// # Safety
///
/// Both arrays must have `count` items, and the logs the sizes given, since they are written.
pub(crate) unsafe fn jit_options(count: u32, options: u64, values: u64) -> Result<JitOptions> {
    // SAFETY: the caller's promise.
    let (keys, words) = unsafe {
        (
            array::<u32>(options, count as usize)?,
            array::<u64>(values, count as usize).unwrap_or_default(),
        )
    };
    let value = |key| {
        keys.iter()
            .zip(words)
            .find(|pair| *pair.0 == key)
            .map_or(0, |pair| *pair.1)
    };
    for key in LOG_BUFFERS {
        if value(key) != 0 && value(key + 1) as u32 > 0 {
            // SAFETY: the buffer has at least one byte.
            unsafe { (value(key) as *mut u8).write(0) };
        }
    }
    Ok(JitOptions {
        count,
        options: options as usize,
        values: values as usize,
    })
}
