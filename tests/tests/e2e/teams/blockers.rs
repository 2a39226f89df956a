//! Blockers, from the report to the acknowledged decision.

use super::*;

const BY_MESSAGE: &str = "approve_by_message = true";
const DECISION: &str =
    "Use  \"Postgres\" — not SQLite.\n  token=abcdefghijklmnop0123; $(keep) `this`\n";

fn report(rig: &Rig, issue: u32, kind: &str) {
    let context = json!({
        "task_uuid": "T1", "blocker_issue_number": issue, "blocker_type": kind, "agent": "api",
        "blocker_description": "Which database?", "options": ["Postgres", "SQLite"],
    });
    rig.says(ORCHESTRATOR, "blocker-escalation", context);
}

fn blockers(rig: &Rig) -> Value {
    rig.run(&["blockers", "--json"], 0).json()["blockers"].take()
}

#[test]
fn a_blocker_goes_to_the_manager_and_the_decision_comes_back_word_for_word() {
    let rig = Rig::new(BY_MESSAGE, "");
    rig.says(MANAGER, "blocker-resolution", json!({"resolution": {"not": "text"}}));
    report(&rig, 43, "user-decision");
    report(&rig, 43, "user-decision");
    rig.check(0).says("skipped the message").says("`resolution` is not text");
    let escalation = rig.only(MANAGER, "blocker-escalation");
    let context = &escalation["content"]["context"];
    assert_eq!(
        json!([
            escalation["priority"],
            context["blocker_issue_number"],
            context["options"],
            context["escalated_from"]
        ]),
        json!(["high", "43", ["Postgres", "SQLite"], ORCHESTRATOR])
    );
    rig.run(&["blockers"], 0).says("awaiting decision").says("Which database?");

    rig.says(
        "web",
        "blocker-resolution",
        json!({"blocker_issue_number": 43, "resolution": "Mine"}),
    );
    rig.says(
        MANAGER,
        "blocker-resolution",
        json!({"blocker_issue_number": "#43", "resolution": DECISION}),
    );
    rig.check(0).says("only eama-assistant-manager decides");
    let relayed = rig.only(ORCHESTRATOR, "blocker-resolution");
    assert_eq!(
        json!([relayed["content"]["message"], relayed["content"]["context"]["resolution"]]),
        json!([DECISION, DECISION])
    );
    assert_eq!(blockers(&rig)[0]["state"], "awaiting_acknowledgement");

    let acknowledgement = json!({"type": "acknowledgment", "message": "Got it"});
    rig.maestro.send(ORCHESTRATOR, PROBER, acknowledgement, json!({"inReplyTo": relayed["id"]}));
    rig.check(0).is_silent();
    assert_eq!(blockers(&rig)[0]["state"], "resolved");
    assert!(blockers(&rig)[1].is_null() && incidents(&rig.sandbox).is_empty());
}

#[test]
fn a_rule_settles_its_blockers_and_a_person_is_paged_for_one_that_lies_unanswered() {
    let rig = Rig::new("reassign_blockers = 'agent-reassignment'", "");
    report(&rig, 1, "agent-reassignment");
    rig.check(0);
    assert_eq!(
        rig.only(ORCHESTRATOR, "blocker-resolution")["content"]["message"],
        "Reassign the task to web."
    );
    assert_eq!(rig.count(MANAGER, "blocker-escalation"), 0);
    rig.run(&["blockers", "close", blockers(&rig)[0]["id"].as_str().unwrap()], 0);

    report(&rig, 2, "user-decision");
    rig.check(0);
    rig.check_after(900, 0).is_silent();
    assert_eq!(rig.count(MANAGER, "blocker-escalation"), 2);
    rig.check_after(900, 0).says("waits for your decision").says("Option: SQLite");
    rig.run(&["blockers", "resolve", blockers(&rig)[1]["id"].as_str().unwrap(), DECISION], 0);
    assert_eq!(
        rig.maestro.received(ORCHESTRATOR, "blocker-resolution")[1]["content"]["message"],
        DECISION
    );
    rig.run(&["blockers", "resolve", "blk-1", "Yes"], 3).says("no such blocker");
}

#[test]
fn a_report_is_a_repeat_only_from_the_same_sender_and_before_the_decision() {
    let rig = Rig::new(BY_MESSAGE, "");
    report(&rig, 7, "user-decision");
    rig.says("web", "blocker-escalation", json!({"blocker_issue_number": 7}));
    rig.check(0);
    let first = blockers(&rig)[0]["id"].as_str().unwrap().to_owned();
    let another = json!({
        "type": "blocker", "message": format!("Apart from {first}"), "context": {"blocker_issue_number": 8},
    });
    rig.maestro.send(ORCHESTRATOR, PROBER, another, json!({}));
    rig.says(MANAGER, "blocker-resolution", json!({"blocker_issue_number": 7, "resolution": "PG"}));
    rig.check(0);
    for agent in [ORCHESTRATOR, "web"] {
        rig.only(agent, "blocker-resolution");
    }
    report(&rig, 7, "user-decision");
    rig.check(0);
    assert_eq!(rig.count(MANAGER, "blocker-escalation"), 4);
    rig.says(MANAGER, "blocker-resolution", json!({"blocker_issue_number": 7, "resolution": "No"}));
    rig.check(0);
    assert_eq!([ORCHESTRATOR, "web"].map(|it| rig.count(it, "blocker-resolution")), [2, 1]);
}

#[test]
fn a_decision_by_message_waits_for_a_person_by_default_and_never_overrules_one() {
    let rig = Rig::new("", "");
    let decide = |text| {
        let context = json!({"blocker_issue_number": 7, "resolution": text});
        rig.says(MANAGER, "blocker-resolution", context);
        rig.check(0)
    };
    report(&rig, 7, "user-decision");
    rig.check(0);
    let page = decide(DECISION);
    page.says("waits for your word").says("not SQLite.   token=[redacted]");
    assert_eq!(rig.count(ORCHESTRATOR, "blocker-resolution"), 0);
    assert_eq!(blockers(&rig)[0]["state"], "awaiting_decision");

    rig.run(&["blockers", "resolve", blockers(&rig)[0]["id"].as_str().unwrap(), "SQLite"], 0);
    rig.configure("", BY_MESSAGE, "");
    decide("Postgres").says("skipped the message");
    assert_eq!(rig.only(ORCHESTRATOR, "blocker-resolution")["content"]["message"], "SQLite");
}
