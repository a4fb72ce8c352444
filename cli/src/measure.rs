//! Times copies on the routes that a program's would take.

use troika_core::{CopyEnd, Extent, Result, Rows, Runtime, Wait};
use troika_topology::{Limit, Node, Route};

/// Enough to fill the staging pipeline of a GPU, in under a tenth of a second on a slow host.
const BYTES: u64 = 128 << 20;
const BYTES_ON_CPU: u64 = 16 << 20;
/// How long one copy may take over a link that is slowed.
const SECONDS: f64 = 0.05;

/// Links of one kind join the same processors in the same way.
type Kind<'a> = ([Option<&'a str>; 2], Option<(Route, Option<Limit>)>);

/// Measures each kind of link once: 64 slices have 4,032 links, all alike.
pub struct Meter<'a> {
    pub runtime: &'a Runtime,
    known: Vec<(Kind<'a>, Option<Limit>)>,
}

impl<'a> Meter<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self {
            runtime,
            known: Vec::new(),
        }
    }

    /// `None` if a device is too full or too busy to be measured.
    pub fn speed(&mut self, from: Node, to: Node) -> Option<Limit> {
        let topology = self.runtime.topology();
        let processors = [from, to].map(|end| match end {
            Node::Host => None,
            Node::Device(device) => Some(&*topology.position(device).processor),
        });
        let link = match (from, to) {
            (Node::Device(a), Node::Device(b)) => {
                Some((topology.route(a, b), topology.limit(a, b)))
            }
            _ => None,
        };
        if let Some(known) = self
            .known
            .iter()
            .find(|known| known.0 == (processors, link))
        {
            return known.1;
        }
        let speed = self.time(from, to, link.and_then(|link| link.1)).ok();
        self.known.push(((processors, link), speed));
        speed
    }

    fn time(&self, from: Node, to: Node, limit: Option<Limit>) -> Result<Limit> {
        let device = |end, other| match (end, other) {
            (Node::Device(id), _) | (_, Node::Device(id)) => self.runtime.device(id.0.into()),
            _ => self.runtime.device(0),
        };
        let devices = [device(from, to)?, device(to, from)?];
        let mut bytes = limit.map_or(BYTES, |limit| (limit.bytes_per_second * SECONDS) as u64);
        for device in devices {
            let most = device.vendor().map_or(BYTES_ON_CPU, |_| BYTES);
            bytes = bytes.min(most).min(device.identity().memory_bytes / 2);
        }
        let allocate = |end, device: &troika_core::Device| -> Result<_> {
            let context = device.primary_context()?;
            context.retain()?;
            match end {
                Node::Host => context.allocate_host(bytes, 0),
                Node::Device(_) => context.allocate(bytes),
            }
        };
        let ends = [allocate(from, devices[0]), allocate(to, devices[1])];
        let time = |[from, to]: [Result<u64>; 2]| {
            let stream = devices[0].primary_context()?.legacy_stream()?;
            let [from, to] = [from?, to?].map(|start| CopyEnd {
                rows: Rows {
                    start,
                    pitch: bytes,
                },
                on_device: false,
            });
            troika_backends::measure(bytes, |bytes| {
                stream.copy(from, to, Extent::linear(bytes), Wait::No)?;
                stream.synchronize()
            })
        };
        let speed = time(ends.clone());
        for start in ends.into_iter().flatten() {
            (self.runtime.allocation(start)).map_or(Ok(()), |allocation| allocation.free())?;
        }
        speed
    }
}
