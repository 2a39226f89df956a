//! What a notification is about, for a program: the message types of ECOS, and their fields.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{EntryId, FaultId, Priority};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topic {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub message_type: Option<MessageType>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub context: Value,
    /// It is for a team's manager, and wakes no person.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub manager_only: bool,
    /// The keys of the faults that it tells of, which tie it to earlier notifications of them.
    #[serde(rename = "findings", skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
    /// What it tells of in the target's record.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<EntryId>,
    /// The priority of the page that this good news follows, which decides the channels that get it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<Priority>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MessageType {
    Escalation,
    FailureReport,
    ReplacementRequest,
    ReplacementNotification,
    ReplacementComplete,
    Handoff,
    EmergencyHandoff,
    EmergencyHandoffRequest,
    EmergencyHandoffNotification,
    HandoffWithdrawal,
    HandoffReconciliation,
    Heartbeat,
    StatusInquiry,
    SystemCommand,
    BlockerEscalation,
    BlockerResolution,
    Notification,
}

impl Topic {
    pub(crate) fn of_faults<'a>(all: impl Iterator<Item = (&'a FaultId, &'a EntryId)>) -> Self {
        let (faults, entries) =
            all.map(|(fault, entry)| (fault.to_string(), entry.clone())).unzip();
        Self { faults, entries, ..Self::default() }
    }

    pub(crate) fn with_manager_only(self, manager_only: bool) -> Self {
        Self { manager_only, ..self }
    }
}
