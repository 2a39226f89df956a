//! How a target stands, in fixed words, for those who are shown no free text. No decision depends on it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::escalation::EscalationReason;
use crate::{Condition, Observation, TargetState};

const FINDINGS_KEPT: usize = 16;

/// As of the last probe.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub phase: Phase,
    /// When `phase` last changed.
    pub since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
    /// The keys of the findings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<String>,
    /// The key of the reason for which a person is needed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
    pub restarts_allowed: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Up,
    Degraded,
    Starting,
    Restarting,
    Hung,
    Down,
    Stopped,
    #[default]
    #[serde(other)]
    Unknown,
}

/// A degraded check of a target's report. The policy only carries it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fault {
    pub check: String,
    pub detail: Option<String>,
    pub platforms: Vec<String>,
}

/// `was_restarting` says that an attempt was in progress before this probe. One that has only just been
/// decided on has changed nothing yet.
pub(crate) fn update(
    state: &mut TargetState,
    probe: &Observation,
    was_restarting: bool,
    is_planned: bool,
    escalation: Option<&EscalationReason>,
    cx: &Context,
) {
    let is_restarting = was_restarting && state.attempt.is_some();
    let has_trouble = probe.findings.iter().any(|it| !it.is_intended()) || state.outage.is_some();
    let phase = match probe.condition {
        _ if is_restarting => Phase::Restarting,
        Condition::Up if has_trouble => Phase::Degraded,
        Condition::Up => Phase::Up,
        _ if is_planned => Phase::Restarting,
        Condition::Starting | Condition::Draining => Phase::Starting,
        Condition::Hung => Phase::Hung,
        Condition::Dead => Phase::Down,
        Condition::Stopped => Phase::Stopped,
        Condition::Unknown => Phase::Unknown,
    };
    let before = &state.standing;
    let since = match before.since {
        None => state.status.since,
        Some(since) if before.phase == phase => Some(since),
        Some(_) => Some(cx.now.wall),
    };
    let findings = probe.findings.iter().take(FINDINGS_KEPT);
    state.standing = Standing {
        phase,
        since,
        faults: probe.faults.clone(),
        findings: findings.map(|finding| finding.key.clone()).collect(),
        obstacle: escalation.map(|reason| reason.key().into()),
        restarts_allowed: Some(cx.thresholds.max_restarts_per_hour),
    };
}
