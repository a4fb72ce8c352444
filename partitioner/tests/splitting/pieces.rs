//! Which blocks of a part run first, so that halos travel while the rest run.

use std::ops::Range;

use troika_partitioner::Plan;

use crate::harness::{AFFINE, IN, Launch, OUT, SHARING, rows};
use crate::invariants::keeps_its_promises;

/// An image 1000 wide, in 96 rows of blocks that are 4 high, on three devices.
fn image(depth: i32) -> Launch {
    Launch {
        weights: vec![1; 3],
        ..Launch::new([16, 96, 1], [64, 4, 1], [1000, 384, depth])
    }
}

fn slabs(plan: &Plan) -> Vec<Vec<Range<u32>>> {
    keeps_its_promises(plan).unwrap();
    let parts = plan.pieces.iter().map(|pieces| pieces.iter());
    parts
        .map(|pieces| {
            pieces
                .map(|it| it.first_block[1]..it.first_block[1] + it.blocks[1])
                .collect()
        })
        .collect()
}

#[test]
fn a_stencil_runs_the_blocks_beside_its_neighbours_first() {
    let plans = ["stencil", "stencil_clamped", "copying_its_border"]
        .map(|kernel| image(0).full_plans(&AFFINE, kernel));
    let with_residual = image(0).full_plans(&SHARING, "stencil_with_residual");
    for plan in plans.iter().flatten().chain(&with_residual) {
        let expected = [
            vec![31..32, 0..31],
            vec![32..33, 63..64, 33..63],
            vec![64..65, 65..96],
        ];
        assert_eq!(slabs(plan), expected);
        let interior = &plan.pieces[1][2].footprint;
        let own = rows(IN, 1000, 128..256);
        assert!(interior.may_read.iter().all(|it| own.contains(it)));
        let beyond_the_halos = rows(OUT, 1000, 129..255);
        assert!(
            interior
                .may_write
                .iter()
                .all(|it| beyond_the_halos.contains(it))
        );
    }
}

#[test]
fn a_wider_halo_makes_thicker_boundaries_until_too_little_is_left() {
    for plan in image(3).full_plans(&AFFINE, "stencil_of_any_radius") {
        assert_eq!(slabs(&plan)[1], [32..34, 62..64, 34..62]);
    }
    for plan in image(12).full_plans(&AFFINE, "stencil_of_any_radius") {
        assert_eq!(slabs(&plan)[1], []);
    }
}

#[test]
fn a_periodic_stencil_has_boundaries_at_the_ends_of_the_grid_too() {
    for plan in image(0).full_plans(&AFFINE, "stencil_periodic") {
        assert_eq!(slabs(&plan)[0], [0..1, 31..32, 1..31]);
    }
}

#[test]
fn without_a_halo_a_part_is_one_launch() {
    for kernel in ["gemm", "transpose"] {
        for plan in image(100).full_plans(&AFFINE, kernel) {
            assert_eq!(slabs(&plan), vec![vec![]; 3], "{kernel}");
        }
    }
}
