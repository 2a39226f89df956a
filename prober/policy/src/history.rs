//! The entries that the policy writes to the incident and recovery logs.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bounded::keep_last;
use crate::incident::OpenIncident;
use crate::time::Tick;
use crate::{Deaths, Fault, MessageType, Topic};

/// Entries wait in the state only while no log can be written.
const UNLOGGED_KEPT: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub(crate) open: Option<OpenIncident>,
    /// When the last few transient incidents ended.
    pub(crate) transients: Vec<Tick>,
    /// When a pattern of transient incidents was last reported.
    #[serde(rename = "pattern_told")]
    pub(crate) pattern_reported: Option<Tick>,
    /// Saved with the decision that made them, and removed once the logs have them.
    pub unlogged: Vec<HistoryEntry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Transient,
    #[default]
    Recoverable,
    Terminal,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Incident {
    /// Given by the log, which all targets share. Until then `opened` tells it from the target's others.
    pub id: Option<String>,
    pub opened: Timestamp,
    pub class: Class,
    pub reasoning: String,
    pub cause: String,
    pub detection: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
    pub symptoms: Vec<String>,
    /// Each check that was degraded during it, as it was first seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
    /// The key of the last reason for which it needed a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
    #[serde(skip_serializing_if = "Deaths::is_empty")]
    pub deaths: Deaths,
    /// The last strategy that was tried.
    pub action: Option<Strategy>,
    pub attempts: u32,
    pub escalated_to: Option<String>,
    /// The time that the target was seen not to be up, less any period that has yet to end.
    pub down: Duration,
    pub ending: Option<Ending>,
    /// How many entries it has had, which numbers them.
    pub entries: u32,
}

/// What opened an incident.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Died,
    Hung,
    /// It did not finish starting, or shutting down.
    Stalled,
    Silent,
    Degraded,
    RestartedByAnother,
    LostData,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub at: Timestamp,
    /// It ended with a deliberate stop.
    pub stopped: bool,
    pub recovered_after: Option<Duration>,
}

/// A line for one of the logs: a recovery log entry, or else the incident as it then stood.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub at: Timestamp,
    pub incident: Incident,
    #[serde(rename = "deed")]
    pub recovery: Option<RecoveryLogEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecoveryLogEntry {
    pub strategy: Strategy,
    pub result: AttemptResult,
    pub details: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    WaitAndRetry,
    SoftRestart,
    HardRestart,
    ResourceAdjustment,
    Replacement,
    EmergencyHandoff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptResult {
    /// An attempt begins.
    Started,
    /// An attempt has taken a step.
    Pending,
    Success,
    Failed,
}

impl History {
    pub(crate) fn incident(&self) -> Option<&Incident> {
        self.open.as_ref().map(|open| &open.incident)
    }

    /// The logs have taken the entries, and know the last one's incident by this id.
    pub fn logged(&mut self, id: String) {
        let last = self.unlogged.last().map(|entry| entry.incident.opened);
        if let Some(open) = self.open.as_mut().filter(|open| Some(open.incident.opened) == last) {
            open.incident.id.get_or_insert(id);
        }
        self.unlogged.clear();
    }

    /// A topic with the open incident's fields, and those of `extra`.
    pub(crate) fn topic(&self, message_type: MessageType, extra: Value) -> Topic {
        let mut context = self.open.as_ref().map_or(Value::Null, OpenIncident::fields);
        if let Value::Object(extra) = extra {
            extra.into_iter().for_each(|(name, value)| context[name] = value);
        }
        Topic { message_type: Some(message_type), context, ..Topic::default() }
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
            if recovery.strategy != Strategy::EmergencyHandoff {
                incident.action = Some(recovery.strategy);
            }
        }
        self.unlogged.push(HistoryEntry { at, incident: incident.clone(), recovery });
        keep_last(&mut self.unlogged, UNLOGGED_KEPT);
    }
}
