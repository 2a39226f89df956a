//! When a snapshot is made, what it takes up, and what is paged.

use std::fs;
use std::os::unix::fs::MetadataExt;

use jiff::{SignedDuration, Timestamp};
use readiness_tests::{Sandbox, wait_for};
use serde_json::json;

use super::{
    add_messages, edit_status, fill, folder, listed, make_due, newest, pieces_of, with_data,
};
use crate::pages::edit_json;
use crate::prober::{Printed, check, configure, kill_gateway, run, stop_gateway};
use crate::probes::damage::{Victim, hold};

#[test]
fn one_is_made_in_each_hour_with_a_change_on_request_and_before_maintenance_and_is_private() {
    let sandbox = with_data("");
    let after = |minutes: i64, cost: u64| {
        edit_status(&sandbox, |status| {
            // Only the wall clock spans a reboot.
            status["began"]["boot"] = json!("an earlier one");
            status["began"]["wall"] = json!(Timestamp::now() - SignedDuration::from_mins(minutes));
            status["cost"]["secs"] = json!(cost);
        });
        check(&sandbox, 0).is_silent();
        listed(&sandbox).len()
    };
    assert_eq!(after(61, 0), 1, "nothing has changed");
    sandbox.home().write("SOUL.md", "Be brief.");
    assert_eq!([after(59, 0), after(99, 60), after(61, 0)], [1, 1, 2]);
    run(&sandbox, &["backup"], 0).says("verified: 1 conversations, 10 messages, 5 files");
    run(&sandbox, &["maintain", "--", "true"], 0);
    let reasons: Vec<_> = listed(&sandbox).iter().map(|it| it["reason"].clone()).collect();
    assert_eq!(reasons, ["before maintenance", "on request", "scheduled", "scheduled"]);
    run(&sandbox, &["backups", "--verify"], 0).says("4 snapshot(s)").says("verified again");

    let mode = |name: &str| newest(&sandbox).join(name).metadata().unwrap().mode() & 0o777;
    assert_eq!(
        ["..", ".", "snapshot.json", "pieces/00000000.zst"].map(mode),
        [0o700, 0o700, 0o600, 0o600]
    );
}

#[test]
fn unchanged_data_is_stored_once_and_a_damaged_piece_is_stored_anew_for_all() {
    let sandbox = with_data("");
    add_messages(&sandbox, sandbox.home(), 80, 100_000);
    run(&sandbox, &["backup"], 0);
    let stored = || {
        run(&sandbox, &["backups", "--json"], 0).json()["targets"][0]["stored_bytes"]
            .as_u64()
            .unwrap()
    };
    let (first, before) = (newest(&sandbox), stored());
    add_messages(&sandbox, sandbox.home(), 1, 20);
    fs::write(&pieces_of(&first, "state.db")[4], "rot").unwrap();
    run(&sandbox, &["backup"], 0);
    assert!(before > 8_000_000 && stored() - before < 2_200_000, "{before}, then {}", stored());
    let shared = [("state.db", 3), ("SOUL.md", 0), ("state.db", 4)].map(|(name, piece)| {
        [&first, &newest(&sandbox)].map(|it| pieces_of(it, name)[piece].metadata().unwrap().ino())
    });
    assert_eq!(shared.map(|[old, new]| old == new), [true; 3]);
    run(&sandbox, &["backups", "--verify"], 0);
}

#[test]
fn the_listed_size_and_the_cap_count_what_the_disk_gives_up() {
    let sandbox = with_data("");
    (0..500).for_each(|it| sandbox.home().write(&format!("notes/{it}/a"), it.to_string()));
    (0..3).for_each(|_| drop(run(&sandbox, &["backup"], 0)));
    let used = || {
        let du = listed(&sandbox).iter().fold(sandbox.command("du").arg("-scB1"), |du, it| {
            du.arg(it["path"].as_str().unwrap())
        });
        du.run().stdout.lines().last().unwrap().split('\t').next().unwrap().parse::<u64>().unwrap()
    };
    assert_eq!(
        run(&sandbox, &["backups", "--json"], 0).json()["targets"][0]["stored_bytes"],
        used()
    );
    let cap = used() - 1;
    configure(&sandbox, "", &format!("[[target]]\nbackup_max_size = '{cap}B'"));
    run(&sandbox, &["backup"], 0);
    assert!(used() <= cap && listed(&sandbox).len() > 1);
}

