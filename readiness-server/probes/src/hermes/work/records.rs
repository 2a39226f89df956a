//! The latest rows of `messages`, without their text.
//!
//! They are read backwards by their row ids, and up to a limit, so the size of the table does not matter.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, Row, Statement};

use super::background::Background;
use super::{HORIZON, copies};
use crate::clock;
use crate::presence::Gateway;
use crate::sleep::between;

const MAX_MESSAGES: usize = 1000;
/// How far back among the rows of jobs and the command line a first reading looks for those of chats.
const MAX_SEARCHED: u32 = 20_000;
/// The first reading ends at this many old rows in a row. Fewer may be the copies that compression makes.
const MAX_COPIES: u32 = 100;

/// A compressed conversation goes on in a child session, and a subagent works in one. `{display}` stands for
/// [`DISPLAY`], or for nulls in a version that lacks those columns.
const ROWS: &str = "
    SELECT m.id, m.timestamp, m.role, m.observed, lower(m.finish_reason),
        CASE WHEN m.role IN ('assistant', 'user') THEN substr(m.content, 1, 32) END,
        CASE WHEN json_valid(m.tool_calls) THEN json_array_length(m.tool_calls) END,
        instr(m.tool_calls, '\"clarify\"') > 0,
        s.source, coalesce(s.session_key, parent.session_key), s.id, coalesce(s.chat_id, parent.chat_id),
        parent.source, {display}
    FROM messages m
    LEFT JOIN sessions s ON s.id = m.session_id
    LEFT JOIN sessions parent ON parent.id = s.parent_session_id";
const NEWEST: &str = "
    WHERE m.id > max(?1, (SELECT max(id) FROM messages) - ?3)
        AND (s.source IS NOT 'cron' OR m.id = (SELECT max(id) FROM messages))
    ORDER BY m.id DESC LIMIT ?2";
const DISPLAY: &str = "m.display_kind, CASE WHEN m.role = 'assistant' AND json_valid(m.display_metadata)
    THEN substr(coalesce(m.display_metadata ->> 'error', m.display_metadata ->> '$.error_surface.code'), 1, 2500) END";

/// The reasons for finishing with which providers say that the model has had its say.
const FINISHED: [&str; 7] =
    ["stop", "length", "end_turn", "stop_sequence", "max_tokens", "completed", "eos"];
/// What Hermes stores where the model said nothing.
const NO_CONTENT: [&str; 2] = ["", "(empty)"];
/// How the summary begins that compression puts in place of older messages.
const SUMMARY: &str = "[CONTEXT ";

/// Stands for the name of a conversation, a chat or a platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id(u64);

impl Id {
    pub(super) fn of(name: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self(hasher.finish())
    }

    /// The platform of a conversation, by its name in the state file.
    pub(super) fn of_platform(conversation: &str, platform: &str) -> Self {
        Self::of(&profile_of(conversation).map_or(platform.into(), |it| format!("{it}:{platform}")))
    }
}

