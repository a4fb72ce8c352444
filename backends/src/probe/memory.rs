//! The check of a Radeon's virtual memory. It needs a child, since HIP 6 aborts at a bad access.

use troika_core::backend::{Backend, Backing, GRANULE, Identity, Mapped, Users};
use troika_core::{Code, Result};
use troika_hip::VirtualMemory;
use troika_topology::uuid_text;

use super::child::say;
use super::end::{BYTES, End, carries};
use super::{Message, Prober, Verdict, cache};

/// Heaps reserve several times a device's memory. ROCm 6.3 takes as much of the host's for that.
const ADDRESSES: u64 = 1 << 40;

/// By the number of stages that pass.
const LEVELS: [VirtualMemory; 3] = [
    VirtualMemory::None,
    VirtualMemory::OnDevice,
    VirtualMemory::InHostToo,
];

impl Prober<'_> {
    /// How much of the device's virtual memory works. It is none where that cannot be found out.
    pub fn virtual_memory(&self, device: &Identity) -> VirtualMemory {
        let file = (self.cache.as_ref()).map(|it| cache::file(it, &(self.driver)(), &[device]));
        let stages = file.as_deref().and_then(cache::read).or_else(|| {
            let stages = self.count_stages(device)?;
            file.inspect(|file| cache::write(file, &stages));
            Some(stages)
        });
        let level = stages.and_then(|stages: usize| LEVELS.get(stages));
        level.copied().unwrap_or(VirtualMemory::None)
    }

    /// `None` if virtual memory is not what failed.
    fn count_stages(&self, device: &Identity) -> Option<usize> {
        let child = self.start(&uuid_text(device.uuid)).ok()?;
        child.messages.recv_timeout(self.start_limit).ok()?;
        let mut stages = 0;
        loop {
            match child.messages.recv_timeout(self.link_limit) {
                Ok(Message::Touching) => {}
                Ok(Message::Passed) => stages += 1,
                Ok(Message::Done(Verdict::Untested(_))) => return None,
                _ => return Some(stages),
            }
        }
    }
}

/// The child's side. It undoes nothing, since its process ends next.
pub(super) fn serve(backend: &dyn Backend) {
    let Ok(end) = End::open(backend) else {
        return;
    };
    say(&Message::Touching);
    if let Err(error) = check(backend, &end) {
        say(&Message::Done(match error.code {
            Code::OUT_OF_MEMORY => Verdict::Untested(error.to_string()),
            _ => Verdict::Failed(error.to_string()),
        }));
    }
}

fn check(backend: &dyn Backend, end: &End) -> Result<()> {
    let memory = end.context.memory();
    let start = memory.reserve(ADDRESSES).map_err(|_| Code::NOT_SUPPORTED)? + GRANULE;
    let [here, aside, again] = [0, 1, 2].map(|place| start + place * BYTES);
    let users = Users {
        kernels: vec![backend.identity()],
        copies: Vec::new(),
    };
    let grant = |backing: &dyn Backing, at: u64| backing.grant(at..at + BYTES, &users);
    let map = |backing: &dyn Backing, at: u64| {
        (backing.map(at..at + BYTES, 0)).and_then(|()| grant(backing, at))
    };
    let verify = |seed, carry: &dyn Fn() -> Result<()>| {
        say(&Message::Touching);
        Code::UNKNOWN.unless(carries(end, end, seed, carry)?)
    };
    let holds = |at, seed| verify(seed, &|| end.launch(at, end.target));
    let create = || {
        memory
            .create(BYTES, Mapped::AnyNumberOfTimes)
            .map(Box::leak)
    };

    let (first, second) = (create()?, create()?);
    map(first, here)?;
    verify(1, &|| {
        (end.launch(end.source, here)).and(end.copy(here, end.target, BYTES))
    })?;
    // An address that is used again must lead to its new memory, for copies and for kernels.
    first.unmap(here..here + BYTES);
    map(second, here)?;
    verify(2, &|| {
        (end.copy(end.source, here, BYTES)).and(end.launch(here, end.target))
    })?;
    map(first, aside)?;
    map(second, again)?;
    holds(aside, 1)?;
    holds(again, 2)?;
    say(&Message::Passed);

    Code::NOT_SUPPORTED.unless(backend.has_host_granules())?;
    let mappings = [(aside..aside + BYTES, 0)];
    first.move_to_host(&mappings)?;
    grant(first, aside)?;
    holds(aside, 1)?;
    verify(3, &|| {
        (end.launch(end.source, aside)).and(end.copy(aside, end.target, BYTES))
    })?;
    first.move_to_device(&mappings)?;
    grant(first, aside)?;
    holds(aside, 3)?;
    say(&Message::Passed);
    Ok(())
}
