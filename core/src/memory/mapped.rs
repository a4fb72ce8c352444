//! Virtual memory that the program manages itself: reservations, physical memory and mappings.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Allocation, DeviceSet, Mapping, MemoryKind, Segment, Source};
use crate::backend::{self, GRANULE, Handle, Mapped};
use crate::machine::Machine;
use crate::merged::Guest;
use crate::{Code, Context, Device, Result, Runtime, notice};

/// What `cuMemCreate` makes. Its mappings keep it alive.
pub struct PhysicalMemory {
    handle: Handle,
    context: Arc<Context>,
    segment: Arc<Segment>,
}

impl PhysicalMemory {
    pub fn handle(&self) -> Handle {
        self.handle
    }

    pub fn bytes(&self) -> u64 {
        self.segment.bytes
    }

    pub fn ordinal(&self) -> i32 {
        self.context.ordinal()
    }
}

struct Piece {
    memory: Arc<PhysicalMemory>,
    mapping: Arc<Mapping>,
    allocation: Arc<Allocation>,
    /// Those of its users that asked only to read.
    readers: DeviceSet,
}

struct Reservation {
    end: u64,
    /// What the back end reserved: more, for alignment and a gap on each side.
    padded: Range<u64>,
    reserver: Arc<dyn backend::Context>,
    backend: &'static str,
    pieces: BTreeMap<u64, Piece>,
}

impl Reservation {
    /// What a merged device may replicate, without the mappings in `except`. A replica of one mapping
    /// would not see stores through another, and the analysis lets no index cross a hole.
    fn as_guest(&self, start: u64, except: &Range<u64>) -> Guest {
        let mut pieces = self.pieces.iter().filter(|it| !except.contains(it.0));
        let end = pieces.try_fold(start, |end, (&at, Piece { mapping, .. })| {
            (at == end && mapping.segment.is_mapped_once()).then_some(mapping.range.end)
        });
        Guest {
            reserved: start..self.end,
            end: end.unwrap_or(start),
        }
    }

    /// The starts of the mappings that make up exactly `range`.
    fn tiling(&self, range: &Range<u64>) -> Result<Vec<u64>> {
        let (mut starts, mut cursor) = (Vec::new(), range.start);
        while cursor < range.end {
            starts.push(cursor);
            cursor = self
                .pieces
                .get(&cursor)
                .ok_or(Code::INVALID_VALUE)?
                .mapping
                .range
                .end;
        }
        Code::INVALID_VALUE
            .unless(cursor == range.end)
            .map(|()| starts)
    }

    /// The starts of the pieces in `range`, which may have holes but must cut none.
    fn within(&self, range: &Range<u64>) -> Result<Vec<u64>> {
        let pieces = self.pieces.range(..range.end).rev();
        let pieces = pieces.take_while(|(_, piece)| piece.mapping.range.end > range.start);
        let whole = |(&start, piece): (&u64, &Piece)| {
            let is_whole = range.start <= start && piece.mapping.range.end <= range.end;
            Code::INVALID_VALUE.unless(is_whole).map(|()| start)
        };
        pieces.map(whole).collect()
    }
}

#[derive(Default)]
pub(crate) struct Reservations {
    /// Held over a change of mappings, until merged devices have been told.
    changing: Mutex<()>,
    by_start: Mutex<BTreeMap<u64, Reservation>>,
}

impl Machine {
    /// Has merged devices replicate what is mapped, apart from `except`. The caller holds `changing`.
    fn replicate_mappings(&self, except: Range<u64>) {
        for merged in self.active_contexts().iter().filter_map(|it| it.merged()) {
            let guests: Vec<_> = (self.reservations.by_start.lock().iter())
                .map(|(&start, reservation)| reservation.as_guest(start, &except))
                .collect();
            // A failure is kept as the merged device's fault, which its next call reports.
            let _ = merged.replicate(&guests);
        }
    }
}

impl Context {
    /// What the program has mapped itself outlives the context, and keeps its contents. The reset
    /// that calls this clears any fault, so no later call could report a failure.
    pub(crate) fn gather_mappings(&self) {
        let Some(Err(cause)) = self.merged().map(|merged| merged.replicate(&[])) else {
            return;
        };
        let reservations = self.machine.reservations.by_start.lock();
        if reservations.values().any(|it| !it.pieces.is_empty()) {
            notice(&format!(
                "memory from cuMemCreate may lack what other devices wrote to it, since its context has failed ({cause}).\n\
                 Write it again before reading it."
            ));
        }
    }
}