/// A conversation's name is `agent:PROFILE:…`, with `main` for the home's own profile.
pub(super) fn profile_of(conversation: &str) -> Option<&str> {
    conversation.strip_prefix("agent:")?.split(':').next().filter(|profile| *profile != "main")
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Message {
    pub conversation: Id,
    pub chat: Id,
    pub kind: MessageKind,
    /// The row's own time. For a person's message, that is when the platform says it was sent.
    pub dated: Timestamp,
    /// The row was written no earlier than this.
    pub written: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MessageKind {
    Question,
    /// With `asks_person`, one of the tools puts a question to the person.
    ToolCalls {
        count: u32,
        asks_person: bool,
    },
    ToolResult,
    /// A subagent's message or a summary, which shows only that work goes on.
    Progress,
    /// The model's own words, and its reason for finishing.
    Answer,
    /// It carries the error with which its turn ended.
    Failure,
    /// Any other row of the agent's. It may end a turn, and does not say how. With `is_plain` it has text, and
    /// Hermes has not marked it as a notice of its own.
    Unproved {
        is_plain: bool,
    },
}

/// Why a table gives nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Unread {
    NoTable,
    /// In SQLite's words or in ours.
    OtherForm(String),
}

impl Unread {
    /// `None` for an error that is the concern of the check `state_db`.
    pub(super) fn of(error: &rusqlite::Error) -> Option<Self> {
        let is_about_schema =
            error.sqlite_error_code().is_none_or(|code| code == ErrorCode::Unknown);
        let words = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        is_about_schema.then(|| match words.starts_with("no such table") {
            true => Self::NoTable,
            false => Self::OtherForm(words),
        })
    }
}

/// The rows of the chats, oldest first: those of the present process, after those since the last answer before it.
#[derive(Default)]
pub(super) struct Records {
    pub messages: Vec<Message>,
    pub unread: Option<Unread>,
    /// The last error that a row has carried, in the gateway's words.
    pub last_error: Option<(Timestamp, String)>,
    pub background: Background,
    /// Messages older than this were dropped, or never read.
    pub forgotten: Timestamp,
    /// The start of the process that they are of.
    started_at: Option<Timestamp>,
    /// The last row of `messages` that has been seen, once there has been a reading.
    last_id: Option<i64>,
    /// A chat has had a row with an unknown role or time.
    has_odd_rows: bool,
}

impl Records {
    pub(super) fn update(&mut self, database: &Connection, gateway: &Gateway, now: Timestamp) {
        if self.started_at != gateway.started_at || self.unread.is_some() {
            *self = Self { started_at: gateway.started_at, ..Self::default() };
        }
        match self.read(database, gateway, now) {
            Ok(()) if self.has_odd_rows => {
                self.unread = Some(Unread::OtherForm("a row has an unknown role or time".into()));
            }
            Ok(()) => {}
            Err(error) => self.unread = Unread::of(&error),
        }
    }

    fn read(
        &mut self,
        database: &Connection,
        gateway: &Gateway,
        now: Timestamp,
    ) -> rusqlite::Result<()> {
        let from =
            now.checked_sub(HORIZON).unwrap_or_default().max(gateway.started_at.unwrap_or(now));
        let is_old = |at: Timestamp| at.as_second() < from.as_second();
        let mut query = prepare_rows(database, gateway, NEWEST)?;
        let mut rows =
            query.query((self.last_id.unwrap_or(0), MAX_MESSAGES as u32, MAX_SEARCHED))?;
        let is_first = self.last_id.is_none();
        let (mut last_id, mut new, mut background) =
            (self.last_id.unwrap_or(0), Vec::new(), Vec::new());
        let (mut rows_left, mut old_in_a_row, mut has_answer) = (MAX_MESSAGES, 0, false);
        while let Some(row) = rows.next()?.filter(|_| old_in_a_row < MAX_COPIES || !has_answer) {
            let (id, dated) = (row.get(0)?, time(row, 1));
            let is_earlier = dated.is_some_and(is_old);
            last_id = last_id.max(id);
            old_in_a_row = if is_earlier && is_first { old_in_a_row + 1 } else { 0 };
            rows_left -= 1;
            if rows_left == 0 {
                self.forgotten = self.forgotten.max(dated.unwrap_or_default().min(now));
            }
            let Some(origin) = origin(row, gateway) else { continue };
            match (origin, message(row, origin)) {
                (Origin::Chat, Some(message)) => {
                    has_answer |= message.kind == MessageKind::Answer;
                    if message.kind == MessageKind::Failure {
                        let error = Some((message.dated, text(row, 14).into()));
                        self.last_error = self.last_error.take().max(error);
                    }
                    new.push(message);
                }
                (Origin::Chat, None) => {
                    self.has_odd_rows |=
                        !is_earlier && !["session_meta", "system"].contains(&text(row, 2));
                }
                (_, Some(message)) if !is_earlier => background.push((id, origin, message)),
                _ => {}
            }
        }
        self.background.update(database, gateway, background.into_iter().rev());

        new.reverse();
        if is_first {
            let earlier = new.iter().take_while(|it| is_old(it.dated)).count();
            self.messages = copies::without(&new[..earlier], &[], Timestamp::MIN);
            new.drain(..earlier);
        }
        // A question can be dated long before it arrived. The gateway dates the other rows as it writes them.
        let mut latest = if is_first { from } else { now };
        for message in copies::without(&new, &self.messages, from.max(self.forgotten)) {
            let dated = message.dated.min(now);
            latest = latest.max(dated);
            let written = if message.kind == MessageKind::Question { latest } else { dated };
            self.messages.push(Message { written, ..message });
        }
        self.forget(now);
        self.last_id = Some(last_id);
        Ok(())
    }

    /// Drops what is old, up to the last answer. The failures since then stand however old they are.
    fn forget(&mut self, now: Timestamp) {
        let messages = &mut self.messages;
        let is_past = |it: &Message| {
            between(it.written, now) >= HORIZON || Some(it.written) < self.started_at
        };
        let past = messages.iter().take_while(|it| is_past(it)).count();
        let last_answer = messages[..past].iter().rposition(|it| it.kind == MessageKind::Answer);
        let dropped = last_answer.unwrap_or(0).max(messages.len().saturating_sub(MAX_MESSAGES));
        let dropped = messages.drain(..dropped);
        self.forgotten = dropped.map(|it| it.dated.min(now)).fold(self.forgotten, Ord::max);
    }
}

/// A query for the rows that [`message`] reads. `choice` is its `WHERE` and what follows.
pub(super) fn prepare_rows<'a>(
    database: &'a Connection,
    gateway: &Gateway,
    choice: &str,
) -> rusqlite::Result<Statement<'a>> {
    let with = |display| database.prepare(&(ROWS.replace("{display}", display) + choice));
    match with(DISPLAY) {
        Err(_) if !gateway.is_at_least(super::MARKS_FAILED_TURNS) => with("NULL, NULL"),
        prepared => prepared,
    }
}

