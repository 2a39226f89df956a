//! What must hold under every supervisor.

use std::net::TcpListener;
use std::time::Instant;
use std::{env, fs};

use readiness_tests::{API_KEY, Process, http, wait_for};

use super::Rig;
use super::site::{ON_PURPOSE, Site};
use crate::real::measured;

/// Names some of the scenarios, with commas between them, to run in place of all.
const CHOSEN: &str = "READINESS_SCENARIOS";

/// The gateway's usual port is free to use, since the network is the test's own.
const API_PORT: u16 = 8642;

/// It is given a gateway that the prober has found well, and must leave one running.
type Scenario = fn(&Site<'_>, &dyn Rig, Process);

const TABLE: &[(&str, Scenario)] = &[
    ("crash", crash),
    ("hang", hang),
    ("deliberate_stop", deliberate_stop),
    ("crash_loop", crash_loop),
    ("broken_install", broken_install),
    ("restart", restart),
    ("stop_and_start", stop_and_start),
    ("failed_upgrade", failed_upgrade),
    // This comes last, since it turns the API on.
    ("fatal_config", fatal_config),
];

/// Runs the table.
pub(super) fn run(site: &Site<'_>, rig: &dyn Rig) {
    let chosen = env::var(CHOSEN).unwrap_or_default();
    let names: Vec<_> = if chosen.is_empty() {
        TABLE.iter().map(|(name, _)| *name).collect()
    } else {
        chosen.split(',').collect()
    };
    run_only(&names, site, rig);
}

pub(super) fn run_only(names: &[&str], site: &Site<'_>, rig: &dyn Rig) {
    site.wait_for_gateway();
    let mut gateway = site.check_until_well();
    for name in names {
        let row = TABLE.iter().find(|(known, _)| known == name);
        let (_, scenario) = row.unwrap_or_else(|| panic!("there is no scenario `{name}`"));
        let began = Instant::now();
        scenario(site, rig, gateway);

        site.set_thresholds("");
        site.prober(&["reset"]).expect_code(0);
        gateway = site.check_until_well();
        site.lookout.assert_only_those_of(rig);
        measured(&format!("for the scenario {name}"), began);
    }
}

/// The supervisor mends it, and the prober does not get in the way.
fn crash(site: &Site<'_>, _: &dyn Rig, old: Process) {
    let (launches, alarms) = (site.launches(), site.alarms());
    old.kill();
    site.check_until_well();
    assert_eq!((site.launches(), site.alarms()), (launches + 1, alarms));
}

/// No supervisor notices a hang.
fn hang(site: &Site<'_>, _: &dyn Rig, old: Process) {
    site.set_thresholds("hung_after_seconds = 1\nmissed_checks_before_action = 2");
    let launches = site.launches();
    old.freeze();
    site.check().expect_code(1);
    site.check_until_well();
    old.expect_gone();
    assert_eq!(site.launches(), launches + 1);
}

fn deliberate_stop(site: &Site<'_>, rig: &dyn Rig, old: Process) {
    site.set_thresholds("supervisor_wait_seconds = 1");
    let earlier = site.notices().len();
    rig.stop();
    old.expect_gone();
    site.assert_left_stopped();
    let said = site.notices().split_off(earlier);
    assert!(
        said.len() == 1 && said[0].to_string().contains(ON_PURPOSE),
        "it says so once: {said:?}"
    );

    rig.start();
    site.wait_for_gateway();
}

/// The supervisor brings it back each time, so that no run ever finds it down.
fn crash_loop(site: &Site<'_>, _: &dyn Rig, mut gateway: Process) {
    site.set_thresholds("max_restarts_per_hour = 1");
    let (launches, earlier) = (site.launches(), site.alarms().len());
    for _ in 0..2 {
        gateway.kill();
        gateway = site.wait_for_gateway();
    }
    assert_ne!(site.check().code, 0);
    let alarms = site.alarms().split_off(earlier);
    assert!(alarms.concat().contains("crash loop"), "{alarms:?}");
    assert_eq!(site.launches(), launches + 2);
}

/// A crash loop in which no gateway lives to write a file, and which some supervisors give up on.
fn broken_install(site: &Site<'_>, rig: &dyn Rig, old: Process) {
    with_broken_install(site, rig, || old.kill());
}

/// A start that fails ends a `prober stop`, though no run saw a process.
fn failed_upgrade(site: &Site<'_>, rig: &dyn Rig, _: Process) {
    site.prober(&["stop"]).expect_code(0);
    site.assert_left_stopped();
    with_broken_install(site, rig, || rig.try_to_start());
}

fn with_broken_install(site: &Site<'_>, rig: &dyn Rig, cause_start: impl FnOnce()) {
    site.set_thresholds("supervisor_wait_seconds = 1\nrestart_grace_period_seconds = 3");
    let package = site.overlay().join("hermes_cli");
    site.owner.write(package.join("__init__.py"), "raise ImportError('half updated')\n");
    cause_start();
    wait_for("the supervisor to give up, if it ever does", || rig.has_given_up() != Some(false));
    site.check_until_paged();
    wait_for("the supervisor to give up again", || rig.has_given_up() != Some(false));

    site.set_thresholds("supervisor_wait_seconds = 1");
    fs::remove_dir_all(package).unwrap();
    site.check_until_well();
    assert_page_is_resolved(site);
}

/// Each rig leaves a gateway down that exits 78, as Hermes's own services do.
fn fatal_config(site: &Site<'_>, _: &dyn Rig, old: Process) {
    site.set_thresholds("supervisor_wait_seconds = 1");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    site.set_variable("API_SERVER_KEY", API_KEY);
    site.set_variable("API_SERVER_PORT", taken.local_addr().unwrap().port());
    old.kill();
    wait_for("a gateway to fail at its start", || {
        site.state()["gateway_state"] == "startup_failed"
            && site.lookout.gateways().iter().all(|gateway| !gateway.process.is_alive())
    });
    let alarms = site.check_until_paged();
    let launches = site.launches();
    assert!(alarms.contains("a restart would fail"), "{alarms}");
    site.check().expect_code(2);
    assert_eq!(site.launches(), launches);

    site.set_variable("API_SERVER_PORT", API_PORT);
    site.check_until_well();
    assert_eq!(http::get(&format!("http://127.0.0.1:{API_PORT}/health")).status, 200);
    assert_eq!(site.launches(), launches + 1);
    assert_page_is_resolved(site);
}

fn restart(site: &Site<'_>, _: &dyn Rig, old: Process) {
    let launches = site.launches();
    site.prober(&["restart"]).expect_code(0);
    assert!(!old.is_alive(), "the command returns only once the old process has gone");
    assert!(site.gateway().is_some(), "{}", site.state());
    assert_eq!(site.launches(), launches + 1);
}

fn stop_and_start(site: &Site<'_>, _: &dyn Rig, old: Process) {
    site.set_thresholds("supervisor_wait_seconds = 1");
    let launches = site.launches();
    site.prober(&["stop"]).expect_code(0);
    assert!(!old.is_alive(), "the command returns only once the process has gone");
    site.assert_left_stopped();

    site.prober(&["start"]).expect_code(0);
    assert!(site.gateway().is_some(), "{}", site.state());
    assert_eq!(site.launches(), launches + 1);
}

/// Writes a service that has no `finish` script, and that is down until it is asked for.
pub(super) fn write_single_run(site: &Site<'_>, service: &str) {
    site.owner.write_script(&format!("{service}/run"), "cd\nexec hermes gateway run");
    site.owner.write(format!("{service}/down"), "");
}

/// For such a service, which `run_once` starts with no order to keep it up.
pub(super) fn a_single_run(site: &Site<'_>, rig: &dyn Rig, run_once: impl Fn()) {
    site.set_thresholds("supervisor_wait_seconds = 1");
    let start = || {
        run_once();
        site.wait_for_gateway();
        site.check_until_well()
    };
    let stopped = start();
    rig.stop();
    stopped.expect_gone();
    site.assert_left_stopped();

    // Once it is kept up again, a stop that takes a kill is a stop.
    let hung = start();
    rig.start();
    site.check_until_well();
    hung.freeze();
    rig.stop();
    hung.kill();
    site.assert_left_stopped();

    let crashed = start();
    crashed.kill();
    assert_ne!(site.check_until_well(), crashed);
    site.lookout.assert_only_those_of(rig);
}

#[track_caller]
pub(super) fn assert_page_is_resolved(site: &Site<'_>) {
    let last = site.notices().pop().unwrap();
    assert!(last["kind"] == "resolved" && last.to_string().contains("back online"), "{last}");
}
