//! A generated program: its code, its calls, and what it must see.

use std::fmt;

use troika_core::{Extent, LaunchShape};
use troika_ptx::ir::{self, Datum};

/// The names of the runtime's own kernels do not start so.
pub const KERNEL_PREFIX: &str = "generated";

/// A program uses at most this much of any buffer.
pub const BUFFER_BYTES: u64 = 8192;

/// Buffers are numbered: device allocations, one that the host sees too, and the variables.
pub const HOST_BUFFER: usize = 5;
pub const FIRST_VARIABLE: usize = HOST_BUFFER + 1;
pub const BUFFERS: usize = FIRST_VARIABLE + VARIABLES.len();

/// The first is the legacy default stream.
pub const STREAMS: usize = 4;
pub const EVENTS: usize = 3;

pub struct Variable {
    pub name: &'static str,
    pub space: &'static str,
    pub bytes: u64,
}

/// Kernels write only the last by its name.
pub const VARIABLES: [Variable; 3] = [
    Variable {
        name: "table",
        space: "const",
        bytes: 256,
    },
    Variable {
        name: "lookup",
        space: "global",
        bytes: 2048,
    },
    Variable {
        name: "state",
        space: "global",
        bytes: 2048,
    },
];

pub fn initial_value(variable: &ir::Variable) -> Vec<u8> {
    let mut bytes = Vec::new();
    for datum in &variable.init {
        let Datum::Int(value) = datum else {
            panic!("the test lacks {datum:?}");
        };
        bytes.extend(&value.to_le_bytes()[..variable.ty.bytes() as usize]);
    }
    bytes.resize(variable.size() as usize, 0);
    bytes
}

pub struct Program {
    pub ptx: String,
    /// For each stream, whether it is ordered against the legacy one.
    pub is_blocking: [bool; STREAMS],
    pub calls: Vec<Call>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub buffer: usize,
    /// Negative for a biased pointer.
    pub offset: i64,
}

impl Place {
    pub fn start_of(buffer: usize) -> Self {
        Self { buffer, offset: 0 }
    }
}

/// Rows that start at a place.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub place: Place,
    pub pitch: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Number(u32),
    Pointer(Place),
    Hidden(Place),
    Null,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub kernel: String,
    pub shape: LaunchShape,
    pub arguments: Vec<Argument>,
}

impl Launch {
    pub fn params(&self, mut address: impl FnMut(Place) -> u64) -> Vec<u8> {
        let mut params = Vec::new();
        for &argument in &self.arguments {
            match argument {
                Argument::Number(number) => params.extend(number.to_le_bytes()),
                Argument::Pointer(place) => params.extend(address(place).to_le_bytes()),
                Argument::Hidden(place) => {
                    params.extend((address(place) ^ crate::kernel::HIDING_MASK).to_le_bytes());
                }
                Argument::Null => params.extend([0; 8]),
            }
        }
        params
    }
}

/// What a stream or a graph can hold.
#[derive(Clone, Debug)]
pub enum Work {
    Launch(Launch),
    Copy {
        from: Window,
        to: Window,
        extent: Extent,
    },
    Fill {
        to: Window,
        extent: Extent,
        value: u32,
        element_bytes: u8,
    },
}

/// A branch of a graph. Branches run side by side.
pub type Branch = Vec<Work>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    /// The buffer lies inside a larger allocation, with this many bytes before it and after it.
    Device {
        before: u64,
        after: u64,
    },
    Pooled {
        stream: usize,
    },
    Pinned,
    Managed,
}

#[derive(Clone, PartialEq)]
pub struct Data(pub Vec<u8>);

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02x?}..", &self.0[..self.0.len().min(8)])
    }
}

/// A transfer between a buffer and pageable memory, or the host's own access to its buffer.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub window: Window,
    pub extent: Extent,
    /// What is written, or what must be read.
    pub data: Data,
}

#[derive(Clone, Debug)]
pub enum Call {
    Allocate {
        buffer: usize,
        bytes: u64,
        memory: Memory,
    },
    Free {
        buffer: usize,
    },
    FreeAsync {
        stream: usize,
        buffer: usize,
    },
    Issue {
        stream: usize,
        work: Work,
    },
    Upload {
        stream: usize,
        is_async: bool,
        transfer: Transfer,
    },
    Download {
        stream: usize,
        is_async: bool,
        transfer: Transfer,
    },
    HostWrite(Transfer),
    HostRead(Transfer),
    /// Graphs are numbered in the order of their capture.
    Capture(Vec<Branch>),
    Replay {
        stream: usize,
        graph: usize,
    },
    HostFunction {
        stream: usize,
    },
    Record {
        stream: usize,
        event: usize,
    },
    Wait {
        stream: usize,
        event: usize,
    },
    SyncStream {
        stream: usize,
        polls: bool,
    },
    SyncEvent {
        event: usize,
        polls: bool,
    },
    SyncDevice,
    /// Unloads it, and loads it again.
    RenewModule,
    /// Destroys it, and makes another.
    RenewStream {
        stream: usize,
    },
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\nblocking streams: {:?}", self.ptx, self.is_blocking)?;
        (self.calls.iter().enumerate()).try_for_each(|(nth, call)| writeln!(f, "{nth:3}: {call:?}"))
    }
}
