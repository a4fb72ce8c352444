//! What runs whole, why, and whether its footprint is still known.

use troika_partitioner::{Region, Unsplit, plan_launch};
use troika_ptx::analysis::summarize;

use crate::harness::{AFFINE, AUX, Compiled, IN, Launch, OUT, PINNED, SIZE, WHOLE};

#[derive(Debug, PartialEq, Clone, Copy)]
enum Whole {
    Known,
    Opaque,
}
use Whole::{Known, Opaque};

fn expect(launch: &Launch, source: &[Compiled], kernel: &str, reason: &str, whole: Whole) {
    for plan in launch.plans(source, kernel) {
        let found = plan.split.expect_err(kernel).to_string();
        assert!(found.starts_with(reason), "`{kernel}`: {found}");
        assert_eq!(
            if plan.whole.is_some() { Known } else { Opaque },
            whole,
            "{kernel}"
        );
    }
}

#[test]
fn each_kernel_that_cannot_be_split_says_why() {
    let escapes = "it stores a pointer, or uses one as a number";
    let unknown = "it uses an address that is not based on one pointer argument";
    for (kernel, reason, whole) in [
        (
            "histogram",
            "it uses atomic operations on global memory",
            Known,
        ),
        (
            "volatile_copy",
            "it uses volatile or ordered accesses",
            Known,
        ),
        ("fenced", "it uses a memory fence (PTX line ", Known),
        ("timed", "it reads `%clock64`", Known),
        ("printing", "it calls `vprintf`", Opaque),
        ("peeking_once", "it calls `_Z4peekPf`", Opaque),
        (
            "textured",
            "it uses `tex`, whose accesses are not analysed",
            Opaque,
        ),
        ("clustered", "it uses thread block clusters", Known),
        ("weighted", "it uses the module variable `weights`", Known),
        ("scaled", "it uses the module variable `factor`", Known),
        ("chasing", unknown, Opaque),
        ("walking_a_list", unknown, Opaque),
        ("storing_a_pointer", escapes, Known),
        ("sharing_a_pointer", escapes, Known),
        ("hashing_a_pointer", escapes, Known),
        ("comparing_with_a_number", escapes, Known),
        ("indexing_its_arguments", escapes, Known),
        (
            "scatter",
            "it writes at addresses that depend on data",
            Known,
        ),
        (
            "setting_a_flag",
            "different blocks may write the same bytes",
            Known,
        ),
        (
            "wrapping_index",
            "different blocks may write the same bytes",
            Known,
        ),
        (
            "shifting_in_place",
            "a block may read what another writes",
            Known,
        ),
        ("not_in_the_module", "its PTX could not be read", Opaque),
    ] {
        let launch = Launch {
            sizes: [1000, 0, 1],
            n: IN + 2 * SIZE,
            ..Launch::linear()
        };
        expect(&launch, &WHOLE, kernel, reason, whole);
    }
}

#[test]
fn arguments_can_forbid_a_split() {
    let with = |pointers| Launch {
        pointers,
        ..Launch::linear()
    };
    expect(
        &with([OUT, OUT + 4, AUX]),
        &AFFINE,
        "add",
        "a block may read what another writes",
        Known,
    );
    expect(
        &with([OUT, OUT, AUX]),
        &AFFINE,
        "gather",
        "it reads what it writes at addresses that",
        Known,
    );
    expect(
        &with([OUT, PINNED, AUX]),
        &AFFINE,
        "add",
        "it accesses pinned, managed or other",
        Known,
    );
    expect(
        &with([OUT + SIZE - 40, IN, AUX]),
        &AFFINE,
        "add",
        "it may access memory outside",
        Opaque,
    );
    // It may have been biased, and belong to an allocation that only the indices lead to.
    expect(
        &with([OUT, IN + SIZE - 4, AUX]),
        &AFFINE,
        "gather",
        "it may access memory outside",
        Opaque,
    );
    // A pointer just before its allocation, as one-based indexing makes.
    expect(
        &with([OUT - 4, IN, AUX]),
        &AFFINE,
        "add",
        "it uses an address that is not based",
        Opaque,
    );
}

#[test]
fn a_shape_can_forbid_a_split() {
    let with = |grid| Launch::new(grid, [128, 1, 1], [i32::MAX >> 5, 0, 0]);
    expect(
        &with([1, 1, 1]),
        &AFFINE,
        "add",
        "its grid has only one block",
        Known,
    );
    expect(
        &with([0, 1, 1]),
        &AFFINE,
        "add",
        "its grid is empty",
        Opaque,
    );
    expect(
        &with([1, 2, 1]),
        &AFFINE,
        "add",
        "different blocks may write the same bytes",
        Known,
    );
    expect(
        &with([2, 1, 1]),
        &AFFINE,
        "grid_stride",
        "its parts would write too many",
        Known,
    );
    expect(
        &Launch {
            weights: vec![1],
            ..Launch::linear()
        },
        &AFFINE,
        "add",
        "there is only one device",
        Known,
    );
}

#[test]
fn too_few_arguments_are_refused() {
    let launch = Launch::linear();
    for compiled in AFFINE.iter() {
        let plan = plan_launch(
            &summarize(&compiled.module, "add"),
            launch.shape,
            &[0; 9],
            &launch,
            &[1, 1],
        );
        assert_eq!(
            (plan.whole, plan.split),
            (None, Err(Unsplit::InvalidLaunch))
        );
    }
}

#[test]
fn an_obstacle_that_these_arguments_never_reach_does_not_count() {
    for plan in Launch::linear().plans(&WHOLE, "printing") {
        assert_eq!(plan.split.unwrap().parts.len(), 2);
    }
}

#[test]
fn a_variable_that_nothing_can_have_changed_does_not_count() {
    let launch = Launch {
        host_saw_variables: false,
        ..Launch::linear()
    };
    for plan in [
        launch.plans(&AFFINE, "sines"),
        launch.plans(&WHOLE, "weighted"),
    ]
    .concat()
    {
        assert_eq!(plan.split.unwrap().parts.len(), 2);
    }
    expect(
        &launch,
        &WHOLE,
        "reading_total",
        "it uses the module variable `total`",
        Known,
    );
}

#[test]
fn an_atomic_counts_as_a_read_and_an_uncertain_write() {
    for plan in Launch::linear().plans(&WHOLE, "counting_in_a_loop") {
        let (whole, counter) = (plan.whole.unwrap(), Region::contiguous(OUT..OUT + 4));
        assert_eq!(whole.may_read, [counter, Region::contiguous(IN..IN + 4000)]);
        assert_eq!((whole.may_write, whole.must_write), (vec![counter], vec![]));
    }
}

#[test]
fn only_a_repeated_look_at_shared_state_is_polling() {
    for compiled in WHOLE.iter() {
        let may_poll = |kernel: &&str| summarize(&compiled.module, kernel).may_poll();
        let polling: Vec<_> = compiled.module.kernel_names().filter(may_poll).collect();
        assert_eq!(
            polling,
            ["waiting", "waiting_past_the_cache", "waiting_in_a_callee"]
        );
        assert!(may_poll(&"not_in_the_module"));
        let split = |kernel| Launch::linear().plan(&compiled.module, kernel).split;
        assert_eq!(split("waiting_past_the_cache"), Err(Unsplit::Polls));
        assert!(split("streaming_past_the_cache").is_ok());
    }
}
