//! Losses of data: what is paged, what is not, and what brings it back.

use std::fs;

use readiness_tests::{Home, Sandbox};
use serde_json::json;

use super::{add_messages, in_database, listed, make_due, messages_in, newest, with_data};
use crate::pages::services::{Kind, Service, TOKEN};
use crate::prober::{Printed, check, configure, kill_gateway, run};
use crate::probes::damage::hold;

fn write_jobs(home: &Home, names: &[&str]) {
    let job = |name: &&str| {
        let kind = if name.starts_with("once") { "once" } else { "cron" };
        json!({"id": name, "name": name, "enabled": false, "schedule": {"kind": kind}, "repeat": {"times": null}})
    };
    home.write(
        "cron/jobs.json",
        json!({"jobs": names.iter().map(job).collect::<Vec<_>>()}).to_string(),
    );
}

/// Beside the usual data, it has three skills and three jobs.
fn with_more(settings: &str) -> Sandbox {
    let sandbox = with_data(settings);
    let home = sandbox.home();
    ["cook", "sing"].iter().for_each(|it| home.write(&format!("skills/arts/{it}/SKILL.md"), it));
    home.write("memories/USER.md", "Likes pears. ".repeat(20));
    home.write("memories/MEMORY.md", "The word is quince. ".repeat(10).trim_end());
    home.write("notes.json", "[1]");
    home.write("auth.json", r#"{"access_token": "of-the-login"}"#);
    write_jobs(home, &["brief", "tidy", "water"]);
    run(&sandbox, &["backup"], 0);
    sandbox
}

#[test]
fn wiped_skills_memories_and_jobs_are_paged_kept_and_brought_back_with_no_stop() {
    let sandbox = with_more("backup_max_size = '1B'");
    let (home, whole) = (sandbox.home(), newest(&sandbox));
    fs::remove_dir_all(home.join("skills")).unwrap();
    home.write("memories/MEMORY.md", "");
    home.write("cron/jobs.json", r#"{"jobs": []}"#);
    home.write("notes.json", "");
    check(&sandbox, 1)
        .says("skills has lost 3 of 3 (cook, greet, sing)")
        .says("memories/MEMORY.md was cut from 199 bytes to 0")
        .says("cron/jobs.json has lost 3 of 3 (brief, tidy, water)")
        .says("`prober restore --all`");

    // New data hides no loss, and is not taken back with it.
    home.write("memories/MEMORY.md", "A new memory.");
    write_jobs(home, &["later"]);
    home.write("skills/new/SKILL.md", "New.");
    home.write("SOUL.md", "Changed since.");
    add_messages(&sandbox, home, 5, 20);
    (0..3).for_each(|_| _ = run(&sandbox, &["backup"], 1).says("memories have vanished"));
    assert!(whole.exists() && listed(&sandbox)[0]["good"] == false);

    run(&sandbox, &["restore", "--all"], 0).says("no longer");
    let memories = "The word is quince. ".repeat(10).trim_end().to_owned() + "\n§\nA new memory.";
    let texts =
        ["memories/MEMORY.md", "skills/arts/cook/SKILL.md", "skills/new/SKILL.md", "SOUL.md"];
    assert_eq!(texts.map(|it| home.read(it)), [&memories, "cook", "New.", "Changed since."]);
    assert_eq!(home.read("notes.json"), "[1]");
    let jobs = home.json("cron/jobs.json");
    let jobs: Vec<_> = jobs["jobs"].as_array().unwrap().iter().map(|it| &it["id"]).collect();
    assert_eq!(jobs, ["brief", "tidy", "water", "later"]);
    assert_eq!((messages_in(&home.join("state.db")), home.starts()), (15, 1));
    check(&sandbox, 0).is_silent();
    assert!(listed(&sandbox)[0]["good"] == true && !whole.exists());
}

#[test]
fn a_snapshot_of_a_ruined_file_is_not_its_good_copy() {
    let sandbox = with_more("backup_max_size = '1B'");
    let home = sandbox.home();
    let names = ["SOUL.md", "auth.json", "memories/USER.md"];
    let before = names.map(|it| home.read(it));
    home.write("SOUL.md", "");
    fs::remove_file(home.join("auth.json")).unwrap();
    home.write("memories/USER.md", vec![0; before[2].len()]);
    check(&sandbox, 1)
        .says("the content of SOUL.md has vanished")
        .says("auth.json has vanished")
        .says("memories/USER.md was cut from 260 bytes to 0");
    (0..2).for_each(|_| _ = run(&sandbox, &["backup"], 1));
    run(&sandbox, &["restore", "--all"], 0).says("no longer");
    assert_eq!(names.map(|it| home.read(it)), before);
}

#[test]
fn a_file_that_is_named_comes_from_before_it_was_zeroed() {
    let sandbox = with_more("");
    sandbox.home().write("notes.json", [0; 3]);
    run(&sandbox, &["backup"], 0);
    run(&sandbox, &["restore", "notes.json"], 0);
    assert_eq!(sandbox.home().read("notes.json"), "[1]");
}

#[test]
fn an_only_memory_that_gives_way_to_another_is_not_brought_back() {
    let sandbox = with_data("");
    sandbox.home().write("memories/MEMORY.md", "");
    check(&sandbox, 1).says("memories have vanished");
    sandbox.home().write("memories/MEMORY.md", "The word is medlar now.");
    check(&sandbox, 0).says("no longer");
    run(&sandbox, &["restore", "--all"], 0).says("there is nothing to restore");
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_has_the_deleted_database_holds_a_restore_back() {
    let sandbox = with_data("");
    let home = sandbox.home();
    let holder = hold(&sandbox, home, "SELECT count(*) FROM messages");
    for name in ["state.db", "state.db-wal", "state.db-shm"] {
        fs::remove_file(home.join(name)).unwrap();
    }
    run(&sandbox, &["restore", "--all"], 3).says("state.db open. End it, and try again");
    holder.kill();
    run(&sandbox, &["restore", "--all"], 0);
    assert_eq!(messages_in(&home.join("state.db")), 10);
}

#[test]
fn a_loss_that_is_accepted_is_over_and_stays_deleted() {
    let sandbox = with_more("");
    fs::remove_dir_all(sandbox.home().join("skills/arts")).unwrap();
    check(&sandbox, 1).says("has lost 2 of 3");
    run(&sandbox, &["backup", "--accept"], 0);
    check(&sandbox, 0).says("no longer");
    run(&sandbox, &["restore", "--all"], 0).says("there is nothing to restore");
    assert!(!sandbox.home().join("skills/arts").exists());
}

#[test]
fn bringing_back_a_part_of_a_loss_does_not_end_it() {
    let sandbox = with_more("");
    fs::remove_dir_all(sandbox.home().join("skills")).unwrap();
    check(&sandbox, 1);
    run(&sandbox, &["restore", "skills/greet"], 1).says("has lost 2 of 3 (cook, sing)");
    run(&sandbox, &["restore", "skills"], 0).says("no longer");
}

#[test]
fn ordinary_changes_and_the_pruning_of_old_sessions_raise_nothing() {
    let sandbox = with_more("");
    let home = sandbox.home();
    let old = "INSERT INTO sessions (id, ended_at) VALUES ('old', unixepoch() - 89 * 86400);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)
        INSERT INTO messages (session_id, timestamp) SELECT 'old', unixepoch() - 89 * 86400 FROM n";
    hold(&sandbox, home, old).kill();
    write_jobs(home, &["brief", "tidy", "once-1", "once-2", "once-3"]);
    in_database(
        home,
        "cron/deliveries.db",
        "CREATE TABLE t (a); INSERT INTO t VALUES (1), (2), (3), (4), (5)",
    );
    run(&sandbox, &["backup"], 0);

    hold(&sandbox, home, "DELETE FROM messages WHERE session_id = 'old'").kill();
    in_database(home, "cron/deliveries.db", "DELETE FROM t");
    write_jobs(home, &["brief"]);
    // As an editor on Windows saves it.
    home.write(
        "cron/jobs.json",
        format!(
            "\u{feff}{}\r\n",
            home.read("cron/jobs.json").replace(r#""name":"brief"#, r#""name":"renamed"#)
        ),
    );
    home.write("memories/USER.md", "Likes pears.");
    fs::remove_dir_all(home.join("skills/greet")).unwrap();
    fs::rename(home.join("skills/arts"), home.join("skills/.archive")).unwrap();
    make_due(&sandbox);
    (0..2).for_each(|_| check(&sandbox, 0).is_silent());
    assert_eq!(
        (&listed(&sandbox)[0]["good"], &listed(&sandbox)[0]["messages"]),
        (&json!(true), &json!(10))
    );
}

#[test]
fn a_database_that_the_gateway_has_made_anew_is_paged() {
    let sandbox = with_data("");
    let home = sandbox.home();
    kill_gateway(home);
    ["state.db", "state.db-wal", "state.db-shm"]
        .iter()
        .for_each(|it| fs::remove_file(home.join(it)).unwrap());
    home.start_gateway();
    check(&sandbox, 1).says("history has vanished: state.db has 0 of the 10 messages");
    run(&sandbox, &["restore", "--all"], 0);
    assert_eq!(messages_in(&home.join("state.db")), 10);
}

#[test]
fn any_other_database_is_watched_and_comes_back_alone() {
    let sandbox = with_data("");
    let home = sandbox.home();
    let rows = "CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) SELECT i FROM n";
    let names = ["skills/greet/cut.db", "skills/greet/emptied", "skills/greet/gone.sqlite"];
    names.iter().for_each(|name| in_database(home, name, rows));
    run(&sandbox, &["backup"], 0);
    fs::File::options().write(true).open(home.join(names[0])).unwrap().set_len(8192).unwrap();
    in_database(home, names[1], "DELETE FROM t");
    fs::remove_file(home.join(names[2])).unwrap();
    add_messages(&sandbox, home, 990, 20);
    check(&sandbox, 1)
        .says("skills/greet/cut.db is damaged")
        .says("skills/greet/emptied was cut from 5000 rows to 0")
        .says("the database skills/greet/gone.sqlite is gone");
    add_messages(&sandbox, home, 1, 20);

    run(&sandbox, &["restore", "--all"], 0);
    for name in names {
        let database = rusqlite::Connection::open(home.join(name)).unwrap();
        assert_eq!(
            database.query_row("SELECT count(*) FROM t", [], |it| it.get(0)),
            Ok(5000),
            "{name}"
        );
    }
    assert_eq!((messages_in(&home.join("state.db")), home.starts()), (1001, 1));
}

#[test]
fn a_home_that_is_gone_is_paged_with_its_own_token_and_one_command_brings_it_back() {
    let (service, sandbox) = (Service::start(Kind::Telegram), Sandbox::new());
    let home = sandbox.home();
    super::fill(&sandbox, home);
    home.write(".env", format!("TELEGRAM_BOT_TOKEN={TOKEN}\nTELEGRAM_HOME_CHANNEL=-5\n"));
    configure(&sandbox, "", "");
    run(&sandbox, &["init", "--channel", "telegram", "--api-url", &service.server.url("")], 0);
    check(&sandbox, 0);
    let settings = [".env", "config.yaml"].map(|it| home.read(it));
    kill_gateway(home);
    fs::remove_dir_all(home.path()).unwrap();

    sandbox.prober(&[]).run();
    service.wait_for("its home is gone");
    service.wait_for("prober restore --all");
    assert!(!home.path().exists());
    // Installing the gateway again leaves files of its own, which are not the ones to keep.
    home.write(".env", "# Put your keys here.\n");
    home.write("config.yaml", "model: default\n");
    sandbox.prober(&[]).run();
    run(&sandbox, &["restore", "--all"], 0).says("back online");
    assert_eq!([".env", "config.yaml"].map(|it| home.read(it)), settings);
    assert_eq!(
        (messages_in(&home.join("state.db")), home.read("SOUL.md").as_str()),
        (10, "Be kind.")
    );
    check(&sandbox, 0);
}
