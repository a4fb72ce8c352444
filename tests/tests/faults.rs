//! Faults in kernels, calls that cannot be inlined, and `printf` and `malloc`, held to what NVIDIA's
//! driver does. Most assertions are in `programs/`.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;

use troika_tests::programs::*;
use troika_tests::{Nvcc, Setup, Target, test_on};

test_on!(all: faults, calls, device_runtime, the_hosts_own_fault_is_still_fatal);
test_on!(compiled: mishaps, launching);
test_on!(cpu: a_trap_in_one_part_is_as_from_one_device);

/// Each case of `faults.cu`, and what Troika's message about it says on the CPU or a Radeon.
const MESSAGES: &[(&str, &[&str])] = &[
    (
        "a_null_pointer",
        &["`store(unsigned int*, long long)`", "_Z5storePjx"],
    ),
    ("a_wild_pointer", &["`store(", "0x1234567"]),
    ("a_pointer_that_no_memory_could_have", &["`store("]),
    ("a_store_far_past_an_allocation", &["`store("]),
    ("a_store_far_before_an_allocation", &["`store("]),
    ("freed_memory", &["`store("]),
    (
        "one_bad_index_among_good_ones",
        &["`gather(", "block [15, 0, 0]"],
    ),
    (
        "memory_from_malloc_is_not_written",
        &["`store(", "cudaHostRegister"],
    ),
    (
        "the_hosts_stack_is_not_written_through_a_structure",
        &["`store_in_view("],
    ),
    (
        "host_memory_is_legal_only_while_it_is_registered",
        &["`store("],
    ),
    ("shared_memory_out_of_range", &["`index_shared("]),
    ("local_memory_out_of_range", &["`index_local("]),
    (
        "recursion_overflows_the_stack",
        &["`recurse(", "cudaLimitStackSize"],
    ),
    ("alloca_overflows_the_stack", &["`take_stack("]),
    ("a_failed_assertion", &["`check(", "block [15, 0, 0]"]),
    (
        "a_trap_ends_the_threads_that_wait_for_it",
        &["`count_down("],
    ),
    ("a_breakpoint_with_no_debugger", &["`pause_here("]),
    (
        "an_earlier_handler_gets_only_the_hosts_faults",
        &["`store("],
    ),
    ("a_later_handler_gets_only_the_hosts_faults", &["`store("]),
    ("a_handler_may_come_and_go_by_signal", &["`store("]),
];

/// A GPU may let these pass, or give another error.
const ONLY_ON_CPU: [&str; 3] = [
    "a_store_far_past_an_allocation",
    "freed_memory",
    "local_memory_out_of_range",
];

/// As users run it: the checked mode would find some of these faults first.
fn setups(target: Target) -> impl Iterator<Item = Setup> {
    Setup::both_modes(target).map(Setup::unchecked)
}

fn faults(target: Target) {
    let Some(build) = FAULTS.build(Nvcc::V13) else {
        return;
    };
    for setup in setups(target) {
        let is_on_cpu = matches!(target, Target::Cpu(_));
        let is_ours = is_on_cpu || matches!(target, Target::Hip(_));
        for (case, words) in MESSAGES
            .iter()
            .filter(|it| is_on_cpu || !ONLY_ON_CPU.contains(&it.0))
            .filter(|it| !target.excludes(it.0))
        {
            let output = setup.run_named_cases(&build, &[case]).outcome.output;
            if is_ours {
                output.expect_message(words);
            }
            // A GPU's own message counts blocks from the start of a part.
            if *case == "a_failed_assertion" && (is_ours || setup.merge.is_none()) {
                let line = ": void check(unsigned int *, int): block: [15,0,0], thread: [62,0,0] \
                    Assertion `thread_index() != refused` failed.\n";
                assert!(output.stderr.contains(line), "{output}");
            }
        }
    }
}

fn the_hosts_own_fault_is_still_fatal(target: Target) {
    const SIGSEGV: i32 = 11;
    if let Some(build) = FAULTS.build(Nvcc::V13) {
        let output = Setup::explicit(target).run(&build, &["--crash"]).output;
        assert_eq!(output.status.signal(), Some(SIGSEGV), "{output}");
    }
}

fn a_trap_in_one_part_is_as_from_one_device(target: Target) {
    let Some(build) = AWAITED_TRAP.build(Nvcc::V13) else {
        return;
    };
    let case = "each_call_learns_of_a_trap_in_the_first_or_the_last_block";
    Setup::explicit(target).run_named_cases(&build, &[case]);
    for setup in Setup::merged(target).both_links() {
        let report = setup.run_named_cases(&build, &[case]).outcome.report();
        assert!(report.kernel("trap_in_block").split_launches > 0);
    }
}

fn calls(target: Target) {
    let builds = [CALLS.build(Nvcc::V13), CALLS_FOR_DEBUGGING.build(Nvcc::V12)];
    for build in builds.into_iter().flatten() {
        Setup::explicit(target).run_cases(&build);
    }
    if let Some(build) = CALLS.build(Nvcc::V13).filter(|_| target.devices() > 1) {
        Setup::merged(target).unchecked().run_cases(&build);
    }
}

fn device_runtime(target: Target) {
    if let Some(build) = DEVICE_RUNTIME.build(Nvcc::V13) {
        setups(target).for_each(|setup| drop(setup.run_cases(&build)));
    }
}

fn mishaps(target: Target) {
    let Some(build) = MISHAPS.build(Nvcc::V13) else {
        return;
    };
    let run = |case| {
        (Setup::explicit(target)
            .run_named_cases(&build, &[case])
            .outcome)
            .output
    };
    let device = target.device_id(target.devices() - 1);

    run("memory_is_freed_twice").expect_message(&[
        &device,
        "`free_twice` freed",
        "block [2, 0, 0]",
    ]);
    run("a_pointer_is_not_to_a_function")
        .expect_message(&["`call_astray` made a call in block [0, 1, 0]"]);

    let output = run("a_line_is_longer_than_the_buffer");
    assert!(output.stdout.contains("after\n"), "{output}");
    match target {
        Target::Hip(_) => output.expect_message(&["text is lost", "cudaLimitPrintfFifoSize"]),
        _ => assert!(output.stdout.contains(&"x".repeat(4999)), "{output}"),
    }

    let output = run("the_buffer_is_used_again_and_may_change_its_size");
    let lines = BTreeSet::from_iter(output.stdout.lines().filter(|it| it.starts_with("round ")));
    assert!(
        lines.len() == 12 * 50 && !output.stderr.contains("lost"),
        "{output}"
    );
}

fn launching(target: Target) {
    let Some(build) = LAUNCHING.build(Nvcc::V13) else {
        return;
    };
    Setup::explicit(target).run_cases(&build);
}
