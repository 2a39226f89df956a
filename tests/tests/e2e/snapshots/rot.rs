//! Snapshots that go bad on the disk: found without being asked, mended where that can be, and otherwise paged.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use readiness_tests::Sandbox;
use serde_json::json;

use super::{listed, make_due, newest, pieces_of, with_data};
use crate::pages::edit_json;
use crate::prober::{Printed, check, run};

/// The write reaches every snapshot that shares the piece.
fn spoil(snapshot: &Path, name: &str) {
    fs::write(&pieces_of(snapshot, name)[0], "rot").unwrap();
}

fn back_up(sandbox: &Sandbox) -> PathBuf {
    run(sandbox, &["backup"], 0);
    newest(sandbox)
}

/// Makes it due for a test, with the next snapshot.
fn let_a_day_pass(sandbox: &Sandbox, snapshot: &Path) {
    let then = Timestamp::now() - SignedDuration::from_hours(25);
    edit_json(snapshot.join("snapshot.json"), |it| it["made"] = json!(then));
    make_due(sandbox);
}

fn restored(sandbox: &Sandbox, name: &str, snapshot: &Path) -> String {
    fs::remove_file(sandbox.home().join(name)).unwrap();
    run(sandbox, &["restore", name, "--from", snapshot.to_str().unwrap()], 0);
    sandbox.home().read(name)
}

#[test]
fn a_piece_that_all_share_is_mended_in_all_from_the_home() {
    let sandbox = with_data("");
    let first = newest(&sandbox);
    spoil(&back_up(&sandbox), "SOUL.md");
    make_due(&sandbox);
    check(&sandbox, 0).is_silent();
    assert_eq!(restored(&sandbox, "SOUL.md", &first), "Be kind.");
    assert!(listed(&sandbox).iter().all(|it| it["good"] == true));
}

#[test]
fn a_piece_that_no_other_has_is_made_again_from_its_files() {
    let sandbox = with_data("");
    let first = newest(&sandbox);
    sandbox.home().write("SOUL.md.old", "It shares a piece with its neighbour.");
    let second = back_up(&sandbox);
    let piece = |snapshot| fs::read(&pieces_of(snapshot, "SOUL.md")[0]).unwrap();
    assert_ne!(piece(&first), piece(&second));
    spoil(&first, "SOUL.md");
    let_a_day_pass(&sandbox, &first);
    check(&sandbox, 0).is_silent();
    assert_eq!(restored(&sandbox, "SOUL.md", &first), "Be kind.");
}

#[test]
fn what_cannot_be_mended_is_paged_for_as_long_as_it_is_kept() {
    let sandbox = with_data("");
    let first = newest(&sandbox);
    sandbox.home().write("SOUL.md", "Be brief.");
    let second = back_up(&sandbox);
    spoil(&first, "SOUL.md");
    let_a_day_pass(&sandbox, &first);
    check(&sandbox, 1).says("1 of its snapshots went bad").says("its copy of SOUL.md");
    back_up(&sandbox);
    run(&sandbox, &["status"], 1).says("went bad");

    fs::remove_dir_all(first).unwrap();
    fs::write(second.join("snapshot.json"), "rot").unwrap();
    back_up(&sandbox);
    run(&sandbox, &["status"], 1).says("its snapshot.json is not understood");
    fs::remove_dir_all(second).unwrap();
    run(&sandbox, &["backups", "--verify"], 0);
    check(&sandbox, 0).says("no longer");
}
