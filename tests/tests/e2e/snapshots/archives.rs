//! Snapshots that are damaged or are not ours, and the backups and snapshots of earlier releases.

use std::fs;
use std::path::{Path, PathBuf};

use readiness_tests::Sandbox;
use serde_json::{Value, json};

use super::{fill, folder, index, listed, messages_in, newest, pieces_of, set_aside, with_data};
use crate::pages::edit_json;
use crate::prober::{Printed, check, run, watched};
use crate::probes::damage::Victim;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

/// Where the snapshots of version 1 were kept, in the home.
pub(crate) const FORMER: &str = "backups/snapshots";

type Harm = fn(&Path);

fn copy(sandbox: &Sandbox, from: &Path, to: &Path) {
    sandbox.command("cp").arg("-R").arg(from).arg(to).run().expect_code(0);
}

fn edit(snapshot: &Path, change: impl FnOnce(&mut Value)) {
    edit_json(snapshot.join("snapshot.json"), change);
}

fn edit_index(snapshot: &Path, change: impl FnOnce(&mut Value)) {
    let mut groups = index(snapshot);
    change(groups.iter_mut().find(|it| it["entries"][0]["path"] == "state.db").unwrap());
    let text: String = groups.iter().map(|it| format!("{it}\n")).collect();
    fs::write(snapshot.join("index.jsonl.zst"), zstd::encode_all(text.as_bytes(), 0).unwrap())
        .unwrap();
}

fn piece(snapshot: &Path) -> PathBuf {
    pieces_of(snapshot, "state.db").remove(1)
}

/// `fixtures/snapshot-v1` is in version 1 of the format. Never regenerate it.
pub(crate) fn copy_version_1(sandbox: &Sandbox, id: &str) -> PathBuf {
    let (home, to) = (sandbox.home(), sandbox.home().join(FORMER).join(id));
    fs::create_dir_all(home.join(FORMER)).unwrap();
    copy(sandbox, &Path::new(FIXTURES).join("snapshot-v1"), &to);
    to
}

fn cut_short(file: &Path) {
    let whole = fs::read(file).unwrap();
    fs::write(file, &whole[..whole.len() / 2]).unwrap();
}

#[test]
fn a_bad_one_gets_a_clear_error_and_changes_nothing() {
    let sandbox = with_data("");
    let (home, good, bad) = (sandbox.home(), newest(&sandbox), sandbox.path("bad"));
    home.write("SOUL.md", "Changed since.");
    super::add_messages(&sandbox, home, 1, 20);
    let harms: [(Harm, &str); 14] = [
        (
            |it| cut_short(&piece(it)),
            "is damaged: its copy of state.db has a piece that cannot be unpacked",
        ),
        (
            |it| fs::remove_file(piece(it)).unwrap(),
            "is damaged: its copy of state.db has a piece that",
        ),
        (|it| drop(fs::copy(&pieces_of(it, "SOUL.md")[0], piece(it))), "fails its checksum"),
        (|it| edit_index(it, |it| it["pieces"] = json!([])), "is incomplete"),
        (|it| edit_index(it, |it| it["entries"][0]["bytes"] = json!(u64::MAX)), "is incomplete"),
        (|it| cut_short(&it.join("index.jsonl.zst")), "its index.jsonl.zst cannot be read"),
        (|it| cut_short(&it.join("snapshot.json")), "is damaged, or no snapshot"),
        (|it| fs::remove_file(it.join("snapshot.json")).unwrap(), "is no snapshot"),
        (|it| edit(it, |it| it["format"] = json!("other")), "another program's"),
        (
            |it| edit(it, |it| *it = json!({"format": it["format"], "version": 3})),
            "from a newer prober",
        ),
        (|it| edit(it, |it| it["kind"] = json!("other")), "another kind of agent"),
        (|it| edit(it, |it| it["home"] = json!("/srv/other")), "another home, /srv/other"),
        (
            |it| edit_index(it, |it| it["entries"][0]["path"] = json!("../escaped")),
            "no path below a home",
        ),
        (
            |it| edit_index(it, |it| it["entries"][0]["path"] = json!("/escaped")),
            "no path below a home",
        ),
    ];
    for (harm, complaint) in harms {
        copy(&sandbox, &good, &bad);
        harm(&bad);
        run(&sandbox, &["restore", "--all", "--from", "./bad", "--dry-run"], 3).says(complaint);
        run(&sandbox, &["restore", "--all", "--from", "./bad"], 3).says(complaint);
        assert_eq!((home.read("SOUL.md").as_str(), home.starts()), ("Changed since.", 1));
        assert!(
            set_aside(home).is_empty()
                && !home.join(".restore").exists()
                && !sandbox.path("escaped").exists()
        );
        fs::remove_dir_all(&bad).unwrap();
    }
    sandbox.write("backup.zip", "PK");
    run(&sandbox, &["restore", "--all", "--from", "backup.zip"], 3).says("is no snapshot");
    run(&sandbox, &["restore", "--all", "--from", "20200101-000000"], 3)
        .says("there is no snapshot");
}

