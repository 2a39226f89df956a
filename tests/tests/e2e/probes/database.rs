use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::time::{Duration, SystemTime};

use readiness_api::Detail;
use readiness_tests::{Sandbox, Signal};

use super::damage::{Harm, Victim, hold};
use super::{DEAD, Watch, expect_look, options, snapshot};

#[test]
fn each_kind_of_damage_has_its_detail_and_clears() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    let victim = Victim::new(&sandbox, home);
    let watch = Watch::start(home);
    let harms: [(Harm, Detail); 5] = [
        (Victim::overwrite_header, Detail::DbBadHeader),
        (Victim::truncate, Detail::DbTruncated),
        (Victim::empty, Detail::DbEmptied),
        (|victim| victim.overwrite_root("messages"), Detail::DbCorrupt),
        (|victim| victim.overwrite_root("sqlite_autoindex_sessions_1"), Detail::DbCorrupt),
    ];
    for (harm, detail) in harms {
        watch.expect(&[]);
        harm(&victim);
        let report = watch.expect(&[("state_db", detail)]);
        assert!(report.is_live() && !report.is_ready());
        expect_look(home, &[("state_db", detail)]);
        victim.restore();
    }
    watch.expect(&[]);
}

#[test]
fn a_bad_header_shows_though_the_wal_hides_it() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    let victim = Victim::new(&sandbox, home);
    hold(&sandbox, home, "CREATE TABLE puts_page_one_in_the_wal (a)").kill();
    victim.overwrite_header();
    expect_look(home, &[("state_db", Detail::DbBadHeader)]);
}

#[test]
fn deep_damage_is_found_by_the_full_check_which_a_look_skips() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    let victim = Victim::new(&sandbox, home);
    victim.overwrite_leaf();
    expect_look(home, &[]);
    let watch = Watch::start(home);
    watch.expect_steadily(&[("state_db", Detail::DbCorrupt)]);
    victim.restore();
    watch.expect_steadily(&[]);
}

#[test]
fn a_database_taken_from_under_the_gateway_is_lost_until_it_is_back_or_the_gateway_restarts() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let gateway = home.start_gateway();
    Victim::new(&sandbox, home);
    let (database, aside) = (home.join("state.db"), home.join("aside.db"));
    let watch = Watch::start(home);
    watch.expect_steadily(&[]);

    fs::rename(&database, &aside).unwrap();
    watch.expect(&[("state_db", Detail::DbDeleted)]);
    expect_look(home, &[("state_db", Detail::DbDeleted)]);
    fs::rename(&aside, &database).unwrap();
    watch.expect(&[]);

    home.write("state.db", fs::read(&database).unwrap());
    watch.expect(&[("state_db", Detail::DbReplaced)]);
    expect_look(home, &[("state_db", Detail::DbReplaced)]);
    gateway.kill();
    home.start_gateway();
    watch.expect(&[]);
}

#[test]
fn files_that_the_gateways_user_cannot_write_are_named() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    if rustix::process::geteuid().is_root() {
        // Root may write anything, so make the gateway look like another user's.
        for file in ["gateway.pid", "state.db", "state.db-wal", "state.db-shm"] {
            chown(home.join(file), Some(65534), None).unwrap();
        }
    }
    let watch = Watch::start(home);
    for (file, detail) in [
        ("state.db", Detail::DbNotWritable),
        ("state.db-wal", Detail::DbWalNotWritable),
        ("state.db-shm", Detail::DbWalNotWritable),
    ] {
        fs::set_permissions(home.join(file), Permissions::from_mode(0o444)).unwrap();
        watch.expect(&[("state_db", detail)]);
        fs::set_permissions(home.join(file), Permissions::from_mode(0o644)).unwrap();
        watch.expect(&[]);
    }
}

#[test]
fn a_write_lock_is_a_fault_only_once_it_has_lasted() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    let holder = hold(&sandbox, home, "BEGIN EXCLUSIVE");
    Watch::with(home, |it| it.write_lock_stuck_after = Duration::MAX).expect_steadily(&[]);

    let watch = Watch::with(home, |it| it.write_lock_stuck_after = Duration::from_millis(200));
    assert!(!watch.expect(&[("state_db", Detail::DbWriteLockStuck)]).is_ready());
    let wal = File::options().write(true).open(home.join("state.db-wal")).unwrap();
    wal.set_modified(SystemTime::now() - options().write_lock_stuck_after).unwrap();
    expect_look(home, &[("state_db", Detail::DbWriteLockStuck)]);
    holder.kill();
    watch.expect(&[]);
    expect_look(home, &[]);
}

