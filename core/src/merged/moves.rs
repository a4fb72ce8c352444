//! The program's copies and fills, on the devices where the data lies.

use troika_partitioner::{Filling, Move, Placed};

use super::memory::Needs;
use super::{Merged, State};
use crate::backend::{Copy, Fill};
use crate::copy::Located;
use crate::executor::HostEnds;
use crate::{Result, Stream};

/// NVIDIA's driver takes an asynchronous copy from this much pageable memory without waiting.
const BUFFERED_BYTES: u64 = 64 << 10;

impl Merged {
    /// Tells whether it did the fill. If not, home must.
    pub fn fill_in_place(&self, stream: &Stream, fill: &Fill) -> Result<bool> {
        let whole = Move::Fill(Filling {
            to: fill.to,
            extent: fill.extent,
            value: fill.value,
            element_bytes: fill.element_bytes,
        });
        Ok(self.is_spread(whole)? && self.perform(stream, whole, HostEnds::default())?)
    }

    /// Tells whether it did the copy. If not, home must.
    pub fn copy_in_place(&self, stream: &Stream, copy: &Copy, ends: [&Located; 2]) -> Result<bool> {
        use Located::{Device, Pageable, Pinned};

        let Copy {
            from, to, extent, ..
        } = *copy;
        let in_arena = |address| {
            let arena = self.arena.as_ref();
            arena.is_some_and(|arena| arena.lock().addresses().contains(&address))
        };
        let whole = match ends {
            [Pageable, _] if copy.from_pageable && extent.bytes() <= BUFFERED_BYTES => {
                return Ok(false);
            }
            [Pinned | Pageable, Device(_)] => Move::Upload(from, to, extent),
            [Device(_), Pinned | Pageable] => Move::Download(from, to, extent),
            [Device(_), Device(_)] if in_arena(to.start) => Move::Local(from, to, extent),
            _ => return Ok(false),
        };
        if !self.is_spread(whole)? {
            return Ok(false);
        }
        // A driver may hold the call until the stream has come this far, and it is made under our lock.
        if ends.iter().any(|end| matches!(end, Pageable)) {
            stream.check_not_capturing()?;
            stream.synchronize()?;
        }
        let host = HostEnds {
            from_pageable: copy.from_pageable,
            to_pageable: copy.to_pageable,
        };
        self.perform(stream, whole, host)
    }

    fn is_spread(&self, whole: Move) -> Result<bool> {
        Ok(self.lock()?.place(whole).is_some())
    }

    fn perform(&self, stream: &Stream, whole: Move, host: HostEnds) -> Result<bool> {
        stream.in_order(|| {
            let mut state = self.lock()?;
            let Some(placed) = state.place(whole) else {
                return Ok(false);
            };
            if !self.has_room(&mut state, &Needs::new(placed.new_regions())) {
                return Ok(false);
            }
            let batch = state.planner.perform(stream.id, &placed);
            let issued = state.executor.run_copies(&batch, host);
            state.keep_fault(issued).map(|()| true)
        })
    }
}

impl State {
    fn place(&mut self, whole: Move) -> Option<Placed> {
        let placed = self.planner.place(whole)?;
        self.obstacle().is_none().then_some(placed)
    }
}
