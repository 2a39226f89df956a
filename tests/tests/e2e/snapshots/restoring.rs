//! `prober restore PATH`, `--database` and `--all`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::sync::OnceLock;

use jiff::Timestamp;
use readiness_tests::Sandbox;
use readiness_tests::http::{Response, Server};
use serde_json::{Value, json};

use super::{add_messages, listed, messages_in, newest, set_aside, with_data};
use crate::pages::services::{Author, Kind, Service};
use crate::prober::{Printed, check, configure, run};
use crate::probes::damage::{Victim, hold};

#[test]
fn a_damaged_database_is_paged_with_the_command_and_is_restored_only_on_request() {
    let sandbox = with_data("");
    let home = sandbox.home();
    Victim::new(&sandbox, home).overwrite_header();
    home.write("SOUL.md", "Changed since.");
    let damaged = fs::read(home.join("state.db")).unwrap();
    check(&sandbox, 1)
        .says("state_db: bad header")
        .says("old, and has 10 messages. Run `prober restore --database`");
    run(&sandbox, &["restore", "--database", "--dry-run"], 0)
        .says("would stop hermes")
        .says("The data reaches up to");
    let plan = run(&sandbox, &["restore", "--database", "--dry-run", "--json"], 0).json();
    assert!(plan.to_string().contains("state.db"), "{plan}");
    run(&sandbox, &["restore"], 0).says("its config is the last good one");
    assert!(fs::read(home.join("state.db")).unwrap() == damaged && home.starts() == 1);

    run(&sandbox, &["restore", "--database"], 0)
        .says("restored state.db")
        .says("The data reaches up to")
        .says("back online");
    assert_eq!((messages_in(&home.join("state.db")), home.starts()), (10, 2));
    assert!(fs::read(set_aside(home)[0].join("state.db")).unwrap() == damaged);
    assert_eq!(home.read("SOUL.md"), "Changed since.");
    check(&sandbox, 0);
    assert!(!home.join(".restore").exists());
}

#[test]
fn a_sidecars_report_from_before_a_restore_is_not_paged() {
    for (file, name, command) in [
        ("state.db", "state_db", &["restore", "--database"][..]),
        ("config.yaml", "config", &["restore", "config.yaml"]),
        ("config.yaml", "config", &["restore"]),
    ] {
        let sandbox = with_data("");
        let (home, sidecar) = (sandbox.home(), sandbox.home().start_sidecar());
        match name {
            "config" => home.write(file, "model: ["),
            _ => Victim::new(&sandbox, home).overwrite_header(),
        }
        let is_damaged = |report: &Value| report["readiness"]["checks"][name]["status"] != "ok";
        let stale = sidecar.wait_for_report("the damage", is_damaged);
        let (file, noticed) = (home.join(file), OnceLock::new());
        let damaged = file.metadata().unwrap().ino();
        // It is one or two seconds behind.
        let behind = Server::start(move |_| {
            let new = file.metadata().ok().filter(|it| it.ino() != damaged);
            let replaced = new.map(|it| *noticed.get_or_init(|| it.ctime()));
            let is_behind = replaced.is_none_or(|at| Timestamp::now().as_second() < at + 2);
            let mut report = stale.clone();
            if !is_behind {
                report["readiness"]["checks"][name] = json!({"status": "ok"});
            }
            Response::new(200).with_json(&report)
        });
        let target = format!("[[target]]\nhome = '~/.hermes'\nurl = '{}'", behind.url(""));
        configure(&sandbox, "", &target);
        run(&sandbox, command, 0);
        check(&sandbox, 0).is_silent();
    }
}

#[test]
fn an_older_one_can_be_chosen_and_what_it_replaces_is_kept_twice() {
    let sandbox = with_data("");
    let (home, first) = (sandbox.home(), listed(&sandbox)[0]["id"].clone());
    add_messages(&sandbox, home, 30, 20);
    run(&sandbox, &["backup"], 0);
    add_messages(&sandbox, home, 1, 20);
    run(&sandbox, &["restore", "--database", "--from", first.as_str().unwrap()], 0)
        .says("will be lost: state.db (31 later messages)\nhermes: restored");
    run(&sandbox, &["backups"], 0).says(set_aside(home)[0].to_str().unwrap());
    sandbox.prober(&["doctor"]).run().says(set_aside(home)[0].to_str().unwrap());
    assert_eq!(messages_in(&home.join("state.db")), 10);
    assert_eq!(messages_in(&set_aside(home)[0].join("state.db")), 41);
    // Going back was no loss of history.
    run(&sandbox, &["backup"], 0);
    let counts: Vec<_> = listed(&sandbox).iter().map(|it| it["messages"].clone()).collect();
    assert_eq!(counts, [10, 41, 40, 10]);
}

