//! Memory: allocations and pools, over heaps that lie in reserved addresses or in tracts.

mod addresses;
mod allocation;
mod context;
mod device_set;
mod heap;
mod layout;
mod ledger;
mod mapped;
mod mappings;
mod offsets;
mod paging;
mod pool;
mod pools;
mod registry;
mod seams;
mod segment;
mod stock;
mod tract;
mod vacancies;

pub use self::allocation::{Allocation, MemoryKind, Source};
pub(crate) use self::device_set::DeviceSet;
pub(crate) use self::heap::Heap;
pub(crate) use self::layout::{Layout, Owner, holes};
pub(crate) use self::ledger::{Charge, Ledger, Promise};
pub use self::mapped::PhysicalMemory;
pub(crate) use self::mapped::Reservations;
pub(crate) use self::mappings::Mappings;
pub(crate) use self::offsets::Offsets;
pub(crate) use self::paging::Paging;
pub use self::pool::{Pool, PoolStatistics};
pub(crate) use self::pools::Pools;
pub(crate) use self::registry::Registry;
pub(crate) use self::segment::{Mapping, Segment};
pub(crate) use self::stock::{MARGIN, Stock, Supplier, Tract};
pub(crate) use self::tract::Tracts;
