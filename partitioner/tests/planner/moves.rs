//! Copies, fills and variables, when each device holds half of `A`.

use troika_partitioner::{
    Extent, Filling, Footprint, Job, MergedPlanner, ModuleCopy, Move, Part, Region, Rows,
    VariableUse,
};
use troika_topology::LinkPolicy;

use crate::listing::{A, B, C, HOST, SCRATCH, STREAM, listing, planner};

fn halves() -> [Part; 2] {
    [A, A + 100].map(|start| {
        let written = vec![Region::contiguous(start..start + 100)];
        Part {
            first_block: [0; 3],
            blocks: [1; 3],
            footprint: Footprint {
                may_read: Vec::new(),
                may_write: written.clone(),
                must_write: written,
            },
        }
    })
}

fn spread() -> MergedPlanner {
    let mut planner = planner(LinkPolicy::Direct);
    planner.split(STREAM, &halves());
    planner
}

fn rows(start: u64, pitch: u64) -> Rows {
    Rows { start, pitch }
}

fn perform(planner: &mut MergedPlanner, whole: Move) -> Vec<String> {
    let placed = planner.place(whole).unwrap();
    listing(&planner.perform(STREAM, &placed))
}

fn filling(start: u64, bytes: u64, element_bytes: u8) -> Move {
    Move::Fill(Filling {
        to: rows(start, bytes),
        extent: Extent::linear(bytes),
        value: 7,
        element_bytes,
    })
}

#[test]
fn each_device_sends_its_own_rows_to_the_host() {
    let extent = Extent {
        width: 10,
        height: 10,
    };
    assert_eq!(
        perform(
            &mut spread(),
            Move::Download(rows(A + 5, 20), rows(HOST, 10), extent)
        ),
        [
            "stream#2 marker",
            "stream#3 A+5@0 -> host+0, 5 x 10",
            "out1#1 A+105@1 -> host+50, 5 x 10 after compute1#1 after stream#2",
            "stream#4 marker after out1#1",
        ]
    );
}

#[test]
fn an_upload_goes_to_those_who_used_the_bytes_last() {
    let upload = Move::Upload(rows(HOST, 40), rows(A + 90, 40), Extent::linear(40));
    assert_eq!(
        perform(&mut spread(), upload),
        [
            "stream#2 marker",
            "stream#3 host+0 -> A+90@0, 10",
            "in1#1 host+10 -> A+100@1, 30 after compute1#1 after stream#2",
            "stream#4 marker after in1#1",
        ]
    );

    let mut gathered = spread();
    gathered.gather();
    assert_eq!(gathered.place(upload), None);
}

#[test]
fn a_copy_between_buffers_stays_on_each_device() {
    let planner = &mut spread();
    assert_eq!(
        perform(
            planner,
            Move::Local(rows(A, 200), rows(B, 200), Extent::linear(200))
        ),
        [
            "stream#2 A+0@0 -> B+0@0, 100",
            "compute1#2 A+100@1 -> B+100@1, 100"
        ]
    );
    let gathered = planner.gather();
    assert_eq!(
        gathered
            .transfers()
            .map(|it| it.extent.bytes())
            .sum::<u64>(),
        200
    );
}

#[test]
fn a_fill_keeps_every_replica_current() {
    let planner = &mut spread();
    planner.gather();
    assert_eq!(
        perform(planner, filling(A + 60, 80, 4)),
        [
            "stream#2 fill A+60@0, 80 with 0x7 after in0#1",
            "compute1#2 fill A+100@1, 40 with 0x7 after in0#1",
        ]
    );
}

#[test]
fn a_fill_whose_element_straddles_two_devices_is_left_to_home() {
    let mut parts = halves();
    parts[1].footprint.may_write = vec![Region::contiguous(A + 102..A + 200)];
    let mut planner = planner(LinkPolicy::Direct);
    planner.split(STREAM, &parts);

    assert_eq!(planner.place(filling(A, 200, 4)), None);
    assert!(planner.place(filling(A, 200, 2)).is_some());
}

#[test]
fn a_stale_replica_is_poisoned_after_its_last_reader() {
    let mut planner = spread();
    planner.gather();
    planner.poison_stale_replicas();

    assert_eq!(
        listing(&planner.split(STREAM, &halves())),
        [
            "stream#2 part",
            "compute1#2 part after in0#1",
            "in0#2 fill A+100@0, 100 with 0xdb",
        ]
    );
}

#[test]
fn a_constant_is_loaded_again_only_after_it_is_written() {
    let variables = [VariableUse {
        original: C..C + 16,
        shadow: B,
        copy: Some(ModuleCopy {
            id: 0,
            address_on_home: SCRATCH,
        }),
    }];
    let parts = halves();
    let job = Job {
        variables: &variables,
        ..Job::of(&parts)
    };
    let mut planner = planner(LinkPolicy::Direct);
    let first = listing(&planner.launch(STREAM, &job, 0));
    let second = listing(&planner.launch(STREAM, &job, 0));
    let write = Footprint {
        may_write: vec![Region::contiguous(C + 4..C + 8)],
        ..Footprint::default()
    };
    let (ticket, _) = planner.begin_on_home(STREAM, &write);
    planner.finish_on_home(ticket);
    let third = listing(&planner.launch(STREAM, &job, 0));

    assert_eq!(
        first,
        [
            "in0#1 C+0@0 -> B+0@0, 16",
            "compute0#1 load 0 after in0#1",
            "in1#1 B+0@0 -> B+0@1, 16 after in0#1",
            "compute1#1 load 0 after in1#1",
            "stream#1 part after compute0#1",
            "compute1#2 part",
        ]
    );
    assert_eq!(second, ["stream#2 part", "compute1#3 part"]);
    assert_eq!(
        third[0],
        "in0#2 C+0@0 -> B+0@0, 16 after compute0#1 after in1#1 after stream#4"
    );
    assert_eq!(third.len(), first.len());
}
