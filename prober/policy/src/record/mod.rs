//! The one record of a target: how it has spent its time, and what has happened to it. Every view is of this.
//!
//! The state holds the spans and whatever still goes on. What has ended is handed to the caller, who keeps it.

mod downtime;
mod entries;
mod spans;
mod watch;

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::EpisodeKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::downtime::PRECISION;
pub use self::downtime::{Downtime, format_length};
pub use self::entries::{
    AttemptResult, Class, Ending, EntryId, Episode, Incident, IncidentEntry, RecoveryLogEntry,
    Strategy,
};
pub use self::spans::{SpanKind, Spans, Totals};
pub(crate) use self::watch::Elapsed;
use self::watch::Watch;
use crate::bounded::keep_last;
use crate::context::Context;
use crate::incident::OpenIncident;
use crate::time::Tick;
use crate::{Condition, MessageType, Observation, Topic};

/// Entries wait in the state only while they cannot be written.
const UNLOGGED_KEPT: usize = 32;
const UNLOGGED_EPISODES_KEPT: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub spans: Spans,
    pub(crate) watch: Watch,
    pub(crate) open: Option<OpenIncident>,
    /// When the present deliberate stop began.
    stopped: Option<(Timestamp, Tick)>,
    /// When the last few transient incidents ended.
    pub(crate) transients: Vec<Tick>,
    /// When a pattern of transient incidents was last reported.
    pub(crate) pattern_reported: Option<Tick>,
    pub unlogged: Unlogged,
}

/// These are saved with the decision that made them, and removed once the caller has written them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unlogged {
    pub incidents: Vec<IncidentEntry>,
    pub episodes: Vec<Episode>,
}

impl Unlogged {
    pub fn is_empty(&self) -> bool {
        self.incidents.is_empty() && self.episodes.is_empty()
    }
}

impl Record {
    /// Takes in the time since the last probe, once the incident is up to date with it.
    pub(crate) fn account(&mut self, probe: &Observation, is_recovering: bool, cx: &Context) {
        let (Elapsed { unwatched, up, down, .. }, before) = (cx.elapsed, self.watch.present);
        let (is_up, has_incident) = (probe.condition == Condition::Up, self.open.is_some());
        if unwatched > PRECISION && before != SpanKind::Unwatched {
            let ended = cx.wall_before(if is_up { Duration::ZERO } else { down.certain });
            let began = cx.wall_before(unwatched.saturating_add(down.certain));
            self.add(Episode::new(EpisodeKind::Unwatched, began, unwatched).until(Some(ended)));
        }
        let was_up = matches!(before, SpanKind::Up | SpanKind::Degraded);
        let is_same_process = cx.was_same_process && was_up && is_up;
        let not_up =
            if has_incident || is_same_process { SpanKind::Down } else { SpanKind::Stopped };
        self.spans.add(SpanKind::Unwatched, unwatched);
        self.spans.add(if was_up { before } else { SpanKind::Up }, up);
        self.spans.add(not_up, down.certain.saturating_add(down.possible));
        self.watch.present = match probe.condition {
            Condition::Up if probe.troubles().next().is_some() => SpanKind::Degraded,
            Condition::Up => SpanKind::Up,
            // A start passes through moments at which nobody can tell.
            Condition::Unknown if !is_recovering => SpanKind::Unwatched,
            Condition::Stopped => SpanKind::Stopped,
            _ => not_up,
        };
    }

    /// A deliberate stop has been confirmed. Returns what names it.
    pub(crate) fn begin_stop(&mut self, lasted: Duration, cx: &Context) -> EntryId {
        let (began, _) =
            self.stopped.get_or_insert((cx.wall_before(lasted), cx.tick.minus(lasted)));
        EntryId::of_episode(*began, None)
    }

    pub(crate) fn end_stop(&mut self, cx: &Context) {
        if let Some(stop) = self.open_stop(cx.tick) {
            self.add(stop.until(Some(cx.now.wall)));
        }
        self.stopped = None;
    }

    pub(crate) fn open_stop(&self, now: Tick) -> Option<Episode> {
        let (began, since) = self.stopped?;
        Some(Episode::new(EpisodeKind::Stopped, began, now.since(since)))
    }

    pub(crate) fn add(&mut self, ended: Episode) {
        self.unlogged.episodes.push(ended);
        keep_last(&mut self.unlogged.episodes, UNLOGGED_EPISODES_KEPT);
    }

    pub fn incident(&self) -> Option<&Incident> {
        self.open.as_ref().map(|open| &open.incident)
    }

    /// The logs have taken the entries, and know the last one's incident by this id.
    pub fn logged(&mut self, id: Option<String>) {
        let last = self.unlogged.incidents.last().map(|entry| entry.incident.opened);
        if let Some(open) = self.open.as_mut().filter(|open| Some(open.incident.opened) == last) {
            open.incident.id = open.incident.id.take().or(id);
        }
        self.unlogged = Unlogged::default();
    }

    /// A topic with the open incident's fields, and those of `extra`.
    pub(crate) fn topic(&self, message_type: MessageType, extra: Value) -> Topic {
        let mut context = self.open.as_ref().map_or(Value::Null, OpenIncident::fields);
        if let Value::Object(extra) = extra {
            extra.into_iter().for_each(|(name, value)| context[name] = value);
        }
        let entries =
            self.incident().map(|it| EntryId::of_incident(it.opened)).into_iter().collect();
        Topic { message_type: Some(message_type), context, entries, ..Topic::default() }
    }

    pub(crate) fn mark_escalated(&mut self) {
        if let Some(open) = &mut self.open {
            open.incident.escalated_to.get_or_insert_with(|| "operator".into());
        }
    }

    /// Does nothing while no incident is open.
    pub(crate) fn write(&mut self, at: Timestamp, recovery: Option<RecoveryLogEntry>) {
        let Some(OpenIncident { incident, .. }) = &mut self.open else { return };
        incident.entries = incident.entries.saturating_add(1);
        if let Some(recovery) =
            recovery.as_ref().filter(|recovery| recovery.result == AttemptResult::Started)
        {
            incident.attempts = incident.attempts.saturating_add(1);
            if recovery.strategy.remedy().is_some() {
                incident.action = Some(recovery.strategy);
            }
        }
        self.unlogged.incidents.push(IncidentEntry { at, incident: incident.clone(), recovery });
        keep_last(&mut self.unlogged.incidents, UNLOGGED_KEPT);
    }
}
