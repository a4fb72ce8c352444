use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const ATOMS: usize = 3;

fn form_of(factors: &[i128]) -> Affine {
    (0..ATOMS).fold(factors[ATOMS].into(), |sum, atom| {
        sum + Affine::atom(atom) * factors[atom]
    })
}

fn value_at(form: &Affine, point: [i128; ATOMS]) -> i128 {
    form.constant
        + form
            .terms()
            .iter()
            .map(|&(atom, factor)| factor * point[atom])
            .sum::<i128>()
}

#[test]
fn a_guard_on_a_global_index_becomes_its_range() {
    let mut solver = Solver::new(Budget::new(10_000));
    let thread = solver.variable(Interval::new(0, 15), Kind::Index);
    let index = solver.variable(Interval::new(0, 6), Kind::Index) * 16 + thread;
    let guard = solver
        .require(&Guard::always(), -index.clone() + 99)
        .unwrap();

    let system = System::new(&solver, &guard, &(index * 4), None)
        .simplified(&solver.budget)
        .unwrap();

    assert!(system.is_box());
    assert_eq!(system.strides(), [(4, 99)]);
}

#[test]
fn a_remainder_is_below_its_divisor() {
    let mut solver = Solver::new(Budget::new(10_000));
    let index = solver.variable(Interval::new(-500, 1000), Kind::Index);
    let remainder = index.clone() - solver.quotient(&index, 7) * 7;

    assert_eq!(
        solver.bounds(&remainder, &Guard::always()),
        Some(Interval::new(0, 6))
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]

    #[test]
    fn bounds_hold_every_value_and_a_box_holds_no_others(
        spans in vec(1..5i128, ATOMS),
        form in vec(-4..5i128, ATOMS + 1),
        constraints in vec(vec(-4..5i128, ATOMS + 1), 0..4),
    ) {
        let mut solver = Solver::new(Budget::new(usize::MAX));
        spans.iter().for_each(|&span| _ = solver.atom(Interval::new(-1, span - 1), Kind::Index));
        let form = form_of(&form);
        let constraints: Vec<_> = constraints.iter().map(|factors| form_of(factors)).collect();
        let points = (0..125).map(|n| [n % 5 - 1, n / 5 % 5 - 1, n / 25 - 1]);
        let values: BTreeSet<_> = points
            .filter(|point| point.iter().zip(&spans).all(|(value, span)| value < span))
            .filter(|&point| constraints.iter().all(|it| value_at(it, point) >= 0))
            .map(|point| value_at(&form, point))
            .collect();

        let guard = constraints.into_iter().try_fold(Guard::always(), |guard, it| solver.require(&guard, it));
        let bounds = guard.as_ref().and_then(|guard| solver.bounds(&form, guard));
        prop_assert!(values.iter().all(|value| bounds.is_some_and(|it| (it.min..=it.max).contains(value))));

        let system = guard.and_then(|it| System::new(&solver, &it, &form, None).simplified(&solver.budget));
        if let Some(system) = system.filter(System::is_box) {
            let least = BTreeSet::from([bounds.unwrap().min]);
            let sums = system.strides().into_iter().fold(least, |sums, (stride, span)| {
                sums.iter().flat_map(|sum| (0..=span).map(move |step| sum + step * stride)).collect()
            });
            prop_assert_eq!(sums, values);
        }
    }
}

/// An index into rows of `width`, under a constraint, with every value that it takes.
fn indices(width: i128) -> impl Strategy<Value = (System, BTreeSet<i128>)> {
    let factors = |reach: i128| vec(-reach..=reach, ATOMS + 1);
    (factors(2), factors(1), factors(3)).prop_map(move |(columns, rows, constraint)| {
        let mut solver = Solver::new(Budget::new(usize::MAX));
        (0..ATOMS).for_each(|_| _ = solver.atom(Interval::new(0, 4), Kind::Index));
        let (form, constraint) = (
            form_of(&rows) * width + form_of(&columns),
            form_of(&constraint),
        );
        let guard = solver.require(&Guard::always(), constraint.clone());
        let points = (0..125).map(|n| [n % 5, n / 5 % 5, n / 25]);
        let points = points.filter(|&point| guard.is_none() || value_at(&constraint, point) >= 0);
        let values = points.map(|point| value_at(&form, point)).collect();
        let guard = guard.unwrap_or_else(Guard::always);
        (System::new(&solver, &guard, &form, None), values)
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn accesses_meet_just_when_they_share_a_byte(
        (first, these) in indices(21), (second, those) in indices(21), bytes in 1..4u32, other_bytes in 1..4u32,
    ) {
        let meets = |&at: &i128| those.range(at + 1 - i128::from(other_bytes)..at + i128::from(bytes)).next().is_some();

        let found = first.may_meet(bytes, &second, other_bytes, &Budget::new(usize::MAX));

        prop_assert_eq!(found, these.iter().any(meets));
    }

    #[test]
    fn remainders_as_variables_keep_the_values(
        first in -20..20i128, span in 8..40i128, width in 2..8i128, of_row in -9..10i128, of_column in -9..10i128,
    ) {
        let mut solver = Solver::new(Budget::new(usize::MAX));
        let index = solver.variable(Interval::new(first, first + span), Kind::Index);
        let row = solver.quotient(&index, width);
        let form = row.clone() * of_row + (index - row * width) * of_column;
        let values: BTreeSet<_> = (first..=first + span)
            .map(|it| it.div_euclid(width) * of_row + it.rem_euclid(width) * of_column)
            .collect();

        let system = System::new(&solver, &Guard::always(), &form, None);

        if let Some(system) = system.by_remainders(&solver.budget) {
            for value in values.first().unwrap() - 2..values.last().unwrap() + 2 {
                let point = System::new(&solver, &Guard::always(), &value.into(), None);
                prop_assert_eq!(system.may_meet(1, &point, 1, &solver.budget), values.contains(&value));
            }
        }
    }
}
