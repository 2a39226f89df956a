//! The programs on a really full or read-only disk, and on a real terminal.

use std::process::Command;

use readiness_tests::real::isolated;
use readiness_tests::{Sandbox, binary, wait_for};

use crate::prober::{Printed, check, configure, kill_gateway, watched};

#[test]
#[ignore = "needs a mount namespace: run by tests/real-world"]
fn a_full_disk_blocks_a_restart_and_is_paged_though_the_state_is_on_it() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let (disk, filler) = (sandbox.path("small"), sandbox.path("small/filler"));
        std::fs::create_dir(&disk).unwrap();
        let mount = ["-t", "tmpfs", "-o", "size=64m", "small"];
        assert!(Command::new("mount").args(mount).arg(&disk).status().unwrap().success());
        std::fs::create_dir_all(sandbox.state_dir().parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(&disk, sandbox.state_dir()).unwrap();
        let home = sandbox.add_home("small/home");
        configure(&sandbox, "", "[[target]]\nhome = '~/small/home'");
        home.start_gateway();
        check(&sandbox, 0).is_silent();

        kill_gateway(&home);
        std::fs::write(&filler, vec![1; 65 << 20]).unwrap_err();
        check(&sandbox, 2).says("a restart would fail (disk: full)").says("cannot write");
        assert_eq!(home.starts(), 1);
        std::fs::remove_file(filler).unwrap();
        check(&sandbox, 0).says("back online");
    });
}

#[test]
#[ignore = "needs a mount namespace: run by tests/real-world"]
fn the_history_is_served_from_a_full_disk_and_from_a_read_only_one() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let disk = sandbox.state_dir();
        let mount = |options: &str| {
            let mount = ["-t", "tmpfs", "-o", options, "small"];
            assert!(Command::new("mount").args(mount).arg(&disk).status().unwrap().success());
        };
        std::fs::create_dir_all(&disk).unwrap();
        mount("size=1m");
        let first = sandbox.home().start_sidecar();
        let id = first.report()["home_id"].take();
        let file = disk.join(format!("history/{}.jsonl", id.as_str().unwrap()));
        sandbox.home().write("config.yaml", "- a list\n");
        wait_for("the fault to be stored", || {
            std::fs::read_to_string(&file).is_ok_and(|it| it.contains("not a mapping"))
        });
        first.kill();

        sandbox.home().write("config.yaml", "other: 1\n");
        std::fs::write(disk.join("filler"), vec![1; 2 << 20]).unwrap_err();
        for (options, cause) in [("remount,rw", "No space left"), ("remount,ro", "Read-only")] {
            mount(options);
            let sidecar = sandbox.home().start_sidecar();
            wait_for(cause, || sidecar.stderr().contains(cause));
            wait_for("the old fault and the new", || {
                let history = sidecar.get("/health/history").body;
                history.contains("not a mapping") && history.contains("no model set")
            });
            sidecar.kill();
        }
    });
}

#[test]
#[ignore = "needs util-linux's script: run by tests/real-world"]
fn on_a_terminal_a_recovery_shows_its_progress() {
    let sandbox = watched("", "");
    kill_gateway(sandbox.home());
    let on_a_terminal =
        sandbox.command("script").args(&["-qec"]).arg(binary("prober")).arg("/dev/null");
    on_a_terminal.run().expect_code(0).says("hermes: is dead").says("level 1: graceful restart");
}
