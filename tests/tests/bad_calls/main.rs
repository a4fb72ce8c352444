//! Calls with something wrong, against the codes that NVIDIA's driver gave for them.

mod differences;

use std::collections::BTreeMap;
use std::fmt::Write;

use troika_tests::programs::BAD_CALLS;
use troika_tests::{Build, Nvcc, Setup, Target, test_on};

use self::differences::{Probe, is_right};

test_on!(merging:
    each_bad_call_gets_nvidias_code,
    random_bad_calls_change_nothing,
);

#[test]
fn each_bad_call_gets_nvidias_code_on_gpu_whole() {
    Target::Gpu(1).run_test(each_bad_call_gets_nvidias_code);
}

/// What `bad_calls sweep` printed on an H200, with driver 580.178.
const RECORD: &str = include_str!("../../records/bad-calls.txt");

fn outcomes(text: &str) -> BTreeMap<Probe<'_>, &str> {
    let rows = text.lines().filter_map(|line| line.split_once(' '));
    rows.flat_map(|(symbol, rest)| {
        let pairs = rest.split(' ').filter_map(|it| it.split_once('='));
        pairs.map(move |(label, outcome)| (Probe { symbol, label }, outcome))
    })
    .collect()
}

/// Words of the labels whose calls go to NVIDIA's driver with a handle that it would read through.
fn forwarded(target: Target) -> Vec<String> {
    let kinds: &[&str] = match target {
        Target::Gpu(1) => &["array", "link", "texture", "node", "pool", "physical"],
        Target::Gpu(_) => &["array", "link", "texture"],
        _ => &[],
    };
    let faults = |kind| ["stale", "foreign", "orphan"].map(|fault| format!(".{kind}.{fault}"));
    kinds.iter().flat_map(faults).collect()
}

fn each_bad_call_gets_nvidias_code(target: Target) {
    let Some(build) = BAD_CALLS.build(Nvcc::V13) else {
        return;
    };
    let (mut record, left_out) = (outcomes(RECORD), forwarded(target));
    record.retain(|probe, _| !left_out.iter().any(|word| probe.label.contains(word)));
    let symbols = record.keys().filter(|it| it.label == "zeros");
    let arguments: Vec<_> = (["sweep", "2"].into_iter())
        .chain(symbols.map(|it| it.symbol))
        .map(str::to_owned)
        .chain(left_out.iter().map(|word| format!("-{word}")))
        .collect();
    for setup in Setup::both_modes(target) {
        let output = setup.run(&build, &arguments).output.expect_exit(0);
        let ours = outcomes(&output.stdout);
        assert!(ours.keys().eq(record.keys()), "the record is out of date");
        let mut wrong = String::new();
        for ((probe, ours), nvidias) in ours.iter().zip(record.values()) {
            if !is_right(target, *probe, ours, nvidias) {
                writeln!(wrong, "{probe} gave {ours}, and NVIDIA's {nvidias}").unwrap();
            }
        }
        assert!(wrong.is_empty(), "{setup:?}\n{wrong}");
    }
}

/// The probes that NVIDIA's driver refuses and we must too, with its code, and a stale stream or event.
fn refusals(setup: Setup) -> String {
    let left_out = forwarded(setup.target);
    // A second context would end splitting.
    let needs_a_context = |probe: Probe<'_>| {
        let words = ["elsewhere", ".peer.", ".context.stale"];
        setup.merge.is_some() && words.iter().any(|word| probe.label.contains(word))
    };
    let mut lines = String::new();
    for (probe, nvidias) in outcomes(RECORD) {
        let code = match probe.fault() {
            Some(("stream" | "event", "stale")) => "400",
            _ if !differences::is_exact(setup.target, probe) => continue,
            _ => nvidias,
        };
        if code.parse().is_ok_and(|code: u32| code != 0)
            && !needs_a_context(probe)
            && !left_out.iter().any(|word| probe.label.contains(word))
        {
            writeln!(lines, "{probe} {code}").unwrap();
        }
    }
    lines
}

fn play(setup: Setup, build: &Build, seed: u32) {
    const STEPS: u32 = 3000;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, refusals(setup)).unwrap();
    let [seed, steps] = [seed, STEPS].map(|it| it.to_string());
    let path = file.path().to_str().unwrap();
    let outcome = setup.run(build, &["random", &seed, &steps, path]);
    assert!(outcome.output.status.success(), "{}", outcome.output);
    let refused = outcome.output.labelled("refused").next().unwrap();
    assert!(refused.parse::<u32>().unwrap() > STEPS / 3);
    if setup.merge.is_some() {
        assert!(outcome.report().kernel("count").split_launches > 100);
    }
}

fn random_bad_calls_change_nothing(target: Target) {
    let Some(build) = BAD_CALLS.build(Nvcc::V13) else {
        return;
    };
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let mut seeds = number("TROIKA_TEST_SEED", 0)..;
    for _ in 0..number("TROIKA_TEST_COUNT", 1) {
        let seed = seeds.next().unwrap();
        for setup in Setup::both_modes(target).flat_map(Setup::both_links) {
            play(setup, &build, seed);
        }
    }
}
