//! A change of variables that undoes the flattening of rows and columns into one index.

use smallvec::smallvec;

use super::system::{Row, System};
use super::{Budget, Interval, MAX_MAGNITUDE};

/// Enough for an index of four dimensions.
const MAX_REMAINDERS: usize = 3;

impl System {
    /// The same values, with remainders as variables: `x` gives way to `r` where `0 <= x - 32q < 32`.
    /// That shows the rows and columns behind a single index. `None` if there is no remainder.
    pub fn by_remainders(&self, budget: &Budget) -> Option<Self> {
        let (mut system, mut remainder) = (self.clone(), Some(self.remainder()?));
        for _ in 0..MAX_REMAINDERS {
            let Some((row, column, span)) = remainder else {
                break;
            };
            system.substitute(&row, column, span);
            system = system.simplified(budget)?;
            remainder = system.remainder();
        }
        Some(system)
    }

    /// A row that lies in `0..=span`, and a variable of it that ranges further and has a unit factor.
    fn remainder(&self) -> Option<(Row, usize, i128)> {
        self.rows.iter().find_map(|row| {
            let is_opposite =
                |it: &&Row| it.factors.iter().zip(&row.factors).all(|(a, b)| *a == -b);
            let span = self.rows.iter().find(is_opposite)?.constant + row.constant;
            let column = (0..self.ranges.len())
                .find(|&it| row.factors[it] == 1 && self.ranges[it].span() > span)?;
            let rows = self.rows.iter().chain([&self.form]);
            let largest = rows.map(|it| it.factors[column].abs()).max()?;
            let size = row.factors.iter().zip(&self.ranges);
            let size = size.map(|(factor, range)| factor.abs() * range.magnitude().max(1));
            let size = size.sum::<i128>() + row.constant.abs();
            (span >= 0 && largest.saturating_mul(size) < MAX_MAGNITUDE)
                .then(|| (row.clone(), column, span))
        })
    }

    /// Makes the variable in `column` stand for the value of `row`, in which it has the factor 1.
    fn substitute(&mut self, row: &Row, column: usize, span: i128) {
        let range = std::mem::replace(&mut self.ranges[column], Interval::new(0, span));
        for (factor, constant) in [(1, -range.min), (-1, range.max)] {
            let mut factors = smallvec![0; self.ranges.len()];
            factors[column] = factor;
            self.rows.push(Row { factors, constant });
        }
        for other in self.rows.iter_mut().chain([&mut self.form]) {
            let times = other.factors[column];
            for (factor, taken) in other.factors.iter_mut().zip(&row.factors) {
                *factor -= times * taken;
            }
            other.factors[column] = times;
            other.constant -= times * row.constant;
        }
    }
}
