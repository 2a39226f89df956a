//! Facts, and what they must add up to.

use readiness_api::internal::Cause;
use readiness_api::{Checks, Report};
use serde_json::{Value, json};

use super::work::has_healthy_work;
use super::*;
use crate::{Past, Reported, Seen, StopOrder, SupervisorView, UnitState};

pub(crate) fn checks(more: &Value) -> Checks {
    let names = ["state_db", "config", "model", "disk", "gateway", "background_queues"];
    let mut all: Value = names.into_iter().map(|name| (name, json!({"status": "ok"}))).collect();
    all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    serde_json::from_value(all).unwrap()
}

fn reported(more: &Value) -> Reported {
    let mut reported = Reported::default();
    reported.report.readiness.checks = checks(more);
    reported.report.sum_up();
    reported
}

fn faults(reported: Reported) -> Vec<Fault> {
    Facts::of(Seen::Report(reported.into())).judge().faults
}

fn report(active_agents: u64, turns: Value) -> Report {
    let mut report = reported(&json!({"turns": turns})).report;
    report.active_agents = Some(active_agents);
    report
}

fn may_restart(mut turns: Value, detail: Detail) -> bool {
    turns["detail"] = json!(detail);
    faults(reported(&json!({"turns": turns})))[0].may_restart()
}

fn supervised(process: ProcessState, state: Option<UnitState>, past: Past) -> Facts {
    let view = SupervisorView {
        state,
        past,
        is_container: false,
        is_starting: false,
        target_gave_up: false,
    };
    Facts { supervisor: Some(view), ..Facts::new(process, "seen") }
}

#[test]
fn only_a_request_to_the_supervisor_that_ran_it_proves_a_stop() {
    use Past::{AfterStop, Supervised, SupervisorExited, Unknown, Unsupervised};
    use UnitState::{Absent, Failed, Idle, Running, StopRequested, Unloaded};
    let states = [Running, StopRequested, Idle, Failed, Unloaded, Absent].map(Some);
    let pasts = [Unknown, Unsupervised, Supervised, SupervisorExited, AfterStop];
    let all = states.into_iter().chain([None]).flat_map(|state| pasts.map(|past| (state, past)));
    let is_stopped = |process, state, past| {
        supervised(process, state, past).judge().condition == Condition::Stopped
    };
    let proofs: Vec<_> =
        all.filter(|(state, past)| is_stopped(ProcessState::Dead, *state, *past)).collect();
    assert_eq!(proofs, [(Some(StopRequested), Unknown), (Some(StopRequested), Supervised)]);

    for (state, past, is_believed) in [
        (None, SupervisorExited, false),
        (Some(Idle), SupervisorExited, false),
        (Some(Failed), Supervised, false),
        (Some(Running), Supervised, false),
        (Some(Idle), Supervised, true),
        (Some(Failed), Unsupervised, true),
    ] {
        assert_eq!(
            is_stopped(ProcessState::Stopped, state, past),
            is_believed,
            "{state:?} {past:?}"
        );
    }
}

#[test]
fn an_order_to_stop_outranks_all_but_a_restore_that_is_stuck() {
    let blocked = RestoreStage::Blocked("no room".into());
    for (is_ordered, restore, overrides_stops, expected) in [
        (false, None, false, Condition::Stopped),
        (false, None, true, Condition::Dead),
        (true, None, true, Condition::Stopped),
        (false, Some(RestoreStage::AwaitsStart), false, Condition::Dead),
        (true, Some(RestoreStage::AwaitsStart), false, Condition::Stopped),
        (true, Some(blocked), false, Condition::Dead),
    ] {
        let mut facts = Facts::new(ProcessState::Stopped, "seen");
        facts.orders.stop = is_ordered.then(StopOrder::default);
        (facts.orders.restore, facts.orders.overrides_stops) = (restore, overrides_stops);
        assert_eq!(facts.judge().condition, expected, "{:?}", facts.orders);
    }
}

