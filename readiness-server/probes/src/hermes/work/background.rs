//! The turns that the gateway runs outside its chats. Nobody waits in a chat for one, so they are never judged,
//! but a restart would cut them off. Hermes's own counts leave them out, or are stale.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::Connection;

use super::age;
use super::records::{Message, MessageKind};
use super::timeouts::Timeouts;

const MAX_TURNS: usize = 64;

/// A client can delete its session, as a canary does. A turn that failed may leave only a closed session.
const IS_OPEN: &str = "
    SELECT 1 FROM messages m JOIN sessions s ON s.id = m.session_id
    WHERE m.id = ?1 AND (s.ended_at IS NULL OR s.ended_at < m.timestamp)";

/// The last message of each turn that has not ended, after its row id.
#[derive(Default)]
pub(super) struct Background(Vec<(i64, Message)>);

impl Background {
    /// `new` is oldest first.
    pub(super) fn update(
        &mut self,
        database: &Connection,
        new: impl Iterator<Item = (i64, Message)>,
    ) {
        use MessageKind::{Answer, Apology, Other};
        for (id, message) in new {
            self.0.retain(|(_, last)| last.conversation != message.conversation);
            if !matches!(message.kind, Answer | Apology | Other) {
                self.0.push((id, message));
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_TURNS));
        if !self.0.is_empty()
            && let Ok(mut is_open) = database.prepare(IS_OPEN)
        {
            self.0.retain(|(id, _)| is_open.exists([id]).unwrap_or(true));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many have made progress within `limit`, by the rule for a chat's turn.
    pub(super) fn progressing(&self, now: Timestamp, limit: Duration, timeouts: Timeouts) -> u64 {
        let is_progressing = |last: &Message| {
            let has_tool = matches!(last.kind, MessageKind::ToolCalls { .. });
            let excused = if has_tool { timeouts.approval } else { Duration::ZERO };
            age(last.dated, now).saturating_sub(excused) < limit
        };
        self.0.iter().filter(|(_, last)| is_progressing(last)).count() as u64
    }
}
