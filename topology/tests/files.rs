//! Topology files and presets.

use std::path::Path;
use std::time::Duration;

use troika_topology::{DescribedLink, Description, Limit, Route, preset_names};

const STORED: &str = include_str!("fixtures/version-1.toml");

fn load(bytes: impl AsRef<[u8]>) -> Result<Description, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Description::load(file.path())
}

fn link(route: Route, bytes_per_second: f64, microseconds: u64) -> DescribedLink {
    let latency = Duration::from_micros(microseconds);
    DescribedLink {
        route: Some(route),
        limit: Some(Limit {
            bytes_per_second,
            latency,
        }),
    }
}

#[test]
fn a_stored_version_1_file_keeps_its_meaning() {
    let machine = load(STORED).unwrap();
    let devices: Vec<_> = (machine.devices.iter())
        .map(|device| {
            (
                device.name.as_deref().unwrap(),
                device.memory_bytes.unwrap(),
            )
        })
        .collect();
    let big = ("Big card", 4 << 30);
    assert_eq!(devices, [big, big, ("Small card", 512 << 20)]);
    assert_eq!(machine.link(1, 0), link(Route::Direct, 2e9, 0));
    assert_eq!(machine.link(1, 2), link(Route::Staged, 5e8, 11));
}

#[test]
fn how_a_file_was_saved_or_spelled_does_not_matter() {
    let marked = format!("\u{feff}{STORED}");
    let latin_1 = STORED.replace("11 us", "11 µs");
    for bytes in [
        marked.replace('\n', "\r\n").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        latin_1.chars().map(|c| c as u8).collect(),
        STORED
            .replace("4GB", "4 gb")
            .replace("direct", "Direct")
            .into_bytes(),
        STORED.replace("count = 2", "count = \"2\"").into_bytes(),
    ] {
        assert_eq!(load(bytes).unwrap(), load(STORED).unwrap());
    }
}

#[test]
fn a_mistake_gets_its_line_and_cause() {
    for (right, wrong, line, cause) in [
        ("version = 1", "version = 2\nnew = 1", 2, "reads version 1"),
        ("version = 1", "", 1, "no version"),
        ("\"4GB\"", "4GB", 6, "quoted"),
        ("\"4GB\"", "4", 6, "at least 1MiB"),
        ("count = 2", "cuont = 2", 7, "unknown field `cuont`"),
        ("count = 2", "count = 0", 7, "not a count"),
        ("count = 2", "count = 64", 9, "at most 64"),
        ("\"staged\"", "\"nvlink\"", 14, "not a route"),
        ("0.5 GB/s", "0,5 GB/s", 15, "comma"),
        ("\"11 us\"", "11", 16, "unit is missing"),
        ("[0, 1]", "[0, 3]", 19, "no device 3"),
        ("[0, 1]", "[1, 1]", 19, "two or more"),
    ] {
        let message = load(STORED.replace(right, wrong).replace('\n', "\r\n")).unwrap_err();
        let found = message.contains(&format!("line {line}: ")) && message.contains(cause);
        assert!(found, "{wrong}: {message}");
    }
}

#[test]
fn every_preset_states_its_devices_and_links() {
    for name in preset_names().chain(["GRID K2"]) {
        let machine = Description::load(Path::new(name)).unwrap();
        let last = machine.devices.len() - 1;
        assert!(machine.devices[last].memory_bytes.is_some(), "{name}");
        assert!(machine.link(last, 0).limit.is_some(), "{name}");
    }
    let message = Description::load(Path::new("grid-k3")).unwrap_err();
    assert!(message.contains("grid-k2, dual-3090"), "{message}");
}
