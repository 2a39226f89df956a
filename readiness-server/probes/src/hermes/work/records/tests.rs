use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::super::settings::Settings;
use super::MessageKind::{Answer, Failure, Progress, Question, ToolCalls, Unproved};
use super::*;

const SCHEMA: &str = "
    CREATE TABLE sessions (id TEXT PRIMARY KEY, source, session_key, chat_id, parent_session_id);
    CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content DEFAULT 'Words.', tool_calls, timestamp,
        finish_reason, observed);
    INSERT INTO sessions VALUES ('chat', 'telegram', 'key', '2', NULL), ('cli', 'cli', NULL, NULL, NULL),
        ('api', 'api_server', 'other', NULL, NULL), ('child', 'subagent', NULL, NULL, 'chat'),
        ('compressed', 'telegram', NULL, NULL, 'chat'), ('closed', 'api_server', NULL, NULL, NULL);
    ALTER TABLE sessions ADD COLUMN ended_at;";

/// The gateway started at second 10,000.
struct Rig(Connection, Records);

impl Rig {
    fn new() -> Self {
        let database = Connection::open_in_memory().unwrap();
        database.execute_batch(SCHEMA).unwrap();
        Self(database, Records::default())
    }

    /// Each row is its session, role, time and reason for finishing.
    fn add(&self, rows: &str) {
        let sql = "INSERT INTO messages (session_id, role, timestamp, finish_reason) VALUES";
        self.0.execute_batch(&format!("{sql} {rows}")).unwrap();
    }

    fn read(&mut self, now: i64) -> Vec<(MessageKind, i64)> {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut gateway = Gateway { started_at: Some(at(10_000)), ..Gateway::default() };
        gateway.presence.identity = Some(crate::process::Identity { pid: 7, start_time: 1 });
        self.1.update(&self.0, &gateway, at(now));
        self.1.messages.iter().map(|it| (it.kind, it.written.as_second())).collect()
    }
}

#[test]
fn only_the_chats_are_read_and_of_an_earlier_process_only_since_its_last_answer() {
    let mut rig = Rig::new();
    rig.add(
        "('chat', 'user', 8000, NULL), ('chat', 'assistant', 8001, 'stop'), ('chat', 'user', 9000, NULL), ('cli', 'user', 10001, NULL), ('api', 'user', 10002, NULL),
         ('chat', 'user', 10003, NULL), ('child', 'user', 10004, NULL), ('gone', 'user', 10005, NULL),
         ('chat', 'session_meta', 10006, NULL), ('compressed', 'assistant', 10007, 'stop')",
    );
    assert_eq!(
        rig.read(10_010),
        [
            (Answer, 8001),
            (Question, 9000),
            (Question, 10_003),
            (Progress, 10_004),
            (Answer, 10_007)
        ]
    );
    assert!(rig.1.messages.iter().all(|it| it.conversation == Id::of("key")));
}

#[test]
fn a_question_that_was_held_up_waits_from_its_arrival() {
    let mut rig = Rig::new();
    assert_eq!(rig.read(20_000), []);
    rig.add("('chat', 'user', 9000, NULL)");
    assert_eq!(rig.read(20_001), [(Question, 20_001)]);
    assert_eq!(rig.read(20_002), [(Question, 20_001)]);
}

#[test]
fn copies_of_what_an_earlier_process_wrote_are_left_out() {
    let copies = "('chat', 'user', 20000, NULL), ('chat', 'user', 900, NULL), ('chat', 'assistant', 901, 'stop'),
        ('chat', 'user', 902, NULL)";
    for has_read_before in [false, true] {
        let mut rig = Rig::new();
        if has_read_before {
            rig.read(19_999);
        }
        rig.add(copies);
        assert_eq!(rig.read(20_000), [(Question, 20_000)]);
    }
}

#[test]
fn a_transcript_that_is_written_again_counts_once() {
    let turn = "('chat', 'user', 10558, NULL), ('chat', 'assistant', 10561.447, 'stop')";
    let mut rig = Rig::new();
    rig.add(turn);
    let mut expected = rig.read(10_562);
    assert_eq!(expected, [(Question, 10_558), (Answer, 10_561)]);

    // `/compress` keeps the old rows, and adds a summary.
    rig.add(turn);
    let summary = "INSERT INTO messages (session_id, role, timestamp, content)
        VALUES ('chat', 'user', 10570.294, '[CONTEXT COMPACTION — REFERENCE ONLY]')";
    rig.0.execute_batch(summary).unwrap();
    expected.push((Progress, 10_570));
    assert_eq!(rig.read(10_571), expected);
    rig.1 = Records::default();
    assert_eq!(rig.read(10_571), expected);

    // `/retry` deletes them.
    rig.add(&format!("{turn}, ('chat', 'user', 10584.825, NULL)"));
    rig.0.execute_batch("DELETE FROM messages WHERE id <= 5").unwrap();
    expected.push((Question, 10_585));
    assert_eq!(rig.read(10_585), expected);
}

