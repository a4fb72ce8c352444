//! Single instructions at their edges, as vectors and as scalars.

use crate::harness::{Random, address, evaluate, kernel, launch};

fn number(text: &str) -> u64 {
    if let Some(hex) = text.strip_prefix("0x") {
        u64::from_str_radix(hex, 16).unwrap()
    } else if let Some(float) = text.strip_suffix('f') {
        float.parse::<f32>().unwrap().to_bits().into()
    } else if let Some(double) = text.strip_suffix('d') {
        double.parse::<f64>().unwrap().to_bits()
    } else {
        text.parse::<i64>().unwrap() as u64
    }
}

fn check_section(name: &str) {
    let section = include_str!("instructions.txt")
        .split_once(&format!("[{name}]\n"))
        .unwrap()
        .1;
    let lines = section
        .lines()
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with('#'));
    let (forms, cases): (Vec<_>, Vec<Vec<_>>) = lines
        .map(|line| line.split_once(": ").unwrap())
        .map(|(form, cases)| {
            (
                form,
                cases
                    .split("; ")
                    .map(|case| case.split_once(" = ").unwrap())
                    .collect(),
            )
        })
        .unzip();
    let row = |(inputs, _): &(&str, &str)| {
        std::array::from_fn(|i| inputs.split(' ').nth(i).map_or(0, number))
    };
    let inputs: Vec<Vec<[u64; 4]>> = cases
        .iter()
        .map(|cases| cases.iter().map(row).collect())
        .collect();

    let mut wrong = Vec::new();
    for uniform in [false, true] {
        for ((form, cases), results) in forms
            .iter()
            .zip(&cases)
            .zip(evaluate(&forms, &inputs, uniform))
        {
            let mask = match form.split(' ').nth(1) {
                Some("h") => 0xffff,
                Some("d") => u64::MAX,
                _ => 0xffff_ffff,
            };
            for ((inputs, expected), result) in cases.iter().zip(results) {
                let right = if *expected == "nan" {
                    f32::from_bits(result as u32).is_nan()
                } else {
                    number(expected) & mask == result
                };
                if !right {
                    wrong.push(format!(
                        "{form}: {inputs} gave {result:#x}, not {expected} (uniform: {uniform})"
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn integers() {
    check_section("integers");
}

#[test]
fn bits() {
    check_section("bits");
}

#[test]
fn comparisons() {
    check_section("comparisons");
}

#[test]
fn floats() {
    check_section("floats");
}

#[test]
fn conversions() {
    check_section("conversions");
}

#[test]
fn approximations_are_within_the_specifications_bounds() {
    // The form, its reference, the range of its inputs, and its absolute and relative bounds.
    type Case = (&'static str, fn(f64) -> f64, (f64, f64), (f64, f64));
    let cases: [Case; 6] = [
        (
            "ex2.approx.f32 r r",
            f64::exp2,
            (-120.0, 120.0),
            (0.0, 2f64.powi(-22)),
        ),
        (
            "lg2.approx.f32 r r",
            f64::log2,
            (0.0, 8.0),
            (0.0, 2f64.powi(-22)),
        ),
        (
            "sin.approx.f32 r r",
            f64::sin,
            (-300.0, 300.0),
            (2f64.powi(-21), 0.0),
        ),
        (
            "cos.approx.f32 r r",
            f64::cos,
            (-300.0, 300.0),
            (2f64.powi(-21), 0.0),
        ),
        (
            "tanh.approx.f32 r r",
            f64::tanh,
            (-3.0, 3.0),
            (0.0, 2f64.powi(-11)),
        ),
        (
            "rsqrt.approx.f32 r r",
            |x| 1.0 / x.sqrt(),
            (0.0, 100.0),
            (0.0, 2f64.powf(-22.9)),
        ),
    ];
    let mut random = Random(1);
    let inputs = cases.map(|(_, _, (low, high), _)| {
        let mut sample = || low + (high - low) * random.bits() as f64 / u64::MAX as f64;
        (0..20_000)
            .map(|_| [(sample() as f32).to_bits().into(), 0, 0, 0])
            .collect::<Vec<[u64; 4]>>()
    });

    let results = evaluate(&cases.map(|case| case.0), &inputs, false);

    for (((form, reference, _, (absolute, relative)), inputs), results) in
        cases.iter().zip(inputs).zip(results)
    {
        for (input, result) in inputs.iter().zip(results) {
            let [x, y] = [input[0], result].map(|bits| f64::from(f32::from_bits(bits as u32)));
            assert!(
                (y - reference(x)).abs() <= absolute + relative * reference(x).abs(),
                "{form}: {x} gave {y}"
            );
        }
    }
}

#[test]
fn carries_run_through_a_chain() {
    let kernel = kernel(
        "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%in];
        add.cc.u32 %r4, %r0, %r1; addc.cc.u32 %r5, %r0, 0; addc.u32 %r6, 0, 0;
        mad.lo.cc.u32 %r7, %r0, %r0, %r0; madc.hi.u32 %r8, %r0, %r0, 0;
        sub.cc.u32 %r9, %r2, %r1; subc.cc.u32 %r10, %r2, %r2; subc.u32 %r11, %r3, 0;
        st.global.v4.u32 [%out], {%r4, %r5, %r6, %r7}; st.global.v4.u32 [%out+16], {%r8, %r9, %r10, %r11};",
    );
    let (mut input, mut output) = ([u32::MAX, 1, 0, 5], [9u32; 8]);

    launch(
        &kernel,
        [1; 3],
        [1; 3],
        &[address(&mut input), address(&mut output)],
    )
    .unwrap();

    assert_eq!(output, [0, 0, 1, 0, u32::MAX, u32::MAX, u32::MAX, 4]);
}
