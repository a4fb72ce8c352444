//! What a runtime can ask of a plan, and what it gets.

use std::ops::Range;

use troika_ptx::analysis::Reduction;

use super::{LaunchPlan, Part, Refusal};

/// What the caller has, and what it is able to do for a launch.
#[derive(Clone, Copy, Debug)]
pub struct Wish<'a> {
    /// The speeds of the devices.
    pub weights: &'a [u32],
    /// The axis to try first. It is kept if it is safe.
    pub axis: Option<usize>,
    /// The plan may use [`Plan::shared`], and let a part read old values at addresses that data
    /// decides.
    pub shares: bool,
    /// The plan may use [`Plan::constants`].
    pub constants: bool,
    /// The plan may use [`Plan::pieces`].
    pub boundary_first: bool,
}

/// A [`LaunchPlan`], and what a runtime must do besides to carry it out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub launch: LaunchPlan,
    /// The PTX line of the instruction that keeps the launch whole, if one does.
    pub line: Option<u32>,
    /// The axis of the split.
    pub axis: Option<usize>,
    /// What several parts of the split may write. The ranges are disjoint from each other and from
    /// every part's `may_write`.
    pub shared: Vec<Shared>,
    /// For each part of the split, boxes that tile it, in the order to launch them: the boundaries
    /// first and the interior last. A part with none is one launch.
    ///
    /// Their footprints only order work. Together they cover the part's.
    pub pieces: Vec<Vec<Part>>,
    /// Module variables that the launch only reads, and that the host or another kernel may have
    /// changed. They must be current in every copy of the module that runs it.
    pub constants: Vec<String>,
    /// The launch may write memory that is not replicable: a module variable, or pinned or managed
    /// memory.
    pub strays: bool,
    /// It may read such memory, other than `constants`.
    pub reads_outside: bool,
    /// The pointer offsets, as in [`super::Split`], with which the whole grid could run on another
    /// device. It then touches only `launch.whole` and `constants`.
    pub movable: Option<Vec<usize>>,
}

impl Plan {
    /// For a launch that may touch anything.
    pub(super) fn opaque(refusal: Refusal, instructions: u64) -> Self {
        Self {
            launch: LaunchPlan {
                whole: None,
                split: Err(refusal.reason),
                instructions,
            },
            line: refusal.line,
            axis: None,
            shared: Vec::new(),
            pieces: Vec::new(),
            constants: Vec::new(),
            strays: true,
            reads_outside: true,
            movable: None,
        }
    }
}

/// Bytes that several parts may write, each in its own copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shared {
    /// Whole elements.
    pub range: Range<u64>,
    pub method: Method,
    /// The whole elements of it that each part may write.
    pub by_part: Vec<Option<Range<u64>>>,
}

/// How the parts' copies of a [`Shared`] range become one again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Every copy starts with the old contents. Each element that a part changed is taken whole,
    /// from any one part that changed it.
    Twin { element_bytes: u32 },
    /// One copy keeps the old contents, and the others start as the identity and are folded into
    /// it. Nothing else in the launch touches the range.
    Private(Reduction),
}
