//! The order of work between queues and threads.

use troika_tests::programs::{COPIES, MERGED};
use troika_tests::{Nvcc, Setup, Target};

const DELAYED: &[(&str, &str)] = &[("TROIKA_DELAY", "1")];

#[test]
fn split_launches_keep_their_order_under_delays() {
    let Some(build) = MERGED.build(Nvcc::V13) else {
        return;
    };
    // The checked mode adds work, and with it edges that could hide a missing one.
    let setup = Setup {
        variables: DELAYED,
        ..Setup::merged(Target::Cpu(3)).unchecked()
    };
    let cases = [
        "streams_fork_and_join_through_events",
        "a_copy_releases_a_polling_kernel_with_split_work_behind_it",
        "a_held_stream_does_not_hold_a_reader_of_the_same_input",
    ];
    for setup in setup.both_links() {
        setup.run_named_cases(&build, &cases);
    }
}

#[test]
fn copies_keep_their_order_under_delays() {
    let Some(build) = COPIES.build(Nvcc::V13) else {
        return;
    };
    let setup = Setup {
        variables: DELAYED,
        link: Some(troika_tests::Link::Staged),
        ..Setup::explicit(Target::Cpu(2))
    };
    let cases = [
        "a_consumer_behind_an_event_sees_all_of_a_slow_copy",
        "many_streams_copy_at_once",
    ];
    setup.run_named_cases(&build, &cases);
}

#[test]
fn a_delay_that_is_no_seed_is_refused() {
    let Some(build) = COPIES.build(Nvcc::V13) else {
        return;
    };
    let setup = Setup {
        variables: &[("TROIKA_DELAY", "soon")],
        ..Setup::explicit(Target::Cpu(2))
    };
    let output = setup.run(&build, &["rows_cross_devices"]).output;
    (output.expect_exit(1)).expect_message(&["TROIKA_DELAY", "`soon`"]);
}
