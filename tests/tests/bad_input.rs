//! Bad input gets a message that names the cause and the way out, and an error code: never a crash,
//! and never success.

use std::path::Path;
use std::process::Command;

use troika_tests::programs::{GEMM, GEMM_WITHOUT_PTX, LIBRARY_WITHOUT_PTX, REFUSALS};
use troika_tests::{Build, Nvcc, Output, Setup, Target, run, skip, test_on, troika};

test_on!(cpu:
    a_module_without_ptx_is_explained,
    an_unknown_instruction_is_named_with_its_line,
    an_unimplemented_call_names_itself_once,
    bad_handles_and_images_are_refused,
);

/// Asserts that an example stopped at a CUDA error, and that Troika's message has `words`.
#[track_caller]
fn expect_cuda_error(output: Output, words: &[&str]) {
    let output = output.expect_exit(1);
    assert!(
        output.stderr.contains("cudaError") && !output.stdout.contains("check:"),
        "{output}"
    );
    output.expect_message(words);
}

/// Runs `example` on the CPU, with `variables` set after the command has checked its options.
fn with_variables(example: &Build, variables: &[&str]) -> Command {
    let mut command = troika(&["run", "--devices", "cpu/2", "--", "env"]);
    command.args(variables).arg(&example.executable).arg("32");
    command
}

#[test]
fn the_command_refuses_a_bad_spec() {
    for spec in ["tpu", "cpu/0", "cpu/two", "cpu:x", "cpu/2/2"] {
        for arguments in [
            &["run", "--devices", spec, "--", "echo", "ran"][..],
            &["devices", "--devices", spec],
            &["env", "--devices", spec],
        ] {
            let output = run(&mut troika(arguments)).expect_exit(2);
            assert!(
                output.stdout.is_empty() && output.stderr.contains(spec),
                "{output}"
            );
        }
    }
}

#[test]
fn the_library_refuses_bad_options() {
    let Some(gemm) = GEMM.build(Nvcc::V13) else {
        return;
    };
    for (variable, words) in [
        ("TROIKA_DEVICES=tpu", ["tpu", "cpu"]),
        ("TROIKA_LINK=pigeon", ["pigeon", "staged"]),
        ("TROIKA_MERGE=sometimes", ["sometimes", "always"]),
    ] {
        expect_cuda_error(run(&mut with_variables(&gemm, &[variable])), &words);
    }
}

/// A program that asks for a Radeon gets `words` and "no device". One that does not still runs.
fn expect_no_radeon(variables: &[&str], words: &[&str]) {
    let Some(gemm) = GEMM.build(Nvcc::V13) else {
        return;
    };
    for devices in ["hip", "hip:0/2", "cpu,hip"] {
        let devices = format!("TROIKA_DEVICES={devices}");
        let output = run(&mut with_variables(
            &gemm,
            &[variables, &[&devices]].concat(),
        ));
        assert!(output.stderr.contains("cudaErrorNoDevice"), "{output}");
        expect_cuda_error(output, words);
    }
    for devices in ["TROIKA_DEVICES=cpu/2", "TROIKA_DEVICES="] {
        let output = run(&mut with_variables(
            &gemm,
            &[variables, &[devices]].concat(),
        ))
        .expect_exit(0);
        assert!(!output.stderr.contains("troika:"), "{output}");
    }
}

#[test]
fn a_missing_or_wrong_hip_is_explained() {
    let words = ["TROIKA_HIP_LIBRARY", "/absent/hip.so", "cpu/2"];
    expect_no_radeon(&["TROIKA_HIP_LIBRARY=/absent/hip.so"], &words);

    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("lib")).unwrap();
    std::fs::write(folder.path().join("lib/libamdhip64.so.7"), "damaged").unwrap();
    let rocm = format!("ROCM_PATH={}", folder.path().display());
    expect_no_radeon(
        &["TROIKA_HIP_LIBRARY=", &rocm],
        &["libamdhip64.so.7", "does not load"],
    );

    let empty = folder.path().join("empty.so");
    let mut cc = Command::new("cc");
    run(cc
        .args(["-shared", "-x", "c", "/dev/null", "-o"])
        .arg(&empty))
    .expect_exit(0);
    let other = format!("TROIKA_HIP_LIBRARY={}", empty.display());
    expect_no_radeon(&[&other], &["lacks hipInit", "ROCm 6"]);
}

