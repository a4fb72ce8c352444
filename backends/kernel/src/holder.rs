//! Blames a library, once, for kernels that have no usable PTX: its user did not build it.

use std::path::Path;

use troika_core::{Code, Error, Image, PtxError};
use troika_ptx::ImageError;

use crate::mapped_file;

/// `None` if the cause is another, or the image is not part of a shared library.
pub(crate) fn blame_library(image: &Image, cause: &PtxError, processor: &str) -> Option<Error> {
    let (PtxError::Image(cause) | PtxError::Object(cause)) = cause else {
        return None;
    };
    let lack = match cause {
        ImageError::NoPtx { .. } => "no PTX for them, only machine code for NVIDIA's GPUs",
        ImageError::TooNew { .. } => "no PTX for them but that of newer GPUs",
        _ => return None,
    };
    let file = mapped_file(image.source()?)?;
    if std::env::current_exe().is_ok_and(|program| program == file) {
        return None;
    }
    let (path, rebuild) = (file.display(), "with PTX (`nvcc -arch=compute_75`)");
    Some(Code::NO_BINARY_FOR_GPU.because(match python_package(&file) {
        Some(package) => format!(
            "the Python package `{package}` has kernels that cannot run on {processor}: its wheel holds {lack}.\n\
             They are in {path}.\n\
             Use --devices nvidia, install a build of `{package}` made for this processor, or build it from source {rebuild}."
        ),
        None => format!(
            "{path} has kernels that cannot run on {processor}: it holds {lack}.\n\
             Use --devices nvidia, or rebuild it {rebuild}."
        ),
    }))
}

fn python_package(file: &Path) -> Option<&str> {
    let is_site = |it: &Path| it.ends_with("site-packages") || it.ends_with("dist-packages");
    let top = file
        .ancestors()
        .find(|it| it.parent().is_some_and(is_site))?;
    // Wheels keep what they bundle in `NAME.libs`, and a lone module is `NAME.cpython-312.so`.
    top.file_name()?.to_str()?.split('.').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_leads_to_its_package() {
        for (file, package) in [
            ("/a b/site-packages/one/lib/libone.so", Some("one")),
            ("/usr/lib/dist-packages/two.libs/libtwo.so", Some("two")),
            ("/usr/lib/libthree.so", None),
        ] {
            assert_eq!(python_package(Path::new(file)), package);
        }
    }
}
