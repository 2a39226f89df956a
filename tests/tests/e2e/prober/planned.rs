//! Planned restarts, and reboots.

use readiness_tests::{Signal, wait_for};

use super::{
    Printed, check, edit_state, kill_gateway, pass_time, run, status, stop_gateway, watched,
};

const FLAG: &str = "guardian-angel-restart.flag";

#[test]
fn the_flag_holds_the_prober_off_until_a_new_gateway_is_healthy() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    run(&sandbox, &["--signal-restart", "nightly update"], 0).says("OK");
    assert_eq!(home.json(FLAG)["reason"], "nightly update");
    check(&sandbox, 0).is_silent();
    assert!(home.join(FLAG).exists(), "the old process is still there");

    kill_gateway(home);
    check(&sandbox, 0).is_silent();
    assert_eq!(home.starts(), 1);
    home.start_gateway();
    check(&sandbox, 0).is_silent();
    assert!(!home.join(FLAG).exists());
    assert_eq!(status(&sandbox)["restarts"], 0);
}

#[test]
fn past_the_grace_a_planned_restart_is_escalated_and_checks_resume() {
    let sandbox = watched("", "");
    sandbox.home().write(FLAG, "not even JSON");
    stop_gateway(sandbox.home());
    check(&sandbox, 0).is_silent();
    pass_time(&sandbox, 300);
    check(&sandbox, 0).says("planned restart did not finish in time").says("is back online");
    assert!(!sandbox.home().join(FLAG).exists());
}

#[test]
fn a_flag_that_cannot_be_removed_expires_all_the_same() {
    let sandbox = watched("", "");
    std::fs::create_dir(sandbox.home().join(FLAG)).unwrap();
    check(&sandbox, 0).is_silent();
    pass_time(&sandbox, 300);
    sandbox.prober(&[]).run().says("did not finish");
    kill_gateway(sandbox.home());
    check(&sandbox, 0).says("back online");
}

#[test]
fn the_file_alone_decides_so_clearing_it_ends_the_hold() {
    let sandbox = watched("", "");
    run(&sandbox, &["signal-restart"], 0);
    kill_gateway(sandbox.home());
    check(&sandbox, 0).is_silent();
    run(&sandbox, &["--clear-restart"], 0).says("OK");
    check(&sandbox, 0).says("back online");
}

#[test]
fn planned_restarts_that_are_over_between_two_runs_do_not_count() {
    let sandbox = watched("", "");
    for _ in 0..5 {
        run(&sandbox, &["signal-restart"], 0);
        kill_gateway(sandbox.home());
        sandbox.home().start_gateway();
        run(&sandbox, &["clear-restart"], 0);
    }
    check(&sandbox, 0).is_silent();
    assert_eq!(status(&sandbox)["restarts"], 0);
}

#[test]
fn the_gateways_own_restart_pages_nobody_and_does_not_count() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    home.gateway().unwrap().signal(Signal::USR1);
    wait_for("the exit", || home.gateway().is_none());
    // A marker lasts a minute, which a loaded machine must not be able to use up.
    home.write(".restart_pending.json", home.read(".restart_pending.json"));
    check(&sandbox, 0).is_silent();
    home.start_gateway();
    check(&sandbox, 0).is_silent();
    assert_eq!((home.starts(), &status(&sandbox)["restarts"]), (2, &0.into()));
}

#[test]
fn a_takeover_in_progress_is_neither_a_stop_nor_a_crash() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    let old = home.gateway().unwrap().pid;
    stop_gateway(home);
    home.write(".gateway-takeover.json", format!("{{\"target_pid\": {old}}}"));
    check(&sandbox, 0).is_silent();
    assert_eq!(home.starts(), 1);
}

#[test]
fn a_live_update_holds_the_prober_off_and_an_abandoned_one_is_named() {
    let sandbox = watched("max_restarts_per_hour = 0", "");
    let updater = sandbox.command("sleep").arg("600").start();
    let now = jiff::Timestamp::now().as_second() + 1;
    sandbox.home().write(
        "hermes-agent/.update-incomplete",
        format!("started={now}\npid={}\n", updater.process().pid),
    );
    kill_gateway(sandbox.home());
    check(&sandbox, 0).is_silent();
    run(&sandbox, &["restart"], 2).says("update in progress");
    updater.kill();
    check(&sandbox, 2).says("an interrupted update left").says("hermes-agent/.update-incomplete");
}

#[test]
fn maintain_holds_off_while_its_command_runs_and_verifies_afterwards() {
    let sandbox = watched("", "");
    let (begun, finish) = (sandbox.path("begun"), sandbox.path("finish"));
    sandbox.install_script("upgrade", "touch ~/begun; until [ -e ~/finish ]; do sleep 0.05; done");
    let maintain = sandbox.prober(&["maintain", "--", "upgrade"]).start();
    wait_for("the command", || begun.exists());
    stop_gateway(sandbox.home());
    check(&sandbox, 0).is_silent();
    assert_eq!(sandbox.home().starts(), 1);

    std::fs::write(finish, "").unwrap();
    maintain.wait().expect_code(0).says("hermes is up");
    assert!(sandbox.home().gateway().is_some());
}

#[test]
fn maintain_reports_its_commands_failure() {
    let sandbox = watched("", "");
    run(&sandbox, &["maintain", "--", "false"], 1).says("false failed: exit 1");
    run(&sandbox, &["maintain", "--", "no-such-program"], 3).says("cannot run no-such-program");
    kill_gateway(sandbox.home());
    check(&sandbox, 0).says("back online");
}

#[test]
fn after_a_reboot_it_starts_what_is_down_without_budget_and_says_so_once() {
    let sandbox = watched("restart_cooldown_seconds = 600\nmax_restarts_per_hour = 1", "");
    kill_gateway(sandbox.home());
    check(&sandbox, 0);
    kill_gateway(sandbox.home());
    edit_state(&sandbox, |state| state["state"]["last_step"]["boot"] = "an earlier boot".into());
    assert_eq!(check(&sandbox, 0).stdout, "hermes was started after the host rebooted\n");
    assert_eq!(status(&sandbox)["restarts"], 1);
}

#[test]
fn a_stepped_clock_neither_hurries_a_restart_nor_stretches_a_cooldown() {
    let sandbox = watched("restart_cooldown_seconds = 600", "");
    let last_run_was = |wall: &str| {
        edit_state(&sandbox, |state| state["state"]["last_step"]["wall"] = wall.into())
    };
    kill_gateway(sandbox.home());
    check(&sandbox, 0);
    kill_gateway(sandbox.home());
    last_run_was("2001-01-01T00:00:00Z");
    check(&sandbox, 2).says("too recent");
    last_run_was("2101-01-01T00:00:00Z");
    pass_time(&sandbox, 600);
    check(&sandbox, 0).says("back online");
}

#[test]
fn maintain_does_not_start_what_was_stopped_before_it() {
    let sandbox = watched("", "");
    stop_gateway(sandbox.home());
    run(&sandbox, &["maintain", "--", "true"], 0).says("stopped on purpose");
    assert_eq!(sandbox.home().starts(), 1);
}
