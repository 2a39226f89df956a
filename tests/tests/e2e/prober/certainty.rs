//! A death that is certain is acted on at once, and one that someone else may mend is not.
//!
//! `missed_checks_before_action` tells the two apart without a clock: the 60 checks here take seconds when
//! they are quick, and longer than any test may wait when they are not.

use readiness_tests::{Fault, Process, Sandbox, Signal, binary, wait_for, wait_for_some};

use super::{Adopted, Printed, check, journal, kill_gateway, run, status};

const MANY_CHECKS: &str = "missed_checks_before_action = 60";
const SLEEP: &str = "sh -c 'echo $$ >~/slept; exec sleep 1000'";

/// With none of the brisk thresholds that would turn the quick checks or the back-off off.
fn configured(thresholds: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_config(&format!("[thresholds]\nstable_after_seconds = 0\n{thresholds}\n"));
    sandbox
}

fn watched(thresholds: &str) -> Sandbox {
    let sandbox = configured(thresholds);
    sandbox.home().start_unsupervised_gateway();
    check(&sandbox, 0).is_silent();
    sandbox
}

fn saved_state(sandbox: &Sandbox) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(&super::state_files(sandbox)[0]).unwrap()).unwrap()
}

/// What the prober has saved as its next step.
fn saved_step(sandbox: &Sandbox) -> String {
    saved_state(sandbox)["state"]["status"]["next"].as_str().unwrap().into()
}

/// The process of [`SLEEP`], once a shell has come to it.
fn next_command(sandbox: &Sandbox) -> Adopted {
    Adopted(wait_for_some("the shell to go on", || {
        Process::with_pid(std::fs::read_to_string(sandbox.path("slept")).ok()?.trim().parse().ok()?)
    }))
}

/// Whether the first probe of a run takes the death for certain.
fn is_certain(sandbox: &Sandbox) -> bool {
    let streak = || saved_state(sandbox)["state"]["probes"]["streak"].take();
    let prober = sandbox.prober(&[]).start();
    let seen = wait_for_some("a failed check", || {
        Some(streak()).filter(|streak| streak["condition"] == "dead")
    });
    prober.kill();
    seen["is_quick"] == true
}

#[test]
fn a_certain_death_is_confirmed_quickly_and_the_backup_is_still_made() {
    let sandbox = watched(MANY_CHECKS);
    kill_gateway(sandbox.home());
    check(&sandbox, 0).says("was dead, was restarted, and is back online");
    let log = journal(&sandbox);
    let (started, saved) = (log.find("gateway run as process"), log.rfind("backup: "));
    assert!(started.is_some() && started < saved, "{log}");
}

#[test]
fn a_second_crash_is_restarted_after_the_back_off_and_pages_nobody() {
    let sandbox = watched("");
    for _ in 0..2 {
        kill_gateway(sandbox.home());
        let said = check(&sandbox, 0).stdout;
        assert!(said.contains("is back online") && !said.contains("too recent"), "{said}");
    }
    kill_gateway(sandbox.home());
    sandbox.prober(&[]).start();
    wait_for("the back-off", || saved_step(&sandbox).contains("the last restart was so recent"));
    run(&sandbox, &["status"], 2).says("the last restart was so recent");
    assert_eq!(sandbox.home().starts(), 3);
    run(&sandbox, &["reset"], 0);
    wait_for("the restart", || sandbox.home().starts() == 4);
}

#[test]
fn a_cooldown_that_is_inherited_from_guardian_angel_holds() {
    let sandbox = watched("");
    let inherited = r#"{"version": 2, "config": {"restart_cooldown_seconds": 600}}"#;
    sandbox.home().write("guardian-angel-state.json", inherited);
    kill_gateway(sandbox.home());
    check(&sandbox, 0);
    kill_gateway(sandbox.home());
    check(&sandbox, 2).says("the last restart was too recent");
}

#[test]
fn a_recheck_interval_that_was_set_holds_though_it_is_the_default() {
    let sandbox = watched(&format!("{MANY_CHECKS}\nrecheck_interval_seconds = 5"));
    kill_gateway(sandbox.home());
    assert!(!is_certain(&sandbox));
}

#[test]
fn a_lock_that_is_still_held_leaves_doubt() {
    let sandbox = configured(MANY_CHECKS);
    // Its parent never reaps it, and the zombie shows the death whoever holds the lock.
    let gateway = sandbox.home().start_unsupervised_gateway();
    check(&sandbox, 0);
    gateway.kill();
    let lock = std::fs::File::open(sandbox.home().join("gateway.lock")).unwrap();
    lock.lock().unwrap();
    assert!(!is_certain(&sandbox));
}