#[test]
fn a_database_held_exclusively_is_locked_and_not_corrupt() {
    for journal in ["WAL", "DELETE"] {
        let sandbox = Sandbox::new();
        let home = sandbox.home();
        let sql = format!(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = {journal}; CREATE TABLE t (a)"
        );
        let holder = hold(&sandbox, home, &sql);
        let watch = Watch::start(home);
        watch.until("a lock", |it| it.readiness.checks.state_db.detail == Some(Detail::DbLocked));
        holder.kill();
        watch.until("no lock", |it| it.readiness.checks.state_db.is_ok());
    }
}

#[test]
fn a_busy_writer_raises_no_alarm_and_meets_no_error() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    let watch = Watch::with(home, |it| it.refresh_interval = Duration::from_millis(2));
    watch.expect(&[]);
    let round = "INSERT INTO messages (content) VALUES (randomblob(30000));
        DELETE FROM messages WHERE id < last_insert_rowid() - 20;";
    let sql = format!(
        "PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 20; {}",
        format!("{} VACUUM; PRAGMA wal_checkpoint(TRUNCATE);", round.repeat(50)).repeat(15)
    );
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..3).for_each(|_| hold(&sandbox, home, &sql).kill()));
        while !writer.is_finished() {
            watch.until("a report", |report| {
                let detail = report.readiness.checks.state_db.detail;
                assert!(detail.is_none_or(|detail| detail == Detail::ProbeStuck), "{detail:?}");
                true
            });
            std::thread::sleep(Duration::from_millis(1));
        }
    });
}

#[test]
fn only_the_live_gateways_delegations_count() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let gateway = home.start_gateway();
    let (pid, start) = (gateway.process().pid, gateway.process().start_time);
    let rows = format!(
        "INSERT INTO async_delegations (delegation_id, state, owner_pid, owner_started_at) VALUES
         ('a', 'running', {pid}, {start}), ('b', 'finalizing', {pid}, {start}), ('c', 'completed', {pid}, {start}),
         ('d', 'running', {pid}, 1), ('e', 'running', 1, {start})"
    );
    hold(&sandbox, home, &rows).kill();
    let queues = expect_look(home, &[]).readiness.checks.background_queues;
    assert_eq!((queues.active_delegations, queues.active_api_runs), (Some(2), None));
    gateway.kill();
    assert_eq!(
        expect_look(home, &DEAD).readiness.checks.background_queues.active_delegations,
        Some(0)
    );
}

#[test]
fn probing_changes_nothing_in_the_home_of_a_live_a_killed_or_a_stopped_gateway() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let assert_untouched = |expected: &[(&str, Detail)]| {
        let before = snapshot(home.path());
        let report = Watch::start(home).expect_steadily(expected);
        expect_look(home, expected);
        assert_eq!(
            report.readiness.checks.background_queues.active_delegations,
            Some(0),
            "it was opened"
        );
        assert_eq!(snapshot(home.path()), before);
    };
    let gateway = home.start_gateway();
    // Or its own writes would show.
    gateway.process().freeze();
    assert_untouched(&[("process", Detail::Suspended)]);
    gateway.kill();
    assert!(home.join("state.db-wal").exists());
    assert_untouched(&DEAD);
    home.start_gateway().end_with(Signal::INT);
    assert!(!home.join("state.db-wal").exists());
    assert_untouched(&[("process", Detail::StoppedOnPurpose), DEAD[1]]);
}

#[test]
fn a_home_with_an_awkward_name_or_a_linked_database_is_read() {
    let sandbox = Sandbox::new();
    let home = sandbox.add_home("a b?mode=rw#%41é");
    std::os::unix::fs::symlink(sandbox.path("elsewhere.db"), home.join("state.db")).unwrap();
    home.start_gateway();
    assert_eq!(
        expect_look(&home, &[]).readiness.checks.background_queues.active_delegations,
        Some(0)
    );
}

#[test]
fn inside_a_gateway_it_finds_damage_and_leaves_the_gateways_locks_alone() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let own = rusqlite::Connection::open(home.join("state.db")).unwrap();
    own.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (a); BEGIN IMMEDIATE").unwrap();
    let watch = Watch::with(home, |it| it.shares_database = true);
    watch.expect_steadily(&[("process", Detail::NoGateway), ("gateway", Detail::NoGateway)]);
    let rival =
        sandbox.command(readiness_tests::binary("hold-database")).arg(home.join("state.db"));
    let rival = rival.arg("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE").run();
    assert!(rival.stderr.contains("locked"), "{}", rival.stderr);
    own.execute_batch("PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = 'junk'; COMMIT")
        .unwrap();
    watch.until("damage", |report| report.has(Detail::DbCorrupt));
}
