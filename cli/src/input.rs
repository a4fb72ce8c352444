//! Finds the fatbins, cubin or PTX in a file, and the kernels that `--kernel` asks for.

use std::path::Path;

use object::{Object, ObjectSection};
use troika_core::{Code, Error, Result, demangled};
use troika_ptx::{HostFile, ParseError, extract_cubin};

/// A cubin has a section of this name, and then the kernel's, for each kernel's parameters.
const PARAMS_SECTION: &[u8] = b".nv.constant0.";

pub struct Input<'a> {
    path: &'a Path,
    bytes: Vec<u8>,
}

impl<'a> Input<'a> {
    pub fn read(path: &'a Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|cause| {
            Code::FILE_NOT_FOUND.because(format!("cannot read `{}`: {cause}.", path.display()))
        })?;
        Ok(Self { path, bytes })
    }

    /// The fatbins of a program, library or object file. Any other file is its own one image.
    pub fn images(&self) -> Result<Vec<&[u8]>> {
        match HostFile::new(&self.bytes) {
            Some(file) => file.fatbins().map_err(|it| self.is_damaged(&it)),
            None => Ok(vec![&self.bytes]),
        }
    }

    /// For a program or library built with `-rdc`, the fatbins that one of its images was linked from.
    pub fn linked_objects(&self) -> Result<Vec<&[u8]>> {
        let objects = HostFile::new(&self.bytes).map_or(Ok(Vec::new()), |it| it.linked_objects());
        objects.map_err(|it| self.is_damaged(&it))
    }

    fn is_damaged(&self, cause: &dyn std::fmt::Display) -> Error {
        Code::INVALID_IMAGE.because(format!("`{}` is damaged: {cause}.", self.path.display()))
    }

    pub fn holds_no_code(&self) -> Error {
        Code::INVALID_IMAGE.because(format!(
            "`{}` holds no CUDA code.\nIf its kernels are in a library, or in a file that it loads, name that instead.",
            self.path.display()
        ))
    }

    pub fn is_unknown(&self, cause: &ParseError) -> Error {
        Code::INVALID_IMAGE.because(format!(
            "`{}` is not a program, a library, a fatbin, a cubin or PTX ({cause}).",
            self.path.display()
        ))
    }
}

/// nvcc links into every program a fatbin with no kernel. In a build for PTX alone it is empty.
pub fn has_kernels(fatbin: &[u8]) -> Option<bool> {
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

/// Whether the kernel's symbol or C++ name contains `wanted`.
pub fn is_wanted(symbol: &str, wanted: Option<&str>) -> bool {
    wanted.is_none_or(|it| symbol.contains(it) || demangled(symbol).contains(it))
}

/// What to say if no kernel of a file is wanted.
pub fn lacks_kernel(path: &Path, wanted: Option<&str>) -> String {
    let named = wanted.map_or(String::new(), |it| format!(" with `{it}` in its name"));
    format!("the PTX of `{}` has no kernel{named}.", path.display())
}
