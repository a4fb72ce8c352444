//! A scenario's buffers, each with the words that it must hold, and the kernels that change them.

use std::sync::Arc;

use troika_core::backend::Launch;
use troika_core::{CopyEnd, Extent, LaunchShape, Module, Result, Rows, Stream, Wait};

use super::rig::{Outcome, Rig, Stop};

pub const WORDS: usize = 64;

pub struct Buffer {
    /// The device that writes and checks it.
    pub device: usize,
    pub start: u64,
    /// Bytes from one word to the next, so that a large buffer costs no more than a small one.
    pub stride: u64,
    pub model: [u32; WORDS],
}

/// Those of `kernels.ptx`.
#[derive(Clone, Copy, Debug)]
pub enum Kernel {
    Turn,
    Mix,
    Sum,
    Divide,
}

pub const EACH_WORD: Extent = Extent {
    width: 4,
    height: WORDS as u64,
};

pub fn end(start: u64, pitch: u64) -> CopyEnd {
    CopyEnd {
        rows: Rows { start, pitch },
        on_device: false,
    }
}

impl Buffer {
    pub fn end(&self) -> CopyEnd {
        end(self.start, self.stride)
    }

    pub fn compare(&self, found: &[u32]) -> Outcome {
        match (0..WORDS).find(|&at| found[at] != self.model[at]) {
            None => Ok(()),
            Some(at) => Err(Stop::Wrong(format!(
                "word {at} of {:#x} is {}, not {}",
                self.start, found[at], self.model[at]
            ))),
        }
    }
}

/// A block for each cell of `grid`.
pub fn launch_on(
    stream: &Stream,
    (module, name): (&Arc<Module>, &str),
    grid: [u32; 3],
    words: [u64; 3],
) -> Result<()> {
    let function = module.function(name)?;
    let launch = Launch {
        shape: LaunchShape {
            grid,
            block: [1; 3],
        },
        shared_bytes: 0,
        attributes: &[],
        params: &words.map(u64::to_le_bytes).concat()[..function.param_bytes()],
    };
    stream.launch(&function, &launch)
}

impl Rig<'_> {
    pub fn buffer(&self, device: usize, stride: u64) -> Result<Buffer> {
        let context = &self.seats[device].context;
        let start = self.call(|| context.allocate(WORDS as u64 * stride))?;
        self.buffer_at(device, start, stride)
    }

    pub fn buffer_at(&self, device: usize, start: u64, stride: u64) -> Result<Buffer> {
        let mut buffer = Buffer {
            device,
            start,
            stride,
            model: [start as u32 ^ device as u32; WORDS],
        };
        self.scramble(&mut buffer).map(|()| buffer)
    }

    /// Gives it other words, none of them zero, and waits for that.
    pub fn scramble(&self, buffer: &mut Buffer) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(buffer.model[0].into());
        buffer.model.fill_with(|| random.u32(1..));
        self.upload(buffer)
    }

    pub fn upload(&self, buffer: &Buffer) -> Result<()> {
        let stream = &self.seats[buffer.device].stream;
        let from = end(buffer.model.as_ptr() as u64, 4);
        self.call(|| stream.copy(from, buffer.end(), EACH_WORD, Wait::AsCudaDoes))
    }

    /// Reads it in its device's stream.
    pub fn expect(&self, buffer: &Buffer) -> Outcome {
        let (stream, mut found) = (&self.seats[buffer.device].stream, [0; WORDS]);
        let to = end(found.as_mut_ptr() as u64, 4);
        self.call(|| stream.copy(buffer.end(), to, EACH_WORD, Wait::AsCudaDoes))?;
        buffer.compare(std::hint::black_box(&found))
    }

    /// Launches on the device of `a`, and leaves the models alone.
    pub fn issue(&self, kernel: Kernel, a: &Buffer, b: &Buffer) -> Result<()> {
        let (seat, name) = (&self.seats[a.device], format!("{kernel:?}").to_lowercase());
        let (grid, words) = ([WORDS as u32, 1, 1], [a.start, b.start, a.stride]);
        self.work(|| launch_on(&seat.stream, (&seat.module, &name), grid, words))
    }

    pub fn launch(&self, kernel: Kernel, a: &mut Buffer, b: &mut Buffer) -> Result<()> {
        self.issue(kernel, a, b)?;
        let (a, b) = (&mut a.model, &mut b.model);
        for i in 0..WORDS {
            match kernel {
                Kernel::Turn => b[i] = b[i].wrapping_mul(3).wrapping_add(a[WORDS - 1 - i]),
                Kernel::Mix => {
                    a[i] = a[i].wrapping_add(b[i]);
                    b[i] = b[i].wrapping_add(a[i]);
                }
                Kernel::Sum => b[0] = b[0].wrapping_add(a[i]),
                Kernel::Divide => b[i] /= a[i],
            }
        }
        Ok(())
    }
}
