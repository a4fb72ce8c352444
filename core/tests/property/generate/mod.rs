//! Makes a program from a seed. Each call runs on the reference as it is made, and is kept only if
//! it has one legal result.

mod launch;
mod order;

use fastrand::Rng;
use troika_core::Extent;
use troika_core::backend::GRANULE;

use self::order::{HOST, Order};
use crate::kernel::{self, Domain, Kernel, one_in, pick};
use crate::program::{
    BUFFER_BYTES, BUFFERS, Branch, Call, Data, EVENTS, FIRST_VARIABLE, HOST_BUFFER, Memory, Place,
    Program, STREAMS, Transfer, Window, Work,
};
use crate::reference::{Reference, Touched};

struct Generator {
    random: Rng,
    kernels: Vec<Kernel>,
    /// Each kernel's latest.
    domains: Vec<Option<Domain>>,
    /// How many device allocations and streams the program uses.
    buffers: usize,
    streams: usize,
    stream: usize,
    is_large: bool,
    /// `None` once a buffer that it may use has been freed.
    graphs: Vec<Option<Vec<Branch>>>,
    reference: Reference,
    order: Order,
    calls: Vec<Call>,
}

/// The buffers of a large program lie in allocations of several granules.
pub fn program(mut random: Rng, is_large: bool) -> Program {
    let kernels = (0..random.u32(1..4))
        .map(|nth| Kernel::generate(&mut random, format!("kernel{nth}"), is_large));
    let kernels: Vec<_> = kernels.collect();
    let ptx = kernel::module(&mut random, &kernels);
    let mut generator = Generator {
        domains: vec![None; kernels.len()],
        kernels,
        buffers: random.usize(2..=HOST_BUFFER),
        streams: random.usize(1..=STREAMS),
        stream: 0,
        is_large,
        graphs: Vec::new(),
        reference: Reference::new(&ptx),
        order: Order::default(),
        calls: Vec::new(),
        random,
    };
    generator.order.is_blocking = std::array::from_fn(|nth| nth == 0 || generator.one_in(3));
    generator.write_calls();
    Program {
        ptx,
        is_blocking: generator.order.is_blocking,
        calls: generator.calls,
    }
}

impl Generator {
    fn one_in(&mut self, odds: u32) -> bool {
        one_in(&mut self.random, odds)
    }

    fn write_calls(&mut self) {
        let mut buffers: Vec<_> = (0..self.buffers).chain([HOST_BUFFER]).collect();
        buffers.iter().for_each(|&buffer| self.allocate(buffer));
        for _ in 0..self.random.u32(3..16) {
            self.step();
        }
        buffers.extend(FIRST_VARIABLE + 1..BUFFERS);
        self.random.shuffle(&mut buffers);
        for buffer in buffers {
            self.change_stream();
            let (window, extent) = self.whole(buffer);
            self.download(window, extent);
        }
    }

    fn change_stream(&mut self) {
        if self.one_in(2) {
            self.stream = self.random.usize(..self.streams);
        }
    }

    fn step(&mut self) {
        self.change_stream();
        let (stream, event) = (self.stream, self.random.usize(..EVENTS));
        match self.random.u32(..64) {
            0..34 => drop((0..4).any(|_| self.issue_work())),
            34..40 => self.iterate(),
            40..46 => {
                let (window, extent) = self.window(1);
                let data = self.data(extent);
                self.upload(Transfer {
                    window,
                    extent,
                    data,
                });
            }
            46..51 => {
                let (window, extent) = self.window(1);
                self.download(window, extent);
            }
            51..54 => self.capture(),
            54 | 55 => self.replay(),
            56 | 57 => {
                let buffer = self.random.usize(..self.buffers);
                self.push(Call::Free { buffer });
                self.graphs.fill(None);
                self.allocate(buffer);
            }
            58 | 59 => self.push(Call::Record { stream, event }),
            60 => self.push(Call::Wait { stream, event }),
            61 => self.push(Call::HostFunction { stream }),
            62 => self.push(Call::SyncStream {
                stream,
                polls: false,
            }),
            _ => self.push(Call::SyncDevice),
        }
    }

