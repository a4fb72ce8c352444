//! Puts a graph's steps on in-order lanes.
//!
//! A step shares a lane only with steps that it must follow anyway, so one that waits, such as
//! a polling kernel, never holds up the branch that will release it.

/// Of one context. Steps beyond this many unordered ones queue up, as they do on a GPU.
const MAX_LANES: usize = 32;

/// A step, as far as scheduling cares. `C` tells contexts apart.
pub(super) struct Need<'a, C> {
    /// `None` if it can run in any.
    pub context: Option<C>,
    /// How many steps before it each of its dependencies is.
    pub after: &'a [usize],
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Slot {
    pub lane: usize,
    /// Steps on other lanes to wait for.
    pub waits: Vec<usize>,
    /// Whether another lane waits for this one.
    pub signals: bool,
}

pub(super) struct Lane<C> {
    pub context: Option<C>,
    last: usize,
    /// Whether no other lane follows all of it, so that the end of the launch must.
    pub is_loose: bool,
}

pub(super) struct Schedule<C> {
    pub slots: Vec<Slot>,
    pub lanes: Vec<Lane<C>>,
}

/// For each lane, its latest step that is known to have finished.
type Clock = Vec<Option<usize>>;

fn has_passed(clock: &Clock, lane: usize, step: usize) -> bool {
    clock.get(lane).is_some_and(|&seen| seen >= Some(step))
}

fn merge(clock: &mut Clock, other: &Clock) {
    clock.resize(clock.len().max(other.len()), None);
    for (mine, theirs) in clock.iter_mut().zip(other) {
        *mine = (*mine).max(*theirs);
    }
}

impl<C: PartialEq> Schedule<C> {
    pub fn new<'a>(steps: impl Iterator<Item = Need<'a, C>>) -> Self {
        let (mut slots, mut lanes) = (Vec::<Slot>::new(), Vec::<Lane<C>>::new());
        let mut clocks = Vec::<Clock>::new();
        for (position, Need { context, after }) in steps.enumerate() {
            let mut earlier: Vec<_> = after.iter().map(|back| position - back).collect();
            earlier.sort_unstable_by(|a, b| b.cmp(a));
            let mut needed = Clock::new();
            for &step in &earlier {
                merge(&mut needed, &clocks[step]);
            }
            let fits = |&lane: &usize| match (&lanes[lane].context, &context) {
                (Some(a), Some(b)) => a == b,
                _ => true,
            };
            let fitting: Vec<_> = (0..lanes.len()).filter(fits).collect();
            let mut fitting_lanes = fitting.iter().copied();
            let free = fitting_lanes.find(|&lane| has_passed(&needed, lane, lanes[lane].last));
            let oldest = fitting.iter().copied().min_by_key(|&lane| lanes[lane].last);
            let lane = free.or(oldest.filter(|_| fitting.len() >= MAX_LANES));
            let mut clock = lane.map_or(Clock::new(), |lane| clocks[lanes[lane].last].clone());
            let lane = lane.unwrap_or_else(|| {
                lanes.push(Lane {
                    context: None,
                    last: position,
                    is_loose: true,
                });
                lanes.len() - 1
            });
            let mut waits = Vec::new();
            for step in earlier {
                if !has_passed(&clock, slots[step].lane, step) {
                    merge(&mut clock, &clocks[step]);
                    slots[step].signals = true;
                    waits.push(step);
                }
            }
            clock.resize(clock.len().max(lane + 1), None);
            clock[lane] = Some(position);
            clocks.push(clock);
            lanes[lane].last = position;
            lanes[lane].context = lanes[lane].context.take().or(context);
            slots.push(Slot {
                lane,
                waits,
                signals: false,
            });
        }
        for lane in &mut lanes {
            lane.is_loose = !slots[lane.last].signals;
        }
        Self { slots, lanes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(steps: &[(u8, &[usize])]) -> Schedule<u8> {
        Schedule::new(steps.iter().map(|&(context, after)| Need {
            context: Some(context),
            after,
        }))
    }

    fn lanes(schedule: &Schedule<u8>) -> Vec<usize> {
        schedule.slots.iter().map(|slot| slot.lane).collect()
    }

    #[test]
    fn a_chain_needs_one_lane_and_no_event() {
        let chain = schedule(&[(0, &[]), (0, &[1]), (0, &[1, 2])]);
        assert!(chain.slots.iter().all(|slot| *slot == Slot::default()));
    }

    #[test]
    fn a_second_diamond_reuses_the_lanes_of_the_first() {
        let diamond: [(u8, &[usize]); 3] = [(0, &[1]), (0, &[2]), (0, &[1, 2])];
        let both = schedule(&[&[(0, &[][..])], &diamond[..], &diamond[..]].concat());
        assert_eq!(lanes(&both), [0, 0, 1, 0, 0, 1, 0]);
        assert_eq!(both.slots[3].waits, [2]);
        assert!(!both.lanes[1].is_loose);
    }

    #[test]
    fn a_lane_stays_in_one_context() {
        let there_and_back = schedule(&[(0, &[]), (1, &[1]), (0, &[1])]);
        assert_eq!(lanes(&there_and_back), [0, 1, 0]);
    }

    #[test]
    fn a_wide_graph_gets_a_bounded_number_of_lanes() {
        assert_eq!(schedule(&[(0, &[][..]); 1000]).lanes.len(), MAX_LANES);
    }
}
