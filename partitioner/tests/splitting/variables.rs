//! What a launch does outside replicable memory, and whether it could run elsewhere.

use crate::harness::{AFFINE, AUX, IN, Launch, OUT, PINNED, SHARING, WHOLE};

#[test]
fn a_variable_that_is_only_read_is_a_constant() {
    for (kernel, name) in [
        ("scaled", "factor"),
        ("weighted", "weights"),
        ("reading_total", "total"),
    ] {
        for plan in Launch::linear().full_plans(&WHOLE, kernel) {
            assert!(
                plan.launch.split.is_ok() && plan.movable.is_some(),
                "{kernel}"
            );
            assert_eq!(plan.constants, [name]);
            assert_eq!((plan.strays, plan.reads_outside), (false, false));
        }
    }
}

#[test]
fn a_variable_that_has_its_initial_value_need_not_be_copied() {
    let launch = Launch {
        host_saw_variables: false,
        ..Launch::linear()
    };
    for plan in launch.full_plans(&AFFINE, "sines") {
        assert!(plan.launch.split.is_ok() && plan.constants.is_empty());
    }
    for plan in launch.full_plans(&WHOLE, "reading_total") {
        assert_eq!(plan.constants, ["total"]);
    }
}

#[test]
fn a_launch_that_leaves_the_arena_says_in_which_direction() {
    for (source, kernel, pointers, expected) in [
        (&AFFINE, "add", [OUT, PINNED, AUX], (false, true)),
        (&AFFINE, "add", [PINNED, IN, AUX], (true, false)),
        (&SHARING, "sum", [PINNED, IN, AUX], (true, true)),
        (&WHOLE, "setting_total", [OUT, IN, AUX], (true, true)),
        (
            &WHOLE,
            "glancing_at_a_variable",
            [OUT, IN, AUX],
            (true, true),
        ),
        (&WHOLE, "chasing", [OUT, IN, AUX], (true, true)),
    ] {
        let launch = Launch {
            pointers,
            ..Launch::linear()
        };
        for plan in launch.full_plans(source, kernel) {
            assert_eq!((plan.strays, plan.reads_outside), expected, "{kernel}");
            assert!(
                plan.movable.is_none() && plan.constants.is_empty(),
                "{kernel}"
            );
        }
    }
}

#[test]
fn blocks_that_talk_only_to_each_other_can_move_together() {
    for (source, kernel, offsets) in [
        (&SHARING, "tickets", Some(vec![0, 16])),
        (&WHOLE, "fenced", Some(vec![0, 8])),
        (&WHOLE, "shifting_in_place", Some(vec![0])),
        (&WHOLE, "waiting", None),
        (&WHOLE, "timed", None),
        (&WHOLE, "storing_a_pointer", None),
    ] {
        for plan in Launch::linear().full_plans(source, kernel) {
            assert!(plan.launch.split.is_err(), "{kernel}");
            assert_eq!(plan.movable, offsets, "{kernel}");
        }
    }
}
