//! Some lanes of a warp, and their saved registers.

use std::mem::size_of;

use troika_ptx::lower::cpu::abi::{Header, Point, WARP};

/// Whole headers, for their alignment. All but the first are only room for registers.
#[derive(Clone)]
pub(super) struct Fragment {
    pub warp: usize,
    frame: Box<[Header]>,
}

/// The positions of the bits that are set.
pub(super) fn ones(mask: u32) -> impl Iterator<Item = usize> {
    let rest = |mask: &u32| Some(mask & mask.wrapping_sub(1));
    std::iter::successors(Some(mask), rest)
        .take_while(|mask| *mask != 0)
        .map(|mask| mask.trailing_zeros() as usize)
}

impl Fragment {
    pub fn new(warp: usize, frame_bytes: usize) -> Self {
        Self {
            warp,
            frame: vec![Header::default(); frame_bytes.div_ceil(size_of::<Header>())].into(),
        }
    }

    pub fn header(&self) -> &Header {
        &self.frame[0]
    }

    pub fn header_mut(&mut self) -> &mut Header {
        &mut self.frame[0]
    }

    pub fn lanes(&self) -> u32 {
        self.header().lanes
    }

    /// The whole frame, for the kernel.
    pub fn as_mut_ptr(&mut self) -> *mut Header {
        self.frame.as_mut_ptr()
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: a `Header` is integers with no padding, so any bytes are valid and none is unset.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.frame.as_mut_ptr().cast(),
                size_of_val(&*self.frame),
            )
        }
    }

    /// Moves `lanes` to a new fragment.
    pub fn split_off(&mut self, lanes: u32) -> Self {
        let mut part = self.clone();
        part.header_mut().lanes = lanes;
        self.header_mut().lanes &= !lanes;
        part
    }

    /// Takes over the lanes of `other` if the two can run as one. `point` is where this one is.
    pub fn absorb(&mut self, other: &mut Self, point: &Point) -> bool {
        let position = |fragment: &Self| {
            (
                fragment.warp,
                fragment.header().point,
                fragment.header().answer,
            )
        };
        if position(self) != position(other) {
            return false;
        }
        let lanes = other.lanes();
        let (ours, theirs) = (self.bytes(), other.bytes());
        if point
            .uniform
            .iter()
            .any(|range| ours[range.clone()] != theirs[range.clone()])
        {
            return false;
        }
        for range in &point.varying {
            let size = range.len() / WARP;
            for start in ones(lanes).map(|lane| range.start + lane * size) {
                ours[start..start + size].copy_from_slice(&theirs[start..start + size]);
            }
        }
        self.header_mut().lanes |= lanes;
        true
    }
}
