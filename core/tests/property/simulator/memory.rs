//! The memory of all simulated devices, and who may touch it.
//!
//! It is sparse: a page that nothing has written takes no room, and reads as garbage.

use std::collections::BTreeMap;
use std::ops::Range;

use troika_core::backend::GRANULE;

use crate::interpreter::Fault;

const PAGE: u64 = 4096;

/// Simulated addresses lie in zones where the process has none of its own.
pub const ZONES: usize = 64;
const ZONE_BYTES: u64 = 1 << 39;
const ADDRESSES: Range<u64> = 1 << 44..(1 << 44) + ZONES as u64 * ZONE_BYTES;

const PACKED: Range<u64> = ADDRESSES.end..ADDRESSES.end + ZONE_BYTES;

pub fn is_simulated(address: u64) -> bool {
    ADDRESSES.contains(&address) || is_packed(address)
}

pub fn is_packed(address: u64) -> bool {
    PACKED.contains(&address)
}

#[derive(Clone, Copy, Debug)]
pub enum User {
    Host,
    Kernel(usize),
    Copy(usize),
}

type Page = Option<Box<[u8; PAGE as usize]>>;

/// Physical memory.
struct Store {
    /// `None` is the host.
    owner: Option<usize>,
    pages: Vec<Page>,
}

struct Mapping {
    end: u64,
    store: usize,
    offset: u64,
    /// A bit for each device whose kernels may use it, and for each that may copy.
    grants: [u64; 2],
}

#[derive(Default)]
pub struct Memory {
    stores: Vec<Store>,
    mappings: BTreeMap<u64, Mapping>,
    /// The bytes given out in each zone.
    reserved: BTreeMap<usize, u64>,
    /// For each device, a bit for each other that was given access to its packed allocations.
    pub visitors: BTreeMap<usize, u64>,
    pub has_peer_pointers: bool,
}

impl Memory {
    pub fn reserve(&mut self, zone: usize, bytes: u64) -> u64 {
        let used = self.reserved.entry(zone).or_default();
        let start = ADDRESSES.start + zone as u64 * ZONE_BYTES + *used;
        *used += bytes.next_multiple_of(GRANULE) + GRANULE;
        assert!(*used <= ZONE_BYTES, "the simulator has no more addresses");
        start
    }

    pub fn create(&mut self, owner: Option<usize>, bytes: u64) -> usize {
        let pages = vec![None; bytes.div_ceil(PAGE) as usize];
        self.stores.push(Store { owner, pages });
        self.stores.len() - 1
    }

    pub fn move_store(&mut self, store: usize, owner: Option<usize>) {
        self.stores[store].owner = owner;
        let mappings = self.mappings.values_mut();
        (mappings.filter(|it| it.store == store)).for_each(|it| it.grants = [0; 2]);
    }

    /// Memory that is mapped and granted to all.
    pub fn allocate(&mut self, owner: Option<usize>, bytes: u64) -> u64 {
        let (start, store) = (self.reserve(0, bytes), self.create(owner, bytes));
        self.map(start..start + bytes, store, 0);
        self.grant(start, [u64::MAX; 2]);
        start
    }

    /// Memory of a device without virtual memory. It takes the first addresses that are free, right
    /// beside whatever lies there, so no two allocations have one offset from their mirrors.
    pub fn allocate_packed(&mut self, owner: usize, bytes: u64) -> u64 {
        let mut start = PACKED.start;
        for (&taken, mapping) in self.mappings.range(PACKED) {
            if start + bytes <= taken {
                break;
            }
            start = mapping.end.next_multiple_of(PAGE);
        }
        let store = self.create(Some(owner), bytes);
        self.map(start..start + bytes, store, 0);
        self.grant(start, [1 << owner; 2]);
        start
    }

    pub fn packed_bytes(&self, is_counted: impl Fn(usize) -> bool) -> u64 {
        let all = self.mappings.range(PACKED);
        let counted = all.filter(|(_, it)| self.stores[it.store].owner.is_some_and(&is_counted));
        counted.map(|(start, it)| it.end - start).sum()
    }

    /// HIP refuses rows that lie in several allocations.
    pub fn check_span(&self, span: Range<u64>) -> Result<(), Fault> {
        let crosses = is_packed(span.start)
            && self
                .mappings
                .range(span.start + 1..span.end)
                .next()
                .is_some();
        match crosses {
            true => Err(format!("{span:#x?} is not in one allocation")),
            false => Ok(()),
        }
    }

