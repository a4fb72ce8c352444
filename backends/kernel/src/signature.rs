//! The launches that a kernel's signature allows.

use std::ops::Range;

use troika_core::backend::{Launch, LaunchAttribute};
use troika_core::{Code, Error};
use troika_ptx::ir::Function;

use crate::both_names;

const MAX_THREADS_PER_BLOCK: u64 = 1024;

pub struct Signature {
    /// The bytes of each parameter in the packed buffer.
    pub params: Vec<Range<usize>>,
    pub max_threads: u32,
    required_block: Option<[u32; 3]>,
}

pub fn volume(sizes: &[u32]) -> u64 {
    sizes
        .iter()
        .fold(1, |volume, size| volume.saturating_mul(u64::from(*size)))
}

impl Signature {
    /// It does not read the body.
    pub fn of(kernel: &Function) -> Self {
        let required = kernel.directive("reqntid");
        let limit = required
            .or(kernel.directive("maxntid"))
            .map_or(u64::MAX, volume);
        Self {
            params: kernel.param_layout(),
            max_threads: limit.min(MAX_THREADS_PER_BLOCK) as u32,
            required_block: required
                .map(|sizes| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1))),
        }
    }

    pub fn param_bytes(&self) -> usize {
        self.params.last().map_or(0, |last| last.end)
    }

    /// The error is a cause for [`unlaunchable`].
    pub fn check(&self, grid: [u32; 3], block: [u32; 3], params: &[u8]) -> Result<(), String> {
        if !(1..1 << 63).contains(&volume(&grid)) {
            Err(format!("a grid of {grid:?} is empty or too large"))
        } else if !(1..=self.max_threads.into()).contains(&volume(&block)) {
            Err(format!(
                "its blocks have from 1 to {} threads, not {block:?}",
                self.max_threads
            ))
        } else if let Some(required) = self.required_block.filter(|required| *required != block) {
            Err(format!("its blocks must be {required:?}, not {block:?}"))
        } else if params.len() < self.param_bytes() {
            Err(format!(
                "it takes {} bytes of parameters, not {}",
                self.param_bytes(),
                params.len()
            ))
        } else {
            Ok(())
        }
    }
}

pub fn unlaunchable(kernel: &str, cause: &str) -> String {
    format!("{} cannot be launched: {cause}", both_names(kernel))
}

/// The last `CUlaunchAttributeID` of CUDA 13.0.
const LAST_ATTRIBUTE: u32 = 16;

/// Any other attribute that is more than a hint is refused.
pub fn is_cooperative(launch: &Launch<'_>, device: &str) -> Result<bool, Error> {
    let mut binding = launch.attributes.iter().filter(|it| !it.is_hint());
    match (binding.clone()).find(|it| it.id != LaunchAttribute::COOPERATIVE.id) {
        None => Ok(binding.next().is_some()),
        Some(attribute) if attribute.id > LAST_ATTRIBUTE => Err(Code::INVALID_VALUE.into()),
        Some(attribute) => Err(Code::NOT_SUPPORTED.because(format!(
            "launch attribute {} (clusters, or events tied to a launch) is not supported on {device}.\n\
             Use --devices nvidia.",
            attribute.id
        ))),
    }
}