#[test]
fn causes_are_counted_past_a_few() {
    let mut it = reported(&json!({"turns": {"status": "degraded", "detail": "turns failing"}}));
    it.causes = vec![Cause::quote("turns", "HTTP 401".into()); 7];
    let summary = &faults(it)[0].summary;
    assert!(summary.starts_with("turns: turns failing: HTTP 401; "), "{summary}");
    assert!(summary.ends_with("; and 2 more"), "{summary}");
}

#[test]
fn a_profiles_fault_is_its_own_and_blocks_no_restart() {
    let config = json!({"config": {"status": "degraded", "detail": "invalid config", "other_profile": true}});
    let mut it = reported(&config);
    it.causes =
        vec![Cause { profile: Some("work".into()), ..Cause::quote("config", "line 3".into()) }];
    assert_eq!(faults(it.clone())[0].summary, "config of a profile: invalid config");
    it.profiles.insert("work".into(), checks(&config));
    let [fault] = &faults(it)[..] else { panic!("one fault") };
    assert_eq!(fault.summary, "config of the profile work: invalid config: line 3");
    assert_eq!(
        (&*fault.id.to_string(), fault.effect),
        ("work/config: invalid config", Effect::Pages)
    );
}

#[test]
fn a_check_that_cannot_read_its_source_is_paged_once_and_restarts_nothing() {
    for name in Checks::DECLARED.iter().map(|it| it.name).filter(|name| *name != "process") {
        let blind = json!({name: {"status": "degraded", "detail": "records not understood"}});
        let [fault] = &faults(reported(&blind))[..] else { panic!("{name}") };
        assert_eq!(fault.effect, Effect::PagesOnce);
        assert_eq!(fault.id.to_string(), format!("{name}: records not understood"));
    }
}

#[test]
fn each_platform_has_a_fault_of_its_own_and_only_one_that_retries_is_restarted() {
    let mut it =
        reported(&json!({"platforms": {"status": "degraded", "detail": "platform not connected"}}));
    let platforms = json!({"slack": {"state": "connected"}, "telegram": {"state": "retrying"}, "whatsapp": {"state": "fatal"}});
    it.report.platforms = serde_json::from_value(platforms).unwrap();
    let found: Vec<_> =
        faults(it).iter().map(|it| (it.id.word().to_owned(), it.may_restart())).collect();
    assert_eq!(found, [("telegram".into(), true), ("whatsapp".into(), false)]);

    let replies = json!({"status": "degraded", "detail": "replies failing", "failed": 2, "delivered": 0,
        "window_seconds": 3600, "failing_platforms": ["telegram"]});
    let summary = &faults(reported(&json!({"deliveries": replies})))[0].summary;
    assert_eq!(
        summary,
        "deliveries: replies failing (on telegram) (2 failed and 0 delivered in 1 h)"
    );
}

#[test]
fn the_steps_of_a_restart_are_not_faults() {
    for (detail, expected) in
        [("exited unexpectedly", 0), ("cannot tell", 0), ("starting", 0), ("start-up failed", 1)]
    {
        let process = json!({"process": {"status": "degraded", "detail": detail, "state": "dead"}});
        assert_eq!(faults(reported(&process)).len(), expected, "{detail}");
    }
}

#[test]
fn a_stuck_turn_is_restarted_only_when_it_is_known_to_be_past_the_gateways_timeouts() {
    for (past_timeouts, restarts) in [(None, false), (Some(0), false), (Some(1), true)] {
        let turns = json!({"status": "degraded", "stuck": 1, "past_timeouts": past_timeouts});
        assert_eq!(may_restart(turns, Detail::TurnStuck), restarts);
    }
}

