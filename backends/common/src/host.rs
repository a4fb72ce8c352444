//! How much memory the host has, within the limit of a container.

use std::fs::read_to_string;
use std::path::Path;

/// Pinned memory cannot be swapped out, so taking the last of it would get a process killed.
const KEPT_FREE: u64 = 1 << 30;

/// Whether `bytes` more can be pinned. Where the system does not say, the driver decides.
pub fn has_room(bytes: u64) -> bool {
    available().is_none_or(|available| available.saturating_sub(KEPT_FREE) >= bytes)
}

/// Bytes that can be pinned, with a margin for what others take meanwhile.
pub fn room() -> u64 {
    available().map_or(0, |available| available.saturating_sub(2 * KEPT_FREE))
}

/// Bytes that could be used before swapping, or the container's limit, if the system says.
pub fn available() -> Option<u64> {
    System(Path::new("/")).available()
}

pub fn container_limit() -> Option<u64> {
    System(Path::new("/")).cgroup("max")
}

/// The root of a file system.
struct System<'a>(&'a Path);

impl System<'_> {
    fn available(&self) -> Option<u64> {
        let system = self.field("proc/meminfo", "MemAvailable:")? << 10;
        Some(system.min(self.left_in_container().unwrap_or(u64::MAX)))
    }

    fn left_in_container(&self) -> Option<u64> {
        let (limit, used) = (self.cgroup("max")?, self.cgroup("current")?);
        let cached = ["active_file", "inactive_file"]
            .map(|name| self.field("sys/fs/cgroup/memory.stat", name));
        Some(limit.saturating_sub(used.saturating_sub(cached.into_iter().flatten().sum())))
    }

    fn cgroup(&self, name: &str) -> Option<u64> {
        self.field(&format!("sys/fs/cgroup/memory.{name}"), "")
    }

    fn field(&self, file: &str, name: &str) -> Option<u64> {
        let text = read_to_string(self.0.join(file)).ok()?;
        let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_has_what_its_limit_leaves_and_its_cached_files() {
        let root = tempfile::tempdir().unwrap();
        let write = |file: &str, text: &str| {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        write("proc/meminfo", "MemTotal: 90 kB\nMemAvailable:   64 kB\n");
        write("sys/fs/cgroup/memory.current", "7000\n");
        write(
            "sys/fs/cgroup/memory.stat",
            "inactive_file 300\nactive_file 20\n",
        );
        write("sys/fs/cgroup/memory.max", "max\n");
        assert_eq!(System(root.path()).available(), Some(65_536));
        write("sys/fs/cgroup/memory.max", "8000\n");
        assert_eq!(System(root.path()).available(), Some(1320));
    }
}
