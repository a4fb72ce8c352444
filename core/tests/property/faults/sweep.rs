//! Runs a scenario once for each attempt that it makes, with that attempt failing.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::Value;

use super::is_dispensable;
use super::rig::{Outcome, Rig, Stop};
use crate::check_for_leaks;
use crate::coverage::{self, Coverage};
use crate::setup::Setup;
use crate::simulator::{Attempt, Doom};

pub type Scenario<'a> = &'a dyn Fn(&Rig<'_>) -> Outcome;

/// What became of one run.
pub struct Run {
    attempts: usize,
    pub victim: Option<(Attempt, usize)>,
    /// Whether it came to its end, with no error from a launch.
    pub is_unharmed: bool,
    pub coverage: Coverage,
    pub report: Value,
}

impl Run {
    /// The sum of a field of the report over all kernels.
    pub fn total(&self, field: &str) -> u64 {
        let kernels = self.report["kernels"].as_array().unwrap();
        kernels.iter().map(|it| it[field].as_u64().unwrap()).sum()
    }
}

fn attempt(setup: &Setup, scenario: Scenario<'_>, doom: Option<Doom>) -> Result<Run, String> {
    let (runtime, world) = setup.open();
    let rig = Rig::open(&runtime, &world, doom).unwrap();
    let outcome = scenario(&rig);
    let (attempts, victim) = (world.attempts(), world.victim());
    let fail = |what: String| Err(format!("with {victim:?} failing, {what}"));
    world.relent();
    let is_stuck = || rig.seats.iter().any(|it| it.context.synchronize().is_err());
    match &outcome {
        Err(Stop::Wrong(what)) => return fail(what.clone()),
        Err(Stop::Refused(error)) if !is_stuck() => {
            return fail(format!("a call fails for good in sound contexts: {error}"));
        }
        _ => {}
    }
    let has_refused_work = rig.has_refused_work.get();
    if has_refused_work && setup.merge.is_some() && victim.is_some_and(is_dispensable) {
        return fail("a launch was refused, and could have run whole".into());
    }
    let mut coverage = world.take_coverage();
    coverage.count_report(&runtime.report(), true);
    if coverage.get(coverage::FAULTED) > 0 {
        return fail(format!("there were {}", coverage::FAULTED));
    }
    let report = serde_json::to_value(runtime.report()).unwrap();
    rig.close().unwrap();
    // Work that the resets did not wait for now meets freed memory.
    world.drain();
    if let Err(fault) = world.check() {
        return fail(format!("there was a fault {fault}"));
    }
    if let Some(bytes) = (runtime.devices().iter().map(|it| it.used_bytes())).find(|&it| it > 0) {
        return fail(format!("{bytes} bytes still count against a device"));
    }
    drop(runtime);
    check_for_leaks(&world).map_err(|leak| format!("with {victim:?} failing, {leak}"))?;
    Ok(Run {
        attempts,
        victim,
        is_unharmed: outcome.is_ok() && !has_refused_work,
        coverage,
        report,
    })
}

fn run_softly(setup: &Setup, scenario: Scenario<'_>, doom: Option<Doom>) -> Result<Run, String> {
    let outcome = catch_unwind(AssertUnwindSafe(|| attempt(setup, scenario, doom)));
    (outcome.unwrap_or(Err("it panicked, as shown above".into())))
        .map_err(|failure| format!("{doom:?}: {failure}"))
}

pub fn run(setup: &Setup, scenario: Scenario<'_>, doom: Option<Doom>) -> Run {
    run_softly(setup, scenario, doom).unwrap_or_else(|failure| panic!("{setup:?}\n{failure}"))
}

/// Gives the run in which nothing fails, for the caller to see that it did what it was meant to.
pub fn sweep(setup: &Setup, scenario: Scenario<'_>) -> Run {
    let sound = run(setup, scenario, None);
    assert!(sound.is_unharmed && sound.attempts > 0);
    let mut failures = Vec::new();
    for nth in 0..sound.attempts {
        match run_softly(setup, scenario, Some(Doom::Only(nth))) {
            // If the runtime got round it, it may have tried again.
            Ok(run) if run.is_unharmed => {
                failures.extend(run_softly(setup, scenario, Some(Doom::From(nth))).err());
            }
            outcome => failures.extend(outcome.err()),
        }
    }
    assert!(failures.is_empty(), "{setup:?}\n{}", failures.join("\n"));
    sound
}
