//! Troika among a process's forks, signals and exits.

use std::os::unix::process::ExitStatusExt;

use troika_tests::programs::{ENDURANCE, LIFETIME};
use troika_tests::{Nvcc, Setup, Target, test_on};

test_on!(merging:
    a_process_goes_on_after_a_fork_its_own_signals_and_unloading,
    a_process_ends_though_a_kernel_never_would,
    the_long_runs_check_their_results,
);

/// The exit status or the signal is the same in both modes.
fn expect_ending(target: Target, how: &str, ending: (Option<i32>, Option<i32>)) {
    let Some(build) = LIFETIME.build(Nvcc::V13) else {
        return;
    };
    for setup in Setup::both_modes(target) {
        let output = setup.run(&build, &[how]).output;
        assert_eq!(
            (output.status.code(), output.status.signal()),
            ending,
            "{output}"
        );
    }
}

fn a_process_goes_on_after_a_fork_its_own_signals_and_unloading(target: Target) {
    for how in ["fork", "handle", "unload"] {
        expect_ending(target, how, (Some(0), None));
    }
}

fn a_process_ends_though_a_kernel_never_would(target: Target) {
    expect_ending(target, "exit", (Some(7), None));
    expect_ending(target, "exit_aside", (Some(7), None));
    expect_ending(target, "interrupt", (None, Some(2)));
}

fn the_long_runs_check_their_results(target: Target) {
    if let Some(build) = ENDURANCE.build(Nvcc::V13) {
        let outcome = Setup::merged(target).run(&build, &["1000", "100"]);
        assert_eq!(outcome.report().kernel("shift").split_launches, 1100);
        outcome.output.expect_exit(0);
    }
}
