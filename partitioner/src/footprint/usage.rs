//! What some blocks of a launch do to one allocation.

use std::ops::Range;

use super::Footprint;
use super::coalesce::{interlocked, joined, widened};
use crate::Region;

#[derive(Clone, Default)]
pub struct Usage {
    pub allocation: Range<u64>,
    pub reads: Vec<Region>,
    pub writes: Vec<Region>,
    pub certain_writes: Vec<Region>,
    /// The line of a read that certainly starts before the allocation. Only on home are those
    /// addresses as likely to have memory as on a GPU.
    pub underrun: Option<u32>,
}

impl Usage {
    /// The same bytes in fewer regions.
    pub fn joined(self) -> Self {
        Self {
            allocation: self.allocation,
            reads: joined(self.reads),
            writes: joined(self.writes),
            certain_writes: interlocked(joined(self.certain_writes)),
            underrun: self.underrun,
        }
    }

    /// More bytes in fewer regions still.
    pub fn widened(&self) -> Self {
        Self {
            allocation: self.allocation.clone(),
            reads: widened(&self.reads, &self.allocation),
            writes: widened(&self.writes, &self.allocation),
            certain_writes: self.certain_writes.clone(),
            underrun: self.underrun,
        }
    }

    /// With all that lies between the runs of a write taken to be written too.
    pub fn without_gaps(self) -> Self {
        let hulls = self.writes.iter().map(|it| Region::contiguous(it.hull()));
        Self {
            writes: joined(hulls.collect()),
            ..self
        }
    }

    pub fn add_to(self, footprint: &mut Footprint) {
        // Strided writes inside a wider range would turn one copy of that range into one per gap.
        let saves_copies = |region: &Region| {
            let is_alike = |it: &Region| (it.run(), it.pitch()) == (region.run(), region.pitch());
            region.count() == 1 || self.writes.iter().any(is_alike)
        };
        footprint
            .must_write
            .extend(self.certain_writes.iter().copied().filter(saves_copies));
        footprint.may_read.extend(self.reads);
        footprint.may_write.extend(self.writes);
    }
}