#[test]
fn a_turn_outside_the_chats_is_counted_while_it_makes_progress() {
    let mut rig = Rig::new();
    let progressing = |rig: &mut Rig, now| {
        assert_eq!(rig.read(now), []);
        let now = Timestamp::from_second(now).unwrap();
        let settings = Settings { silence: Duration::from_secs(15), ..Settings::default() };
        rig.1.background.progressing(now, Duration::from_secs(1), settings)
    };
    rig.add(
        "('api', 'user', 10001, NULL), ('closed', 'user', 10001, NULL), ('cli', 'user', 10001, NULL)",
    );
    assert_eq!(progressing(&mut rig, 10_002), 2);
    rig.0.execute_batch("UPDATE sessions SET ended_at = 10003 WHERE id = 'closed'").unwrap();
    assert_eq!(progressing(&mut rig, 10_004), 1);
    assert_eq!(progressing(&mut rig, 10_016), 0);
    rig.add("('api', 'tool', 10017, NULL)");
    assert_eq!(progressing(&mut rig, 10_018), 1);
    rig.add("('api', 'assistant', 10019, 'stop')");
    assert_eq!(progressing(&mut rig, 10_020), 0);
    rig.add("('api', 'user', 10021, NULL)");
    assert_eq!(progressing(&mut rig, 10_022), 1);
    rig.0.execute_batch("DELETE FROM messages").unwrap();
    assert_eq!(progressing(&mut rig, 10_023), 0);
}

#[test]
fn a_turn_of_the_command_line_counts_as_work_while_the_gateway_runs_it() {
    for (holder, expected) in [("pid=7:turn=a", false), ("pid=71:turn=a", true)] {
        let mut rig = Rig::new();
        rig.0.execute_batch("CREATE TABLE session_turn_leases (conversation_id, holder)").unwrap();
        rig.0.execute("INSERT INTO session_turn_leases VALUES ('cli', ?)", [holder]).unwrap();
        rig.add("('cli', 'user', 10001, NULL)");
        rig.read(10_002);
        assert_eq!(rig.1.background.is_empty(), expected, "{holder}");
    }
}

#[test]
fn a_row_is_an_answer_or_a_failure_only_by_its_fields() {
    let (marked, plain) = (Unproved { is_plain: false }, Unproved { is_plain: true });
    for (fields, expected) in [
        ("'Done.', 'STOP', NULL, NULL", Answer),
        ("'⚠️ Mind the step.', 'stop', NULL, NULL", Answer),
        ("'Done.', NULL, NULL, NULL", plain),
        ("'Done.', 'content_filter', NULL, NULL", plain),
        ("'(empty)', 'stop', NULL, NULL", marked),
        ("'Sorry.', 'stop', 'a_new_notice', NULL", marked),
        (r#"'Sorry.', NULL, 'a_new_notice', '{"error": "HTTP 401"}'"#, Failure),
    ] {
        let mut rig = Rig::new();
        let sql = "ALTER TABLE messages ADD COLUMN display_kind; ALTER TABLE messages ADD COLUMN display_metadata;
            INSERT INTO messages (session_id, role, timestamp, content, finish_reason, display_kind, display_metadata)";
        rig.0
            .execute_batch(&format!("{sql} VALUES ('chat', 'assistant', 10001, {fields})"))
            .unwrap();
        assert_eq!(rig.read(10_002), [(expected, 10_001)], "{fields}");
        assert_eq!(
            rig.1.last_error.map(|(_, it)| it),
            (expected == Failure).then(|| "HTTP 401".into())
        );
    }
}

#[test]
fn tool_calls_are_counted_and_a_damaged_list_of_them_is_no_error() {
    let mut rig = Rig::new();
    let sql = "INSERT INTO messages (session_id, role, timestamp, tool_calls) VALUES ('chat', 'assistant', ?, ?)";
    for row in [(10_001.0, r#"[{"name": "terminal"}, {"name": "clarify"}]"#), (10_001.5, "[{")] {
        rig.0.execute(sql, row).unwrap();
    }
    let calls = ToolCalls { count: 2, asks_person: true };
    assert_eq!(rig.read(10_001), [(calls, 10_001), (Unproved { is_plain: true }, 10_001)]);
}

#[test]
fn a_table_column_role_or_time_that_is_not_understood_is_noted() {
    for change in [
        "ALTER TABLE messages DROP COLUMN observed",
        "ALTER TABLE sessions RENAME TO chats",
        "INSERT INTO messages (session_id, role, timestamp) VALUES ('chat', x'ff', 10001)",
        "INSERT INTO messages (session_id, role, timestamp) VALUES ('chat', 'user', 'soon')",
    ] {
        let mut rig = Rig::new();
        rig.read(10_001);
        assert_eq!(rig.1.unread, None);
        rig.0.execute_batch(change).unwrap();
        rig.read(10_002);
        assert!(rig.1.unread.is_some(), "{change}");
    }
}

/// Counts the steps of SQLite's machine, which no load on this one changes.
#[test]
fn a_reading_takes_no_more_steps_in_a_larger_table() {
    let steps = |rows: u32| {
        let mut rig = Rig::new();
        let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?)
            INSERT INTO messages (session_id, role, timestamp) SELECT 'chat', 'user', 10001 + i / 1e5 FROM n";
        rig.0.execute(fill, [rows]).unwrap();
        let steps = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&steps);
        let count = move || counter.fetch_add(1, Ordering::Relaxed) == u64::MAX;
        rig.0.progress_handler(1, Some(count)).unwrap();
        [(); 2].map(|()| {
            assert_eq!(rig.read(10_002).len(), MAX_MESSAGES);
            assert_eq!(rig.1.forgotten.as_second(), 10_001);
            steps.swap(0, Ordering::Relaxed)
        })
    };
    let [first, later] = steps(2_000);
    assert_eq!(steps(50_000), [first, later]);
    assert!(later > 0 && later * 100 < first, "{later} and {first}");
}
