//! Finds NVIDIA's libraries. Asking the loader for them by name would find us.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libloading::Library;

const FILE: &str = "libcuda.so.1";
const MANAGEMENT_FILE: &str = "libnvidia-ml.so.1";
const VARIABLE: &str = "TROIKA_NVIDIA_DRIVER";
const USUAL_FOLDERS: [&str; 6] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/lib/wsl/lib",
    "/run/opengl-driver/lib",
];

/// The first driver on the loader's search path that is not a copy of Troika.
pub(crate) fn open_driver() -> Result<Library, String> {
    if let Some(path) = named_driver() {
        return open(&path).map_err(|cause| format!("{VARIABLE}: {cause}"));
    }
    search(FILE).ok_or_else(|| {
        format!("NVIDIA's driver was not found. Install it, or set {VARIABLE} to its {FILE}")
    })
}

/// NVIDIA's management library: beside a driver that was named, else on the search path.
pub(crate) fn open_management() -> Option<Library> {
    // Searching opens ours first, which keeps the bare name ours for later loads.
    let found = search(MANAGEMENT_FILE);
    (named_driver().and_then(|path| open(&path.with_file_name(MANAGEMENT_FILE)).ok())).or(found)
}

fn named_driver() -> Option<PathBuf> {
    let path = std::env::var_os(VARIABLE).filter(|path| !path.is_empty())?;
    Some(std::path::absolute(&path).unwrap_or_else(|_| path.into()))
}

/// An empty entry would be the current folder, whose files nobody has vouched for.
fn on_path(search_path: &OsStr, file: &str) -> Vec<PathBuf> {
    let folders = std::env::split_paths(search_path).filter(|it| !it.as_os_str().is_empty());
    folders.map(|folder| folder.join(file)).collect()
}

fn search(file: &str) -> Option<Library> {
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let on_path = on_path(&search_path, file).into_iter();
    let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    let usual = USUAL_FOLDERS.map(|folder| PathBuf::from(folder).join(file));
    (on_path.chain(in_loader_cache(&cache, file)).chain(usual))
        .filter_map(|path| path.canonicalize().ok())
        .find_map(|path| open(&path).ok())
}

fn open(path: &std::path::Path) -> Result<Library, String> {
    // SAFETY: the file is part of a CUDA driver, NVIDIA's or ours, and both may be loaded at any time.
    let library = unsafe { Library::new(path) }.map_err(|cause| cause.to_string())?;
    // SAFETY: the symbol is only looked for, never used.
    match unsafe { library.get::<*const ()>(b"troika_driver\0") } {
        Ok(_) => Err(format!("{} is Troika, not NVIDIA's driver", path.display())),
        Err(_) => Ok(library),
    }
}

/// Every format of the loader's cache keeps its paths as NUL-terminated strings.
fn in_loader_cache(cache: &[u8], file: &str) -> Vec<PathBuf> {
    let strings = cache.split(|&byte| byte == 0);
    strings
        .map(|string| PathBuf::from(OsStr::from_bytes(string)))
        .filter(|path| path.is_absolute() && path.ends_with(file))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_current_folder_is_searched_only_if_it_is_named() {
        assert!(on_path("".as_ref(), FILE).is_empty());
        assert_eq!(
            on_path("/a::.".as_ref(), FILE),
            ["/a/libcuda.so.1", "./libcuda.so.1"].map(PathBuf::from)
        );
    }

    #[test]
    fn the_cache_gives_only_whole_paths_of_the_driver() {
        let cache = b"\x01\x02\0libcuda.so.1\0/a/libcudart.so.1\0/opt/nv/libcuda.so.1\0";
        assert_eq!(
            in_loader_cache(cache, FILE),
            [PathBuf::from("/opt/nv/libcuda.so.1")]
        );
    }
}
