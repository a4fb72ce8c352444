//! A machine as `--topology` describes it. `docs/topology.md` has the format.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use toml::{Spanned, Value};

use crate::presets::{preset, preset_names};
use crate::units::{parse_bandwidth, parse_latency, parse_memory};
use crate::{Limit, MAX_DEVICES, Route};

const VERSION: i64 = 1;
const LARGEST_FILE: u64 = 1 << 20;
/// What fits NVML's buffer.
const LONGEST_NAME: usize = 95;

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub devices: Vec<DescribedDevice>,
    links: BTreeMap<(usize, usize), DescribedLink>,
}

/// What is `None` stays as the device that stands in has it.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribedDevice {
    pub name: Option<String>,
    pub memory_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DescribedLink {
    pub route: Option<Route>,
    pub limit: Option<Limit>,
}

impl Description {
    pub fn is_preset(source: &Path) -> bool {
        source.to_str().and_then(preset).is_some()
    }

    /// Reads a preset or a file. The error is a message for the user.
    pub fn load(source: &Path) -> Result<Self, String> {
        let text = match source.to_str().and_then(preset) {
            Some(text) => text.to_owned(),
            None => read(source).map_err(|cause| {
                format!(
                    "cannot read the topology {}: {cause}.\nName a TOML file, or a preset: {}.",
                    source.display(),
                    preset_names().collect::<Vec<_>>().join(", ")
                )
            })?,
        };
        parse(&text).map_err(|Mistake { span, cause }| {
            let before = text.bytes().take(span.start);
            let line = before.filter(|&byte| byte == b'\n').count();
            let quoted = text.lines().nth(line).unwrap_or_default().trim();
            let quoted: String = quoted.chars().take(100).collect();
            format!("{}, line {}: {cause}\n{quoted}", source.display(), line + 1)
        })
    }

    pub fn link(&self, a: usize, b: usize) -> DescribedLink {
        self.links.get(&(a, b)).copied().unwrap_or_default()
    }
}

/// The file's text, however an editor saved it.
fn read(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    if file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        return Err(std::io::Error::other("it is larger than 1MiB"));
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
        String::from_utf16_lossy(&units.collect::<Vec<_>>())
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        // What is not UTF-8 is taken for Latin-1, which has the µ of µs.
        _ => String::from_utf8(bytes.clone())
            .unwrap_or_else(|_| bytes.iter().map(|&byte| char::from(byte)).collect()),
    };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Ok(text.replace('\r', "\n").replace('\u{a0}', " "))
}

struct Mistake {
    span: Range<usize>,
    cause: String,
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        Self {
            span: error.span().unwrap_or_default(),
            cause: format!("{}.", error.message().trim_end()),
        }
    }
}

fn mistake<T>(at: &Spanned<T>, cause: impl Into<String>) -> Mistake {
    Mistake {
        span: at.span(),
        cause: cause.into(),
    }
}

type Field = Option<Spanned<Value>>;

/// Read first, since another version may have other keys.
#[derive(Deserialize)]
struct Header {
    version: Field,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Spanned<Value>,
    #[serde(default, alias = "devices")]
    device: Vec<Spanned<DeviceTable>>,
    #[serde(default, alias = "links")]
    link: Vec<LinkTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[device]] table")]
struct DeviceTable {
    name: Field,
    memory: Field,
    count: Field,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[link]] table")]
struct LinkTable {
    between: Option<Spanned<Vec<usize>>>,
    route: Field,
    bandwidth: Field,
    latency: Field,
}

/// Reads a value as text, whether or not it is in quotes.
fn value<T>(field: &Field, read: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, Mistake> {
    let Some(field) = field else { return Ok(None) };
    let text = match field.get_ref() {
        Value::String(text) => text.trim().to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        other => {
            let cause = format!("expected text or a number, not this {}.", other.type_str());
            return Err(mistake(field, cause));
        }
    };
    read(&text).map(Some).map_err(|cause| mistake(field, cause))
}

fn parse(text: &str) -> Result<Description, Mistake> {
    let header: Header = toml::from_str(text)?;
    let version = value(&header.version, |version| match version.parse() {
        Ok(VERSION) => Ok(()),
        _ => Err(format!(
            "this release reads version {VERSION}, not `{version}`. Upgrade Troika, or rewrite the file."
        )),
    })?;
    version.ok_or_else(|| Mistake {
        span: 0..0,
        cause: format!("the file has no version. Start it with `version = {VERSION}`."),
    })?;
    let file: File = toml::from_str(text)?;
    let mut devices = Vec::new();
    for table in &file.device {
        let (device, count) = device(table.get_ref())?;
        if count > MAX_DEVICES - devices.len() {
            return Err(mistake(
                table,
                format!("there may be at most {MAX_DEVICES} devices."),
            ));
        }
        devices.extend(std::iter::repeat_n(device, count));
    }
    if devices.is_empty() {
        return Err(mistake(
            &file.version,
            "the file has no device. Add a [[device]] table.",
        ));
    }
    let mut links = BTreeMap::new();
    for table in &file.link {
        let (ends, link) = (ends(table, devices.len())?, link(table)?);
        for &a in &ends {
            links.extend(ends.iter().filter(|&&b| b != a).map(|&b| ((a, b), link)));
        }
    }
    Ok(Description { devices, links })
}

fn device(table: &DeviceTable) -> Result<(DescribedDevice, usize), Mistake> {
    let name = value(&table.name, |name| {
        let fits = (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control);
        fits.then(|| name.to_owned())
            .ok_or(format!("a name is one line of 1 to {LONGEST_NAME} bytes."))
    })?;
    let count = value(&table.count, |count| {
        (count.parse().ok().filter(|&count| count > 0)).ok_or(format!(
            "`{count}` is not a count. Write a whole number, from 1."
        ))
    })?;
    let memory_bytes = value(&table.memory, parse_memory)?;
    Ok((DescribedDevice { name, memory_bytes }, count.unwrap_or(1)))
}

fn ends(table: &LinkTable, count: usize) -> Result<Vec<usize>, Mistake> {
    let Some(between) = &table.between else {
        return Ok((0..count).collect());
    };
    let ends = between.get_ref();
    if let Some(end) = ends.iter().find(|&&end| end >= count) {
        let cause = format!("there is no device {end}: the file has {count}, counted from 0.");
        return Err(mistake(between, cause));
    }
    if ends.iter().all(|end| *end == ends[0]) {
        return Err(mistake(
            between,
            "a link is between two or more devices, such as [0, 1].",
        ));
    }
    Ok(ends.clone())
}

fn link(table: &LinkTable) -> Result<DescribedLink, Mistake> {
    let route = value(&table.route, |route| match &*route.to_lowercase() {
        "direct" => Ok(Route::Direct),
        "staged" => Ok(Route::Staged),
        _ => Err(format!("`{route}` is not a route. Use direct or staged.")),
    })?;
    let bandwidth = value(&table.bandwidth, parse_bandwidth)?;
    let latency = value(&table.latency, parse_latency)?;
    let limit = (bandwidth.is_some() || latency.is_some()).then(|| Limit {
        bytes_per_second: bandwidth.unwrap_or(f64::INFINITY),
        latency: latency.unwrap_or_default(),
    });
    Ok(DescribedLink { route, limit })
}
