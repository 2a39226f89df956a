//! The turns that the gateway runs outside its chats. Nobody waits in a chat for one, so they are never judged,
//! but a restart would cut them off. Hermes's own counts leave them out, or are stale.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::Connection;

use super::records::{Message, MessageKind, Origin};
use super::settings::Settings;
use crate::presence::Gateway;
use crate::sleep::waited;

const MAX_TURNS: usize = 64;

/// A client can delete its session, as a canary does. A turn that failed may leave only a closed session.
const IS_OPEN: &str = "
    SELECT 1 FROM messages m JOIN sessions s ON s.id = m.session_id
    WHERE m.id = ?1 AND (s.ended_at IS NULL OR s.ended_at < m.timestamp)";

/// The process that runs a turn holds a lease on its conversation, where there is such a table.
const IS_LEASED: &str = "
    SELECT 1 FROM messages m JOIN session_turn_leases l ON l.conversation_id = m.session_id
    WHERE m.id = ?1 AND l.holder LIKE 'pid=' || ?2 || ':%'";

/// The last message of each turn that has not ended, after its row id.
#[derive(Default)]
pub(super) struct Background(Vec<(i64, Origin, Message)>);

impl Background {
    /// `new` is oldest first.
    pub(super) fn update(
        &mut self,
        database: &Connection,
        gateway: &Gateway,
        new: impl Iterator<Item = (i64, Origin, Message)>,
    ) {
        use MessageKind::{Answer, Failure, Unproved};
        for (id, origin, message) in new {
            self.0.retain(|(.., last)| last.conversation != message.conversation);
            if !matches!(message.kind, Answer | Failure | Unproved { .. }) {
                self.0.push((id, origin, message));
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_TURNS));
        let pid = gateway.presence.identity.map(|it| it.pid);
        self.0.retain(|&(id, origin, _)| match origin {
            Origin::Local => {
                database.prepare(IS_LEASED).and_then(|mut it| it.exists((id, pid))).unwrap_or(false)
            }
            _ => database.prepare(IS_OPEN).and_then(|mut it| it.exists([id])).unwrap_or(true),
        });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many have made progress within `limit`, or within the time that Hermes allows.
    pub(super) fn progressing(&self, now: Timestamp, limit: Duration, settings: Settings) -> u64 {
        let is_progressing = |last: &Message| {
            let has_tool = matches!(last.kind, MessageKind::ToolCalls { .. });
            let excused = if has_tool { settings.approval } else { Duration::ZERO };
            waited(last.dated, now).saturating_sub(excused) < limit.max(settings.silence)
        };
        self.0.iter().filter(|(.., last)| is_progressing(last)).count() as u64
    }
}
