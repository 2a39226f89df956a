//! A kill or a full disk at each step of a snapshot and of a restore. strace brings them about, in the system calls
//! of the unchanged program.

use std::fs;
use std::path::PathBuf;

use readiness_tests::real::isolated;
use readiness_tests::{Home, Sandbox, binary, wait_for};

use crate::prober::{Printed, check, configure, run};
use crate::snapshots::{
    add_messages, fill, folder, listed, make_due, messages_in, set_aside, with_data,
};

const KILL: &str = "signal=KILL";
const FULL: &str = "error=ENOSPC";

/// Where strace strikes.
#[derive(Clone, Copy, Debug)]
enum Reach {
    /// The prober's own first thread, which keeps the state folder.
    Prober,
    /// Its child processes too.
    Jobs,
    /// Those, and only for the files that a restore exchanges.
    Exchange,
}

/// Runs the prober with `fault` in each thread's `nth` call of `call`. Returns whether any got that far.
fn strike(
    sandbox: &Sandbox,
    args: &[&str],
    reach: Reach,
    call: &str,
    fault: &str,
    nth: usize,
) -> bool {
    let log = sandbox.path("strace.log");
    let mut strace = sandbox.command("strace").args(&["-D", "-o"]).arg(&log);
    strace = strace.args(&[
        "-e",
        &format!("trace={call}"),
        "-e",
        &format!("inject={call}:{fault}:when={nth}"),
    ]);
    if !matches!(reach, Reach::Prober) {
        strace = strace.arg("-f");
    }
    if matches!(reach, Reach::Exchange) {
        let names = [
            "state.db",
            "state.db-wal",
            "state.db-shm",
            "SOUL.md",
            ".restore/files/state.db",
            ".restore/files/SOUL.md",
        ];
        strace =
            names.into_iter().fold(strace, |it, name| it.arg("-P").arg(sandbox.home().join(name)));
    }
    // With -D the prober itself is waited for, and not the gateway that it starts.
    let traced = strace.arg(binary("prober")).args(args).start();
    let pid = traced.process().pid.to_string();
    traced.wait();
    let read = || fs::read_to_string(&log).unwrap();
    let is_last_word = |line: &str| line.trim_start_matches(&*pid).trim_start().starts_with("+++");
    wait_for("strace's last word", || read().lines().any(is_last_word));
    read().contains("(INJECTED)") || read().contains("killed by SIGKILL")
}

/// Has `trial` strike the first call of each kind, then the second, and so on until one is past the last.
fn at_each_step(calls: &[&str], mut trial: impl FnMut(&str, usize) -> bool) {
    for call in calls {
        let steps = (1..).take_while(|nth| trial(call, *nth)).count();
        println!("measured: {steps} steps of {call}");
        assert!(steps > 0, "{call} was never called");
    }
}

fn leftovers(sandbox: &Sandbox, home: &Home) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder(sandbox)).unwrap().map(|it| it.unwrap().path());
    let drafts = entries.filter(|it| it.to_str().unwrap().contains(".draft"));
    drafts.chain(Some(home.join(".restore")).filter(|it| it.exists())).collect()
}

const RENAMES: &str = "rename,renameat,renameat2";

#[test]
#[ignore = "needs strace: run tests/real-world"]
fn a_snapshot_that_is_cut_off_loses_nothing_and_the_next_one_tidies_up() {
    isolated(|| {
        let sandbox = with_data("backup_max_size = '1B'");
        let (home, mut messages) = (sandbox.home(), 10);
        for (fault, calls) in [
            (KILL, &["mkdir", "linkat", "fsync", RENAMES, "unlinkat"][..]),
            (FULL, &["mkdir", "pwrite64", "fsync", RENAMES]),
        ] {
            at_each_step(calls, |call, nth| {
                add_messages(&sandbox, home, 1, 20);
                messages += 1;
                make_due(&sandbox);
                let was_struck = strike(&sandbox, &[], Reach::Jobs, call, fault, nth);
                run(&sandbox, &["backups", "--verify"], 0);
                let kept = listed(&sandbox)[0]["messages"].clone();
                assert!(kept == messages || kept == messages - 1, "{fault} in {call} {nth}");
                run(&sandbox, &["backup"], 0).says(&format!("{messages} messages"));
                assert_eq!(
                    (leftovers(&sandbox, home), listed(&sandbox).len()),
                    (vec![], 1),
                    "{fault} in {call} {nth}"
                );
                was_struck
            });
        }
        assert_eq!((messages_in(&home.join("state.db")), home.starts()), (messages, 1));
    });
}

