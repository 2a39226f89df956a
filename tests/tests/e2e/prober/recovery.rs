//! The ladder.

use readiness_tests::{Fault, Sandbox, Signal, wait_for};

use super::{
    Printed, check, configure, journal, kill_gateway, pass_time, run, stop_gateway, watched,
};

fn commands(sandbox: &Sandbox) -> Vec<String> {
    sandbox
        .home()
        .invocations()
        .iter()
        .skip(1)
        .map(|invocation| invocation.args.join(" "))
        .collect()
}

#[test]
fn a_dead_gateway_is_replaced_under_cron_by_one_that_has_nothing_of_the_probers() {
    let sandbox = watched("", "[[target]]\nenv = { WANTED = 'yes' }");
    let home = sandbox.home();
    home.write("active_profile", "other");
    kill_gateway(home);

    let prober = sandbox
        .prober(&[])
        .under_cron()
        .env("READINESS_TOKEN", "a-secret-of-the-probers")
        .env("OTHER", "1");
    prober.run().expect_code(0).says("hermes was dead, was restarted, and is back online");

    let started = home.invocations().pop().unwrap();
    assert_eq!(started.args.join(" "), "-p default gateway run", "it has nothing to replace");
    assert_eq!(home.gateway(), Some(started.process), "it outlives the prober");
    assert_eq!(started.session, started.process.pid);
    assert_eq!(
        (&*started.env["HERMES_HOME"], &*started.env["WANTED"]),
        (home.path().to_str().unwrap(), "yes")
    );
    assert!(!started.env.keys().any(|name| name.starts_with("READINESS") || name == "OTHER"));
    let open: Vec<_> = started
        .descriptors
        .values()
        .map(|path| path.file_name().unwrap().to_str().unwrap())
        .collect();
    assert_eq!(open, ["null", "output.log", "output.log"]);
    check(&sandbox, 0).is_silent();
}

#[test]
fn without_rechecks_it_takes_three_runs() {
    let sandbox = watched("recheck_interval_seconds = 0", "");
    kill_gateway(sandbox.home());
    check(&sandbox, 1).says("1 of 3");
    check(&sandbox, 1).says("2 of 3");
    assert_eq!(sandbox.home().starts(), 1);
    check(&sandbox, 0).says("back online");
}

#[test]
fn when_level_1_fails_level_2_starts_afresh_and_both_are_one_restart() {
    let sandbox = watched("", "");
    kill_gateway(sandbox.home());
    sandbox.home().set_next_faults(&[Fault::CrashAtStart]);
    check(&sandbox, 0).says("graceful restart: exit 1").says("fresh start: worked");
    assert_eq!(commands(&sandbox), ["-p default gateway run"; 2]);
    assert_eq!(run(&sandbox, &["status", "--json"], 0).json()["targets"][0]["restarts"], 1);
}

#[test]
fn when_both_levels_fail_it_pages_once_and_waits_out_the_cooldown() {
    let sandbox = watched("restart_cooldown_seconds = 600", "");
    kill_gateway(sandbox.home());
    sandbox.home().set_faults(&[Fault::CrashAtStart]);
    check(&sandbox, 2).says("hermes is dead: restarting it failed");
    run(&sandbox, &["--quiet"], 2).is_silent();
    assert_eq!(commands(&sandbox).len(), 2);

    sandbox.home().set_faults(&[]);
    sandbox.home().start_gateway();
    check(&sandbox, 0).says("is back online after");
}

#[test]
fn a_command_that_succeeds_proves_nothing() {
    let sandbox = watched(
        "restart_grace_period_seconds = 1",
        "[[target]]\nrestart_command = ['true']\nstart_command = ['true']",
    );
    kill_gateway(sandbox.home());
    check(&sandbox, 2).says("not healthy within 1 s");
}

