//! The chats whose every turn fails while their agent answers another.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::openclaw::ledger::is_background;
use crate::openclaw::records::{Read, row, rows, time};
use crate::probe::database::session::Session;

const TABLE: &str = "audit_events";
const FAILED: [&str; 3] = ["failed", "blocked", "timed_out"];
const MAX_CHATS: usize = 64;

/// Each query takes a bounded stretch of one index, so a flood of other entries hides no chat.
const WITH_STATUS: &str = "SELECT session_key FROM (SELECT session_key, action FROM audit_events WHERE status = ?
    ORDER BY sequence DESC LIMIT 200) WHERE action = 'agent.run.finished' AND session_key IS NOT NULL";
const ENDS: &str = "SELECT occurred_at, status, run_id, agent_id FROM (SELECT * FROM audit_events WHERE session_key = ?
    ORDER BY sequence DESC LIMIT 400) WHERE action = 'agent.run.finished' ORDER BY occurred_at DESC";
const ANSWERED_BETWEEN: &str = "SELECT 1 FROM (SELECT * FROM audit_events WHERE occurred_at > ?1 AND occurred_at < ?2
    ORDER BY occurred_at LIMIT 1000) WHERE action = 'agent.run.finished' AND status = 'succeeded' AND agent_id = ?3
    AND session_key NOT GLOB 'agent:*:cron:*' AND session_key NOT GLOB 'agent:*:subagent:*' LIMIT 1";

pub(in crate::openclaw) struct FailingChat {
    pub(in crate::openclaw) session: String,
    pub(in crate::openclaw) agent: String,
    /// The runs that have failed since it was last answered, the latest first.
    pub(in crate::openclaw) runs: Vec<String>,
    pub(in crate::openclaw) last_failed: Timestamp,
}

struct End {
    at: Timestamp,
    status: String,
    run: String,
    agent: Option<String>,
}

pub(in crate::openclaw) fn read(database: &Session) -> Read<Vec<FailingChat>> {
    let mut suspects = Vec::new();
    for status in FAILED {
        suspects
            .extend(rows(database, TABLE, WITH_STATUS, [status], |row| row.get::<_, String>(0))?);
    }
    let mut seen = BTreeSet::new();
    suspects.retain(|key| !is_background(key) && seen.insert(key.clone()));
    let mut failing = Vec::new();
    for session in suspects.into_iter().take(MAX_CHATS) {
        let ends = rows(database, TABLE, ENDS, [&session], |row| {
            Ok(End { at: time(row, 0)?, status: row.get(1)?, run: row.get(2)?, agent: row.get(3)? })
        })?;
        let since_answer = ends.into_iter().take_while(|end| end.status != "succeeded");
        let failures: Vec<_> = since_answer.filter(|end| FAILED.contains(&&*end.status)).collect();
        let [last @ End { agent: Some(agent), .. }, .., first] = &failures[..] else { continue };
        // An answer after its last failure may only mean that the provider is back.
        let between = (first.at.as_millisecond(), last.at.as_millisecond(), agent);
        if row(database, TABLE, ANSWERED_BETWEEN, between, |_| Ok(()))?.is_some() {
            let runs = failures.iter().map(|end| end.run.clone()).collect();
            failing.push(FailingChat { session, agent: agent.clone(), runs, last_failed: last.at });
        }
    }
    Ok(failing)
}
