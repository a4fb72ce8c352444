//! Sums, products, quotients, shifts and clamps.

use troika_ptx::analysis::{Binary, ValueId};

use super::{Case, Evaluator};
use crate::footprint::solver::{Affine, Interval, Kind};

impl Evaluator<'_> {
    pub(super) fn binary(&mut self, op: Binary, a: ValueId, b: ValueId, bits: u32) -> Vec<Case> {
        use Binary::*;
        let [a, b] = match op {
            Add | Sub | Mul | And | Or | Xor => [a, b].map(|value| self.number(value)),
            Shl => [self.number(a), self.interpreted(b, false).into()],
            Shr { signed } => [
                self.interpreted(a, signed).into(),
                self.interpreted(b, false).into(),
            ],
            MulHigh { signed }
            | Div { signed }
            | Rem { signed }
            | Min { signed }
            | Max { signed } => [a, b].map(|value| self.interpreted(value, signed).into()),
        };
        self.pairwise(&a, &b, |this, a, b| {
            let amount = b.as_constant().map(|amount| amount.clamp(0, bits.into()));
            let form = match op {
                Add => Some(a.form.clone() + b.clone()),
                Sub => Some(a.form.clone() - b.clone()),
                Mul => this.product(&a, b),
                Shl => amount.map(|amount| a.form.clone() * ((1 << amount) % (1 << bits))),
                Shr { .. } => amount.map(|amount| this.solver.quotient(&a.form, 1 << amount)),
                MulHigh { .. } if bits > 32 => None,
                MulHigh { .. } => this
                    .product(&a, b)
                    .map(|it| this.solver.quotient(&it, 1 << bits)),
                And | Or | Xor => this.bitwise(op, &a, b, bits),
                Div { .. } | Rem { .. } => {
                    return this.division(&a, b, matches!(op, Rem { .. }), bits);
                }
                Min { .. } | Max { .. } => return this.extreme(&a, b, matches!(op, Max { .. })),
            };
            let form = form.unwrap_or_else(|| this.unknown(bits));
            vec![Case {
                guard: a.guard,
                form,
            }]
        })
    }

    fn product(&mut self, a: &Case, b: &Affine) -> Option<Affine> {
        match (a.form.as_constant(), b.as_constant()) {
            (Some(factor), _) => Some(b.clone() * factor),
            (_, Some(factor)) => Some(a.form.clone() * factor),
            _ => {
                let (a, b) = (self.bounds(a)?, self.bounds(&a.with(b.clone()))?);
                a.magnitude()
                    .checked_mul(b.magnitude())
                    .filter(|&size| size <= 1 << 64)?;
                let zero = Interval::new(0, 0);
                let range = zero.plus(a.min, b).hull(zero.plus(a.max, b));
                Some(self.solver.variable(range, Kind::Data))
            }
        }
    }

    /// Division rounds towards zero, so a dividend of either sign makes two cases.
    fn division(&mut self, a: &Case, b: &Affine, remainder: bool, bits: u32) -> Vec<Case> {
        let Some(divisor) = b.as_constant().filter(|&divisor| divisor > 0) else {
            return vec![a.with(self.unknown(bits))];
        };
        let mut cases = Vec::new();
        for (sign, least) in [(1, 0), (-1, 1)] {
            let size = a.form.clone() * sign;
            if let Some(case) = self.provided(a, size.clone() - least) {
                let quotient = self.solver.quotient(&size, divisor) * sign;
                cases.push(case.with(if remainder {
                    a.form.clone() - quotient * divisor
                } else {
                    quotient
                }));
            }
        }
        cases
    }

    fn extreme(&mut self, a: &Case, b: &Affine, greatest: bool) -> Vec<Case> {
        let lead = (a.form.clone() - b.clone()) * if greatest { 1 } else { -1 };
        let first = self.provided(a, lead.clone());
        first
            .into_iter()
            .chain(self.provided(&a.with(b.clone()), -lead - 1))
            .collect()
    }
}
