//! Snapshots and restores across mounts, users and machines, and on a terminal.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use readiness_tests::real::isolated;
use readiness_tests::{Sandbox, binary};

use super::accounts::{AGENT, give_home_away};
use crate::prober::{Printed, check, configure, run};
use crate::snapshots::archives::{FORMER, copy_version_1};
use crate::snapshots::{fill, folder, in_database, listed, messages_in, newest, with_data};

fn mount(sandbox: &Sandbox, arguments: &[&str], at: &std::path::Path) {
    sandbox.command("mount").args(arguments).arg(at).run().expect_code(0);
}

#[test]
#[ignore = "needs root or user namespaces: run tests/real-world"]
fn a_folder_that_is_a_mount_is_restored_and_an_obstacle_is_found_before_the_stop() {
    isolated(|| {
        let sandbox = with_data("");
        let home = sandbox.home();
        // One is a disk of its own, and the other is from the home's disk, as a Docker volume often is.
        mount(&sandbox, &["-t", "tmpfs", "-o", "size=100m", "tmpfs"], &home.join("memories"));
        let volume = sandbox
            .write("volume/greet/SKILL.md", "Say hello.")
            .ancestors()
            .nth(2)
            .unwrap()
            .to_owned();
        mount(&sandbox, &["--bind", volume.to_str().unwrap()], &home.join("skills"));
        home.write("memories/MEMORY.md", "The word is quince.");
        run(&sandbox, &["backup"], 0);
        let id = listed(&sandbox)[0]["id"].as_str().unwrap().to_owned();
        let names = ["memories/MEMORY.md", "skills/greet/SKILL.md"];
        names.iter().for_each(|name| home.write(name, "Changed since."));
        crate::snapshots::add_messages(&sandbox, home, 1, 20);

        let is_refused = |complaint: &str| {
            run(&sandbox, &["restore", "--all", "--from", &id, "--dry-run"], 3).says(complaint);
            run(&sandbox, &["restore", "--all", "--from", &id], 3).says(complaint);
            assert!(home.starts() == 1 && home.gateway().is_some());
        };
        mount(&sandbox, &["-o", "remount,ro"], &home.join("memories"));
        is_refused("cannot restore memories/MEMORY.md: cannot write in");
        mount(&sandbox, &["-o", "remount,rw"], &home.join("memories"));
        mount(
            &sandbox,
            &["--bind", sandbox.write("soul", "Another.").to_str().unwrap()],
            &home.join("SOUL.md"),
        );
        is_refused("cannot restore SOUL.md: it is a mount of its own");
        sandbox.command("umount").arg(home.join("SOUL.md")).run().expect_code(0);

        run(&sandbox, &["restore", "--all", "--from", &id], 0);
        assert_eq!(names.map(|it| home.read(it)), ["The word is quince.", "Say hello."]);
        assert_eq!(messages_in(&home.join("state.db")), 10);
        run(&sandbox, &["backups"], 0)
            .says("memories/before-restore-")
            .says("skills/before-restore-");
        run(&sandbox, &["backups", "diff", &id], 0).says("0 added");
    });
}

#[test]
#[ignore = "needs root or user namespaces: run tests/real-world"]
fn snapshots_in_the_home_are_moved_to_another_disk_once_it_has_room() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let (home, disk) =
            (sandbox.home(), sandbox.write(".local/share/mount", "").with_file_name(""));
        configure(&sandbox, "", "");
        fill(&sandbox, home);
        let [first, second] = ["20261229-060000", "20261229-070000"];
        let old = copy_version_1(&sandbox, first);
        sandbox
            .command("cp")
            .arg("-al")
            .arg(&old)
            .arg(old.with_file_name(second))
            .run()
            .expect_code(0);
        mount(&sandbox, &["-t", "tmpfs", "-o", "size=1m", "tmpfs"], &disk);
        run(&sandbox, &["backup"], 3).says("would fill the disk");
        run(&sandbox, &["backups", "--verify"], 0).says(first).says(second);
        assert!(old.exists());

        mount(&sandbox, &["-o", "remount,size=100m"], &disk);
        run(&sandbox, &["backup"], 0);
        let number =
            |id| folder(&sandbox).join(id).join("files/SOUL.md.zst").metadata().unwrap().ino();
        assert!(!home.join(FORMER).exists() && number(first) == number(second));
        run(&sandbox, &["backups", "--verify"], 0).says("3 snapshot(s)");
    });
}

