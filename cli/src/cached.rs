//! Files that are built into the command, and that a program has to find on disk.

use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::{StatVfsMountFlags, statvfs};
use tempfile::NamedTempFile;
use troika_compiler::{
    cache_folder, create_guarded, create_stand_in, remove_foreign, temporary_folders,
};
use troika_core::notice;

/// The first stand-in for the cache that this process has used.
static STAND_IN: OnceLock<PathBuf> = OnceLock::new();

/// A folder in the cache's `kind`, whose name follows from `key`, once `fill` has completed it. If
/// the cache cannot take it, it is in a temporary folder.
pub fn folder(
    kind: &str,
    key: impl Hash,
    fill: impl Fn(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let name = format!("{:016x}", hasher.finish());
    in_first_place(cache_folder(), &temporary_folders(), |cache| {
        let folder = cache.join(kind).join(&name);
        create_guarded(&cache.join(kind))?;
        remove_foreign(&folder)?;
        create_readable(&folder)?;
        fill(&folder).map(|()| folder)
    })
}

/// The error names each place, with its cause.
fn in_first_place<T>(
    cache: Option<PathBuf>,
    shared: &[PathBuf],
    put: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let mut causes = match cache.map(|cache| (put(&cache), cache)) {
        Some((Err(cause), cache)) => vec![format!("{}: {cause}", cache.display())],
        Some((done, _)) => return done,
        None => vec!["HOME is not set".into()],
    };
    for place in shared {
        let attempt = || {
            if statvfs(place)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
                return Err(io::Error::other("it is mounted noexec"));
            }
            let stand_in = create_stand_in(place)?;
            put(&stand_in).inspect(|_| drop(STAND_IN.set(stand_in)))
        };
        match attempt() {
            Err(cause) => causes.push(format!("{}: {cause}", place.display())),
            done => return done,
        }
    }
    Err(io::Error::other(causes.join("; ")))
}

/// Other machines lack a temporary folder, and once it is cleared any user can take its name.
pub fn warn_of_stand_in(consequence: &str) {
    if let Some(folder) = STAND_IN.get() {
        notice(&format!(
            "the cache cannot be written, so some of Troika's files are in {}, which may not last. {consequence}\n\
             Set XDG_CACHE_HOME to a folder of your own that has room.",
            folder.display()
        ));
    }
}

/// A folder that holds these files, and whose name follows from them.
pub fn install<T: AsRef<[u8]> + Hash>(kind: &str, files: &[(&str, T)]) -> io::Result<PathBuf> {
    folder(kind, files, |folder| {
        (files.iter()).try_for_each(|(name, contents)| write(&folder.join(name), contents.as_ref()))
    })
}

/// Replaces a file that differs in one step, since another rank of the same job may be reading it.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|found| found == contents) {
        return Ok(());
    }
    Ok(draft(path, contents)?.persist(path).map(drop)?)
}

/// For a file that is too large to compare at every start, and whose path follows from its contents.
pub fn write_once(path: &Path, contents: &[u8]) -> io::Result<()> {
    let is_whole = || fs::metadata(path).is_ok_and(|it| it.len() == contents.len() as u64);
    if is_whole() {
        return Ok(());
    }
    let draft = draft(path, contents)?;
    // A crash must not leave the right length with the wrong bytes.
    draft.as_file().sync_all()?;
    // Another rank may have won, and mapped its copy. Over NFS, replacing that would kill it.
    match draft.persist_noclobber(path) {
        Err(taken) if !is_whole() => Ok(taken.file.persist(path).map(drop)?),
        _ => Ok(()),
    }
}

/// Makes sure of a symbolic link, likewise in one step.
pub fn link(target: &Path, name: &Path) -> io::Result<()> {
    if name.read_link().is_ok_and(|found| found == target) {
        return Ok(());
    }
    let folder = name.parent().ok_or(ErrorKind::NotFound)?;
    let draft = tempfile::Builder::new().make_in(folder, |path| symlink(target, path))?;
    Ok(draft.persist(name)?)
}

/// A container may mount the folder, and run as another user. The folder above it is private.
fn create_readable(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder)
}

fn draft(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().ok_or(ErrorKind::NotFound)?;
    create_readable(folder)?;
    let draft = NamedTempFile::new_in(folder)?;
    fs::write(&draft, contents)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
    Ok(draft)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::chown;

    use super::*;

    #[test]
    fn a_place_that_is_full_or_unsafe_is_passed_over() {
        let root = tempfile::tempdir().unwrap();
        let places = ["full", "open", "linked", "taken", "sound"].map(|it| root.path().join(it));
        let [full, open, linked, taken, sound] = places.clone().map(|place| {
            create_readable(&place).unwrap();
            create_stand_in(&place).unwrap()
        });
        let set_mode = |path, mode| fs::set_permissions(path, Permissions::from_mode(mode));
        set_mode(open.parent().unwrap(), 0o777).unwrap();
        set_mode(sound.parent().unwrap(), 0o1777).unwrap();
        fs::remove_dir(&linked).unwrap();
        symlink(&sound, &linked).unwrap();
        // Only root can give a folder away.
        let is_taken = chown(&taken, Some(12345), None).is_ok();
        let put = |place: &Path| match place == full || place == taken && !is_taken {
            true => Err(ErrorKind::StorageFull.into()),
            false => Ok(place.to_owned()),
        };

        assert_eq!(
            in_first_place(Some(full.clone()), &places, put).unwrap(),
            sound
        );

        let causes = in_first_place(None, &places[..3], put)
            .unwrap_err()
            .to_string();
        for words in [
            "HOME",
            "full: no storage",
            "open: other users",
            "linked: not a dir",
        ] {
            assert!(causes.contains(words), "{causes}");
        }
    }
}