#[test]
fn diff_shows_what_was_added_changed_and_removed() {
    let sandbox = with_data("");
    let (home, id) = (sandbox.home(), || listed(&sandbox)[0]["id"].as_str().unwrap().to_owned());
    home.write("draft", "Old.");
    run(&sandbox, &["backup"], 0);
    let first = id();
    home.write("notes/new", "New.");
    home.write("memories/MEMORY.md", "The word is medlar.");
    home.write("skills/greet/SKILL.md", "Say hello.");
    fs::remove_file(home.join("draft")).unwrap();
    add_messages(&sandbox, home, 1, 20);
    let diff = |ids: &[&str]| {
        let found = run(&sandbox, &[&["backups", "diff", "--json"], ids].concat(), 0).json();
        json!(["added", "changed", "removed"].map(|it| &found[it]["paths"]))
    };
    let expected = json!([["notes/", "notes/new"], ["memories/MEMORY.md", "state.db"], ["draft"]]);
    assert_eq!(diff(&[]), expected);
    run(&sandbox, &["backup"], 0);
    assert_eq!([diff(&[&first]), diff(&[&first, &id()])], [expected.clone(), expected]);
    run(&sandbox, &["backups", "diff"], 0).says("to now: 0 added, 0 changed, 0 removed");
    run(&sandbox, &["backups", "diff", "20200101-000000"], 3).says("there is no snapshot");
}

#[test]
fn a_database_at_rest_is_left_with_no_side_files() {
    let sandbox = with_data("");
    let (home, gateway) = (sandbox.home(), sandbox.home().gateway().unwrap());
    stop_gateway(home);
    wait_for("the gateway to exit", || !gateway.is_alive());
    rusqlite::Connection::open(home.join("state.db"))
        .unwrap()
        .execute_batch("DELETE FROM state_meta")
        .unwrap();
    let files =
        || ["state.db", "state.db-wal", "state.db-shm"].map(|it| fs::read(home.join(it)).ok());
    let before = files();
    assert_eq!(before[1..], [None, None]);
    run(&sandbox, &["backup"], 0).says("10 messages");
    assert!(files() == before);
}

#[test]
fn history_that_has_vanished_is_paged_and_pushes_out_nothing_until_it_is_accepted() {
    let sandbox = with_data("backup_max_size = '1B'");
    let good = newest(&sandbox);
    hold(&sandbox, sandbox.home(), "DELETE FROM messages WHERE id > 1").kill();
    add_messages(&sandbox, sandbox.home(), 30, 20);
    make_due(&sandbox);
    check(&sandbox, 1)
        .says("history has vanished: state.db has 1 of the 10 messages")
        .says("The newest good snapshot is")
        .says("`prober restore --database`");
    (0..3).for_each(|_| drop(run(&sandbox, &["backup"], 1)));
    assert!(good.exists());
    run(&sandbox, &["restore", "--database", "--dry-run"], 0)
        .says(good.file_name().unwrap().to_str().unwrap());

    run(&sandbox, &["backup", "--accept"], 0).says("31 messages");
    check(&sandbox, 0).says("no longer");
    assert_eq!(listed(&sandbox).len(), 1);
}

