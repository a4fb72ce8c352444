//! What the command takes, prints and refuses.

use std::fs;

use troika_tests::{run, troika};

use crate::{FIRST_RELEASE, assert_has, make_page};

#[test]
fn without_html_it_prints_the_summary() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let summary = || run(troika(&["report"]).arg(file.path()));
    summary().expect_exit(2).expect_message(&["--report"]);

    fs::write(&file, FIRST_RELEASE).unwrap();
    let output = summary().expect_exit(0);
    assert_has(
        &output.stdout,
        &["106 of 109 launches split", "jacobi", "look_up"],
    );
    assert_eq!(output.stderr, "");

    fs::write(&file, r#"{"version": 2, "kernels": 0}"#).unwrap();
    summary().expect_exit(2).expect_message(&["newer Troika"]);
}

#[test]
fn a_file_that_is_no_report_is_refused_and_leaves_the_old_page() {
    let folder = tempfile::tempdir().unwrap();
    let [input, page] = ["in.json", "page.html"].map(|name| folder.path().join(name));
    fs::write(&page, "old").unwrap();
    let refused = |input, words| {
        let output = make_page(input, &page).expect_exit(2);
        output.expect_message(&[words]);
        assert_eq!(fs::read_to_string(&page).unwrap(), "old");
    };
    refused(&input, "No such file");
    refused(folder.path(), "Is a directory");
    for (contents, words) in [
        ("", "empty or cut short"),
        (&FIRST_RELEASE[..200], "empty or cut short"),
        ("<!doctype html>", "not JSON"),
        (&"[".repeat(100_000), "not JSON"),
        (r#"{"traceEvents": []}"#, "`version`"),
        (r#"{"version": 1, "devices": []}"#, "`kernels`"),
        (
            r#"{"version": 1, "kernels": [{"launches": "x"}]}"#,
            "invalid type",
        ),
        (r#"{"version": 2, "kernels": 0}"#, "newer Troika"),
    ] {
        fs::write(&input, contents).unwrap();
        refused(&input, words);
    }
}

#[test]
fn the_page_never_replaces_the_report() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("r.json"), FIRST_RELEASE).unwrap();
    fs::hard_link(path("r.json"), path("hard.html")).unwrap();
    std::os::unix::fs::symlink("r.json", path("soft.html")).unwrap();
    for (name, words) in [
        ("r.json", "the report itself"),
        ("./r.json", "the report itself"),
        ("hard.html", "the report itself"),
        ("soft.html", "the report itself"),
        ("missing/page.html", "cannot write the page"),
    ] {
        let output = make_page(&path("r.json"), &path(name)).expect_exit(2);
        output.expect_message(&[name, words]);
        assert_eq!(fs::read_to_string(path("r.json")).unwrap(), FIRST_RELEASE);
    }
}
