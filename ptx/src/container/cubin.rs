//! Cubins: 64-bit ELF files of machine code.
//!
//! An ELF crate wants the whole file as a slice, whose length is the very thing to be found.

use super::{ImageError, bounded, field};

pub(super) const MAGIC: [u8; 4] = *b"\x7fELF";
const HEADER_BYTES: usize = 64;
const SECTION_HEADER_BYTES: usize = 64;
/// The section types that this format is known to store in the file. NVIDIA has types of its own
/// for shared and local memory, which have a size but no contents.
const STORED_SECTION_TYPES: std::ops::RangeInclusive<u64> = 1..=7;

pub(super) fn size(mut read: impl FnMut(usize, usize) -> Vec<u8>) -> Result<usize, ImageError> {
    let header = read(0, HEADER_BYTES);
    if field(&header, 4, 2)? != 0x0102 {
        return Err(ImageError::Malformed(
            "it is an ELF file, but not 64-bit little-endian",
        ));
    }
    let table = |offset_at, shape_at| -> Result<_, ImageError> {
        let offset = bounded(field(&header, offset_at, 8)?)?;
        let (stride, count) = (
            field(&header, shape_at, 2)?,
            field(&header, shape_at + 2, 2)?,
        );
        Ok((offset, stride as usize, count as usize))
    };
    let (segments, stride, count) = table(0x20, 0x36)?;
    let mut end = HEADER_BYTES.max(segments + stride * count);
    let (sections, stride, count) = table(0x28, 0x3a)?;
    if count == 0 || stride != SECTION_HEADER_BYTES {
        return Err(ImageError::Malformed(
            "its ELF section table is missing or of an unknown form",
        ));
    }
    end = end.max(sections + stride * count);
    for section in read(sections, stride * count).chunks(stride) {
        if STORED_SECTION_TYPES.contains(&field(section, 4, 4)?) {
            end = end.max(bounded(field(section, 0x18, 8)?)? + bounded(field(section, 0x20, 8)?)?);
        }
    }
    bounded(end as u64)
}

pub(super) fn architecture(image: &[u8]) -> Result<u32, ImageError> {
    let flags = field(image, 0x30, 4)? as u32;
    // Version 8 of the ABI moved the architecture to the second byte.
    let shift = if field(image, 8, 1)? >= 8 { 8 } else { 0 };
    Ok(flags >> shift & 0xff)
}
