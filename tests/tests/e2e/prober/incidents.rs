//! The incident history, and the upper rungs for a target that is not on Maestro.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use readiness_tests::http::{Response, Server};
use readiness_tests::{Fault, Sandbox, wait_for};
use serde_json::{Value, json};

use super::{
    Printed, check, configure, kill_gateway, pass_time, run, state_files, stop_gateway, watched,
};

pub(crate) fn incidents(sandbox: &Sandbox) -> Vec<Value> {
    run(sandbox, &["incidents", "--json"], 0).json()["incidents"].as_array().unwrap().clone()
}

pub(crate) fn latest_id(sandbox: &Sandbox) -> String {
    incidents(sandbox)[0]["incident_id"].as_str().unwrap().into()
}

/// The latest incident's timeline, as `soft-restart started`.
pub(crate) fn timeline(sandbox: &Sandbox) -> Vec<String> {
    let shown = run(sandbox, &["incidents", &latest_id(sandbox), "--json"], 0).json();
    let words = |it: &Value| {
        [&it["event"], &it["result"]].map(|it| it.as_str().unwrap_or_default()).join(" ")
    };
    shown["timeline"].as_array().unwrap().iter().map(|it| words(it).trim().into()).collect()
}

/// A service that answers with whatever status is stored.
fn service(sandbox: &Sandbox, thresholds: &str, rest: &str) -> (Server, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(200));
    let shared = Arc::clone(&status);
    let server = Server::start(move |_| Response::new(shared.load(Ordering::SeqCst)));
    configure(
        sandbox,
        thresholds,
        &format!("[[target]]\nkind = 'http'\nurl = '{}'\n{rest}", server.url("/")),
    );
    check(sandbox, 0).is_silent();
    (server, status)
}

#[test]
fn a_lone_gateway_gets_its_history_and_meets_nothing_of_teams() {
    let sandbox = watched("", "");
    run(&sandbox, &["restart"], 0);
    run(&sandbox, &["incidents"], 0).says("No incidents in the last 30 d");
    assert!(!sandbox.state_dir().join("incident-log.jsonl").exists());

    kill_gateway(sandbox.home());
    sandbox.home().set_next_faults(&[Fault::CrashAtStart]);
    check(&sandbox, 0);
    let id = latest_id(&sandbox);
    assert!(id.starts_with("inc-20") && id.ends_with("-001"), "{id}");
    let steps = "opened, soft-restart started, soft-restart failed, hard-restart started, \
                 hard-restart pending, hard-restart success, closed";
    assert_eq!(timeline(&sandbox).join(", "), steps);
    run(&sandbox, &["incidents"], 0)
        .says("recoverable")
        .says("dead: recovered in")
        .says("mean time to recover");
    run(&sandbox, &["incidents", &id.to_uppercase()], 0).says("its process or session was missing");
    run(&sandbox, &["incidents", "inc-1"], 3).says("there is no such incident");

    let shown = [&["status"][..], &["status", "--json"], &["doctor", "--here"]]
        .map(|args| sandbox.prober(args).run().stdout);
    let all = shown.concat() + &fs::read_to_string(&state_files(&sandbox)[0]).unwrap();
    for word in ["team", "maestro", "handoff", "approv"] {
        assert!(!all.replace("/teams/", "").to_lowercase().contains(word), "{word} in {all}");
    }
}

#[test]
fn three_transient_failures_are_reported_once_and_make_the_figures() {
    let sandbox = Sandbox::new();
    let (_server, status) = service(&sandbox, "", "");
    for round in 1..=4 {
        pass_time(&sandbox, 540);
        check(&sandbox, 0);
        status.store(503, Ordering::SeqCst);
        check(&sandbox, 1);
        pass_time(&sandbox, 60);
        status.store(200, Ordering::SeqCst);
        assert_eq!(check(&sandbox, 0).stdout.contains("3 brief failures within 1 h"), round == 3);
    }
    let all = run(&sandbox, &["incidents", "--json"], 0).json();
    assert!(
        all["incidents"].as_array().unwrap().iter().all(|it| it["failure_type"] == "transient")
    );
    let figure = |name: &str| all["targets"][0][name].as_f64().unwrap();
    // The runs themselves add a time that depends on the machine.
    assert!(
        figure("down_seconds") >= 240.0
            && figure("watched_seconds") >= figure("down_seconds") + 2159.0
    );
    assert_eq!(figure("mean_seconds_to_recover"), (figure("down_seconds") / 4.0).floor());
    let uptime = 100.0 * (1.0 - figure("down_seconds") / figure("watched_seconds"));
    // Both counts are rounded down to seconds.
    assert!((figure("uptime_percent") - uptime).abs() < 0.06);
}

