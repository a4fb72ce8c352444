//! Inlined and lifted kernels: ptxas must accept them, and they must do what the originals do.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use troika_ptx::ir::{Instruction, Module, Opcode, Rounding, Space};
use troika_ptx::parse;
use troika_ptx::rewrite::{for_part, inline_calls, lift_variables};

use crate::harness::{HEADER, Random, address, kernel_of, launch, program, source};

/// The output of one of NVIDIA's tools, from the toolkit that `variable` names.
fn tool(variable: &str, name: &str, flags: &[&str], file: &str, text: &str) -> Option<Vec<u8>> {
    let Some(nvcc) = std::env::var_os(variable) else {
        eprintln!("skipped: {variable} is not set");
        return None;
    };
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(file), text).unwrap();
    let output = Command::new(Path::new(&nvcc).with_file_name(name))
        .current_dir(&folder)
        .args(flags)
        .args([file, "-o", "out"])
        .output()
        .unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}\n{text}");
    Some(std::fs::read(folder.path().join("out")).unwrap())
}

static BUILDS: LazyLock<Vec<Module>> = LazyLock::new(|| {
    let build = |(variable, flag)| {
        let flags = ["-ptx", "-arch=compute_80", flag];
        let ptx = tool(variable, "nvcc", &flags, "a.cu", include_str!("calls.cu"))?;
        Some(parse(&String::from_utf8(ptx).unwrap()).unwrap())
    };
    let builds = [
        ("TROIKA_TEST_NVCC13", "-O3"),
        ("TROIKA_TEST_NVCC13", "-G"),
        ("TROIKA_TEST_NVCC12", "-rdc=true"),
    ];
    builds.into_iter().filter_map(build).collect()
});

fn input() -> Vec<u32> {
    let mut random = Random(1);
    (0..128).map(|_| random.bits() as u32).collect()
}

fn run(module: &Module, name: &str, more_params: &[u64]) -> Vec<u32> {
    let text = module.to_string();
    tool(
        "TROIKA_TEST_NVCC13",
        "ptxas",
        &["-arch=sm_80"],
        "a.ptx",
        &text,
    );
    let (mut input, mut output) = (input(), vec![0u32; 128]);
    let params = [&[address(&mut input), address(&mut output)], more_params].concat();
    let program = program(&text);
    launch(&kernel_of(&program, name), [4, 1, 1], [32, 1, 1], &params).unwrap();
    output
}

fn count(module: &Module, name: &str, wanted: impl Fn(&Instruction) -> bool) -> usize {
    let body = module.kernel(name).unwrap().1.body().unwrap();
    body.instructions().filter(|it| wanted(it)).count()
}

fn is_call(instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Call
}

fn uses_stack(instruction: &Instruction) -> bool {
    instruction.space() == Some(Space::Local)
}

#[test]
fn inlined_kernels_compute_what_the_originals_do() {
    for module in BUILDS.iter() {
        for name in ["structs", "indexed_argument", "shared_in_callee"] {
            let inlined = inline_calls(module, name).unwrap();
            let expected = run(module, name, &[]);
            assert!(expected.iter().any(|&word| word != 0));
            assert_eq!(run(&inlined, name, &[]), expected, "{name}");
            assert_eq!(count(&inlined, name, is_call), 0, "{name}");
            // Only a kernel can be told of the grid, and the callee that read it is now part of one.
            assert!(for_part(module, name).is_err() && for_part(&inlined, name).is_ok());
        }
        let inlined = inline_calls(module, "recursive").unwrap();
        assert_eq!(count(&inlined, "recursive", is_call), 1);
        let inlined = inline_calls(module, "structs").unwrap();
        assert_eq!(count(&inlined, "structs", uses_stack), 0, "{inlined}");
    }
}

#[test]
fn written_variables_become_parameters() {
    for module in BUILDS.iter() {
        assert!(lift_variables(module, "unliftable").is_none());
        let (_, names) = lift_variables(module, "variables").unwrap();
        assert_eq!(names, ["last"], "a callee names the other");

        let inlined = inline_calls(module, "variables").unwrap();
        let (lifted, names) = lift_variables(&inlined, "variables").unwrap();
        assert_eq!(names, ["counts", "last"]);
        let (mut counts, mut last) = ([1u32; 8], [2u32; 128]);
        run(
            &lifted,
            "variables",
            &[address(&mut counts), address(&mut last)],
        );

        let mut expected = ([1u32; 8], [9u32; 128]);
        for (i, value) in input().into_iter().enumerate() {
            expected.0[value as usize % 8] += [3, 5, 7, 11][value as usize % 4];
            if i > 0 {
                expected.1[i] = value.wrapping_add(2);
            }
        }
        assert_eq!((counts, last), expected);
    }
}

#[test]
fn guarded_calls_and_register_arguments_keep_their_meaning_and_lines() {
    let text = format!(
        "{HEADER}.func (.reg .u32 sum) next(.reg .u32 a, .reg .u32 b) {{
            .reg .pred %p; setp.eq.u32 %p, a, 3; mov.u32 sum, 99; @%p ret;
            add.u32 a, a, b; mov.u32 sum, a; ret;
        }}
        {}",
        &source(
            "setp.lt.u32 %p0, %t, 8; mov.u32 %r0, 7; @%p0 call (%r0), next, (%t, 10);
            mad.wide.u32 %out, %t, 4, %out; st.u32 [%out], %r0;"
        )[HEADER.len()..]
    );
    let inlined = inline_calls(&parse(&text).unwrap(), "k").unwrap();
    assert_eq!(count(&inlined, "k", |it| is_call(it) || uses_stack(it)), 0);
    assert_eq!(
        count(&inlined, "k", |it| it.opcode == Opcode::Add && it.line == 6),
        1
    );
    assert_eq!(
        run(&inlined, "k", &[])[..10],
        [10, 11, 12, 99, 14, 15, 16, 17, 7, 7]
    );
}

