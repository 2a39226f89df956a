//! One record of each target, which the messages, `prober incidents`, `prober status` and `/fleet` all tell.

use std::fs;

use jiff::Timestamp;
use readiness_tests::http::Response;
use readiness_tests::{Sandbox, wait_for};
use serde_json::{Value, json};

use super::{
    Printed, be_away, check, configure, fields, kill_gateway, pass_time, run, state_files, summary,
    watched,
};
use crate::pages::PAGE_ONLY;
use crate::pages::services::{Kind, Service};

fn history(sandbox: &Sandbox, target: &str) -> Value {
    run(sandbox, &["incidents", "--json", "--target", target], 0).json()
}

/// Two gateways that a run has seen up. Only the first has a sidecar's address.
fn two_gateways(channel: &Service) -> (Sandbox, readiness_tests::Home) {
    let sandbox = Sandbox::new();
    let second = sandbox.add_home("second");
    let targets =
        "[[target]]\nhome = '~/.hermes'\n[[target]]\nname = 'second'\nhome = '~/second'\n";
    configure(&sandbox, "", &format!("{targets}{}", channel.table()));
    sandbox.home().start_gateway();
    second.start_gateway();
    check(&sandbox, 0);
    (sandbox, second)
}

#[test]
fn every_view_gives_an_outage_the_same_length_from_the_best_evidence() {
    let hook = Service::start(Kind::Webhook);
    let (sandbox, second) = two_gateways(&hook);
    let sidecar = sandbox.home().start_sidecar();
    sidecar.wait_for_status("/readyz", 200);
    check(&sandbox, 0);
    [sandbox.home(), &second].into_iter().for_each(kill_gateway);
    sidecar.wait_for_report("it to have been dead for a while", |report| {
        let process = &report["readiness"]["checks"]["process"];
        let since: Timestamp = process["since"].as_str().unwrap().parse().unwrap();
        process["state"] == "dead" && Timestamp::now().duration_since(since).as_secs() >= 4
    });
    check(&sandbox, 0);

    let (fleet, pages) = (summary(&sandbox), hook.texts().join("\n"));
    for (index, name, bound) in [(0, "hermes", ""), (1, "second", "up to ")] {
        let (incident, logged) =
            (&fleet["targets"][index]["incidents"][0], history(&sandbox, name));
        let seconds = incident["down_seconds"].as_u64().unwrap();
        assert!(seconds >= 4, "{incident}");
        assert_eq!(incident["down_bound"], if index == 0 { "exact" } else { "up to" });
        assert_eq!(logged["incidents"][0]["down_seconds"], seconds);
        assert!(logged["targets"][0]["uptime_percent"].as_f64().unwrap() < 100.0, "{logged}");
        let length = format!("{bound}{seconds} s");
        let message = format!("{name} was dead, was restarted, and is back online after {length}");
        assert!(pages.contains(&message), "{message} is not in {pages}");
        run(&sandbox, &["incidents", "--target", name], 0).says(&format!("recovered in {length}"));
        run(&sandbox, &["status", "--target", name], 0).says(&format!("down {length}"));
    }
}

#[test]
fn a_fault_and_a_stop_stay_in_the_timeline_with_who_was_told() {
    let hook = Service::start(Kind::Webhook);
    let (sandbox, second) = two_gateways(&hook);
    let good = second.read("config.yaml");
    second.write("config.yaml", "model: [");
    check(&sandbox, 1);
    pass_time(&sandbox, 120);
    second.write("config.yaml", good);
    check(&sandbox, 0);
    super::stop_gateway(&second);
    check(&sandbox, 0);
    second.start_gateway();
    check(&sandbox, 0);

    let fleet = summary(&sandbox);
    assert_eq!(fleet["targets"][0]["episodes"], json!([]));
    let [stop, fault] = &fleet["targets"][1]["episodes"].as_array().unwrap()[..] else {
        panic!("{fleet}")
    };
    assert_eq!(fields(stop, "kind told"), json!(["stopped", ["webhook"]]));
    assert_eq!(fields(fault, "kind told"), json!(["fault", ["webhook"]]));
    assert_eq!(fields(&fault["fault"], "check detail"), json!(["config", "invalid config"]));
    assert!(stop["ended_at"].is_string() && fault["ended_at"].is_string());
    run(&sandbox, &["incidents"], 0)
        .says("second  for 2 min, webhook told: config: invalid config");
}

#[test]
fn time_for_which_the_prober_did_not_run_is_unknown() {
    let sandbox = watched(PAGE_ONLY, "");
    kill_gateway(sandbox.home());
    check(&sandbox, 2);
    pass_time(&sandbox, 30);
    check(&sandbox, 2);
    be_away(&sandbox, 3600);
    sandbox.home().start_gateway();
    check(&sandbox, 0).says("back online after at least ");

    let logged = history(&sandbox, "hermes");
    let seconds = |name: &str| logged["targets"][0][name].as_u64().unwrap();
    assert!((30..3600).contains(&seconds("down_seconds")), "{logged}");
    assert!(seconds("unwatched_seconds") >= 3600 && seconds("watched_seconds") < 3600, "{logged}");
    let target = &summary(&sandbox)["targets"][0];
    assert_eq!(target["incidents"][0]["down_bound"], "at least");
    assert_eq!(target["episodes"][0]["kind"], "unwatched");
    run(&sandbox, &["incidents"], 0).says("unknown for 1 h");
}