#[test]
fn only_work_beside_the_stuck_turns_is_healthy() {
    for (active, waiting, stuck, expected) in
        [(1, 1, 1, false), (0, 1, 1, false), (2, 1, 1, false), (1, 2, 1, true), (1, 1, 0, true)]
    {
        let report = report(
            active,
            json!({"status": "ok", "waiting": waiting, "stuck": stuck, "past_timeouts": stuck}),
        );
        assert_eq!(has_healthy_work(&report), expected, "{active} {waiting} {stuck}");
    }
    let slow = json!({"status": "degraded", "waiting": 1, "stuck": 1, "past_timeouts": 0});
    assert!(has_healthy_work(&report(1, slow)));
    let mut idle = report(0, json!({"status": "ok", "waiting": 0, "background": 0}));
    assert!(!has_healthy_work(&idle));
    let mut serving = idle.clone();
    serving.api_server.get_or_insert_default().active_runs = Some(1);
    assert!(has_healthy_work(&serving));
    idle.readiness.checks.jobs.get_or_insert_default().running = Some(1);
    assert!(has_healthy_work(&idle));
    assert!(has_healthy_work(&report(0, json!({"status": "ok", "waiting": 0, "background": 1}))));
    assert!(has_healthy_work(&report(1, Value::Null)));
    assert!(!has_healthy_work(&report(0, Value::Null)));
}

#[test]
fn a_providers_outage_leads_to_no_restart() {
    for (detail, [failed, in_a_row, stuck, awaiting_model], restarts) in [
        (Detail::TurnStuck, [0, 0, 1, 1], true),
        (Detail::TurnStuck, [1, 0, 1, 1], true),
        (Detail::TurnStuck, [1, 1, 1, 1], false),
        (Detail::TurnStuck, [0, 1, 1, 1], false),
        (Detail::TurnStuck, [0, 1, 1, 0], true),
        (Detail::TurnStuck, [0, 0, 3, 3], false),
        (Detail::TurnStuck, [0, 0, 3, 0], true),
        (Detail::TurnsFailing, [2, 2, 0, 0], false),
    ] {
        let turns = json!({"status": "degraded", "answered": 1, "failed": failed,
            "failed_in_a_row": in_a_row, "stuck": stuck, "awaiting_model": awaiting_model, "past_timeouts": stuck});
        assert_eq!(may_restart(turns.clone(), detail), restarts, "{detail} {turns}");
    }
}

#[test]
fn a_deaf_bot_is_not_restarted_and_hides_no_other_platform() {
    let mut reported =
        reported(&json!({"platforms": {"status": "degraded", "detail": "bot refused"}}));
    let platforms = json!({"slack": {"state": "retrying"}, "telegram": {"state": "retrying"}});
    reported.report.platforms = serde_json::from_value(platforms).unwrap();
    let found = |reported: &Reported| {
        let mut all: Vec<_> = faults(reported.clone())
            .iter()
            .map(|it| (it.id.to_string(), it.may_restart()))
            .collect();
        all.sort();
        all
    };
    let expected = [
        ("platforms: bot refused (telegram)".to_owned(), false),
        ("platforms: platform not connected (slack)".to_owned(), true),
    ];
    assert_eq!(found(&reported), expected);
    let cause = Cause::quote("platforms", "telegram (bot refused)".into());
    reported.causes.push(Cause { subject: Some(("telegram".into(), Detail::BotRefused)), ..cause });
    assert_eq!(found(&reported), expected);
}

#[test]
fn a_limit_that_cannot_be_held_is_told_and_leaves_the_gateway_well() {
    for (limit, expected) in [(json!(5), &[true][..]), (json!(null), &[])] {
        let usage = json!({"status": "ok", "detail": "usage not recorded", "daily_tokens": limit});
        let found = faults(reported(&json!({"usage": usage})));
        assert_eq!(found.iter().map(Fault::is_intended).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_turn_in_a_loop_holds_no_restart_back() {
    for (waiting, is_busy) in [(1, false), (2, true)] {
        let usage = json!({"status": "degraded", "detail": "tool loop", "looping": 1});
        let all = json!({"turns": {"status": "ok", "waiting": waiting}, "usage": usage});
        assert_eq!(super::work::has_healthy_work(&reported(&all).report), is_busy);
    }
}