#[test]
#[ignore = "needs real root: run by tests/real-world"]
fn roots_files_in_a_users_home_cost_no_other_and_that_home_comes_back_as_the_users() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let home = sandbox.home();
        configure(&sandbox, "", "");
        fill(&sandbox, home);
        crate::prober::stop_gateway(home);
        give_home_away(&sandbox);
        chown(sandbox.path(""), Some(AGENT), None).unwrap();
        for (name, mode) in [("open.db", 0o644), ("closed.db", 0o600)] {
            in_database(home, name, "CREATE TABLE messages (a); INSERT INTO messages VALUES (1)");
            fs::set_permissions(home.join(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        run(&sandbox, &["backup"], 1)
            .says("1 conversations, 10 messages")
            .says("open.db was copied as a plain file (it is another user's)")
            .says("closed.db cannot be read");
        assert_eq!(newest(&sandbox).metadata().unwrap().uid(), AGENT);

        fs::remove_dir_all(home.path()).unwrap();
        sandbox.prober(&["restore", "--all"]).run().says("back online");
        assert_eq!(["", "state.db"].map(|it| home.join(it).metadata().unwrap().uid()), [AGENT; 2]);
        assert_eq!(messages_in(&home.join("open.db")), 1);
    });
}

#[test]
#[ignore = "needs real root: run by tests/real-world"]
fn root_reaches_a_users_home_in_a_folder_that_the_user_cannot_enter() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let home = sandbox.home();
        configure(&sandbox, "", "");
        fill(&sandbox, home);
        crate::prober::stop_gateway(home);
        give_home_away(&sandbox);
        // As /var/lib/docker is.
        fs::set_permissions(sandbox.path(""), fs::Permissions::from_mode(0o710)).unwrap();
        run(&sandbox, &["backup"], 0).says("1 conversations, 10 messages");

        fs::remove_file(home.join("memories/MEMORY.md")).unwrap();
        sandbox.prober(&["restore", "memories/MEMORY.md"]).run().says("restored memories");
        assert_eq!(home.join("memories/MEMORY.md").metadata().unwrap().uid(), AGENT);
        assert!(sandbox.path(".config").exists(), "a mount has leaked");
    });
}

#[test]
#[ignore = "needs restic: run tests/real-world"]
fn the_manuals_restic_commands_bring_it_all_to_an_empty_machine() {
    let (old, new) = (Sandbox::new(), Sandbox::new());
    let manual = crate::manual::section(
        include_str!("../../../../docs/backups.md"),
        "Copies on another machine",
    );
    let manual = manual.replace("/srv/", old.path("").to_str().unwrap());
    let blocks: Vec<_> =
        manual.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap().1).collect();
    let [prepare, settings, recover] = blocks[..] else { panic!("{blocks:?}") };
    old.write("restic.key", "made up for a test");
    old.command("sh").args(&["-ec", prepare]).run().expect_code(0);
    configure(&old, "", settings);
    fill(&old, old.home());
    check(&old, 0);
    old.home().write("memories/MEMORY.md", "The word is medlar.");
    run(&old, &["backup"], 0);
    fs::remove_dir_all(folder(&old)).unwrap();

    configure(&new, "", "");
    fs::remove_dir_all(new.home().path()).unwrap();
    std::os::unix::fs::symlink(binary("prober"), new.bin().join("prober")).unwrap();
    new.command("sh").args(&["-ec", recover]).run().expect_code(0).says("back online");
    assert_eq!(new.home().read("memories/MEMORY.md"), "The word is medlar.");
    assert_eq!(messages_in(&new.home().join("state.db")), 10);
}

#[test]
#[ignore = "needs script: run tests/real-world"]
fn progress_is_shown_on_a_terminal_and_nowhere_else() {
    let sandbox = with_data("");
    let command = format!("{} backup", binary("prober").display());
    let on_terminal = sandbox.command("script").args(&["-qec", &command, "/dev/null"]).run();
    on_terminal.expect_code(0).says("\rsaving: ").says("verified");
    assert_eq!(run(&sandbox, &["backup"], 0).stderr, "");
}