/// The snapshot has 10 messages, and the live files one more and another soul.
fn restore_is_cut_off(reach: Reach, fault: &str, calls: &[&str]) {
    at_each_step(calls, |call, nth| {
        let (sandbox, step) = (with_data(""), format!("{fault} in {call} {nth}"));
        let home = sandbox.home();
        add_messages(&sandbox, home, 1, 20);
        home.write("SOUL.md", "Changed.");
        let snapshot = crate::snapshots::newest(&sandbox);
        let go_back = ["restore", "--all", "--from", snapshot.to_str().unwrap()];
        let was_struck = strike(&sandbox, &go_back, reach, call, fault, nth);

        let mut said = String::new();
        wait_for(&step, || {
            let run = sandbox.prober(&[]).run();
            said += &run.stdout;
            run.code == 0 && home.gateway().is_some()
        });
        let state_of = |folder: &std::path::Path| {
            (
                messages_in(&folder.join("state.db")),
                fs::read_to_string(folder.join("SOUL.md")).unwrap(),
            )
        };
        let (restored, before) = ((10, "Be kind.".into()), (11, "Changed.".into()));
        let untrue =
            if state_of(home.path()) == before { "has been restored" } else { "was not restored" };
        assert!(!said.contains(untrue), "{step}: {said}");
        match state_of(home.path()) {
            now if now == before => assert!(was_struck, "{step}"),
            now => assert_eq!((now, state_of(&set_aside(home)[0])), (restored, before), "{step}"),
        }
        assert!(
            !home.join(".restore/committed").exists()
                && !home.join(".restore/files/state.db").exists(),
            "{step}"
        );
        was_struck
    });
}

#[test]
#[ignore = "needs strace: run tests/real-world"]
fn after_a_kill_between_the_steps_of_a_restore_the_next_run_finishes_or_rolls_back() {
    isolated(|| restore_is_cut_off(Reach::Prober, KILL, &[RENAMES, "unlink", "wait4,waitid"]));
}

#[test]
#[ignore = "needs strace: run tests/real-world"]
fn the_same_holds_for_a_kill_or_a_full_disk_while_the_files_are_unpacked_and_exchanged() {
    isolated(|| {
        for fault in [KILL, FULL] {
            restore_is_cut_off(Reach::Exchange, fault, &[RENAMES]);
            restore_is_cut_off(Reach::Jobs, fault, &["mkdir"]);
        }
    });
}

#[test]
#[ignore = "needs root or user namespaces: run tests/real-world"]
fn on_a_disk_with_little_room_both_are_refused_and_the_snapshot_is_paged() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let volume = sandbox.write("volume/mount", "").with_file_name("");
        let mount = |options: &str| {
            let command = sandbox.command("mount").args(&["-t", "tmpfs", "-o", options, "tmpfs"]);
            command.arg(&volume).run().expect_code(0);
        };
        mount("size=100m");
        let home = sandbox.add_home("volume/home");
        configure(
            &sandbox,
            "",
            "[[target]]\nhome = '~/volume/home'\nbackup_dir = '~/volume/snapshots'",
        );
        fill(&sandbox, &home);
        add_messages(&sandbox, &home, 40, 100_000);
        check(&sandbox, 0);
        add_messages(&sandbox, &home, 40, 100_000);
        home.write("before-restore-20260101-000000/state.db", "");
        let leave = |megabytes: u64| {
            let disk = rustix::fs::statvfs(&volume).unwrap();
            mount(&format!(
                "remount,size={}",
                (disk.f_blocks - disk.f_bfree) * disk.f_frsize + (megabytes << 20)
            ));
        };
        // The first leaves room for the copy, and not for its pieces.
        for megabytes in [30, 22] {
            leave(megabytes);
            run(&sandbox, &["backup"], 3)
                .says("it would fill the disk")
                .says("before-restore-20260101-000000");
        }
        check(&sandbox, 1)
            .says("needs attention")
            .says("no snapshot was made")
            .says("would fill the disk");
        run(&sandbox, &["restore", "--database"], 3)
            .says("nothing was restored")
            .says("would fill the disk")
            .says("before-restore-20260101-000000");
        run(&sandbox, &["restore", "--database", "--dry-run"], 3).says("would fill the disk");
        assert_eq!(
            (leftovers(&sandbox, &home), messages_in(&home.join("state.db")), home.starts()),
            (vec![], 90, 1)
        );
        leave(100);
        run(&sandbox, &["backups", "--verify"], 0);
        run(&sandbox, &["backup"], 0);
        check(&sandbox, 0).says("no longer");
    });
}
