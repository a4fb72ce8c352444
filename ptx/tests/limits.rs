//! Input past the limits is refused before it takes memory, and input within them fits a small stack.

mod fatbin;

use peak_alloc::PeakAlloc;
use troika_ptx::analysis::summarize;
use troika_ptx::rewrite::{for_part, inline_calls};
use troika_ptx::{ImageError, extract_ptx, parse_owned};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const HEADER: &str = ".version 8.0 .target sm_80 .address_size 64\n";
/// For all the tests here together.
const MEMORY_CAP: usize = 128 << 20;
/// Frames are several times as large without optimisation.
const SMALL_STACK: usize = if cfg!(debug_assertions) {
    1 << 20
} else {
    256 << 10
};

#[track_caller]
fn expect_little_memory() {
    assert!(HEAP.peak_usage() < MEMORY_CAP, "{}", HEAP.peak_usage());
}

/// Why the module, or else its last function, cannot be read.
fn refusal(text: &str) -> String {
    let module = parse_owned(format!("{HEADER}{text}"));
    let body = module.and_then(|it| it.functions.last().unwrap().body().map(drop));
    body.unwrap_err().message
}

/// A fatbin of a few hundred KB whose one entry holds 8 GiB of spaces, and claims `size` bytes.
fn bomb(size: u64) -> Vec<u8> {
    // A zstd frame with a window of 128 KiB, of blocks that each repeat one byte to fill it.
    let frame = [0x28, 0xb5, 0x2f, 0xfd, 0, 0x38];
    let packed = [&frame[..], &[2, 0, 0x10, b' '].repeat(1 << 16)].concat();
    fatbin::of_one_entry(&packed, 0x8000, size)
}

#[test]
fn no_more_is_unpacked_than_the_limit_or_than_was_claimed() {
    for size in [(512 << 20) + 1, 8 << 30] {
        let refusal = extract_ptx(&bomb(size), 80);
        assert_eq!(refusal, Err(ImageError::TooMuchCode(size)));
    }
    let refusal = extract_ptx(&bomb(1 << 20), 80).unwrap_err().to_string();

    assert!(refusal.contains("not the one stated"), "{refusal}");
    expect_little_memory();
}

#[test]
fn an_image_past_the_limit_is_refused_by_its_header() {
    let mut image = bomb(1);
    image[8..16].copy_from_slice(&(2u64 << 30).to_le_bytes());

    let refusal = extract_ptx(&image, 80);

    assert_eq!(refusal, Err(ImageError::TooLarge(16 + (2 << 30))));
}

#[test]
fn short_rows_cannot_fill_memory_with_zeros() {
    let array = |i| format!(".global .u8 a{i}[2][400000] = {{{{1}}, {{2}}}};");
    let arrays: String = (0..1000).map(array).collect();

    let module = parse_owned(format!("{HEADER}{arrays}")).unwrap();

    assert_eq!((module.variables.len(), module.unknown.len()), (1, 999));
    let in_body = refusal(&format!(".entry k() {{ {} }}", array(0)));
    assert!(in_body.contains("too many zeros"), "{in_body}");
    expect_little_memory();
}

#[test]
fn a_table_of_targets_cannot_be_multiplied() {
    let labels: String = (0..2000).map(|i| format!("L{i}: ")).collect();
    let listed = format!("t: .branchtargets {} L0;", "L<2000>, ".repeat(20_000));
    let used = "t: .branchtargets L<2000>;".to_owned() + &"brx.idx 0, t;".repeat(20_000);

    for tables in [listed, used] {
        let refusal = refusal(&format!(".entry k() {{ {tables} {labels} }}"));
        assert!(refusal.contains("too many targets"), "{refusal}");
    }
    expect_little_memory();
}

#[test]
fn statements_that_never_end_are_not_read_over_and_over() {
    for start in [".func ", ".func f(", ".entry k .pragma "] {
        let refusal = refusal(&start.repeat(20_000));
        assert!(refusal.contains("too many unfinished"), "{refusal}");
    }
}

#[test]
fn the_deepest_nesting_that_is_allowed_fits_a_small_stack() {
    let nested = |open: &str, inner: &str, close: &str, depth| {
        format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
    };
    let operand = nested("{", &nested("(", "1", ")", 64), "}", 64);
    let deepest = nested("{", &format!("mov.b32 %r, {operand};"), "}", 63);
    let calls = (1..200).map(|i| format!(".func f{i}() {{ call f{}; }}", i - 1));
    let steps = "add.u32 %r, %r, 1;".repeat(1000);
    let text = format!(
        "{HEADER} .func f0() {{ .reg .b32 %r; {deepest} }} {}
        .entry k() {{ .reg .b32 %r; .reg .pred %p; call f63; call f199; L: {steps} @%p bra L; }}",
        String::from_iter(calls)
    );

    let all_passes = || {
        let module = inline_calls(&parse_owned(text).unwrap(), "k").unwrap();
        assert!(summarize(&module, "k").program().is_ok());
        for_part(&module, "k").unwrap().to_string()
    };
    let thread = std::thread::Builder::new().stack_size(SMALL_STACK);
    let printed = thread.spawn(all_passes).unwrap().join().unwrap();

    assert!(printed.contains(&nested("{", "1", "}", 64)));
}
