//! The summary, and the files that show what a run did.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use troika_tests::programs::{HALO_EXCHANGE, OBSERVED};
use troika_tests::{Nvcc, Output, Target, run, test_on};

const BLEND: &str = "void blend<unsigned int>(unsigned int const*, unsigned int*, int)";
const BUFFER_BYTES: u64 = 48 << 10;
const FILES: [&str; 4] = ["report.json", "trace.json", "graph.dot", "metrics.prom"];

test_on!(merging:
    a_merged_run_ends_with_a_summary_unless_it_is_quiet,
    the_files_agree_on_what_happened,
    explicit_devices_have_a_timeline_too,
    files_are_written_however_the_program_ends,
    a_killed_program_leaves_its_last_report,
    processes_keep_off_each_others_files,
);

/// A folder, and `troika run` with every file in it.
struct Watch {
    folder: TempDir,
    target: Target,
}

impl Watch {
    fn new(target: Target) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { folder, target }
    }

    fn command(&self, options: &[&str]) -> Command {
        let spec = self.target.spec().unwrap();
        let mut command = self.target.troika(&["run", "--devices", &spec]);
        for file in FILES {
            command.args([&format!("--{}", file.split('.').next().unwrap()), file]);
        }
        // Poison would be spans of its own.
        (command.args(options).arg("--").env("TROIKA_CHECKED", "0"))
            .current_dir(self.folder.path());
        command
    }

    fn run(&self, link: &str, arguments: &[&str]) -> Option<Output> {
        let program = OBSERVED.build(Nvcc::V13)?.executable;
        let mut command = self.command(&["--merge=always", "--link", link]);
        Some(run(command.arg(program).args(arguments)))
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap()
    }

    fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.text(file)).unwrap()
    }

    fn await_launches(&self, count: u64) {
        let path = self.folder.path().join("report.json");
        let line = format!("\"launches\": {count}");
        eventually(|| fs::read_to_string(&path).is_ok_and(|it| it.contains(&line)));
    }

    /// The launches of `blend` in each report, in the order of their names.
    fn launches(&self) -> Vec<(String, u64)> {
        let entries = fs::read_dir(self.folder.path()).unwrap();
        let names: BTreeSet<_> = entries
            .map(|it| it.unwrap().file_name().into_string().unwrap())
            .collect();
        let reports = names.into_iter().filter(|it| it.starts_with("report"));
        let launches = |name: &str| {
            self.json(name)["kernels"][0]["launches"]
                .as_u64()
                .unwrap_or(0)
        };
        reports
            .map(|it| (it.replace(char::is_numeric, ""), launches(&it)))
            .collect()
    }
}

/// False if it does not happen within a minute.
fn eventually(mut has_happened: impl FnMut() -> bool) -> bool {
    let limit = Instant::now() + Duration::from_secs(60);
    while Instant::now() < limit {
        if has_happened() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    false
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn having<'a>(items: &'a Value, field: &str, value: &str) -> Vec<&'a Value> {
    list(items).iter().filter(|it| it[field] == value).collect()
}

fn bytes(items: &[&Value]) -> u64 {
    items.iter().map(|it| it["bytes"].as_u64().unwrap()).sum()
}

fn a_merged_run_ends_with_a_summary_unless_it_is_quiet(target: Target) {
    let Some(program) = OBSERVED.build(Nvcc::V13) else {
        return;
    };
    let with = |options: &[&str]| {
        let mut command = target.troika(&["run", "--devices", &target.spec().unwrap()]);
        command.env_remove("TROIKA_QUIET").args(options);
        let output = run(command.arg("--").arg(&program.executable).arg("500")).expect_exit(0);
        assert_eq!(output.stdout, "done\n");
        output
    };

    with(&["--merge=always"]).expect_message(&[
        "500 of 501 launches split on 2 devices",
        &format!("{BLEND}: "),
        "s, 500 launches, 28 KiB moved",
        "500 split across 2 devices along x",
        "1 whole: its grid has only one block",
        "-> Launch more blocks.",
    ]);
    assert_eq!(with(&["--merge", "--quiet"]).stderr, "");
    assert_eq!(with(&[]).stderr, "");
}

fn the_files_agree_on_what_happened(target: Target) {
    for link in ["direct", "staged"] {
        let watch = Watch::new(target);
        let Some(output) = watch.run(link, &["20"]) else {
            return;
        };
        output.expect_exit(0);
        let report = watch.json("report.json");
        let moved = report["transfers"]["bytes_between_devices"]
            .as_u64()
            .unwrap();
        assert_eq!(report["kernels"][0]["bytes_moved"], moved);
        assert_eq!(
            bytes(&having(&report["transfers"]["links"], "route", link)),
            moved
        );
        check_timeline(&report, moved);
        check_buffers(&report);
        check_trace(&watch.json("trace.json"), &report);

        let graph = watch.text("graph.dot");
        assert!(
            graph.contains("label=\"18 times\"") && graph.contains("dashed"),
            "{graph}"
        );
        assert_eq!(graph.matches("[label=\"void blend").count(), 6, "{graph}");

        let metrics = watch.text("metrics.prom");
        let line = format!("troika_split_launches_total{{kernel=\"{BLEND}\"");
        assert!(
            metrics
                .lines()
                .any(|it| it.starts_with(&line) && it.ends_with("} 20")),
            "{metrics}"
        );
    }
}

