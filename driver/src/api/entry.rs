//! `cuGetProcAddress`, through which the CUDA runtime finds everything else.

use std::ffi::CStr;
use std::ptr::null;

use troika_core::{Code, Result};

use crate::args::{Out, put_optional};
use crate::exports::ENTRIES;

const PER_THREAD_DEFAULT_STREAM: u64 = 2;
const FOUND: u32 = 0;
const UNKNOWN_SYMBOL: u32 = 1;
const VERSION_TOO_OLD: u32 = 2;

fn find(name: &CStr, version: i32, flags: u64) -> Result<(*const (), u32)> {
    Code::INVALID_VALUE.unless(flags <= PER_THREAD_DEFAULT_STREAM)?;
    let versions = || ENTRIES.iter().filter(|entry| entry.name == name);
    let best = versions()
        .filter(|entry| entry.since <= version)
        .max_by_key(|entry| entry.since);
    Ok(match best {
        Some(entry) if flags == PER_THREAD_DEFAULT_STREAM => ((entry.per_thread)(), FOUND),
        Some(entry) => ((entry.legacy)(), FOUND),
        None if versions().next().is_some() => (null(), VERSION_TOO_OLD),
        None => (null(), UNKNOWN_SYMBOL),
    })
}

pub(crate) fn proc_address(
    name: &CStr,
    out: Out<*const ()>,
    version: i32,
    flags: u64,
) -> Result<()> {
    let (address, status) = find(name, version, flags)?;
    out.put(address)?;
    Code::NOT_FOUND.unless(status == FOUND)
}

/// This version succeeds even when it finds nothing.
pub(crate) fn proc_address_with_status(
    name: &CStr,
    out: Out<*const ()>,
    version: i32,
    flags: u64,
    status_out: Option<Out<u32>>,
) -> Result<()> {
    let (address, status) = find(name, version, flags)?;
    out.put(address)?;
    put_optional(status_out, status)
}