#[test]
fn an_outage_is_recoverable_after_five_minutes_and_terminal_after_two_hours() {
    let sandbox = Sandbox::new();
    let (_server, status) = service(&sandbox, "", "");
    status.store(503, Ordering::SeqCst);
    check(&sandbox, 1);
    pass_time(&sandbox, 301);
    status.store(200, Ordering::SeqCst);
    check(&sandbox, 0);
    status.store(503, Ordering::SeqCst);
    check(&sandbox, 1);
    pass_time(&sandbox, 7200);
    check(&sandbox, 1);
    let classes: Vec<_> = incidents(&sandbox)
        .iter()
        .map(|it| json!([it["failure_type"], it["recovery_result"]]))
        .collect();
    assert_eq!(classes, [json!(["terminal", "pending"]), json!(["recoverable", "success"])]);
    run(&sandbox, &["approve", &latest_id(&sandbox)], 3).says("no replacement waits");
}

#[test]
fn the_logs_go_where_they_are_set_to_survive_a_torn_write_and_stay_bounded() {
    let sandbox = Sandbox::new();
    sandbox.write_config("incident_dir = '~/health'\n[thresholds]\nrecheck_interval_seconds = 0.05\nstable_after_seconds = 0\nrestart_cooldown_seconds = 0");
    sandbox.home().start_gateway();
    let crash = || {
        check(&sandbox, 0);
        kill_gateway(sandbox.home());
        check(&sandbox, 0);
    };
    crash();
    let log = sandbox.path("health/incident-log.jsonl");
    let text = fs::read_to_string(&log).unwrap();
    let first: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
    let fields = "version incident_id timestamp agent failure_type failure_cause detection_method symptoms \
                  classification_reasoning recovery_action recovery_result time_to_recovery escalated_to notes";
    fields.split(' ').for_each(|field| assert!(first.get(field).is_some(), "{field}"));

    fs::write(&log, format!("{text}{}\n{}", " ".repeat(1 << 20), &text[..40])).unwrap();
    crash();
    assert!(
        fs::metadata(&log).unwrap().len() < 4096
            && sandbox.path("health/incident-log.jsonl.1").exists()
    );
    assert_eq!(timeline(&sandbox)[0], "opened");
    run(&sandbox, &["incidents"], 0)
        .says("2 incident(s)")
        .says("1 line(s) of the log could not be read");
}

#[test]
fn the_resource_command_runs_once_when_a_full_disk_blocks_the_restart() {
    let rest = "[[target]]\nresource_command = ['free-up']\n\
                [[host_check]]\nkind = 'disk'\npath = '~'\nmin_free = '900000GB'\nblocks = 'hermes'";
    let sandbox = Sandbox::new();
    configure(&sandbox, "", rest);
    sandbox.install_script("free-up", "echo \"$PROBER_TARGET $PROBER_RESOURCE\" >>~/freed");
    sandbox.home().start_gateway();
    check(&sandbox, 1);
    assert!(!sandbox.path("freed").exists());
    kill_gateway(sandbox.home());
    check(&sandbox, 2);
    check(&sandbox, 2);
    assert_eq!(fs::read_to_string(sandbox.path("freed")).unwrap(), "hermes disk\n");
    assert_eq!(
        timeline(&sandbox),
        ["opened", "resource-adjustment started", "resource-adjustment success"]
    );
}

/// A gateway whose restarts have failed three times, and whose `replace_command` is this script.
fn failed_for_good(script: &str) -> (Sandbox, String) {
    let rest = "[team]\nproject_dir = '~/project'\n[[target]]\nrestart_command = ['false']\n\
                start_command = ['false']\nreplace_command = ['renew']\nartifacts = ['~/.hermes/config.yaml']";
    let sandbox = watched("", rest);
    sandbox.install_script("renew", &format!("echo \"$PROBER_INCIDENT\" >>~/renewed\n{script}"));
    kill_gateway(sandbox.home());
    (0..2).for_each(|_| assert!(!check(&sandbox, 2).stdout.contains("approve")));
    check(&sandbox, 2).says("hermes should be replaced").says("restarting it failed 3 times");
    let id = latest_id(&sandbox);
    (sandbox, id)
}

