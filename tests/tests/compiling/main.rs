//! `troika compile`, and the cache that it fills: when clang starts, and what a bad cache costs.

mod carried;
mod doctor;
mod every_kernel;
mod files;
mod radeon;
mod sandbox;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use troika_tests::programs::{COMPILING, GEMM, GEMM_WITHOUT_PTX, RELOCATABLE};
use troika_tests::{Nvcc, run};

use sandbox::{Sandbox, expect_counts};

#[test]
fn after_compile_a_run_with_the_same_options_starts_no_clang() {
    let Some(build) = COMPILING.build(Nvcc::V13) else {
        return;
    };
    for options in [
        &["--devices", "cpu"][..],
        &["--devices", "cpu/2"],
        &["--devices", "cpu/2", "--merge=always", "--link=staged"],
        &["--devices", "cpu/2", "--merge=always", "--verify"],
    ] {
        let sandbox = Sandbox::new();
        let with_options = |command| sandbox.troika(&[&[command], options].concat());

        let output = run(with_options("compile").arg(&build.executable)).expect_exit(0);
        assert!(
            sandbox.compiles() >= 2 && output.stderr.is_empty(),
            "{output}"
        );
        let report = sandbox.path("report.json");
        let mut command = with_options("run");
        command.arg("--report").arg(&report).arg("--");
        let output = run(command.arg(&build.executable)).expect_exit(0);

        assert_eq!(sandbox.compiles(), 0, "{output}");
        let report = troika_tests::Report::parse(&fs::read_to_string(report).unwrap());
        let is_split = report.kernels.iter().all(|it| it.split_launches > 0);
        assert_eq!(is_split, options.contains(&"--merge=always"), "{output}");
    }
}

#[test]
fn a_program_linked_from_objects_is_compiled_as_it_will_run() {
    let (Some(build), sandbox) = (RELOCATABLE.build(Nvcc::V13), Sandbox::new()) else {
        return;
    };
    run(sandbox.troika(&["compile"]).arg(&build.executable)).expect_exit(0);
    assert!(sandbox.compiles() > 0);

    let mut command = sandbox.troika(&["run", "--devices", "cpu/2", "--"]);
    run(command.arg(&build.executable)).expect_exit(0);

    assert_eq!(sandbox.compiles(), 0);
}

#[test]
fn asking_about_a_kernel_starts_no_clang() {
    let (Some(build), sandbox) = (COMPILING.build(Nvcc::V13), Sandbox::new()) else {
        return;
    };
    for mode in ["--link=auto", "--merge"] {
        let mut command = sandbox.troika(&["run", "--devices", "cpu/2", mode, "--"]);
        run(command.arg(&build.executable).arg("only-ask")).expect_exit(0);
    }
    assert_eq!(sandbox.compiles(), 0);
}

#[test]
fn each_failure_is_listed_and_the_rest_are_compiled() {
    let sandbox = Sandbox::new();
    let bad = ".entry strange() { frobnicate; }\n.entry broken() { mov.u32 %nothing, ; }";
    sandbox.wrap_clang("for it; do case $it in *.ll) grep -q 7654321 \"$it\" && echo 'out of cheese' >&2 && exit 1;; esac; done");
    let file = sandbox.module(&[7_654_321, 1, 2], bad);

    let output = run(&mut sandbox.compile_one_device(&file)).expect_exit(1);

    expect_counts(&output, [2, 0, 3]);
    output.expect_message(&["`strange` uses `frobnicate`", "`broken` cannot be read"]);
    output.expect_message(&["could not compile `k7654321`", "out of cheese"]);
    let only_good = run(sandbox.compile_one_device(&file).args(["--kernel", "k2"]));
    expect_counts(&only_good.expect_exit(0), [0, 1, 0]);
}

#[test]
fn what_cannot_be_compiled_at_all_is_refused() {
    let sandbox = Sandbox::new();
    let file = sandbox.module(&[1], "");
    for (arguments, words) in [
        (["--target", "tpu"], ["tpu", "--target cpu"]),
        (["--kernel", "absent"], ["absent", "no kernel"]),
    ] {
        let output = run(sandbox.compile_one_device(&file).args(arguments));
        output.expect_exit(2).expect_message(&words);
    }
    for (file, words) in [("clang", "is not a program"), ("absent", "cannot read")] {
        let output = run(&mut sandbox.compile_one_device(&sandbox.path(file)));
        output.expect_exit(2).expect_message(&[words]);
    }
    if let Some(build) = GEMM_WITHOUT_PTX.build(Nvcc::V13) {
        let output = run(&mut sandbox.compile_one_device(&build.executable));
        output.expect_exit(1).expect_message(&["sm_90 but no PTX"]);
    }
    assert_eq!(sandbox.compiles(), 0);
}

#[test]
fn an_entry_that_is_not_as_it_was_written_costs_a_compile() {
    let sandbox = Sandbox::new();
    sandbox.compile(&[2]).expect_exit(0);
    let other = fs::read(&sandbox.entries()[0]).unwrap();
    fs::remove_dir_all(sandbox.path("troika")).unwrap();
    sandbox.compile(&[1]).expect_exit(0);
    let entry = &sandbox.entries()[0];
    let sound = fs::read(entry).unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(entry), mode(entry.parent().unwrap())), (0o600, 0o700));
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;

    for contents in [&[][..], &sound[..sound.len() / 2], &flipped, &other] {
        fs::write(entry, contents).unwrap();
        expect_counts(&sandbox.compile(&[1]), [1, 0, 0]);
    }
    fs::set_permissions(entry, PermissionsExt::from_mode(0o666)).unwrap();
    expect_counts(&sandbox.compile(&[1]), [1, 0, 0]);

    expect_counts(&sandbox.compile(&[1]), [0, 1, 0]);
}

