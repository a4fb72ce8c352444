//! The memory of all devices. It holds only the words that were written, so a large copy is cheap.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

use troika_core::Result;
use troika_core::backend::{self, GRANULE, Mapped, Users};

#[derive(Default)]
pub struct World {
    state: Mutex<State>,
    written: Condvar,
}

#[derive(Default)]
struct State {
    words: BTreeMap<u64, u32>,
    /// The end of each range that has memory behind it, by its start.
    mapped: BTreeMap<u64, u64>,
    reserved: u64,
}

impl State {
    fn check(&self, range: &Range<u64>) {
        let mut at = range.start;
        while at < range.end {
            let before = self.mapped.range(..=at).next_back();
            let end = before.map_or(0, |it| *it.1);
            assert!(end > at, "work uses {range:#x?}, which is not mapped");
            at = end;
        }
    }

    fn clear(&mut self, range: Range<u64>) {
        self.words.extract_if(range, |_, _| true).for_each(drop);
    }
}

impl World {
    /// The words that are defined, by their offsets.
    pub fn read(&self, start: u64, bytes: u64) -> Vec<(u64, u32)> {
        let state = self.state.lock().unwrap();
        state.check(&(start..start + bytes));
        let words = state.words.range(start..start + bytes);
        words.map(|(at, word)| (at - start, *word)).collect()
    }

    /// The others of the range become undefined.
    pub fn write(&self, start: u64, bytes: u64, words: impl IntoIterator<Item = (u64, u32)>) {
        let mut state = self.state.lock().unwrap();
        state.check(&(start..start + bytes));
        state.clear(start..start + bytes);
        (state.words).extend(words.into_iter().map(|(at, word)| (start + at, word)));
        drop(state);
        self.written.notify_all();
    }

    pub(super) fn wait_until_defined(&self, address: u64) {
        let is_undefined = |state: &mut State| !state.words.contains_key(&address);
        drop((self.written).wait_while(self.state.lock().unwrap(), is_undefined));
    }

    fn map(&self, range: Range<u64>) {
        let mapped = &mut self.state.lock().unwrap().mapped;
        assert_eq!(mapped.insert(range.start, range.end), None);
    }

    fn unmap(&self, start: u64) {
        let mut state = self.state.lock().unwrap();
        let end = state.mapped.remove(&start).expect("a mapping");
        state.clear(start..end);
    }
}

pub(super) struct Memory(pub Arc<World>);

impl backend::Memory for Memory {
    fn available(&self) -> Result<u64> {
        Ok(1 << 40)
    }

    fn allocate(&self, bytes: u64) -> Result<u64> {
        let start = self.reserve(bytes)?;
        self.0.map(start..start + bytes);
        Ok(start)
    }

    fn allocate_managed(&self, bytes: u64, _flags: u32) -> Result<u64> {
        self.allocate(bytes)
    }

    fn free(&self, address: u64) -> Result<()> {
        self.0.unmap(address);
        Ok(())
    }

    fn allocate_host(&self, bytes: u64, _flags: u32) -> Result<u64> {
        self.allocate(bytes)
    }

    fn free_host(&self, address: u64) -> Result<()> {
        self.free(address)
    }

    fn register(&self, range: Range<u64>, _flags: u32) -> Result<u64> {
        Ok(range.start)
    }

    fn unregister(&self, _address: u64) -> Result<()> {
        Ok(())
    }

    fn reserve(&self, bytes: u64) -> Result<u64> {
        let reserved = &mut self.0.state.lock().unwrap().reserved;
        let start = (1 << 44) + *reserved;
        *reserved += bytes.next_multiple_of(GRANULE) + GRANULE;
        Ok(start)
    }

    fn unreserve(&self, _range: Range<u64>) {}

    fn create(&self, _bytes: u64, _mapped: Mapped) -> Result<Box<dyn backend::Backing>> {
        Ok(Box::new(Self(Arc::clone(&self.0))))
    }
}

/// Its contents last as long as a mapping, which is enough for memory that is mapped once.
impl backend::Backing for Memory {
    fn map(&self, range: Range<u64>, _offset: u64) -> Result<()> {
        self.0.map(range);
        Ok(())
    }

    fn unmap(&self, range: Range<u64>) {
        self.0.unmap(range.start);
    }

    fn grant(&self, _range: Range<u64>, _users: &Users<'_>) -> Result<()> {
        Ok(())
    }

    fn move_to_host(&mut self, _mappings: &[(Range<u64>, u64)]) -> Result<()> {
        Ok(())
    }

    fn move_to_device(&mut self, _mappings: &[(Range<u64>, u64)]) -> Result<()> {
        Ok(())
    }
}
