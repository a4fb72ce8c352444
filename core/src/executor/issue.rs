//! Issues the nodes of a batch, with an event for each edge.

use std::sync::Arc;

use smallvec::SmallVec;
use troika_partitioner::{Batch, Combine, Lane, Node, Op, Point};

use super::carrier::{Cargo, Carrier, Item};
use super::copies::label_of;
use super::{Executor, HostEnds, lost};
use crate::Result;
use crate::backend::Queue;

/// A node that needs a kernel or its module.
pub(crate) enum Task<'a> {
    Node(&'a Op),
    /// The same for several devices' copies, which lie this far apart.
    Combines(Combine, u32, u64),
}

/// Neighbouring nodes of a lane that will be one launch.
#[expect(clippy::large_enum_variant, reason = "it is never boxed or stored")]
enum Bundle {
    Cargo(Carrier, Cargo),
    Combines(Combine, u32, u64),
}

/// A bundle whose edges have been issued.
struct Held {
    bundle: Bundle,
    /// The position of its first node.
    first: u64,
    end: Point,
    is_awaited: bool,
}

impl Bundle {
    /// Takes in the next node, if it can.
    fn absorb(&mut self, op: &Op, item: Option<Item>) -> bool {
        match (self, op, item) {
            (Self::Cargo(_, cargo), _, Some(item)) if cargo.has_room_for(&item) => cargo.push(item),
            (Self::Combines(first, count, step), Op::Combine(next), _) => {
                let theirs = first.theirs;
                let distance = next.theirs.saturating_sub(theirs);
                let is_in_step = *count == 1 || distance == u64::from(*count) * *step;
                if *first != (Combine { theirs, ..*next }) || distance == 0 || !is_in_step {
                    return false;
                }
                *step = distance / u64::from(*count);
                *count += 1;
            }
            _ => return false,
        }
        true
    }
}

impl Executor {
    /// Issues a batch that has no part of a launch.
    pub fn run_copies(&mut self, batch: &Batch, host: HostEnds) -> Result<()> {
        self.run(batch, host, |_, _| Err(lost("a launch among copies")))
    }