#[test]
fn neither_other_targets_incidents_nor_a_damaged_record_change_a_targets_uptime() {
    let sandbox = watched(PAGE_ONLY, "");
    pass_time(&sandbox, 850);
    check(&sandbox, 0);
    kill_gateway(sandbox.home());
    check(&sandbox, 2);
    pass_time(&sandbox, 150);
    sandbox.home().start_gateway();
    check(&sandbox, 0);
    let figures = || fields(&history(&sandbox, "hermes")["targets"][0], "incidents down_seconds");
    let before = figures();
    assert!(before[0] == 1 && before[1].as_u64() >= Some(150), "{before}");

    // This is what their rotation leaves.
    let shared = sandbox.state_dir().join("incident-log.jsonl");
    let others =
        fs::read_to_string(&shared).unwrap().replace("hermes", "other").replace("-001", "-900");
    fs::write(shared.with_added_extension("1"), &others).unwrap();
    fs::write(shared, others).unwrap();
    assert_eq!(figures(), before);

    let listed_since = || {
        summary(&sandbox)["targets"][0]["listed_since"]
            .as_str()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap()
    };
    let (whole_since, damaged_at) = (listed_since(), Timestamp::now());
    fs::write(state_files(&sandbox)[0].with_file_name("record.jsonl"), "\0\0\0\n").unwrap();
    check(&sandbox, 0);
    assert!(whole_since < damaged_at && damaged_at <= listed_since());
    assert_eq!(figures()[1], before[1]);
    run(&sandbox, &["incidents"], 0).says("could not be read");
}

#[test]
fn a_crashed_gateway_that_is_then_stopped_is_stopped_and_a_failed_second_stop_keeps_that_order() {
    let sandbox = watched(PAGE_ONLY, "");
    kill_gateway(sandbox.home());
    check(&sandbox, 2);
    run(&sandbox, &["stop"], 0);
    check(&sandbox, 0);
    let target = &summary(&sandbox)["targets"][0];
    assert_eq!(fields(target, "state obstacle faults"), json!(["stopped", null, []]));
    assert_eq!(target["incidents"][0]["outcome"], "stopped");

    let (home, away) = (sandbox.home().path(), sandbox.path("away"));
    fs::rename(home, &away).unwrap();
    assert_ne!(sandbox.prober(&["stop"]).run().code, 0);
    fs::rename(away, home).unwrap();
    configure(&sandbox, "", "");
    check(&sandbox, 0);
    assert_eq!(
        (sandbox.home().starts(), &summary(&sandbox)["targets"][0]["state"]),
        (1, &json!("stopped"))
    );
    run(&sandbox, &["start"], 0).says("was started on request");
}

#[test]
fn a_stuck_turn_and_a_failing_channel_reach_the_fleet_as_themselves() {
    let hook = Service::start(Kind::Webhook);
    let target = format!("[[target]]\nunanswered_after = '1s'\n{}", hook.table());
    let sandbox = watched("hung_after_seconds = 0", &target);
    hook.answer_all(Some(Response::new(404)));
    super::begin_turn(sandbox.home());
    wait_for("the page", || sandbox.prober(&[]).run().stdout.contains("turn stuck"));
    sandbox.prober(&[]).run();
    let fleet = summary(&sandbox);
    assert_eq!(
        fields(&fleet["targets"][0]["faults"][0], "check detail"),
        json!(["turns", "turn stuck"])
    );
    assert_eq!(fleet["targets"][0]["problems"], json!([]));
    assert_eq!(fleet["prober"]["problems"], json!(["channel failing"]));
}

#[test]
fn a_crash_that_no_run_saw_before_a_stop_is_an_incident() {
    let sandbox = watched("", "");
    kill_gateway(sandbox.home());
    run(&sandbox, &["stop"], 0);
    check(&sandbox, 0);
    let incidents = summary(&sandbox)["targets"][0]["incidents"].take();
    assert_eq!(incidents.as_array().unwrap().len(), 1);
    assert_eq!(fields(&incidents[0], "cause outcome"), json!(["died", "stopped"]));
}

#[test]
fn a_fault_is_not_said_to_have_lasted_while_nobody_watched() {
    let sandbox = watched("", "");
    let good = sandbox.home().read("config.yaml");
    sandbox.home().write("config.yaml", "- a list");
    check(&sandbox, 1);
    pass_time(&sandbox, 120);
    check(&sandbox, 1);
    be_away(&sandbox, 3600);
    sandbox.home().write("config.yaml", good);
    check(&sandbox, 0).says("(lasted at least 2 min");
    run(&sandbox, &["incidents"], 0).says("for at least 2 min");
}
