//! Kernels as nvcc writes them, optimised and for debugging.

use std::process::Command;
use std::sync::LazyLock;

use troika_cpu::engine::{Fault, Kernel, Program};

use crate::harness::{address, kernel_of, launch, program};

static PROGRAMS: LazyLock<Vec<Program>> = LazyLock::new(|| {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engine/kernels.cu");
    let build = |(variable, flag)| {
        let Some(nvcc) = std::env::var_os(variable) else {
            eprintln!("skipped: {variable} is not set");
            return None;
        };
        let folder = tempfile::tempdir().unwrap();
        let ptx = folder.path().join("kernels.ptx");
        let output = Command::new(nvcc)
            .args(["-ptx", "-arch=compute_80", flag, source, "-o"])
            .arg(&ptx)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Some(program(&std::fs::read_to_string(ptx).unwrap()))
    };
    let builds = [
        ("TROIKA_TEST_NVCC13", "-O3"),
        ("TROIKA_TEST_NVCC13", "-G"),
        ("TROIKA_TEST_NVCC12", "-lineinfo"),
    ];
    builds.into_iter().filter_map(build).collect()
});

fn builds_of(name: &str) -> impl Iterator<Item = Kernel> {
    PROGRAMS.iter().map(move |program| kernel_of(program, name))
}

#[test]
fn a_tiled_product_is_right_at_its_ragged_edges() {
    const N: usize = 37;
    let matrix = |seed: usize| {
        (0..N * N)
            .map(|i| (i * seed % 11) as f32)
            .collect::<Vec<_>>()
    };
    let (mut a, mut b) = (matrix(3), matrix(7));
    let expected: Vec<f32> = (0..N * N)
        .map(|i| (0..N).map(|k| a[i / N * N + k] * b[k * N + i % N]).sum())
        .collect();
    for kernel in builds_of("gemm") {
        let mut c = vec![0f32; N * N];

        launch(
            &kernel,
            [3, 3, 1],
            [16, 16, 1],
            &[address(&mut a), address(&mut b), address(&mut c), N as u64],
        )
        .unwrap();

        assert_eq!(c, expected);
        assert_eq!(kernel.static_shared_bytes(), 2048);
    }
}

#[test]
fn divergent_loops_meet_again_for_a_reduction_in_a_function() {
    let next = |n: &u64| (*n != 1).then(|| if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    let expected: usize = (1..=1000)
        .map(|n| std::iter::successors(Some(n), next).count() - 1)
        .sum();
    for kernel in builds_of("collatz") {
        let mut total = [0u32];

        launch(&kernel, [3, 1, 1], [96, 1, 1], &[address(&mut total), 1000]).unwrap();

        assert_eq!(total[0] as usize, expected);
    }
}

#[test]
fn generic_pointers_pass_through_direct_and_indirect_calls() {
    let expected = |t: usize| 10 * t + [4000, 3002][t / 4 % 2] + [20000, 10000, 0, 0][t % 4];
    for kernel in builds_of("spaces") {
        let (mut scratch, mut output) = ([0u32; 160], [0u32; 40]);

        launch(
            &kernel,
            [1; 3],
            [40, 1, 1],
            &[address(&mut scratch), address(&mut output)],
        )
        .unwrap();

        assert_eq!(output, std::array::from_fn(|t| expected(t) as u32));
    }
}

#[test]
fn nvidias_maths_library_gives_its_usual_accuracy() {
    // The large ones take the slow paths of range reduction.
    let inputs: Vec<f64> = (0..40).map(|i| f64::from(0.3 * 2.5f32.powi(i))).collect();
    for kernel in builds_of("mathematics") {
        let mut values: Vec<[f64; 6]> = inputs.iter().map(|x| [*x; 6]).collect();

        launch(&kernel, [1; 3], [40, 1, 1], &[address(&mut values)]).unwrap();

        for (x, results) in inputs.iter().zip(values) {
            let expected = [
                x.sin(),
                x.powf(1.5),
                x.ln(),
                x.cos(),
                (1.0 / x).exp(),
                x % 3.0,
            ];
            for (index, (result, expected)) in results.into_iter().zip(expected).enumerate() {
                let bound = if index < 3 { 1e-15 } else { 5e-7 };
                assert!(
                    (result - expected).abs() <= bound * expected.abs(),
                    "function {index} of {x} gave {result}"
                );
            }
        }
    }
}

#[test]
fn a_failed_assertion_names_its_thread_and_condition() {
    for kernel in builds_of("asserts") {
        assert_eq!(launch(&kernel, [1; 3], [40, 1, 1], &[99]), Ok(()));

        let Err(Fault::Assert {
            block,
            thread,
            message,
            ..
        }) = launch(&kernel, [2, 1, 1], [40, 1, 1], &[75])
        else {
            panic!("the assertion must fail")
        };

        assert_eq!((block, thread), ([1, 0, 0], [35, 0, 0]));
        assert!(
            message.ends_with("Assertion `blockIdx.x * blockDim.x + threadIdx.x != limit` failed."),
            "{message}"
        );
    }
}
