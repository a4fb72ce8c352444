//! The devices as NVML shows them. A child process opens them, since a program
//! that has started CUDA cannot use it after a fork.

use serde::{Deserialize, Serialize};
use troika_core::{Code, Device, Result, Settings};
use troika_topology::{DeviceId, Proximity};

use crate::{installation, visible};

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub uuid: [u8; 16],
    pub pci: [i32; 3],
    /// The PCI address of the GPU that it is cut from.
    pub gpu: Option<[i32; 3]>,
    pub memory_bytes: u64,
    pub compute_capability: u32,
    /// One for each device, itself included.
    pub peers: Vec<Peer>,
}

#[derive(Serialize, Deserialize)]
pub struct Peer {
    pub can_access: bool,
    pub native_atomics: bool,
    pub proximity: Proximity,
}

/// Every device that a program could see. NVML ignores `CUDA_VISIBLE_DEVICES`.
pub fn list(settings: &Settings) -> Result<Vec<Listed>> {
    let fail = |cause: &dyn std::fmt::Display| {
        Code::NO_DEVICE.because(format!("NVML cannot list the devices: {cause}"))
    };
    let mut settings = visible::settle(settings);
    settings.visible = None;
    let mut child = installation::child("inventory", &settings).ok_or_else(|| {
        fail(&format!(
            "{}.\nCopy them together.",
            installation::NO_COMMAND
        ))
    })?;
    // Not `output`, which fails in a program that ignores SIGCHLD. The answer says whether it worked.
    let ask = |child: &mut std::process::Command| {
        let piped = std::process::Stdio::piped;
        let mut child = child
            .stdout(piped())
            .stderr(std::process::Stdio::null())
            .spawn()?;
        let answer = child.stdout.take().map(std::io::read_to_string);
        let _ = child.wait();
        answer.unwrap_or(Ok(String::new()))
    };
    let answer = ask(&mut child).map_err(|cause| fail(&cause))?;
    match serde_json::from_str(answer.lines().last().unwrap_or_default()) {
        Ok(Ok(devices)) => Ok(devices),
        Ok(Err::<_, String>(cause)) => Err(fail(&cause)),
        Err(_) => Err(fail(
            &"its child process gave no answer.\n`troika devices` may show why.",
        )),
    }
}

/// The child's side.
pub fn serve(settings: &Settings) -> Result<String> {
    let devices = crate::open(settings).map(|runtime| {
        let numbered = || DeviceId::first(usize::MAX).zip(runtime.devices());
        let listed = |(id, device): (DeviceId, &Device)| {
            let peer = |(peer_id, peer): (DeviceId, &Device)| {
                let proximity = runtime.topology().proximity(id, peer_id);
                let in_one_memory =
                    proximity == Proximity::Processor && device.is_linked_directly(peer);
                Peer {
                    can_access: id == peer_id || device.can_access(peer),
                    native_atomics: in_one_memory,
                    proximity,
                }
            };
            let identity = device.identity();
            Listed {
                name: device.name(),
                uuid: identity.uuid,
                pci: identity.pci,
                gpu: device.vendor().map(|vendor| vendor.pci()),
                memory_bytes: device.memory_bytes(),
                compute_capability: identity.compute_capability,
                peers: numbered().map(peer).collect(),
            }
        };
        numbered().map(listed).collect::<Vec<_>>()
    });
    serde_json::to_string(&devices.map_err(|error| error.to_string()))
        .map_err(|cause| Code::UNKNOWN.because(cause))
}