#[test]
fn what_a_restore_replaced_is_never_chosen_and_a_loss_after_it_is_still_paged() {
    let sandbox = with_data("");
    let home = sandbox.home();
    fs::remove_dir_all(home.join("memories")).unwrap();
    hold(&sandbox, home, "DELETE FROM messages WHERE id > 6").kill();
    run(&sandbox, &["restore", "--database"], 1).says("memories is gone");
    run(&sandbox, &["restore", "--all"], 0);
    assert_eq!((messages_in(&home.join("state.db")), home.join("memories").exists()), (10, true));
    hold(&sandbox, home, "DELETE FROM messages").kill();
    run(&sandbox, &["backup"], 1).says("history has vanished");
}

#[test]
fn all_passes_over_a_snapshot_that_lacks_another_database() {
    let sandbox = with_data("");
    let home = sandbox.home();
    rusqlite::Connection::open(home.join("kanban.db"))
        .unwrap()
        .execute_batch("CREATE TABLE tasks (a)")
        .unwrap();
    run(&sandbox, &["backup"], 0);
    home.write("kanban.db", "");
    run(&sandbox, &["backup"], 1).says("kanban.db is damaged (it is empty)");
    run(&sandbox, &["restore", "--all"], 0).says("restored kanban.db from");
    run(&sandbox, &["backup"], 0);
}

#[test]
fn it_refuses_while_another_process_has_the_database() {
    let sandbox = with_data("");
    let (home, holder) =
        (sandbox.home(), hold(&sandbox, sandbox.home(), "SELECT 1 FROM messages LIMIT 0"));
    let named = format!("process {} (hold-database) has", holder.process().pid);
    run(&sandbox, &["restore", "--database", "--dry-run"], 3).says(&named);
    run(&sandbox, &["restore", "--database"], 3).says("nothing was restored").says(&named);
    assert_eq!(home.starts(), 1);

    run(&sandbox, &["stop"], 0);
    run(&sandbox, &["restore", "--database"], 3).says("nothing was restored").says(&named);
    check(&sandbox, 0);
    assert!(
        set_aside(home).is_empty() && !home.join(".restore").exists() && home.gateway().is_none()
    );
    holder.kill();
    run(&sandbox, &["restore", "--database"], 0);
    assert_eq!(home.starts(), 2);
}

