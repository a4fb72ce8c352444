//! What a queue holds, and what it does to memory.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use troika_core::backend::{Bounds, Copy, Fill, HostCall, Region};
use troika_core::blas::{Gemm, Matrix};
use troika_core::{Extent, LaunchShape, Rows};

use super::Point;
use super::memory::{Memory, User, is_simulated};
use crate::interpreter::{Atomic, Bus, Code, Fault, number};

const LAUNCH_SECONDS: f64 = 2e-6;
const BYTES_PER_SECOND: f64 = 1e10;
const FUEL: u64 = 1 << 30;

pub enum Work {
    Launch(Run),
    /// With the source's rows, if it is pageable.
    Copy(Copy, Option<Vec<u8>>),
    Fill(Fill),
    Product(Box<Gemm>),
    Call(HostCall),
    Record,
    Wait(Point),
    Hold(Arc<AtomicBool>),
}

#[derive(Clone)]
pub struct Run {
    pub code: Arc<Code>,
    pub shape: LaunchShape,
    pub params: Vec<u8>,
    pub bounds: Option<Bounds>,
}

impl Run {
    /// Whether it differs from `earlier` only in its first block, which a part is told by three of
    /// its last six parameters.
    pub fn continues(&self, earlier: &Self) -> bool {
        let first_block = self.params.len() - 24..self.params.len() - 12;
        let mut pairs = self.params.iter().zip(&earlier.params).enumerate();
        Arc::ptr_eq(&self.code, &earlier.code)
            && self.params != earlier.params
            && pairs.all(|(at, (now, then))| now == then || first_block.contains(&at))
    }
}

impl Work {
    /// Whether it only orders other work.
    pub fn is_order(&self) -> bool {
        matches!(self, Self::Record | Self::Wait(_))
    }

    /// Gives the seconds that it took.
    pub fn run(&self, memory: &mut Memory, device: usize, speed: f64) -> Result<f64, Fault> {
        let user = User::Copy(device);
        let extent = match self {
            Self::Launch(run) => {
                let user = User::Kernel(device);
                let mut bus = DeviceBus {
                    memory,
                    user,
                    bounds: run.bounds.as_ref(),
                };
                let instructions = (run.code.run(run.shape, &run.params, &mut bus, FUEL))
                    .map_err(|fault| format!("`{}`, {fault}", run.code.name))?;
                return Ok(LAUNCH_SECONDS + instructions as f64 / speed);
            }
            Self::Copy(copy, taken) => {
                run_copy(memory, user, copy, taken.as_deref())
                    .map_err(|fault| format!("{copy:x?}: {fault}"))?;
                copy.extent
            }
            Self::Fill(fill) => {
                let element = &fill.value.to_le_bytes()[..fill.element_bytes.into()];
                let row = element.repeat(fill.extent.width as usize / element.len());
                (starts(fill.to, fill.extent).try_for_each(|to| memory.write(user, to, &row)))
                    .map_err(|fault| format!("{fill:x?}: {fault}"))?;
                fill.extent
            }
            Self::Product(gemm) => {
                return multiply(memory, User::Kernel(device), gemm).map(|()| LAUNCH_SECONDS);
            }
            _ => return Ok(0.0),
        };
        Ok(extent.bytes() as f64 / BYTES_PER_SECOND)
    }
}

/// Products of wrapping integers, as if both their factors were one.
fn multiply(memory: &mut Memory, user: User, gemm: &Gemm) -> Result<(), Fault> {
    let Gemm { m, n, .. } = *gemm;
    for [row, column, index] in (0..m * n * gemm.batch).map(|it| [it % m, it / m % n, it / m / n]) {
        let mut read = |matrix: Matrix, row, column| {
            let bytes = memory.bytes(user, matrix.at([row, column, index]), 4);
            bytes.map(|it| number(it))
        };
        let mut sum = read(gemm.c, row, column)?;
        for term in 0..gemm.k {
            sum = sum.wrapping_add(read(gemm.a, row, term)? * read(gemm.b, term, column)?);
        }
        memory.write(
            user,
            gemm.d.at([row, column, index]),
            &sum.to_le_bytes()[..4],
        )?;
    }
    Ok(())
}

