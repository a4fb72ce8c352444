//! The names and descriptions of error codes.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::ptr::null;
use std::sync::LazyLock;

use troika_core::{Code, Result};

use crate::args::Out;

/// By code: the name, and the same in plain words.
static TEXTS: LazyLock<BTreeMap<u32, [CString; 2]>> = LazyLock::new(|| {
    let entry = |line: &str| {
        let (code, name) = line.split_once(' ')?;
        let words = name.strip_prefix("CUDA_ERROR_").unwrap_or("no error");
        let words = words.to_lowercase().replace('_', " ");
        Some((
            code.parse().ok()?,
            [CString::new(name).ok()?, CString::new(words).ok()?],
        ))
    };
    include_str!("../../error-codes.txt")
        .lines()
        .filter_map(entry)
        .collect()
});

fn text(code: u32, which: usize, out: Out<*const c_char>) -> Result<()> {
    let texts = TEXTS.get(&code);
    out.put(texts.map_or(null(), |texts| texts[which].as_ptr()))?;
    Code::INVALID_VALUE.unless(texts.is_some())
}

pub(crate) fn name(code: u32, out: Out<*const c_char>) -> Result<()> {
    text(code, 0, out)
}

pub(crate) fn description(code: u32, out: Out<*const c_char>) -> Result<()> {
    text(code, 1, out)
}
