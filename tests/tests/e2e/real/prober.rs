//! The prober watching the real gateway.

use std::time::Instant;

use readiness_tests::http::{self, Response, Server};
use readiness_tests::real::{Lab, with_hermes};
use readiness_tests::{Home, Output, Process, Signal, binary, wait_for};

use super::measured;

/// Thresholds that spare a test the waits that are not its subject.
const BRISK: &str = "[thresholds]\nrecheck_interval_seconds = 1\nrestart_cooldown_seconds = 0\n";

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn one_run_with_no_environment_recovers_a_killed_gateway_that_has_the_api() {
    with_hermes(|lab| {
        recover_with_no_environment(lab, lab.home().enable_api());
        assert_eq!(http::get(&lab.home().api_url("/health")).status, 200);
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn one_run_with_no_environment_recovers_a_killed_gateway_that_has_no_port() {
    with_hermes(|lab| recover_with_no_environment(lab, lab.home()));
}

/// No flags, no config and no variables. The default port is free to use, since the network is the test's own.
fn recover_with_no_environment(lab: &Lab, home: &Home) {
    let old = home.start_gateway();
    let sidecar = home.start_sidecar_with(|command| command.env_remove("READINESS_LISTEN"));
    sidecar.wait_for_status("/readyz", 200);
    let killed = Instant::now();
    old.kill();
    sidecar.wait_for_status("/health", 503);

    lab.command("env").arg("-i").arg(binary("prober")).run().expect_code(0);
    assert_succeeded(home, old.process());
    sidecar.wait_for_status("/readyz", 200);
    measured("from SIGKILL to a new gateway serving, by one run", killed);
    assert_eq!(home.starts(), 2);
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_deliberate_stop_is_left_alone() {
    with_hermes(|lab| {
        let home = lab.home();
        lab.write_config(BRISK);
        let gateway = home.start_gateway();
        let sidecar = home.start_sidecar();
        sidecar.wait_for_status("/readyz", 200);
        check(lab).expect_code(0);

        home.hermes(&["gateway", "stop"]).run().expect_code(0);
        gateway.wait();
        sidecar.wait_for_status("/health", 503);
        let said: Vec<_> = (0..4).map(|_| check(lab).expect_code(0).stdout).collect();
        assert!(
            said[0].contains("stopped") && said[1..].concat().is_empty(),
            "it says so once: {said:?}"
        );
        assert_eq!((home.gateway(), home.starts()), (None, 1));
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn its_own_restart_that_fails_half_way_is_not_taken_for_a_deliberate_stop() {
    with_hermes(|lab| {
        let home = lab.home();
        let (hermes, mended) = (lab.bin().join("hermes"), lab.path("mended"));
        let body = format!(
            "[ -e {mended:?} ] && exec {hermes:?} gateway run --replace\n{hermes:?} gateway stop\nexit 1"
        );
        let script = lab.install_script("stop-and-fail", &body);
        let commands = format!("restart_command = [{script:?}]\nstart_command = [{script:?}]\n");
        lab.write_config(&format!("{BRISK}{}{commands}", target("hermes", home)));
        let old = home.start_gateway();
        home.start_sidecar().wait_for_status("/readyz", 200);
        check(lab).expect_code(0);

        lab.prober(&["restart"]).run().expect_code(2);
        old.wait();
        let state = home.state();
        assert!(
            state["gateway_state"] == "stopped" && state["restart_requested"] == false,
            "{state}"
        );

        lab.write("mended", "");
        check(lab).expect_code(0);
        assert_succeeded(home, old.process());
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_frozen_gateway_is_recovered() {
    with_hermes(|lab| {
        let home = lab.home();
        lab.write_config(&format!("{BRISK}hung_after_seconds = 3\n"));
        let old = home.start_gateway().process();
        let sidecar = home.start_sidecar();
        sidecar.wait_for_status("/readyz", 200);
        check(lab).expect_code(0);

        old.freeze();
        sidecar.wait_for_status("/health", 503);
        check(lab).expect_code(1);
        assert!(old.is_alive(), "one missed check is no reason to kill it");
        wait_for("a run that recovers it", || check(lab).code == 0);
        assert_succeeded(home, old);
        sidecar.wait_for_status("/readyz", 200);
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_dead_gateway_with_a_broken_config_stays_down_until_the_config_is_restored() {
    with_hermes(|lab| {
        let home = lab.home();
        let (discord, channel) = discord();
        lab.write_config(&format!("{BRISK}{channel}"));
        let old = home.start_gateway();
        let sidecar = home.start_sidecar();
        sidecar.wait_for_status("/readyz", 200);
        check(lab).expect_code(0);

        let good = home.read("config.yaml");
        home.append("config.yaml", "toolsets: [unclosed\n");
        old.kill();
        sidecar.wait_for_status("/health", 503);
        check(lab).expect_code(2);
        check(lab).expect_code(2);
        assert_eq!((home.gateway(), home.starts()), (None, 1));
        assert!(
            pages(&discord).contains("prober restore"),
            "the page gives the next step: {}",
            pages(&discord)
        );

        lab.prober(&["restore"]).run().expect_code(0);
        assert_eq!(home.read("config.yaml"), good);
        check(lab).expect_code(0);
        assert_succeeded(home, old.process());
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_fourth_crash_in_an_hour_is_escalated() {
    with_hermes(|lab| {
        let home = lab.home();
        let (discord, channel) = discord();
        lab.write_config(&format!("{BRISK}{channel}"));
        let mut gateway = home.start_gateway().process();
        check(lab).expect_code(0);
        for _ in 0..3 {
            gateway.kill();
            check(lab).expect_code(0);
            gateway = assert_succeeded(home, gateway);
        }

        let pages_before = discord.requests().len();
        gateway.kill();
        let escalation = check(lab).expect_code(2);
        assert!(escalation.stdout.contains("crash loop"), "{escalation:?}");
        assert!(
            discord.requests()[pages_before..].iter().any(|page| page.body.contains("crash loop"))
        );
        check(lab).expect_code(2);
        assert_eq!((home.gateway(), home.starts()), (None, 4));
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn of_two_homes_only_the_one_that_died_is_restarted() {
    with_hermes(|lab| {
        let (first, second) = (lab.home(), &lab.add_home("second"));
        lab.write_config(&format!("{BRISK}{}{}", target("first", first), target("second", second)));
        let [bystander, victim] = [first, second].map(|home| home.start_gateway().process());
        let sidecars = [first, second].map(Home::start_sidecar);
        for sidecar in &sidecars {
            sidecar.wait_for_status("/readyz", 200);
        }
        check(lab).expect_code(0);

        victim.kill();
        sidecars[1].wait_for_status("/health", 503);
        check(lab).expect_code(0);
        assert_succeeded(second, victim);
        assert_eq!((first.gateway(), first.starts()), (Some(bystander), 1));
        assert_eq!(sidecars[0].report()["pid"], bystander.pid);
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_gateway_in_another_pid_namespace_is_seen_alive_and_left_untouched() {
    with_hermes(|lab| {
        let home = lab.home();
        lab.write_config(BRISK);
        let keeper = lab.start_contained_gateway(home);
        assert_eq!(home.gateway(), None, "its pid means nothing out here");
        // Any `hermes` command from out here would delete these as stale.
        let records =
            || ["gateway.pid", "gateway.lock", "gateway-starts.log"].map(|file| home.read(file));
        let before = records();

        check(lab).expect_code(0);
        let sidecar = home.start_sidecar();
        sidecar.wait_for_status("/readyz", 200);
        assert_eq!(sidecar.report()["readiness"]["checks"]["process"]["state"], "alive");
        check(lab).expect_code(0);
        assert_ne!(lab.prober(&["restart", "--force"]).run().code, 0);

        assert!(keeper.is_alive());
        assert_eq!(records(), before);
        sidecar.wait_for_status("/readyz", 200);
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn the_daemon_recovers_a_killed_gateway_without_waiting_for_its_next_check() {
    with_hermes(|lab| {
        let home = lab.home();
        // Longer than the test would wait.
        lab.write_config("[thresholds]\ncheck_interval_seconds = 900\n");
        let old = home.start_gateway().process();
        let sidecar = home.start_sidecar();
        sidecar.wait_for_status("/readyz", 200);
        let daemon = lab.prober(&["daemon"]).start();
        wait_for("the daemon's first check", || {
            crate::prober::journal(lab).contains("as the last good config")
        });

        let killed = Instant::now();
        old.kill();
        let new = home.wait_for_gateway("running");
        sidecar.wait_for_report("the new gateway", |report| report["pid"] == new.pid);
        sidecar.wait_for_status("/readyz", 200);
        measured("from SIGKILL to a new gateway serving, by the daemon", killed);

        daemon.end_with(Signal::TERM).expect_code(0);
        lab.server(&["check"]).run().expect_code(0);
        assert_eq!(home.gateway(), Some(new));
    });
}

/// One run, as cron would make it.
#[track_caller]
pub(super) fn check(lab: &Lab) -> Output {
    lab.prober(&[]).under_cron().run()
}

/// Asserts that `old` is gone and another gateway is running, and returns that one.
#[track_caller]
fn assert_succeeded(home: &Home, old: Process) -> Process {
    assert_eq!(home.state()["gateway_state"], "running");
    old.expect_gone();
    home.gateway().expect("a new gateway is alive")
}

fn target(name: &str, home: &Home) -> String {
    format!(
        "[[target]]\nname = {name:?}\nkind = 'hermes'\nhome = {:?}\nurl = {:?}\n",
        home.path(),
        home.sidecar_url()
    )
}

/// A stand-in for a Discord webhook, and the config that pages it.
pub(super) fn discord() -> (Server, String) {
    let server = Server::start(|_| Response::new(200).with_json(&serde_json::json!({"id": "1"})));
    let channel = format!(
        "[[channel]]\nkind = 'discord'\nwebhook_url = {:?}\n",
        server.url("/api/webhooks/1/token")
    );
    (server, channel)
}

pub(super) fn pages(discord: &Server) -> String {
    discord.requests().into_iter().map(|page| page.body).collect()
}