#[test]
fn a_gateway_that_dies_within_the_cooldown_is_paged_and_not_restarted() {
    let sandbox = watched("restart_cooldown_seconds = 600", "");
    kill_gateway(sandbox.home());
    check(&sandbox, 0);
    kill_gateway(sandbox.home());
    check(&sandbox, 2).says("the last restart was too recent");
    assert_eq!(sandbox.home().starts(), 2);
}

#[test]
fn the_fourth_crash_in_an_hour_escalates_until_a_reset() {
    let sandbox = watched("", "");
    for _ in 0..3 {
        kill_gateway(sandbox.home());
        check(&sandbox, 0);
    }
    kill_gateway(sandbox.home());
    check(&sandbox, 2).says("crash loop, 3 restarts in 1 h");
    assert_eq!(sandbox.home().starts(), 4);
    run(&sandbox, &["reset"], 0);
    check(&sandbox, 0).says("is back online after");
}

#[test]
fn restarts_by_others_make_a_crash_loop_but_not_those_before_the_first_run() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", "");
    let crash_and_return = || {
        sandbox.home().gateway().inspect(|gateway| gateway.kill());
        sandbox.home().start_gateway();
    };
    (0..6).for_each(|_| crash_and_return());
    check(&sandbox, 0).is_silent();
    (0..3).for_each(|_| crash_and_return());
    check(&sandbox, 0).is_silent();
    crash_and_return();
    check(&sandbox, 2).says("keeps crashing");
    run(&sandbox, &["reset"], 0);
    check(&sandbox, 0).says("back online");
}

#[test]
fn a_deliberate_stop_is_reported_once_and_left_alone_unless_set_otherwise() {
    let sandbox = watched("", "");
    stop_gateway(sandbox.home());
    check(&sandbox, 0).says("stopped on purpose");
    check(&sandbox, 0).is_silent();
    assert_eq!(sandbox.home().starts(), 1);

    configure(&sandbox, "", "[[target]]\nleave_stopped = false");
    check(&sandbox, 0).says("back online");
}

#[test]
fn a_restart_of_our_own_that_fails_half_way_is_no_deliberate_stop() {
    let sandbox = watched("", "[[target]]\nstart_command = ['false']");
    sandbox.home().set_next_faults(&[Fault::DieAfterTakeover]);
    run(&sandbox, &["restart"], 2).says("restarting it failed");
    assert_eq!(sandbox.home().state()["gateway_state"], "stopped");
    check(&sandbox, 0).says("is back online after");
    assert!(!journal(&sandbox).contains("left stopped"));
}

#[test]
fn a_home_that_never_had_a_gateway_is_reported_and_nothing_is_started_or_made_in_it() {
    let sandbox = Sandbox::new();
    check(&sandbox, 3).says("no gateway found");
    assert!(
        sandbox.home().invocations().is_empty()
            && !sandbox.home().join("guardian-backups").exists()
    );
}

#[test]
fn a_missing_hermes_is_named_and_spends_no_budget() {
    let sandbox = watched("", "");
    kill_gateway(sandbox.home());
    std::fs::remove_dir_all(sandbox.bin()).unwrap();
    check(&sandbox, 2).says("`hermes` was not found");
    assert_eq!(run(&sandbox, &["status", "--json"], 2).json()["targets"][0]["restarts"], 0);
}

#[test]
fn a_dry_run_says_what_it_would_do_and_writes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway().kill();
    run(&sandbox, &["--dry-run"], 2).says("would restart: ").says("gateway run\n");
    assert!(commands(&sandbox).is_empty() && !sandbox.state_dir().exists());
    assert!(!sandbox.home().join("guardian-backups").exists());
    run(&sandbox, &["--dry-run", "backup"], 3).says("--dry-run is only for");
}

#[test]
fn a_frozen_gateway_is_restarted_after_its_time_and_its_children_go_with_it() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    configure(&sandbox, "hung_after_seconds = 120", "");
    home.set_next_faults(&[Fault::Child, Fault::ChildInOwnSession]);
    let old = home.start_gateway().process();
    wait_for("the children", || home.children().len() == 2);
    old.freeze();
    for _ in 0..4 {
        check(&sandbox, 1).says("hung (suspended by a signal)");
    }
    pass_time(&sandbox, 120);
    home.set_next_faults(&[Fault::Impatient]);
    check(&sandbox, 0).says("was hung");
    old.expect_gone();
    home.children().into_iter().for_each(|child| child.expect_gone());
}

