//! Where a processor sits in the machine, as Linux shows it in sysfs.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// A device's processor, and that processor's place in the PCI tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub processor: String,
    /// The host bridge, then each bridge down to the card. Empty if unknown.
    pub pci_path: Vec<String>,
    pub numa_node: Option<u32>,
}

/// The nearest thing that two devices share, closest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proximity {
    Processor,
    PciSwitch,
    HostBridge,
    NumaNode,
    System,
}

impl Position {
    /// A processor that is not on the PCI bus.
    pub fn of(processor: &str) -> Self {
        Self {
            processor: processor.to_owned(),
            ..Self::default()
        }
    }

    /// Looks up a card by its domain, bus and device. What `sysfs` lacks stays unknown.
    pub fn discover(processor: &str, sysfs: &Path, [domain, bus, device]: [i32; 3]) -> Self {
        let card = sysfs.join(format!(
            "bus/pci/devices/{domain:04x}:{bus:02x}:{device:02x}.0"
        ));
        let real = card.canonicalize().unwrap_or_default();
        let names = real.iter().map(|name| name.to_string_lossy().into_owned());
        let is_host_bridge = |name: &String| name.starts_with("pci") && name.contains(':');
        let node = std::fs::read_to_string(card.join("numa_node"));
        Self {
            processor: processor.to_owned(),
            pci_path: names.skip_while(|name| !is_host_bridge(name)).collect(),
            // A machine with one node says -1.
            numa_node: node.ok().and_then(|node| node.trim().parse().ok()),
        }
    }

    pub(crate) fn proximity(&self, other: &Self) -> Proximity {
        let steps = self.pci_path.iter().zip(&other.pci_path);
        match steps.take_while(|(a, b)| a == b).count() {
            _ if self.processor == other.processor => Proximity::Processor,
            2.. => Proximity::PciSwitch,
            1 => Proximity::HostBridge,
            0 if self.numa_node.is_some() && self.numa_node == other.numa_node => {
                Proximity::NumaNode
            }
            0 => Proximity::System,
        }
    }
}

/// Reads `[domain:]bus:device[.function]`.
pub fn parse_pci(id: &str) -> Option<[i32; 3]> {
    let numbers = id.split('.').next()?.split(':');
    let numbers: Option<Vec<_>> = numbers
        .map(|part| i32::from_str_radix(part, 16).ok())
        .collect();
    match numbers?[..] {
        [domain, bus, device] => Some([domain, bus, device]),
        [bus, device] => Some([0, bus, device]),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn cards_are_as_near_as_their_paths_in_the_tree() {
        let sysfs = tempfile::tempdir().unwrap();
        let list = sysfs.path().join("bus/pci/devices");
        fs::create_dir_all(&list).unwrap();
        let card = |bus: i32, bridges: &str, node: &str| {
            let name = format!("0000:{bus:02x}:00.0");
            let folder = sysfs.path().join("devices").join(bridges).join(&name);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("numa_node"), node).unwrap();
            std::os::unix::fs::symlink(folder, list.join(&name)).unwrap();
            Position::discover(&name, sysfs.path(), [0, bus, 0])
        };
        let first = card(
            0x1a,
            "pci0000:16/0000:16:01.0/0000:17:00.0/0000:18:08.0",
            "0\n",
        );
        let others = [
            first.clone(),
            card(
                0x1b,
                "pci0000:16/0000:16:01.0/0000:17:00.0/0000:18:10.0",
                "0\n",
            ),
            card(0x1c, "pci0000:16/0000:16:02.0", "0\n"),
            card(0x3b, "pci0000:3a/0000:3a:01.0", "0\n"),
            card(0xaf, "pci0000:ae/0000:ae:01.0", "1\n"),
            card(0xb1, "pci0000:b0", "-1\n"),
            Position::discover("absent", sysfs.path(), [1, 2, 3]),
        ];
        assert_eq!(first.pci_path.len(), 5);
        assert_eq!([others[4].numa_node, others[5].numa_node], [Some(1), None]);
        assert_eq!(others[6], Position::of("absent"));
        use Proximity::*;
        assert_eq!(
            others.map(|other| first.proximity(&other)),
            [
                Processor, PciSwitch, HostBridge, NumaNode, System, System, System
            ]
        );
    }
}
