//! One device with no runtime, which does each call at once. It says what a program must see, and
//! refuses work that leaves a buffer or has more than one legal result.

use std::ops::Range;

use troika_core::Extent;
use troika_ptx::ir::{Flag, Type};

use crate::interpreter::{Atomic, Bus, Code, Fault, number};
use crate::program::{
    BUFFER_BYTES, BUFFERS, FIRST_VARIABLE, Place, Transfer, Window, Work, initial_value,
};

const ALL_BYTES: usize = BUFFERS * BUFFER_BYTES as usize;
const FUEL: u64 = 100_000;

/// The addresses of buffers are so far apart that no index leads from one into another.
const SPACING: u64 = 1 << 40;

fn address(place: Place) -> u64 {
    ((place.buffer as u64 + 1) * SPACING).wrapping_add_signed(place.offset)
}

/// The bytes that some work reads, writes, and only adds integers to, as bits.
pub struct Touched(Vec<[u64; 3]>);

impl Default for Touched {
    fn default() -> Self {
        Self(vec![[0; 3]; ALL_BYTES / 64])
    }
}

impl Touched {
    fn add(&mut self, bytes: Range<usize>, kind: Kind) {
        let set = match kind {
            Kind::Read => 0,
            Kind::Reduce(Flag::Add, Type::U32 | Type::S32) => 2,
            _ => 1,
        };
        let mut byte = bytes.start;
        while byte < bytes.end {
            let count = (bytes.end - byte).min(64 - byte % 64);
            self.0[byte / 64][set] |= u64::MAX >> (64 - count) << (byte % 64);
            byte += count;
        }
    }

    pub fn conflicts(&self, other: &Self) -> bool {
        let clashes = |[_, written, added]: &[u64; 3],
                       [read, also_written, also_added]: &[u64; 3]| {
            written & (read | also_written | also_added) | added & read != 0
        };
        (self.0.iter().zip(&other.0)).any(|(a, b)| clashes(a, b) || clashes(b, a))
    }

    pub fn extend(&mut self, other: &Self) {
        let pairs = self
            .0
            .as_flattened_mut()
            .iter_mut()
            .zip(other.0.as_flattened());
        pairs.for_each(|(bits, more)| *bits |= more);
    }
}

#[derive(Clone)]
pub struct Contents {
    bytes: Vec<u8>,
    pub sizes: [u64; BUFFERS],
}

impl Contents {
    fn locate(&self, address: u64, bytes: u64) -> Result<Range<usize>, Fault> {
        let (buffer, offset) = ((address / SPACING).wrapping_sub(1), address % SPACING);
        match self.sizes.get(buffer as usize) {
            Some(&size) if offset + bytes <= size => {
                let start = (buffer * BUFFER_BYTES + offset) as usize;
                Ok(start..start + bytes as usize)
            }
            _ => Err("out of bounds".into()),
        }
    }

    pub fn read(
        &self,
        window: Window,
        extent: Extent,
        touched: &mut Touched,
    ) -> Result<Vec<u8>, Fault> {
        let mut data = Vec::new();
        for row in 0..extent.height {
            let bytes = self.locate(address(window.place) + row * window.pitch, extent.width)?;
            data.extend(&self.bytes[bytes.clone()]);
            touched.add(bytes, Kind::Read);
        }
        Ok(data)
    }

    pub fn write(&mut self, transfer: &Transfer, touched: &mut Touched) -> Result<(), Fault> {
        let Transfer {
            window,
            extent,
            data,
        } = transfer;
        for (row, data) in (0..).zip(data.0.chunks(extent.width as usize)) {
            let bytes = self.locate(address(window.place) + row * window.pitch, extent.width)?;
            self.bytes[bytes.clone()].copy_from_slice(data);
            touched.add(bytes, Kind::Write);
        }
        Ok(())
    }
}

pub struct Reference {
    kernels: Vec<Code>,
    initial_values: Vec<Vec<u8>>,
    pub contents: Contents,
    uses: Vec<Use>,
    /// Counts on through all launches, so that old uses need no clearing.
    threads: u32,
}

impl Reference {
    pub fn new(ptx: &str) -> Self {
        let module = troika_ptx::parse(ptx).unwrap();
        let starts = (FIRST_VARIABLE..BUFFERS).map(Place::start_of);
        let addresses: Vec<_> = starts.map(address).collect();
        let compile = |name| Code::new(&module, name, &addresses).unwrap();
        let mut reference = Self {
            kernels: module.kernel_names().map(compile).collect(),
            initial_values: module.variables.iter().map(initial_value).collect(),
            contents: Contents {
                bytes: vec![0; ALL_BYTES],
                sizes: [0; BUFFERS],
            },
            uses: vec![Use::default(); ALL_BYTES],
            threads: 0,
        };
        reference.reset_variables();
        reference
    }

    pub fn reset_variables(&mut self) {
        for (buffer, value) in (FIRST_VARIABLE..).zip(&self.initial_values) {
            self.contents.sizes[buffer] = value.len() as u64;
            let start = buffer * BUFFER_BYTES as usize;
            self.contents.bytes[start..start + value.len()].copy_from_slice(value);
        }
    }