#[test]
fn one_that_proves_damaged_is_passed_over() {
    let sandbox = with_data("");
    super::add_messages(&sandbox, sandbox.home(), 1, 20);
    run(&sandbox, &["backup"], 0);
    cut_short(&piece(&newest(&sandbox)));
    run(&sandbox, &["restore", "--database"], 0);
    assert_eq!(messages_in(&sandbox.home().join("state.db")), 10);
}

#[test]
fn a_bad_piece_that_all_of_them_share_costs_only_its_own_files() {
    let sandbox = with_data("");
    let home = sandbox.home();
    home.write("note", "Buy pears.");
    (0..3).for_each(|_| drop(run(&sandbox, &["backup"], 0)));
    cut_short(&pieces_of(&newest(&sandbox), "note")[0]);
    run(&sandbox, &["backups", "--verify"], 1);
    fs::remove_file(home.join("note")).unwrap();
    Victim::new(&sandbox, home).overwrite_header();
    check(&sandbox, 1).says("The newest good snapshot is");
    (0..3).for_each(|_| drop(run(&sandbox, &["backup"], 1)));
    assert_eq!(listed(&sandbox).iter().filter(|it| it["messages"] == 10).count(), 4);
    run(&sandbox, &["restore", "--all"], 1).says("Not restored").says("its copy of note");
    assert_eq!(messages_in(&home.join("state.db")), 10);
}

#[test]
fn one_of_another_home_or_of_a_wrong_clock_is_neither_chosen_nor_compared_with() {
    let sandbox = with_data("");
    let own = newest(&sandbox);
    for (id, field, value) in [
        ("20990101-000000", "made", "2099-01-01T00:00:00Z"),
        ("20990101-000001", "home", "/srv/other"),
    ] {
        copy(&sandbox, &own, &own.with_file_name(id));
        edit(&own.with_file_name(id), |it| {
            (it[field], it["history"]["messages"]) = (json!(value), json!(1000))
        });
    }
    // Not even a fault of the true one makes another the better choice.
    edit(&own, |it| it["flaws"] = json!([{"path": "other.db", "kind": "damaged", "text": ""}]));
    fs::remove_file(sandbox.home().join("SOUL.md")).unwrap();
    for scope in ["--database", "--all"] {
        run(&sandbox, &["restore", scope, "--dry-run"], 0)
            .says(own.file_name().unwrap().to_str().unwrap());
    }
    sandbox.home().write("SOUL.md", "Be kind.");
    run(&sandbox, &["backup"], 0);
}

/// `fixtures/backups-v1` was made by the released prober, commit `29194d4`. Never regenerate it.
#[test]
fn the_settings_backups_of_version_1_still_list_and_restore() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    copy(&sandbox, &Path::new(FIXTURES).join("backups-v1"), &home.join("guardian-backups"));
    let listing = run(&sandbox, &["backups", "--json"], 0).json();
    let id = listing["targets"][0]["settings_backups"][0]["id"].as_str().unwrap();
    run(&sandbox, &["backups"], 0).says(id);
    run(&sandbox, &["restore", "--database", "--from", id], 3).says("has only the settings");
    run(&sandbox, &["restore", "--from", id], 0);
    assert_eq!(home.read("config.yaml"), "model: edited-later\n");
    run(&sandbox, &["restore"], 0);
    assert_eq!(home.read("config.yaml"), "model: last-good\n");

    // It moves out of the home, and an edit that the gateway has not loaded does not take its place.
    home.start_gateway();
    home.write("config.yaml", "model: not-loaded\n");
    check(&sandbox, 0);
    fs::remove_dir_all(home.join("guardian-backups")).unwrap();
    run(&sandbox, &["restore"], 0);
    assert_eq!(home.read("config.yaml"), "model: last-good\n");
}

#[test]
fn a_snapshot_of_version_1_verifies_and_restores() {
    let sandbox = watched("", "[[target]]\nbackup_every = 0");
    let home = sandbox.home();
    copy_version_1(&sandbox, "20261229-060000");
    run(&sandbox, &["backups", "--verify"], 0);
    assert_eq!(listed(&sandbox)[0]["messages"], 2);
    run(&sandbox, &["backups", "diff", "20261229-060000"], 0).says("0 added, 2 changed, 1 removed");
    run(&sandbox, &["restore", "--all", "--from", "20261229-060000"], 0);
    assert_eq!(
        (messages_in(&home.join("state.db")), home.read("SOUL.md").as_str()),
        (2, "Be kind.\n")
    );
}

#[test]
fn snapshots_of_version_1_move_out_of_the_home_and_are_compared_with() {
    let (sandbox, id) = (Sandbox::new(), "20261229-060000");
    let home = sandbox.home();
    crate::prober::configure(&sandbox, "", "");
    fill(&sandbox, home);
    edit(&copy_version_1(&sandbox, id), |it| {
        (it["home"], it["history"]["messages"]) = (json!(home.path()), json!(50))
    });
    check(&sandbox, 1).says("history has vanished: state.db has 0 of the 50 messages");
    assert!(!home.join(FORMER).exists() && folder(&sandbox).join(id).exists());
    run(&sandbox, &["restore", "--all"], 0)
        .says(&format!("restored state.db from the snapshot {id}"));
    assert_eq!(
        (messages_in(&home.join("state.db")), home.read("SOUL.md").as_str()),
        (2, "Be kind.")
    );
}
