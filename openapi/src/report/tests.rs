use serde_json::{Value, json};

use super::*;

/// The shape in which a gateway reports on itself, with `changes` laid over it by JSON pointer.
fn report(changes: &[(&str, Value)]) -> Report {
    let mut body = json!({
        "status": "ok", "platform": "hermes-agent", "gateway_state": "running",
        "exit_reason": "private", "updated_at": 17.5, "added_later": [1],
        "platforms": {"chat": {"state": "OK", "error_message": "private"}},
        "readiness": {"status": "ok", "checks": {
            "state_db": {"status": "ok"}, "config": {"status": "ok"}, "model": {"status": "ok"},
            "disk": {"status": "ok", "used_percent": 5, "free_bytes": 9},
            "gateway": {"status": "ok", "state": "running", "connected_platforms": 1, "platforms": 2},
            "background_queues": {"status": "ok", "active_api_runs": 0},
            "process": null,
        }},
    });
    for (pointer, value) in changes {
        *body.pointer_mut(pointer).unwrap() = value.clone();
    }
    serde_json::from_value(body).unwrap()
}

#[test]
fn a_gateways_own_report_is_read_without_its_free_text() {
    let report = report(&[]);
    assert_eq!(report.platforms["chat"].state, PlatformState::Connected);
    assert_eq!(report.readiness.checks.background_queues.active_delegations, None);
    let written = serde_json::to_string(&report).unwrap();
    assert!(!written.contains("private"), "{written}");
    assert_eq!(serde_json::from_str::<Report>(&written).unwrap(), report);
}

#[test]
fn other_json_is_no_report() {
    assert!(serde_json::from_value::<Report>(json!({"status": "ok"})).is_err());
    assert!(!Report::default().is_live());
}

#[test]
fn each_condition_has_its_liveness_and_readiness() {
    let bad = |detail: &str| json!({"status": "degraded", "detail": detail});
    let process = |state: &str| json!({"status": "degraded", "state": state});
    for (name, value, live, ready) in [
        ("process", json!({"status": "ok", "state": "alive"}), true, true),
        ("process", process("starting"), true, false),
        ("process", process("hung"), false, false),
        ("process", process("dead"), false, false),
        ("process", process("stopped"), false, false),
        ("process", process("a later word"), false, false),
        ("state_db", bad("DatabaseError"), true, false),
        ("state_db", bad("a later word"), true, false),
        ("state_db", bad("probe timed out"), true, true),
        ("disk", bad("almost full"), true, true),
        ("disk", bad("full"), true, false),
        ("disk", bad("out of inodes"), true, false),
        ("config", bad("invalid config"), true, true),
        ("gateway/connected_platforms", json!(0), true, false),
    ] {
        let report = report(&[(&format!("/readiness/checks/{name}"), value.clone())]);
        assert_eq!((report.is_live(), report.is_ready()), (live, ready), "{name}: {value}");
    }
    let draining = report(&[("/gateway_state", json!("draining"))]);
    assert!(draining.is_live() && !draining.is_ready());
}

#[test]
fn one_degraded_check_degrades_the_whole() {
    let mut report = report(&[]);
    report.sum_up();
    assert_eq!(report.status, Status::Ok);
    report.readiness.checks.scheduler = Some(Check::degraded(Detail::SchedulerStalled));
    report.sum_up();
    assert_eq!((report.status, report.readiness.status), (Status::Degraded, Status::Degraded));
}

#[test]
fn every_detail_has_a_phrase_of_its_own() {
    for &detail in Detail::ALL {
        assert_eq!(Detail::parse(detail.as_str()), detail);
        assert_eq!(json!(detail), json!(detail.as_str()));
    }
    assert!(Detail::parse("invalid config (ParserError)").is_config_invalid());
}