    pub fn run(
        &mut self,
        batch: &Batch,
        host: HostEnds,
        mut launch: impl FnMut(Task<'_>, &dyn Queue) -> Result<()>,
    ) -> Result<()> {
        // Earlier work is marked first, so that waiting for it never means waiting for this batch.
        for node in batch.nodes().filter(|node| node.op == Op::Retired) {
            let lane = self.lane(node.point.lane)?;
            if node.point.position > lane.finished {
                lane.mark(node.point.position)?;
            }
        }
        let (mut held, mut to_mark) = (None::<Held>, SmallVec::<[Lane; 32]>::new());
        for step in batch.steps().filter(|step| step.node.op != Op::Retired) {
            let Node { point, ref op } = *step.node;
            let item = self.as_item(point.lane, op)?;
            // An awaited bundle does not take on more to wait for: its waiters would form a chain.
            let is_absorbed = held.as_mut().is_some_and(|it| {
                it.end.lane == point.lane
                    && (!it.is_awaited || step.after.is_empty())
                    && it.bundle.absorb(op, item.as_ref().map(|it| it.1))
            });
            if let Some(held) = held.take_if(|_| !is_absorbed) {
                self.release(batch, &held, &mut launch)?;
            }
            self.wait(point.lane, &step.after)?;
            self.count(step.node)?;
            if let Some(held) = &mut held {
                held.end = point;
                held.is_awaited |= step.awaited;
            } else if let Some(bundle) = bundle(op, item) {
                held = Some(Held {
                    bundle,
                    first: point.position,
                    end: point,
                    is_awaited: step.awaited,
                });
            } else {
                self.issue(step.node, host, &mut launch)?;
                // The next launch's halo must find an event before the end of the interior.
                let is_piece =
                    matches!(op, Op::Piece(..)) && !matches!(point.lane, Lane::Inbound(_));
                self.reach(point, step.awaited || is_piece)?;
            }
            if self.note(step.node)? && to_mark.last() != Some(&point.lane) {
                to_mark.push(point.lane);
            }
        }
        if let Some(held) = held {
            self.release(batch, &held, &mut launch)?;
        }
        for lane in to_mark {
            let lane = self.lane(lane)?;
            lane.mark(lane.issued)?;
        }
        Ok(())
    }

    fn wait(&mut self, lane: Lane, after: &[Point]) -> Result<()> {
        if after.is_empty() {
            return Ok(());
        }
        let lane = self.lane(lane)?;
        let (queue, backend) = (Arc::clone(&lane.queue), lane.backend);
        for earlier in after {
            let theirs = self.lane(earlier.lane)?;
            if earlier.position > theirs.finished {
                theirs.mark(earlier.position)?.hold(&*queue, backend)?;
            }
        }
        Ok(())
    }

    fn issue(
        &mut self,
        node: &Node,
        host: HostEnds,
        launch: &mut impl FnMut(Task<'_>, &dyn Queue) -> Result<()>,
    ) -> Result<()> {
        let lane = node.point.lane;
        match &node.op {
            Op::Marker | Op::Retired => Ok(()),
            Op::Copy(transfer) => {
                let queue = Arc::clone(&self.lane(lane)?.queue);
                self.copy(&*queue, transfer, host)
            }
            Op::Fill(device, filling) => {
                let fill = self.resolve_fill(*device, filling)?;
                self.lane(lane)?.queue.fill(&fill)
            }
            op => launch(Task::Node(op), &*self.lane(lane)?.queue),
        }
    }

    fn release(
        &mut self,
        batch: &Batch,
        held: &Held,
        launch: &mut impl FnMut(Task<'_>, &dyn Queue) -> Result<()>,
    ) -> Result<()> {
        let queue = &*Arc::clone(&self.lane(held.end.lane)?.queue);
        let is_held = |node: &&Node| {
            node.point.lane == held.end.lane
                && (held.first..=held.end.position).contains(&node.point.position)
        };
        let labels = || {
            batch
                .nodes()
                .filter(is_held)
                .filter_map(|it| label_of(&it.op))
                .collect()
        };
        self.machine
            .counters
            .labelled(labels, || match &held.bundle {
                Bundle::Cargo(carrier, cargo) => carrier.carry(cargo, queue),
                &Bundle::Combines(first, count, step) => {
                    launch(Task::Combines(first, count, step), queue)
                }
            })?;
        self.reach(held.end, held.is_awaited)
    }

    /// Notes that a lane has been issued up to `point`.
    fn reach(&mut self, point: Point, is_awaited: bool) -> Result<()> {
        let lane = self.lane(point.lane)?;
        lane.issued = point.position;
        if is_awaited {
            lane.mark(point.position)?;
        }
        Ok(())
    }

    /// Before the node is issued, so that its device is waited for even if the next step fails.
    fn count(&mut self, node: &Node) -> Result<()> {
        if node.op != Op::Marker {
            let device = self.lane(node.point.lane)?.device;
            self.site_mut(device)?.nodes += 1;
        }
        Ok(())
    }

    /// Notes a copy, and tells whether the node's lane needs an event at the end of the batch.
    ///
    /// A query must find the event of a finished part done, not just recorded. The next launch's halo
    /// must find that of a boundary. And whoever waits for a parcel in the program's stream must not
    /// wait for the stream's later work, which could be waiting in turn.
    fn note(&mut self, node: &Node) -> Result<bool> {
        if node.op == Op::Marker {
            return Ok(false);
        }
        let is_merged = self.is_merged;
        let lane = self.lane(node.point.lane)?;
        let is_copy = is_merged && matches!(node.op, Op::Copy(_) | Op::Combine(_));
        if is_copy {
            lane.last_copy = node.point.position;
        }
        Ok(match node.point.lane {
            Lane::Compute(_) => true,
            Lane::Program(_) => is_copy,
            Lane::Inbound(_) | Lane::Outbound(_) => matches!(node.op, Op::Piece(..)),
        })
    }
}

fn bundle(op: &Op, item: Option<(Carrier, Item)>) -> Option<Bundle> {
    if let Op::Combine(combine) = *op {
        return Some(Bundle::Combines(combine, 1, 0));
    }
    let ((carrier, item), mut cargo) = (item?, Cargo::default());
    cargo.push(item);
    Some(Bundle::Cargo(carrier, cargo))
}
