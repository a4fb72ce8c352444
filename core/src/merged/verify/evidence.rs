//! What further runs have shown of an element in which the parts and the whole run disagree.

use troika_ptx::analysis::{Reduction, ReductionOp};

use super::elements::Element;

/// A sum may be this many times further off than runs on one device are from each other.
const NOISE_MARGIN: f64 = 4.0;

/// How a further run was made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Witness {
    Whole,
    /// All the blocks, in some serial order.
    Serial,
    /// One part and no other. After the first, floating-point sums start at zero.
    Alone,
}

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Finding {
    Legal,
    Race,
    Wrong,
}

/// What all the elements of a buffer have shown.
#[derive(Clone, Copy, Default)]
pub(super) struct Surroundings {
    /// The furthest that two like runs were apart in a sum.
    pub noise: f64,
    /// Whole runs disagree in something that is no sum.
    pub is_racy: bool,
}

pub(super) struct Evidence {
    pub element: Element,
    before: u128,
    split: u128,
    whole: u128,
    whole_gives_it: bool,
    first_serial: Option<u128>,
    serial_gives_it: bool,
    orders_disagree: bool,
    /// What merging the parts that ran alone gives, so far.
    merged: Option<u128>,
    /// The same for a floating-point sum, with the size of its terms.
    sum: (f64, f64),
}

impl Evidence {
    pub fn new(element: Element, [before, split, whole]: [u128; 3]) -> Self {
        Self {
            element,
            before,
            split,
            whole,
            whole_gives_it: false,
            first_serial: None,
            serial_gives_it: false,
            orders_disagree: false,
            merged: None,
            sum: (0.0, 0.0),
        }
    }

    pub fn hear(&mut self, witness: Witness, bits: u128, around: &mut Surroundings) {
        let like_run = match witness {
            Witness::Whole => {
                self.whole_gives_it |= bits == self.split;
                self.whole
            }
            Witness::Serial => {
                let first = *self.first_serial.get_or_insert(bits);
                self.serial_gives_it |= bits == self.split;
                self.orders_disagree |= bits != first;
                first
            }
            Witness::Alone => return self.merge(bits),
        };
        if let Some(format) = self.element.format {
            let apart = (format.value(bits) - format.value(like_run)).abs();
            if apart.is_finite() {
                around.noise = around.noise.max(apart);
            }
        }
    }

    fn merge(&mut self, bits: u128) {
        let so_far = self.merged.unwrap_or(self.before);
        self.merged = Some(match (self.element.reduction, self.element.format) {
            (Some(_), Some(format)) => {
                let term = format.value(bits);
                self.sum = (self.sum.0 + term, self.sum.1 + term.abs());
                so_far
            }
            (Some(reduction), None) => fold(reduction, self.before, so_far, bits),
            // Any part that changed the element may win, so let it be the one that did.
            _ if bits == self.before || so_far == self.split && so_far != self.before => so_far,
            _ => bits,
        });
    }

    /// `parts_interact` is whether the plan lets one part touch what another writes.
    pub fn finding(&self, parts_interact: bool, around: Surroundings) -> Finding {
        // Were the order to change nothing, serial runs could only be repeating a fault of the rewrite.
        let order_matters = parts_interact || self.orders_disagree;
        if self.whole_gives_it || self.serial_gives_it && order_matters {
            return Finding::Legal;
        }
        if let Some(format) = self.element.format {
            let [before, split, whole] =
                [self.before, self.split, self.whole].map(|bits| format.value(bits));
            let (noise, (sum, terms)) = (NOISE_MARGIN * around.noise, self.sum);
            let is_summed = self.element.reduction.is_some() && self.merged.is_some();
            if format.agree(split, whole, terms.max(before.abs()), noise)
                || is_summed && format.agree(split, sum, terms, noise)
            {
                return Finding::Legal;
            }
            if self.element.reduction.is_some() {
                return Finding::Wrong;
            }
        }
        let is_race = around.is_racy
            || parts_interact && self.merged == Some(self.split)
            // No race explains a write that every order makes and the parts lost.
            || self.orders_disagree && self.split != self.before;
        if is_race {
            Finding::Race
        } else {
            Finding::Wrong
        }
    }
}

/// Adds to `so_far` what one part made of `before`.
fn fold(reduction: Reduction, before: u128, so_far: u128, part: u128) -> u128 {
    let bits = reduction.ty.bits();
    let sign = u128::from(reduction.ty.is_signed()) << (bits - 1);
    match reduction.op {
        ReductionOp::Add => (so_far + part).wrapping_sub(before) & ((1 << bits) - 1),
        ReductionOp::Xor => so_far ^ part ^ before,
        ReductionOp::And => so_far & part,
        ReductionOp::Or => so_far | part,
        ReductionOp::Min => (so_far ^ sign).min(part ^ sign) ^ sign,
        ReductionOp::Max => (so_far ^ sign).max(part ^ sign) ^ sign,
    }
}

#[cfg(test)]
mod tests {
    use troika_ptx::ir::Type;

    use super::super::float::Format;
    use super::Finding::*;
    use super::*;

    /// The finding on `[before, split, whole]` after serial runs and the parts alone gave these.
    fn find(
        sum: Option<Type>,
        values: [u32; 3],
        serial: &[u32],
        alone: &[u32],
        interact: bool,
    ) -> Finding {
        let element = Element {
            buffer: 0,
            at: 0,
            bytes: 4,
            format: sum.and_then(Format::of),
            reduction: sum.map(|ty| Reduction {
                op: ReductionOp::Add,
                ty,
            }),
        };
        let mut evidence = Evidence::new(element, values.map(u128::from));
        let mut around = Surroundings::default();
        for &bits in serial {
            evidence.hear(Witness::Serial, bits.into(), &mut around);
        }
        for &bits in alone {
            evidence.hear(Witness::Alone, bits.into(), &mut around);
        }
        evidence.finding(interact, around)
    }

    #[test]
    fn any_writer_may_win_but_one_must() {
        assert_eq!(find(None, [0, 1, 2], &[2, 1], &[1, 2], true), Legal);
        assert_eq!(find(None, [0, 0, 2], &[2, 1], &[1, 2], true), Wrong);
        assert_eq!(find(None, [0, 7, 2], &[2, 2], &[0, 2], true), Wrong);
    }

    #[test]
    fn the_rewritten_kernel_does_not_vouch_for_itself() {
        assert_eq!(find(None, [0, 1, 2], &[1, 1], &[1, 0], false), Wrong);
    }

    #[test]
    fn work_that_two_parts_both_found_undone_is_a_race() {
        let count = |split, interact| {
            find(
                Some(Type::U32),
                [5, split, 15],
                &[15, 15],
                &[13, 12],
                interact,
            )
        };
        assert_eq!(
            [count(20, true), count(13, true), count(20, false)],
            [Race, Wrong, Wrong]
        );
    }

    #[test]
    fn a_sum_may_be_grouped_by_part_but_not_lose_one() {
        let sum = |split: f32| {
            let [serial, alone] = [[16777216f32; 2], [1e7; 2]].map(|runs| runs.map(f32::to_bits));
            let values = [0.0, split, 16777216.0].map(f32::to_bits);
            find(Some(Type::F32), values, &serial, &alone, false)
        };
        assert_eq!([sum(2e7), sum(1e7), sum(3e7)], [Legal, Wrong, Wrong]);
    }
}