#[test]
fn a_call_tree_that_doubles_stays_within_the_budget() {
    let mut text = format!("{HEADER}.func f0() {{ bar.sync 0; ret; }}\n");
    for level in 1..40 {
        let call = format!("call f{};", level - 1);
        writeln!(text, ".func f{level}() {{ {call} {call} ret; }}").unwrap();
    }
    text += ".entry k() { call f39; } .entry plain() { ret; }";
    let module = parse(&text).unwrap();
    let inlined = inline_calls(&module, "k").unwrap_or(module.clone());
    assert!(count(&inlined, "k", |_| true) < 25_000 && count(&inlined, "k", is_call) > 0);
    assert!(inline_calls(&module, "plain").is_none());
}

#[test]
fn a_product_that_was_rounded_cannot_fuse_with_a_sum() {
    let rounded = |module: &Module| count(module, "k", |it| it.rounding() == Some(Rounding::Rn));
    let text = source(
        ".local .f32 slot; mul.f32 %r0, %r1, %r2; st.local.f32 [slot], %r0; ld.local.f32 %r3, [slot];
        mul.f32 %r4, %r1, %r1; add.f32 %r5, %r3, %r4; st.f32 [%out], %r5;",
    );
    assert_eq!(
        rounded(&inline_calls(&parse(&text).unwrap(), "k").unwrap()),
        1
    );
    assert_eq!(
        rounded(&parse(&text.replace("sm_80", "sm_80, debug")).unwrap()),
        2
    );
}

#[test]
fn stack_slots_of_mixed_widths_hold_the_same_bytes_in_registers() {
    let mut random = Random(2);
    let mut body = String::from(
        "mov.u32 %r0, %ctaid.x; or.b32 %r0, %r0, %t; setp.ne.u32 %p0, %r0, 0; @%p0 ret;
        .local .align 8 .b8 frame[64]; mov.u64 %d6, frame; cvta.local.u64 %d7, %d6;",
    );
    let given: Vec<u8> = input().iter().flat_map(|it| it.to_le_bytes()).collect();
    let (mut frame, mut expected) = ([0u8; 64], Vec::new());
    for at in 0..64 {
        write!(body, "st.u8 [%d7+{at}], 0;").unwrap();
    }
    while expected.len() < 512 {
        // Each quarter of the frame has its own widest access.
        let quarter = random.below(4);
        let mut place = || {
            let bytes = 1 << random.below(quarter + 1);
            (
                bytes,
                8 * bytes,
                16 * quarter + random.below(16 / bytes) * bytes,
            )
        };
        let ((bytes, bits, at), from) = (place(), expected.len());
        write!(
            body,
            "ld.u64 %d0, [%in+{from}]; st.u{bits} [%d7+{at}], %d0;"
        )
        .unwrap();
        frame[at..at + bytes].copy_from_slice(&given[from..from + bytes]);
        let (bytes, bits, at) = place();
        write!(
            body,
            "ld.s{bits} %d1, [%d7+{at}]; st.u64 [%out+{from}], %d1;"
        )
        .unwrap();
        expected.extend(&frame[at..at + bytes]);
        expected.resize(from + 8, (frame[at + bytes - 1] as i8 >> 7) as u8);
    }
    let promoted = inline_calls(&parse(&source(&body)).unwrap(), "k").unwrap();
    assert_eq!(count(&promoted, "k", uses_stack), 0);
    let output = run(&promoted, "k", &[]);
    assert_eq!(
        Vec::from_iter(output.iter().flat_map(|it| it.to_le_bytes())),
        expected
    );
}

#[test]
fn a_slot_whose_address_is_lost_from_sight_stays_in_memory() {
    let ways = [
        "selp.u64 %d1, %d0, %in, %p0;",
        "mov.u64 %d1, %in; @%p0 mov.u64 %d1, %d0;",
        "st.local.u64 [word], %in; @%p0 st.local.u64 [word], %d0; ld.local.u64 %d1, [word];",
        "st.local.u64 [word], %d0; ld.local.v2.u32 {%r0, %r1}, [word]; mov.b64 %d1, {%r0, %r1};",
        "st.local.u64 [word], %d0; ld.volatile.u64 %d1, [%d2];",
    ];
    for way in ways {
        let text = source(&format!(
            ".local .u32 slot; .local .u64 word; cvta.local.u64 %d0, slot; cvta.local.u64 %d2, word;
            st.local.u32 [slot], 1; setp.lt.u32 %p0, %t, 32; {way} st.u32 [%d1], 2;
            ld.local.u32 %r2, [slot]; st.u32 [%out], %r2;"
        ));
        let module = parse(&text).unwrap();
        let promoted = inline_calls(&module, "k").unwrap_or(module);
        assert_eq!(run(&promoted, "k", &[])[0], 2, "{way}");
    }
}
