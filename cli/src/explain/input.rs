//! Finds the PTX in a file.

use std::path::Path;

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};
use troika_core::{Code, Error, Result};
use troika_ptx::{ImageError, extract_cubin, extract_ptx, image_size};

const ELF_MAGIC: &[u8] = b"\x7fELF";
/// Where an ELF header names its machine, and what it says there in a cubin.
const MACHINE_AT: usize = 18;
const MACHINE_CUDA: [u8; 2] = 190u16.to_le_bytes();
/// Where nvcc puts fatbins. The second holds code that is yet to be linked.
const SECTIONS: [&str; 2] = [".nv_fatbin", "__nv_relfatbin"];
/// A cubin has a section of this name, and then the kernel's, for each kernel's parameters.
const PARAMS_SECTION: &[u8] = b".nv.constant0.";

/// The newest PTX of each module in the file, or why it has none. At least one has some.
pub fn modules(path: &Path) -> Result<Vec<std::result::Result<String, ImageError>>> {
    let name = path.display();
    let bytes = std::fs::read(path)
        .map_err(|cause| Code::FILE_NOT_FOUND.because(format!("cannot read `{name}`: {cause}.")))?;
    let damaged = |cause: &dyn std::fmt::Display| -> Error {
        Code::INVALID_IMAGE.because(format!("`{name}` is damaged: {cause}."))
    };
    let mut images = Vec::new();
    if let Ok(archive) = ArchiveFile::parse(&*bytes) {
        for member in archive.members() {
            let member = member.and_then(|it| it.data(&*bytes));
            let member = member.map_err(|cause| damaged(&cause))?;
            if is_host_code(member) {
                images.extend(embedded(member).map_err(|cause| damaged(&cause))?);
            }
        }
    } else if is_host_code(&bytes) {
        images = embedded(&bytes).map_err(|cause| damaged(&cause))?;
    } else {
        images.push(&bytes);
    }
    let modules: Vec<_> = (images.into_iter())
        .filter_map(|image| match extract_ptx(image, u32::MAX) {
            Err(ImageError::NoPtx { .. }) if has_kernels(image) == Some(false) => None,
            ptx => Some(ptx),
        })
        .collect();
    if modules.iter().any(|it| it.is_ok()) {
        return Ok(modules);
    }
    Err(match modules.into_iter().find_map(|it| it.err()) {
        None => Code::INVALID_IMAGE.because(format!(
            "`{name}` holds no CUDA code.\nIf its kernels are in a library, or in a file that it loads, name that instead."
        )),
        Some(cause @ ImageError::NoPtx { .. }) => Code::NO_BINARY_FOR_GPU.because(format!(
            "the kernels of `{name}` cannot be analysed, and so run whole: {cause}.\nBuild it with PTX, as `nvcc -arch=sm_80` does, and without `-rdc`."
        )),
        Some(ImageError::NotPtx(cause)) => Code::INVALID_IMAGE.because(format!(
            "`{name}` is not a program, a library, a fatbin, a cubin or PTX ({cause})."
        )),
        Some(cause) => Code::INVALID_IMAGE.because(format!("cannot read `{name}`: {cause}.")),
    })
}

/// nvcc links into every program a fatbin with no kernel. In a build for PTX alone it is empty.
fn has_kernels(fatbin: &[u8]) -> Option<bool> {
    let Some(cubin) = extract_cubin(fatbin).ok()? else {
        return Some(false);
    };
    let file = object::File::parse(&*cubin).ok()?;
    let mut sections = file.sections();
    Some(sections.any(|it| {
        it.name_bytes()
            .is_ok_and(|name| name.starts_with(PARAMS_SECTION))
    }))
}

fn is_host_code(bytes: &[u8]) -> bool {
    bytes.starts_with(ELF_MAGIC) && bytes.get(MACHINE_AT..MACHINE_AT + 2) != Some(&MACHINE_CUDA)
}

/// The fatbins of a program, library or object file. They lie one after another, padded with zeros.
fn embedded(elf: &[u8]) -> std::result::Result<Vec<&[u8]>, Box<dyn std::error::Error>> {
    let file = object::File::parse(elf)?;
    let Some(section) = SECTIONS.iter().find_map(|name| file.section_by_name(name)) else {
        return Ok(Vec::new());
    };
    let (mut rest, mut images) = (section.data()?, Vec::new());
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        rest = &rest[start..];
        let read = |at, len| rest.iter().skip(at).take(len).copied().collect();
        let split = image_size(read)?.and_then(|size| rest.split_at_checked(size));
        let (image, after) = split.ok_or("its section of fatbins holds something else")?;
        images.push(image);
        rest = after;
    }
    Ok(images)
}
