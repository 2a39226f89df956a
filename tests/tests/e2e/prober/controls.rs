//! An operator's controls, overlapping runs, and bad usage.

use readiness_tests::{Fault, Sandbox, wait_for};

use super::{
    Printed, check, configure, journal, kill_gateway, run, state_files, status, stop_gateway,
    watched,
};

#[test]
fn paused_it_pages_and_does_not_act_and_muted_it_acts_and_does_not_page() {
    let sandbox = watched("", "");
    run(&sandbox, &["pause", "30m"], 0);
    kill_gateway(sandbox.home());
    check(&sandbox, 0).says("the prober is paused");
    assert_eq!(sandbox.home().starts(), 1);
    run(&sandbox, &["resume"], 0);
    check(&sandbox, 0).says("back online");

    run(&sandbox, &["mute", "8h"], 0);
    kill_gateway(sandbox.home());
    check(&sandbox, 0).is_silent();
    assert_eq!(sandbox.home().starts(), 3);
}

#[test]
fn a_pause_expires() {
    let sandbox = watched("", "");
    run(&sandbox, &["pause", "1"], 0);
    kill_gateway(sandbox.home());
    wait_for("the restart", || check(&sandbox, 0).stdout.contains("back online"));
}

#[test]
fn a_restart_by_hand_spends_no_budget_and_starts_a_stopped_gateway() {
    let sandbox = watched("", "");
    run(&sandbox, &["restart"], 0).says("restarted on request");
    stop_gateway(sandbox.home());
    check(&sandbox, 0).says("stopped on purpose");
    run(&sandbox, &["restart"], 0).says("was started on request");
    assert_eq!((sandbox.home().starts(), &status(&sandbox)["restarts"]), (3, &0.into()));
}

#[test]
fn a_restart_by_hand_whose_command_fails_leaves_the_working_gateway_and_says_so() {
    let sandbox = watched("", "[[target]]\nrestart_command = ['false']");
    let old = sandbox.home().gateway();
    run(&sandbox, &["restart"], 1).says("restarting it failed");
    assert_eq!(sandbox.home().gateway(), old);
}

#[test]
fn overlapping_runs_make_one_restart() {
    let sandbox = watched("", "");
    kill_gateway(sandbox.home());
    let runs: Vec<_> = (0..6).map(|_| sandbox.prober(&[]).start()).collect();
    let told = runs.iter().filter(|run| run.wait().stdout.contains("back online")).count();
    assert_eq!((told, sandbox.home().invocations().len()), (1, 2));
}

#[test]
fn controls_work_while_another_run_is_busy() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    kill_gateway(home);
    home.set_faults(&[Fault::HangWhileStarting]);
    let busy = sandbox.prober(&[]).start();
    home.wait_for_gateway("starting");

    run(&sandbox, &["status"], 2).says("hermes: starting").says("waits for a healthy new process");
    for control in [&["mute", "1h"][..], &["resume"], &["reset"]] {
        run(&sandbox, control, 0);
    }
    wait_for("the busy run to take the reset", || journal(&sandbox).contains("were reset"));
    let restart = sandbox.prober(&["restart"]).start();
    wait_for("the request", || journal(&sandbox).contains("asked for a restart"));
    let request = state_files(&sandbox)[0].with_file_name("restart.json");
    wait_for("the restart under way to answer it", || !request.exists());
    run(&sandbox, &["signal-restart"], 0);
    run(&sandbox, &["pause", "1h"], 0);
    busy.wait().expect_code(0);
    restart.wait();
    assert_eq!(home.starts(), 2);
}

#[test]
fn two_homes_share_no_counters_and_no_controls() {
    let sandbox = Sandbox::new();
    let (first, second) = (sandbox.home(), sandbox.add_home(".hermes/profiles/work"));
    let targets = "[[target]]\nname = 'a'\nhome = '~/.hermes'\n[[target]]\nname = 'b'\nhome = '~/.hermes/profiles/work'";
    configure(&sandbox, "max_restarts_per_hour = 1", targets);
    first.start_gateway();
    let untouched = second.start_gateway().process();
    check(&sandbox, 0);
    kill_gateway(first);
    check(&sandbox, 0).says("a was dead");
    assert_eq!(second.gateway(), Some(untouched));

    run(&sandbox, &["pause", "1h", "--target", "A"], 0);
    kill_gateway(&second);
    check(&sandbox, 0).says("b was dead");
    assert_eq!(second.invocations()[1].args[..2], ["-p", "work"]);
    run(&sandbox, &["restart"], 3).says("--target NAME");
}

#[test]
fn status_says_where_each_threshold_came_from_and_guardian_angels_file_is_only_read() {
    let sandbox = watched("", "[[target]]\n[target.thresholds]\nhung_after_seconds = '3m'");
    let legacy =
        r#"{"version": 2, "config": {"max_restarts_per_hour": 5, "restart_cooldown_seconds": 77}}"#;
    sandbox.home().write("guardian-angel-state.json", legacy);
    run(&sandbox, &["status"], 0)
        .says("5 of 5 restarts left in 1 h")
        .says("max_restarts_per_hour = 5, from guardian-angel-state.json")
        .says("restart_cooldown_seconds = 0, from [thresholds]")
        .says("hung_after_seconds = 180, from [target.thresholds]");
    kill_gateway(sandbox.home());
    run(&sandbox, &["status"], 2).says("hermes: dead").says("restarts it");
    check(&sandbox, 0);
    assert_eq!(sandbox.home().read("guardian-angel-state.json"), legacy);
}

#[test]
fn guardian_angels_restarts_spend_the_budget() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", "");
    let restart = serde_json::json!({"time": jiff::Timestamp::now(), "action": "restart_gateway"});
    let state = serde_json::json!({"gateway": {"restart_history": [restart, restart, restart]}});
    sandbox.home().write("guardian-angel-state.json", state.to_string());
    sandbox.home().start_gateway().kill();
    check(&sandbox, 2).says("crash loop");
}

#[test]
fn bad_usage_is_named_and_exits_3() {
    let sandbox = Sandbox::new();
    for (arguments, message) in [
        (&["--dry-rn"][..], "--dry-run"),
        (&["stauts"], "status"),
        (&["pause", "soon"], "not a duration"),
        (&["pause", "90d"], "from 1s to 30d"),
        (&["--url", "127.0.0.1"], "--url must be an address"),
        (&["--target", "hermse"], "did you mean hermes?"),
        (&["--config", "/no/such.toml"], "/no/such.toml is missing"),
        (&["--home", "/no/such/home", "pause", "1h"], "there is no folder /no/such/home"),
        (&["restore"], "the last good config is missing"),
    ] {
        run(&sandbox, arguments, 3).says(message);
    }
    run(&sandbox, &["--help"], 0).says("Examples:");
}
