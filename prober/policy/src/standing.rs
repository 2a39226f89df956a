//! How a target stands, in the fixed words of `/fleet`. No decision depends on it.

use jiff::Timestamp;
use readiness_api::{Obstacle, TargetState as State};
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::escalation::EscalationReason;
use crate::{Condition, FaultId, Observation, TargetState};

const FAULTS_KEPT: usize = 64;

/// As of the last probe.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub state: State,
    /// When `state` last changed.
    pub since: Option<Timestamp>,
    pub faults: Vec<FaultId>,
    pub obstacle: Option<Obstacle>,
    /// When the back-off or the cooldown ends, if nothing else delays a restart.
    pub restart_at: Option<Timestamp>,
    pub restarts_allowed: Option<u32>,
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
    let has_trouble = probe.troubles().next().is_some() || state.outage.is_some();
    let now = match probe.condition {
        _ if was_restarting && state.attempt.is_some() => State::Restarting,
        Condition::Up if has_trouble => State::Degraded,
        Condition::Up => State::Up,
        _ if is_planned => State::Restarting,
        Condition::Starting | Condition::Draining => State::Starting,
        Condition::Hung if !probe.facts.only_answers => State::Hung,
        Condition::Hung | Condition::Dead => State::Down,
        Condition::Stopped => State::Stopped,
        Condition::Unknown => State::Unknown,
    };
    let standing = &mut state.standing;
    standing.since = match standing.since {
        None => state.status.since,
        Some(since) if standing.state == now => Some(since),
        Some(_) if matches!(now, State::Down | State::Hung) => {
            Some(cx.wall_before(cx.elapsed.fell))
        }
        Some(_) => Some(cx.now.wall),
    };
    standing.state = now;
    standing.faults = probe.faults.iter().take(FAULTS_KEPT).map(|it| it.id.clone()).collect();
    standing.obstacle = escalation.map(EscalationReason::obstacle);
    standing.restarts_allowed = Some(cx.thresholds.max_restarts_per_hour);
}
