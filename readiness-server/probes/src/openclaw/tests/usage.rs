//! Transcripts that are copied, rewritten and long.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Written, ago};
use crate::usage::{Ledger, read};

fn add(written: &Written, agent: &str, session: &str, events: &[(Timestamp, String)]) {
    let mut database = written.agent(agent);
    let batch = database.transaction().unwrap();
    let sql = "INSERT INTO transcript_events (session_id, created_at, event_zstd) VALUES (?, ?, ?)";
    for (at, event) in events {
        batch
            .execute(
                sql,
                (session, at.as_millisecond(), zstd::encode_all(event.as_bytes(), 1).unwrap()),
            )
            .unwrap();
    }
    batch.commit().unwrap();
}

fn call(at: Timestamp, id: u64, usage: &Value) -> (Timestamp, String) {
    let message = json!({"role": "assistant", "content": "cut", "timestamp": at.as_millisecond(), "responseId": id.to_string(), "usage": usage});
    (at, json!({"message": message}).to_string().replace("cut", r"\ud83d"))
}

#[test]
fn each_call_of_each_agent_counts_once_whatever_becomes_of_its_row() {
    let (written, usage) =
        (Written::new(), json!({"input": 7, "output": 3, "cost": {"total": 0.5}}));
    let long_ago: Vec<_> = (0..700).map(|id| call(ago(5000), id, &usage)).collect();
    let recent: Vec<_> = (0..150).map(|id| call(ago(300 - 2 * id), id, &usage)).collect();
    add(&written, "main", "a", &long_ago);
    add(&written, "main", "a", &recent);
    add(&written, "work", "b", &recent[..1]);
    let mut ledger = Ledger::default();
    let mut expect = |calls: u64| {
        ledger = read(&written.home, ledger.clone());
        let all = ledger.since(Timestamp::MIN);
        assert_eq!(
            (all.calls, all.tokens, all.usd()),
            (calls, 10 * calls, Some(calls as f64 / 2.0))
        );
    };
    expect(151);
    add(&written, "main", "fork", &recent);
    expect(151);
    written.agent("main").execute_batch("DELETE FROM transcript_events WHERE seq > 840").unwrap();
    add(&written, "main", "a", &[call(ago(0), 999, &usage)]);
    expect(152);

    add(&written, "main", "a", &[call(ago(0), 1, &json!({"prompt": 7})), call(ago(0), 2, &usage)]);
    expect(153);
    // A look with no ledger has only the rows that are left.
    let verdict = super::verdict(&written.look(), "usage");
    assert!(verdict.starts_with("over daily cost: over daily cost: 71.50 USD for 1.4k tokens in 143 calls in 24 h, against a limit of 20 USD; "), "{verdict}");
}

#[test]
fn a_deleted_session_counts_once_whether_or_not_it_was_read_before() {
    let (written, usage) = (Written::new(), json!({"input": 7, "output": 3}));
    let calls = [1, 2].map(|id| call(ago(3 - id), id, &usage));
    add(&written, "main", "a", &calls[..1]);
    let before = read(&written.home, Ledger::default());
    let lines =
        zstd::encode_all(format!("{}\n{}\n", calls[0].1, calls[1].1).as_bytes(), 1).unwrap();
    let sql = "INSERT INTO session_transcript_archives VALUES ('a', '1', 'agent:main:cron:j', 'zstd', ?, ?)";
    written.agent("main").execute(sql, (lines, ago(0).as_millisecond())).unwrap();
    written.agent("main").execute_batch("DELETE FROM transcript_events").unwrap();
    for ledger in [before, Ledger::default()] {
        assert_eq!(
            read(&written.home, read(&written.home, ledger)).since(Timestamp::MIN).tokens,
            20
        );
    }
}

#[test]
fn each_background_review_counts_once() {
    let written = Written::new();
    let record = |minutes, usage: Value| {
        let review = |at: Timestamp| json!({"attemptedAtMs": at.as_millisecond(), "usage": usage});
        let failed = json!({"attemptedAtMs": 1, "outcome": "failed"});
        let state =
            json!({"lastResult": {"experienceReviews": {"a": review(ago(minutes)), "b": failed}}});
        let sql = "REPLACE INTO config_machine_state VALUES ('skills.curatorState', ?)";
        written.shared().execute(sql, [state.to_string()]).unwrap();
    };
    let mut ledger = Ledger::default();
    for (reviews, minutes) in [(1, 300), (2, 1)] {
        record(minutes, json!({"inputTokens": 1100, "cachedInputTokens": 100, "outputTokens": 10}));
        ledger = read(&written.home, read(&written.home, ledger));
        let all = ledger.since(Timestamp::MIN);
        assert_eq!(
            (all.calls, all.tokens, all.cached_tokens, all.usd()),
            (reviews, 1010 * reviews, 100 * reviews, None)
        );
    }
    record(0, json!({"prompt": 7}));
    let verdict = super::verdict(&written.look(), "usage");
    assert!(
        verdict.starts_with("records not understood: the table config_machine_state"),
        "{verdict}"
    );
}

#[test]
fn usage_in_another_form_is_not_taken_for_none() {
    let written = Written::new();
    add(&written, "work", "a", &[call(ago(0), 1, &json!({"prompt": 7}))]);
    let expected = "records not understood: agents/work/agent/openclaw-agent.sqlite: a message or its usage has another form";
    assert_eq!(super::verdict(&written.look(), "usage"), expected);
}