#[test]
fn a_replace_command_runs_once_approved_and_its_successor_gets_the_tasks() {
    let (sandbox, id) =
        failed_for_good("test -f \"$PROBER_ARTIFACTS/config.yaml\" && exec hermes gateway run");
    let tasks = json!({"tasks": [{"task_id": "T1", "agent": "Hermes", "description": "Sort", "acceptance_criteria": "Sorted"}]});
    sandbox.write("project/.ecos/agent-health/task-tracking.json", tasks.to_string());
    run(&sandbox, &["reject", &id], 0);
    pass_time(&sandbox, 1000);
    assert!(!check(&sandbox, 2).stdout.contains("approv") && !sandbox.path("renewed").exists());

    let said = run(&sandbox, &["approve", &id], 0);
    said.says("is back online").says("its work is ready to be handed over");
    let handoff =
        said.stdout.split("prober handoff ack ").nth(1).unwrap().split('`').next().unwrap();
    assert_eq!(incidents(&sandbox)[0]["recovery_result"], "pending");
    run(&sandbox, &["handoff", "ack", handoff], 0).says("hermes was replaced");
    check(&sandbox, 0).is_silent();
    assert_eq!(incidents(&sandbox)[0]["recovery_action"], "replacement");
    assert_eq!(fs::read_to_string(sandbox.path("renewed")).unwrap(), format!("{id}\n"));
    run(&sandbox, &["approve", &id], 3);
}

#[test]
fn a_replace_command_that_was_cut_short_is_not_run_again_without_another_approval() {
    let (sandbox, id) = failed_for_good("exit 0");
    let runs = || fs::read_to_string(sandbox.path("renewed")).unwrap_or_default().lines().count();
    let approving = sandbox.prober(&["approve", &id]).start();
    wait_for("the command", || runs() == 1);
    approving.kill();
    pass_time(&sandbox, 300);
    check(&sandbox, 2).says("should be replaced: the last attempt failed");
    check(&sandbox, 2);
    assert_eq!(runs(), 1);

    sandbox.install_script("renew", "echo >>~/renewed; exec hermes gateway run");
    run(&sandbox, &["approve", &id], 0).says("hermes was replaced");
    assert_eq!(runs(), 2);
}

#[test]
fn a_failure_that_a_person_ended_by_a_restart_did_not_clear_by_itself() {
    let sandbox = Sandbox::new();
    let broken = sandbox.path("broken");
    let server = Server::start(move |_| Response::new(if broken.exists() { 503 } else { 200 }));
    let rest = "restart_command = ['rm', 'broken']";
    let target = format!("[[target]]\nkind = 'http'\nurl = '{}'\n{rest}", server.url("/"));
    configure(&sandbox, "", &target);
    for _ in 0..3 {
        sandbox.write("broken", "");
        check(&sandbox, 1);
        assert!(!run(&sandbox, &["restart"], 0).stdout.contains("brief failures"));
        let incident = &incidents(&sandbox)[0];
        assert_eq!(
            json!([incident["failure_type"], incident["recovery_action"]]),
            json!(["recoverable", "soft-restart"])
        );
    }
}

#[test]
fn failures_that_were_each_paged_are_not_paged_again_as_a_pattern() {
    let sandbox = Sandbox::new();
    let at_once = "hung_after_seconds = 0\nmissed_checks_before_action = 1";
    let (_server, status) = service(&sandbox, at_once, "");
    for _ in 0..3 {
        status.store(503, Ordering::SeqCst);
        check(&sandbox, 2).says("the prober cannot restart it");
        status.store(200, Ordering::SeqCst);
        assert!(!check(&sandbox, 0).says("back online").stdout.contains("brief failures"));
    }
}

#[test]
fn each_log_keeps_two_files_and_ids_go_on_from_the_older() {
    let sandbox = watched("max_restarts_per_hour = 9", "");
    let logs = ["incident-log.jsonl", "recovery-log.jsonl"].map(|it| sandbox.state_dir().join(it));
    for _ in 0..3 {
        kill_gateway(sandbox.home());
        check(&sandbox, 0);
        for log in &logs {
            let text = fs::read_to_string(log).unwrap();
            assert!(text.len() < 4096);
            fs::write(log, text + &"\n".repeat(1 << 20)).unwrap();
        }
    }
    for log in &logs {
        let older = fs::metadata(log.with_added_extension("1")).unwrap().len();
        assert!(older < (1 << 20) + 4096 && !log.with_added_extension("2").exists());
    }
    let all = incidents(&sandbox);
    let ids: std::collections::BTreeSet<_> =
        all.iter().map(|it| it["incident_id"].as_str()).collect();
    assert_eq!(ids.len(), 3, "the target's own record has them all: {all:?}");
    assert_eq!(
        timeline(&sandbox),
        ["opened", "soft-restart started", "soft-restart success", "closed"]
    );
}

