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