impl Reservations {
    /// The reservation that holds `address`, or ends just before it.
    pub fn containing(&self, address: u64) -> Option<Range<u64>> {
        let reservations = self.by_start.lock();
        let (&start, reservation) = reservations.range(..=address).next_back()?;
        (address <= reservation.end).then_some(start..reservation.end)
    }

    fn with<T>(
        &self,
        range: &Range<u64>,
        change: impl FnOnce(&mut Reservation) -> Result<T>,
    ) -> Result<T> {
        let mut reservations = self.by_start.lock();
        let found = reservations.range_mut(..=range.start).next_back();
        let found = found.filter(|(_, reservation)| range.end <= reservation.end);
        change(found.ok_or(Code::INVALID_VALUE)?.1)
    }

    fn with_piece<T>(&self, address: u64, read: impl FnOnce(&Piece) -> T) -> Result<T> {
        self.with(&(address..address), |reservation| {
            let piece = reservation
                .pieces
                .range(..=address)
                .next_back()
                .map(|(_, piece)| piece);
            let piece = piece.filter(|piece| piece.mapping.range.contains(&address));
            piece.map(read).ok_or(Code::INVALID_VALUE.into())
        })
    }
}

/// A range of whole granules.
fn granules(start: u64, bytes: u64) -> Result<Range<u64>> {
    let whole = bytes > 0 && start.is_multiple_of(GRANULE) && bytes.is_multiple_of(GRANULE);
    let end = start.checked_add(bytes).filter(|_| whole);
    Ok(start..end.ok_or(Code::INVALID_VALUE)?)
}

impl Device {
    pub fn create_memory(&self, bytes: u64) -> Result<Arc<PhysicalMemory>> {
        self.check_virtual_memory()?;
        granules(0, bytes)?;
        let context = Arc::clone(self.primary_context()?.keep_active()?);
        let memory = (self.id, context.native.memory());
        let create = || {
            Segment::create(
                &self.machine,
                memory,
                bytes,
                bytes,
                Mapped::AnyNumberOfTimes,
            )
        };
        Ok(Arc::new(PhysicalMemory {
            handle: Handle::unique(),
            segment: self.machine.making_room(self.id, create)?,
            context,
        }))
    }

    /// Addresses for the memory of this device's back end.
    pub fn reserve_addresses(&self, bytes: u64, alignment: u64) -> Result<u64> {
        self.check_virtual_memory()?;
        granules(0, bytes)?;
        Code::INVALID_VALUE.unless(alignment == 0 || alignment.is_power_of_two())?;
        let alignment = alignment.max(GRANULE);
        let span = bytes
            .checked_add(alignment + GRANULE)
            .filter(|&span| span < 1 << 56)
            .ok_or(Code::OUT_OF_MEMORY)?;
        let reserver = Arc::clone(&self.primary_context()?.native);
        let first = reserver.memory().reserve(span)?;
        let start = (first + GRANULE).next_multiple_of(alignment);
        let reservation = Reservation {
            end: start + bytes,
            padded: first..first + span,
            reserver,
            backend: self.identity().backend,
            pieces: BTreeMap::new(),
        };
        self.machine
            .reservations
            .by_start
            .lock()
            .insert(start, reservation);
        Ok(start)
    }

    /// `flags` are a `CUmemAccess_flags`: none, read, or read and write.
    pub fn set_access(&self, start: u64, bytes: u64, flags: u32) -> Result<()> {
        let range = granules(start, bytes)?;
        Code::INVALID_VALUE.unless(matches!(flags, 0 | 1 | 3))?;
        self.machine.reservations.with(&range, |reservation| {
            reservation.tiling(&range)?;
            let mut owners =
                (reservation.pieces.range(range.clone())).map(|it| it.1.mapping.segment.owner);
            let is_possible = |owner| owner == self.id || self.machine.can_access(self.id, owner);
            Code::INVALID_DEVICE.unless(owners.all(is_possible))?;
            for (_, piece) in reservation.pieces.range_mut(range.clone()) {
                piece
                    .mapping
                    .allow(piece.mapping.users().with(self.id, flags != 0))?;
                piece.readers = piece.readers.with(self.id, flags == 1);
            }
            Ok(())
        })
    }

