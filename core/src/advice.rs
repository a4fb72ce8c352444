//! What a program has said about its managed memory, which it can ask back page by page.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rangemap::{RangeMap, RangeSet};

use crate::{Allocation, Code, MemoryKind, Result, Runtime};

const PAGE: u64 = 4096;

/// Where managed memory can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Residence {
    Host,
    HostNode(i32),
    /// By ordinal.
    Device(i32),
}

#[derive(Clone, Copy, Debug)]
pub enum Advice {
    ReadMostly(bool),
    Prefer(Option<Residence>),
    AccessedBy(Residence, bool),
    Prefetch(Residence),
}

/// What holds for every page of a range.
#[derive(Default)]
pub struct Advised {
    pub read_mostly: bool,
    pub preferred: Option<Residence>,
    pub accessed_by: Vec<Residence>,
    pub last_prefetch: Option<Residence>,
}

/// Whole pages of one managed allocation.
pub struct ManagedRange {
    allocation: Arc<Allocation>,
    pages: Range<u64>,
}

impl Runtime {
    /// Fails unless the bytes, of which there must be some, are in one managed allocation.
    pub fn managed_range(&self, start: u64, bytes: u64) -> Result<ManagedRange> {
        let allocation = self.allocation(start).ok_or(Code::INVALID_VALUE)?;
        Code::INVALID_VALUE.unless(
            matches!(
                allocation.kind,
                MemoryKind::Managed | MemoryKind::ManagedVariable
            ) && (1..=allocation.range.end - start).contains(&bytes),
        )?;
        let pages = start / PAGE * PAGE..(start + bytes).next_multiple_of(PAGE);
        Ok(ManagedRange { allocation, pages })
    }
}

#[derive(Default)]
struct Pages {
    allocation: Weak<Allocation>,
    read_mostly: RangeSet<u64>,
    preferred: RangeMap<u64, Residence>,
    accessed_by: BTreeMap<Residence, RangeSet<u64>>,
    last_prefetch: RangeMap<u64, Residence>,
}

/// The advice on each allocation, by its id.
#[derive(Default)]
pub struct AdviceBook(Mutex<BTreeMap<u64, Pages>>);

impl AdviceBook {
    pub fn note(&self, range: &ManagedRange, advice: Advice) {
        let (mut book, ManagedRange { allocation, pages }) = (self.0.lock(), range);
        if !book.contains_key(&allocation.id) {
            book.retain(|_, known| known.allocation.strong_count() > 0);
        }
        let known = book.entry(allocation.id).or_default();
        known.allocation = Arc::downgrade(allocation);
        let mark = |set: &mut RangeSet<u64>, on| match on {
            true => set.insert(pages.clone()),
            false => set.remove(pages.clone()),
        };
        match advice {
            Advice::ReadMostly(on) => mark(&mut known.read_mostly, on),
            Advice::AccessedBy(by, on) => mark(known.accessed_by.entry(by).or_default(), on),
            Advice::Prefer(Some(place)) => known.preferred.insert(pages.clone(), place),
            Advice::Prefer(None) => known.preferred.remove(pages.clone()),
            Advice::Prefetch(place) => known.last_prefetch.insert(pages.clone(), place),
        }
    }

    pub fn read(&self, range: &ManagedRange) -> Advised {
        let (book, pages) = (self.0.lock(), &range.pages);
        let Some(known) = book.get(&range.allocation.id) else {
            return Advised::default();
        };
        let covers = |set: &RangeSet<u64>| set.gaps(pages).next().is_none();
        // Neighbouring ranges with one value are one entry.
        let throughout = |map: &RangeMap<u64, Residence>| {
            let (found, place) = map.get_key_value(&pages.start)?;
            (found.end >= pages.end).then_some(*place)
        };
        let accessors = known.accessed_by.iter().filter(|(_, set)| covers(set));
        Advised {
            read_mostly: covers(&known.read_mostly),
            preferred: throughout(&known.preferred),
            accessed_by: accessors.map(|(by, _)| *by).collect(),
            last_prefetch: throughout(&known.last_prefetch),
        }
    }
}
