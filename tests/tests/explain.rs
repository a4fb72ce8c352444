//! `troika explain`.

use std::fs;
use std::path::Path;
use std::process::Command;

use troika_tests::programs::{EXPLAINED, GEMM_WITHOUT_PTX};
use troika_tests::{Nvcc, Output, run, skip, troika};

const SOURCE: &str = include_str!("../programs/explained.cu");

fn explain(file: &Path, options: &[&str]) -> Output {
    run(troika(&["explain"]).arg(file).args(options))
}

/// The paragraph about a kernel, with the padding of its table removed.
fn paragraph(output: &Output, kernel: &str) -> String {
    let mut paragraphs = output.stdout.split("\n\n");
    let found = paragraphs.find(|it| it.starts_with(kernel));
    let lines = found
        .unwrap_or_else(|| panic!("no `{kernel}` in {output}"))
        .lines();
    String::from_iter(lines.map(|it| Vec::from_iter(it.split_whitespace()).join(" ") + "\n"))
}

#[track_caller]
fn expect(output: &Output, kernel: &str, phrases: &[&str]) {
    let text = paragraph(output, kernel);
    for phrase in phrases {
        assert!(text.contains(phrase), "no `{phrase}` in\n{text}");
    }
}

/// Where the source has `text`, as it is shown.
fn place_of(text: &str) -> String {
    let index = SOURCE.lines().position(|line| line.contains(text));
    format!("(explained.cu:{})", index.expect("the text") + 1)
}

fn of_each_build(check: impl Fn(&Output)) {
    for build in EXPLAINED.builds() {
        check(&explain(&build.executable, &[]).expect_exit(0));
    }
}

#[test]
fn accesses_are_shown_as_formulas_with_their_source_lines() {
    of_each_build(|output| {
        let index = "blockDim.x*blockIdx.x + threadIdx.x";
        let scaled = format!("{} 8*({index})\n", place_of("factor * in[i]"));
        let scale = "void scale<double>(double const*, double*, double, int)";
        expect(
            output,
            scale,
            &["read 8 arg0 PTX line", "write 8 arg1 PTX line", &scaled],
        );
        let row = "4*(arg0@0*blockDim.x*blockIdx.x + arg0@0*threadIdx.x + i1)";
        let in_callee = format!("{} {row}\n", place_of("m.data[row"));
        expect(output, "row_sums", &["read 4 arg0@8", &in_callee]);
        let counted = format!("{} depends on data\n", place_of("&bins["));
        expect(output, "histogram", &["atomic add 4 bins", &counted]);
        expect(output, "indirect", &["write 4 a loaded pointer"]);
        assert!(!output.stdout.contains("not shown"), "{output}");
    });
}

#[test]
fn each_kind_of_kernel_gets_its_plan() {
    const DISJOINT: &str = "Plan: split into disjoint slabs along x\n";
    of_each_build(|output| {
        expect(
            output,
            "void scale",
            &["grid 4, block 256, arg3 = 1024\n", DISJOINT],
        );
        expect(output, "row_sums", &[DISJOINT]);
        expect(output, "fixed_tile", &["block 64\n", DISJOINT]);
        expect(output, "between", &["arg1 ends arg0", DISJOINT]);
        expect(
            output,
            "gather",
            &["disjoint slabs along x; gather from arg0\n"],
        );
        expect(
            output,
            "scatter",
            &["twin merge of arg0, in 2-byte elements"],
        );
        expect(
            output,
            "histogram",
            &["private copies of bins", "red.global.add.u32"],
        );
    });
}

#[test]
fn what_stops_a_split_is_named_with_its_instruction_and_line() {
    const CERTAIN: &str = "Obstacle to any launch";
    of_each_build(|output| {
        let at = |source, instruction| format!("{}: {instruction}", place_of(source));
        expect(
            output,
            "tickets",
            &["Plan: whole", &at("atomicAdd(next", "atom.global.add")],
        );
        expect(
            output,
            "fenced",
            &[CERTAIN, "Plan: whole", &at("__threadfence", "membar")],
        );
        expect(
            output,
            "chatty",
            &[CERTAIN, "it calls `vprintf`", &at("printf(", "call")],
        );
        expect(
            output,
            "indirect",
            &["all data first moves", &at("rows[blockIdx", "st.")],
        );
        expect(
            output,
            "shift_in_place",
            &["whole, because a block may read what another writes"],
        );
        assert!(!paragraph(output, "shift_in_place").contains(CERTAIN));
    });
}

