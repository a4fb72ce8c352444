//! Generates the exports from the tables in `entry-points`, and gives the library its name.

use std::fmt::Write;
use std::path::{Path, PathBuf};

const TABLE: &str = "entry-points";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={TABLE}");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1");
    // Our table must hold our functions, though NVIDIA's driver exports the same names.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    // Our threads and our exit handler outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");

    let (mut exports, mut entries) = (String::new(), String::new());
    let mut lines = Vec::new();
    for file in std::fs::read_dir(TABLE)? {
        let path = file?.path();
        if path.extension().is_some_and(|extension| extension == "txt") {
            lines.extend(std::fs::read_to_string(path)?.lines().map(str::to_owned));
        }
    }
    lines.sort();
    for line in lines.iter().filter(|line| !line.is_empty()) {
        let row = Row::parse(line).ok_or_else(|| format!("{TABLE}: cannot read `{line}`"))?;
        row.write(&mut exports, &mut entries)?;
    }
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let source = format!("{exports}\npub(crate) static ENTRIES: &[Entry] = &[\n{entries}];\n");
    std::fs::write(out.join("exports.rs"), source)?;
    link_soname(&out);
    Ok(())
}

/// Cargo writes only `libcuda.so`. If this link cannot be made, `troika run` makes one elsewhere.
fn link_soname(out: &Path) {
    if let Some(profile) = out.ancestors().nth(3) {
        let _ = std::os::unix::fs::symlink("libcuda.so", profile.join("libcuda.so.1"));
    }
}

struct Row<'a> {
    symbol: &'a str,
    since: u32,
    twin: Option<String>,
    arity: usize,
    /// An expression of `a0`, `a1`... and `mode`.
    body: String,
}

impl<'a> Row<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let words: Vec<_> = line.split_whitespace().collect();
        let [symbol, since, suffix, handling @ ..] = &words[..] else {
            return None;
        };
        let (arity, body) = match handling {
            ["own", count, handler] => {
                let arity = count.trim_end_matches('+').parse().ok()?;
                (arity, own_call(handler, arity, count.ends_with('+')))
            }
            ["forward", letters, options @ ..] => {
                let letters = letters.strip_prefix('(')?.strip_suffix(')')?;
                (letters.len(), forward_call(symbol, letters, options)?)
            }
            ["none"] => (0, format!("Err(crate::forward::not_supported({symbol:?}))")),
            _ => return None,
        };
        Some(Self {
            symbol,
            since: since.parse().ok()?,
            twin: (*suffix != "-").then(|| format!("{symbol}_{suffix}")),
            arity,
            body: [
                phase_check(symbol),
                context_check(symbol),
                capture_check(symbol),
                &body,
            ]
            .concat(),
        })
    }

    fn write(&self, exports: &mut String, entries: &mut String) -> std::fmt::Result {
        let Self {
            symbol,
            since,
            body,
            ..
        } = self;
        let params = list(self.arity, |index| format!("a{index}: u64"));
        let words = list(self.arity, |index| format!("a{index}"));
        let twin = self.twin.as_deref();
        let variants = [("Legacy", Some(*symbol)), ("PerThread", twin)];
        for (mode, name) in variants
            .into_iter()
            .filter_map(|(mode, name)| Some((mode, name?)))
        {
            writeln!(
                exports,
                "#[unsafe(no_mangle)] unsafe extern \"C\" fn {name}({params}) -> u32 {{\n    \
                 let mode = DefaultStream::{mode};\n    \
                 crate::log::call({name:?}, &[{words}], guard(|| unsafe {{ {body} }}))\n}}"
            )?;
        }
        let name = match symbol.rsplit_once("_v") {
            Some((name, _)) => name,
            None => symbol,
        };
        let twin = twin.unwrap_or(symbol);
        writeln!(
            entries,
            "Entry {{ name: c{name:?}, since: {since}, \
             legacy: || {symbol} as *const (), per_thread: || {twin} as *const () }},"
        )
    }
}

