//! Usage and loops, from an agent's transcripts, where each of the model's messages has the usage of its call.

mod archives;
mod message;
pub(super) mod reviews;

use std::io::Read as _;
use std::time::{Duration, Instant};

use rusqlite::Row;
use rusqlite::types::ValueRef;

use self::message::{Event, Message, Usage};
use super::records::{Read, is_new, row, rows};
use crate::probe::database::session::Session;
use crate::usage::loops::Step;
use crate::usage::meter::Reading;
use crate::usage::{Amount, DAY, Spender, digest};

const TABLE: &str = "transcript_events";
/// A long event is compressed, and the results of tools are not worth unpacking.
const EVENTS: &str = "SELECT rowid, session_id, seq, created_at, event_json,
    CASE WHEN navigation_json ->> '$.navigation.message.role' IS NOT 'toolResult' THEN event_zstd END
    FROM transcript_events WHERE rowid > ?1 ORDER BY rowid LIMIT ?2";
const EVENT: &str =
    "SELECT rowid, session_id, seq, created_at FROM transcript_events WHERE rowid = ?1";
/// The latest row from before a time, below which the next few rows are as old. A fork copies old rows among new.
const START: &str = "SELECT rowid FROM transcript_events e WHERE created_at < ?1 AND (rowid % 64 = 0)
    AND NOT EXISTS (SELECT 1 FROM transcript_events WHERE rowid BETWEEN e.rowid - 512 AND e.rowid AND created_at >= ?1)
    ORDER BY rowid DESC LIMIT 1";
/// A subagent works for the session that spawned it.
const OWNER: &str =
    "SELECT w.session_key, coalesce(n.spawned_by, w.session_key), coalesce(parent.label, n.label)
    FROM session_windows w LEFT JOIN session_nodes n USING (session_key)
    LEFT JOIN session_nodes parent ON parent.session_key = n.spawned_by WHERE w.session_id = ?1";
const MAIN_CHAT: &str = "the main chat";
const BATCH: u32 = 64;
const TIME_FOR_READING: Duration = Duration::from_millis(150);
/// OpenClaw compresses nothing longer.
const MAX_EVENT_BYTES: u64 = 4 << 20;

/// Whose a transcript is.
struct Owner {
    session_id: String,
    label: String,
    is_chat: bool,
}

pub(super) fn read(agent: &str, session: &Session, reading: &mut Reading) -> Read<()> {
    if is_new(session) {
        return Ok(());
    }
    let (deadline, now) = (Instant::now() + TIME_FOR_READING, reading.now);
    if reading.place.calls.floor == 0 {
        reading.place.calls.floor = now - now % DAY - DAY;
    }
    archives::read(agent, session, reading, deadline)?;
    if !reading.has_more {
        read_events(agent, session, reading, deadline)?;
    }
    if !reading.has_more {
        reading.place.calls.trim(now);
    }
    Ok(())
}

fn read_events(
    agent: &str,
    session: &Session,
    reading: &mut Reading,
    deadline: Instant,
) -> Read<()> {
    let (mut after, mut owner) = (start(session, reading)?, None::<Owner>);
    loop {
        let batch = rows(session, TABLE, EVENTS, (after, BATCH), |row| {
            Ok((identity(row)?, row.get::<_, String>(1)?, row.get::<_, f64>(3)? as i64, event(row)))
        })?;
        reading.has_more = batch.len() == BATCH as usize;
        for (identity, session_id, written, event) in batch {
            (after, reading.place.last_row) = (identity.0, Some(identity));
            if event.is_none() {
                reading.place.misread_at = Some(written.min(reading.now));
            }
            let Some(message) = event.and_then(|it| it.message) else { continue };
            let known = owner.take().filter(|it| it.session_id == session_id);
            let owner =
                owner.insert(known.map_or_else(|| Owner::read(session, agent, session_id), Ok)?);
            take(&message, written, owner, agent, reading);
        }
        if !reading.has_more || Instant::now() >= deadline {
            return Ok(());
        }
    }
}

/// The row after which to read. Rows get other ids when the latest are deleted, and when the file is vacuumed.
fn start(session: &Session, reading: &Reading) -> Read<i64> {
    let place = &reading.place;
    if let Some(last @ (id, _)) = place.last_row
        && row(session, TABLE, EVENT, [id], identity)? == Some(last)
    {
        return Ok(id);
    }
    Ok(row(session, TABLE, START, [place.calls.floor], |row| row.get(0))?.unwrap_or(0))
}

