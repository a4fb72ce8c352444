//! `TROIKA_LOG`: a line on stderr for each call, with its arguments and result.

use std::io::Write;
use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Off,
    Errors,
    Calls,
}

static LEVEL: LazyLock<Level> = LazyLock::new(|| {
    match std::env::var("TROIKA_LOG")
        .unwrap_or_default()
        .to_ascii_lowercase()
        .as_str()
    {
        "" | "0" | "off" => Level::Off,
        "errors" => Level::Errors,
        _ => Level::Calls,
    }
});

/// Logs a finished call, and passes its code on.
#[inline]
pub(crate) fn call(name: &str, words: &[u64], code: u32) -> u32 {
    if *LEVEL == Level::Calls || (*LEVEL == Level::Errors && code != 0) {
        write(name, words, code);
    }
    code
}

#[cold]
fn write(name: &str, words: &[u64], code: u32) {
    let words: Vec<_> = words.iter().map(|word| format!("{word:#x}")).collect();
    let line = format!("troika: {name}({}) = {code}\n", words.join(", "));
    // A closed stderr is the program's choice.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
