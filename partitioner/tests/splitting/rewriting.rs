//! The module that a part runs. `soundness` checks that it computes the same.

use std::process::Command;

use troika_ptx::rewrite::{RewriteError, for_part};

use crate::harness::AFFINE;

#[test]
fn ptxas_accepts_every_rewritten_kernel() {
    let folder = tempfile::tempdir().unwrap();
    for compiled in AFFINE.iter() {
        for kernel in compiled.module.kernel_names() {
            let text = for_part(&compiled.module, kernel).unwrap().to_string();
            std::fs::write(folder.path().join("part.ptx"), text).unwrap();
            let mut ptxas = Command::new(compiled.nvcc.with_file_name("ptxas"));
            let output = ptxas
                .current_dir(&folder)
                .args(["-O0", "-arch=sm_90", "part.ptx"])
                .output()
                .unwrap();
            assert!(
                output.status.success(),
                "`{kernel}`: {}",
                String::from_utf8_lossy(&output.stderr)
            );
        }
    }
}

#[test]
fn a_part_has_only_what_its_kernel_needs() {
    for compiled in AFFINE.iter() {
        let (plain, sines) = (
            for_part(&compiled.module, "add").unwrap(),
            for_part(&compiled.module, "sines").unwrap(),
        );

        assert_eq!((plain.functions.len(), plain.variables.len()), (1, 0));
        assert_eq!(plain.functions[0].params.len(), 7 + 6);
        assert_eq!(sines.kernel_names().collect::<Vec<_>>(), ["sines"]);
        assert!(sines.functions.len() > 1 && !sines.variables.is_empty());
    }
}

#[test]
fn a_callee_that_reads_the_block_index_is_refused() {
    let module = troika_ptx::parse(
        ".version 8.0\n.target sm_75\n.address_size 64
        .func helper() { .reg .b32 %r; mov.u32 %r, %ctaid.x; ret; }
        .entry kernel() { call helper, (); ret; }",
    )
    .unwrap();

    assert_eq!(
        for_part(&module, "kernel").unwrap_err(),
        RewriteError::CalleeReadsGrid("helper".into())
    );
    assert_eq!(
        for_part(&module, "other").unwrap_err(),
        RewriteError::NoSuchKernel("other".into())
    );
}

#[test]
fn a_part_does_not_prefetch() {
    let module = troika_ptx::parse(
        ".version 8.0\n.target sm_75\n.address_size 64
        .entry kernel() { .reg .b64 %rd; prefetch.global.L2 [%rd]; ret; }",
    )
    .unwrap();

    let part = for_part(&module, "kernel").unwrap();

    assert_eq!(part.functions[0].body().unwrap().instructions().count(), 1);
}