    /// Leaves the contents half changed if it fails.
    pub fn run(&mut self, work: &Work, touched: &mut Touched) -> Result<(), Fault> {
        let (window, extent, data) = match *work {
            Work::Launch(ref launch) => {
                let code = self.kernels.iter().find(|code| code.name == launch.kernel);
                let mut bus = Judge {
                    contents: &mut self.contents,
                    uses: &mut self.uses,
                    touched,
                    first_thread: self.threads + 1,
                    thread: &mut self.threads,
                    has_ticket: false,
                };
                let params = launch.params(address);
                return code
                    .unwrap()
                    .run(launch.shape, &params, &mut bus, FUEL)
                    .map(drop);
            }
            Work::Copy { from, to, extent } => {
                let [mut source, mut target] = [(); 2].map(|()| Touched::default());
                let data = self.contents.read(from, extent, &mut source)?;
                let data = crate::program::Data(data);
                self.contents.write(
                    &Transfer {
                        window: to,
                        extent,
                        data,
                    },
                    &mut target,
                )?;
                touched.extend(&source);
                touched.extend(&target);
                return match source.conflicts(&target) {
                    true => Err("the ends overlap".into()),
                    false => Ok(()),
                };
            }
            Work::Fill {
                to,
                extent,
                value,
                element_bytes,
            } => {
                let element = &value.to_le_bytes()[..element_bytes.into()];
                (
                    to,
                    extent,
                    element.repeat(extent.bytes() as usize / element.len()),
                )
            }
        };
        let data = crate::program::Data(data);
        self.contents.write(
            &Transfer {
                window,
                extent,
                data,
            },
            touched,
        )
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Read,
    /// Always of the same value.
    Write,
    Reduce(Flag, Type),
    /// Anything that only one thread may do.
    Mixed,
}

/// What the current launch has done to a byte.
#[derive(Clone, Copy, Default)]
struct Use {
    thread: u32,
    has_others: bool,
    kind: Kind,
}

/// Finds races between threads.
struct Judge<'a> {
    contents: &'a mut Contents,
    uses: &'a mut [Use],
    touched: &'a mut Touched,
    first_thread: u32,
    thread: &'a mut u32,
    /// From then on, each access counts as another thread's.
    has_ticket: bool,
}

impl Judge<'_> {
    fn admit(&mut self, bytes: Range<usize>, kind: Kind, is_unchanged: bool) -> Result<(), Fault> {
        self.touched.add(bytes.clone(), kind);
        *self.thread += u32::from(self.has_ticket);
        let thread = *self.thread;
        for earlier in &mut self.uses[bytes] {
            if earlier.thread < self.first_thread {
                *earlier = Use {
                    thread,
                    has_others: false,
                    kind,
                };
                continue;
            }
            earlier.has_others |= earlier.thread != thread;
            if earlier.kind != kind || !is_unchanged {
                earlier.kind = Kind::Mixed;
            }
            if earlier.has_others && earlier.kind == Kind::Mixed {
                return Err("threads race".into());
            }
        }
        Ok(())
    }
}

impl Bus for Judge<'_> {
    fn start_thread(&mut self) {
        *self.thread += 1;
        self.has_ticket = false;
    }

    fn load(&mut self, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        let bytes = self.contents.locate(address, into.len() as u64)?;
        into.copy_from_slice(&self.contents.bytes[bytes.clone()]);
        self.admit(bytes, Kind::Read, true)
    }

    fn store(&mut self, address: u64, from: &[u8]) -> Result<(), Fault> {
        let bytes = self.contents.locate(address, from.len() as u64)?;
        let to = &mut self.contents.bytes[bytes.clone()];
        let is_unchanged = to == from;
        to.copy_from_slice(from);
        self.admit(bytes, Kind::Write, is_unchanged)
    }

    fn atomic(&mut self, address: u64, atomic: Atomic, operand: u64) -> Result<u64, Fault> {
        let bytes = self.contents.locate(address, atomic.ty.bytes().into())?;
        let element = &mut self.contents.bytes[bytes.clone()];
        let old = number(element);
        element.copy_from_slice(&atomic.apply(old, operand).to_le_bytes()[..bytes.len()]);
        let float = f32::from_bits(old as u32);
        if atomic.ty == Type::F32 && !(float.fract() == 0.0 && float.abs() < 1e6) {
            return Err("the sum would depend on its order".into());
        }
        // Kernels use `inc` only for tickets. All are drawn, whatever the order, and what is done
        // with one depends on nothing else. But any thread might have drawn this one.
        let is_ticket = atomic.operation == Flag::Inc;
        let commutes = is_ticket || !(atomic.is_used || atomic.operation == Flag::Exch);
        let kind = [Kind::Mixed, Kind::Reduce(atomic.operation, atomic.ty)][usize::from(commutes)];
        self.admit(bytes, kind, true)?;
        self.has_ticket |= is_ticket;
        Ok(old)
    }
}
