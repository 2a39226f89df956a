//! The chats whose every turn fails while another chat is answered.
//!
//! Each chat's last rows are looked up by themselves, so neither a restart nor a flood of other rows hides one.

use jiff::Timestamp;
use rusqlite::{Connection, Statement};

use super::MARKS_FAILED_TURNS;
use super::records::{self, Id, Message, MessageKind, Origin, Unread, text};
use crate::presence::Gateway;
use crate::probe::Finding;
use crate::probe::abilities::{CHAT_HORIZON, Lost};
use crate::sleep::between;

/// The present session of each chat among `{recent}`. `/new` begins another, and so may compression.
const SESSIONS: &str = "SELECT id, session_key FROM ({recent}) s WHERE session_key <> ''
    AND NOT EXISTS (SELECT 1 FROM sessions WHERE session_key = s.session_key AND started_at > s.started_at)
    AND NOT EXISTS (SELECT 1 FROM sessions WHERE parent_session_id = s.id AND source IS NOT 'subagent') LIMIT 64";
const ACTIVE: &str = "SELECT id, session_key, started_at FROM sessions
    INDEXED BY idx_sessions_effective_activity ORDER BY coalesce(last_activity_at, started_at) DESC LIMIT 1000";
/// For the versions that lack that index.
const WITH_RECENT_ROWS: &str = "SELECT id, session_key, started_at FROM sessions
    WHERE id IN (SELECT session_id FROM messages ORDER BY id DESC LIMIT 1000)";
const LAST_ROWS: &str = " WHERE m.session_id = ? ORDER BY m.timestamp DESC LIMIT 200";
const ANOTHER_ANSWERED: &str = "SELECT 1 FROM (SELECT session_id, role, finish_reason FROM messages
    WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT 1000) m JOIN sessions s ON s.id = m.session_id
    WHERE role = 'assistant' AND finish_reason IS NOT NULL AND s.session_key NOT IN ('', ?3)";

pub(super) struct FailingChat {
    pub conversation: Id,
    lost: Lost,
    last_failed: Timestamp,
}

#[derive(Default)]
pub(super) struct Chats {
    /// `None` until they have been read.
    failing: Option<Result<Vec<FailingChat>, Unread>>,
    /// The last row that could have made a chat a failing one, when they were last read.
    last_seen: Option<(Timestamp, MessageKind)>,
}

/// The failures of one session since it was last answered.
#[derive(Default)]
struct Streak {
    /// Their rows and times, the latest first.
    failures: Vec<(i64, Timestamp)>,
    error: String,
}

impl Chats {
    pub(super) fn update(&mut self, database: &Connection, gateway: &Gateway, recent: &[Message]) {
        let matters =
            |it: &&Message| matches!(it.kind, MessageKind::Question | MessageKind::Failure);
        let last = recent.iter().rfind(matters).map(|it| (it.written, it.kind));
        if matches!(&self.failing, Some(Ok(all)) if all.is_empty()) && self.last_seen == last {
            return;
        }
        match read(database, gateway) {
            Ok(failing) => (self.failing, self.last_seen) = (Some(Ok(failing)), last),
            Err(error) => self.failing = Unread::of(&error).map(Err).or(self.failing.take()),
        }
    }

    pub(super) fn failing(&self, now: Timestamp) -> impl Iterator<Item = &FailingChat> {
        let all = self.failing.iter().flatten().flatten();
        all.filter(move |it| between(it.last_failed, now) < CHAT_HORIZON)
    }

    /// `None` if nothing has been read.
    pub(super) fn reading(&self, now: Timestamp) -> Option<Result<Vec<Lost>, Finding>> {
        Some(match self.failing.as_ref()? {
            Ok(_) => Ok(self.failing(now).map(|it| it.lost.clone()).collect()),
            Err(Unread::NoTable) => return None,
            Err(Unread::OtherForm(why)) => {
                Err(Finding::not_understood(format_args!("the sessions in state.db: {why}")))
            }
        })
    }
}

fn read(database: &Connection, gateway: &Gateway) -> rusqlite::Result<Vec<FailingChat>> {
    let among = |recent| database.prepare(&SESSIONS.replace("{recent}", recent));
    let mut sessions = among(ACTIVE).or_else(|_| among(WITH_RECENT_ROWS))?;
    let mut last_rows = records::prepare_rows(database, gateway, LAST_ROWS)?;
    let mut another_answered = database.prepare(ANOTHER_ANSWERED)?;
    let (mut sessions, mut failing) = (sessions.query([])?, Vec::new());
    while let Some(session) = sessions.next()? {
        let (id, key) = (text(session, 0), text(session, 1));
        let Streak { failures, error } = Streak::read(&mut last_rows, id, gateway)?;
        // An answer after its last failure may only mean that the provider is back.
        if let [(last, last_failed), .., (first, _)] = failures[..]
            && another_answered.exists((first, last, key))?
        {
            let lost = Lost::chat(key, failures.len(), &error);
            failing.push(FailingChat { conversation: Id::of(key), lost, last_failed });
        }
    }
    Ok(failing)
}

impl Streak {
    fn read(query: &mut Statement<'_>, session: &str, gateway: &Gateway) -> rusqlite::Result<Self> {
        let marks_failures = gateway.is_at_least(MARKS_FAILED_TURNS);
        let (mut rows, mut streak, mut next) = (query.query([session])?, Self::default(), None);
        while let Some(row) = rows.next()? {
            let is_chatter = row.get(3).unwrap_or(false);
            let message = records::message(row, Origin::Chat).filter(|_| !is_chatter);
            let Some(Message { kind, dated, .. }) = message else { continue };
            let id = row.get(0)?;
            match (kind, next.replace(kind)) {
                (MessageKind::Answer | MessageKind::Unproved { is_plain: true }, _) => break,
                (MessageKind::Failure, _) => streak.failures.push((id, dated)),
                // An older version leaves only a question, which the next one shows to have had no answer.
                (MessageKind::Question, Some(MessageKind::Question)) if !marks_failures => {
                    streak.failures.push((id, dated));
                }
                _ => {}
            }
            if streak.error.is_empty() {
                streak.error = text(row, 14).into();
            }
        }
        Ok(streak)
    }
}
