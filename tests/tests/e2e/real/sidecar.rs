//! The sidecar beside the real gateway.

use std::time::Instant;

use readiness_tests::real::{Lab, Mode, with_hermes};
use readiness_tests::{Running, Sidecar, wait_for, wait_for_ok};
use serde_json::{Value, json};

use super::{keys, measured};

/// The only fields of Hermes's report whose values may differ: the sidecar measures a disk as `df` does.
const DISK_FIGURES: [&str; 2] =
    ["/readiness/checks/disk/used_percent", "/readiness/checks/disk/free_bytes"];
/// What the sidecar leaves out of Hermes's report: addresses, Hermes's bookkeeping, and a copy of `api_server`.
const LEFT_OUT: [&str; 6] = [
    "/host",
    "/port",
    "/listener_base",
    "/writer_pid",
    "/writer_start_time",
    "/api_server/metrics",
];
const RUNS: &str = "/readiness/checks/background_queues/active_api_runs";

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn with_the_api_it_agrees_with_hermes_idle_and_busy_and_sees_it_die() {
    with_hermes(|lab| {
        let home = lab.home();
        let webhook = lab.enable_webhook(home);
        let gateway = home.enable_api().start_gateway();
        let sidecar = home.start_sidecar();
        let idle = agreed_report(lab, &sidecar);
        assert_eq!(idle["readiness"]["checks"]["gateway"]["connected_platforms"], 2);
        assert_eq!(idle.pointer(RUNS), Some(&json!(0)));

        lab.model.set(Mode::Hold);
        webhook.start_turn();
        lab.model.wait_for_completions(1);
        lab.start_run(home);
        lab.model.wait_for_completions(2);
        let busy = agreed_report(lab, &sidecar);
        assert_eq!(busy.pointer(RUNS), Some(&json!(1)));
        assert_eq!(busy["gateway_busy"], true);
        assert!(!busy.to_string().contains("127.0.0.1"), "{busy}");

        lab.model.set(Mode::Answer);
        wait_for("the run to end", || lab.own_report(home).pointer(RUNS) == Some(&json!(0)));
        assert_eq!(agreed_report(lab, &sidecar).pointer(RUNS), Some(&json!(0)));

        assert_death_shows(&gateway, &sidecar);
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn without_the_api_it_has_every_key_idle_and_busy_and_sees_it_die() {
    with_hermes(|lab| {
        // A gateway with no API has no report of its own, so a twin that has one gives the keys and verdicts.
        let twin = lab.add_home("twin");
        let twins_gateway = twin.enable_api().start_gateway();
        let mut theirs = lab.own_report(&twin);
        twins_gateway.kill();
        theirs["platforms"] = json!({});
        for of_api in ["api_server", "metrics_today"] {
            theirs[of_api] = Value::Null;
        }

        let home = lab.home();
        let webhook = lab.enable_webhook(home);
        let gateway = home.start_gateway();
        let sidecar = home.start_sidecar();
        sidecar.wait_for_status("/readyz", 200);
        let ours =
            sidecar.wait_for_report("Hermes's verdict", |ours| ours["status"] == theirs["status"]);
        assert_eq!(keys(&theirs).difference(&keys(&ours)).collect::<Vec<_>>(), [""; 0]);
        for verdict in keys(&theirs).iter().filter(|key| key.ends_with("/status")) {
            assert_eq!(ours.pointer(verdict), theirs.pointer(verdict), "{verdict}");
        }
        assert_eq!(ours["pid"], gateway.process().pid);
        assert_eq!(ours["platforms"]["webhook"]["state"], "connected");
        assert_eq!(ours["active_agents"], 0);
        let queues = &ours["readiness"]["checks"]["background_queues"];
        assert_eq!(queues["active_delegations"], 0);
        assert!(
            ours["version"].is_null() && queues["active_api_runs"].is_null(),
            "unknown is not zero: {ours}"
        );

        lab.model.set(Mode::Hold);
        webhook.start_turn();
        lab.model.wait_for_completions(1);
        let busy = sidecar.wait_for_report("the turn to count", |ours| ours["active_agents"] == 1);
        assert_eq!((&busy["gateway_busy"], &busy["status"]), (&json!(true), &theirs["status"]));
        lab.model.set(Mode::Answer);
        sidecar.wait_for_report("the turn to end", |ours| ours["active_agents"] == 0);

        assert_death_shows(&gateway, &sidecar);
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_delegation_counts_as_hermes_counts_it_from_the_api_and_from_the_database() {
    const COUNT: &str = "/readiness/checks/background_queues/active_delegations";
    with_hermes(|lab| {
        let home = lab.home();
        let webhook = lab.enable_webhook(home);
        home.append("config.yaml", "platform_toolsets: {webhook: [delegation]}\n");
        home.enable_api().start_gateway();
        let with_key = home.start_sidecar();
        with_key.wait_for_report("the API's counts", |ours| ours.pointer(RUNS) == Some(&json!(0)));
        home.append(".env", "API_SERVER_KEY=\n");
        let without_key = home.start_sidecar_with(|serve| serve.args(&["--listen", "0"]));
        let all_count = |count: u64| {
            let has_it = |report: &Value| report.pointer(COUNT) == Some(&json!(count));
            wait_for("Hermes's count", || has_it(&lab.own_report(home)));
            with_key.wait_for_report("the API's count", has_it);
            let ours = without_key.wait_for_report("the database's count", has_it);
            assert_eq!(ours.pointer(RUNS), Some(&Value::Null));
        };
        lab.model.set(Mode::Delegate);
        webhook.start_turn();
        all_count(1);
        lab.model.set(Mode::Answer);
        all_count(0);
    });
}

/// Waits until the sidecar has every key of Hermes's own report, with the same value.
#[track_caller]
fn agreed_report(lab: &Lab, sidecar: &Sidecar) -> Value {
    wait_for_ok("the two reports to agree", || {
        let (theirs, ours) = (lab.own_report(lab.home()), sidecar.report());
        let differs = |key: &String| !agree(key, theirs.pointer(key).unwrap(), ours.pointer(key));
        let is_kept = |key: &String| {
            !LEFT_OUT.iter().any(|it| key.ends_with(it) || key.contains(&format!("{it}/")))
        };
        match keys(&theirs).into_iter().filter(is_kept).find(differs) {
            Some(key) => Err(format!("they differ at {key}\nHermes: {theirs}\nours:   {ours}")),
            None => Ok(ours),
        }
    })
}

fn agree(key: &str, theirs: &Value, ours: Option<&Value>) -> bool {
    let instant = |value: &Value| value.as_str()?.parse::<jiff::Timestamp>().ok();
    ours.is_some_and(|ours| match theirs {
        Value::Object(_) => ours.is_object(),
        _ if DISK_FIGURES.contains(&key) => ours.is_number(),
        // Only its numbers are kept, since the rest is free text.
        Value::String(theirs) if key == "/version" => {
            ours.as_str().is_some_and(|ours| theirs.starts_with(ours))
        }
        // Hermes gives the time of each request.
        _ if key.ends_with("/last_heartbeat") => instant(ours).is_some(),
        _ if key.ends_with("_at") && !theirs.is_null() => {
            instant(ours).is_some() && instant(ours) == instant(theirs)
        }
        _ => ours == theirs,
    })
}

fn assert_death_shows(gateway: &Running, sidecar: &Sidecar) {
    sidecar.wait_for_status("/health", 200);
    let killed = Instant::now();
    gateway.kill();
    sidecar.wait_for_status("/health", 503);
    measured("from SIGKILL to a 503 on /health", killed);
    let report = sidecar.wait_for_report("a dead process", |ours| {
        ours["readiness"]["checks"]["process"]["state"] == "dead"
    });
    assert_eq!(report["status"], "degraded");
    assert_eq!(report["readiness"]["checks"]["gateway"]["connected_platforms"], 0);
}
