//! Troika's cache folder, and files that only their user can have written.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub(crate) const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;
const WRITABLE_BY_OTHERS: u32 = 0o022;
/// In such a folder, only a file's owner may rename or remove it.
const STICKY: u32 = 0o1000;

/// `$XDG_CACHE_HOME/troika` or `~/.cache/troika`. The XDG specification says to ignore a relative path.
pub fn cache_folder() -> Option<PathBuf> {
    let variable = |name| {
        let path = std::env::var_os(name).map(PathBuf::from);
        path.filter(|path| path.is_absolute())
    };
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    Some(cache?.join("troika"))
}

/// Where to work when the cache is full or read-only. The second is in memory.
pub fn temporary_folders() -> [PathBuf; 2] {
    [std::env::temp_dir(), "/dev/shm".into()]
}

fn user() -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// What root has set up is trusted as the user's own is.
fn is_trusted(file: &fs::Metadata) -> bool {
    [user(), 0].contains(&file.uid())
}

fn forbid_writing(path: &Path, found: &fs::Metadata) -> io::Result<()> {
    match found.mode() & WRITABLE_BY_OTHERS {
        0 => Ok(()),
        _ => fs::set_permissions(
            path,
            Permissions::from_mode(found.mode() & !WRITABLE_BY_OTHERS),
        ),
    }
}

fn check_owner(file: &fs::Metadata) -> io::Result<()> {
    match file.uid() == user() {
        true => Ok(()),
        false => Err(io::Error::other("it belongs to another user")),
    }
}

/// Makes sure of a folder that is this user's alone.
pub fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    builder
        .recursive(true)
        .mode(PRIVATE_FOLDER)
        .create(folder)?;
    let found = folder.metadata()?;
    check_owner(&found)?;
    match found.mode() & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(
            folder,
            Permissions::from_mode(found.mode() & PRIVATE_FOLDER),
        ),
    }
}

/// [`create_private`] for a folder of the cache, where nobody else may rename it either: they could
/// otherwise put their own in its place while it is in use.
pub fn create_guarded(folder: &Path) -> io::Result<()> {
    let around = folder.parent().ok_or(io::ErrorKind::NotFound)?;
    if let Ok(found) = around.metadata() {
        if !is_trusted(&found) {
            return Err(io::Error::other(
                "the folder around it belongs to another user",
            ));
        }
        if found.uid() == user() {
            forbid_writing(around, &found)?;
        }
    }
    create_private(folder)
}

/// Makes sure of this user's stand-in for the cache, in a folder that all users may share. Anyone
/// can foresee its name, so what is there already may be another's, or a link.
pub fn create_stand_in(shared: &Path) -> io::Result<PathBuf> {
    let shared = shared.canonicalize()?;
    let around = shared.metadata()?;
    if !is_trusted(&around)
        || around.mode() & WRITABLE_BY_OTHERS != 0 && around.mode() & STICKY == 0
    {
        return Err(io::Error::other("other users can replace what is in it"));
    }
    let folder = shared.join(format!("troika-cache-{}", user()));
    match DirBuilder::new().mode(PRIVATE_FOLDER).create(&folder) {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return Err(cause),
        _ => {}
    }
    let found = folder.symlink_metadata()?;
    check_owner(&found)?;
    if !found.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    create_private(&folder).map(|()| folder)
}

/// Removes whatever another user could have written at `path` or below it, and keeps them from
/// writing there again.
pub fn remove_foreign(path: &Path) -> io::Result<()> {
    let outcome = path.symlink_metadata().and_then(|found| {
        let is_open = !found.is_symlink() && found.mode() & WRITABLE_BY_OTHERS != 0;
        match (found.is_dir(), is_trusted(&found)) {
            (true, true) => {
                forbid_writing(path, &found)?;
                (path.read_dir()?).try_for_each(|entry| remove_foreign(&entry?.path()))
            }
            (true, false) => fs::remove_dir_all(path),
            (false, true) if !is_open => Ok(()),
            (false, _) => fs::remove_file(path),
        }
    });
    match outcome {
        // It may also have been another process's draft.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        _ => outcome,
    }
}

/// Opens a private file to read and write, and creates it if need be.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true);
    options.mode(PRIVATE_FILE).open(path)
}

/// A file with its contents, unless another user could have put them there.
pub fn read_own(path: &Path) -> io::Result<(File, Vec<u8>)> {
    // Opening a named pipe would otherwise wait for a writer.
    let mut file = (File::options().read(true).custom_flags(libc::O_NONBLOCK)).open(path)?;
    let found = file.metadata()?;
    check_owner(&found)?;
    if !found.is_file() || found.mode() & WRITABLE_BY_OTHERS != 0 {
        return Err(io::Error::other("it is not a private file"));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok((file, bytes))
}