fn identity(row: &Row<'_>) -> rusqlite::Result<(i64, u64)> {
    let place = format!("{} {}", row.get::<_, i64>(2)?, row.get::<_, f64>(3)?);
    Ok((row.get(0)?, digest(&[&row.get::<_, String>(1)?, &place])))
}

/// `None` for an event that cannot be read.
fn event(row: &Row<'_>) -> Option<Event> {
    let json = match (row.get_ref(4).ok()?, row.get_ref(5).ok()?) {
        (ValueRef::Text(json), _) => String::from_utf8_lossy(json),
        (_, ValueRef::Blob(packed)) => {
            let unpacked = zstd::Decoder::with_buffer(packed).ok()?.take(MAX_EVENT_BYTES);
            std::io::read_to_string(unpacked).ok()?.into()
        }
        _ => return Some(Event { message: None }),
    };
    Event::parse(&json)
}

fn take(message: &Message, written: i64, owner: &Owner, agent: &str, reading: &mut Reading) {
    let Reading { place, found, now, .. } = reading;
    let conversation = digest(&[&owner.session_id]);
    let dated = message.timestamp.map_or(written, |at| at as i64).clamp(0, *now + DAY);
    let is_heartbeat = place.conversations.is_heartbeat(conversation);
    let source =
        if is_heartbeat { in_agent("the heartbeat".into(), agent) } else { owner.label.clone() };
    if message.role == "user" && dated >= place.calls.floor {
        place
            .conversations
            .note(conversation, dated, &message.as_question(owner.is_chat), || source);
        return;
    }
    let amount = message.usage.as_ref().map_or(Amount::default(), Usage::amount);
    let id = digest(&[
        message.response_id.as_deref().unwrap_or_default(),
        &format!("{} {}", amount.tokens, amount.cached_tokens),
    ]);
    if message.role != "assistant" || message.is_notice() || !place.calls.is_new(dated, id) {
        return;
    }
    found.add(
        &Spender::new(&source, message.model.as_deref().unwrap_or_default()),
        dated,
        amount,
        *now,
    );
    let step = message.as_reply();
    if matches!(step, Step::Answer) && message.stop_reason.as_deref() == Some("stop") {
        place.answered_at = place.answered_at.max(Some(dated.min(*now)));
        if owner.is_chat && !is_heartbeat {
            found.add_turn(dated.min(*now));
        }
    }
    place.conversations.note(conversation, written.clamp(0, *now + DAY), &step, || source);
}

impl Owner {
    fn read(session: &Session, agent: &str, session_id: String) -> Read<Self> {
        let found = row(session, "session_windows", OWNER, [&session_id], |row| row.try_into())?;
        let (own, key, name): (String, String, Option<String>) = found.unwrap_or_default();
        let owner = Self::new(agent, session_id, &key, name);
        Ok(Self { is_chat: owner.is_chat && own == key, ..owner })
    }

    /// A session's key is `agent:AGENT:KIND:…`.
    fn new(agent: &str, session_id: String, key: &str, name: Option<String>) -> Self {
        let rest = key.splitn(3, ':').last().unwrap_or_default();
        let (kind, id) = rest.split_once(':').unwrap_or((rest, ""));
        let label = match kind {
            _ if rest.ends_with("heartbeat") => "the heartbeat".into(),
            "cron" => {
                let name =
                    name.as_deref().map(|it| it.split_once(": ").map_or(it, |(_, name)| name));
                format!("job {}", name.or(id.split(':').next()).unwrap_or_default())
            }
            "" => "unknown sessions".into(),
            "main" => MAIN_CHAT.into(),
            "subagent" | "hook" | "acp" | "openai" | "openresponses" => format!("{kind} sessions"),
            _ => format!("chat {rest}"),
        };
        let is_chat = label == MAIN_CHAT || label.starts_with("chat ");
        Self { session_id, label: in_agent(label, agent), is_chat }
    }
}

fn in_agent(label: String, agent: &str) -> String {
    if agent == "main" { label } else { format!("{label} of the agent {agent}") }
}