#[test]
fn a_start_by_hand_is_waited_for_in_its_own_home_only() {
    let sandbox = watched(MANY_CHECKS);
    let (home, other) = (sandbox.home(), sandbox.add_home(".hermes/profiles/other"));
    let loading = [Fault::SlowLaunch(1_000_000)];
    kill_gateway(home);
    other.set_faults(&loading);
    home.hermes(&["-p", "other", "gateway", "run"]).start();
    wait_for("the other home's process", || !other.invocations().is_empty());
    assert!(is_certain(&sandbox));

    home.set_next_faults(&loading);
    let newcomer = home.hermes(&["gateway", "run"]).start();
    wait_for("the new process", || home.invocations().len() == 2);
    let next = status(&sandbox)["next"].take();
    assert_eq!(next, "waits for the new process that someone else has started");
    let prober = sandbox.prober(&[]).start();
    wait_for("the prober to wait", || saved_step(&sandbox) == next);
    assert_eq!(home.invocations().len(), 2);

    newcomer.kill();
    prober.wait().expect_code(0).says("was restarted");
}

#[test]
fn a_shell_that_runs_it_in_a_loop_leaves_doubt() {
    let sandbox = configured(MANY_CHECKS);
    let script = format!("while :; do hermes gateway run; {SLEEP} || break; done");
    sandbox.command("sh").args(&["-c", &script]).start();
    let gateway = sandbox.home().wait_for_gateway("running");
    check(&sandbox, 0);
    gateway.kill();
    let _sleep = next_command(&sandbox);
    assert!(!is_certain(&sandbox));
}

/// The test itself is the supervisor.
#[test]
fn a_parent_that_may_start_it_again_goes_first_after_a_crash_and_after_a_hang() {
    let eager =
        "hung_after_seconds = 0\nmissed_checks_before_action = 1\nrecheck_interval_seconds = 0.05";
    let sandbox = configured(&format!("{eager}\nsupervisor_wait_seconds = '1h'"));
    let home = sandbox.home();
    let first = home.start_gateway();
    check(&sandbox, 0);
    first.kill();
    let prober = sandbox.prober(&[]).start();
    wait_for("the prober to wait", || saved_step(&sandbox).contains("more before it acts"));
    let second = home.start_gateway();
    prober.wait().expect_code(0);

    second.process().freeze();
    let prober = sandbox.prober(&[]).start();
    wait_for("the prober to have seen it go", || {
        !saved_state(&sandbox)["state"]["attempt"]["gone_since"].is_null()
    });
    let third = home.start_gateway();
    prober.wait().expect_code(0).says("back online");
    assert_eq!((home.gateway(), home.invocations().len()), (Some(third.process()), 3));
}

#[test]
fn the_shell_of_someone_who_ran_the_prober_leaves_no_doubt() {
    let sandbox = watched(MANY_CHECKS);
    let script = format!("\"$0\" restart; {SLEEP}; exit");
    sandbox.command("sh").args(&["-c", &script, binary("prober").to_str().unwrap()]).start();
    let _sleep = next_command(&sandbox);
    kill_gateway(sandbox.home());
    assert!(is_certain(&sandbox));
}

#[test]
fn the_daemon_watches_a_gateway_that_is_started_between_its_checks() {
    let sandbox = watched("check_interval_seconds = '1d'\nmissed_checks_before_action = 1");
    super::stop_gateway(sandbox.home());
    let daemon = sandbox.prober(&["daemon"]).start();
    wait_for("the notice", || daemon.stdout().contains("stopped on purpose"));
    let gateway = sandbox.home().start_unsupervised_gateway();
    wait_for("the daemon to see it", || !saved_step(&sandbox).contains("leaves it stopped"));
    gateway.kill();
    wait_for("the recovery", || daemon.stdout().contains("back online"));
    daemon.end_with(Signal::TERM).expect_code(0);
}

#[test]
fn the_daemon_watches_a_gateway_that_starts_while_it_cannot_tell() {
    let sandbox = configured("check_interval_seconds = '1d'");
    let (home, gateway) = (sandbox.home(), sandbox.home().start_gateway());
    wait_for("a heartbeat", || home.join("state/gateway.heartbeat").exists());
    check(&sandbox, 0);
    gateway.kill();
    // Hermes does this as it starts, a moment before it makes its own.
    std::fs::remove_file(home.join("gateway.lock")).unwrap();
    sandbox.prober(&["daemon"]).start();
    wait_for("the daemon's first run", || journal(&sandbox).contains("cannot tell"));
    home.start_gateway();
    wait_for("the daemon to see it", || saved_step(&sandbox) == "keeps watching");
}
