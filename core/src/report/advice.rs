//! The one change that would help a kernel most.

use super::{KernelReport, size};

/// Below this, a part's overhead shows.
const BRIEF_SECONDS: f64 = 100e-6;

/// Words of a reason for running whole, and what to do about it. The first that fits is taken.
const REMEDIES: &[(&[&str], &str)] = &[
    (
        &["too small"],
        "Give each launch more work, or fuse it with its neighbours.",
    ),
    (
        &["moving its data"],
        "Repeat it more often between copies to and from the host, and have each block read near where it writes.",
    ),
    (&["only one block"], "Launch more blocks."),
    (&["only one device"], "Name more devices in --devices."),
    (
        &["has no PTX", "not built from its PTX"],
        "Build it with PTX for this GPU, as `nvcc -arch=sm_XX` does. A closed library's kernels cannot be split.",
    ),
    (&["PTX is newer"], "Build it for the oldest of the devices."),
    (
        &["may read what another writes"],
        "Write to a second array, and swap the two.",
    ),
    (
        &["atomic operations"],
        "Leave the results of atomics unused, and keep other accesses off the same bytes.",
    ),
    (
        &["write the same bytes", "it writes at addresses"],
        "Give its stores one width, and arrays of different types their own allocations.",
    ),
    (
        &["reads what it writes"],
        "Put the indexed input and the output in separate allocations.",
    ),
    (
        &["separate pieces"],
        "Launch more blocks, and let blockIdx choose the slowest-varying dimension.",
    ),
    (
        &["volatile or ordered", "memory fence", "clusters"],
        "Move the step in which blocks talk to each other to a kernel of its own.",
    ),
    (&["not replicated"], "Allocate its data with cudaMalloc."),
    (
        &["module variable", "its variables"],
        "Pass the variable's value, or a pointer, as an argument.",
    ),
    (
        &["one pointer argument"],
        "Pass pointers as arguments, and not through memory.",
    ),
    (
        &["stores a pointer"],
        "Store an index in place of the pointer.",
    ),
    (
        &["outside the allocation"],
        "Check its bounds, and pass pointers to the starts of allocations.",
    ),
    (
        &["through a pointer", "address of a function"],
        "Choose the function with a template or a switch.",
    ),
    (
        &["it calls"],
        "Remove printf, malloc and recursion from it.",
    ),
    (
        &["may wait for", "may be waiting"],
        "Order the work with events, in place of polling or host functions.",
    ),
    (
        &["are not analysed"],
        "Use plain loads and stores for global memory.",
    ),
    (
        &["it reads `", "it uses `"],
        "Remove that, since it differs between devices.",
    ),
    (&["too complex"], "Simplify its index arithmetic."),
    (&["more than one entry"], "Remove the goto into its loop."),
    (&["several contexts"], "Use one context."),
    (&["another thread"], "Give each thread its own buffers."),
    (&["no room"], "Use less data, or devices with more memory."),
    (
        &["evenly spaced"],
        "Lay the batch's matrices out at one stride.",
    ),
];

const OTHERWISE: &str = "`troika explain` shows what it accesses.";

fn remedy(reason: &str) -> &'static str {
    let fits = |words: &[&str]| words.iter().any(|it| reason.contains(it));
    REMEDIES
        .iter()
        .find(|it| fits(it.0))
        .map_or(OTHERWISE, |it| it.1)
}

/// For a kernel on a merged device. `most_moved` is the most bytes that one launch moved, and
/// `bytes_per_second` what the links carry together.
pub(super) fn advise(
    kernel: &KernelReport,
    most_moved: u64,
    bytes_per_second: f64,
) -> Option<String> {
    if 2 * kernel.split_launches <= kernel.launches {
        return Some(remedy(kernel.main_reason()?).into());
    }
    let seconds = kernel.seconds()?;
    let moved = kernel.bytes_moved.unwrap_or(0);
    // Two buffers may take turns, and each is spread once.
    let recurring = moved.saturating_sub(2 * most_moved);
    if recurring as f64 / bytes_per_second > seconds / 4.0 {
        let each = size(recurring / kernel.launches.saturating_sub(2).max(1));
        Some(format!(
            "Each launch moves {each}. Have each block read near where it writes, and split the kernels around it."
        ))
    } else if moved as f64 / bytes_per_second > seconds / 2.0 {
        Some("Spreading its data was much of its cost. Repeat it more often between copies from the host.".into())
    } else {
        (seconds / (kernel.launches as f64) < BRIEF_SECONDS).then(|| remedy("too small").into())
    }
}

#[cfg(test)]
mod tests {
    use troika_partitioner::Unsplit;

    use super::*;

    #[test]
    fn every_reason_that_a_user_can_mend_has_a_remedy() {
        use Unsplit::*;

        for reason in [
            Atomic,
            OrderedAccess,
            UnknownPointer,
            UnreplicatedMemory,
            PointerEscapes,
            OutOfBounds,
            DataDependentWrite,
            DataDependentRead,
            OverlappingWrites,
            ReadsOtherPart,
            Fragmented,
            OneBlock,
            OneDevice,
            TooComplex,
            Polls,
        ] {
            assert_ne!(remedy(&reason.to_string()), OTHERWISE, "{reason}");
        }
    }

    #[test]
    fn a_split_kernel_is_advised_by_its_traffic() {
        let advice = |seconds: f64, bytes_moved: u64, most_moved: u64| {
            let kernel = serde_json::json!({
                "launches": 102, "split_launches": 102, "timed_launches": 102,
                "seconds": seconds, "bytes_moved": bytes_moved,
            });
            advise(&serde_json::from_value(kernel).unwrap(), most_moved, 1e9)
        };

        assert_eq!(advice(1.0, 1 << 20, 1 << 20), None);
        assert!(
            advice(1.0, 102 << 23, 1 << 23)
                .unwrap()
                .starts_with("Each launch moves 8.0 MiB")
        );
        assert!(
            advice(1.0, 1 << 30, 1 << 30)
                .unwrap()
                .starts_with("Spreading")
        );
        assert!(advice(0.001, 0, 0).unwrap().contains("more work"));
    }
}