#[test]
fn the_real_hip_with_no_gpu_is_explained() {
    let Ok(rocm) = std::env::var("TROIKA_TEST_ROCM") else {
        return skip("TROIKA_TEST_ROCM is not set");
    };
    // conda's HIP needs its own C++ library, and the program would load the system's first.
    let own = format!("{rocm}/lib/libstdc++.so.6");
    let preload = format!(
        "LD_PRELOAD={}",
        if Path::new(&own).exists() { &own } else { "" }
    );
    let variables = [
        &*format!("ROCM_PATH={rocm}"),
        &preload,
        "HIP_VISIBLE_DEVICES=-1",
    ];
    expect_no_radeon(&variables, &["HIP finds no Radeon", "cpu/2"]);
}

#[test]
fn a_missing_clang_is_explained() {
    let Some(gemm) = GEMM.build(Nvcc::V13) else {
        return;
    };
    let empty = tempfile::tempdir().unwrap();
    let path = empty.path().display();
    let cache = format!("XDG_CACHE_HOME={path}");

    let nowhere = ["-u", "TROIKA_CLANG", &cache, &format!("PATH={path}")];
    expect_cuda_error(run(&mut with_variables(&gemm, &nowhere)), &["clang", "19"]);

    let absent = format!("{path}/clang");
    let misplaced = [&*cache, &format!("TROIKA_CLANG={absent}")];
    expect_cuda_error(
        run(&mut with_variables(&gemm, &misplaced)),
        &[&absent, "TROIKA_CLANG"],
    );
}

fn a_module_without_ptx_is_explained(target: Target) {
    let Some(build) = GEMM_WITHOUT_PTX.build(Nvcc::V13) else {
        return;
    };
    for setup in Setup::both_modes(target) {
        expect_cuda_error(
            setup.run(&build, &["32"]).output,
            &["no PTX", "sm_90", "nvcc"],
        );
    }
}

#[test]
fn a_library_without_ptx_is_named_once_with_its_python_package() {
    let Some(build) = LIBRARY_WITHOUT_PTX.build(Nvcc::V13) else {
        return;
    };
    let Ok(python) = std::env::var("TROIKA_TEST_PYTHON") else {
        return skip("TROIKA_TEST_PYTHON is not set");
    };
    let folder = tempfile::tempdir().unwrap();
    for (place, words) in [
        ("lib", "rebuild it with PTX"),
        ("site-packages/closed/lib", "package `closed`"),
    ] {
        let library = folder.path().join(place).join("libclosed.so");
        std::fs::create_dir_all(library.parent().unwrap()).unwrap();
        std::fs::copy(&build.executable, &library).unwrap();
        let script = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).count_refusals())";
        let mut command = troika(&["run", "--devices", "cpu/2", "--", &python, "-c", script]);
        let output = run(command.arg(&library)).expect_exit(2);
        let path = library.to_str().unwrap();
        output.expect_message(&[path, "no PTX", "--devices nvidia", words]);
        assert_eq!(output.stderr.matches("troika:").count(), 1, "{output}");
    }
}

/// The output of `cases` of `programs/refusals.cpp`, which have passed, in each mode.
fn refusals(target: Target, cases: &[&str]) -> Vec<Output> {
    let Some(build) = REFUSALS.build(Nvcc::V13) else {
        return Vec::new();
    };
    Setup::both_modes(target)
        .map(|setup| setup.run_named_cases(&build, cases).outcome.output)
        .collect()
}

fn an_unknown_instruction_is_named_with_its_line(target: Target) {
    for output in refusals(target, &["an_unknown_instruction_spares_the_other_kernel"]) {
        let line = output
            .labelled("line")
            .next()
            .expect("the instruction's line");
        output.expect_message(&["frobnicate", "strange", line]);
    }
}

fn an_unimplemented_call_names_itself_once(target: Target) {
    for output in refusals(target, &["an_unimplemented_call_is_not_supported"]) {
        output.expect_message(&["cuImportExternalMemory"]);
        assert_eq!(
            output.stderr.matches("cuImportExternalMemory").count(),
            1,
            "{output}"
        );
    }
}

fn bad_handles_and_images_are_refused(target: Target) {
    let cases = [
        "dead_and_invented_handles_are_refused",
        "bytes_that_are_no_module_are_refused",
        "the_error_log_names_each_kernel_that_cannot_run",
        "a_file_is_refused_by_its_length",
    ];
    for output in refusals(target, &cases) {
        output.expect_message(&["is empty", "2 GiB", "shorter than its header"]);
        assert!(!output.stderr.contains("panicked"), "{output}");
    }
}
