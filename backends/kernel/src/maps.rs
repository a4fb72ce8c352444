//! The files that the process has mapped.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The library or program that holds `address`.
pub fn mapped_file(address: usize) -> Option<PathBuf> {
    file_at(&std::fs::read("/proc/self/maps").ok()?, address)
}

fn file_at(maps: &[u8], address: usize) -> Option<PathBuf> {
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let range = str::from_utf8(fields).ok()?.split(' ').next()?;
        let (start, end) = range.split_once('-')?;
        let number = |digits| usize::from_str_radix(digits, 16).ok();
        (number(start)?..number(end)?)
            .contains(&address)
            .then(|| OsStr::from_bytes(path).into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_leads_to_its_file() {
        let maps = b"1000-2000 r--p 00000000 fe:00 12   /a b/one.so\n\
                     2000-3000 rw-p 00000000 00:00 0    [heap]\n";

        assert_eq!(file_at(maps, 0x1fff), Some("/a b/one.so".into()));
        assert_eq!(file_at(maps, 0x2000), None);
    }
}
