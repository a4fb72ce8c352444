//! Generates the exports from `entry-points.txt`, and gives the library its name.

use std::fmt::Write;
use std::path::PathBuf;

const TABLE: &str = "entry-points.txt";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={TABLE}");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libnvidia-ml.so.1");
    // Once unloaded, our name would pass to NVIDIA's library, which we have opened.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");

    let mut source = String::new();
    for line in std::fs::read_to_string(TABLE)?
        .lines()
        .filter(|line| !line.starts_with('#'))
    {
        let export = export(line).ok_or_else(|| format!("{TABLE}: cannot read `{line}`"))?;
        writeln!(source, "{export}")?;
    }
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("exports.rs"), source)?;
    // Cargo cannot put a hyphen in a library's name.
    if let Some(profile) = out.ancestors().nth(3) {
        for name in ["libnvidia-ml.so", "libnvidia-ml.so.1"] {
            let _ = std::os::unix::fs::symlink("libnvidia_ml.so", profile.join(name));
        }
    }
    Ok(())
}

fn export(line: &str) -> Option<String> {
    let words: Vec<_> = line.split_whitespace().collect();
    let [name, arity, handling @ ..] = &words[..] else {
        return None;
    };
    let arity: usize = arity.parse().ok()?;
    let list = |suffix| {
        (0..arity)
            .map(|i| format!("a{i}{suffix},"))
            .collect::<String>()
    };
    let (params, words) = (list(": usize"), list(""));
    let body = match handling {
        ["own", "init"] => "api::init()".to_owned(),
        ["own", handler] => format!("api::{handler}({})", list(" as _")),
        ["gpu"] => format!("real::of_gpu({name:?}, &[{words}])"),
        ["system"] => format!("real::call({name:?}, &[{words}])"),
        ["none"] => "Err(Status::NOT_SUPPORTED)".to_owned(),
        _ => return None,
    };
    Some(format!(
        "#[unsafe(no_mangle)] unsafe extern \"C\" fn {name}({params}) -> u32 {{\n    \
         unsafe {{ serve({name:?}, &[{words}], || {body}) }}\n}}"
    ))
}
