//! The new rows of `messages`, as steps of their conversations.

use std::collections::BTreeSet;

use rusqlite::{Connection, Row};
use serde_json::Value;

use super::millis;
use super::sources::Sources;
use crate::usage::loops::Step;
use crate::usage::meter::Reading;
use crate::usage::{DAY, digest};

/// A reading takes no more than the latest rows, so the size of the table does not matter.
const MAX_ROWS: i64 = 1000;
const MESSAGES: &str = "
    SELECT session_id, timestamp, role = 'user', CAST(tool_calls AS TEXT),
        CASE WHEN role = 'user' THEN substr(content, 1, 16) END, CASE WHEN role = 'user' THEN length(content) END,
        finish_reason IS NOT NULL
    FROM messages WHERE id > ?1 AND +timestamp > ?2 AND role IN ('user', 'assistant') AND observed IS NOT 1
    ORDER BY id";
/// How the messages begin with which Hermes itself starts a turn.
const OWN_PROMPTS: [&str; 5] = ["[Continuing ", "[ASYNC ", "[IMPORTANT:", "[System", "[SYSTEM"];
const SUMMARY: &str = "[CONTEXT ";

/// Gives the sessions that have new rows.
pub(super) fn read(
    database: &Connection,
    sources: &mut Sources<'_>,
    reading: &mut Reading,
) -> rusqlite::Result<BTreeSet<String>> {
    let last: i64 =
        database.query_row("SELECT coalesce(max(id), 0) FROM messages", [], |row| row.get(0))?;
    let Reading { place, found, now, .. } = reading;
    // A database that was restored has lost rows. The steps that it still has count as copies.
    let known = place.last_row.replace((last, 0)).map(|(id, _)| id).filter(|id| *id <= last);
    let after = known.unwrap_or(0).max(last.saturating_sub(MAX_ROWS));
    let mut query = database.prepare(MESSAGES)?;
    let mut rows = query.query((after, (*now - DAY) / 1000))?;
    let mut active = BTreeSet::new();
    while let Some(row) = rows.next()? {
        // The check `turns` tells of a row that has another form.
        let (Ok(session), Ok(at)) = (row.get::<_, String>(0), row.get(1).map(millis)) else {
            continue;
        };
        let source = sources.of(database, &session)?;
        active.insert(session);
        let Some(step) = step(row, source.is_chat) else { continue };
        let is_new =
            place.conversations.note(digest(&[&source.conversation]), at, &step, || source.label);
        if is_new && matches!(step, Step::Answer) && row.get(6)? {
            place.answered_at = place.answered_at.max(Some(at.min(*now)));
            if source.is_chat {
                found.add_turn(at.min(*now));
            }
        }
    }
    Ok(active)
}

fn step(row: &Row<'_>, is_chat: bool) -> Option<Step> {
    let text =
        |column| row.get_ref(column).ok().and_then(|it| it.as_str().ok()).unwrap_or_default();
    if row.get(2).ok()? {
        return match text(4) {
            start if start.starts_with(SUMMARY) => None,
            start if !is_chat || OWN_PROMPTS.iter().any(|it| start.starts_with(it)) => {
                Some(Step::Prompt { is_heartbeat: false })
            }
            _ => Some(Step::Question { length: row.get(5).unwrap_or(0), is_from_bot: false }),
        };
    }
    let calls: Vec<Value> = serde_json::from_str(text(3)).unwrap_or_default();
    let calls = calls.iter().map(|call| &call["function"]).flat_map(|call| {
        match decoded(&call["arguments"]) {
            // A tool that is not among the common ones is called through this one, alone or in a list.
            inner if call["name"] == "tool_call" => match inner["calls"].as_array() {
                Some(list) if !list.is_empty() => list.iter().map(tool_and_arguments).collect(),
                _ if inner["name"].is_string() => vec![tool_and_arguments(&inner)],
                _ => vec![tool_and_arguments(call)],
            },
            _ => vec![tool_and_arguments(call)],
        }
    });
    let calls: Vec<_> = calls.collect();
    Some(if calls.is_empty() { Step::Answer } else { Step::Calls(calls) })
}

fn tool_and_arguments(call: &Value) -> (String, Value) {
    (call["name"].as_str().unwrap_or_default().into(), decoded(&call["arguments"]))
}

/// Arguments are usually JSON within a string.
fn decoded(arguments: &Value) -> Value {
    arguments
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_else(|| arguments.clone())
}
