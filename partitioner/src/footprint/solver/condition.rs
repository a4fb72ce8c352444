//! Sets of threads and iterations, as unions of conjunctions of linear constraints.

use smallvec::SmallVec;

use super::{Affine, Solver, gcd};

/// The most guards in a [`Condition`]. Beyond it, they give way to what they have in common.
const MAX_GUARDS: usize = 16;
/// The most constraints in a [`Guard`]. Beyond it, the latest are forgotten.
const MAX_CONSTRAINTS: usize = 48;

/// An index into a solver's table of forms that must not be negative.
pub type Constraint = u32;

/// Constraints that all hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Guard {
    /// Sorted.
    pub(super) constraints: SmallVec<[Constraint; 8]>,
    /// Whether the constraints suffice for what the guard stands for. If not, they are only necessary.
    pub is_exact: bool,
}

impl Guard {
    pub fn always() -> Self {
        Self {
            constraints: SmallVec::new(),
            is_exact: true,
        }
    }

    pub fn sometimes() -> Self {
        Self {
            is_exact: false,
            ..Self::always()
        }
    }

    pub fn and(&self, other: &Self) -> Self {
        let mut constraints = self.constraints.clone();
        constraints.extend_from_slice(&other.constraints);
        constraints.sort_unstable();
        constraints.dedup();
        let is_exact = self.is_exact && other.is_exact && constraints.len() <= MAX_CONSTRAINTS;
        constraints.truncate(MAX_CONSTRAINTS);
        Self {
            constraints,
            is_exact,
        }
    }

    /// A guard that holds wherever either does.
    pub fn common(&self, other: &Self) -> Self {
        let shared = self
            .constraints
            .iter()
            .filter(|it| other.constraints.contains(it));
        Self {
            constraints: shared.copied().collect(),
            is_exact: false,
        }
    }

    /// Whether every constraint of `other` is one of this guard's.
    pub fn includes(&self, other: &Self) -> bool {
        other
            .constraints
            .iter()
            .all(|it| self.constraints.binary_search(it).is_ok())
    }
}

/// Guards of which at least one holds. With none, the condition never does.
#[derive(Clone, Debug, Default)]
pub struct Condition(Vec<Guard>);

impl Condition {
    pub fn guards(&self) -> &[Guard] {
        &self.0
    }

    pub fn is_never(&self) -> bool {
        self.0.is_empty()
    }

    pub fn or(mut self, other: Self) -> Self {
        other.0.into_iter().for_each(|guard| self.insert(guard));
        self
    }

    fn insert(&mut self, guard: Guard) {
        // Keeping the wider of two guards may lose an exact one, which only costs must-write bytes.
        if self.0.iter().any(|known| guard.includes(known)) {
            return;
        }
        self.0.retain(|known| !known.includes(&guard));
        if self.0.len() < MAX_GUARDS {
            self.0.push(guard);
        } else {
            self.0 = vec![
                self.0
                    .iter()
                    .fold(guard, |common, known| common.common(known)),
            ];
        }
    }
}

impl From<Guard> for Condition {
    fn from(guard: Guard) -> Self {
        Self(vec![guard])
    }
}

impl FromIterator<Guard> for Condition {
    fn from_iter<I: IntoIterator<Item = Guard>>(guards: I) -> Self {
        let mut condition = Self::default();
        guards.into_iter().for_each(|guard| condition.insert(guard));
        condition
    }
}

impl Solver {
    /// `guard` and `form >= 0`, unless the ranges of the atoms rule that out.
    pub fn require(&mut self, guard: &Guard, form: Affine) -> Option<Guard> {
        let range = self.range(&form);
        if range.min >= 0 || range.max < 0 {
            return (range.min >= 0).then(|| guard.clone());
        }
        let constraints = [self.intern(form)].into_iter().collect();
        Some(guard.and(&Guard {
            constraints,
            is_exact: true,
        }))
    }

    /// Where both conditions hold.
    pub fn both(&mut self, first: &Condition, second: &Condition) -> Condition {
        self.budget
            .spend(8 * first.guards().len() * second.guards().len());
        let mut both = Condition::default();
        for a in first.guards() {
            for b in second.guards() {
                let guard = a.and(b);
                if a.includes(b) || self.may_hold(&guard) {
                    both.insert(guard);
                }
            }
        }
        both
    }

    /// True only if `form >= 0` wherever `guard` holds.
    pub fn implies(&mut self, guard: &Guard, form: Affine) -> bool {
        self.require(guard, -form - 1)
            .is_none_or(|opposite| !self.may_hold(&opposite))
    }

    /// The forms that a guard requires not to be negative.
    pub fn forms_of(&self, guard: &Guard) -> impl Iterator<Item = &Affine> {
        guard
            .constraints
            .iter()
            .map(|&id| &self.constraints[id as usize])
    }

    /// Dividing by the common factor rounds the constant, which is how `4k < 10` becomes `k <= 2`.
    pub(super) fn intern(&mut self, form: Affine) -> Constraint {
        let divisor = gcd(form.terms().iter().map(|term| term.1));
        let form = match divisor {
            0 | 1 => form,
            _ => form.map(|factor| factor / divisor, form.constant.div_euclid(divisor)),
        };
        *self.interned.entry(form).or_insert_with_key(|form| {
            self.constraints.push(form.clone());
            self.constraints.len() as Constraint - 1
        })
    }
}
