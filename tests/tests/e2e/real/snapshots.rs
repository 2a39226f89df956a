//! Snapshots of the real gateway, and its conversation after a restore.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use readiness_tests::real::{Lab, Telegram, with_hermes};
use readiness_tests::{Home, wait_for};

use crate::prober::{Printed, check, configure, kill_gateway, run};
use crate::probes::damage::{Victim, hold};
use crate::snapshots::{listed, make_due, messages_in, newest, set_aside};

/// The gateway answers, and gives the model what was said before the snapshot.
#[track_caller]
fn conversation_goes_on(lab: &Lab, telegram: &Telegram, words: &str) {
    telegram.ask(2, words, "Done");
    // That answer may have been an earlier one, which the snapshot has as not yet sent.
    lab.model.wait_for_question(words);
    assert!(lab.model.question_with(words).contains("The word is quince."), "{words}");
}

fn converse(lab: &Lab) -> Telegram {
    configure(lab, "error_burst_threshold = 1000", "");
    let telegram = Telegram::start(lab.home());
    lab.home().start_gateway();
    telegram.ask(2, "The word is quince.", "Done");
    telegram.ask(2, "Remember it.", "Done");
    telegram
}

fn replace(home: &Home, contents: &[u8]) {
    fs::remove_file(home.join("state.db")).unwrap();
    home.write("state.db", contents);
}

