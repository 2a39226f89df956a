//! What the prober does beyond the main job.

use std::fs;

use readiness_tests::real::{OpenClaw, Sending, with_openclaw};
use readiness_tests::{Process, Signal, wait_for, wait_for_some};

use super::super::{BRISK, expect_detail, until_it_says};
use super::SHARED_DATABASE;
use crate::prober::{Printed, check, configure, journal, run};

const TARGET: &str = "[[target]]\nkind = 'openclaw'";

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn a_profile_is_found_and_started_as_itself_unless_openclaw_refuses_its_config() {
    with_openclaw(|lab, _| {
        let work = OpenClaw::new(lab, Some("work"));
        let gateway = work.start_gateway();
        run(lab, &["init"], 0)
            .says(".openclaw-work as openclaw-work")
            .says("no gateway has run there");
        configure(lab, BRISK, &format!("{TARGET}\nhome = '~/.openclaw-work'"));
        check(lab, 0).is_silent();

        // A bare SIGTERM, as at a reboot, is nobody's wish. No gateway sees the edit that follows.
        gateway.signal(Signal::TERM);
        wait_for("the gateway to exit", || !gateway.is_alive());
        work.configure(|config| config["no_such_key"] = 1.into());
        lab.prober(&[]).under_cron().run().expect_code(2).says("config validate");
        work.configure(|config| config["update"]["channel"] = "stable".into());
        until_it_says(lab, &[], "back online");
        assert_eq!(work.says("/readyz"), "200");
        assert!(journal(lab).contains("--profile work gateway run"), "{}", journal(lab));

        // The prober must see a start by hand before that has taken the lock.
        let starts = || journal(lab).matches("gateway run").count();
        let before = starts();
        work.gateway().unwrap().kill();
        let by_hand = work.command(&["gateway", "run"]).start();
        wait_for("the new gateway", || {
            lab.prober(&[]).run();
            work.says("/readyz") == "200"
        });
        assert!(by_hand.is_alive() && starts() == before, "{}", journal(lab));

        run(lab, &["stop"], 0).says("stopped on purpose");
        expect_detail(&work.start_sidecar(&[]), "process", "stopped on purpose");
        run(lab, &["start"], 0);
        assert!(work.gateway().is_some());
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn a_failing_channel_and_an_update_are_left_to_openclaw() {
    with_openclaw(|lab, claw| {
        let eager = "degraded_after_seconds = 0\ndegraded_restart_after_seconds = 0";
        configure(lab, &format!("{BRISK}\n{eager}"), TARGET);
        let gateway = claw.start_gateway();
        claw.telegram.set(Sending::Revoked);
        until_it_says(lab, &[], "telegram (bot refused)");
        check(lab, 1);
        assert!(!journal(lab).contains("running "), "{}", journal(lab));
        claw.telegram.set(Sending::Accept);

        // With no network the update soon gives up, so it is frozen once it has recorded its start.
        let database = rusqlite::Connection::open(claw.home.join(SHARED_DATABASE)).unwrap();
        claw.command(&["update", "--yes"]).start();
        let sql = "SELECT origin_json ->> '$.driver.pid' FROM update_runs WHERE status = 'running'";
        let updater = wait_for_some("the update", || {
            Process::with_pid(database.query_row(sql, [], |it| it.get(0)).ok()?)
        });
        updater.freeze();
        drop(database);
        gateway.kill();
        let sidecar = claw.start_sidecar(&[]);
        expect_detail(&sidecar, "process", "update in progress");
        until_it_says(lab, &["status"], "update is in progress");
        (0..3).for_each(|_| drop(lab.prober(&[]).run()));
        assert!(!journal(lab).contains("running "), "{}", journal(lab));

        updater.kill();
        expect_detail(&sidecar, "process", "exited unexpectedly");
        until_it_says(lab, &[], "back online");
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn an_updater_that_the_gateway_has_started_is_no_leftover() {
    with_openclaw(|lab, claw| {
        configure(lab, BRISK, TARGET);
        // OpenClaw gives its updater a session and a title of its own, and this variable.
        let script = "for title in openclaw-update helper; do
            OPENCLAW_CLI=1 setsid bash -c \"exec -a $title sleep 600\" & echo $! > $title; done
            exec openclaw gateway run";
        claw.start_with(lab.command("sh").args(&["-c", script]));
        let [updater, helper] = ["openclaw-update", "helper"].map(|name| {
            Process::with_pid(fs::read_to_string(lab.path(name)).unwrap().trim().parse().unwrap())
                .unwrap()
        });
        check(lab, 0).is_silent();
        claw.gateway().unwrap().freeze();
        wait_for("the helper to be ended", || {
            lab.prober(&[]).run();
            !helper.is_alive()
        });
        assert!(updater.is_alive());
    });
}

#[test]
#[ignore = "needs OpenClaw and runit: run tests/openclaw"]
fn a_supervised_gateway_is_restarted_through_its_supervisor() {
    with_openclaw(|lab, claw| {
        configure(lab, &format!("{BRISK}\nstop_timeout_seconds = 20"), TARGET);
        fs::create_dir_all(lab.path("services/claw")).unwrap();
        let script = lab.install_script("run-claw", "cd; exec openclaw gateway run");
        fs::rename(script, lab.path("services/claw/run")).unwrap();
        claw.start_with(lab.command("runsvdir").arg("services"));
        check(lab, 0).is_silent();

        let hung = claw.gateway().unwrap();
        hung.freeze();
        until_it_says(lab, &[], "back online");
        hung.expect_gone();
        assert!(!journal(lab).contains("gateway run"), "{}", journal(lab));

        let stopped = claw.gateway().unwrap();
        lab.command("sv").args(&["down", "./services/claw"]).run().expect_code(0);
        wait_for("the gateway to exit", || !stopped.is_alive());
        until_it_says(lab, &[], "stopped on purpose");
        check(lab, 0).is_silent();
        assert_eq!(claw.gateway(), None);
    });
}
