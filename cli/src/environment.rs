//! The variables that make a program load our library.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use troika_core::{Code, Result, Settings};

const SEARCH_PATH: &str = "LD_LIBRARY_PATH";
const LIBRARY: &str = "libcuda.so";
const SONAME: &str = "libcuda.so.1";

pub type Variables = Vec<(&'static str, OsString)>;

pub fn variables(settings: &Settings) -> Result<Variables> {
    let folder = library_folder()?;
    let existing = std::env::var_os(SEARCH_PATH).filter(|path| !path.is_empty());
    let others = existing
        .iter()
        .flat_map(std::env::split_paths)
        .filter(|other| *other != folder);
    let search_path =
        std::env::join_paths([folder.clone()].into_iter().chain(others)).map_err(|_| {
            Code::OPERATING_SYSTEM.because(format!(
            "{} cannot go in {SEARCH_PATH}.\nMove Troika to a folder with no colon in its path.",
            folder.display()
        ))
        })?;
    let mut variables = vec![(SEARCH_PATH, search_path)];
    variables.extend(settings.to_variables());
    Ok(variables)
}

/// `export` lines for a POSIX shell.
pub fn as_shell(variables: &Variables) -> Vec<u8> {
    let mut text = Vec::new();
    for (name, value) in variables {
        let pieces: Vec<_> = value.as_bytes().split(|&byte| byte == b'\'').collect();
        text.extend(format!("export {name}='").bytes());
        text.extend(pieces.join(&b"'\\''"[..]));
        text.extend(b"'\n");
    }
    text
}

/// A folder that has our library under both of its names. If one were missing,
/// a program could load NVIDIA's driver instead, and nothing would say so.
fn library_folder() -> Result<PathBuf> {
    let command = std::env::current_exe().unwrap_or_default();
    let folder = command.parent().unwrap_or(Path::new("."));
    match (
        folder.join(LIBRARY).is_file(),
        folder.join(SONAME).is_file(),
    ) {
        (true, true) => Ok(folder.to_owned()),
        (false, false) => Err(Code::FILE_NOT_FOUND.because(format!(
            "{LIBRARY} is not beside the command, in {}.\n\
             `cargo build --release` builds both; copy them together.",
            folder.display()
        ))),
        (has_plain, _) => {
            let library = folder.join(if has_plain { LIBRARY } else { SONAME });
            link_in_cache(&library).map_err(|cause| {
                Code::OPERATING_SYSTEM.because(format!(
                    "cannot link {} into the cache: {cause}.\nPut both {LIBRARY} and {SONAME} beside the command.",
                    library.display()
                ))
            })
        }
    }
}

fn link_in_cache(library: &Path) -> io::Result<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let mut hasher = DefaultHasher::new();
    library.hash(&mut hasher);
    let folder = cache
        .ok_or(ErrorKind::NotFound)?
        .join(format!("troika/lib/{:016x}", hasher.finish()));
    std::fs::create_dir_all(&folder)?;
    for name in [LIBRARY, SONAME] {
        match std::os::unix::fs::symlink(library, folder.join(name)) {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => return Err(cause),
            _ => {}
        }
    }
    Ok(folder)
}