    fn allocate(&mut self, buffer: usize) {
        let random = &mut self.random;
        let bytes = match random.u32(..4) {
            0 => random.u64(256..BUFFER_BYTES),
            _ => pick(random, &[1024, 2048, 4096, BUFFER_BYTES]),
        };
        let memory = match (buffer, self.is_large) {
            (HOST_BUFFER, _) => pick(random, &[Memory::Pinned, Memory::Pinned, Memory::Managed]),
            // The buffer starts its allocation, or lies across the edge of a granule.
            (_, true) => Memory::Device {
                before: (random.u64(..3) * GRANULE).saturating_sub(16 * random.u64(..32)),
                after: GRANULE / 2 + random.u64(..GRANULE),
            },
            (_, false) => Memory::Device {
                before: 0,
                after: 0,
            },
        };
        self.reference.contents.sizes[buffer] = bytes;
        self.push(Call::Allocate {
            buffer,
            bytes,
            memory,
        });
        let (window, extent) = self.whole(buffer);
        let data = self.data(extent);
        self.upload(Transfer {
            window,
            extent,
            data,
        });
    }

    fn data(&mut self, extent: Extent) -> Data {
        let mut data = vec![0; extent.bytes() as usize];
        self.random.fill(&mut data);
        Data(data)
    }

    fn whole(&self, buffer: usize) -> (Window, Extent) {
        let (place, pitch) = (
            Place::start_of(buffer),
            self.reference.contents.sizes[buffer],
        );
        (Window { place, pitch }, Extent::linear(pitch))
    }

    fn any_buffer(&mut self) -> usize {
        match self.random.u32(..6) {
            0 => HOST_BUFFER,
            1 => self.random.usize(FIRST_VARIABLE..BUFFERS),
            _ => self.random.usize(..self.buffers),
        }
    }

    /// Some rows of some buffer, in whole units. Kernels use the start of a buffer most.
    fn window(&mut self, unit: u64) -> (Window, Extent) {
        let buffer = self.any_buffer();
        let random = &mut self.random;
        let size = self.reference.contents.sizes[buffer];
        let units = size.min(pick(random, &[256, 1024, size])) / unit;
        let first = random.u64(..units / 2) * random.u64(..2);
        let height = if one_in(random, 3) {
            random.u64(2..9)
        } else {
            1
        };
        let pitch = (units - first) / height;
        let width = if one_in(random, 4) {
            pitch
        } else {
            random.u64(1..=pitch)
        };
        let place = Place {
            buffer,
            offset: (first * unit) as i64,
        };
        let (pitch, width) = (pitch * unit, width * unit);
        (Window { place, pitch }, Extent { width, height })
    }

    fn upload(&mut self, transfer: Transfer) {
        let (stream, is_async) = (self.stream, !self.one_in(3));
        let by_host = transfer.window.place.buffer == HOST_BUFFER && !self.one_in(4);
        let Some(touched) =
            self.attempt(|reference, touched| reference.contents.write(&transfer, touched))
        else {
            return;
        };
        match by_host {
            true => self.push_ordered(HOST, touched, Call::HostWrite(transfer)),
            false => self.push_ordered(
                stream,
                touched,
                Call::Upload {
                    stream,
                    is_async,
                    transfer,
                },
            ),
        }
    }

    fn download(&mut self, window: Window, extent: Extent) {
        let (stream, is_async, mut touched) = (self.stream, self.one_in(2), Touched::default());
        let data = Data(
            self.reference
                .contents
                .read(window, extent, &mut touched)
                .unwrap(),
        );
        let transfer = Transfer {
            window,
            extent,
            data,
        };
        match window.place.buffer == HOST_BUFFER && !self.one_in(4) {
            true => self.push_ordered(HOST, touched, Call::HostRead(transfer)),
            false => self.push_ordered(
                stream,
                touched,
                Call::Download {
                    stream,
                    is_async,
                    transfer,
                },
            ),
        }
    }

