//! The commands that `scripts/install-each-way.sh` has installed.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use troika_tests::programs::{DEVICES, GEMM};
use troika_tests::{Nvcc, run, skip};

use crate::home::{Home, MERGED, SMALL, expect_words};

fn installed(way: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("TROIKA_TEST_INSTALLS");
    if folder.is_none() {
        skip("TROIKA_TEST_INSTALLS is not set");
    }
    Some(Path::new(&folder?).join(way))
}

fn run_merged(home: &Home, mut troika: Command, report: &str) {
    if let Some(gemm) = GEMM.build(Nvcc::V13) {
        troika.arg("run").args(MERGED).args([report, "--"]);
        let output = run(troika.arg(gemm.executable).args(SMALL)).expect_exit(0);
        home.expect_split(report, &output);
    }
}

/// Runs the main job, and returns the folder of the libraries that it used.
fn does_the_main_job(home: &Home, troika: &Path) -> PathBuf {
    run_merged(home, home.command(troika), "report.json");
    let on_cores = || {
        let mut command = home.command(troika);
        command.args(["run", "--devices", "cpu/2", "--"]);
        command
    };
    // NVML has to find the command, as a probe does.
    if let Some(devices) = DEVICES.build(Nvcc::V13) {
        let case = "nvml_agrees_with_the_driver";
        let output = run(on_cores().arg(devices.executable).arg(case)).expect_exit(0);
        assert_eq!(output.labelled("nvml").next(), Some("2"), "{output}");
    }
    // With no complaint from the loader, the preloaded libraries were loaded too.
    let output = run(on_cores().args(["printenv", "LD_LIBRARY_PATH", "LD_PRELOAD"])).expect_exit(0);
    expect_words(&output, &["libtroika_preload.so"]);
    assert_eq!(output.stderr, "");
    output.stdout.split(':').next().unwrap().into()
}

/// That of zstd's C code stands for them all.
fn expect_licenses(folder: &Path) {
    let mut crates = folder.read_dir().unwrap().flatten();
    let zstd = crates.find(|it| it.file_name().to_string_lossy().starts_with("zstd-sys"));
    let text = fs::read_to_string(zstd.unwrap().path().join("zstd/LICENSE")).unwrap();
    assert!(text.contains("Redistribution"), "{text}");
}

#[test]
fn cargo_installs_a_command_that_needs_no_other_file() {
    let (Some(root), home) = (installed("cargo"), Home::new()) else {
        return;
    };
    let libraries = does_the_main_job(&home, &root.join("bin/troika"));
    assert!(libraries.starts_with(home.path(".cache")), "{libraries:?}");
}

#[test]
fn the_tarball_works_wherever_it_is_moved() {
    let (Some(root), home) = (installed("tarball"), Home::new()) else {
        return;
    };
    let moved = home.path("my tools");
    run(Command::new("cp").arg("-a").arg(root).arg(&moved)).expect_exit(0);

    let libraries = does_the_main_job(&home, &moved.join("bin/troika"));

    assert_eq!(libraries, moved.canonicalize().unwrap().join("lib/troika"));
    for (file, word) in [
        ("man/man1/troika.1", "TROIKA RUN"),
        ("bash-completion/completions/troika", "--merge"),
        ("zsh/site-functions/_troika", "--merge"),
        ("fish/vendor_completions.d/troika.fish", "-l merge"),
        ("doc/troika/LICENSE-MIT", "Permission"),
        ("doc/troika/LICENSE-APACHE", "Apache"),
    ] {
        let text = fs::read_to_string(moved.join("share").join(file)).unwrap();
        assert!(text.contains(word), "no `{word}` in {file}");
    }
    expect_licenses(&moved.join("share/doc/troika/licenses"));
}

#[test]
fn the_wheel_gives_a_command_and_a_module() {
    let (Some(venv), home) = (installed("wheel"), Home::new()) else {
        return;
    };
    does_the_main_job(&home, &venv.join("bin/troika"));
    let mut python = home.command(venv.join("bin/python"));
    python.args(["-m", "troika"]);
    run_merged(&home, python, "module.json");

    let mut python = home.command(venv.join("bin/python"));
    python.args(["-c", "import troika; print(*troika.__path__, end='')"]);
    expect_licenses(&Path::new(&run(&mut python).expect_exit(0).stdout).join("licenses"));
}

#[test]
fn many_ranks_unpack_at_once_and_only_damage_unpacks_again() {
    let (Some(root), home) = (installed("cargo"), Home::new()) else {
        return;
    };
    let rank = |number| {
        let troika = home.command(root.join("bin/troika"));
        run_merged(&home, troika, &format!("{number}.json"));
    };
    std::thread::scope(|scope| (0..8).for_each(|number| drop(scope.spawn(move || rank(number)))));

    let folders = Vec::from_iter(home.path(".cache/troika/lib").read_dir().unwrap().flatten());
    assert_eq!(folders.len(), 1);
    let files = Vec::from_iter(folders[0].path().read_dir().unwrap().flatten());
    assert_eq!(files.len(), 6, "{files:?}");
    let driver = folders[0].path().join("libcuda.so");
    let first = File::options().write(true).open(&driver).unwrap();
    rank(8);
    assert_eq!(
        driver.metadata().unwrap().ino(),
        first.metadata().unwrap().ino()
    );

    first.set_len(4096).unwrap();
    rank(9);
}

#[test]
fn libraries_that_the_cache_cannot_hold_go_to_a_temporary_folder() {
    let (Some(root), home) = (installed("cargo"), Home::new()) else {
        return;
    };
    fs::write(home.path(".cache"), "not a folder").unwrap();
    let mut troika = home.command(root.join("bin/troika"));
    troika.env("TMPDIR", home.path(""));

    run_merged(&home, troika, "report.json");

    let mut entries = home.path("").read_dir().unwrap().flatten();
    assert!(entries.any(|it| it.path().join("lib").is_dir()));
}