#[test]
fn a_large_kernel_is_found_by_a_note_which_may_outlive_its_code() {
    let (Some(build), sandbox) = (GEMM.build(Nvcc::V13), Sandbox::new()) else {
        return;
    };
    let compiles = || {
        let mut command = sandbox.troika(&["run", "--devices", "cpu", "--"]);
        run(command.arg(&build.executable).arg("32")).expect_exit(0);
        sandbox.compiles()
    };
    let is_code = |entry: &PathBuf| fs::read(entry).unwrap().starts_with(b"\x7fELF");
    let cold = compiles();
    let (code, notes): (Vec<_>, Vec<_>) = sandbox.entries().into_iter().partition(is_code);
    // Lowering would write the note again, as a new file.
    let note = || notes[0].metadata().unwrap().ino();
    let first = note();

    assert_eq!((compiles(), note()), (0, first));
    code.iter().for_each(|it| fs::remove_file(it).unwrap());
    assert_eq!(compiles(), cold);
    assert_ne!(note(), first);
}

#[test]
fn a_clang_that_has_lost_an_option_still_compiles() {
    let sandbox = Sandbox::new();
    sandbox.wrap_clang("case \"$*\" in *-mllvm*) set -- \"$@\" -mllvm -long-gone;; esac");

    sandbox.compile(&[1]).expect_exit(0);

    assert_eq!(sandbox.compiles(), 2);
}

#[test]
fn the_least_recently_used_kernel_is_evicted() {
    let sandbox = Sandbox::new();
    sandbox.compile(&[1]).expect_exit(0);
    let limit = sandbox.bytes_on_disk() * 7 / 2;
    let compile = |numbers: &[u32]| {
        let mut command = sandbox.compile_one_device(&sandbox.module(numbers, ""));
        let output = run(command.env("TROIKA_CACHE_SIZE", format!("{limit}B")));
        assert!(sandbox.bytes_on_disk() <= limit);
        output
    };
    for number in [2, 3, 1, 4] {
        compile(&[number]).expect_exit(0);
    }

    expect_counts(&compile(&[1, 4]), [0, 2, 0]);
    expect_counts(&compile(&[2]), [1, 0, 0]);
    let too_many = compile(&[5, 6, 7, 8]).expect_exit(1);
    too_many.expect_message(&["too small", "TROIKA_CACHE_SIZE"]);
}

#[test]
fn processes_that_evict_each_others_kernels_all_get_right_answers() {
    let (Some(build), sandbox) = (COMPILING.build(Nvcc::V13), Sandbox::new()) else {
        return;
    };
    sandbox.compile(&[1]).expect_exit(0);
    let limit = 2 * sandbox.bytes_on_disk();
    let program = || {
        let mut command = sandbox.troika(&["run", "--devices", "cpu/2", "--"]);
        command.env("TROIKA_CACHE_SIZE", format!("{limit}B"));
        run(command.arg(&build.executable)).expect_exit(0)
    };

    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(program))));

    assert!(sandbox.bytes_on_disk() <= limit);
    let drafts = sandbox.path("troika/kernels.new").read_dir().unwrap();
    assert_eq!(drafts.count(), 0);
}

#[test]
fn a_cache_that_takes_nothing_fails_compile_but_not_a_run() {
    let (Some(build), sandbox) = (COMPILING.build(Nvcc::V13), Sandbox::new()) else {
        return;
    };
    // Unlike a read-only folder, this stops root too.
    fs::create_dir(sandbox.path("troika")).unwrap();
    for folder in ["kernels", "kernels.new"] {
        symlink("nowhere", sandbox.path("troika").join(folder)).unwrap();
    }

    let output = sandbox.compile(&[1]).expect_exit(1);
    output.expect_message(&["cannot be kept", "XDG_CACHE_HOME"]);
    let mut command = sandbox.troika(&["run", "--devices", "cpu", "--"]);
    run(command.arg(&build.executable)).expect_exit(0);
}

#[test]
fn a_run_does_without_a_full_disk_and_says_what_it_waits_for() {
    let (Some(build), sandbox) = (COMPILING.build(Nvcc::V13), Sandbox::new()) else {
        return;
    };
    // The first compile lasts until it has been reported.
    let log = sandbox.path("stderr");
    sandbox.wrap_clang(&format!(
        "until grep -q compiling {log:?}; do sleep 0.1; done
        case \"$*\" in *kernels.new*) echo 'No space left on device' >&2; exit 1;; esac"
    ));
    let mut command = sandbox.troika(&["run", "--devices", "cpu", "--"]);
    command.args(["sh", "-c", "exec \"$0\" 2>\"$1\""]);

    run(command.arg(&build.executable).arg(&log)).expect_exit(0);

    let said = fs::read_to_string(log).unwrap();
    assert!(
        said.contains("compiling `fill") && said.contains("troika compile"),
        "{said}"
    );
}
