//! Where Troika's own files are.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Once;

pub use troika_compiler::{cache_folder, create_private};
use troika_core::Settings;

pub const COMMAND: &str = "troika";

/// What to say when [`child`] finds no command.
pub(crate) const NO_COMMAND: &str =
    "the `troika` command is neither beside the library nor on PATH";

/// Names the folder in which `troika doctor` collects what a program's processes did.
pub const DOCTORS_FOLDER: &str = "TROIKA_DOCTOR_FOLDER";
/// The file there that shows that a process called `cuInit`.
pub const INITIALIZED: &str = "initialized";

/// Tells `troika doctor`, if it runs this program, that `cuInit` was called.
pub fn tell_doctor() {
    static TOLD: Once = Once::new();
    TOLD.call_once(|| {
        if let Some(folder) = std::env::var_os(DOCTORS_FOLDER) {
            // The program must go on, though the doctor may have gone.
            let _ = std::fs::write(PathBuf::from(folder).join(INITIALIZED), "");
        }
    });
}

/// A hidden subcommand of `troika`, which will see the devices that `settings` names.
pub(crate) fn child(subcommand: &str, settings: &Settings) -> Option<Command> {
    let own_file = troika_kernel::mapped_file(tell_doctor as fn() as usize);
    let beside = own_file.map(|file| file.with_file_name(COMMAND));
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&search_path).filter(|folder| folder.is_absolute());
    let mut paths = (beside.into_iter()).chain(on_path.map(|folder| folder.join(COMMAND)));
    let mut command = Command::new(paths.find(|path| path.is_file())?);
    command.arg(subcommand).stdin(Stdio::null());
    command.envs(settings.to_variables());
    match &settings.visible {
        Some(list) => command.env(Settings::VISIBLE, list),
        None => command.env_remove(Settings::VISIBLE),
    };
    Some(command)
}
