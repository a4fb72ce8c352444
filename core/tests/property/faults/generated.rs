//! Fails each attempt of a generated program in turn, on one device and on merged ones.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use super::is_dispensable;
use crate::play::{Ending, play_on};
use crate::program::{Call, Program, Work};
use crate::setup::{self, Setup};
use crate::simulator::{Attempt, Doom};
use crate::{check_for_leaks, generate, kernel, variable};

const QUICK_COUNT: u64 = 2;
/// Its reset must wait for a copy that is all that a device got of a failed batch.
const RARE_SEED: u64 = 14;

/// Of each kind of attempt, how often the program came to its right end, and how often to an error.
type Tally = BTreeMap<Attempt, [u32; 2]>;

/// The count of attempts, and what became of the one that failed.
fn run(
    program: &Program,
    setup: &Setup,
    doomed: Option<usize>,
) -> Result<(usize, Option<(Attempt, bool)>), String> {
    let (runtime, world) = setup.open();
    world.doom(doomed.map(Doom::Only));
    let played = catch_unwind(AssertUnwindSafe(|| play_on(program, &runtime, &world)));
    let victim = world.victim();
    let describe = |failure: &dyn std::fmt::Display| format!("with {victim:?} failing: {failure}");
    let played = played.map_err(|_| describe(&"it panicked, as shown above"))?;
    let Ending {
        refused,
        is_complete,
    } = played.map_err(|error| describe(&error))?;
    let is_launch = |nth: usize| {
        matches!(
            program.calls[nth],
            Call::Issue {
                work: Work::Launch(_),
                ..
            }
        )
    };
    let is_dispensable = victim.is_some_and(is_dispensable);
    if let Some(nth) = refused.filter(|&nth| is_dispensable && is_launch(nth) || victim.is_none()) {
        return Err(describe(&format!("call {nth} failed, and need not have")));
    }
    drop(runtime);
    check_for_leaks(&world).map_err(|leak| describe(&leak))?;
    Ok((world.attempts(), victim.map(|it| (it.0, is_complete))))
}

fn check(seed: u64, tally: &mut Tally) -> Result<(), String> {
    let mut random = Rng::with_seed(seed);
    let is_large = kernel::one_in(&mut random, 4);
    let program = generate::program(random.fork(), is_large);
    let memory = is_large.then(|| setup::peak_bytes(&program));
    let merged = match seed % 4 {
        3 => Setup::unpooled(&mut random, memory),
        _ => Setup::merged(&mut random, 2 + seed as u8 % 2, memory),
    };
    for setup in [Setup::single(&mut random), merged] {
        let in_context =
            |nth, failure| format!("{program}\n{setup:?}\n\nAttempt {nth:?}, {failure}");
        let (attempts, _) = run(&program, &setup, None).map_err(|it| in_context(None, it))?;
        for nth in 0..attempts {
            let (_, outcome) =
                run(&program, &setup, Some(nth)).map_err(|it| in_context(Some(nth), it))?;
            if let Some((attempt, is_complete)) = outcome {
                tally.entry(attempt).or_default()[usize::from(!is_complete)] += 1;
            }
        }
    }
    Ok(())
}

#[test]
fn a_failure_in_the_back_end_gives_an_error_or_the_right_answer() {
    let seed = variable("TROIKA_TEST_SEED");
    let count = variable("TROIKA_TEST_FAULTS").unwrap_or(seed.map_or(QUICK_COUNT, |_| 1));
    let mut tally = Tally::new();

    let rare = (seed.is_none() && count <= RARE_SEED).then_some(RARE_SEED);
    for seed in (seed.unwrap_or(0)..).take(count as usize).chain(rare) {
        if let Err(failure) = check(seed, &mut tally) {
            panic!("{failure}\nTo replay it, set TROIKA_TEST_SEED={seed}");
        }
    }

    println!("{tally:?}");
    assert!(
        seed.is_some() || tally.len() == Attempt::KINDS,
        "some kind never failed: {tally:?}"
    );
}