#[test]
fn every_kind_of_file_with_ptx_is_read() {
    let Some(nvcc) = std::env::var_os("TROIKA_TEST_NVCC13") else {
        return skip("TROIKA_TEST_NVCC13 is not set");
    };
    let folder = tempfile::tempdir().unwrap();
    for name in ["first", "second"] {
        let source = format!("__global__ void {name}(int* p) {{ p[blockIdx.x] = 1; }}");
        fs::write(folder.path().join(format!("{name}.cu")), source).unwrap();
    }
    let explain_built = |flags: &str| {
        let mut command = Command::new(&nvcc);
        command.current_dir(&folder).args(flags.split(' '));
        run(command.args(["-arch=sm_80", "first.cu", "-o", "out"])).expect_exit(0);
        explain(&folder.path().join("out"), &[])
    };
    let several = ["-shared -Xcompiler=-fPIC second.cu", "-lib second.cu"];
    for flags in ["-ptx", "-ptx -G", "-fatbin", "-dc"].iter().chain(&several) {
        let output = explain_built(flags).expect_exit(0);
        expect(
            &output,
            "first(int*)",
            &["4*blockIdx.x\n", "disjoint slabs"],
        );
        assert_eq!(
            output.stdout.contains("second(int*)"),
            several.contains(flags)
        );
    }
    let machine_code =
        "-c -gencode=arch=compute_86,code=sm_86 -Xfatbin=-compress-all -Xcompiler=-fPIC second.cu";
    run(Command::new(&nvcc)
        .current_dir(&folder)
        .args(machine_code.split(' ')))
    .expect_exit(0);
    let output = explain_built("-shared -Xcompiler=-fPIC second.o").expect_exit(0);
    expect(&output, "Some kernels are not shown", &["sm_86 but no PTX"]);
    let only_ptx = "-arch=compute_80 -shared -Xcompiler=-fPIC first.cu -o out".split(' ');
    run(Command::new(&nvcc).current_dir(&folder).args(only_ptx)).expect_exit(0);
    let output = explain(&folder.path().join("out"), &[]).expect_exit(0);
    assert!(!output.stdout.contains("not shown"), "{output}");
    (explain_built("-cubin").expect_exit(2)).expect_message(&["sm_80 but no PTX"]);
}

#[test]
fn kernels_can_be_chosen_by_name() {
    let Some(build) = EXPLAINED.build(Nvcc::V13) else {
        return;
    };
    let output = explain(&build.executable, &["--kernel", "scale<"]).expect_exit(0);
    assert_eq!(output.stdout.matches("Plan:").count(), 1, "{output}");
    let output = explain(&build.executable, &["--kernel", "absent"]);
    output
        .expect_exit(2)
        .expect_message(&["no kernel with `absent`"]);
}

#[test]
fn a_kernel_that_cannot_be_read_does_not_hide_the_others() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = ".version 8.0\n.target sm_80\n.address_size 64\n.entry f() {\nmov.u32 x, 1;\n}\n.entry g() { ret; }";
    fs::write(&file, text).unwrap();
    let output = explain(file.path(), &[]).expect_exit(0);
    expect(
        &output,
        "f\n",
        &["every launch: whole", "PTX line 5: mov.u32 x, 1\n"],
    );
    expect(&output, "g\n", &["meant for one block"]);
}

#[test]
fn a_file_without_ptx_gets_a_clear_error() {
    let refused =
        |file: &Path, words: &[&str]| explain(file, &[]).expect_exit(2).expect_message(words);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("input");
    refused(&file, &["cannot read", "input", "No such file"]);
    refused(folder.path(), &["cannot read", "directory"]);
    refused(Path::new("/bin/sh"), &["holds no CUDA code"]);
    for contents in ["", SOURCE] {
        fs::write(&file, contents).unwrap();
        refused(&file, &["is not a program"]);
    }
    if let Some(build) = GEMM_WITHOUT_PTX.build(Nvcc::V13) {
        refused(&build.executable, &["sm_90 but no PTX", "nvcc -arch"]);
        fs::write(&file, &fs::read(build.executable).unwrap()[..5000]).unwrap();
        refused(&file, &["is damaged"]);
    }
}
