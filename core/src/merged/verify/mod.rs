//! `--verify`: runs a split launch whole as well, and compares.
//!
//! Memory is read before the launch and after its parts have run. Then home gets the old bytes
//! back and runs the program's own kernel. The plan says nothing about what is compared: it only
//! helps to tell a legal difference from a wrong one.

mod buffers;
mod elements;
mod evidence;
mod float;
mod judge;
mod product;
mod snapshot;
mod subject;
mod tolerance;
mod trial;
mod turns;

use std::ops::Range;
use std::time::Duration;

use parking_lot::Mutex;
use troika_partitioner::{Job, Shared};

use self::elements::Elements;
use self::judge::Case;
use self::snapshot::Snapshot;
use self::subject::Subjects;
use self::trial::{Run, Trial};
pub(crate) use self::turns::Turn;
use self::turns::{Alone, Turns};
use super::Merged;
use super::launch::Outcome;
use crate::backend::Launch;
use crate::report::Verdict;
use crate::{Error, Function, Result, Stream, notice};

/// How often a thread that waits to be alone looks whether it ever will be.
const PATIENCE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Verifier {
    turns: Turns,
    kept: Mutex<Kept>,
}

/// What one launch leaves for the next.
#[derive(Default)]
struct Kept {
    subjects: Subjects,
    /// Memory before the launch, after its parts, after the whole run, and after any further run.
    snapshots: [Snapshot; 4],
}

impl Merged {
    /// Waits until no other thread is verifying a launch. None starts while the result lives.
    pub(crate) fn turn(&self) -> Option<Turn<'_>> {
        let verifies = self.workers.machine.verifies;
        verifies.then(|| self.verifier.turns.share()).flatten()
    }

    /// Stops other threads' calls and waits for all work, or says why nothing may be split.
    fn be_alone(&self, stream: &Stream) -> Result<std::result::Result<Alone<'_>, &'static str>> {
        // Behind a gate, neither other threads' calls nor their work can be waited for.
        let alone = loop {
            let alone = self.verifier.turns.take_all(PATIENCE);
            if let Some(reason) = self.lock()?.obstacle() {
                return Ok(Err(reason));
            }
            if let Some(alone) = alone {
                break alone;
            }
        };
        stream.check_not_capturing()?;
        stream.context.wait_for_work()?;
        Ok(Ok(alone))
    }

    /// Calls `issue`, which puts the launch's parts in `stream` or declines to. The caller holds
    /// no lock and is not issuing work.
    pub(super) fn verified<'a>(
        &self,
        stream: &Stream,
        function: &Function,
        launch: &Launch<'_>,
        job: &Job<'_>,
        issue: impl FnOnce() -> Result<Outcome<'a>>,
    ) -> Result<Outcome<'a>> {
        let _alone = match self.be_alone(stream)? {
            Ok(alone) => alone,
            Err(reason) => return Ok(Outcome::Whole(reason)),
        };
        let (context, name) = (&stream.context, function.name().to_string_lossy());
        let Kept {
            subjects,
            snapshots: [before, parts, whole, spare],
        } = &mut *self.verifier.kept.lock();
        let prepared = subjects.of(function).and_then(|subject| {
            let buffers = buffers::of_launch(self, function, launch, subject)?;
            for snapshot in [&mut *before, &mut *parts, &mut *whole] {
                snapshot.fit(context, &buffers)?;
            }
            Ok((subject, buffers))
        });
        let (subject, buffers) = match prepared {
            Ok(prepared) => prepared,
            Err(cause) => {
                tell_unverified(&name, &cause);
                return issue();
            }
        };

        before.take(stream, &buffers)?;
        if let declined @ Outcome::Whole(_) = issue()? {
            return Ok(declined);
        }
        // From here on the launch can be neither undone nor made again.
        let stuck = |error| context.fail(error);
        parts.take(stream, &buffers).map_err(stuck)?;

        let mut trial = Trial::new(stream, (function, launch), subject, &buffers, before);
        trial.note_changes(parts);
        trial.run(Run::Whole, whole).map_err(stuck)?;
        let unequal = parts.unequal(whole, &buffers);
        let verdict = if unequal.is_empty() {
            Ok(Verdict::Equal)
        } else {
            trial.keep(&unequal).map_err(stuck)?;
            trial.note_changes(whole);
            let shared = &shared_in_originals(job);
            let case = Case {
                elements: Elements::new(&buffers, shared, &subject.sums, before),
                split: job.parts,
                shared,
                parts,
                whole,
            };
            case.judge(&mut trial, spare)
        };
        trial.finish(whole).map_err(stuck)?;
        match verdict {
            Ok(verdict) => function.counters.count_verdict(&subject.name, verdict),
            Err(cause) => tell_unverified(&name, &cause),
        }
        Ok(Outcome::Split)
    }
}

/// The parts know a module's variable by its shadow, and the program's own kernel does not.
fn shared_in_originals(job: &Job<'_>) -> Vec<Shared> {
    let moved = |shared: &Shared| {
        let Range { start, end } = shared.range;
        let original = job.variables.iter().find_map(|variable| {
            let within = start.checked_sub(variable.shadow)?;
            (variable.original.start.checked_add(within))
                .filter(|at| variable.original.contains(at))
        });
        Shared {
            range: original.map_or(start..end, |at| at..at + (end - start)),
            ..shared.clone()
        }
    };
    job.shared.iter().map(moved).collect()
}

fn tell_unverified(name: &str, cause: &Error) {
    notice(&format!("--verify cannot check `{name}`: {cause}"));
}
