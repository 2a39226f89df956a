//! OpenClaw's audit ledger, which has the start and the end of each run and tool call, and none of their content.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::Row;

use super::records::{Read, rows, time};
use crate::probe::Finding;
use crate::probe::database::session::Session;

/// OpenClaw holds a run's failure back for 15 s, in case the run goes on with another model.
pub(super) const WRITTEN_WITHIN: Duration = Duration::from_secs(30);

const TABLE: &str = "audit_events";
const COLUMNS: &str =
    "sequence, occurred_at, action, status, run_id, agent_id, session_key, session_id";
/// The kinds of session for which nobody waits in a chat.
const BACKGROUND: [&str; 4] = ["cron", "subagent", "hook", "acp"];

/// One run of an agent.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Run {
    pub(super) id: String,
    pub(super) agent: String,
    pub(super) session: String,
    /// Names the session's transcript.
    pub(super) session_id: Option<String>,
    /// A run that is refused at once has only an end.
    pub(super) began: Option<Timestamp>,
    /// The time of its last entry.
    pub(super) progressed: Timestamp,
    /// The tool calls that have not returned.
    pub(super) tools: u32,
    /// OpenClaw's word for how it ended.
    pub(super) status: Option<String>,
}

impl Run {
    pub(super) fn is_background(&self) -> bool {
        is_background(&self.session)
    }

    /// `None` for a run that names no agent.
    pub(super) fn agent(&self) -> Option<&str> {
        Some(&*self.agent).filter(|name| !["", "unknown"].contains(name))
    }

    pub(super) fn is_answered(&self) -> bool {
        self.status.as_deref() == Some("succeeded")
    }
}

pub(super) fn is_background(session: &str) -> bool {
    session.split(':').nth(2).is_some_and(|kind| BACKGROUND.contains(&kind))
}

struct Entry {
    at: Timestamp,
    action: String,
    status: String,
    run: Run,
}

/// The recent runs, and the last turns of each of `agents` however old they are, in the order of their last entries.
pub(super) fn read<'a>(session: &Session, agents: impl Iterator<Item = &'a str>) -> Read<Vec<Run>> {
    let recent = format!(
        "SELECT {COLUMNS} FROM {TABLE} WHERE sequence > (SELECT max(sequence) FROM {TABLE}) - 2000
        AND (kind IN ('agent_run', 'tool_action') OR action GLOB 'agent.run.*')"
    );
    let in_chats = BACKGROUND.map(|kind| format!("AND session_key NOT GLOB 'agent:*:{kind}:*'"));
    let of_agent = format!(
        "SELECT {COLUMNS} FROM {TABLE} WHERE agent_id = ? AND action GLOB 'agent.run.*' {}
        ORDER BY sequence DESC LIMIT 60",
        in_chats.join(" ")
    );
    let mut entries = BTreeMap::from_iter(rows(session, TABLE, &recent, [], entry)?);
    for agent in agents {
        entries.extend(rows(session, TABLE, &of_agent, [agent], entry)?);
    }
    runs(entries.into_values())
}

fn entry(row: &Row<'_>) -> rusqlite::Result<(i64, Entry)> {
    let text = |column| row.get::<_, Option<String>>(column).map(Option::unwrap_or_default);
    let (id, agent, session, session_id) = (row.get(4)?, text(5)?, text(6)?, row.get(7)?);
    let run = Run { id, agent, session, session_id, ..Run::default() };
    Ok((row.get(0)?, Entry { at: time(row, 1)?, action: row.get(2)?, status: row.get(3)?, run }))
}

fn runs(entries: impl Iterator<Item = Entry>) -> Read<Vec<Run>> {
    let mut runs = BTreeMap::<String, Run>::new();
    for Entry { at, action, status, run } in entries {
        let is_of_tool = matches!(&*action, "tool.action.started" | "tool.action.finished");
        let known = runs.get(&run.id);
        if is_of_tool && known.is_none_or(|run| run.status.is_some()) {
            continue;
        }
        let run = runs.entry(run.id.clone()).or_insert(run);
        run.progressed = at;
        match &*action {
            "agent.run.started" => (run.began, run.status) = (run.began.or(Some(at)), None),
            "agent.run.finished" => run.status = Some(status),
            "tool.action.started" => run.tools = run.tools.saturating_add(1),
            "tool.action.finished" => run.tools = run.tools.saturating_sub(1),
            _ => return Err(Finding::not_understood("the table audit_events: an unknown action")),
        }
    }
    // A failure is written late, so it may follow an answer that came after it.
    let mut runs: Vec<_> = runs.into_values().collect();
    runs.sort_by_key(|run| run.progressed);
    Ok(runs)
}