    pub fn map(&mut self, range: Range<u64>, store: usize, offset: u64) {
        let before = self.mappings.range(..range.end).next_back();
        let is_free = before.is_none_or(|(_, mapping)| mapping.end <= range.start);
        assert!(is_free, "{range:#x?} is mapped twice");
        let mapping = Mapping {
            end: range.end,
            store,
            offset,
            grants: [0; 2],
        };
        self.mappings.insert(range.start, mapping);
    }

    pub fn unmap(&mut self, start: u64) -> bool {
        self.mappings.remove(&start).is_some()
    }

    pub fn grant(&mut self, start: u64, grants: [u64; 2]) {
        self.mappings.get_mut(&start).expect("a mapping").grants = grants;
    }

    /// The page of some bytes that do not leave it, and where they lie there.
    fn find(
        &mut self,
        user: User,
        address: u64,
        bytes: usize,
    ) -> Result<(&mut Page, Range<usize>), Fault> {
        let found = self.mappings.range(..=address).next_back();
        let Some((start, mapping)) = found.filter(|it| address + bytes as u64 <= it.1.end) else {
            return Err(format!("{address:#x} is not mapped"));
        };
        let store = &mut self.stores[mapping.store];
        let [mut kernels, copies] = mapping.grants;
        if let Some(owner) = store.owner.filter(|_| is_packed(address)) {
            kernels |= self.visitors.get(&owner).unwrap_or(&0);
        }
        let is_allowed = match (user, store.owner) {
            (User::Host, owner) => owner.is_none(),
            (User::Kernel(device), owner) => {
                let is_own = owner.is_none_or(|owner| owner == device);
                kernels >> device & 1 == 1 && (is_own || self.has_peer_pointers)
            }
            (User::Copy(device), _) => (kernels | copies) >> device & 1 == 1,
        };
        if !is_allowed {
            let owner = store.owner;
            return Err(format!("{user:?} may not use {address:#x} of {owner:?}"));
        }
        let at = address - start + mapping.offset;
        let within = (at % PAGE) as usize;
        Ok((
            &mut store.pages[(at / PAGE) as usize],
            within..within + bytes,
        ))
    }

    /// Some bytes within one page.
    pub fn bytes(&mut self, user: User, address: u64, bytes: usize) -> Result<&mut [u8], Fault> {
        let (page, within) = self.find(user, address, bytes)?;
        Ok(&mut page.get_or_insert_with(|| garbage(address))[within])
    }

    pub fn read(&mut self, user: User, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        for piece in pieces([address; 2], into.len()) {
            let from = self.bytes(user, address + piece.start as u64, piece.len())?;
            into[piece].copy_from_slice(from);
        }
        Ok(())
    }

    pub fn write(&mut self, user: User, address: u64, from: &[u8]) -> Result<(), Fault> {
        for piece in pieces([address; 2], from.len()) {
            let to = self.bytes(user, address + piece.start as u64, piece.len())?;
            to.copy_from_slice(&from[piece]);
        }
        Ok(())
    }

    pub fn copy(&mut self, user: User, from: u64, to: u64, bytes: usize) -> Result<(), Fault> {
        let mut data = Vec::new();
        for piece in pieces([from, to], bytes) {
            let [from, to] = [from, to].map(|start| start + piece.start as u64);
            if self.find(user, from, piece.len())?.0.is_none()
                && self.find(user, to, piece.len())?.0.is_none()
            {
                continue;
            }
            data.clear();
            data.extend_from_slice(self.bytes(user, from, piece.len())?);
            self.bytes(user, to, piece.len())?.copy_from_slice(&data);
        }
        Ok(())
    }
}

fn garbage(address: u64) -> Box<[u8; PAGE as usize]> {
    Box::new([fastrand::Rng::with_seed(address / PAGE).u8(1..255); PAGE as usize])
}

/// Cuts `0..bytes` wherever a range from either of `starts` enters a new page.
fn pieces(starts: [u64; 2], bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let [a, b] = starts.map(|start| (PAGE - (start + done as u64) % PAGE) as usize);
        let piece = done..bytes.min(done + a.min(b));
        done = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}
