//! Whether two sets of accesses really share a byte, when the regions around them do.
//!
//! The tiles of a diagonal, the two triangles of a matrix and the two colours of a chequerboard all
//! lie in each other's regions. Only a search over the integers tells them apart.

use std::iter::repeat_n;

use super::system::{Row, System};
use super::{Budget, Interval, Kind};

/// The most values of a row index that are tried one by one.
const MAX_CARRIES: i128 = 8;

impl System {
    /// False only if no `bytes` bytes at a value of this form meet `other_bytes` at one of the other.
    pub fn may_meet(&self, bytes: u32, other: &Self, other_bytes: u32, budget: &Budget) -> bool {
        let (mine, theirs) = (self.ranges.len(), other.ranges.len());
        let padded = |row: &Row, before, after| Row {
            factors: repeat_n(0, before)
                .chain(row.factors.iter().copied())
                .chain(repeat_n(0, after))
                .collect(),
            constant: row.constant,
        };
        let rows = self.rows.iter().map(|row| padded(row, 0, theirs));
        let mut both = Self {
            ranges: [&self.ranges[..], &other.ranges].concat(),
            rows: rows
                .chain(other.rows.iter().map(|row| padded(row, mine, 0)))
                .collect(),
            form: Row {
                factors: repeat_n(0, mine + theirs).collect(),
                constant: 0,
            },
            kind: Kind::Index,
        };
        let negated = other.form.factors.iter().map(|factor| -factor);
        let distance = Row {
            factors: self.form.factors.iter().copied().chain(negated).collect(),
            constant: self.form.constant - other.form.constant,
        };
        let window = Interval::new(1 - i128::from(bytes), i128::from(other_bytes) - 1);
        both.confine(&distance, window);
        both.by_digits(&distance, window)
            .into_iter()
            .any(|case| case.has_solution(budget))
    }

    fn confine(&mut self, row: &Row, window: Interval) {
        self.rows.push(Row {
            factors: row.factors.clone(),
            constant: row.constant - window.min,
        });
        self.rows.push(Row {
            factors: row.factors.iter().map(|factor| -factor).collect(),
            constant: window.max - row.constant,
        });
    }

    /// The same solutions, with what `row` says of rows and of columns stated apart. Written as
    /// `pitch * high + low`, it can lie in the window for only a few values of `high`.
    fn by_digits(self, row: &Row, window: Interval) -> Vec<Self> {
        let sizes = || row.factors.iter().map(|it| it.abs()).filter(|&it| it > 0);
        let unit = sizes().min().unwrap_or(0);
        let digits = |pitch: i128| {
            let high = |number: i128| (number + pitch / 2).div_euclid(pitch);
            let digit = |of: &dyn Fn(i128) -> i128| Row {
                factors: row.factors.iter().map(|&factor| of(factor)).collect(),
                constant: of(row.constant),
            };
            let (high, low) = (digit(&high), digit(&|it| it - pitch * high(it)));
            let range = low.range(&self.ranges);
            let least = -(range.max - window.min).div_euclid(pitch);
            let most = (window.max - range.min).div_euclid(pitch);
            (pitch, high, low, Interval::new(least, most))
        };
        // A step along a diagonal is a row and an element.
        let pitches = sizes().flat_map(|size| [size, size - unit, size + unit]);
        let best = (pitches.filter(|&pitch| pitch > MAX_CARRIES * unit))
            .map(digits)
            .filter(|(.., carries)| carries.span() < MAX_CARRIES)
            .min_by_key(|(pitch, _, low, _)| (low.range(&self.ranges).span(), *pitch));
        let Some((pitch, high, low, carries)) = best else {
            return vec![self];
        };
        let case = |carry: i128| {
            let mut case = self.clone();
            case.confine(&high, Interval::new(carry, carry));
            case.confine(&low, window.plus(-pitch, Interval::new(carry, carry)));
            case
        };
        (carries.min..=carries.max).map(case).collect()
    }

    /// Halves the variable with the largest factor, until the constraints all hold or cannot.
    fn has_solution(self, budget: &Budget) -> bool {
        let mut pending = vec![self];
        while let Some(system) = pending.pop() {
            let Some(mut system) = system.simplified(budget) else {
                continue;
            };
            let weight = |column: usize| {
                let factors = system.rows.iter().map(|row| row.factors[column].abs());
                factors.max().unwrap_or(0)
            };
            let column = (0..system.ranges.len())
                .filter(|&column| weight(column) > 0 && system.ranges[column].span() > 0)
                .max_by_key(|&column| weight(column));
            let Some(column) = column.filter(|_| !budget.is_spent()) else {
                return true;
            };
            if system.bounds(|_| false, budget).is_some() {
                let range = system.ranges[column];
                let mut upper = system.clone();
                system.ranges[column].max = range.min + range.span() / 2;
                upper.ranges[column].min = range.min + range.span() / 2 + 1;
                pending.extend([upper, system]);
            }
        }
        false
    }
}
