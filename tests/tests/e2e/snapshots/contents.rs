//! What a snapshot holds, and how each file is judged.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering};

use readiness_tests::{binary, wait_for};

use super::{in_database, listed, messages_in, names, with_data};
use crate::prober::{Printed, check, configure, run};
use crate::probes::damage::hold;

#[test]
fn it_holds_all_but_what_is_known_to_be_derived_and_says_why() {
    let sandbox = with_data("");
    let home = sandbox.home();
    let long = format!("skills/{}", "n".repeat(253));
    let kept = [
        "mcp-tokens/linear.json",
        "whatsapp/session/creds.json",
        "platforms/matrix/store/keys",
        "webhook_subscriptions.json",
        "vault/vault.key",
        "profiles/idle/SOUL.md",
        "of-the-next-release/data",
        "memories/before-restore-checklist.md",
        "report",
        "report-journal",
        "skills/venv/SKILL.md",
        "skills/greet/.git/objects/ab/cdef",
        "skills/greet/logs/kept",
        "skills/greet/node_modules/written-by-hand.js",
        "skills/greet/uv.lock",
        "skills/data",
        "skills/data.zst/inner",
        "skills/mixed/main.py",
        "cache/images/sent.png",
        "backups/my-own.txt",
        &long,
    ];
    let derived = [
        ("hermes-agent/run.py", "hermes-agent", "the gateway's own code"),
        ("logs/agent.log", "logs", "a log"),
        ("profiles/idle/logs/agent.log", "profiles/idle/logs", "a log"),
        ("cache/model_catalog.json", "cache/model_catalog.json", "a cache"),
        ("ESTOP", "ESTOP", "running process"),
        ("cron/.hb_kzrhdimx.tmp", "cron/.hb_kzrhdimx.tmp", "running process"),
        ("skills/tool/env/pyvenv.cfg", "skills/tool/env", "installed packages"),
        ("skills/mixed/lib/python3.12/site.py", "skills/mixed/lib", "installed packages"),
        ("skills/tool/node_modules/a/index.js", "skills/tool/node_modules", "installed packages"),
        ("skills/tool/__pycache__/a.pyc", "skills/tool/__pycache__", "a cache"),
        ("before-restore-20260101-000000/SOUL.md", "before-restore-20260101-000000", "a backup"),
    ];
    let evidence = ["skills/tool/package.json", "skills/mixed/pyvenv.cfg"];
    kept.iter()
        .chain(&evidence)
        .chain(derived.iter().map(|it| &it.0))
        .for_each(|it| home.write(it, "x"));
    run(&sandbox, &["backup"], 0);

    let names = names(&sandbox);
    let listing = run(&sandbox, &["backups", "--left-out", "--json"], 0).json();
    let left_out = listing["targets"][0]["left_out"].as_array().unwrap().iter();
    let why: BTreeMap<_, _> =
        left_out.map(|it| (it["path"].as_str().unwrap(), it["why"].as_str().unwrap())).collect();
    for name in kept {
        assert!(names.iter().any(|it| it == name), "{name} is not in {names:?}");
    }
    for (file, place, reason) in derived {
        assert!(
            !names.iter().any(|it| it == file) && why[place].contains(reason),
            "{file}: {why:?}"
        );
    }
    run(&sandbox, &["backups", "--left-out"], 0).says("state.db-wal");
}

#[test]
fn include_and_exclude_adjust_what_it_holds() {
    let sandbox = with_data(
        "include = ['logs/agent.*']\nexclude = ['SOUL.md', 'notes/old/', '*.mp4', 'skills']",
    );
    let home = sandbox.home();
    for name in ["notes/a", "notes/old/b", "notes/c.mp4", "logs/agent.log", "logs/other.log"] {
        home.write(name, "");
    }
    run(&sandbox, &["backup"], 0);
    assert_eq!(
        names(&sandbox).join(" "),
        "config.yaml logs/agent.log memories/MEMORY.md notes/a state.db"
    );

    for (setting, complaint) in [
        ("include = '../x'", "no path below the home"),
        ("include = '/etc'", "no path below the home"),
        ("exclude = '[a'", "no valid pattern"),
        ("backup_max_size = 10", "a size with its unit"),
        ("backup_max_age = '1h'", "must be longer than `backup_every`"),
    ] {
        configure(&sandbox, "", &format!("[[target]]\n{setting}"));
        run(&sandbox, &["backups"], 0).says(complaint);
    }
}

#[test]
fn what_a_link_leads_to_outside_the_home_is_kept_watched_and_restored_there() {
    let sandbox = with_data("");
    let (home, elsewhere) = (sandbox.home(), sandbox.path("synced"));
    fs::rename(home.join("memories"), &elsewhere).unwrap();
    symlink(&elsewhere, home.join("memories")).unwrap();
    symlink("..", home.join("up")).unwrap();
    run(&sandbox, &["backup"], 0);
    run(&sandbox, &["backups", "--left-out"], 0).says("a folder above the home");
    fs::remove_dir_all(&elsewhere).unwrap();
    check(&sandbox, 1).says("synced is gone");
    run(&sandbox, &["restore", "--all"], 0);
    assert!(home.join("memories").is_symlink());
    assert_eq!(home.read("memories/MEMORY.md"), "The word is quince.");
}

