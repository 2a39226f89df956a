use readiness_api::{DeliveriesCheck, Detail};
use rusqlite::params;
use serde_json::json;

use super::{Written, ago, verdict};
use crate::testing::eventually;
use crate::{Options, Sampler};

fn told(story: &str) -> Written {
    let written = Written::new();
    tell(&written, story);
    written
}

/// Each event is `MINUTES_AGO AGENT:SESSION WHAT`. A run that starts goes on until a word of the ledger ends it.
fn tell(written: &Written, story: &str) {
    let (shared, mut open) = (written.shared(), std::collections::BTreeMap::new());
    for (index, event) in story.split(", ").enumerate() {
        let [minutes, place, what] = event.split(' ').collect::<Vec<_>>()[..] else {
            unreachable!()
        };
        let (at, key) = (ago(minutes.parse().unwrap()).as_millisecond(), format!("agent:{place}"));
        let (name, channel) = place.split_once(':').unwrap();
        if what == "starts" {
            open.insert(place, index);
        }
        let run = open.get(place).unwrap_or(&index).to_string();
        let agent = written.agent(if name == "gone" { "main" } else { name });
        let audit = |action: &str| {
            let sql = "INSERT INTO audit_events VALUES (NULL, ?, 'agent_run', ?, ?, ?, ?, ?6, ?6)";
            shared.execute(sql, params![at, action, what, run, name, key]).unwrap();
        };
        let session = |status: Option<&str>, entry: serde_json::Value| {
            let sql = "REPLACE INTO session_nodes VALUES (?1, ?1, ?2, ?3, ?4, ?3, NULL, NULL)";
            agent.execute(sql, params![key, entry.to_string(), at, status]).unwrap();
        };
        let trace = |kind: &str, data: serde_json::Value| {
            let sql = "INSERT INTO trajectory_runtime_events VALUES (?, NULL, ?, ?, ?)";
            agent
                .execute(
                    sql,
                    params![key, run, json!({"type": kind, "data": data}).to_string(), at],
                )
                .unwrap();
        };
        let queue = |status: &str, error: Option<&str>| {
            let sql =
                "INSERT INTO delivery_queue_entries VALUES ('outbound', 'id', ?, ?, NULL, NULL, ?)";
            shared.execute(sql, params![status, at, error]).unwrap();
        };
        let route = json!({"channel": channel});
        match what {
            "starts" => {
                audit("agent.run.started");
                // Later versions write no `running`.
                session(None, json!({}));
            }
            "calls" => audit("tool.action.started"),
            "returns" => audit("tool.action.finished"),
            "retries" => {
                trace("model.completed", json!({"stopReason": "error", "promptError": "503 Busy"}));
                session(Some("running"), json!({}));
            }
            "stopped" => trace("session.ended", json!({"externalAbort": true, "timedOut": false})),
            "over" => {
                session(Some("done"), json!({"lastRunId": run, "startedAt": at, "endedAt": at}))
            }
            "dropped" | "pending" => {
                let sql = "INSERT INTO channel_ingress_events VALUES ('q', ?, ?, ?, ?4, ?4, 'no schema', NULL)";
                shared.execute(sql, params![run, channel, what, at]).unwrap();
            }
            "unsent" => queue("pending", None),
            "bounced" => queue("bounced", None),
            "refused" => {
                queue("pending", Some("400 No rights"));
                let notice = json!({"createdAt": at, "state": "owed", "context": route});
                session(Some("done"), json!({"pendingDeliveryNotice": notice}));
            }
            "sending" => {
                let notice = json!({"createdAt": at, "state": "owed", "context": route});
                let entry = json!({
                    "delivery": {"route": route},
                    "pendingFinalDelivery": {"createdAt": at},
                    "pendingDeliveryNotice": notice,
                });
                session(Some("done"), entry);
            }
            "reached" => session(Some("done"), json!({"delivery": {"route": route}})),
            _ => {
                audit("agent.run.finished");
                open.remove(place);
            }
        }
    }
}

