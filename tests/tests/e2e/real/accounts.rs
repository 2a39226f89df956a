//! The prober as root, over another user's home, and its units in the real systemd's eyes.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use readiness_tests::real::isolated;
use readiness_tests::{Fault, Sandbox, binary};

use crate::prober::{Printed, check, configure, pass_time, run};
use crate::snapshots::{names, newest};

pub(super) const AGENT: u32 = 54321;

/// Gives the home to a user whom the system does not list, and whose snapshots therefore go to `/var/lib`.
pub(super) fn give_home_away(sandbox: &Sandbox) {
    assert_eq!(rustix::process::geteuid().as_raw(), 0, "this test needs root");
    let tool = |program: &str, arguments: &[&str], path: &std::path::Path| {
        assert!(Command::new(program).args(arguments).arg(path).status().unwrap().success());
    };
    tool("mount", &["-t", "tmpfs", "-o", "mode=755", "tmpfs"], "/var/lib".as_ref());
    tool(
        "install",
        &["-m755", binary("stand-in").to_str().unwrap()],
        &sandbox.bin().join("hermes"),
    );
    sandbox.bin().ancestors().skip(1).take(2).for_each(|folder| tool("chmod", &["755"], folder));
    tool("chown", &["-R", &format!("{AGENT}:{AGENT}")], sandbox.home().path());
}

#[test]
#[ignore = "needs real root: run by tests/real-world"]
fn as_root_it_works_in_another_users_home_as_that_user() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let home = sandbox.home();
        configure(&sandbox, "missed_checks_before_action = 1\nstop_timeout_seconds = 1", "");
        home.set_next_faults(&[Fault::IgnoreSigterm]);
        let roots_own = home.start_gateway().process();
        give_home_away(&sandbox);

        // The home names a process of root's, and links to a file of root's.
        let secret = sandbox.write("root-only", "ROOT=secret\n");
        assert_eq!(secret.metadata().unwrap().mode() & 0o077, 0);
        std::os::unix::fs::symlink(&secret, home.join(".env")).unwrap();
        roots_own.freeze();
        check(&sandbox, 1);
        pass_time(&sandbox, 120);
        configure(
            &sandbox,
            "missed_checks_before_action = 1",
            "[[target]]\nrestart_command = ['false']",
        );
        check(&sandbox, 2).says("cannot signal the process");
        assert!(roots_own.is_alive());
        let backups = std::fs::read_dir(home.join("guardian-backups"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        assert!(
            backups
                .inspect(|backup| assert_eq!(backup.metadata().unwrap().uid(), AGENT))
                .all(|backup| !backup.join(".env").exists())
        );

        std::fs::remove_file(home.join(".env")).unwrap();
        assert_eq!(newest(&sandbox).metadata().unwrap().uid(), AGENT);
        assert!(!names(&sandbox).iter().any(|it| it.ends_with("root-only")));
        run(&sandbox, &["backup"], 0);
        roots_own.kill();
        configure(&sandbox, "", "");
        check(&sandbox, 0).says("back online");
        let gateway = home.gateway().unwrap();
        let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.pid)).unwrap();
        let ids = |label: &str| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(label))
                .unwrap()
                .split_whitespace()
                .collect::<Vec<_>>()
        };
        assert_eq!(
            (ids("Uid:"), ids("Gid:"), ids("Groups:")),
            (vec!["54321"; 4], vec!["54321"; 4], vec![])
        );
        run(&sandbox, &["restore", "--database"], 0);
        assert_eq!(home.join("state.db").metadata().unwrap().uid(), AGENT);
        run(&sandbox, &["signal-restart"], 0);
        assert_eq!(home.join("guardian-angel-restart.flag").metadata().unwrap().uid(), AGENT);
    });
}

#[test]
#[ignore = "needs systemd-analyze: run by tests/real-world"]
fn the_units_that_init_installs_are_clean_under_systemd_analyze() {
    isolated(|| {
        let folder = "/etc/systemd/system";
        assert!(
            Command::new("mount")
                .args(["-t", "tmpfs", "units", folder])
                .status()
                .unwrap()
                .success()
        );
        let sandbox = Sandbox::new();
        sandbox.add_home("a home with 100% odd $name").start_gateway();
        sandbox.install_script("systemctl", "echo \"$*\" >>~/calls");
        let home = sandbox.path("a home with 100% odd $name");
        run(&sandbox, &["init", "--systemd", "--install", "--home", home.to_str().unwrap()], 1);

        let calls = std::fs::read_to_string(sandbox.path("calls")).unwrap();
        let units: Vec<_> = calls
            .lines()
            .find(|line| line.contains("enable"))
            .unwrap()
            .split(' ')
            .filter(|word| word.ends_with(".service"))
            .collect();
        assert_eq!(units.len(), 2, "{calls}");
        let verified = Command::new("systemd-analyze")
            .arg("verify")
            .args(&units)
            .current_dir(folder)
            .output()
            .unwrap();
        assert_eq!(
            (verified.status.code(), String::from_utf8_lossy(&verified.stderr).as_ref()),
            (Some(0), "")
        );
    });
}
