//! The faults of the model and its provider, and what a page says of each.

use readiness_tests::real::Mode;
use readiness_tests::{Signal, wait_for};
use serde_json::json;

use super::super::{EAGER, check_of, until_it_says};
use super::SHARED_DATABASE;
use super::faults::{Trial, run};
use crate::prober::{configure, journal};
use crate::real::stopwatch::{self, fault_begins};

const TARGET: &str = "[[target]]\nkind = 'openclaw'\nunanswered_after = '10s'";

/// Writes three messages to a chat, each once the one before has failed.
#[track_caller]
fn fail_three_turns(trial: &Trial<'_>, chat: i64) {
    fault_begins();
    for failed in 1..=3 {
        trial.claw.telegram.write(chat, "Hello?");
        let turns = || check_of(&trial.sidecar, "turns");
        let has_failed = || turns()["failed_in_a_row"] == failed;
        // A rate limit is retried for longer than one wait lasts.
        wait_for("the first tries", || {
            has_failed() || turns()["oldest_wait_seconds"].as_u64() > Some(90)
        });
        wait_for("a turn to fail", has_failed);
    }
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn turns_that_get_no_answer() {
    run("Turns", |lab, trial| {
        let (claw, telegram) = (trial.claw, &trial.claw.telegram);
        let mend = |chat| {
            lab.model.set(Mode::Answer);
            telegram.ask(chat, "And now?", "Done");
            trial.expect_well();
        };
        let expect_page = |text: &str| {
            // OpenClaw's retries go on while a fault is kept for its page, and may end it.
            if stopwatch::is_on() {
                return;
            }
            until_it_says(lab, &[], text);
            (0..2).for_each(|_| drop(lab.prober(&[]).run()));
            assert!(!journal(lab).contains("running "), "{}", journal(lab));
        };
        configure(lab, EAGER, TARGET);
        claw.configure(|config| {
            config["agents"]["ownership"] = "explicit".into();
            config["agents"]["entries"] = json!({"main": {}, "work": {}});
            config["bindings"] = json!([
                {"agentId": "work", "match": {"channel": "telegram", "peer": {"kind": "direct", "id": "8"}}},
                {"agentId": "main", "match": {"channel": "telegram"}},
            ]);
        });
        let gateway = claw.start_gateway();
        trial.expect_well();

        // A person who stops two turns has had no failure.
        lab.model.set(Mode::Hold);
        for question in ["Take your time", "Once more"] {
            telegram.write(9, question);
            lab.model.wait_for_question(question);
            telegram.ask(9, "/stop", "aborted");
        }
        wait_for("both ends to be recorded", || {
            claw.count(SHARED_DATABASE, "audit_events WHERE status = 'cancelled'") == 2
        });
        assert_eq!(trial.expect_well()["readiness"]["checks"]["turns"]["failed"], 0);

        telegram.write(9, "Are you there?");
        trial.confirm("model never answers");
        expect_page("turn stuck");
        if !stopwatch::is_on() {
            telegram.ask(9, "/stop", "aborted");
            trial.expect_well();
        }
        mend(9);

        lab.model.set(Mode::Reject(503));
        telegram.write(9, "Hello?");
        trial.confirm("model answers 503, and is retried");
        expect_page("agent main: 503 Rejected");
        mend(9);

        lab.model.set(Mode::Empty);
        fail_three_turns(trial, 9);
        trial.confirm("model gives no text in three turns");
        mend(9);

        lab.model.set(Mode::Reject(400));
        fail_three_turns(trial, 8);
        trial.confirm("model answers 400 to three turns");
        lab.model.set(Mode::Answer);
        telegram.ask(9, "Hello", "Done");
        trial.confirm("then only another agent is answered");
        expect_page("agent work: 400 Rejected");
        gateway.signal(Signal::TERM);
        wait_for("the gateway to exit", || !gateway.is_alive());
        claw.start_gateway();
        trial.confirm("then the gateway restarts");
        mend(8);

        lab.model.set(Mode::Reject(401));
        fail_three_turns(trial, 9);
        trial.confirm("model answers 401 to three turns");
        expect_page("agent main: 401 Rejected");
        for text in [trial.sidecar.get("/health/detailed").body, trial.sidecar.stderr()] {
            assert!(text.contains("turns failing") && !text.contains("Rejected"), "{text}");
        }
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn a_provider_that_limits_every_turn() {
    run("Rate limits", |lab, trial| {
        configure(lab, EAGER, TARGET);
        trial.claw.start_gateway();
        lab.model.set(Mode::Reject(429));
        fail_three_turns(trial, 9);
        trial.confirm("model answers 429 to three turns");
        until_it_says(lab, &[], "agent main: 429 Rejected");
    });
}
