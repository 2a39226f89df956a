//! What the record says of one incident, fault, stop or absence.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Bound, EpisodeKind, IncidentCause, Obstacle, Remedy};
use serde::{Deserialize, Serialize};

use super::Downtime;
use crate::{Deaths, FaultId};

/// Something that has happened to the target, other than an incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub kind: EpisodeKind,
    pub fault: Option<FaultId>,
    pub summary: String,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
    pub seconds: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_acknowledged: bool,
    /// Nobody watched a part of it, which `seconds` leaves out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_gap: bool,
}

/// Names one incident or episode of a target, so that the record can say who was told of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EntryId(String);

impl EntryId {
    pub fn of_incident(opened: Timestamp) -> Self {
        Self(opened.to_string())
    }

    pub(crate) fn of_episode(began: Timestamp, fault: Option<&FaultId>) -> Self {
        Self(format!("{began} {}", fault.map_or("episode".into(), FaultId::to_string)))
    }
}

impl Episode {
    pub(crate) fn new(kind: EpisodeKind, began: Timestamp, lasted: Duration) -> Self {
        let (summary, seconds) = (kind.to_string(), lasted.as_secs());
        Self {
            kind,
            fault: None,
            summary,
            began,
            ended: None,
            seconds,
            is_acknowledged: false,
            has_gap: false,
        }
    }

    pub(crate) fn until(self, ended: Option<Timestamp>) -> Self {
        Self { ended, ..self }
    }

    pub fn bound(&self) -> Bound {
        if self.has_gap { Bound::AtLeast } else { Bound::Exact }
    }

    pub fn id(&self) -> EntryId {
        EntryId::of_episode(self.began, self.fault.as_ref())
    }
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
    /// By the best evidence, which is often before it was opened.
    pub began: Timestamp,
    pub class: Class,
    pub reasoning: String,
    pub cause: String,
    pub trigger: IncidentCause,
    pub symptoms: Vec<String>,
    /// Each check that was degraded during it, as it was first seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<FaultId>,
    /// The last reason for which it needed a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
    #[serde(skip_serializing_if = "Deaths::is_empty")]
    pub deaths: Deaths,
    /// The last strategy that was tried.
    pub action: Option<Strategy>,
    pub attempts: u32,
    pub escalated_to: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_acknowledged: bool,
    /// Until the last probe.
    pub downtime: Downtime,
    pub ending: Option<Ending>,
    /// How many entries it has had, which numbers them.
    pub entries: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// When the target was back, or else when the incident was closed.
    pub at: Timestamp,
    /// It ended with a deliberate stop.
    pub stopped: bool,
    pub recovered_after: Option<Duration>,
}

/// A line for one of the logs: a recovery log entry, or else the incident as it then stood.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IncidentEntry {
    pub at: Timestamp,
    pub incident: Incident,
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

impl Strategy {
    /// `None` for one that does nothing to the target.
    pub fn remedy(self) -> Option<Remedy> {
        match self {
            Self::WaitAndRetry => Some(Remedy::Waited),
            Self::SoftRestart => Some(Remedy::Restarted),
            Self::HardRestart => Some(Remedy::StartedAfresh),
            Self::ResourceAdjustment => Some(Remedy::FreedResources),
            Self::Replacement => Some(Remedy::Replaced),
            Self::EmergencyHandoff => None,
        }
    }
}
