//! Directed rounding, against the host's own floating-point unit in each of its modes.

use std::arch::asm;

use crate::harness::{Random, evaluate};

/// PTX's modes, in the order of their numbers in MXCSR.
const MODES: [&str; 4] = ["rn", "rm", "rp", "rz"];

/// A PTX form with `?` for its mode, and the host's instruction. That finds its inputs in xmm0 to
/// xmm2, and the first also in rax, and leaves its result in xmm0.
macro_rules! pair {
    ($form:literal, $instruction:literal) => {
        ($form, |mode: u32, inputs: [u64; 4]| -> u64 {
            let (control, mut result) = ([0x1f80 | mode << 13, 0x1f80], inputs[0]);
            // SAFETY: the caller has checked for FMA, and the default mode is put back before the end.
            unsafe {
                asm!("ldmxcsr [{0}]", $instruction, "ldmxcsr [{0} + 4]", in(reg) &control,
                    inout("xmm0") result, in("xmm1") inputs[1], in("xmm2") inputs[2], in("rax") inputs[0]);
            }
            result
        })
    };
}

type Pair = (&'static str, fn(u32, [u64; 4]) -> u64);

/// Favours zeros, subnormals, infinities, short mantissas and sums that cancel.
fn edgy(random: &mut Random, bits: u32) -> u64 {
    let mantissa_bits = if bits == 32 { 23 } else { 52 };
    let top = (1u64 << (bits - 1 - mantissa_bits)) - 1;
    let exponent = [
        0,
        1,
        top - 1,
        top,
        top / 2,
        top / 2,
        top / 2 + 1,
        top / 4,
        random.bits() & top,
    ][random.below(9)];
    let mantissa = [
        0,
        1,
        u64::MAX,
        random.bits(),
        random.bits() << (mantissa_bits - 3),
    ][random.below(5)];
    (random.bits() & 1) << (bits - 1)
        | exponent << mantissa_bits
        | mantissa & ((1 << mantissa_bits) - 1)
}

fn check(pairs: &[Pair]) {
    if !is_x86_feature_detected!("fma") {
        return eprintln!("skipped: this processor has no FMA");
    }
    let mut random = Random(7);
    let cases: Vec<_> = pairs
        .iter()
        .flat_map(|pair| (0..4).map(move |mode| (pair, mode)))
        .collect();
    let forms: Vec<String> = cases
        .iter()
        .map(|((form, _), mode)| form.replace('?', MODES[*mode]))
        .collect();
    let mut rows = |form: &String| {
        let mut input = || match form.ends_with('r') {
            _ if form.contains(".s") && form.starts_with("cvt") => {
                (edgy(&mut random, 64) as i64 >> random.below(64)) as u64
            }
            true => edgy(&mut random, 32),
            false => edgy(&mut random, 64),
        };
        (0..8192).map(|_| [input(), input(), input(), 0]).collect()
    };
    let inputs: Vec<Vec<[u64; 4]>> = forms.iter().map(&mut rows).collect();

    let results = evaluate(
        &forms.iter().map(String::as_str).collect::<Vec<_>>(),
        &inputs,
        false,
    );

    for (index, ((_, host), mode)) in cases.iter().enumerate() {
        let single = forms[index].split(' ').nth(1) == Some("r");
        let canonical = |bits: u64| match single {
            true => (!f32::from_bits(bits as u32).is_nan()).then_some(bits & 0xffff_ffff),
            false => (!f64::from_bits(bits).is_nan()).then_some(bits),
        };
        for (row, result) in inputs[index].iter().zip(&results[index]) {
            assert_eq!(
                canonical(*result),
                canonical(host(*mode as u32, *row)),
                "{} of {row:x?}",
                forms[index]
            );
        }
    }
}

#[test]
fn single_precision() {
    check(&[
        pair!("add.?.f32 r r r", "addss xmm0, xmm1"),
        pair!("sub.?.f32 r r r", "subss xmm0, xmm1"),
        pair!("mul.?.f32 r r r", "mulss xmm0, xmm1"),
        pair!("div.?.f32 r r r", "divss xmm0, xmm1"),
        pair!("sqrt.?.f32 r r", "sqrtss xmm0, xmm0"),
        pair!("fma.?.f32 r r r r", "vfmadd213ss xmm0, xmm1, xmm2"),
    ]);
}

#[test]
fn double_precision() {
    check(&[
        pair!("add.?.f64 d d d", "addsd xmm0, xmm1"),
        pair!("mul.?.f64 d d d", "mulsd xmm0, xmm1"),
        pair!("div.?.f64 d d d", "divsd xmm0, xmm1"),
        pair!("sqrt.?.f64 d d", "sqrtsd xmm0, xmm0"),
        pair!("fma.?.f64 d d d d", "vfmadd213sd xmm0, xmm1, xmm2"),
    ]);
}

#[test]
fn conversions() {
    check(&[
        pair!("cvt.?.f32.f64 r d", "cvtsd2ss xmm0, xmm0"),
        pair!("cvt.?.f32.s32 r r", "cvtsi2ss xmm0, eax"),
        pair!("cvt.?.f32.s64 r d", "cvtsi2ss xmm0, rax"),
        pair!("cvt.?.f64.s64 d d", "cvtsi2sd xmm0, rax"),
    ]);
}
