//! What an agent's own database says of its chats, and of the runs that the ledger leaves in doubt.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::abilities::fallback::Answers;
use super::ledger::{Run, is_background};
use super::records::{Read, is_new, row, rows, time, time_or_null};
use crate::probe::Finding;
use crate::probe::database::session::Session;

/// The notice of a lost reply is known by its fields too, since the lack of one is taken for an answer.
const CHATS: &str =
    "SELECT session_key, last_interaction_at, entry_json ->> '$.delivery.route.channel',
    notice ->> '$.context.channel',
    CASE WHEN notice ->> 'state' IS NOT 'acknowledged' THEN notice ->> 'createdAt' END,
    entry_json ->> 'pendingFinalDelivery' IS NOT NULL,
    CASE WHEN entry_json ->> 'lastRunId' IS NOT NULL THEN entry_json ->> 'startedAt' END,
    entry_json ->> 'endedAt', entry_json ->> '$.pendingFinalDelivery.createdAt'
    FROM (SELECT session_key, last_interaction_at, entry_json, (SELECT value FROM json_each(entry_json)
        WHERE CASE WHEN type = 'object' THEN key = 'pendingDeliveryNotice' OR value ->> 'state' IS NOT NULL
            AND value ->> 'createdAt' IS NOT NULL AND value ->> '$.context.channel' IS NOT NULL END) AS notice
        FROM session_nodes ORDER BY last_interaction_at DESC LIMIT 32)";
const STATE: &str = "SELECT status, entry_json ->> 'endedAt', updated_at, current_session_id,
    CASE WHEN entry_json ->> 'lastRunId' = ?2 THEN entry_json ->> 'lastRunError' END
    FROM session_nodes WHERE session_key = ?1";
const TRANSCRIPT: &str = "SELECT max(created_at), max(CASE WHEN
    event_json ->> '$.message.__openclaw.runId' = ?2 THEN event_json ->> '$.message.errorMessage' END)
    FROM (SELECT * FROM transcript_events WHERE session_id = ?1 ORDER BY seq DESC LIMIT 30)";
const LAST_ATTEMPT: &str = "SELECT created_at, event_json ->> '$.data.stopReason',
    coalesce(event_json ->> '$.data.promptError', event_json ->> '$.data.messagesSnapshot[#-1].errorMessage')
    FROM trajectory_runtime_events WHERE session_id = ?1 AND run_id = ?2
    AND event_json ->> 'type' = 'model.completed' ORDER BY seq DESC LIMIT 1";
const ENDING: &str = "SELECT event_json ->> '$.data.externalAbort' IS 1 AND event_json ->> '$.data.timedOut' IS 0,
    event_json ->> '$.data.terminalError' FROM trajectory_runtime_events WHERE session_id = ?1 AND run_id = ?2
    AND event_json ->> 'type' = 'session.ended' ORDER BY seq DESC LIMIT 1";

/// The reading of one agent's database.
#[derive(Default)]
pub(super) struct Sessions {
    /// Those that people have written to last.
    pub(super) chats: Vec<Chat>,
    /// By the id of each run that was asked about.
    pub(super) traces: BTreeMap<String, Trace>,
    pub(super) answers: Answers,
}

#[derive(Clone, Default)]
pub(super) struct Chat {
    pub(super) channel: Option<String>,
    /// When a person last wrote. A heartbeat does not move this.
    pub(super) asked: Option<Timestamp>,
    /// When a reply was lost, and on which channel, until a message reaches this chat again.
    pub(super) lost_reply: Option<(Timestamp, Option<String>)>,
    pub(super) has_unsent_reply: bool,
    /// When that reply was ready.
    pub(super) unsent_since: Option<Timestamp>,
    /// The start and the end of its last run, unless one is under way.
    pub(super) last_run: Option<(Timestamp, Timestamp)>,
}

/// What one run has left.
#[derive(Clone, Default)]
pub(super) struct Trace {
    /// When anything was last written for its session. `None` for a session that is not stored.
    pub(super) progressed: Option<Timestamp>,
    /// When its session's last run ended, unless one is under way.
    pub(super) ended: Option<Timestamp>,
    /// When its last finished attempt failed, if that did.
    pub(super) attempt_failed: Option<Timestamp>,
    /// A person or a restart cut it short.
    pub(super) was_aborted: bool,
    /// The provider's status and reason.
    pub(super) provider_error: Option<String>,
    /// OpenClaw's own account of the failure.
    pub(super) error: Option<String>,
}

impl Sessions {
    pub(super) fn read(session: &Session, runs: &[Run]) -> Read<Self> {
        if is_new(session) {
            return Ok(Self::default());
        }
        let chats = rows(session, "session_nodes", CHATS, [], |row| {
            let lost_on = row.get(3)?;
            let chat = Chat {
                asked: time_or_null(row, 1)?,
                channel: row.get(2)?,
                lost_reply: time_or_null(row, 4)?.map(|at| (at, lost_on)),
                has_unsent_reply: row.get(5)?,
                unsent_since: time_or_null(row, 8)?,
                last_run: time_or_null(row, 6)?.zip(time_or_null(row, 7)?),
            };
            Ok((!is_background(&row.get::<_, String>(0)?)).then_some(chat))
        })?;
        // The tables must fit before a failure needs them.
        Trace::read(session, &Run::default())?;
        let traces = runs.iter().map(|run| Ok((run.id.clone(), Trace::read(session, run)?)));
        Ok(Self {
            chats: chats.into_iter().flatten().collect(),
            traces: traces.collect::<Read<_>>()?,
            answers: Answers::read(session)?,
        })
    }
}

impl Trace {
    fn read(session: &Session, run: &Run) -> Read<Self> {
        let state = row(session, "session_nodes", STATE, (&run.session, &run.id), |row| {
            let (ended, progressed) = (time_or_null(row, 1)?, Some(time(row, 2)?));
            let trace = Self { ended, progressed, error: row.get(4)?, ..Self::default() };
            Ok((row.get::<_, Option<String>>(0)?, row.get::<_, Option<String>>(3)?, trace))
        })?;
        let (status, current_id, mut trace) = state.unwrap_or_default();
        match status.as_deref() {
            // Later versions leave the status of a running session empty.
            None | Some("running") => trace.ended = None,
            Some("done" | "failed" | "killed" | "timeout") => {}
            Some(_) => {
                return Err(Finding::not_understood("the table session_nodes: an unknown status"));
            }
        }

        let ids = (run.session_id.as_ref().or(current_id.as_ref()), &run.id);
        let transcript = row(session, "transcript_events", TRANSCRIPT, ids, |row| {
            Ok((time_or_null(row, 0)?, row.get(1)?))
        })?;
        let (written, provider_error) = transcript.unwrap_or_default();
        trace.progressed = trace.progressed.map(|at| at.max(written.unwrap_or(at)));
        trace.provider_error = provider_error;

        let table = "trajectory_runtime_events";
        let attempt = row(session, table, LAST_ATTEMPT, ids, |row| {
            Ok((time(row, 0)?, row.get::<_, Option<String>>(1)?, row.get(2)?))
        })?;
        if let Some((at, reason, error)) = attempt
            && !matches!(reason.as_deref(), Some("stop" | "toolUse" | "length"))
        {
            (trace.attempt_failed, trace.provider_error) =
                (Some(at), trace.provider_error.or(error));
        }
        let ending = row(session, table, ENDING, ids, |row| Ok((row.get(0)?, row.get(1)?)))?;
        let (was_aborted, error) = ending.unwrap_or_default();
        Ok(Self { was_aborted, error: trace.error.or(error), ..trace })
    }
}
