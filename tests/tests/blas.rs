//! cuBLAS's matrix products: by NVIDIA's library on its GPUs, and by the stand-in elsewhere.

use std::path::Path;
use std::process::Command;

use troika_tests::programs::PRODUCTS;
use troika_tests::{Nvcc, Setup, Target, run, test_on, troika};

test_on!(all: products_are_right);
test_on!(slices: products_are_split, products_are_verified, small_products_move_nothing);

const FUNCTIONS: [&str; 10] = [
    "cublasSgemm",
    "cublasDgemm",
    "cublasCgemm",
    "cublasZgemm",
    "cublasHgemm",
    "cublasGemmEx",
    "cublasSgemmStridedBatched",
    "cublasGemmStridedBatchedEx",
    "cublasSgemmBatched",
    "cublasLtMatmul",
];

fn products_are_right(target: Target) {
    let Some(build) = PRODUCTS.build(Nvcc::V13) else {
        return;
    };
    for setup in Setup::explicit(target).both_links() {
        let output = setup.run_cases(&build).outcome.output;
        if matches!(target, Target::Cpu(_)) {
            output.expect_message(&["cublasSaxpy_v2", "only its matrix products"]);
            output.expect_message(&["cublasSgemm", "leaves its allocation"]);
            output.expect_message(&["cublasSgemm", "no peer access"]);
            output.expect_message(&["attribute 11 of cuBLASLt's operation"]);
        }
    }
}

fn products_are_split(target: Target) {
    let Some(build) = PRODUCTS.build(Nvcc::V13) else {
        return;
    };
    for setup in Setup::merged(target).both_links() {
        let results = setup.run_cases(&build);
        if !results.skipped.is_empty() {
            return;
        }
        let report = results.outcome.report();
        assert!(report.kernels.iter().all(|it| it.explains_every_launch()));
        for name in FUNCTIONS {
            let function = report.kernel(name);
            assert!(function.split_launches > 0, "{function:#?}");
        }
        let reasons = &report.kernel("cublasSgemmEx").unsplit_reasons;
        assert!(
            reasons.keys().all(|it| it.contains("pinned")),
            "{reasons:?}"
        );
    }
}

fn products_are_verified(target: Target) {
    let Some(build) = PRODUCTS.build(Nvcc::V13) else {
        return;
    };
    let setup = Setup {
        options: &["--verify"],
        ..Setup::merged(target)
    };
    let cases = [
        "types_are_mixed",
        "a_bias_and_an_activation_follow_the_product",
    ];
    let results = setup.run_named_cases(&build, &cases);
    if results.skipped.is_empty() {
        for (name, count) in [("cublasGemmEx", 8), ("cublasLtMatmul", 12)] {
            let report = results.outcome.report();
            let it = report.kernel(name);
            let counts = (
                it.split_launches,
                it.verified_launches,
                it.differing_launches,
            );
            assert_eq!(counts, (count, count, 0), "{it:#?}");
        }
    }
}

fn small_products_move_nothing(target: Target) {
    let Some(build) = PRODUCTS.build(Nvcc::V13) else {
        return;
    };
    let case = "a_small_product_leaves_the_copies_of_other_matrices";
    let results = Setup::merged(target).run_named_cases(&build, &[case]);
    if results.skipped.is_empty() {
        let report = results.outcome.report();
        let function = report.kernel("cublasSgemm");
        assert_eq!((function.launches, function.split_launches), (20, 10));
        // Copying `a` again for each large product would take ten times its size, for each device.
        let a_bytes = 128 * 256 * 4;
        assert!(
            report.transfers.bytes_between_devices < (target.devices() + 2) * a_bytes,
            "{report:#?}"
        );
    }
}

/// Builds a library that looks like NVIDIA's to the loader, and a program that finds it by RPATH.
fn link_with_release(release: u32, folder: &Path) {
    let soname = format!("libcublas.so.{release}");
    let files = [
        (
            "library.c",
            "int cublasSgemm_v2(void) { return 99; }".to_owned(),
        ),
        ("library.map", format!("{soname} {{ global: *; }};")),
        (
            "main.c",
            "int cublasSgemm_v2(void*); int main(void) { return cublasSgemm_v2(0); }".into(),
        ),
    ];
    for (name, text) in files {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let library = format!(
        "library.c -shared -fPIC -o {soname} -Wl,-soname,{soname},--version-script=library.map"
    );
    let program = format!("main.c {soname} -o main -Wl,--disable-new-dtags,-rpath,$ORIGIN");
    for arguments in [library, program] {
        run(Command::new("cc")
            .args(arguments.split(' '))
            .current_dir(folder))
        .expect_exit(0);
    }
}

#[test]
fn the_cpus_threads_do_not_take_the_programs_rounding_mode() {
    if let Some(build) = PRODUCTS.build(Nvcc::V13) {
        let case = "a_product_rounds_to_nearest_whatever_the_program_does";
        Setup::explicit(Target::Cpu(2)).run_named_cases(&build, &[case]);
    }
}

#[test]
fn a_linked_program_reaches_the_library_that_suits_its_devices() {
    const NO_HANDLE: i32 = 1;
    for release in [12, 13] {
        let folder = tempfile::tempdir().unwrap();
        link_with_release(release, folder.path());
        let start = |options: &[&str]| {
            let mut command = troika(&[&["run"], options, &["--"]].concat());
            command.arg(folder.path().join("main"));
            command
        };
        let cpu = ["--devices", "cpu/2"];
        run(&mut start(&cpu)).expect_exit(NO_HANDLE);
        run(start(&cpu).env("TROIKA_BLAS", "0")).expect_exit(99);
        // The interposer finds the program's own library, and leaves it a call that it cannot read.
        let bindings = run(start(&["--devices", "nvidia", "--merge"]).env("LD_DEBUG", "bindings"));
        let is_ours =
            |line: &str| line.contains("libtroika-blas.so [0]: normal symbol `cublasSgemm_v2'");
        assert!(bindings.expect_exit(99).stderr.lines().any(is_ours));
        // An inner `troika run` takes back the outer one's choice.
        let inner = start(&["--devices", "nvidia"]);
        let mut outer = troika(&[&["run"], &cpu[..], &["--"]].concat());
        run(outer.arg(inner.get_program()).args(inner.get_args())).expect_exit(99);
    }
}
