//! A runtime on fake devices, and buffers that know what they should hold.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use troika_core::backend::{Backend, JitOptions, Launch, QueueOptions};
use troika_core::{
    Context, CopyEnd, Extent, Image, LaunchShape, MergePolicy, Module, Rows, Runtime, Settings,
    Stream, Wait,
};
use troika_topology::{DeviceId, Topology};

use crate::fake::{BLOCK, Device, PTX, World};
use crate::pick;

/// The words of a buffer that are defined.
const SAMPLES: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Direct,
    Staged,
    /// Each device has a back end of its own, so order passes through the host.
    Foreign,
}

pub struct Rig {
    pub runtime: Runtime,
    world: Arc<World>,
    contexts: Vec<Arc<Context>>,
    /// Loaded on first use.
    modules: Vec<OnceLock<Arc<Module>>>,
    next_word: AtomicU32,
}

#[derive(Clone)]
pub struct Buffer {
    pub start: u64,
    bytes: u64,
    /// By offset, once the work that was issued has run.
    expected: Vec<(u64, u32)>,
}

impl Rig {
    pub fn explicit(devices: u8, link: Link, program: impl FnOnce(&Self)) {
        Self::run(devices, link, None, 1 << 30, program);
    }

    /// Devices that each have so much memory.
    pub fn merged(memory_bytes: u64, program: impl FnOnce(&Self)) {
        let (devices, link) = (pick(&[2, 3]), pick(&[Link::Direct, Link::Staged]));
        let always = Some(MergePolicy::Always);
        Self::run(devices, link, always, memory_bytes, program);
    }

    fn run(
        count: u8,
        link: Link,
        merge: Option<MergePolicy>,
        memory_bytes: u64,
        program: impl FnOnce(&Self),
    ) {
        let (world, shares_queues) = (Arc::default(), pick(&[false, true]));
        let device = |index: u8| {
            let backend = ["a", "b", "c"][usize::from(index) * usize::from(link == Link::Foreign)];
            let device = Device::new(&world, (backend, index), memory_bytes, shares_queues);
            Box::new(device) as Box<dyn Backend>
        };
        let mut topology = Topology::unlinked((0..count).map(|_| Default::default()));
        let pairs = (0..count).flat_map(|b| (0..b).map(move |a| (a, b)));
        for (a, b) in pairs.filter(|_| link == Link::Direct) {
            topology.link(DeviceId(a), DeviceId(b));
        }
        let settings = Settings {
            merge,
            quiet: true,
            ..Settings::default()
        };
        let runtime = Runtime::new((0..count).map(device).collect(), topology, &settings);
        let devices = runtime.devices().iter();
        let contexts: Vec<_> = devices.map(|it| it.create_context(0).unwrap()).collect();
        let mut rig = Self {
            modules: contexts.iter().map(|_| OnceLock::new()).collect(),
            contexts,
            runtime,
            world,
            next_word: AtomicU32::new(1),
        };
        program(&rig);
        rig.modules.clear();
        (rig.contexts.iter()).for_each(|context| context.release(|| ()).unwrap());
    }

    pub fn context(&self, device: usize) -> &Arc<Context> {
        &self.contexts[device]
    }

    pub fn stream(&self, device: usize) -> Arc<Stream> {
        let stream = self.contexts[device].create_stream(QueueOptions::default());
        stream.unwrap()
    }

    /// Memory of the context, with no word defined.
    pub fn empty(&self, context: &Arc<Context>, bytes: u64) -> Buffer {
        Buffer {
            start: context.allocate(bytes).unwrap(),
            bytes,
            expected: Vec::new(),
        }
    }

    /// The same, with words that no other buffer has. No device but its own has them.
    pub fn fresh(&self, context: &Arc<Context>, bytes: u64) -> Buffer {
        let first = self.next_word.fetch_add(1, Relaxed) << 16;
        let sample = |nth| (nth * bytes / SAMPLES, first + ((nth as u32) << 8));
        let buffer = Buffer {
            expected: (0..SAMPLES).map(sample).collect(),
            ..self.empty(context, bytes)
        };
        (self.world).write(buffer.start, bytes, buffer.expected.clone());
        buffer
    }

    pub fn free(&self, buffer: Buffer) {
        let allocation = self.runtime.allocation(buffer.start).unwrap();
        allocation.free().unwrap();
    }

    pub fn copy(&self, stream: &Stream, from: &Buffer, to: &mut Buffer) {
        let end = |buffer: &Buffer| CopyEnd {
            rows: Rows {
                start: buffer.start,
                pitch: buffer.bytes,
            },
            on_device: false,
        };
        let extent = Extent::linear(from.bytes);
        stream.copy(end(from), end(to), extent, Wait::No).unwrap();
        to.expected.clone_from(&from.expected);
    }

    pub fn mirror(&self, stream: &Stream, from: &Buffer, to: &mut Buffer) {
        let words = from.bytes / 4;
        let params = [from.start, to.start, words];
        self.launch(stream, "mirror", [words as u32 / BLOCK, BLOCK], &params);
        let backwards = from.expected.iter().rev();
        to.expected = (backwards.map(|it| (from.bytes - 4 - it.0, it.1 + 1))).collect();
    }

    /// Launches a kernel that polls until the buffer's first word is defined.
    pub fn wait_for(&self, stream: &Stream, flag: &Buffer) {
        self.launch(stream, "wait_for", [1, 1], &[flag.start]);
    }

    fn launch(&self, stream: &Stream, name: &str, [blocks, threads]: [u32; 2], params: &[u64]) {
        let context = stream.context();
        let load = || context.load_module(Image::owned(PTX.into()), JitOptions::default());
        let module = self.modules[context.ordinal() as usize].get_or_init(|| load().unwrap());
        let function = module.function(name);
        let params: Vec<_> = params.iter().flat_map(|it| it.to_ne_bytes()).collect();
        let launch = Launch {
            shape: LaunchShape {
                grid: [blocks, 1, 1],
                block: [threads, 1, 1],
            },
            shared_bytes: 0,
            attributes: &[],
            params: &params,
        };
        stream.launch(&function.unwrap(), &launch).unwrap();
    }

    /// Reads the buffer as a program would, behind the stream's work.
    #[track_caller]
    pub fn expect(&self, stream: &Stream, buffer: &Buffer) {
        let mut pinned = Buffer {
            start: stream.context().allocate_host(buffer.bytes, 0).unwrap(),
            ..buffer.clone()
        };
        self.copy(stream, buffer, &mut pinned);
        stream.synchronize().unwrap();
        let found = self.world.read(pinned.start, pinned.bytes);
        assert_eq!(found, buffer.expected, "a buffer is wrong");
    }

    pub fn split_launches(&self) -> u64 {
        let report = serde_json::to_value(self.runtime.report()).unwrap();
        let kernels = report["kernels"].as_array().unwrap().iter();
        (kernels.map(|it| it["split_launches"].as_u64().unwrap())).sum()
    }
}

/// Runs each on a thread of its own.
pub fn together(threads: &[&(dyn Fn() + Sync)]) {
    shuttle::thread::scope(|scope| {
        for thread in threads {
            scope.spawn(thread);
        }
    });
}