fn starts(rows: Rows, extent: Extent) -> impl Iterator<Item = u64> {
    (0..extent.height).map(move |row| rows.start + row * rows.pitch)
}

/// The rows of a copy's source, which is in the process's own memory.
pub fn take_source(copy: &Copy) -> Vec<u8> {
    let rows = starts(copy.from, copy.extent).map(|start| {
        // SAFETY: the back-end contract says that a copy's addresses are valid.
        unsafe { std::slice::from_raw_parts(start as *const u8, copy.extent.width as usize) }
    });
    rows.collect::<Vec<_>>().concat()
}

fn run_copy(
    memory: &mut Memory,
    user: User,
    copy: &Copy,
    taken: Option<&[u8]>,
) -> Result<(), Fault> {
    for rows in [copy.from, copy.to] {
        memory.check_span(rows.region(copy.extent).hull())?;
    }
    let width = copy.extent.width as usize;
    let late = (taken.is_none() && !is_simulated(copy.from.start)).then(|| take_source(copy));
    let mut taken = taken.or(late.as_deref()).map(|rows| rows.chunks(width));
    for (from, to) in starts(copy.from, copy.extent).zip(starts(copy.to, copy.extent)) {
        let row = taken.as_mut().and_then(Iterator::next);
        // SAFETY: the back-end contract says that a copy's addresses are valid.
        let pageable = || unsafe { std::slice::from_raw_parts_mut(to as *mut u8, width) };
        match (row, is_simulated(to)) {
            (None, true) => memory.copy(user, from, to, width)?,
            (None, false) => memory.read(user, from, pageable())?,
            (Some(row), true) => memory.write(user, to, row)?,
            (Some(row), false) => pageable().copy_from_slice(row),
        }
    }
    Ok(())
}

struct DeviceBus<'a> {
    memory: &'a mut Memory,
    user: User,
    bounds: Option<&'a Bounds>,
}

impl DeviceBus<'_> {
    /// Exact to the byte.
    fn check(&self, address: u64, bytes: usize, writes: bool) -> Result<(), Fault> {
        let is_watched = |bounds: &&Bounds| bounds.watched.iter().any(|it| it.contains(&address));
        let Some(bounds) = self.bounds.filter(is_watched) else {
            return Ok(());
        };
        let may_read = if writes { &[][..] } else { &bounds.may_read };
        let allows = |address: u64, bytes: u64| {
            (may_read.iter().chain(&bounds.may_write)).any(|region| holds(region, address, bytes))
        };
        if allows(address, bytes as u64) || (address..).take(bytes).all(|byte| allows(byte, 1)) {
            return Ok(());
        }
        let verb = if writes { "write" } else { "read" };
        Err(format!(
            "a {verb} of {bytes} bytes at {address:#x} is outside the predicted regions, {bounds:x?}"
        ))
    }
}

fn holds(region: &Region, address: u64, bytes: u64) -> bool {
    region.hull().contains(&address)
        && (address - region.start()) % region.pitch() + bytes <= region.run()
}

impl Bus for DeviceBus<'_> {
    fn load(&mut self, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        self.check(address, into.len(), false)?;
        into.copy_from_slice(self.memory.bytes(self.user, address, into.len())?);
        Ok(())
    }

    fn store(&mut self, address: u64, from: &[u8]) -> Result<(), Fault> {
        self.check(address, from.len(), true)?;
        (self.memory.bytes(self.user, address, from.len())?).copy_from_slice(from);
        Ok(())
    }

    fn atomic(&mut self, address: u64, atomic: Atomic, operand: u64) -> Result<u64, Fault> {
        let bytes = atomic.ty.bytes() as usize;
        let old = number(self.memory.bytes(self.user, address, bytes)?);
        self.store(address, &atomic.apply(old, operand).to_le_bytes()[..bytes])?;
        Ok(old)
    }
}
