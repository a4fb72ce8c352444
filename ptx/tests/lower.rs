//! What lowering refuses. What it accepts is run by the CPU engine's tests.

use proptest::prelude::*;
use troika_ptx::lower::cpu::{Lowered, lower};
use troika_ptx::lower::useful_blocks;
use troika_ptx::parse;

/// `body` is on line 6.
fn lowered(items: &str, body: &str) -> Result<Lowered, String> {
    let module = parse(&format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n{items} .entry k(.param .u64 a) {{\n\
         .reg .pred %p; .reg .b16 %h; .reg .b32 %r; .reg .b64 %d;\n{body}\n}}"
    ));
    let module = module.unwrap();
    lower(&module, module.kernel("k").unwrap().0).map_err(|error| error.to_string())
}

fn refusal(items: &str, body: &str) -> String {
    lowered(items, body).expect_err(body)
}

#[test]
fn a_refusal_names_the_kernel_the_instruction_and_its_line() {
    assert_eq!(
        refusal("", "@%p frob.u32 %r;"),
        "`k` uses `frob.u32` at PTX line 6, but that instruction is not supported"
    );
    assert_eq!(
        refusal("", "mov.u32 #;"),
        "`k` cannot be read (PTX line 6: expected an operand, found `#`)"
    );
}

#[test]
fn the_context_keeps_its_released_offsets() {
    use std::mem::offset_of;
    use troika_ptx::lower::cpu::abi::Context;
    assert_eq!(
        [offset_of!(Context, tid), offset_of!(Context, bounds)],
        [40, 160]
    );
}

#[test]
fn rows_of_a_block_are_told_apart_in_a_subroutine_too() {
    let useful = |special: &str| {
        let steps = "add.u32 %r, %r, 1;".repeat(3000);
        let module = parse(&format!(
            ".version 8.0 .target sm_80 .address_size 64
            .func large() {{ .reg .b32 %r; mov.u32 %r, {special}; {steps} }}
            .entry k() {{ call large; }}"
        ));
        let module = module.unwrap();
        useful_blocks(&module, module.kernel("k").unwrap().0).unwrap()
    };

    assert_eq!(useful("%tid.x"), [[32, 1, 1]]);
    assert!(useful("%tid.y").contains(&[16, 2, 1]));
}

#[test]
fn no_modifier_is_ignored() {
    let cases = [
        ("add.novel.s32 %r, %r, %r;", ".novel"),
        ("add.sat.u32 %r, %r, %r;", ".sat"),
        ("add.rni.f32 %r, %r, %r;", ".rni"),
        ("mad.lo.sat.s32 %r, %r, %r, %r;", ".sat"),
        ("fma.rn.oob.f16 %h, %h, %h, %h;", ".oob"),
        ("vadd4.u32.u32.u32.sat.add %r, %r, %r, %r;", ".sat"),
        ("cvt.rn.satfinite.f32.f64 %r, %d;", ".satfinite"),
        ("cvt.rn.satfinite.e2m3x2.f32 %h, %r, %r;", ".e2m3x2"),
        ("atom.global.and.f32 %r, [%d], %r;", ".f32"),
        ("ret.novel;", ".novel"),
    ];
    for (instruction, modifier) in cases {
        let message = refusal("", instruction);
        assert!(
            message.ends_with(&format!("`{modifier}` is not supported there")),
            "{message}"
        );
    }
}

