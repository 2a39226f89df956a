//! What a notification is about, for a program: the message types of ECOS, and their fields.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    /// The keys of the findings that it tells of, which tie it to earlier notifications of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<String>,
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
    /// When the incident that it tells of was opened, if it tells of one.
    pub fn incident_opened(&self) -> Option<Timestamp> {
        self.context["first_detected"].as_str()?.parse().ok()
    }

    pub(crate) fn with_manager_only(self, manager_only: bool) -> Self {
        Self { manager_only, ..self }
    }
}
