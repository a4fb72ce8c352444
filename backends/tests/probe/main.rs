//! The link probe, in real child processes, on links that misbehave as drivers have been seen to.

mod faulty;

use std::cell::Cell;
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use tempfile::TempDir;
use troika_backends::connect;
use troika_backends::probe::{Prober, serve};
use troika_hip::VirtualMemory;
use troika_topology::{DescribedLink, DeviceId, LinkPolicy};

/// Not a test: the probe's child is this program, running only this.
#[test]
#[ignore = "the child process of the other tests"]
fn child() {
    if let (Ok(fault), Ok(request)) = (env::var("FAULT"), env::var("REQUEST")) {
        serve(&faulty::cards(3, &fault), &request);
    }
}

struct Machine {
    fault: &'static str,
    cards: usize,
    driver: &'static str,
    has_command: bool,
    cache: TempDir,
    children: Cell<usize>,
}

impl Machine {
    fn with(fault: &'static str) -> Self {
        Self {
            fault,
            cards: 2,
            driver: "1.0",
            has_command: true,
            cache: tempfile::tempdir().unwrap(),
            children: Cell::new(0),
        }
    }

    fn prober(&self) -> Prober<'_> {
        let child = |request: &str| {
            self.children.set(self.children.get() + 1);
            let mut command = Command::new(env::current_exe().unwrap());
            command.args(["--exact", "child", "--ignored"]);
            command.env("FAULT", self.fault).env("REQUEST", request);
            // Where a crash may leave its core.
            command.current_dir(&self.cache);
            self.has_command.then_some(command)
        };
        Prober {
            child: Box::new(child),
            start_limit: Duration::from_secs(100),
            link_limit: Duration::from_secs(if self.fault == "hang" { 1 } else { 100 }),
            cache: Some(self.cache.path().join("links")),
            driver: Box::new(|| self.driver.into()),
        }
    }

    /// The pairs that are linked, and what the user is told.
    fn connect(&self, policy: LinkPolicy) -> (Vec<(u8, u8)>, Vec<String>) {
        let prober = self.prober();
        let cards = &faulty::cards(3, self.fault)[..self.cards];
        let (topology, notices) = connect(cards, policy, |_, _| DescribedLink::default(), &prober);
        // Not the route, which depends on measured speeds.
        let linked = topology
            .pairs()
            .filter(|&(a, b)| a < b && topology.has_link(a, b));
        (
            linked.map(|(DeviceId(a), DeviceId(b))| (a, b)).collect(),
            notices,
        )
    }

    #[track_caller]
    fn expect_staged(&self, cause: &str) {
        let (linked, notices) = self.connect(LinkPolicy::Auto);
        assert_eq!((linked, notices.len()), (vec![], 1), "{notices:?}");
        for words in ["card 0 and card 1 is staged", cause] {
            assert!(notices[0].contains(words), "{}", notices[0]);
        }
    }
}

#[test]
fn a_sound_link_is_probed_again_only_for_a_new_driver_or_a_damaged_verdict() {
    let mut machine = Machine::with("none");
    for (driver, children) in [("1.0", 1), ("1.0", 1), ("1.1", 2)] {
        machine.driver = driver;
        assert_eq!(machine.connect(LinkPolicy::Auto), (vec![(0, 1)], vec![]));
        assert_eq!(machine.children.get(), children);
    }
    for file in fs::read_dir(machine.cache.path().join("links")).unwrap() {
        fs::write(file.unwrap().path(), "{").unwrap();
    }
    assert_eq!(machine.connect(LinkPolicy::Auto).0, [(0, 1)]);
    assert_eq!(machine.children.get(), 3);
}