#[test]
fn a_turn_is_answered_or_cancelled_only_on_proof() {
    let failing = |agent, word| format!("turns failing: agent {agent}: the run ended as {word}");
    for (story, expected) in [
        ("5 main:a failed", "ok".into()),
        ("5 main:a blocked, 4 main:b timed_out", failing("main", "timed_out")),
        ("5 main:a shelved, 4 main:a shelved", failing("main", "shelved")),
        ("5 main:a failed, 4 main:a failed, 3 main:b succeeded", "ok".into()),
        ("3 main:b succeeded, 5 main:a failed, 4 main:a failed", "ok".into()),
        ("5 main:a failed, 3 main:cron:1 failed", "ok".into()),
        ("9000 main:a failed, 8000 main:a failed", failing("main", "failed")),
        ("5 work:a failed, 4 work:a failed, 3 main:a succeeded", failing("work", "failed")),
        ("5 main:slack dropped, 4 main:slack dropped", "turns failing: slack: no schema".into()),
        ("5 main:slack dropped, 4 main:slack dropped, 3 main:a succeeded", "ok".into()),
        ("5 gone:a failed, 4 gone:a failed", "ok".into()),
        ("5 main:a failed, 4 main:a cancelled", "ok".into()),
        ("5 main:a failed, 4 main:a starts, 4 main:a stopped, 4 main:a cancelled", "ok".into()),
        ("5 main:a failed, 4 main:a starts, 4 main:a cancelled", failing("main", "cancelled")),
        ("5 main:a failed, 4 main:a starts, 4 main:a over", failing("main", "nothing on record")),
        ("102 main:a starts, 101 main:b starts", failing("main", "nothing on record")),
        (
            "5 main:a over",
            "records not understood: the table audit_events: it lacks the latest turns".into(),
        ),
    ] {
        assert_eq!(verdict(&told(story).look(), "turns"), expected, "{story}");
    }
}

#[test]
fn failures_outlast_any_amount_of_other_work() {
    let written = told("9 work:a failed, 8 work:a failed");
    let others = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2100)
        INSERT INTO audit_events SELECT NULL, ?, 'agent_run', 'agent.run.finished', 'succeeded', 'job' || i, 'work',
        'agent:work:cron:1', NULL FROM n";
    written.shared().execute(others, [ago(1).as_millisecond()]).unwrap();
    assert!(verdict(&written.look(), "turns").starts_with("turns failing"));
}

#[test]
fn a_turn_is_past_its_timeouts_only_once_the_run_budget_is_spent() {
    let stuck = "turn stuck: agent main";
    for (story, expected, past_timeouts) in [
        ("9 main:a starts", "ok", 0),
        ("10 main:a starts", stuck, 0),
        ("40 main:a starts", stuck, 1),
        ("20 main:a starts, 19 main:a succeeded", "ok", 0),
        ("50 main:a starts, 49 main:a calls", "ok", 0),
        ("90 main:a starts, 80 main:a calls", stuck, 0),
        ("50 main:a starts, 49 main:a calls, 5 main:a returns", "ok", 0),
        ("50 main:a starts, 49 main:a calls, 20 main:a returns", stuck, 0),
        ("50 main:slack pending", "turn stuck: slack: no schema", 0),
        ("101 main:slack pending", "ok", 0),
        ("101 main:a starts", "ok", 0),
        ("50 main:cron:1 starts", "ok", 0),
        ("50 main:a starts, 50 main:a over", "ok", 0),
        ("2 work:a starts, 0 work:a retries", "provider failing: agent work: 503 Busy", 0),
        ("5 main:a starts, 4 main:a retries, 3 main:a calls", "ok", 0),
    ] {
        let look = told(story).look();
        assert_eq!(verdict(&look, "turns"), expected, "{story}");
        assert_eq!(
            look.report.readiness.checks.turns.unwrap().past_timeouts,
            Some(past_timeouts),
            "{story}"
        );
    }
}

#[test]
fn replies_fail_until_one_is_known_to_have_arrived() {
    let failing = "replies failing: 400 No rights";
    for (story, expected) in [
        ("5 main:slack refused", "ok"),
        ("6 main:slack refused, 5 main:slack refused", failing),
        ("1500 main:slack refused", failing),
        ("6 main:slack bounced, 5 main:slack bounced", "replies failing"),
        ("9000 main:slack refused, 8900 main:slack refused, 1 main:slack succeeded", failing),
        ("6 main:slack refused, 5 main:slack refused, 1 main:slack reached", "ok"),
        ("6 main:slack refused, 5 main:slack refused, 1 work:slack reached", "ok"),
        ("6 main:slack refused, 5 main:slack refused, 1 main:telegram reached", failing),
        ("0 main:slack sending", "ok"),
        ("2 main:slack sending", "replies failing"),
        (
            "6 main:slack refused, 5 main:slack refused, 3 main:slack reached, 0 main:slack sending",
            "ok",
        ),
        ("6 main:slack refused, 0 main:slack sending, 0 work:slack refused", failing),
        ("9 main:slack unsent", "ok"),
        ("10 main:slack unsent", "replies stuck"),
    ] {
        assert_eq!(verdict(&told(story).look(), "deliveries"), expected, "{story}");
    }
}