#[test]
fn damage_that_only_a_full_check_finds_is_paged_and_is_no_good_snapshot() {
    let sandbox = with_data("keep_daily = 1\nkeep_weekly = 0");
    let good = newest(&sandbox);
    edit_json(good.join("snapshot.json"), |it| it["made"] = json!("2020-01-01T00:00:00Z"));
    let victim = Victim::new(&sandbox, sandbox.home());
    victim.overwrite_leaf();
    run(&sandbox, &["backup"], 1).says("state.db is damaged");
    check(&sandbox, 1).says("`prober restore --database`");
    assert!(good.exists());
    victim.restore();
    run(&sandbox, &["backup"], 0);
    assert!(!good.exists());
}

#[test]
fn a_newest_good_snapshot_that_has_grown_too_old_is_paged() {
    let sandbox = with_data("[target.thresholds]\ndegraded_after_seconds = 0");
    let long_ago = Timestamp::now() - SignedDuration::from_hours(49);
    edit_status(&sandbox, |status| status["fresh_at"] = json!(long_ago));
    check(&sandbox, 1).says("needs attention: it has had no good snapshot for 2 d");
    run(&sandbox, &["backup"], 0);
    check(&sandbox, 0).says("no longer");
}

#[test]
fn a_folder_whose_volume_is_missing_is_paged_and_each_snapshot_is_handed_over() {
    let sandbox = Sandbox::new();
    let command =
        r#"['sh', '-c', 'cp "$1" handed && test ! -e refuse', 'sh', '{snapshot}/snapshot.json']"#;
    configure(
        &sandbox,
        "",
        &format!("[[target]]\nbackup_dir = '~/volume/agent'\nafter_backup_command = {command}"),
    );
    fill(&sandbox, sandbox.home());
    check(&sandbox, 1).says("no snapshot was made: the folder above");
    sandbox.write("volume/mounted", "");
    run(&sandbox, &["backup"], 0);
    assert_eq!(newest(&sandbox).parent().unwrap(), sandbox.path("volume/agent"));
    assert_eq!(
        fs::read(sandbox.path("handed")).unwrap(),
        fs::read(newest(&sandbox).join("snapshot.json")).unwrap()
    );
    check(&sandbox, 0).says("no longer");

    fs::rename(sandbox.path("volume/agent"), sandbox.path("unmounted")).unwrap();
    run(&sandbox, &["backup"], 3).says("has gone, with its snapshots");
    fs::rename(sandbox.path("unmounted"), sandbox.path("volume/agent")).unwrap();
    run(&sandbox, &["backup"], 0);

    let refusal = sandbox.write("refuse", "");
    sandbox.home().write("SOUL.md", "Be brief.");
    make_due(&sandbox);
    check(&sandbox, 1).says("its `after_backup_command` failed: exit 1");
    // It is tried again although nothing has changed.
    [refusal, sandbox.path("handed")].iter().for_each(|it| fs::remove_file(it).unwrap());
    make_due(&sandbox);
    check(&sandbox, 0).says("no longer");
    assert!(sandbox.path("handed").exists());
}

#[test]
fn a_slow_one_holds_up_no_recovery_and_the_daemon_makes_them_too() {
    let sandbox = with_data("");
    let turn = fs::File::open(folder(&sandbox).join(".lock")).unwrap();
    turn.lock().unwrap();
    sandbox.home().write("SOUL.md", "Be brief.");
    make_due(&sandbox);
    let daemon = sandbox.prober(&["daemon"]).start();
    let status = crate::prober::state_files(&sandbox)[0].with_file_name("snapshots.json");
    wait_for("it to begin", || !fs::read_to_string(&status).unwrap().contains("\"began\": null"));
    kill_gateway(sandbox.home());
    wait_for("the recovery", || sandbox.home().starts() == 2);
    assert_eq!(listed(&sandbox).len(), 1);
    turn.unlock().unwrap();
    wait_for("the snapshot", || listed(&sandbox).len() == 2);
    daemon.kill();
}

#[test]
fn a_setting_leaves_only_those_on_request() {
    let sandbox = with_data("backup_every = 0");
    run(&sandbox, &["maintain", "--force", "--", "true"], 0);
    assert!(listed(&sandbox).is_empty());
    run(&sandbox, &["backup"], 0).says("verified");
}
