//! The latest rows of `messages` and `delivery_obligations`, without their text.
//!
//! Both are read backwards by their row ids, and up to a limit, so the size of the tables does not matter.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, Row};

use super::background::Background;
use super::{HORIZON, age, copies};
use crate::clock;
use crate::presence::Gateway;

const MAX_MESSAGES: usize = 1000;
/// The first reading ends at this many old rows in a row. Fewer may be the copies that compression makes.
const MAX_COPIES: u32 = 100;
/// Hermes keeps no more than this.
const MAX_REPLIES: u32 = 500;

/// A compressed conversation goes on in a child session, and a subagent works in one.
const MESSAGES: &str = "
    SELECT m.id, m.timestamp, m.role, m.observed, m.finish_reason IS NOT NULL,
        CASE WHEN m.role IN ('assistant', 'user') THEN substr(m.content, 1, 32) END,
        CASE WHEN json_valid(m.tool_calls) THEN json_array_length(m.tool_calls) END,
        instr(m.tool_calls, '\"clarify\"') > 0,
        s.source, coalesce(s.session_key, parent.session_key), s.id, coalesce(s.chat_id, parent.chat_id),
        parent.source
    FROM messages m
    LEFT JOIN sessions s ON s.id = m.session_id
    LEFT JOIN sessions parent ON parent.id = s.parent_session_id
    WHERE m.id > ?1 ORDER BY m.id DESC LIMIT ?2";

/// A start sends the replies of earlier processes again, and so updates their rows.
const REPLIES: &str = "
    SELECT created_at, updated_at, state, session_key, platform, chat_id, substr(content, 1, 32), last_error
    FROM (SELECT * FROM delivery_obligations ORDER BY rowid DESC LIMIT ?1) WHERE created_at >= ?2";

/// How the messages begin that Hermes stores or sends in place of the model's answer.
const APOLOGIES: [&str; 6] = [
    "(empty)",
    "⚠",
    "⏱",
    "I apologize, but I encountered",
    "Sorry, I encountered",
    "The request failed",
];

/// How the summary begins that compression puts in place of older messages.
const SUMMARY: &str = "[CONTEXT ";

/// Words of the errors that are about one chat, and not about the platform.
const CHAT_ERRORS: [&str; 9] = [
    "blocked",
    "user is deactivated",
    "was kicked",
    "chat not found",
    "not a member",
    "not enough rights",
    "have no rights",
    "cannot send messages to this user",
    "not_in_channel",
];

/// Stands for the name of a conversation, a chat or a platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id(u64);

impl Id {
    pub(super) fn of(name: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self(hasher.finish())
    }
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
    Answer,
    Apology,
    /// The turn was interrupted, or its end says nothing about the model.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reply {
    pub conversation: Id,
    pub platform: Id,
    pub chat: Id,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub state: ReplyState,
    pub is_apology: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReplyState {
    Unsent,
    Delivered,
    Failed,
    /// It failed for a reason of that one chat, such as a person who has blocked the bot.
    RefusedByChat,
}

/// What the present process has written, oldest first. `None` stands for a table that this Hermes lacks.
#[derive(Default)]
pub(super) struct Records {
    pub messages: Option<Vec<Message>>,
    pub replies: Option<Vec<Reply>>,
    pub background: Background,
    /// Messages older than this were dropped, or never read, to keep within the limit.
    pub forgotten: Timestamp,
    /// The start of the process that they are of.
    started_at: Option<Timestamp>,
    /// The last row of `messages` that has been seen, once there has been a reading.
    last_id: Option<i64>,
}

impl Records {
    pub(super) fn update(&mut self, database: &Connection, gateway: &Gateway, now: Timestamp) {
        if self.started_at != gateway.started_at {
            *self = Self { started_at: gateway.started_at, ..Self::default() };
        }
        let from = now.checked_sub(HORIZON).unwrap_or_default();
        let from = from.max(gateway.started_at.unwrap_or(now));
        match self.read_messages(database, gateway, from, now) {
            Err(error) if is_about_schema(&error) => (self.messages, self.last_id) = (None, None),
            // Any other error is the concern of the check `state_db`.
            _ => {}
        }
        match read_replies(database, from) {
            Ok(replies) => self.replies = Some(replies),
            Err(error) if is_about_schema(&error) => self.replies = None,
            Err(_) => {}
        }
    }