    pub fn access(&self, address: u64) -> Result<u32> {
        self.machine.reservations.with_piece(address, |piece| {
            match (
                piece.mapping.users().has(self.id),
                piece.readers.has(self.id),
            ) {
                (false, _) => 0,
                (true, true) => 1,
                (true, false) => 3,
            }
        })
    }
}

impl Allocation {
    /// The addresses that were asked for in one piece: for a mapping, its reservation.
    pub fn reserved_range(&self) -> Range<u64> {
        let reservation = self
            .context
            .machine
            .reservations
            .containing(self.range.start);
        reservation.unwrap_or_else(|| self.range.clone())
    }
}

impl Runtime {
    pub fn free_addresses(&self, start: u64, bytes: u64) -> Result<()> {
        let range = granules(start, bytes)?;
        let _changing = self.machine.reservations.changing.lock();
        let mut reservations = self.machine.reservations.by_start.lock();
        let is_whole_and_empty =
            |found: &Reservation| found.end == range.end && found.pieces.is_empty();
        Code::INVALID_VALUE.unless(reservations.get(&start).is_some_and(is_whole_and_empty))?;
        if let Some(reservation) = reservations.remove(&start) {
            drop(reservations);
            // Before the addresses can be another's.
            self.machine.replicate_mappings(0..0);
            reservation.reserver.memory().unreserve(reservation.padded);
        }
        Ok(())
    }

    /// No device may use the range until it is given access.
    pub fn map(
        &self,
        start: u64,
        bytes: u64,
        offset: u64,
        memory: Arc<PhysicalMemory>,
    ) -> Result<()> {
        let range = granules(start, bytes)?;
        Code::INVALID_VALUE.unless(granules(offset, bytes)?.end <= memory.segment.bytes)?;
        let machine = &self.machine;
        let _changing = machine.reservations.changing.lock();
        machine.reservations.with(&range, |reservation| {
            let owner = machine.identity(memory.segment.owner);
            if owner.backend != reservation.backend {
                return Err(Code::NOT_SUPPORTED.because(format!(
                    "memory of {} cannot be mapped at addresses that another back end reserved.\n\
                     Reserve them while a device of its own back end is current.",
                    owner.id
                )));
            }
            Code::INVALID_VALUE.unless(machine.allocations.overlapping(range.clone()).is_none())?;
            let piece = Piece {
                mapping: memory
                    .segment
                    .map(range.clone(), offset, DeviceSet::default())?,
                allocation: (machine.allocations).insert_from(
                    Source::Mapped,
                    &memory.context,
                    range.clone(),
                    MemoryKind::Device,
                ),
                memory,
                readers: DeviceSet::default(),
            };
            reservation.pieces.insert(start, piece);
            Ok(())
        })?;
        machine.replicate_mappings(0..0);
        Ok(())
    }

    /// Waits for all work, since any device may have been given the range.
    pub fn unmap(&self, start: u64, bytes: u64) -> Result<()> {
        let range = granules(start, bytes)?;
        let machine = &self.machine;
        machine
            .reservations
            .with(&range, |reservation| reservation.within(&range))?;
        machine.wait_for_all_work();
        let _changing = machine.reservations.changing.lock();
        // The memory keeps its contents, and may be mapped again.
        machine.replicate_mappings(range.clone());
        let unmapped = machine.reservations.with(&range, |reservation| {
            for start in reservation.within(&range)? {
                if let Some(piece) = reservation.pieces.remove(&start) {
                    machine.allocations.remove(&piece.allocation);
                    piece.mapping.unmap();
                }
            }
            Ok(())
        });
        machine.replicate_mappings(0..0);
        unmapped
    }

    pub fn memory_mapped_at(&self, address: u64) -> Result<Arc<PhysicalMemory>> {
        self.machine
            .reservations
            .with_piece(address, |piece| Arc::clone(&piece.memory))
    }
}
