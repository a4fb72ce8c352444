//! Merged mode under provocation. `programs/merged.cu` checks the results, and says what should
//! have become of its launches; the report must agree.

use troika_tests::programs::{CUBLAS, MERGED};
use troika_tests::{Nvcc, Outcome, Setup, Target, test_on};

test_on!(all: results_and_plans_are_right);
test_on!(gpu_slices: cublas_runs_between_split_launches);

fn results_and_plans_are_right(target: Target) {
    for build in MERGED.builds() {
        for setup in Setup::merged(target).both_links() {
            let results = setup.run_cases(&build);
            if target.devices() > 1 {
                check_plans(setup, &results.outcome);
            }
        }
    }
}

fn check_plans(setup: Setup, outcome: &Outcome) {
    let report = outcome.report();
    let mut wrong = String::new();
    for line in outcome.output.labelled("expect") {
        let (name, counts) = line.split_once(' ').expect("a kernel and its counts");
        let counts: Vec<u64> = counts
            .split(' ')
            .map(|count| count.parse().expect("a count"))
            .collect();
        let [split, whole, either] = counts[..] else {
            panic!("expected three counts in `{line}`");
        };
        let kernel = report.kernel(name);
        if kernel.launches != split + whole + either
            || !(split..=split + either).contains(&kernel.split_launches)
            || !kernel.explains_every_launch()
        {
            wrong += &format!(
                "expected {split} split, {whole} whole, {either} either way: {kernel:?}\n"
            );
        }
    }
    assert!(wrong.is_empty(), "{setup:?}\n{wrong}");
    assert_eq!(
        report.kernels.len(),
        outcome.output.labelled("expect").count(),
        "{report:#?}"
    );
}

fn cublas_runs_between_split_launches(target: Target) {
    let Some(build) = CUBLAS.build(Nvcc::V13) else {
        return;
    };
    let results = Setup::merged(target).run_cases(&build);
    if results.skipped.is_empty() {
        assert_eq!(results.outcome.report().kernel("add_one").split_launches, 4);
    }
}
