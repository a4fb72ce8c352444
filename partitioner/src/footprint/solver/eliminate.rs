//! Fourier-Motzkin elimination, for the constraints that simplification leaves.

use smallvec::smallvec;

use super::system::{Row, System};
use super::{Budget, Interval, gcd};

/// The most rows carried from one step to the next. Dropping a row only loosens the bounds.
const MAX_ROWS: usize = 40;
/// Rows that could exceed this are dropped too.
const MAX_MAGNITUDE: i128 = 1 << 120;

impl System {
    /// Bounds on `sum`, found by naming it as one more variable and eliminating the others.
    pub(super) fn eliminate(&self, mut sum: Row, budget: &Budget) -> Option<Interval> {
        // Counting in units of the common factor lets the bounds round to reachable values.
        let unit = gcd(sum.factors.iter().copied());
        sum.reduce();
        let target = self.ranges.len();
        let mut ranges = self.ranges.clone();
        ranges.push(sum.range(&self.ranges));
        let mut rows = self.rows.clone();
        rows.iter_mut().for_each(|row| row.factors.push(0));
        if unit != 0 {
            sum.factors.push(-1);
            rows.push(Row {
                factors: sum.factors.iter().map(|factor| -factor).collect(),
                constant: 0,
            });
            rows.push(sum);
        }

        while let Some(column) = cheapest_column(&rows, target).filter(|_| !budget.is_spent()) {
            rows = without(column, rows, &ranges, budget)?;
        }
        let mut bounds = ranges[target];
        for row in rows
            .iter()
            .filter(|row| row.factors[..target].iter().all(|&factor| factor == 0))
        {
            match row.factors[target] {
                1 => bounds.min = bounds.min.max(-row.constant),
                -1 => bounds.max = bounds.max.min(row.constant),
                _ => {}
            }
        }
        (bounds.span() >= 0).then(|| Interval::new(bounds.min * unit, bounds.max * unit))
    }
}

/// The variable to eliminate next: one with unit factors, since that loses nothing over the
/// integers, and then the one that makes the fewest rows.
fn cheapest_column(rows: &[Row], columns: usize) -> Option<usize> {
    let cost = |column: usize| {
        let count =
            |keep: fn(i128) -> bool| rows.iter().filter(|row| keep(row.factors[column])).count();
        let (lower, upper) = (count(|it| it > 0), count(|it| it < 0));
        let rounds = count(|it| it > 1) > 0 && count(|it| it < -1) > 0;
        (lower + upper > 0).then_some((rounds, lower * upper, column))
    };
    (0..columns)
        .filter_map(cost)
        .min()
        .map(|(_, _, column)| column)
}

/// What the rows say about the other variables; `None` if they contradict each other.
fn without(
    column: usize,
    rows: Vec<Row>,
    ranges: &[Interval],
    budget: &Budget,
) -> Option<Vec<Row>> {
    let end = |factor: i128, constant: i128| {
        let mut row = Row {
            factors: smallvec![0; ranges.len()],
            constant,
        };
        row.factors[column] = factor;
        row
    };
    let (mut lower, mut upper) = (
        vec![end(1, -ranges[column].min)],
        vec![end(-1, ranges[column].max)],
    );
    let mut kept = Vec::new();
    for row in rows {
        match row.factors[column] {
            0 => kept.push(row),
            1.. => lower.push(row),
            _ => upper.push(row),
        }
    }
    budget.spend(4 * lower.len() * upper.len() * ranges.len());
    for below in &lower {
        for row in upper
            .iter()
            .filter_map(|above| cancel(column, below, above, ranges))
        {
            let range = row.range(ranges);
            if range.max < 0 {
                return None;
            }
            if range.min < 0 {
                kept.push(row);
            }
        }
    }
    // Of rows with the same factors, the one with the least constant sorts first and says the most.
    kept.sort_unstable();
    kept.dedup_by(|later, earlier| later.factors == earlier.factors);
    if kept.len() > MAX_ROWS {
        kept.sort_by_key(|row| row.factors.iter().filter(|&&factor| factor != 0).count());
        kept.truncate(MAX_ROWS);
    }
    Some(kept)
}

/// The sum of multiples of two rows in which `column` cancels.
fn cancel(column: usize, below: &Row, above: &Row, ranges: &[Interval]) -> Option<Row> {
    let (of_above, of_below) = (below.factors[column], -above.factors[column]);
    let sum = |a: i128, b: i128| match (of_below, of_above) {
        (1, 1) => a.checked_add(b),
        _ => a
            .checked_mul(of_below)?
            .checked_add(b.checked_mul(of_above)?),
    };
    let factors = below
        .factors
        .iter()
        .zip(&above.factors)
        .map(|(&a, &b)| sum(a, b));
    let mut row = Row {
        factors: factors.collect::<Option<_>>()?,
        constant: sum(below.constant, above.constant)?,
    };
    let mut magnitude = row.constant.checked_abs()?;
    for (factor, range) in row
        .factors
        .iter()
        .zip(ranges)
        .filter(|(factor, _)| **factor != 0)
    {
        magnitude = magnitude.checked_add(
            factor
                .checked_abs()?
                .checked_mul(range.magnitude().max(1))?,
        )?;
    }
    row.reduce();
    (magnitude < MAX_MAGNITUDE).then_some(row)
}
