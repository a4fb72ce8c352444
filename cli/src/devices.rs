//! `troika devices`.

use serde::Serialize;
use troika_core::backend::Identity;
use troika_core::{Code, Result, Settings};
use troika_topology::Route;

/// The JSON form. Programs read it: add fields, and change none.
#[derive(Serialize)]
struct Listing {
    version: u32,
    merged: bool,
    devices: Vec<Device>,
    links: Vec<Link>,
}

#[derive(Serialize)]
struct Device {
    index: usize,
    id: String,
    name: String,
    uuid: String,
    pci_bus_id: String,
    memory_bytes: u64,
    multiprocessors: u32,
    compute_capability: String,
}

#[derive(Serialize)]
struct Link {
    from: usize,
    to: usize,
    route: Route,
}

pub fn describe(settings: &Settings, json: bool) -> Result<String> {
    let runtime = troika_backends::open(settings)?;
    let ids: Vec<_> = runtime.workers().map(|(id, _)| id).collect();
    let pairs = ids
        .iter()
        .flat_map(|&from| ids.iter().map(move |&to| (from, to)));
    let links = pairs
        .filter(|(from, to)| from != to)
        .map(|(from, to)| Link {
            from: from.index(),
            to: to.index(),
            route: runtime.topology().route(from, to),
        });
    let listing = Listing {
        version: 1,
        merged: runtime.is_merged(),
        devices: runtime
            .workers()
            .map(|(id, identity)| device(id.index(), identity))
            .collect(),
        links: links.collect(),
    };
    if json {
        let text = serde_json::to_string_pretty(&listing);
        return text
            .map(|text| text + "\n")
            .map_err(|cause| Code::UNKNOWN.because(cause));
    }
    Ok(as_text(&listing))
}

fn device(index: usize, identity: &Identity) -> Device {
    let hex = format!("{:032x}", u128::from_be_bytes(identity.uuid));
    let groups = [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ];
    let capability = identity.compute_capability;
    Device {
        index,
        id: identity.id.clone(),
        name: identity.name.clone(),
        uuid: format!("GPU-{}", groups.join("-")),
        pci_bus_id: identity.pci_bus_id(),
        memory_bytes: identity.memory_bytes,
        multiprocessors: identity.multiprocessors,
        compute_capability: format!("{}.{}", capability / 10, capability % 10),
    }
}

fn as_text(listing: &Listing) -> String {
    let header = [
        "#",
        "Device",
        "Name",
        "Multiprocessors",
        "Memory",
        "Capability",
    ];
    let mut devices = vec![header.map(String::from).to_vec()];
    let mut links = vec![vec!["Link".to_owned()]];
    for device in &listing.devices {
        devices.push(vec![
            device.index.to_string(),
            device.id.clone(),
            device.name.clone(),
            device.multiprocessors.to_string(),
            format!("{} MiB", device.memory_bytes >> 20),
            device.compute_capability.clone(),
        ]);
        links[0].push(format!("to {}", device.index));
        let route = |to: &Device| {
            let link = listing
                .links
                .iter()
                .find(|link| (link.from, link.to) == (device.index, to.index));
            match link.map(|link| link.route) {
                Some(Route::Direct) => "direct".to_owned(),
                Some(Route::Staged) => "staged".to_owned(),
                None => "-".to_owned(),
            }
        };
        let label = format!("from {}", device.index);
        links.push(
            [label]
                .into_iter()
                .chain(listing.devices.iter().map(route))
                .collect(),
        );
    }
    let mut text = table(&devices);
    if listing.devices.len() > 1 {
        text = format!("{text}\n{}", table(&links));
    }
    if listing.merged {
        text.push_str("\nA program sees them merged, as one device.\n");
    }
    text
}

fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("{cell:<0$}", width(column)));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