#[test]
fn a_reply_on_its_way_ends_no_failure() {
    for failure in ["6 main:slack refused, 5 main:slack refused", "2 main:slack sending"] {
        let written = told(failure);
        let sampler = Sampler::start(written.home.clone(), Options::default());
        let once = |is_so: &dyn Fn(&DeliveriesCheck) -> bool| {
            let (reports, mut found) = (sampler.subscribe(), None);
            eventually(|| {
                found = reports.borrow().readiness.checks.deliveries.clone().filter(is_so);
                found.is_some()
            });
            found.unwrap()
        };
        once(&|it| it.check.detail == Some(Detail::RepliesFailing));

        // The stuck reply shows that a look has come after both.
        tell(&written, "0 main:slack sending, 10 work:slack unsent");
        let sending = once(&|it| it.stuck == Some(1));
        assert_eq!(sending.check.detail, Some(Detail::RepliesFailing), "{failure}");
        assert_eq!(sending.failing_platforms, ["slack"], "{failure}");

        tell(&written, "0 main:slack reached");
        once(&|it| it.check.detail == Some(Detail::RepliesStuck));
    }
}

#[test]
fn a_job_is_well_only_on_proof() {
    let ran = |status: &str, more: serde_json::Value| {
        let mut state = json!({"lastRunAtMs": 1, "lastRunStatus": status, "lastDeliveryStatus": "not-requested", "nextRunAtMs": 4e12});
        state.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        state
    };
    let (failed, undelivered) = ("job failed: a (job failed)", "result not delivered");
    let not_delivered = json!({"lastDeliveryStatus": "not-delivered"});
    for (enabled, schedule, state, expected) in [
        (true, "cron", json!({"nextRunAtMs": 4e12}), "ok"),
        (true, "cron", ran("ok", json!({})), "ok"),
        (
            true,
            "cron",
            ran("error", json!({"lastError": "exit 3"})),
            "job failed: a (job failed): exit 3",
        ),
        (true, "cron", ran("shelved", json!({})), failed),
        (true, "cron", ran("skipped", json!({"lastError": "the provider is unreachable"})), failed),
        (true, "cron", ran("skipped", json!({"lastError": "heartbeat skipped: no-route"})), "ok"),
        (true, "cron", ran("ok", json!({"lastDeliveryStatus": "unknown"})), undelivered),
        (true, "cron", ran("ok", not_delivered.clone()), undelivered),
        (
            true,
            "cron",
            ran(
                "ok",
                json!({"lastDeliveryStatus": "not-delivered", "deliverySuppressionReason": "silent"}),
            ),
            "ok",
        ),
        (false, "cron", ran("error", json!({})), "ok"),
        (false, "cron", json!({"autoDisabled": {}}), failed),
        (false, "at", ran("error", json!({})), failed),
        (false, "at", ran("ok", not_delivered), undelivered),
        (false, "at", ran("ok", json!({})), "ok"),
        (true, "cron", json!({}), "job has no next run"),
        (true, "on-exit", json!({}), "ok"),
        (true, "stream", json!({"streamStatus": "error"}), failed),
        (true, "cron", json!({"nextRunAtMs": 1}), "job overdue"),
        (true, "cron", json!({"lastRunAtMs": 1, "outcome": "error"}), "records not understood"),
        (true, "cron", json!({"nextRunAtMs": "soon"}), "records not understood"),
    ] {
        let (written, job) = (Written::new(), json!({"schedule": {"kind": schedule}}));
        let sql = "INSERT INTO cron_jobs VALUES ('store', 'a', NULL, ?, 'command', ?, ?, 1, 1)";
        written
            .shared()
            .execute(sql, params![enabled, job.to_string(), state.to_string()])
            .unwrap();
        let said = verdict(&written.look(), "jobs");
        assert!(said.starts_with(expected), "{enabled} {schedule} {state}: {said}");
    }
}