fn set_mode(home: &Home, names: &[&str]) {
    for name in names {
        fs::set_permissions(home.join(name), fs::Permissions::from_mode(0o444)).unwrap();
    }
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn the_conversation_goes_on_after_each_fault_of_the_database() {
    type Fault = (&'static str, fn(&Lab, &Home));
    let faults: [Fault; 11] = [
        ("header overwritten", |lab, home| Victim::new(lab, home).overwrite_header()),
        ("cut in half", |lab, home| Victim::new(lab, home).truncate()),
        ("root page overwritten", |lab, home| Victim::new(lab, home).overwrite_root("messages")),
        ("deep page overwritten", |lab, home| Victim::new(lab, home).overwrite_leaf()),
        ("header hidden by the WAL", |lab, home| {
            let victim = Victim::new(lab, home);
            hold(lab, home, "CREATE TABLE puts_page_one_in_the_wal (a)").kill();
            victim.overwrite_header();
        }),
        ("cut to zero bytes", |lab, home| Victim::new(lab, home).empty()),
        ("deleted", |_, home| fs::remove_file(home.join("state.db")).unwrap()),
        ("a folder in its place", |_, home| {
            fs::remove_file(home.join("state.db")).unwrap();
            fs::create_dir(home.join("state.db")).unwrap();
        }),
        ("replaced", |_, home| replace(home, b"")),
        ("read-only", |_, home| set_mode(home, &["state.db"])),
        ("side files read-only", |_, home| set_mode(home, &["state.db-wal", "state.db-shm"])),
    ];
    with_hermes(|lab| {
        let (home, telegram) = (lab.home(), converse(lab));
        let sidecar = home.start_sidecar();
        for (number, (fault, inject)) in faults.into_iter().enumerate() {
            run(lab, &["backup"], 0);
            inject(lab, home);
            run(lab, &["restore", "--database", "--json"], 0).says("The data reaches up to");
            conversation_goes_on(lab, &telegram, &format!("After this: {fault}."));
            sidecar.wait_for_status("/readyz", 200);
            assert_eq!(home.starts(), number + 2, "{fault}");
            let mode = |name| home.join(name).metadata().unwrap().permissions().mode() & 0o200;
            assert_eq!(["state.db", "state.db-wal"].map(mode), [0o200; 2], "{fault}");
        }
        assert_eq!(set_aside(home).len(), faults.len());

        let holder = hold(lab, home, "BEGIN EXCLUSIVE");
        run(lab, &["restore", "--database"], 3).says("(hold-database) has");
        holder.kill();
        conversation_goes_on(lab, &telegram, "After a write lock.");
    });
}

#[test]
#[ignore = "needs Hermes and zstd: run tests/real-world"]
fn everything_comes_back_into_an_empty_home_or_by_the_manuals_commands() {
    with_hermes(|lab| {
        let (home, telegram) = (lab.home(), converse(lab));
        home.write("memories/MEMORY.md", "A memory.");
        check(lab, 0);
        run(lab, &["stop"], 0);
        let soul = home.read("SOUL.md");
        fs::rename(newest(lab), lab.path("SNAPSHOT")).unwrap();
        [home.path(), &lab.state_dir()].into_iter().for_each(|it| fs::remove_dir_all(it).unwrap());

        run(lab, &["restore", "--all", "--from", "SNAPSHOT"], 0).says("back online");
        conversation_goes_on(lab, &telegram, "On a new machine.");
        assert!(!soul.is_empty() && home.read("SOUL.md") == soul);

        let manual = crate::manual::section(
            include_str!("../../../../docs/backups.md"),
            "Getting files out by hand",
        );
        let commands = manual.split("```").nth(1).unwrap().trim_start_matches("sh");
        lab.command("sh").args(&["-ec", commands]).run().expect_code(0);
        assert_eq!(fs::read_to_string(lab.path("home/memories/MEMORY.md")).unwrap(), "A memory.");
        assert!(messages_in(&lab.path("home/state.db")) >= 4);
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn under_constant_writes_each_snapshot_is_whole_and_no_write_is_lost() {
    with_hermes(|lab| {
        let (home, telegram, is_over) = (lab.home(), converse(lab), AtomicBool::new(false));
        let database = rusqlite::Connection::open(home.join("state.db")).unwrap();
        database
            .execute_batch(
                "CREATE TABLE ballast (bytes); INSERT INTO ballast VALUES (randomblob(8000000))",
            )
            .unwrap();
        let asked = std::thread::scope(|scope| {
            scope.spawn(|| {
                let writer = rusqlite::Connection::open(home.join("state.db")).unwrap();
                while !is_over.load(Ordering::SeqCst) {
                    writer.execute("INSERT INTO ballast VALUES (randomblob(100))", []).unwrap();
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
            });
            let asking = scope.spawn(|| {
                let numbers = (0..).take_while(|_| !is_over.load(Ordering::SeqCst));
                numbers.map(|number| telegram.ask(2, &format!("Number {number}."), "Done")).count()
            });
            let made: Vec<_> = (0..5).map(|_| lab.prober(&["backup"]).run()).collect();
            is_over.store(true, Ordering::SeqCst);
            made.into_iter().for_each(|it| drop(it.expect_code(0)));
            asking.join().unwrap()
        });
        let sql = "SELECT count(DISTINCT content) FROM messages WHERE content LIKE 'Number %'";
        let saved = || database.query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap() as usize;
        wait_for("every question to be saved", || saved() == asked);
        run(lab, &["backups", "--verify"], 0);
        let counts: Vec<_> =
            listed(lab).iter().map(|it| it["messages"].as_u64().unwrap()).collect();
        assert!(counts.is_sorted_by(|a, b| a >= b) && counts[0] > counts[4], "{counts:?}");
        assert!(
            !home.read("logs/errors.log").contains("locked"),
            "{}",
            home.read("logs/errors.log")
        );
        println!("measured: {asked} turns during 5 snapshots");
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_zeroed_database_and_a_home_deleted_under_the_gateway_are_paged_and_come_back() {
    with_hermes(|lab| {
        let (home, telegram) = (lab.home(), converse(lab));
        // Hermes stores a message with an image so, and versions of SQLite index that differently.
        let with_image = "import sys, hermes_state, pathlib
database = hermes_state.SessionDB(pathlib.Path(sys.argv[1]))
database.create_session('image', 'cli')
database.append_message('image', 'user', [{'type': 'text', 'text': 'See this'}, {'type': 'image_url', 'image_url': {'url': 'data:,'}}])";
        let python = lab.bin().join("hermes").read_link().unwrap().with_file_name("python");
        lab.command(python)
            .args(&["-c", with_image])
            .arg(home.join("state.db"))
            .run()
            .expect_code(0);
        run(lab, &["backup"], 0).says("verified: 2 conversations");
        check(lab, 0);
        wait_for("an hour in which an idle gateway changes nothing", || {
            let before = listed(lab).len();
            make_due(lab);
            check(lab, 0);
            listed(lab).len() == before
        });

        kill_gateway(home);
        ["state.db-wal", "state.db-shm"].iter().for_each(|it| drop(fs::remove_file(home.join(it))));
        replace(home, &vec![0; home.join("state.db").metadata().unwrap().len() as usize]);
        let said: String = (0..2).map(|_| lab.prober(&[]).run().stdout).collect();
        assert!(said.contains("prober restore --database"), "{said}");
        run(lab, &["restore", "--all"], 0).says("restored state.db");
        conversation_goes_on(lab, &telegram, "After a zeroed database.");

        check(lab, 0);
        let old = home.gateway().unwrap();
        wait_for("the home to be gone", || fs::remove_dir_all(home.path()).is_ok());
        lab.prober(&[]).run().says("its home is gone");
        run(lab, &["restore", "--all"], 0).says("back online");
        old.expect_gone();
        conversation_goes_on(lab, &telegram, "After the loss of the home.");
    });
}
