//! The messages that a channel has taken in, and that have failed before any run began. The ledger has none of them.

use jiff::Timestamp;

use super::ledger::Run;
use super::records::{Read, rows, time};
use super::sessions::Trace;
use crate::probe::database::session::Session;

/// A message with no error is only waiting for the turn before it.
const UNHANDLED: &str = "SELECT queue_name || event_id, status, received_at, updated_at,
    channel_id || ': ' || coalesce(last_error, failed_reason, status) FROM channel_ingress_events
    WHERE status <> 'completed' AND (last_error IS NOT NULL OR status NOT IN ('pending', 'claimed'))
    ORDER BY updated_at DESC LIMIT 100";

pub(super) struct Message {
    id: String,
    is_retried: bool,
    received: Timestamp,
    tried: Timestamp,
    error: String,
}

pub(super) fn read(session: &Session) -> Read<Vec<Message>> {
    rows(session, "channel_ingress_events", UNHANDLED, [], |row| {
        let is_retried = matches!(&*row.get::<_, String>(1)?, "pending" | "claimed");
        let (received, tried) = (time(row, 2)?, time(row, 3)?);
        Ok(Message { id: row.get(0)?, is_retried, received, tried, error: row.get(4)? })
    })
}

impl Message {
    /// The message as a turn of no agent, which waits while the gateway that started at `since` tries it again.
    /// `None` if that gateway has not taken it up, as when its channel has been turned off.
    pub(super) fn as_turn(&self, since: Timestamp) -> Option<(Run, Trace)> {
        let run = Run {
            id: self.id.clone(),
            session: self.id.clone(),
            began: Some(self.received),
            progressed: if self.is_retried { self.received.max(since) } else { self.tried },
            status: (!self.is_retried).then(|| "failed".into()),
            ..Run::default()
        };
        let trace = Trace { error: Some(self.error.clone()), ..Trace::default() };
        (!self.is_retried || self.tried >= since).then_some((run, trace))
    }
}