#[test]
fn a_verdict_that_another_user_could_have_written_is_not_believed() {
    let mut machine = Machine::with("none");
    assert_eq!(machine.connect(LinkPolicy::Auto).0, [(0, 1)]);
    let folder = machine.cache.path().join("links");
    let file = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let modes = [&folder, &file].map(|it| it.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600]);
    let passed = fs::read(&file).unwrap();
    machine.fault = "copy by 0";

    fs::set_permissions(&file, PermissionsExt::from_mode(0o666)).unwrap();
    machine.expect_staged("corrupted");

    fs::write(&file, passed).unwrap();
    assert_eq!(machine.connect(LinkPolicy::Auto).0, [(0, 1)]);
    // Only root can give a file away.
    if chown(&file, Some(12345), None).is_ok() {
        machine.expect_staged("corrupted");
    }
}

#[test]
fn a_link_that_corrupts_in_one_direction_is_staged() {
    for (fault, mover) in [
        ("copy by 0", "copy by cpu:0"),
        ("copy by 1", "copy by cpu:1"),
        ("kernel by 0", "kernel by cpu:0"),
        ("kernel by 1", "kernel by cpu:1"),
    ] {
        Machine::with(fault).expect_staged(&format!("{mover}, from cpu:1 to cpu:0, corrupted"));
    }
}

#[test]
fn a_link_that_hangs_crashes_or_fails_is_staged_and_never_touched_again() {
    for (fault, cause) in [
        ("hang", "hung"),
        ("crash", "crashed"),
        ("error", "from cpu:1 to cpu:0, failed"),
        ("enable", "cpu:1 cannot enable access to cpu:0"),
    ] {
        let machine = Machine::with(fault);
        machine.expect_staged(cause);
        machine.expect_staged(cause);
        assert_eq!(machine.children.get(), 1, "{fault}");
    }
}

#[test]
fn a_crash_condemns_only_its_own_link() {
    let mut machine = Machine::with("crash");
    machine.cards = 3;
    assert_eq!(machine.connect(LinkPolicy::Auto).0, [(0, 2), (1, 2)]);
    assert_eq!(machine.children.get(), 2);
}

#[test]
fn a_link_that_cannot_be_probed_is_staged_for_this_run_only() {
    let mut machine = Machine::with("full");
    machine.expect_staged("cpu:0 fails by itself");
    (machine.fault, machine.has_command) = ("none", false);
    machine.expect_staged("`troika` command");
    machine.has_command = true;
    assert_eq!(machine.connect(LinkPolicy::Auto).0, [(0, 1)]);
}

#[test]
fn only_auto_probes_and_only_what_is_advertised_both_ways_within_a_back_end() {
    for (fault, policy, links) in [
        ("none", LinkPolicy::Staged, 0),
        ("none", LinkPolicy::Direct, 1),
        ("one way", LinkPolicy::Auto, 0),
        ("other back end", LinkPolicy::Auto, 0),
        ("other back end", LinkPolicy::Direct, 0),
    ] {
        let machine = Machine::with(fault);
        let (linked, notices) = machine.connect(policy);
        let found = (linked.len(), notices.len(), machine.children.get());
        assert_eq!(found, (links, 0, 0), "{fault}, {policy}");
    }
}

#[test]
fn virtual_memory_is_used_only_as_far_as_it_works() {
    // The first launch is on ordinary memory, the next four on the device's, and the rest on the host's.
    for (fault, verdict, children) in [
        ("none", VirtualMemory::InHostToo, 1),
        ("launch 3 corrupts", VirtualMemory::None, 1),
        ("launch 5 crashes", VirtualMemory::None, 1),
        ("launch 6 crashes", VirtualMemory::OnDevice, 1),
        ("launch 8 corrupts", VirtualMemory::OnDevice, 1),
        ("full", VirtualMemory::None, 2),
    ] {
        let (machine, cards) = (Machine::with(fault), faulty::cards(3, fault));
        let ask = || machine.prober().virtual_memory(cards[0].identity());
        assert_eq!([ask(), ask()], [verdict; 2], "{fault}");
        assert_eq!(machine.children.get(), children, "{fault}");
    }
}