#[test]
fn what_could_go_wrong_in_silence_is_refused() {
    let cases = [
        (
            "",
            "mov.u32 %r, %clusterid.x;",
            "`%clusterid.x` is not supported",
        ),
        ("", "add.u64 %d, %r, 1;", "does not fit `.u64`"),
        ("", "st.param.u64 [a], %d;", "read-only"),
        (
            ".global .u32 g;",
            "ld.shared.u32 %r, [g];",
            "another state space",
        ),
        (".global .u32 g;", "mov.u32 %r, g;", "needs 64 bits"),
        (
            ".extern .global .u32 g;",
            "ld.global.u32 %r, [g];",
            "`g` is not defined",
        ),
        (".extern .func f();", "call f;", "`f` is not defined"),
        ("", "alloca.u64 %d, 8, 24;", "a power of two"),
        ("", "fma.rz.bf16 %h, %h, %h, %h;", "only to nearest"),
        ("", "vadd.u32.u32.u32 %r, %r.b4, %r;", "`.b4`"),
        ("", "vadd2.u32.u32.u32 %r, %r.h0, %r, %r;", "must name 2"),
        ("", ".local .b8 big[1000000];", "512 KiB of local memory"),
    ];
    for (items, body, reason) in cases {
        let message = refusal(items, body);
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn what_needs_a_newer_device_is_refused_by_name() {
    for instruction in [
        "wgmma.fence.sync.aligned",
        "stmatrix.sync.aligned.m8n8.x1.b16 [%r], {%r}",
        "cp.async.bulk.commit_group",
        "mbarrier.try_wait.parity.shared.b64 %p, [%r], 0",
        "mbarrier.arrive.expect_tx.shared.b64 _, [%r], 16",
        "ld.shared::cluster.u32 %r, [%d]",
        "fence.proxy.async",
        "elect.sync %r|%p, -1",
        "griddepcontrol.wait",
    ] {
        let (message, form) = (
            refusal("", &format!("{instruction};")),
            instruction.split(' ').next(),
        );
        assert_eq!(
            message,
            format!(
                "`k` uses `{}` at PTX line 6, but that needs compute capability 9.0 or more",
                form.unwrap()
            )
        );
    }
}

#[test]
fn a_matrix_instruction_that_does_not_exist_is_refused() {
    let (two, four) = ("{%r, %r}", "{%r, %r, %r, %r}");
    let product = format!("{four}, {four}, {two}, {four}");
    for (form, operands, reason) in [
        (
            "mma.sync.m16n8k32.row.col.f32.e4m3.e4m3.f32",
            &*product,
            "capability 8.9",
        ),
        (
            "mma.sync.m16n8k4.row.col.f64.f64.f64.f64",
            &product,
            "no such shape",
        ),
        (
            "mma.sync.m16n8k32.row.col.f32.f16.f16.f32",
            &product,
            "no such shape",
        ),
        (
            "mma.sync.m16n8k16.row.row.f32.f16.f16.f32",
            &product,
            "needs `.row.col`",
        ),
        (
            "mma.sync.m16n8k16.row.col.f32.f16.bf16.f32",
            &product,
            "do not go together",
        ),
        (
            "mma.sync.m16n8k16.row.col.satfinite.f32.f16.f16.f32",
            &product,
            "`.satfinite`",
        ),
        (
            "mma.sync.m16n8k8.row.col.f32.f16.f16.f32",
            &product,
            "4 registers instead of 2",
        ),
        (
            "mma.sp.sync.m16n8k16.row.col.f32.f16.f16.f32",
            &format!("{four}, {two}, {two}, {four}, %r, 4"),
            "4 is not a selector",
        ),
        (
            "wmma.load.a.sync.col.m8n8k32.s4",
            "{%r}, [%d]",
            "needs `.row` for A",
        ),
        (
            "wmma.load.c.sync.row.m16n16k8.f16",
            "{%r}, [%d]",
            "no fragment of its type",
        ),
        (
            "ldmatrix.sync.m8n8.x1.global.b16",
            "{%r}, [%d]",
            "must be in shared memory",
        ),
    ] {
        let message = refusal("", &format!("{form} {operands};"));
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_directive_that_changes_the_launch_is_refused() {
    let module =
        parse(".version 8.0 .target sm_90 .address_size 64 .entry k() .explicitcluster { ret; }")
            .unwrap();

    let error = lower(&module, module.kernel("k").unwrap().0).unwrap_err();

    assert_eq!(
        error.to_string(),
        "`k` has the directive `.explicitcluster`, which is not supported"
    );
}

#[test]
fn calls_that_would_double_at_every_level_share_their_code() {
    let doubling = |i| format!(".func f{}() {{ call f{i}; call f{i}; }}", i + 1);
    let items: String = (0..40).map(doubling).collect();

    let lowered = lowered(&format!(".func f0() {{ ret; }} {items}"), "call f40;").unwrap();

    assert!(lowered.llvm.lines().count() < 100_000);
}

#[test]
fn a_uniform_loop_needs_no_vectors() {
    let body = "ld.param.u64 %d, [a]; again: add.u32 %r, %r, 1; setp.lt.u32 %p, %r, 9; @%p bra again; st.global.u32 [%d], %r;";

    assert!(!lowered("", body).unwrap().llvm.contains("<32 x"));
    assert!(
        lowered("", &format!("mov.u32 %r, %tid.x; {body}"))
            .unwrap()
            .llvm
            .contains("<32 x")
    );
}

#[test]
fn a_loop_that_only_accumulates_does_not_test_for_nans() {
    // The sum starts as bits from memory, which must be stored unchanged if the loop is skipped.
    let body = ".reg .f32 %sum, %next, %x; ld.param.u64 %d, [a]; ld.global.f32 %sum, [%d];
        ld.global.u32 %r, [%d+4]; setp.eq.u32 %p, %r, 0; @%p bra done;
        again: ld.global.f32 %x, [%d+8]; fma.rn.f32 %next, %x, %x, %sum; mov.f32 %sum, %next;
        sub.u32 %r, %r, 1; setp.ne.u32 %p, %r, 0; @%p bra again;
        done: st.global.f32 [%d], %sum;";

    let llvm = lowered("", body).unwrap().llvm;

    assert_eq!(llvm.matches("fcmp uno").count(), 1, "{llvm}");
    let mut blocks = llvm.split(":\n");
    let in_loop = blocks.find(|block| block.contains("call float @llvm.fma"));
    assert!(!in_loop.unwrap().contains("fcmp uno"), "{llvm}");
}

fn words(
    list: &'static str,
    count: std::ops::Range<usize>,
) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(prop::sample::select(Vec::from_iter(list.split(' '))), count)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn a_malformed_instruction_is_refused_without_a_panic(
        opcode in words("add addc mul mad div min abs and lop3 shl bfe setp set selp cvt mov ld st cvta atom red bar shfl vote match redux call bra brx cp ex2 dp2a fence mbarrier sub neg fma fns szext prmt vadd vmad vset4 createpolicy", 1..2),
        modifiers in words(".u32 .u32 .b32 .b64 .s16 .u8 .f32 .f64 .f16x2 .pred .b128 .v2 .sync .warp .red .lo .cc .eq .add .any .global .param .rzi .approx .rn .pack .sat .s32 .tf32 .e4m3x2", 0..4),
        operands in words("%r %r %d %h %p !%p 1 0f00000000 _ %r|%p {%r,%r} {} [%d] [%r] [a] a k l (%r) %tid.x %r.b1 -%r", 0..5),
    ) {
        let instruction = format!("{}{} {};", opcode[0], modifiers.concat(), operands.join(", ").replace("(%r)", if opcode[0] == "call" { "(%r)" } else { "2" }));
        match lowered("", &format!("l: {instruction}")) {
            Ok(kernel) => prop_assert!(kernel.llvm.contains("define")),
            Err(message) => prop_assert!(message.contains("line 6"), "{message}"),
        }
    }
}