/// What comes before every call but those that need no device.
fn phase_check(symbol: &str) -> &'static str {
    match symbol {
        _ if symbol.starts_with("cuGet") || symbol == "cuDriverGetVersion" => "",
        "cuInit" => "crate::phase::check_start()?; ",
        _ => "crate::phase::check()?; ",
    }
}

/// What NVIDIA's driver asks of the current context in calls whose handlers do not use it.
fn context_check(symbol: &str) -> &'static str {
    const NEED_ONE: [&str; 10] = [
        "cuGraphInstantiate",
        "cuKernelGetParamInfo",
        "cuMemAdvise",
        "cuMemHostGetDevicePointer",
        "cuMemHostGetFlags",
        "cuMemRangeGetAttribute",
        "cuModuleLoad",
        "cuOccupancyMaxActiveBlocksPerMultiprocessor",
        "cuOccupancyMaxPotentialBlockSize",
        "cuTexObjectGetResourceDesc",
    ];
    let is_queued_copy = symbol.starts_with("cuMemcpy") && symbol.contains("Async");
    match symbol {
        _ if NEED_ONE.iter().any(|name| symbol.starts_with(name)) => "crate::current::context()?; ",
        _ if is_queued_copy
            || matches!(
                symbol,
                "cuMemFree_v2" | "cuMemFreeHost" | "cuMemHostUnregister"
            ) =>
        {
            "crate::current::check_not_destroyed()?; "
        }
        _ => "",
    }
}

/// What comes before a call that a stream capture may forbid, though it names no stream.
fn capture_check(symbol: &str) -> &'static str {
    match symbol {
        "cuCtxSynchronize" => "crate::api::graph::capture::check_context(0)?; ",
        "cuCtxSynchronize_v2" => "crate::api::graph::capture::check_context(a0)?; ",
        "cuMemAlloc_v2" | "cuMemAllocPitch_v2" | "cuMemAllocManaged" | "cuMemAllocHost_v2"
        | "cuMemHostAlloc" | "cuMemFree_v2" | "cuMemFreeHost" => {
            "troika_core::graph::check_unsafe_call()?; "
        }
        _ => "",
    }
}

fn own_call(handler: &str, arity: usize, with_default_stream: bool) -> String {
    let words = (0..arity).map(|index| format!("a{index}"));
    let words = words.chain(with_default_stream.then(|| "0".to_owned()));
    let arguments: Vec<_> = words
        .map(|word| format!("Arg::decode({word}, mode)?"))
        .collect();
    format!("crate::api::{handler}({})", arguments.join(", "))
}

fn forward_call(symbol: &str, letters: &str, options: &[&str]) -> Option<String> {
    let (options, fallback) = match options {
        [options @ .., "else", handler] => (options, Some(handler)),
        _ => (options, None),
    };
    let (mut effect, mut plain) = ("None", false);
    let mut unless_capturing = "";
    for &option in options {
        match option {
            "memory" => effect = "Some(Effect::Memory)",
            "gate" => effect = "Some(Effect::Gate)",
            "plain" => plain = true,
            "recorded" => unless_capturing = " && !<Arc<Stream>>::decode(a0, mode)?.is_recording()",
            _ => return None,
        }
    }
    let table = format!(
        "static CALL: Forward = Forward::new({symbol:?}, b{letters:?}, {effect}, {plain});"
    );
    let call = format!(
        "CALL.run(&[{}], mode)",
        list(letters.len(), |index| format!("a{index}"))
    );
    Some(match fallback {
        Some(handler) => {
            let own = own_call(
                handler.trim_end_matches('+'),
                letters.len(),
                handler.ends_with('+'),
            );
            let words = list(letters.len(), |index| format!("a{index}"));
            let possible = format!("CALL.is_possible(&[{words}], mode)?{unless_capturing}");
            format!("{table} if {possible} {{ {call} }} else {{ {own} }}")
        }
        None => format!("{table} {call}"),
    })
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}