#[test]
fn all_from_a_snapshot_puts_back_what_differs_and_writes_nothing_through_a_link() {
    let sandbox = with_data("");
    let home = sandbox.home();
    fs::set_permissions(home.join("SOUL.md"), fs::Permissions::from_mode(0o750)).unwrap();
    run(&sandbox, &["backup"], 0);
    home.write("SOUL.md", "Be curt.");
    home.write("memories/NEW.md", "Newer than the snapshot.");
    fs::remove_file(home.join("memories/MEMORY.md")).unwrap();
    fs::remove_dir_all(home.join("skills")).unwrap();
    let outside = sandbox.write("elsewhere/greet/SKILL.md", "Another's.");
    symlink(sandbox.path("elsewhere"), home.join("skills")).unwrap();

    run(&sandbox, &["restore", "--all", "--from", newest(&sandbox).to_str().unwrap()], 1)
        .says("will be lost: SOUL.md\n")
        .says("restored SOUL.md, memories/MEMORY.md from")
        .says("leads out of the home: skills/greet/SKILL.md");
    let texts = ["SOUL.md", "memories/MEMORY.md", "memories/NEW.md"].map(|it| home.read(it));
    assert_eq!(texts, ["Be kind.", "The word is quince.", "Newer than the snapshot."]);
    assert_eq!(home.join("SOUL.md").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(fs::read_to_string(set_aside(home)[0].join("SOUL.md")).unwrap(), "Be curt.");
    assert_eq!(fs::read_to_string(outside).unwrap(), "Another's.");
}

#[test]
fn all_fills_and_starts_a_home_that_does_not_exist_yet() {
    let (old, new) = (with_data(""), Sandbox::new());
    configure(&new, "", "");
    fs::remove_dir_all(new.home().path()).unwrap();
    run(&new, &["restore", "--all"], 3).says("there is no good snapshot").says("--from");
    run(&new, &["restore", "--all", "--from", newest(&old).to_str().unwrap()], 0)
        .says("back online");
    assert_eq!(new.home().read("skills/greet/SKILL.md"), "Say hello.");
    assert_eq!((messages_in(&new.home().join("state.db")), new.home().starts()), (10, 1));
    check(&new, 0).is_silent();
}

#[test]
fn a_gateway_that_cannot_start_afterwards_is_an_outage_and_no_deliberate_stop() {
    let sandbox = with_data("");
    let (home, config) = (sandbox.home(), sandbox.home().read("config.yaml"));
    home.write("config.yaml", "model: [unclosed");
    run(&sandbox, &["restore", "--database", "--dry-run"], 3).says("would not start again");
    run(&sandbox, &["restore", "--database"], 3).says("would not start again");
    assert!(home.gateway().is_some());
    sandbox.prober(&["stop"]).run();
    run(&sandbox, &["restore", "--database"], 2).says("restored state.db").says("invalid config");
    check(&sandbox, 2).says("stopped for a restore");
    home.write("config.yaml", config);
    check(&sandbox, 0).says("back online");
}

#[test]
fn an_allowed_user_approves_it_from_chat() {
    let service = Service::start(Kind::Telegram);
    let sandbox = with_data(&service.obeying());
    Victim::new(&sandbox, sandbox.home()).empty();
    check(&sandbox, 1);
    service.wait_for("From this chat, send: /restore --database");
    service.say_as(Author::Stranger, 0, "/restore --database");
    check(&sandbox, 1);
    assert_eq!(sandbox.home().starts(), 1);
    service.say("/restore —database");
    check(&sandbox, 0);
    service.wait_for("The data reaches up to");
    assert_eq!((messages_in(&sandbox.home().join("state.db")), sandbox.home().starts()), (10, 2));
}

#[test]
fn all_brings_back_what_is_missing_or_ruined_and_replaces_nothing_healthy() {
    let sandbox = with_data("");
    let home = sandbox.home();
    let names =
        ["missing", "emptied", "zeroed", "cut.json", "edited.json", "repo/.git/refs/heads/main"];
    names.iter().chain(&["repo/.git/HEAD"]).for_each(|name| home.write(name, "[1]"));
    run(&sandbox, &["backup"], 0);
    run(&sandbox, &["restore", "--all"], 0).says("there is nothing to restore");
    run(&sandbox, &["restore", names[0], "--from", newest(&sandbox).to_str().unwrap()], 0)
        .says("that snapshot would change no file");
    for (name, text) in names.iter().zip(["", "", "\0\0\0", "[1", "[2]", ""]) {
        home.write(name, text);
    }
    // Git has packed that reference, and may have moved it on since.
    [names[0], names[5]].iter().for_each(|name| fs::remove_file(home.join(name)).unwrap());
    add_messages(&sandbox, home, 1, 20);
    run(&sandbox, &["restore", "--all", "--dry-run"], 0).says("would leave hermes running");
    assert!(!home.join("missing").exists());
    run(&sandbox, &["restore", "--all"], 0);
    assert_eq!(names.map(|it| home.read(it)), ["[1]", "[1]", "[1]", "[1]", "[2]", ""]);
    assert_eq!((messages_in(&home.join("state.db")), home.starts()), (11, 1));
}

#[test]
fn all_goes_back_past_the_snapshots_of_a_ruin_and_of_nothing_else() {
    let sandbox = with_data("");
    let home = sandbox.home();
    let (ruined, kept) = ("[1]", None);
    let files = [
        ("emptied", ["", ""], Some(ruined)),
        ("zeroed", ["\0\0", "\0"], Some(ruined)),
        ("cut.json", ["[2]", "[2"], Some("[2]")),
        ("remarks.json", ["// Mine.\n[2,]"; 2], kept),
        ("lines.json", ["[1]\n[2]\n"; 2], kept),
    ];
    files.iter().for_each(|it| home.write(it.0, "[1]"));
    ["accepted", "made-anew"].iter().for_each(|it| home.write(it, "Old."));
    home.write("tool/config.yaml", "a: 1");
    run(&sandbox, &["backup"], 0);
    home.write("accepted", "");
    run(&sandbox, &["backup", "--accept"], 0);
    fs::remove_file(home.join("made-anew")).unwrap();
    for step in 0..2 {
        files.iter().for_each(|it| home.write(it.0, it.1[step]));
        home.write("tool/config.yaml", format!("a: [{step}"));
        run(&sandbox, &["backup"], 0);
        home.write("made-anew", "");
    }
    run(&sandbox, &["restore", "--all"], 0);
    for (name, texts, expected) in files {
        assert_eq!(home.read(name), expected.unwrap_or(texts[1]), "{name}");
    }
    let others = ["tool/config.yaml", "accepted", "made-anew"];
    assert_eq!(others.map(|it| home.read(it)), ["a: 1", "", ""]);
}

#[test]
fn each_path_comes_from_its_own_newest_good_copy() {
    let sandbox = with_data("");
    let home = sandbox.home();
    for (name, text) in [("notes/a", "First."), ("b", "Second."), ("c", "Third.")] {
        home.write(name, text);
        run(&sandbox, &["backup"], 0);
        fs::remove_file(home.join(name)).unwrap();
    }
    home.write("c", "");
    run(&sandbox, &["backup"], 0);
    home.write("SOUL.md", "Changed since.");
    run(&sandbox, &["restore", "b", "nowhere"], 3).says("no snapshot has nowhere");
    run(&sandbox, &["restore", "../.hermes/../elsewhere"], 3).says("no snapshot has");
    run(&sandbox, &["restore", "notes/", home.join("b").to_str().unwrap(), "./c", "SOUL.md"], 0);
    assert_eq!(
        ["notes/a", "b", "c", "SOUL.md"].map(|it| home.read(it)),
        ["First.", "Second.", "Third.", "Be kind."]
    );
    assert_eq!(home.starts(), 1);
    run(&sandbox, &["restore", "state.db"], 0);
    assert_eq!(home.starts(), 2);
}

#[test]
fn a_login_that_is_present_is_kept_unless_it_is_named() {
    let sandbox = with_data("");
    let home = sandbox.home();
    let login =
        |token: &str| format!(r#"{{"providers": {{"nous": {{"refresh_token": "{token}"}}}}}}"#);
    home.write("auth.json", login("spent"));
    run(&sandbox, &["backup"], 0);
    let snapshot = newest(&sandbox);
    let go_back = ["restore", "--all", "--from", snapshot.to_str().unwrap()];
    home.write("auth.json", login("fresh"));
    run(&sandbox, &go_back, 0).says("an older login no longer works");
    assert_eq!(home.read("auth.json"), login("fresh"));
    run(&sandbox, &["restore", "auth.json"], 0);
    assert_eq!(home.read("auth.json"), login("spent"));
    home.write("auth.json", r#"{"providers": {}}"#);
    run(&sandbox, &go_back, 0);
    assert_eq!(home.read("auth.json"), login("spent"));
}

#[test]
fn a_home_that_is_reached_through_a_link_is_restored_behind_it() {
    let sandbox = with_data("");
    let (home, disk) = (sandbox.home(), sandbox.path("other-disk"));
    fs::rename(home.path(), &disk).unwrap();
    symlink(&disk, home.path()).unwrap();
    run(&sandbox, &["backup"], 0);
    fs::remove_dir_all(disk.join("memories")).unwrap();
    run(&sandbox, &["restore", "--all"], 0);
    assert!(home.path().is_symlink());
    assert_eq!(fs::read_to_string(disk.join("memories/MEMORY.md")).unwrap(), "The word is quince.");
}

#[test]
fn modes_times_empty_folders_and_links_come_back_as_they_were() {
    let sandbox = with_data("");
    let home = sandbox.home();
    home.write("tree/closed/read-only", "Text.");
    home.write("tree/large", vec![7; 2_500_001]);
    fs::create_dir(home.join("tree/empty")).unwrap();
    symlink("closed/read-only", home.join("tree/link")).unwrap();
    symlink("nowhere", home.join("tree/dangling")).unwrap();
    let modes = [
        ("tree/closed/read-only", 0o444),
        ("tree/closed", 0o555),
        ("tree/large", 0o777),
        ("tree/empty", 0o2750),
    ];
    modes.iter().for_each(|(name, mode)| {
        fs::set_permissions(home.join(name), PermissionsExt::from_mode(*mode)).unwrap()
    });
    let describe = || {
        let names = modes.iter().map(|it| it.0).chain(["tree", "tree/link", "tree/dangling"]);
        let each = names.map(|name| {
            let (path, it) = (home.join(name), home.join(name).symlink_metadata().unwrap());
            (name, it.mode(), it.modified().unwrap(), path.read_link().ok(), fs::read(path).ok())
        });
        each.collect::<Vec<_>>()
    };
    let before = describe();
    run(&sandbox, &["backup"], 0);
    fs::rename(home.join("tree"), sandbox.path("gone")).unwrap();
    run(&sandbox, &["restore", "--all"], 0);
    assert!(describe() == before);
    // Or an ordinary user could not remove the sandbox.
    for folder in [home.join("tree/closed"), sandbox.path("gone/closed")] {
        fs::set_permissions(folder, PermissionsExt::from_mode(0o700)).unwrap();
    }
}