/// Who began a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Chat,
    /// The API or `/background`, for which nobody waits in a chat.
    Background,
    /// The command line or an app. The gateway runs such a turn only in some versions.
    Local,
}

/// `None` for a row that is no part of a turn, or is a job's.
fn origin(row: &Row<'_>, gateway: &Gateway) -> Option<Origin> {
    let (key, chat) = (text(row, 9), text(row, 11));
    let source = text(row, if text(row, 8) == "subagent" { 12 } else { 8 });
    let mut platforms = gateway.platforms.iter().flat_map(|all| all.keys());
    let is_platform = platforms.any(|name| name.rsplit(':').next() == Some(source));
    let is_observed = row.get(3).unwrap_or(false);
    match source {
        _ if is_observed => None,
        "api_server" => Some(Origin::Background),
        _ if text(row, 10).starts_with("bg_") => Some(Origin::Background),
        _ if !key.is_empty() || is_platform && !chat.is_empty() => Some(Origin::Chat),
        _ if is_platform => Some(Origin::Background),
        "" | "cron" => None,
        _ => Some(Origin::Local),
    }
}

pub(super) fn message(row: &Row<'_>, origin: Origin) -> Option<Message> {
    let (finish_reason, start, count) = (text(row, 4), text(row, 5), row.get(6).unwrap_or(0));
    let is_plain = text(row, 13).is_empty() && !NO_CONTENT.contains(&start);
    let kind = match text(row, 2) {
        _ if text(row, 8) == "subagent" && origin == Origin::Chat => MessageKind::Progress,
        _ if start.starts_with(SUMMARY) && finish_reason.is_empty() => MessageKind::Progress,
        "user" => MessageKind::Question,
        "tool" => MessageKind::ToolResult,
        "assistant" if count > 0 => {
            MessageKind::ToolCalls { count, asks_person: row.get(7).unwrap_or(false) }
        }
        "assistant" if !text(row, 14).is_empty() => MessageKind::Failure,
        "assistant" if is_plain && FINISHED.contains(&finish_reason) => MessageKind::Answer,
        "assistant" => MessageKind::Unproved { is_plain },
        _ => return None,
    };
    let (dated, key) = (time(row, 1)?, text(row, 9));
    let conversation = Id::of(if key.is_empty() { text(row, 10) } else { key });
    Some(Message { conversation, chat: Id::of(text(row, 11)), kind, dated, written: dated })
}

/// Empty for anything but text.
pub(super) fn text<'a>(row: &'a Row<'_>, column: usize) -> &'a str {
    row.get_ref(column).ok().and_then(|value| value.as_str().ok()).unwrap_or_default()
}

pub(super) fn time(row: &Row<'_>, column: usize) -> Option<Timestamp> {
    clock::from_epoch(row.get(column).ok()?)
}

#[cfg(test)]
mod tests;