#[test]
fn a_gateway_that_outlasts_level_1_and_ignores_sigterm_is_killed() {
    let thresholds =
        "missed_checks_before_action = 1\nhung_after_seconds = 0\nstop_timeout_seconds = 1";
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    configure(&sandbox, thresholds, "");
    home.set_next_faults(&[Fault::IgnoreSigterm]);
    let old = home.start_gateway().process();
    old.freeze();
    home.set_next_faults(&[Fault::HangBeforeTakeover]);
    check(&sandbox, 0).says("the old process was still there");
    old.expect_gone();
    home.invocations()[1].process.expect_gone();
}

#[test]
fn a_gateway_that_hangs_while_starting_or_draining_gets_its_grace_and_no_more() {
    for fault in [Fault::HangWhileStarting, Fault::HangWhileDraining] {
        let sandbox = Sandbox::new();
        let home = sandbox.home();
        configure(&sandbox, "hung_after_seconds = 0", "");
        home.set_next_faults(std::slice::from_ref(&fault));
        let old = home.hermes(&["gateway", "run"]).start().process();
        if fault == Fault::HangWhileDraining {
            home.wait_for_gateway("running").signal(Signal::TERM);
        }
        home.wait_for_gateway(if fault == Fault::HangWhileDraining {
            "draining"
        } else {
            "starting"
        });
        (0..4).for_each(|_| drop(check(&sandbox, 1)));
        assert!(old.is_alive());

        pass_time(&sandbox, 300);
        home.set_next_faults(&[Fault::Impatient]);
        check(&sandbox, 0).says("back online");
        old.expect_gone();
    }
}

#[test]
fn a_stop_that_a_frozen_gateway_never_took_in_is_still_deliberate() {
    let sandbox = watched("missed_checks_before_action = 1\nhung_after_seconds = 0", "");
    let home = sandbox.home();
    home.set_faults(&[Fault::Impatient]);
    home.gateway().unwrap().freeze();
    home.hermes(&["gateway", "stop"]).run().expect_code(0);
    check(&sandbox, 2).says("`hermes gateway stop` was run");
    kill_gateway(home);
    check(&sandbox, 0).says("stopped on purpose");
    assert_eq!(home.starts(), 1);
}

#[test]
fn a_restart_command_that_leaves_a_working_gateway_alone_does_not_outlive_its_climb() {
    let sandbox = watched("missed_checks_before_action = 1\nhung_after_seconds = 0", "");
    let (home, old) = (sandbox.home(), sandbox.home().gateway().unwrap());
    home.set_next_faults(&[Fault::HangBeforeTakeover]);
    old.freeze();
    let prober = sandbox.prober(&[]).start();
    wait_for("the restart command", || home.invocations().len() == 2);
    old.signal(Signal::CONT);
    wait_for("it to be seen up", || journal(&sandbox).matches("is up").count() == 2);
    run(&sandbox, &["pause", "1h"], 0);
    prober.wait();
    assert!(old.is_alive() && !home.invocations()[1].process.is_alive());
}

#[test]
fn logs_shows_why_a_start_failed_before_it_could_log() {
    let commands = "[[target]]\nrestart_command = ['broken']\nstart_command = ['broken']";
    let sandbox = watched("", commands);
    sandbox.install_script("broken", "echo 'no module named yaml'; echo 'giving up'; exit 1");
    sandbox.home().log("WARNING gateway.run: an old warning");
    run(&sandbox, &["logs"], 0).says("an old warning");
    kill_gateway(sandbox.home());
    check(&sandbox, 2).says("giving up");
    run(&sandbox, &["logs"], 0).says("no module named yaml");
}
