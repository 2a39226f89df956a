//! The stand-in gateway does what tests script. `real::fidelity` compares it with Hermes.

use std::fs;
use std::path::Path;
use std::time::Duration;

use readiness_tests::http::{self, Request};
use readiness_tests::{API_KEY, Fault, Sandbox, Signal, script, wait_for};

#[test]
fn a_second_gateway_is_refused_unless_it_takes_over() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let mut old = home.enable_api().start_gateway();
    home.hermes(&["gateway", "run"]).run().expect_code(1);
    for command in [&["gateway", "run", "--replace"][..], &["gateway", "restart"]] {
        let new = home.hermes(command).start();
        old.wait().expect_code(0);
        assert_eq!(home.wait_for_gateway("running"), new.process());
        assert_eq!(http::get(&home.api_url("/health")).status, 200);
        old = new;
    }
    assert_eq!(home.starts(), 3);
}

#[test]
fn a_takeover_kills_a_gateway_that_ignores_sigterm() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let old = home.start_gateway();
    home.set_present_faults(&[Fault::IgnoreSigterm]);
    home.set_faults(&[Fault::Impatient]);
    home.hermes(&["gateway", "stop"]).run().expect_code(0);
    home.hermes(&["gateway", "run", "--replace"]).start();
    old.wait().expect_code(137);
}

#[test]
fn a_takeover_that_dies_half_way_looks_like_a_deliberate_stop() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    home.set_faults(&[Fault::DieAfterTakeover]);
    home.hermes(&["gateway", "run", "--replace"]).run().expect_code(1);
    assert_eq!(home.state()["gateway_state"], "stopped");
    assert_eq!(home.state()["restart_requested"], false);
    home.start_gateway();
}

#[test]
fn a_fault_of_the_next_start_spares_the_one_after() {
    for (fault, code) in
        [(Fault::CrashAtStart, 1), (Fault::CrashAfter(0), 1), (Fault::FatalStartup, 78)]
    {
        let sandbox = Sandbox::new();
        let home = sandbox.home();
        home.set_next_faults(&[fault]);
        home.hermes(&["gateway", "run"]).run().expect_code(code);
        home.start_gateway().end_with(Signal::INT).expect_code(0);
    }
}

#[test]
fn a_running_gateway_follows_its_faults() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.set_faults(&[Fault::HangWhileStarting]);
    let gateway = home.hermes(&["gateway", "run"]).start();
    home.wait_for_gateway("starting");

    home.set_faults(&[
        Fault::PlatformRetrying("discord".into()),
        Fault::Busy(2),
        Fault::NoHeartbeat,
    ]);
    home.wait_for_gateway("running");
    assert_eq!(home.state()["platforms"]["discord"]["state"], "retrying");
    assert_eq!(home.state()["active_agents"], 2);
    assert!(!home.join("state/gateway.heartbeat").exists());

    home.set_faults(&[Fault::HangWhileDraining]);
    wait_for("the platform to connect", || {
        home.state()["platforms"]["discord"]["state"] == "connected"
    });
    wait_for("a heartbeat", || home.join("state/gateway.heartbeat").exists());
    gateway.process().signal(Signal::INT);
    home.wait_for_gateway("draining");
    home.set_faults(&[]);
    gateway.wait().expect_code(0);
}

#[test]
fn the_api_wants_its_key_records_requests_and_can_hang() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.enable_api().start_gateway();
    let detailed = Request::get(&home.api_url("/health/detailed"));
    assert_eq!(detailed.send().status, 401);
    assert_eq!(detailed.clone().bearer(API_KEY).send().json()["gateway_state"], "running");
    assert_eq!(home.api_requests().len(), 2);
    home.set_present_faults(&[Fault::ApiHangs]);
    assert!(detailed.try_send(Duration::from_millis(200)).is_err());
}

#[test]
fn the_active_profile_redirects_a_command_unless_it_is_pinned() {
    let sandbox = Sandbox::new();
    let (root, work) = (sandbox.home(), sandbox.add_home(".hermes/profiles/work"));
    root.write("active_profile", "work\n");
    let redirected = root.hermes(&["gateway", "run"]).start();
    let pinned = root.hermes(&["-p", "default", "gateway", "run"]).env("MARK", "1").start();
    assert_eq!(work.wait_for_gateway("running"), redirected.process());
    assert_eq!(root.wait_for_gateway("running"), pinned.process());

    let invocation = &root.invocations()[0];
    assert_eq!(invocation.args, ["-p", "default", "gateway", "run"]);
    assert_eq!(invocation.env["MARK"], "1");
    assert_eq!(invocation.cwd, sandbox.path(""));
    assert_eq!(invocation.descriptors[&0], Path::new("/dev/null"));
}

#[test]
fn it_exits_when_its_home_disappears() {
    let sandbox = Sandbox::new();
    let gateway = sandbox.home().start_gateway();
    fs::rename(sandbox.home().path(), sandbox.path("elsewhere")).unwrap();
    gateway.wait().expect_code(1);
}

#[test]
fn it_exits_when_the_test_that_owns_its_home_dies() {
    let sandbox = Sandbox::new();
    let owner =
        fs::File::open(sandbox.write(&format!("other/{}", script::OWNER_LOCK), "")).unwrap();
    owner.lock().unwrap();
    let hermes = sandbox.command("hermes").env("HERMES_HOME", sandbox.path("other"));
    let gateway = hermes.args(&["gateway", "run"]).start();
    wait_for("the gateway to start", || sandbox.path("other/state/gateway.heartbeat").exists());
    drop(owner);
    gateway.wait().expect_code(1);
}
