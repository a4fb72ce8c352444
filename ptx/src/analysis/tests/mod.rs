//! How much work the analysis does, and what happens when it may do no more.

mod shapes;

use super::{Cause, Summary, summarize, summarize_within};
use crate::budget::Budget;
use crate::ir::Module;
use crate::parse;
use crate::rewrite::inline_within;
use shapes::{EXPLOSIVE, ORDINARY, each, module};

fn analysed(module: &Module, budget: &Budget) -> Summary {
    let inlined = inline_within(module, "k", budget);
    summarize_within(inlined.as_ref().unwrap_or(module), "k", budget)
}

fn is_too_large(summary: &Summary) -> bool {
    summary
        .program()
        .is_err_and(|it| it.cause == Cause::TooLarge)
}

#[test]
fn ten_times_the_kernel_is_ten_times_the_work() {
    for (name, shape) in ORDINARY {
        let [usual, large] = [100, 1000].map(|size| {
            let budget = Budget::default();
            let summary = analysed(&parse(&shape(size)).unwrap(), &budget);
            assert_eq!(summary.program().err(), None, "{name}");
            budget.used()
        });

        assert!(large <= 11 * usual, "{name}: {usual}, then {large}");
    }
}

#[test]
fn wherever_the_budget_runs_out_nothing_of_the_analysis_is_used() {
    for (name, shape) in ORDINARY {
        let (module, ample) = (parse(&shape(100)).unwrap(), Budget::default());
        summarize_within(&module, "k", &ample);

        for limit in (0..16)
            .map(|part| ample.used() * part / 16)
            .chain([ample.used() - 1])
        {
            let summary = summarize_within(&module, "k", &Budget::of(limit));
            assert!(is_too_large(&summary), "{name} within {limit}");
        }
    }
}

#[test]
fn a_kernel_that_was_not_searched_for_polling_may_poll() {
    let module = parse(&module("", "")).unwrap();

    assert!(!summarize(&module, "k").may_poll());
    assert!(summarize_within(&module, "k", &Budget::of(0)).may_poll());
}

#[test]
fn of_functions_with_no_body_only_system_calls_cannot_poll() {
    let may_poll = |name: &str| {
        let text = module(
            &format!(".extern .func {name}();"),
            &format!("call {name};"),
        );
        summarize(&parse(&text).unwrap(), "k").may_poll()
    };

    assert!(!may_poll("malloc") && !may_poll("__cuda_syscall_aligned_malloc"));
    assert!(may_poll("elsewhere"));
}

#[test]
fn work_that_grows_faster_than_the_text_stops_at_the_budget() {
    let limit = 2_000_000;

    for (name, shape) in EXPLOSIVE {
        let budget = Budget::of(limit);
        let summary = analysed(&parse(&shape(500)).unwrap(), &budget);

        assert!(is_too_large(&summary), "{name}");
        assert!(budget.used() < 2 * limit, "{name}: {}", budget.used());
    }
}

#[test]
fn inlining_that_multiplies_a_function_is_given_up() {
    let leaf = format!(".func leaf() {{ {} }}", "st.global.u32 [0], 1;".repeat(200));
    let callers = each(200, |i| format!(".func f{i}() {{ call leaf; }}"));
    let text = module(&(leaf + &callers), &each(200, |i| format!("call f{i};")));
    let (module, limit) = (parse(&text).unwrap(), 1_000_000);
    let budget = Budget::of(limit);

    assert!(inline_within(&module, "k", &budget).is_none());
    assert!(budget.used() < 2 * limit, "{}", budget.used());
}