fn check_timeline(report: &Value, moved: u64) {
    let spans = &report["timeline"]["spans"];
    let parts = having(spans, "name", BLEND);
    let on = |device: u64| parts.iter().filter(|it| it["device"] == device).count();
    assert_eq!([on(0), on(1)], [20, 20]);
    let crossings: Vec<_> = list(spans)
        .iter()
        .filter(|it| it["link"].is_array())
        .collect();
    assert_eq!(bytes(&crossings), moved);
    let seconds = |span: &Value, field: &str| span[field].as_f64().unwrap();
    for span in &crossings {
        for id in list(&span["after"]) {
            let earlier = list(spans).iter().find(|it| it["id"] == *id).unwrap();
            // Two devices' clocks agree only to within the delay of a launch.
            let end = seconds(earlier, "start") + seconds(earlier, "seconds");
            assert!(end < seconds(span, "start") + 0.05, "{earlier} {span}");
        }
    }
    // Each halo waits for the device that it comes from.
    assert!(
        crossings
            .iter()
            .filter(|it| !list(&it["after"]).is_empty())
            .count()
            >= 38
    );
}

fn check_buffers(report: &Value) {
    for buffer in &list(&report["buffers"])[..2] {
        let ranges: Vec<_> = list(&buffer["ranges"]).iter().collect();
        assert_eq!(bytes(&ranges), BUFFER_BYTES);
        for device in 0..2 {
            let alone = ranges
                .iter()
                .copied()
                .filter(|it| list(&it["devices"]) == [device]);
            assert!(
                bytes(&alone.collect::<Vec<_>>()).abs_diff(BUFFER_BYTES / 2) <= 16,
                "{buffer}"
            );
        }
    }
}

fn check_trace(trace: &Value, report: &Value) {
    let with_phase = |phase| having(&trace["traceEvents"], "ph", phase);
    let names = having(&trace["traceEvents"], "name", "process_name")
        .into_iter()
        .map(|it| it["args"]["name"].as_str().unwrap());
    let tracks: Vec<_> = names.map(|it| it.split(':').next().unwrap()).collect();
    assert_eq!(
        tracks,
        ["Device 0", "Device 1", "Link (0 to 1)", "Link (1 to 0)"]
    );
    let spans = list(&report["timeline"]["spans"]);
    let arrows = spans.iter().map(|it| list(&it["after"]).len()).sum();
    assert_eq!(
        ["X", "s", "f"].map(|it| with_phase(it).len()),
        [spans.len(), arrows, arrows]
    );
}

fn explicit_devices_have_a_timeline_too(target: Target) {
    let Some(program) = HALO_EXCHANGE.build(Nvcc::V13) else {
        return;
    };
    for link in ["direct", "staged"] {
        let watch = Watch::new(target);
        run(watch
            .command(&["--link", link])
            .arg(&program.executable)
            .args(["128", "128", "4"]))
        .expect_exit(0);

        let report = watch.json("report.json");
        let spans = &report["timeline"]["spans"];
        let crossings: Vec<_> = list(spans)
            .iter()
            .filter(|it| it["link"].is_array())
            .collect();
        assert!(!crossings.is_empty());
        assert_eq!(
            report["transfers"]["bytes_between_devices"],
            bytes(&crossings)
        );
        assert_eq!(
            report["kernel_time"]["timed_launches"],
            having(spans, "kind", "kernel").len()
        );
    }
}

fn files_are_written_however_the_program_ends(target: Target) {
    for (ending, status, signal) in [
        ("fail", Some(3), None),
        ("abort", None, Some(6)),
        ("segv", None, Some(11)),
        ("term", None, Some(15)),
        ("crash_aside", None, Some(6)),
        ("handle", Some(0), None),
    ] {
        let watch = Watch::new(target);
        let Some(output) = watch.run("direct", &["5", ending]) else {
            return;
        };

        assert_eq!(
            (output.status.code(), output.status.signal()),
            (status, signal),
            "{output}"
        );
        let report = watch.json("report.json");
        assert_eq!(report["complete"], true, "{ending}");
        assert_eq!(report["signal"].as_i64(), signal.map(i64::from));
        assert_eq!(report["kernels"][0]["timed_launches"], 5, "{ending}");
        assert_eq!(
            having(&watch.json("trace.json")["traceEvents"], "name", BLEND).len(),
            10
        );
    }
}

fn a_killed_program_leaves_its_last_report(target: Target) {
    let Some(program) = OBSERVED.build(Nvcc::V13) else {
        return;
    };
    let watch = Watch::new(target);
    let mut command = watch.command(&["--merge=always"]);
    let mut child = (command.arg(&program.executable).args(["5", "wait"]))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    watch.await_launches(5);
    child.kill().unwrap();
    child.wait().unwrap();

    let report = watch.json("report.json");
    assert_eq!(report["kernels"][0]["launches"], 5);
    assert_eq!(report["complete"], false);
    assert_eq!(list(&report["buffers"]).len(), 3);
}