#[test]
fn one_that_lacks_a_file_is_not_good_enough_for_an_upgrade_but_is_handed_over() {
    let sandbox = with_data("after_backup_command = ['sh', '-c', 'touch handed']");
    fs::remove_file(sandbox.path("handed")).unwrap();
    fs::File::create(sandbox.home().join("film")).unwrap().set_len(1_000_000_001).unwrap();
    let upgrade = ["maintain", "--", "touch", "upgraded"];
    run(&sandbox, &upgrade, 3).says("is not good: film is larger than").says("--force");
    assert!(!sandbox.path("upgraded").exists() && sandbox.path("handed").exists());
    assert_eq!(listed(&sandbox)[0]["good"], false);
    run(&sandbox, &["backups", "--verify"], 0).says("incomplete: film");
    configure(&sandbox, "", "[[target]]\nexclude = 'film'");
    run(&sandbox, &upgrade, 0);
}

#[test]
fn an_index_that_can_be_rebuilt_is_no_damage() {
    let sandbox = with_data("");
    let home = sandbox.home();
    // Each index is left behind by a change to its table, as it is by another version's way to index a text.
    let stale = "CREATE VIRTUAL TABLE search USING fts5(text, tokenize = 'trigram');
        INSERT INTO search VALUES ('an image'); UPDATE search_content SET c0 = char(0) || 'json: an image';
        CREATE TABLE plain (a, b); INSERT INTO plain VALUES (1, 2); CREATE INDEX by_a ON plain (a);
        PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, '(a)', '(b)') WHERE name = 'by_a'";
    hold(&sandbox, home, stale).kill();
    let database = rusqlite::Connection::open(home.join("state.db")).unwrap();
    let mut whole = database.prepare("PRAGMA integrity_check").unwrap();
    let verdicts: String =
        whole.query_map([], |it| it.get::<_, String>(0)).unwrap().flatten().collect();
    assert!(verdicts.contains("search") && verdicts.contains("by_a"), "{verdicts}");
    run(&sandbox, &["backup"], 0)
        .says("verified: 1 conversations, 10 messages")
        .says("state.db has a stale index");
}

#[test]
fn a_database_with_its_own_collation_or_a_lock_is_saved_with_the_rest() {
    let sandbox = with_data("");
    let home = sandbox.home();
    let own = "CREATE TABLE t (a TEXT COLLATE nocase); CREATE INDEX i ON t (a); INSERT INTO t VALUES ('a');
        PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, 'nocase', 'its_own')";
    in_database(home, "plugins/own.db", own);
    in_database(
        home,
        "plugins/locked.db",
        "CREATE TABLE messages (a); INSERT INTO messages VALUES (1)",
    );
    let unfinished = "PRAGMA cache_size = 1; BEGIN EXCLUSIVE; INSERT INTO messages VALUES (randomblob(900000)), (2)";
    let holder = sandbox
        .command(binary("hold-database"))
        .arg(home.join("plugins/locked.db"))
        .arg(unfinished)
        .start();
    wait_for("the lock", || holder.stdout().contains("holding"));
    run(&sandbox, &["backup"], 0)
        .says("verified")
        .says("plugins/locked.db was copied as a plain file");
    holder.kill();

    fs::remove_dir_all(home.join("plugins")).unwrap();
    run(&sandbox, &["restore", "plugins"], 0);
    assert!(
        messages_in(&home.join("plugins/locked.db")) == 1 && home.join("plugins/own.db").exists()
    );
}

#[test]
fn a_file_that_is_being_rewritten_is_named_and_its_mixed_copy_is_passed_over() {
    let sandbox = with_data("");
    let (home, is_over) = (sandbox.home(), AtomicBool::new(false));
    let sizes = [("small", 100), ("large", 3_000_000)];
    sizes.iter().for_each(|(name, bytes)| home.write(name, vec![b'a'; *bytes]));
    run(&sandbox, &["backup"], 0);
    let files =
        sizes.map(|(name, _)| fs::File::options().write(true).open(home.join(name)).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for letter in (b'b'..b'z').cycle().take_while(|_| !is_over.load(Ordering::SeqCst)) {
                files.iter().for_each(|it| it.write_all_at(&[letter], 50).unwrap());
                std::thread::yield_now();
            }
        });
        // On a loaded machine the writer may stand still for a whole reading, and then that copy is a good one.
        let tried = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_for("both to be named", || {
                let said = sandbox.prober(&["backup"]).run().stdout;
                let is_named = |(name, _): &(&str, _)| {
                    said.contains(&format!("{name} changed while it was read"))
                };
                sizes.iter().all(is_named)
                    && said.contains("incomplete: 1 conversations, 10 messages")
            });
        }));
        is_over.store(true, Ordering::SeqCst);
        tried.unwrap();
    });
    let mixed = listed(&sandbox)[0]["id"].as_str().unwrap().to_owned();
    let planned = run(&sandbox, &["restore", "small", "large", "--dry-run"], 0).stdout;
    assert!(planned.contains("large, small") && !planned.contains(&mixed), "{planned}");
}
