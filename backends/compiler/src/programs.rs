//! Where LLVM's programs are installed.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::child::is_executable;
use crate::folders::cache_folder;

/// Without the empty entry, which an unset variable has too, and which is the current folder.
fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path);
    folders.filter(|it| !it.as_os_str().is_empty()).collect()
}

pub(crate) fn on_path(name: impl AsRef<Path>) -> Option<PathBuf> {
    let mut paths = search_path().into_iter().map(|folder| folder.join(&name));
    paths.find(|path| is_executable(path))
}

/// Each `name-NN` on `PATH` with its number, the newest first.
pub(crate) fn numbered(name: &str) -> Vec<(u32, PathBuf)> {
    let number = |file: OsString| {
        let suffix = file.to_str()?.strip_prefix(name)?;
        suffix.strip_prefix('-')?.parse().ok()
    };
    let entries = (search_path().into_iter()).filter_map(|folder| folder.read_dir().ok());
    let mut found: Vec<(u32, PathBuf)> = (entries.flatten().flatten())
        .filter_map(|entry| Some((number(entry.file_name())?, entry.path())))
        .collect();
    found.sort_by_key(|(major, _)| Reverse(*major));
    found
}

/// Where the set-up script unpacks a program of a package.
pub(crate) fn unpacked(package: &str, name: &str) -> Option<PathBuf> {
    Some(cache_folder()?.join(format!("tools/{package}/bin/{name}")))
}

/// The clang that TROIKA_CLANG names.
pub fn chosen_clang() -> Option<PathBuf> {
    let chosen = PathBuf::from(std::env::var_os("TROIKA_CLANG").filter(|it| !it.is_empty())?);
    let is_bare = chosen.components().count() == 1;
    Some(on_path(&chosen).filter(|_| is_bare).unwrap_or(chosen))
}

/// Every program called `name`: in `folders`, then on `PATH`, then among the unpacked tools.
pub fn installed(package: &str, name: &str, folders: &[PathBuf]) -> Vec<PathBuf> {
    let candidates = (folders.iter().map(|folder| folder.join(name)))
        .chain(numbered(name).into_iter().map(|(_, path)| path))
        .chain(on_path(name))
        .chain(unpacked(package, name));
    let (mut found, mut files) = (Vec::new(), Vec::new());
    for path in candidates.filter(|path| is_executable(path)) {
        let file = path.canonicalize().ok();
        if !files.contains(&file) {
            files.push(file);
            found.push(std::path::absolute(&path).unwrap_or(path));
        }
    }
    found
}
