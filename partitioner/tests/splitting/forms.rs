//! Ways to write an index: each is split, and a part reads no more than it must.

use troika_partitioner::Region;

use crate::harness::{AFFINE, AUX, FORMS, IN, Launch, OUT, floats};

/// Checks what the second part, threads 512 to 1023, reads of `in`. `h` is 7 and `d` is 2.
fn expect_reads(kernels: &[(&str, &[Region])]) {
    let launch = Launch::new([8, 1, 1], [128, 1, 1], [1024, 7, 2]);
    let mut wrong = String::new();
    for &(kernel, expected) in kernels {
        for plan in launch.full_plans(&FORMS, kernel) {
            let found = plan.launch.split.map(|split| {
                let mut footprint = split.parts[1].footprint.clone();
                footprint.may_read.retain(|it| it.start() < AUX);
                (footprint.may_read, footprint.may_write)
            });
            if found != Ok((expected.to_vec(), vec![floats(OUT, 512..1024)])) {
                wrong += &format!("`{kernel}`: {found:x?}\n");
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn shifts_and_masks() {
    let own = [floats(IN, 512..1024)];
    expect_reads(&[
        ("shifted", &[floats(IN, 128..256)]),
        ("shifted_by_argument", &[floats(IN, 128..256)]),
        ("masked", &[floats(IN, 0..64)]),
        ("rounded_down", &[Region::strided(IN + 2048, 4, 256, 8)]),
        ("butterfly", &own),
        ("by_warp_and_lane", &own),
        ("multiplied_in_24_bits", &own),
        ("multiplied_in_24_bits_unsigned", &own),
    ]);
}

#[test]
fn quotients_and_remainders() {
    let (quotients, remainders) = ([floats(IN, 73..147)], [floats(IN, 0..7)]);
    let padded = [floats(IN, 652..1304)];
    expect_reads(&[
        ("divided", &quotients),
        ("divided_unsigned", &quotients),
        ("divided_wide", &quotients),
        ("divided_wide_signed", &[floats(IN, 74..147)]),
        ("divided_by_argument", &quotients),
        ("divided_wide_by_argument", &quotients),
        ("divided_by_multiplying", &quotients),
        ("striding_over_rows_and_columns", &quotients),
        ("modulo", &remainders),
        ("modulo_unsigned", &remainders),
        ("modulo_wide", &remainders),
        ("modulo_argument", &remainders),
        ("padding_rows", &padded),
        ("padding_wide_rows", &padded),
        ("stencil_from_one_index", &[floats(IN, 481..1023)]),
        (
            "transposed_from_one_index",
            &[Region::strided(IN + 64, 64, 400, 32)],
        ),
    ]);
}

#[test]
fn edges_that_clamp_reflect_or_wrap() {
    let periodic = [floats(IN, 0..1), floats(IN, 513..1024)];
    expect_reads(&[
        ("clamped", &[floats(IN, 507..1024)]),
        ("reflected", &[floats(IN, 507..1024)]),
        ("periodic_by_mask", &periodic),
        ("periodic_by_choice", &periodic),
        ("periodic_by_modulo", &periodic),
        ("reversed", &[floats(IN, 0..512)]),
        ("wrapping_back", &[floats(IN, 0..512)]),
        (
            "wrapping_round",
            &[floats(IN, 0..488), floats(IN, 65512..65536)],
        ),
    ]);
}

#[test]
fn indices_of_which_only_bounds_are_known() {
    let table = [floats(IN, 0..100)];
    expect_reads(&[
        ("bounded_data", &table),
        ("guarded_data", &table),
        ("data_modulo", &table),
        ("data_modulo_argument", &[floats(IN, 0..7)]),
    ]);
}

#[test]
fn asynchronous_copies_to_shared_memory() {
    expect_reads(&[("staged_asynchronously", &[floats(IN, 512..1024)])]);
}

#[test]
fn constant_memory() {
    expect_reads(&[
        ("filtered", &[floats(IN, 512..1028)]),
        ("choosing_a_table", &[floats(IN, 512..1024)]),
    ]);
}

#[test]
fn several_arguments_in_one_allocation() {
    let launch = Launch {
        pointers: [OUT + 4000, OUT, OUT + 8000],
        ..Launch::linear()
    };
    for plan in launch.plans(&AFFINE, "add") {
        let footprint = &plan.split.unwrap().parts[1].footprint;
        assert_eq!(
            footprint.may_read,
            [floats(OUT, 512..1000), floats(OUT, 2512..3000)]
        );
        assert_eq!(footprint.must_write, [floats(OUT, 1512..2000)]);
    }
}
