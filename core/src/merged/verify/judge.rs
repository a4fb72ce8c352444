//! Decides whether one device could have given the parts' result, by running the launch in other orders.

use std::ops::Range;

use troika_partitioner::{Method, Part, Shared};

use super::elements::{Element, Elements};
use super::evidence::{Evidence, Finding, Surroundings, Witness};
use super::snapshot::Snapshot;
use super::trial::{Blocks, Run, Trial};
use crate::Result;
use crate::report::{Difference, Verdict};

/// Elements that are judged by one series of runs. This bounds the memory that judging takes.
const BATCH: usize = 1 << 19;

/// The slices of each part in the run that takes the blocks backwards.
const SLICES: u32 = 8;

/// Whole runs that get the last chance to show a race, or the spread of a sum.
const LAST_RUNS: usize = 6;

/// A launch whose parts did not give the bytes that its whole run gave.
pub(super) struct Case<'a> {
    pub elements: Elements<'a>,
    pub split: &'a [Part],
    pub shared: &'a [Shared],
    pub parts: &'a Snapshot,
    pub whole: &'a Snapshot,
}

/// The runs made for one batch of elements, and what they have shown.
struct Hearing<'a, 'b> {
    case: &'a Case<'a>,
    trial: &'a mut Trial<'b>,
    result: &'a mut Snapshot,
    parts_interact: bool,
    evidence: Vec<Evidence>,
    /// By buffer.
    around: Vec<Surroundings>,
}

impl Case<'_> {
    pub fn judge(&self, trial: &mut Trial<'_>, spare: &mut Snapshot) -> Result<Verdict> {
        let mut unequal = self.elements.unequal(self.parts, self.whole).peekable();
        let results = [self.elements.before, self.parts, self.whole];
        let evidence = |it: Element| Evidence::new(it, results.map(|result| it.bits(result)));
        let mut verdict = Verdict::Equal;
        while unequal.peek().is_some() {
            let mut hearing = Hearing {
                case: self,
                trial,
                result: spare,
                parts_interact: self.parts_interact(),
                evidence: unequal.by_ref().take(BATCH).map(evidence).collect(),
                around: vec![Surroundings::default(); self.elements.buffers.len()],
            };
            hearing.hold()?;
            if let Some(wrong) = hearing.first(Finding::Wrong) {
                return Ok(Verdict::Differs(self.describe(wrong)));
            }
            if let (Verdict::Equal, Some(racy)) = (&verdict, hearing.first(Finding::Race)) {
                verdict = Verdict::Races(self.describe(racy));
            }
        }
        Ok(verdict)
    }

    fn parts_interact(&self) -> bool {
        let parts = self.split;
        let reads_from = |reader: &Part, writer: &Part| {
            let mut written = writer.footprint.may_write.iter();
            written.any(|it| {
                reader
                    .footprint
                    .may_read
                    .iter()
                    .any(|read| read.may_overlap(it))
            })
        };
        let is_twin = |it: &Shared| matches!(it.method, Method::Twin { .. });
        let mut pairs = (0..parts.len()).flat_map(|a| (0..parts.len()).map(move |b| (a, b)));
        self.shared.iter().any(is_twin)
            || pairs.any(|(a, b)| a != b && reads_from(&parts[a], &parts[b]))
    }

    /// The floating-point sums to which each part adds in a copy of its own.
    fn private_sums(&self) -> Vec<Range<u64>> {
        let is_sum = |it: &&Shared| matches!(it.method, Method::Private(sum) if sum.ty.is_float());
        let sums = self.shared.iter().filter(is_sum);
        sums.map(|it| it.range.clone()).collect()
    }

    fn describe(&self, element: Element) -> Difference {
        let (parts, whole) = (self.parts.bytes(), self.whole.bytes());
        let at = element.span().find(|&at| parts[at] != whole[at]);
        let at = at.unwrap_or(element.at);
        let buffer = &self.elements.buffers[element.buffer];
        Difference {
            address: buffer.addresses.start,
            bytes: buffer.span().len() as u64,
            origin: buffer.origin.clone(),
            offset: (at - buffer.at) as u64,
            split: parts[at],
            whole: whole[at],
        }
    }
}

impl Hearing<'_, '_> {
    /// Stops as soon as no further run could improve the findings.
    fn hold(&mut self) -> Result<()> {
        let parts = self.case.split.iter().map(|part| Blocks {
            first: part.first_block,
            count: part.blocks,
        });
        let mut parts: Vec<_> = parts.collect();
        let sums = self.case.private_sums();
        let is_reduced = self
            .evidence
            .iter()
            .any(|it| it.element.reduction.is_some());

        self.hear(Witness::Whole, Run::Whole)?;
        if is_reduced && self.has(Finding::Race) {
            self.hear_each_alone(&parts, &sums)?;
        }
        let backwards: Vec<_> = parts.iter().flat_map(|it| slices(*it)).rev().collect();
        for _ in 0..parts.len() {
            if self.has(Finding::Race) {
                parts.rotate_left(1);
                self.hear(Witness::Serial, Run::InOrder(&parts, &[]))?;
            }
        }
        if self.has(Finding::Race) {
            self.hear(Witness::Serial, Run::InOrder(&backwards, &[]))?;
        }
        if !is_reduced && self.parts_interact && self.has(Finding::Wrong) {
            self.hear_each_alone(&parts, &sums)?;
        }
        for _ in 0..LAST_RUNS {
            if self.has(Finding::Wrong) {
                self.hear(Witness::Whole, Run::Whole)?;
            }
        }
        Ok(())
    }

    fn hear_each_alone(&mut self, parts: &[Blocks], sums: &[Range<u64>]) -> Result<()> {
        parts.iter().enumerate().try_for_each(|(index, &part)| {
            let zeroed = if index == 0 { &[] } else { sums };
            self.hear(Witness::Alone, Run::InOrder(&[part], zeroed))
        })
    }

    fn hear(&mut self, witness: Witness, run: Run<'_>) -> Result<()> {
        self.trial.run(run, self.result)?;
        self.trial.note_changes(self.result);
        for evidence in &mut self.evidence {
            let element = evidence.element;
            evidence.hear(
                witness,
                element.bits(self.result),
                &mut self.around[element.buffer],
            );
        }
        if witness == Witness::Whole {
            for element in self.case.elements.unequal(self.case.whole, self.result) {
                self.around[element.buffer].is_racy |= element.format.is_none();
            }
        }
        Ok(())
    }

    /// Whether any finding is this bad.
    fn has(&self, finding: Finding) -> bool {
        self.first(finding).is_some()
    }

    fn first(&self, finding: Finding) -> Option<Element> {
        let is_as_bad = |it: &&Evidence| {
            it.finding(self.parts_interact, self.around[it.element.buffer]) >= finding
        };
        self.evidence.iter().find(is_as_bad).map(|it| it.element)
    }
}

/// A box cut across its longest side.
fn slices(blocks: Blocks) -> impl DoubleEndedIterator<Item = Blocks> {
    let axis = (0..3).max_by_key(|&axis| blocks.count[axis]).unwrap_or(0);
    let length = blocks.count[axis];
    let step = length.div_ceil(SLICES).max(1);
    (0..length).step_by(step as usize).map(move |start| {
        let mut slice = blocks;
        slice.first[axis] += start;
        slice.count[axis] = step.min(length - start);
        slice
    })
}