/// The damage comes first, since SQLite would mend it from a running gateway's write-ahead log.
fn with_corrupt_database(rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", rest);
    sandbox.home().write("state.db", [b'x'; 8192]);
    sandbox.home().start_gateway();
    sandbox
}

#[test]
fn a_corrupt_database_is_one_terminal_incident_also_while_it_is_stopped_for_repair() {
    let sandbox = with_corrupt_database("");
    check(&sandbox, 1).says("state_db");
    let incident = &incidents(&sandbox)[0];
    assert_eq!(
        json!([incident["failure_type"], incident["classification_reasoning"]]),
        json!(["terminal", "data was lost: its database is corrupt"])
    );
    stop_gateway(sandbox.home());
    (0..3).for_each(|_| drop(check(&sandbox, 0)));
    let results: Vec<_> =
        incidents(&sandbox).iter().map(|it| it["recovery_result"].clone()).collect();
    assert_eq!((results, sandbox.home().starts()), (vec![json!("stopped")], 1));
}

#[test]
fn a_successor_whose_database_is_still_corrupt_has_not_taken_over() {
    let sandbox = with_corrupt_database("[[target]]\nreplace_command = ['renew']");
    sandbox.install_script("renew", "exec hermes gateway run --replace");
    check(&sandbox, 1).says("should be replaced").says("its database is corrupt");
    let id = latest_id(&sandbox);
    let approving = sandbox.prober(&["approve", &id]).start();
    wait_for("the successor", || sandbox.home().starts() == 2);
    sandbox.home().wait_for_gateway("running");
    approving.kill();
    configure(
        &sandbox,
        "restart_grace_period_seconds = 2",
        "[[target]]\nreplace_command = ['renew']",
    );
    check(&sandbox, 1).says("should be replaced: the last attempt failed");

    sandbox.install_script("renew", "rm ~/.hermes/state.db*; exec hermes gateway run --replace");
    configure(&sandbox, "", "[[target]]\nreplace_command = ['renew']");
    run(&sandbox, &["approve", &id], 0).says("hermes was replaced");
    assert_eq!(incidents(&sandbox).len(), 1);
}

#[test]
fn a_service_is_replaced_by_its_command_and_gets_its_handoff_though_the_prober_was_killed() {
    for is_killed in [false, true] {
        let sandbox = Sandbox::new();
        let mended = sandbox.path("mended");
        let server = Server::start(move |_| Response::new(if mended.exists() { 200 } else { 503 }));
        let rest = format!(
            "[team]\nproject_dir = '~/project'\n[[target]]\nname = 'shop'\nkind = 'http'\nurl = '{}'\n\
             restart_command = ['false']\nreplace_command = ['renew']",
            server.url("/")
        );
        configure(&sandbox, "hung_after_seconds = 0\nmissed_checks_before_action = 1", &rest);
        let script = "echo $$ >>~/renewed; until test -e ~/go; do sleep 0.05; done; touch ~/mended";
        sandbox.install_script("renew", script);
        let task = json!({"task_id": "T1", "agent": "shop", "description": "Sell", "acceptance_criteria": "Sold"});
        sandbox.write("project/.ecos/agent-health/task-tracking.json", json!([task]).to_string());
        (0..3).for_each(|_| drop(check(&sandbox, 2)));

        let approving = sandbox.prober(&["approve", &latest_id(&sandbox)]).start();
        let runs = || fs::read_to_string(sandbox.path("renewed")).unwrap_or_default();
        let state = || fs::read_to_string(&state_files(&sandbox)[0]).unwrap();
        wait_for("the command", || runs().ends_with('\n') && state().contains("\"launched\": {"));
        let command = readiness_tests::Process::with_pid(runs().trim().parse().unwrap()).unwrap();
        if is_killed {
            approving.kill();
        }
        sandbox.write("go", "");
        wait_for("its end", || !command.is_alive());
        let said = if is_killed {
            pass_time(&sandbox, 300);
            sandbox.prober(&[]).run()
        } else {
            approving.wait()
        };
        said.says("its work is ready to be handed over");
        assert_eq!(runs().lines().count(), 1);
    }
}
