//! The files that the command carries and writes out: its cuBLAS and its hooks for Python.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use troika_tests::run;

use crate::sandbox::Sandbox;

/// Prints where a program's cuBLAS and hooks are, once both have loaded.
const PROGRAM: &str =
    "grep -om1 '/.*libtroika-blas.so' /proc/self/maps && ls \"${PYTHONPATH%%:*}/sitecustomize.py\"";

fn troika(sandbox: &Sandbox, command: &str) -> Command {
    let mut troika = sandbox.troika(&[command, "--devices", "cpu"]);
    troika.env("TMPDIR", sandbox.path(""));
    troika
}

fn files_in_use(sandbox: &Sandbox) -> [PathBuf; 2] {
    let output = run(troika(sandbox, "run").args(["--", "sh", "-c", PROGRAM])).expect_exit(0);
    match sandbox.path("troika").is_dir() {
        true => assert_eq!(output.stderr, ""),
        false => output.expect_message(&["other machines", "XDG_CACHE_HOME"]),
    }
    let files = Vec::from_iter(output.stdout.lines().map(PathBuf::from));
    files.try_into().unwrap()
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}

#[test]
fn a_cache_that_cannot_be_written_loses_neither_cublas_nor_the_hooks() {
    let sandbox = Sandbox::new();
    // Unlike a read-only folder, this stops root too.
    fs::write(sandbox.path("troika"), "not a folder").unwrap();
    let user = sandbox.path("").metadata().unwrap().uid();
    let stand_in = (sandbox.path("").canonicalize().unwrap()).join(format!("troika-cache-{user}"));

    let files = files_in_use(&sandbox);

    assert!(
        files.iter().all(|it| it.starts_with(&stand_in)),
        "{files:?}"
    );
    assert_eq!(stand_in.metadata().unwrap().mode() & 0o777, 0o700);
    let output = run(&mut troika(&sandbox, "env")).expect_exit(0);
    output.expect_message(&["Do not store these", "XDG_CACHE_HOME"]);
}

#[test]
fn what_another_user_could_have_written_is_replaced_or_removed() {
    let sandbox = Sandbox::new();
    let files = files_in_use(&sandbox);
    let [library, hook] = &files;
    let (folder, name) = (
        library.parent().unwrap(),
        library.with_file_name("libcublas.so.13"),
    );
    let extra = library.with_file_name("libextra.so");
    fs::write(&extra, "").unwrap();
    fs::remove_file(&name).unwrap();
    symlink(&extra, &name).unwrap();
    for path in [folder, library, &extra] {
        set_mode(path, 0o777);
    }
    // Only root can give a file away.
    let _ = lchown(hook, Some(12345), None);

    assert_eq!(files_in_use(&sandbox), files);

    let [folder, library, hook] = [folder, library, hook].map(|it| it.metadata().unwrap());
    assert_eq!(
        [folder.mode() & 0o777, library.mode() & 0o777],
        [0o755, 0o644]
    );
    assert_eq!((hook.uid(), extra.exists()), (folder.uid(), false));
    assert_eq!(name.read_link().unwrap(), Path::new("libtroika-blas.so"));
}
