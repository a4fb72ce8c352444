//! A folder of entries, bounded in size and shared by one user's processes.
//!
//! An entry is written elsewhere and renamed into place, and is never changed there, so readers take
//! no lock. They get a checked copy, so an entry may be evicted or damaged at any moment. Writers
//! take turns at a ledger of the bytes in use, and only read the folder when that passes the limit.

use std::fs::{self, FileTimes};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::entry::Key;
use crate::folders::{create_guarded, open_private, read_own};
use crate::lock::Locked;
use crate::workshop::{Workshop, sweep};

/// Files take whole blocks of the disk.
const BLOCK_BYTES: u64 = 4096;
/// A process that is stopped while it holds the ledger must not stop the others.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Cache {
    pub entries: PathBuf,
    workshops: PathBuf,
    ledger: PathBuf,
    pub limit: u64,
}

impl Cache {
    /// Nothing is created until something is written.
    pub fn new(entries: PathBuf, limit: u64) -> Self {
        Self {
            workshops: entries.with_extension("new"),
            ledger: entries.with_extension("size"),
            entries,
            limit,
        }
    }

    fn path(&self, key: Key) -> PathBuf {
        self.entries.join(key.to_string())
    }

    pub fn holds(&self, key: Key) -> bool {
        self.path(key).is_file()
    }

    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        let (file, entry) = read_own(&self.path(key)).ok()?;
        let contents = key.unseal(entry)?;
        // Most mounts do not keep this time current. One that is read-only evicts nothing.
        let _ = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
        Some(contents)
    }

    /// A folder on the cache's own disk, which a later process removes if this one is killed.
    pub fn workshop(&self) -> io::Result<Workshop> {
        create_guarded(&self.workshops)?;
        sweep(&self.workshops);
        Workshop::within(&self.workshops)
    }

    pub fn put(&self, key: Key, contents: &[u8]) -> io::Result<()> {
        let entry = key.seal(contents);
        let bytes = on_disk(entry.len() as u64);
        if bytes > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        create_guarded(&self.entries)?;
        let workshop = self.workshop()?;
        let draft = workshop.file("entry");
        // Not flushed: what a power cut leaves of it has a broken seal.
        let mut file = open_private(&draft)?;
        file.write_all(&entry)?;
        file.set_times(FileTimes::new().set_accessed(SystemTime::now()))?;
        drop(file);

        let ledger = Ledger::lock(&self.ledger)?;
        let used = match ledger.read() {
            Some(used) if used <= self.limit - bytes => used,
            // A tenth is cleared at once, so that few writers have to read the folder.
            _ => self.evict(self.limit - bytes, self.limit / 10)?,
        };
        // Before the rename, so that the ledger never says too little.
        ledger.write(used + bytes)?;
        fs::rename(draft, self.path(key))
    }

    /// If the entries take more than `room`, removes the least recently used until `spare` of it is
    /// free. Returns what they take then.
    fn evict(&self, room: u64, spare: u64) -> io::Result<u64> {
        let describe = |entry: fs::DirEntry| {
            let file = entry.metadata().ok()?;
            Some((file.accessed().ok()?, on_disk(file.len()), entry.path()))
        };
        let mut entries = Vec::from_iter(self.entries.read_dir()?.flatten().filter_map(describe));
        let mut used: u64 = entries.iter().map(|entry| entry.1).sum();
        if used <= room {
            return Ok(used);
        }
        entries.sort_unstable();
        for (_, bytes, path) in entries {
            if used <= room.saturating_sub(spare) {
                break;
            }
            // Earlier releases left the folders of killed compiles among the entries.
            let removed = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            if removed.is_ok() || !path.exists() {
                used -= bytes;
            }
        }
        Ok(used)
    }
}

fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}

/// At least the bytes that the entries take. The number is followed by its complement, as a check.
struct Ledger(Locked);

impl Ledger {
    fn lock(path: &Path) -> io::Result<Self> {
        let (mut file, start) = (open_private(path)?, Instant::now());
        while start.elapsed() < LONGEST_WAIT {
            match Locked::attempt(file) {
                Ok(locked) => return Ok(Self(locked)),
                Err(held) => file = held,
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Err(io::Error::other("another process keeps it locked"))
    }

    fn read(&self) -> Option<u64> {
        let mut words = [[0; 8]; 2];
        (self.0.0.read_exact_at(words.as_flattened_mut(), 0)).ok()?;
        let [used, check] = words.map(u64::from_le_bytes);
        (used == !check).then_some(used)
    }

    fn write(&self, used: u64) -> io::Result<()> {
        let words = [used, !used].map(u64::to_le_bytes);
        self.0.0.write_all_at(words.as_flattened(), 0)
    }
}
