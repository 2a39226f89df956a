//! Deliberate stops with no supervisor, `prober stop` and `prober start`.

use readiness_tests::{Fault, Port, Sandbox, Signal, wait_for};
use serde_json::json;

use super::{
    Printed, check, configure, kill_gateway, pass_time, run, status, stop_itself, watched,
};

#[test]
fn a_gateway_that_stopped_itself_is_an_outage_to_both_programs() {
    let sandbox = watched("", "");
    stop_itself(sandbox.home());
    let report = sandbox.server(&["check", "--json"]).run().expect_code(2).json();
    let process = &report["readiness"]["checks"]["process"];
    assert_eq!((&process["state"], &process["detail"]), (&json!("dead"), &json!("stopped itself")));
    check(&sandbox, 0).says("was down (stopped itself: ").says("back online");
}

#[test]
fn a_stopped_gateway_stays_stopped_until_it_is_started() {
    let sandbox = watched("", "[[target]]\nleave_stopped = false");
    let home = sandbox.home();
    run(&sandbox, &["start"], 0).says("is up");
    run(&sandbox, &["stop"], 0).says("stopped on purpose");
    assert_eq!((home.gateway(), &home.state()["gateway_state"]), (None, &json!("stopped")));
    run(&sandbox, &["stop"], 0).says("stopped on purpose");
    (0..4).for_each(|_| check(&sandbox, 0).is_silent());
    assert_eq!(status(&sandbox)["sees"], "stopped on purpose, with `prober stop`");

    run(&sandbox, &["start"], 0);
    assert_eq!(home.starts(), 2);
    kill_gateway(home);
    check(&sandbox, 0).says("back online");
}

#[test]
fn the_order_ends_with_a_start_by_hand_even_one_that_no_run_saw_alive() {
    let sandbox = watched("", "");
    run(&sandbox, &["stop"], 0);
    sandbox.home().start_gateway().kill();
    check(&sandbox, 0).says("back online");
}

#[test]
fn a_hung_gateway_is_stopped_by_force() {
    let sandbox = watched("stop_timeout_seconds = 1", "");
    let gateway = sandbox.home().gateway().unwrap();
    sandbox.home().set_faults(&[Fault::HangWhileDraining]);
    gateway.freeze();
    run(&sandbox, &["stop"], 0).says("stopped on purpose");
    gateway.expect_gone();
    check(&sandbox, 0).is_silent();
}

#[test]
fn a_stop_resolves_the_page_of_a_recovery_that_failed() {
    let sandbox = watched("", "[[target]]\nrestart_command = ['false']\nstart_command = ['false']");
    kill_gateway(sandbox.home());
    check(&sandbox, 2);
    run(&sandbox, &["stop"], 0).says("stopped on purpose");
    check(&sandbox, 0).is_silent();
    run(&sandbox, &["start"], 2);
    check(&sandbox, 2);
}

#[test]
fn a_target_with_no_way_to_stop_it_can_be_stopped_by_hand_and_then_left() {
    let (sandbox, port) = (Sandbox::new(), Port::reserve());
    let home = sandbox.home();
    let target =
        |url| format!("[[target]]\nkind = 'http'\nurl = '{url}'\nrestart_command = ['true']");
    home.enable_api().start_gateway();
    configure(&sandbox, "", &target(home.api_url("/health")));
    run(&sandbox, &["stop"], 2).says("no way to stop it");

    configure(&sandbox, "hung_after_seconds = 0", &target(port.url("/health")));
    run(&sandbox, &["stop"], 0).says("stopped on purpose");
    (0..4).for_each(|_| check(&sandbox, 0).is_silent());
}

#[test]
fn a_gateway_that_finishes_its_turns_before_a_restart_is_left_to_it() {
    let sandbox = watched("missed_checks_before_action = 1\nstop_timeout_seconds = 1", "");
    let (home, gateway) = (sandbox.home(), sandbox.home().gateway().unwrap());
    home.set_present_faults(&[Fault::HangWhileDraining]);
    gateway.signal(Signal::USR1);
    wait_for("the drain", || home.state()["gateway_state"] == "draining");
    let state =
        || std::fs::File::options().append(true).open(home.join("gateway_state.json")).unwrap();
    for _ in 0..3 {
        state().set_modified(std::time::SystemTime::now()).unwrap();
        check(&sandbox, 0).is_silent();
        pass_time(&sandbox, 900);
    }

    state().set_modified(std::time::UNIX_EPOCH).unwrap();
    check(&sandbox, 1);
    pass_time(&sandbox, 300);
    home.set_next_faults(&[Fault::Impatient]);
    check(&sandbox, 0).says("back online");
    gateway.expect_gone();
}
