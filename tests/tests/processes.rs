//! Troika among a process's forks, signals and exits.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use troika_tests::programs::{ENDURANCE, LIFETIME};
use troika_tests::python::{interpreter, script};
use troika_tests::{Nvcc, Output, Setup, Target, run, skip, test_on, troika};

test_on!(merging:
    a_process_goes_on_after_a_fork_its_own_signals_and_unloading,
    a_process_ends_though_a_kernel_never_would,
    the_long_runs_check_their_results,
);

/// The exit status or the signal is the same in both modes.
fn expect_ending(target: Target, how: &str, ending: (Option<i32>, Option<i32>)) {
    let Some(build) = LIFETIME.build(Nvcc::V13) else {
        return;
    };
    for setup in Setup::both_modes(target) {
        let output = setup.run(&build, &[how]).output;
        assert_eq!(
            (output.status.code(), output.status.signal()),
            ending,
            "{output}"
        );
    }
}

fn a_process_goes_on_after_a_fork_its_own_signals_and_unloading(target: Target) {
    for how in ["fork", "handle", "unload"] {
        expect_ending(target, how, (Some(0), None));
    }
}

fn a_process_ends_though_a_kernel_never_would(target: Target) {
    expect_ending(target, "exit", (Some(7), None));
    expect_ending(target, "exit_aside", (Some(7), None));
    expect_ending(target, "interrupt", (None, Some(2)));
}

fn the_long_runs_check_their_results(target: Target) {
    if let Some(build) = ENDURANCE.build(Nvcc::V13) {
        let outcome = Setup::merged(target).run(&build, &["1000", "100"]);
        assert_eq!(outcome.report().kernel("shift").split_launches, 1100);
        outcome.output.expect_exit(0);
    }
}

const HOSTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/hosted");
const LIBRARY: &str = "libkernels.so";

/// Runs a host of `kernels.c` on the CPU, in a folder with that library. It must run three pairs of
/// kernels, of which the first faults, and catch what is named. Gives the report too.
fn run_hosted(folder: &Path, host: &[&str], caught: [&str; 2]) -> (Output, Value) {
    let mut command = troika(&["run", "--devices", "cpu", "--report", "report.json", "--"]);
    let output = run(command.args(host).current_dir(folder));

    let found = |label| Vec::from_iter(output.labelled(label));
    assert_eq!(found("kernels"), ["-700 256"; 3], "{output}");
    assert_eq!(found("caught"), caught, "{output}");
    let report = fs::read(folder.join("report.json")).unwrap();
    (output, serde_json::from_slice(&report).unwrap())
}

#[track_caller]
fn expect_whole_report(report: &Value, signal: Option<i32>) {
    let found = [
        &report["complete"],
        &report["kernels"][0]["launches"],
        &report["signal"],
    ];
    assert_eq!(found, [&json!(true), &json!(6), &json!(signal)]);
}

/// A folder, and the path of the library in it.
fn build_kernels() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join(LIBRARY).to_str().unwrap().to_owned();
    let source = format!("{HOSTED}/kernels.c");
    let flags = [
        "-std=gnu11",
        "-shared",
        "-fPIC",
        &source,
        "-ldl",
        "-o",
        &library,
    ];
    run(Command::new("cc").args(flags)).expect_exit(0);
    (folder, library)
}

#[test]
fn pythons_handlers_keep_working() {
    const SIGSEGV: i32 = 11;
    let Some(python) = interpreter(Target::Cpu(1)) else {
        return;
    };
    let (folder, library) = build_kernels();
    let script = fs::canonicalize(script("signals.py")).unwrap();
    let [python, script] = [&python.executable, &script].map(|it| it.to_str().unwrap());
    for when in ["before", "after"] {
        let host = [python, script, &library, when];

        let (output, report) = run_hosted(folder.path(), &host, ["SIGTERM", "KeyboardInterrupt"]);

        // faulthandler tells of the program's own fault, and of no kernel's.
        let told = output
            .stderr
            .matches("Fatal Python error: Segmentation fault");
        assert!(
            told.count() == 1 && output.stderr.contains("in string_at"),
            "{output}"
        );
        assert_eq!(output.status.signal(), Some(SIGSEGV), "{output}");
        // Troika ends the report only for a signal that had no handler when it started.
        if when == "after" {
            expect_whole_report(&report, Some(SIGSEGV));
        }
    }
}

#[test]
fn a_jvms_handlers_keep_working() {
    let modules = Command::new("java").arg("--list-modules").output();
    if !modules.is_ok_and(|it| String::from_utf8_lossy(&it.stdout).contains("jdk.compiler")) {
        return skip("there is no JDK on PATH");
    }
    let (folder, library) = build_kernels();
    let source = format!("{HOSTED}/Hosted.java");
    // Only the program's methods are compiled, each as soon as it is hot, and none into another.
    let options = [
        "-Xbatch",
        "-XX:CompileCommand=compileonly,Hosted::*",
        "-XX:-Inline",
    ];
    let host = [&["java"], &options[..], &[&source, &library]].concat();

    let (output, report) = run_hosted(folder.path(), &host, ["null", "overflow"]);

    // The JVM exits by itself after its hooks, with the status that a shell gives SIGTERM.
    output.expect_exit(128 + 15);
    expect_whole_report(&report, None);
}
