//! What takes a real gateway days: totals that grew while nobody read them.

use jiff::Timestamp;
use rusqlite::Connection;

use crate::usage::{Ledger, read};
use crate::{GatewayKind, Home};

const TABLES: &str = "
    PRAGMA synchronous = OFF;
    CREATE TABLE sessions (id PRIMARY KEY, source, session_key, chat_id, parent_session_id);
    CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, tool_calls, timestamp, finish_reason, observed);
    CREATE TABLE session_model_usage (session_id PRIMARY KEY, model DEFAULT 'm', billing_provider DEFAULT '',
        billing_base_url DEFAULT '', billing_mode DEFAULT '', task DEFAULT '', api_call_count, input_tokens,
        output_tokens DEFAULT 0, cache_read_tokens DEFAULT 0, cache_write_tokens DEFAULT 0, estimated_cost_usd DEFAULT 0,
        actual_cost_usd DEFAULT 0, cost_status, first_seen, last_seen);
    INSERT INTO sessions VALUES ('chat', 'telegram', 'key', 7, NULL), ('helper', 'subagent', NULL, NULL, 'chat')";

struct Written(
    Home,
    Connection,
    #[expect(dead_code, reason = "it is removed when dropped")] tempfile::TempDir,
);

impl Written {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let database = Connection::open(folder.path().join("state.db")).unwrap();
        database.execute_batch(TABLES).unwrap();
        Self(GatewayKind::Hermes.home(folder.path()), database, folder)
    }

    /// One call of 1,000 tokens, so many minutes ago.
    fn call(&self, session: &str, minutes: i64) {
        let row =
            (session, Timestamp::now().as_millisecond() as f64 / 1000.0 - 60.0 * minutes as f64);
        let message =
            "INSERT INTO messages (session_id, role, timestamp) VALUES (?1, 'assistant', ?2 - 1)";
        let total = "INSERT INTO session_model_usage (session_id, api_call_count, input_tokens, first_seen, last_seen)
            VALUES (?1, 1, 1000, ?2 - 2, ?2) ON CONFLICT DO UPDATE SET api_call_count = api_call_count + 1,
            input_tokens = input_tokens + 1000, last_seen = ?2";
        [message, total].into_iter().for_each(|sql| _ = self.1.execute(sql, row).unwrap());
    }

    /// Carries a ledger on, by way of its stored form.
    fn read(&self, ledger: &Ledger) -> Ledger {
        read(&self.0, serde_json::from_str(&serde_json::to_string(ledger).unwrap()).unwrap())
    }
}

/// The thousands of tokens in the last hour, in the last day, and in all.
fn spent(ledger: &Ledger) -> [u64; 3] {
    [1, 24, 2400].map(|hours| {
        ledger.since(Timestamp::now() - std::time::Duration::from_hours(hours)).tokens / 1000
    })
}

#[test]
fn a_long_chat_is_not_taken_for_one_days_spending_at_the_first_reading_or_after_a_gap() {
    let written = Written::new();
    (1..=30).rev().for_each(|days| written.call("chat", days * 1440 + 5000));
    let before = written.read(&Ledger::default());
    assert_eq!(spent(&before), [0, 0, 30]);
    [4000, 3000, 2000, 600, 300, 0].into_iter().for_each(|minutes| written.call("chat", minutes));
    for ledger in [before, Ledger::default()] {
        let after = written.read(&ledger);
        assert_eq!(spent(&after), [1, 3, 36]);
        assert_eq!(spent(&written.read(&after)), [1, 3, 36]);
    }
}

#[test]
fn what_was_counted_stays_when_its_sessions_are_deleted_and_each_has_its_source() {
    let written = Written::new();
    (0..40).for_each(|run| written.call(&format!("cron_ab12_20260101_{run}"), 300));
    ["chat", "helper"].into_iter().for_each(|session| written.call(session, 0));
    let ledger = written.read(&written.read(&Ledger::default()));
    written.1.execute_batch("DELETE FROM session_model_usage; DELETE FROM messages").unwrap();
    written.call("cron_ab12_20260102_0", 0);
    let ledger = written.read(&ledger);
    let calls =
        ledger.accounts().iter().map(|it| (&*it.spender.source, it.since(Timestamp::MIN).calls));
    assert_eq!(
        std::collections::BTreeSet::from_iter(calls),
        [("job ab12", 41), ("telegram chat 7", 2)].into()
    );
    assert_eq!(ledger.since(Timestamp::MIN).usd(), None);
}
