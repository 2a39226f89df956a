//! `tests/fixtures/states-v1.jsonl` has states that releases wrote, with every field that their simulations reach.
//! The first is of `29194d4`, and the rest are of `eb96573`. Never regenerate it.

use prober_policy::{Controls, Event, Facts, Fault, Thresholds, step};
use readiness_api::ProcessState;

use super::*;

fn old_states() -> Vec<Value> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/states-v1.jsonl");
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn open(old: &Value) -> (Value, Stored) {
    let mut migrated = old.clone();
    state(&mut migrated);
    let stored =
        Stored::deserialize(&migrated).unwrap_or_else(|error| panic!("{error}: {migrated}"));
    (migrated, stored)
}

/// A field with a name that nothing reads would be missing when the state is saved again.
fn assert_kept(migrated: &Value, saved: &Value, path: &str) {
    const CONVERTED: [&str; 6] =
        ["version", "down", "down_since", "detection", "phase", "findings"];
    match migrated {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(key, _)| !CONVERTED.contains(&key.as_str()))
            {
                assert_kept(value, &saved[key], &format!("{path}/{key}"));
            }
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| assert_kept(item, &saved[at], path))
        }
        _ => assert_eq!(migrated, saved, "{path}"),
    }
}

#[test]
fn nothing_that_a_release_stored_is_lost() {
    let all = old_states();
    assert!(all.len() > 10);
    for old in &all {
        let (migrated, stored) = open(old);
        assert_kept(&migrated, &json!(stored), "");
        let count = |value: &Value| value.as_object().map_or(0, |it| it.len());
        assert_eq!(
            migrated["state"]["alerts"].as_array().unwrap().len(),
            count(&old["memory"]["concerns"])
        );
    }
}

#[test]
fn an_attempt_an_outage_and_its_alerts_carry_on() {
    let mut state = open(&old_states()[0]).1.state;
    assert_eq!((state.budget.used(), std::mem::take(&mut state.unsent).len()), (2, 1));
    let mut now = state.last_step.clone().unwrap();
    let facts = Facts {
        instance: Some("c".into()),
        faults: vec![Fault::new(Problem::Sidecar, "sidecar")],
        ..Facts::new(ProcessState::Alive, "up")
    };
    for _ in 0..8 {
        now = now.after(Duration::from_mins(1));
        step(
            &mut state,
            Event::Observed(&facts, &Controls::default()),
            &now,
            &Thresholds::default(),
        );
    }
    let said: Vec<_> =
        state.unsent.iter().map(|it| it.headline.split(" (").next().unwrap()).collect();
    assert_eq!(said, ["is back online after up to 11 min", "no longer has this trouble: disk"]);
}

#[test]
fn each_alert_is_still_of_its_fault() {
    for (key, summary, expected) in [
        ("config", "config: invalid config: line 3", "config: invalid config"),
        ("config", "its config is broken: line 3", "config broken"),
        ("work/disk", "disk of the profile work: almost full", "work/disk: almost full"),
        ("turn_stuck", "turns: turn stuck (1 waiting)", "turns: turn stuck"),
        ("jobs unread", "jobs: records not understood", "jobs: records not understood"),
        ("jobs trivia", "jobs: the job trivia failed", "jobs: job failed (trivia)"),
        ("jobs", "jobs: trivia (job stuck), payroll (job stuck)", "jobs: job stuck (trivia)"),
        (
            "platforms",
            "platforms: platform not connected (slack is fatal)",
            "platforms: platform not connected (slack)",
        ),
        ("check disk /", "the disk is full", "host check failing (disk /)"),
        ("channel slack", "pages do not reach it", "channel failing (slack)"),
        ("canary", "the canary got no answer", "work check failing (canary)"),
    ] {
        assert_eq!(fault_id(key, summary).to_string(), expected);
    }
}