    fn read_messages(
        &mut self,
        database: &Connection,
        gateway: &Gateway,
        from: Timestamp,
        now: Timestamp,
    ) -> rusqlite::Result<()> {
        let mut query = database.prepare(MESSAGES)?;
        let mut rows = query.query((self.last_id.unwrap_or(0), MAX_MESSAGES as u32))?;
        let is_first = self.last_id.is_none();
        let (mut last_id, mut new, mut old_in_a_row) = (self.last_id.unwrap_or(0), Vec::new(), 0);
        let (mut background, mut rows_left) = (Vec::new(), MAX_MESSAGES);
        while let Some(row) = rows.next()?.filter(|_| old_in_a_row < MAX_COPIES) {
            last_id = last_id.max(row.get(0)?);
            let is_old = time(row, 1).is_none_or(|dated| dated.as_second() < from.as_second());
            old_in_a_row = if is_old && is_first { old_in_a_row + 1 } else { 0 };
            rows_left -= 1;
            if rows_left == 0 {
                self.forgotten = self.forgotten.max(time(row, 1).unwrap_or_default().min(now));
            }
            match message(row, gateway) {
                Some((Origin::Chat, message)) => new.push(message),
                Some((Origin::Background, message)) if !is_old => {
                    background.push((row.get(0)?, message));
                }
                _ => {}
            }
        }
        self.background.update(database, background.into_iter().rev());
        let is_earlier = |it: &Message| is_first && it.dated.as_second() < from.as_second();
        let new: Vec<_> = new.into_iter().rev().skip_while(is_earlier).collect();
        let messages = self.messages.get_or_insert_default();
        // A question can be dated long before it arrived. The gateway dates the other rows as it writes them.
        let mut latest = if is_first { from } else { now };
        for message in copies::without(&new, messages, from.max(self.forgotten)) {
            let dated = message.dated.min(now);
            latest = latest.max(dated);
            let written = if message.kind == MessageKind::Question { latest } else { dated };
            messages.push(Message { written, ..message });
        }
        let dropped = messages.drain(..messages.len().saturating_sub(MAX_MESSAGES));
        self.forgotten = dropped.map(|it| it.dated.min(now)).fold(self.forgotten, Ord::max);
        messages.retain(|message| age(message.written, now) < HORIZON);
        self.last_id = Some(last_id);
        Ok(())
    }
}

/// Who began a turn that the gateway runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Chat,
    /// The API or `/background`, whose session names a platform and no chat.
    Background,
}

/// `None` for a row that is no part of a turn of the gateway's.
fn message(row: &Row<'_>, gateway: &Gateway) -> Option<(Origin, Message)> {
    let flag = |column| row.get::<_, bool>(column).unwrap_or(false);
    let (is_subagent, key, chat) = (text(row, 8) == "subagent", text(row, 9), text(row, 11));
    let source = text(row, if is_subagent { 12 } else { 8 });
    let is_platform = gateway.platforms.as_ref().is_some_and(|it| it.contains_key(source));
    let is_observed = flag(3);
    let origin = match source {
        _ if is_observed => return None,
        "api_server" => Origin::Background,
        _ if !key.is_empty() || is_platform && !chat.is_empty() => Origin::Chat,
        _ if is_platform => Origin::Background,
        _ => return None,
    };
    let (has_finish_reason, count) = (flag(4), row.get(6).unwrap_or(0));
    let kind = match text(row, 2) {
        _ if is_subagent && origin == Origin::Chat => MessageKind::Progress,
        _ if text(row, 5).starts_with(SUMMARY) && !has_finish_reason => MessageKind::Progress,
        "user" => MessageKind::Question,
        "tool" => MessageKind::ToolResult,
        "assistant" if count > 0 => MessageKind::ToolCalls { count, asks_person: flag(7) },
        "assistant" if has_finish_reason && text(row, 5) != APOLOGIES[0] => MessageKind::Answer,
        "assistant" if is_apology(text(row, 5)) => MessageKind::Apology,
        "assistant" => MessageKind::Other,
        _ => return None,
    };
    let dated = time(row, 1)?;
    let conversation = Id::of(if key.is_empty() { text(row, 10) } else { key });
    Some((origin, Message { conversation, chat: Id::of(chat), kind, dated, written: dated }))
}

fn read_replies(database: &Connection, from: Timestamp) -> rusqlite::Result<Vec<Reply>> {
    let mut query = database.prepare(REPLIES)?;
    let from = from.as_duration().as_secs_f64();
    let rows = query.query_map((MAX_REPLIES, from), |row| Ok(reply(row)))?;
    let mut replies = rows.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?;
    replies.sort_by_key(|reply| reply.created);
    Ok(replies)
}

/// An `abandoned` reply is one that an earlier process left.
fn reply(row: &Row<'_>) -> Option<Reply> {
    let error = text(row, 7).to_ascii_lowercase();
    let state = match text(row, 2) {
        "pending" | "attempting" => ReplyState::Unsent,
        "delivered" => ReplyState::Delivered,
        "failed" if CHAT_ERRORS.iter().any(|it| error.contains(it)) => ReplyState::RefusedByChat,
        "failed" => ReplyState::Failed,
        _ => return None,
    };
    Some(Reply {
        conversation: Id::of(text(row, 3)),
        platform: Id::of(text(row, 4)),
        chat: Id::of(text(row, 5)),
        created: time(row, 0)?,
        updated: time(row, 1)?,
        state,
        is_apology: is_apology(text(row, 6)),
    })
}

fn is_apology(start: &str) -> bool {
    APOLOGIES.iter().any(|apology| start.starts_with(apology))
}

/// Empty for anything but text.
fn text<'a>(row: &'a Row<'_>, column: usize) -> &'a str {
    row.get_ref(column).ok().and_then(|value| value.as_str().ok()).unwrap_or_default()
}

fn time(row: &Row<'_>, column: usize) -> Option<Timestamp> {
    clock::from_epoch(row.get(column).ok()?)
}

fn is_about_schema(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code().is_none_or(|code| code == ErrorCode::Unknown)
}

#[cfg(test)]
mod tests;
