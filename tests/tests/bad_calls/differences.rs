//! Where our code need not be the one that NVIDIA's driver gave, and why.

use std::fmt;

use troika_tests::Target;

/// A call, and what is wrong with it: a moment, `POSITION.KIND.FAULT`, or `zeros` for every argument.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probe<'a> {
    pub symbol: &'a str,
    pub label: &'a str,
}

impl<'a> Probe<'a> {
    /// The kind of the argument, and its fault.
    pub fn fault(self) -> Option<(&'a str, &'a str)> {
        self.label.split_once('.')?.1.split_once('.')
    }
}

impl fmt::Display for Probe<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.symbol, self.label)
    }
}

/// NVIDIA's driver reads through such a handle unchecked, so its answer to a stale or foreign one is luck.
const READ_THROUGH: [&str; 10] = [
    "array", "context", "event", "kernel", "library", "link", "node", "peer", "pool", "texture",
];

/// The start of a symbol, the end of a label, and our code.
const DIFFERENCES: &[(&str, &str, &str)] = &[
    // Sizes that wrap round, or leave the reservation. NVIDIA's driver does some of the work.
    ("cuDeviceGetName", "room.negative", "1"),
    ("cuMem", "bytes.most", "1"),
    ("cuMem", "pitch.most", "1"),
    ("cuMem", ".wrapping", "1"),
    ("cuMemUnmap", "granule.huge", "1"),
    ("cuMemUnmap", "granule.uneven", "1"),
    // It reads from a context that is gone.
    ("cuCtxGetDevice", "destroyed", "709"),
    ("cuCtxGetFlags", "destroyed", "709"),
    ("cuGraphAddEventRecordNode", "event.orphan", "709"),
    // It takes a folder's size for a file's.
    ("cu", "path.folder", "301"),
    // It crashes, or fails for want of a context that it does not need.
    ("cuGraph", "unbound", "0"),
    ("cuPointerSetAttribute", "destroyed", "0"),
    // It has dropped the first version of this call.
    ("cuStreamBatchMemOp", "zeros", "0"),
];

/// Whether the code is NVIDIA's, if that is an error.
pub fn is_exact(target: Target, probe: Probe<'_>) -> bool {
    !is_luck(probe) && listed(target, probe).next().is_none()
}

fn is_luck(probe: Probe<'_>) -> bool {
    matches!(probe.fault(), Some((kind, "stale" | "foreign")) if READ_THROUGH.contains(&kind))
}

fn listed(target: Target, probe: Probe<'_>) -> impl Iterator<Item = &'static str> {
    // On a whole GPU, graphs are forwarded.
    let forwarded = (target == Target::Gpu(1)).then_some(&("cuGraph", "unbound", "crash"));
    let rows = (DIFFERENCES.iter().chain(forwarded))
        .filter(move |it| probe.symbol.starts_with(it.0) && probe.label.ends_with(it.1));
    rows.map(|it| it.2)
}

pub fn is_right(target: Target, probe: Probe<'_>, ours: &str, nvidias: &str) -> bool {
    let code = |outcome: &str| outcome.split('/').next()?.parse::<u32>().ok();
    if listed(target, probe).any(|it| it == ours) {
        return true;
    }
    // 999 is what a panic becomes.
    let Some(our_code) = code(ours).filter(|&it| it != 999) else {
        return false;
    };
    if ours == nvidias {
        return true;
    }
    let is_refusal = our_code != 0 && !ours.contains('/');
    let needs_no_device = probe.symbol.starts_with("cuGet") || probe.symbol == "cuDriverGetVersion";
    match probe.label {
        // So that an exit handler can print the name of its error.
        "late" | "zeros.late" if needs_no_device => true,
        // No handle is valid yet, and NVIDIA's driver looks at some arguments first.
        "early" | "zeros.early" if !needs_no_device => our_code == 3,
        // With several things wrong, it depends on which is checked first.
        "zeros" | "zeros.early" => is_refusal && code(nvidias) != Some(0),
        _ => is_refusal && (code(nvidias).is_none() || is_luck(probe)),
    }
}