fn processes_keep_off_each_others_files(target: Target) {
    let Some(program) = OBSERVED.build(Nvcc::V13) else {
        return;
    };
    let own = |launches| ("report.json".to_owned(), launches);
    let numbered = |launches| ("report..json".to_owned(), launches);
    for (script, expected) in [
        ("$0 7 spawn", vec![numbered(3), own(7)]),
        ("$0 7 && $0 4", vec![numbered(4), own(7)]),
        ("$0 7 fork", vec![own(7)]),
        // As in a shell that has evaluated `troika env`, where each command is a run.
        ("unset TROIKA_STARTED; $0 7 && $0 4", vec![own(4)]),
        (
            "unset TROIKA_STARTED; $0 7 spawn",
            vec![numbered(3), own(7)],
        ),
    ] {
        let watch = Watch::new(target);
        let mut command = watch.command(&["--merge=always"]);

        let output =
            run(command.args(["sh", "-c", script]).arg(&program.executable)).expect_exit(0);

        assert_eq!(watch.launches(), expected, "{script}");
        assert_eq!(
            output.stderr.contains("another came first"),
            expected.len() > 1
        );
    }
}

#[test]
fn a_quiet_program_rewrites_only_a_file_that_has_gone() {
    let Some(program) = OBSERVED.build(Nvcc::V13) else {
        return;
    };
    let watch = Watch::new(Target::Cpu(2));
    let mut command = watch.command(&["--merge=always"]);
    command.arg(&program.executable).args(["5", "wait"]);
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let [report, metrics] = ["report.json", "metrics.prom"].map(|it| watch.folder.path().join(it));
    watch.await_launches(5);

    // The metrics come last in each of the writer's rounds.
    let survive_a_round = || {
        let kept = [&report, &metrics].map(|path| (fs::File::open(path).unwrap(), path));
        let time = || metrics.metadata().unwrap().modified().unwrap();
        let before = time();
        eventually(|| time() != before)
            && (kept.iter()).all(|(file, path)| {
                file.metadata().unwrap().ino() == path.metadata().unwrap().ino()
            })
    };
    let are_kept = eventually(survive_a_round);
    fs::remove_file(&report).unwrap();
    let comes_back = eventually(|| report.exists());
    child.kill().unwrap();
    child.wait().unwrap();

    assert_eq!((are_kept, comes_back), (true, true));
    assert_eq!(watch.json("report.json")["kernels"][0]["launches"], 5);
}

#[test]
fn timing_a_program_leaves_its_floating_point_traps_and_rounding_alone() {
    let Some(program) = OBSERVED.build(Nvcc::V13) else {
        return;
    };
    for merge in ["--merge", "--merge=always"] {
        let mut command = troika_tests::troika(&["run", "--devices", "cpu/2", merge, "--"]);
        command.arg(&program.executable).args(["20", "strict"]);

        let output = run(command.env_remove("TROIKA_QUIET")).expect_exit(0);

        output.expect_message(&["of 21 launches split"]);
    }
}

#[test]
fn a_bad_path_is_refused_before_the_program_runs() {
    for (options, words) in [
        (
            &["--trace", "/no/such/t.json"][..],
            ["/no/such/t.json", "--trace"],
        ),
        (
            &["--report", "/no/x", "--graph", "/no/x"],
            ["--report and --graph", "/no/x"],
        ),
    ] {
        let output = run(troika_tests::troika(&["run"])
            .args(options)
            .args(["--", "echo", "ran"]));

        assert_eq!(output.stdout, "");
        output.expect_exit(2).expect_message(&words);
    }
}

#[test]
fn a_pipe_gets_one_document() {
    let Some(program) = OBSERVED.build(Nvcc::V13) else {
        return;
    };
    let script = r#""$0" run --devices cpu/2 --report /dev/fd/3 -- "$1" 2 3>&1 >/dev/null | cat"#;
    let troika = troika_tests::troika(&[]);
    let mut shell = Command::new("sh");

    let output = run(shell
        .args(["-c", script])
        .arg(troika.get_program())
        .arg(&program.executable));

    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(report["kernels"][0]["launches"], 2);
}

#[test]
fn the_log_shows_every_call_or_those_that_fail() {
    let Some(program) = OBSERVED.build(Nvcc::V13) else {
        return;
    };
    let launches = |level| {
        let mut command = troika_tests::troika(&["run", "--devices", "cpu/2", "--"]);
        let output = run(command
            .arg(&program.executable)
            .arg("3")
            .env("TROIKA_LOG", level))
        .expect_exit(0);
        assert_eq!(output.stdout, "done\n");
        output.stderr.matches("troika: cuLaunchKernel(").count()
    };

    assert_eq!(["calls", "errors", ""].map(launches), [4, 0, 0]);
}
