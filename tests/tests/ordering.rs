//! The order of work between queues and threads.

use troika_tests::programs::{COPIES, MERGED, ORDERING};
use troika_tests::{Link, Nvcc, Setup, Target, test_on};

mod threads_and_polling_kernels {
    super::test_on!(@gpu threads_and_polling_kernels);
    super::test_on!(@each threads_and_polling_kernels: on_cpu_2 Cpu(2));
}

const DELAYED: &[(&str, &str)] = &[("TROIKA_DELAY", "1")];

fn threads_and_polling_kernels(target: Target) {
    let Some(build) = ORDERING.build(Nvcc::V13) else {
        return;
    };
    for setup in Setup::both_modes(target).flat_map(Setup::both_links) {
        let results = setup.run_cases(&build);
        if setup.merge.is_some() && results.has_passed("sixteen_threads_share_the_primary_contexts")
        {
            assert!(results.outcome.report().kernel("mirror").split_launches > 0);
        }
    }
}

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
        link: Some(Link::Staged),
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
