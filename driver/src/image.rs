//! Reads a module's code from the bare pointer, or the file, that a program gives.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use troika_core::{Code, Image, Result};

use crate::args::Arg;
use crate::current::DefaultStream;

const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
/// The version of a wrapper for code that was linked with `-rdc=true`.
const LINKED: u32 = 2;
const MAX_FILE_BYTES: u64 = 2 << 30;

/// The structure that nvcc puts around a fatbin.
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    fatbin: *const u8,
    /// If it is `LINKED`: the relocatable fatbins, up to a null one.
    objects: *const *const u8,
}

/// A fatbin, cubin or PTX text in the program's memory, valid until the call returns.
pub(crate) struct ImageArg {
    origin: usize,
    bytes: &'static [u8],
    objects: Vec<&'static [u8]>,
}

/// # Safety
///
/// `start` must be null or point to a whole image, which outlives the result.
unsafe fn bytes_at(start: *const u8) -> Result<&'static [u8]> {
    Code::INVALID_IMAGE.unless(!start.is_null())?;
    // SAFETY: the caller's promise; `size` reads only what the image's headers declare.
    unsafe {
        let read = |offset, length| std::slice::from_raw_parts(start.add(offset), length).to_vec();
        Ok(match Image::size(read)? {
            Some(length) => std::slice::from_raw_parts(start, length),
            None => CStr::from_ptr(start.cast()).to_bytes_with_nul(),
        })
    }
}

impl Arg for ImageArg {
    unsafe fn decode(word: u64, _: DefaultStream) -> Result<Self> {
        Code::INVALID_VALUE.unless(word != 0)?;
        let (mut start, mut objects) = (word as *const u8, Vec::new());
        // SAFETY: the caller promises a whole image. A magic number is compared a
        // byte at a time, so nothing past the NUL of a short text is read.
        let bytes = unsafe {
            if (0..4).all(|index| start.add(index).read() == WRAPPER_MAGIC[index]) {
                let wrapper = start.cast::<Wrapper>().read_unaligned();
                start = wrapper.fatbin;
                if wrapper.version == LINKED && !wrapper.objects.is_null() {
                    let listed = (0..).map(|index| wrapper.objects.add(index).read());
                    for object in listed.take_while(|object| !object.is_null()) {
                        objects.push(bytes_at(object)?);
                    }
                }
            }
            bytes_at(start)?
        };
        let origin = word as usize;
        Ok(Self {
            origin,
            bytes,
            objects,
        })
    }
}

impl ImageArg {
    pub fn copied(&self) -> Arc<Image> {
        let objects = self.objects.iter().map(|object| object.to_vec());
        Image::linked(self.bytes.to_vec(), objects.collect()).copied_from(self.bytes)
    }

    /// # Safety
    ///
    /// The code must stay in place for as long as the image is used, not just for this call.
    pub unsafe fn in_place(&self) -> Arc<Image> {
        Image::preserved(self.bytes, &self.objects, self.origin)
    }
}

pub(crate) fn from_file(path: &CStr) -> Result<Arc<Image>> {
    let path = OsStr::from_bytes(path.to_bytes());
    let file = File::open(path).map_err(|_| Code::FILE_NOT_FOUND)?;
    let refusal = |why| {
        let path = path.display();
        Code::INVALID_IMAGE.because(format!("{path} {why}.\nBuild or copy it again."))
    };
    let too_large = || refusal("has more than the 2 GiB that a module may have");
    if file.metadata().is_ok_and(|it| it.len() > MAX_FILE_BYTES) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    // A pipe has no length to check first.
    let read = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
    match read.map_err(|_| Code::FILE_NOT_FOUND)? as u64 {
        0 => return Err(refusal("is empty")),
        1..=MAX_FILE_BYTES => {}
        _ => return Err(too_large()),
    }
    // A file has a length, which a vendor's driver will not be told: a short one stops here.
    let length = bytes.len();
    let size = Image::size(|offset, wanted| {
        let mut piece = bytes.get(offset..).unwrap_or_default().iter().copied();
        (0..wanted).map(|_| piece.next().unwrap_or(0)).collect()
    })?;
    if size.is_some_and(|size| size > length) {
        return Err(refusal("is shorter than its header says"));
    }
    bytes.push(0);
    Ok(Image::owned(bytes))
}
