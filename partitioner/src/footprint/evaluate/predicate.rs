//! Predicates: when they may be true, and when they may be false.

use std::rc::Rc;

use troika_ptx::analysis::{Binary, Op, Relation, ValueId};

use super::{Case, Evaluator, Slot};
use crate::footprint::solver::{Affine, Condition, Guard};

/// Both outcomes are kept, since a condition that is only necessary cannot be negated.
#[derive(Clone)]
pub(super) struct Predicate(Rc<[Condition; 2]>);

impl Predicate {
    fn new(when: impl FnMut(bool) -> Condition) -> Self {
        Self(Rc::new([false, true].map(when)))
    }

    fn unknown() -> Self {
        Self::new(|_| Guard::sometimes().into())
    }

    pub fn when(&self, outcome: bool) -> &Condition {
        &self.0[usize::from(outcome)]
    }
}

impl Evaluator<'_> {
    pub(super) fn predicate(&self, value: ValueId) -> Predicate {
        match &self.slots[value] {
            Slot::Predicate(predicate) => predicate.clone(),
            _ => Predicate::unknown(),
        }
    }

    pub(super) fn predicate_of(&mut self, op: &Op) -> Predicate {
        match *op {
            Op::Constant(value) => Predicate::new(|outcome| {
                (outcome == (value & 1 == 1))
                    .then(Guard::always)
                    .into_iter()
                    .collect()
            }),
            Op::Compare(relation, a, b) => self.comparison(relation, [a, b]),
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) => {
                let (a, b) = (self.predicate(a), self.predicate(b));
                Predicate::new(|outcome| match outcome == (op == Binary::And) {
                    true => self.solver.both(a.when(outcome), b.when(outcome)),
                    false => a.when(outcome).clone().or(b.when(outcome).clone()),
                })
            }
            Op::Binary(Binary::Xor, a, b) => {
                let (a, b) = (self.predicate(a), self.predicate(b));
                Predicate::new(|outcome| {
                    let same = self.solver.both(a.when(outcome), b.when(false));
                    same.or(self.solver.both(a.when(!outcome), b.when(true)))
                })
            }
            Op::Select {
                condition,
                then,
                otherwise,
            } => {
                let condition = self.predicate(condition);
                self.either(
                    &[then, otherwise],
                    &[true, false].map(|it| condition.when(it).clone()),
                )
            }
            Op::Phi { ref values, .. } => self.either(values, &self.entries.clone()),
            _ => Predicate::unknown(),
        }
    }

    /// Each predicate where its condition holds.
    fn either(&mut self, values: &[ValueId], conditions: &[Condition]) -> Predicate {
        Predicate::new(|outcome| {
            values
                .iter()
                .zip(conditions)
                .fold(Condition::default(), |any, (&value, condition)| {
                    let predicate = self.predicate(value);
                    any.or(self.solver.both(condition, predicate.when(outcome)))
                })
        })
    }

    pub(super) fn comparison(&mut self, relation: Relation, operands: [ValueId; 2]) -> Predicate {
        let margins = self.margins(relation, operands);
        Predicate::new(|outcome| {
            let mut guards = Vec::new();
            for Case { guard, form } in &margins {
                let (at_least, at_most) = (form.clone(), -form.clone());
                let mut require = |guard: &Guard, form| self.solver.require(guard, form);
                guards.extend(match (relation, outcome) {
                    (Relation::Less { .. }, true) => [require(guard, at_least - 1), None],
                    (Relation::Less { .. }, false) => [require(guard, at_most), None],
                    (Relation::Equal, true) => [
                        require(guard, at_least).and_then(|it| require(&it, at_most)),
                        None,
                    ],
                    (Relation::Equal, false) => {
                        [require(guard, at_least - 1), require(guard, at_most - 1)]
                    }
                });
            }
            guards.into_iter().flatten().collect()
        })
    }

    /// The second operand less the first: positive if the first is less, zero if they are equal.
    pub(super) fn margins(&mut self, relation: Relation, operands: [ValueId; 2]) -> Vec<Case> {
        let subtract = |_: &mut Self, b: Case, a: &Affine| vec![b.with(b.form.clone() - a.clone())];
        match relation {
            Relation::Less { signed } => {
                let [a, b] = operands.map(|value| self.interpreted(value, signed));
                self.pairwise(&b, &a, subtract)
            }
            Relation::Equal => {
                let [a, b] = operands.map(|value| self.number(value));
                let difference = self.pairwise(&b, &a, subtract);
                self.interpret(&difference, self.program.values[operands[0]].bits, true)
            }
        }
    }
}