    /// Does something on the reference, and undoes it if it is not legal.
    fn attempt(
        &mut self,
        run: impl FnOnce(&mut Reference, &mut Touched) -> Result<(), String>,
    ) -> Option<Touched> {
        let (before, mut touched) = (self.reference.contents.clone(), Touched::default());
        if run(&mut self.reference, &mut touched).is_err() {
            self.reference.contents = before;
            return None;
        }
        Some(touched)
    }

    fn work(&mut self) -> Work {
        match self.random.u32(..12) {
            0 | 1 => {
                let ((from, extent), (mut to, _)) = (self.window(1), self.window(1));
                to.pitch = to.pitch.min(2 * from.pitch).max(extent.width);
                Work::Copy { from, to, extent }
            }
            2 => {
                let element_bytes = pick(&mut self.random, &[1, 2, 4]);
                let (to, extent) = self.window(element_bytes.into());
                let value = self.random.u32(..) >> (32 - 8 * element_bytes);
                Work::Fill {
                    to,
                    extent,
                    value,
                    element_bytes,
                }
            }
            _ => Work::Launch(self.launch()),
        }
    }

    fn issue_work(&mut self) -> bool {
        let work = self.work();
        self.issue(work)
    }

    fn issue(&mut self, work: Work) -> bool {
        let Some(touched) = self.attempt(|reference, touched| reference.run(&work, touched)) else {
            return false;
        };
        let stream = self.stream;
        self.push_ordered(stream, touched, Call::Issue { stream, work });
        true
    }

    fn iterate(&mut self) {
        let launch = self.launch();
        let pair = [self.swapped(&launch), launch];
        let count = pick(&mut self.random, &[2, 3, 3, 4, 5, 12]);
        for launch in pair.into_iter().rev().cycle().take(count) {
            if !self.issue(Work::Launch(launch)) {
                break;
            }
        }
    }

    fn capture(&mut self) {
        let mut graph = vec![Branch::new(); 2];
        for nth in 0..self.random.usize(2..5) {
            match self.work() {
                // The runtime would do it in the process's own memory.
                Work::Copy { from, to, .. }
                    if [from.place.buffer, to.place.buffer] == [HOST_BUFFER; 2] => {}
                work => graph[nth % 2].push(work),
            }
        }
        // What cannot run side by side may still run in a row.
        for _ in 0..2 {
            if let Some(touched) =
                self.attempt(|reference, touched| run_graph(reference, &graph, touched))
            {
                self.push(Call::Capture(graph.clone()));
                self.graphs.push(Some(graph));
                let (stream, graph) = (self.stream, self.graphs.len() - 1);
                self.push_ordered(stream, touched, Call::Replay { stream, graph });
                return self.replay();
            }
            graph = vec![graph.concat()];
        }
    }

    fn replay(&mut self) {
        let (stream, graph) = (self.stream, self.random.usize(..self.graphs.len().max(1)));
        if let Some(Some(branches)) = self.graphs.get(graph).cloned()
            && let Some(touched) =
                self.attempt(|reference, touched| run_graph(reference, &branches, touched))
        {
            self.push_ordered(stream, touched, Call::Replay { stream, graph });
        }
    }
}

fn run_graph(reference: &mut Reference, graph: &[Branch], all: &mut Touched) -> Result<(), String> {
    for branch in graph {
        let mut touched = Touched::default();
        (branch.iter()).try_for_each(|work| reference.run(work, &mut touched))?;
        if touched.conflicts(all) {
            return Err("branches race".into());
        }
        all.extend(&touched);
    }
    Ok(())
}
