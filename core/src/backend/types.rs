//! The values that cross the back-end traits.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

use troika_partitioner::{Extent, LaunchShape, Rows, Speed};

use crate::Result;

/// The unit of virtual memory.
pub const GRANULE: u64 = 2 << 20;

/// The value by which a program names an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    pub const NULL: Self = Self(0);

    /// A handle that is never used again, so a stale one is always noticed. It
    /// lies above every address, where no vendor's handle can.
    pub fn unique() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0x7e << 56);
        Self(NEXT.fetch_add(16, Ordering::Relaxed))
    }
}

/// What tells a device from the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// The device in messages, such as `cpu:1` or `nvidia:0.3`.
    pub id: String,
    /// The processor that it is cut from, such as `cpu` or `nvidia:0`.
    pub processor: String,
    /// The back end, such as `cpu`. Events, handles and pinned memory do not cross back ends by themselves.
    pub backend: &'static str,
    pub name: String,
    pub uuid: [u8; 16],
    /// PCI domain, bus and device.
    pub pci: [i32; 3],
    pub memory_bytes: u64,
    pub multiprocessors: u32,
    /// Major times ten, plus minor.
    pub compute_capability: u32,
    pub speed: Speed,
}

impl Identity {
    pub fn restate(&mut self, name: Option<&str>, memory_bytes: Option<u64>) {
        if let Some(name) = name {
            name.clone_into(&mut self.name);
        }
        self.memory_bytes = memory_bytes.unwrap_or(self.memory_bytes);
    }

    pub fn pci_bus_id(&self) -> String {
        let [domain, bus, device] = self.pci;
        format!("{domain:04X}:{bus:02X}:{device:02X}.0")
    }
}

/// A `CUdevice_attribute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Attribute(pub i32);

impl Attribute {
    pub const CLOCK_KHZ: Self = Self(13);
    pub const MULTIPROCESSORS: Self = Self(16);
    pub const PCI_BUS: Self = Self(33);
    pub const PCI_DEVICE: Self = Self(34);
    pub const PCI_DOMAIN: Self = Self(50);
    pub const COMPUTE_MAJOR: Self = Self(75);
    pub const COMPUTE_MINOR: Self = Self(76);
}

/// A `CUfunction_attribute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct FunctionAttribute(pub i32);

impl FunctionAttribute {
    pub const MAX_THREADS_PER_BLOCK: Self = Self(0);
    pub const STATIC_SHARED_BYTES: Self = Self(1);
    pub const CONSTANT_BYTES: Self = Self(2);
    pub const LOCAL_BYTES: Self = Self(3);
    pub const REGISTERS: Self = Self(4);
    pub const PTX_VERSION: Self = Self(5);
    pub const BINARY_VERSION: Self = Self(6);
    pub const MAX_DYNAMIC_SHARED_BYTES: Self = Self(8);
    pub const SHARED_CARVEOUT: Self = Self(9);
    pub const CLUSTER_SIZE_MUST_BE_SET: Self = Self(10);
    pub const REQUIRED_CLUSTER_WIDTH: Self = Self(11);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionSetting {
    Attribute(FunctionAttribute),
    CacheConfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ContextSetting {
    Flags,
    /// A `CUlimit`.
    Limit(u32),
    CacheConfig,
    SharedMemoryConfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContextKind {
    Primary,
    Created,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueOptions {
    /// Whether the stream is ordered against the legacy default stream.
    pub blocking: bool,
    pub priority: i32,
}

/// The program's arrays of `CUjit_option` and their values, valid for one call.
#[derive(Clone, Copy, Debug, Default)]
pub struct JitOptions {
    pub count: u32,
    pub options: usize,
    pub values: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub address: u64,
    pub bytes: u64,
}

/// A `CUlaunchAttribute`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LaunchAttribute {
    pub id: u32,
    pub value: [u64; 8],
}

impl LaunchAttribute {
    pub const COOPERATIVE: Self = Self {
        id: 2,
        value: [1, 0, 0, 0, 0, 0, 0, 0],
    };

    /// Whether it lets the kernel start before the one ahead of it has ended.
    pub fn allows_overlap(&self) -> bool {
        self.id == 6
    }

    /// Whether a launch without it means the same.
    pub fn is_hint(&self) -> bool {
        match self.id {
            // None, access policy, synchronisation policy, cluster scheduling, leave to
            // overlap the previous kernel, priority, memory domains, shared carve-out.
            0 | 1 | 3 | 5 | 6 | 8 | 9 | 10 | 14 => true,
            id => id == Self::COOPERATIVE.id && self.value[0] as u32 == 0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub shape: LaunchShape,
    pub shared_bytes: u32,
    pub attributes: &'a [LaunchAttribute],
    /// The parameters, packed as the function lays them out.
    pub params: &'a [u8],
}

impl Launch<'_> {
    pub fn threads_per_block(&self) -> u64 {
        self.shape.block.iter().map(|&n| u64::from(n)).product()
    }

    pub(crate) fn usage(&self, with_bounds: bool) -> Usage {
        Usage {
            block: Some(self.shape.block),
            with_bounds,
        }
    }
}

/// How a function is about to be launched, for a back end that compiles to suit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// `None` if any shape may come.
    pub block: Option<[u32; 3]>,
    /// Through [`super::Queue::launch_within`].
    pub with_bounds: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Copy {
    pub from: Rows,
    pub to: Rows,
    pub extent: Extent,
    /// The program may change the source as soon as the call returns.
    pub from_pageable: bool,
    /// The program may read the destination as soon as the call returns.
    pub to_pageable: bool,
}

impl Copy {
    /// One run of bytes, neither end of which is pageable.
    pub(crate) fn linear(from: u64, to: u64, bytes: u64) -> Self {
        let [from, to] = [from, to].map(|start| Rows {
            start,
            pitch: bytes,
        });
        Self {
            from,
            to,
            extent: Extent::linear(bytes),
            from_pageable: false,
            to_pageable: false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Fill {
    pub to: Rows,
    /// In bytes, a multiple of the element.
    pub extent: Extent,
    pub value: u32,
    /// 1, 2 or 4.
    pub element_bytes: u8,
}

/// Host code that runs in stream order.
pub enum HostCall {
    /// The program's function and its argument. It is skipped after a fault,
    /// and a captured one runs once for every launch of its graph.
    Function(unsafe extern "C" fn(*mut c_void), usize),
    /// Runs exactly once, and is told of a fault.
    Callback(Box<dyn FnOnce(Result<()>) + Send>),
}
