//! Level 3: the reasons why the prober cannot end an outage by itself, and so pages a person.

use std::time::Duration;

use readiness_api::Obstacle;

use crate::budget::Budget;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::status;
use crate::recovery::Cause;
use crate::{Observation, TargetState, Verdict};

#[derive(Clone, Debug)]
pub(crate) enum EscalationReason {
    RecoveryFailed,
    CrashLoop {
        restarts: u32,
        window: Duration,
        frees_in: Duration,
    },
    Blocked,
    CannotRestart(String),
    Cooldown(Duration),
    Held(String),
    Paused(Duration),
    PlanOverdue(String),
    /// It has not been up for a long time, but no one condition has lasted long enough to act on.
    Unsettled,
}

impl EscalationReason {
    pub(crate) fn crash_loop(budget: &Budget, cx: &Context) -> Self {
        let window = cx.length(Deadline::RestartWindow);
        Self::CrashLoop { restarts: budget.used(), window, frees_in: budget.frees_in(cx) }
    }

    pub(crate) fn obstacle(&self) -> Obstacle {
        match self {
            Self::RecoveryFailed => Obstacle::RestartFailed,
            Self::CrashLoop { .. } => Obstacle::CrashLoop,
            Self::Blocked => Obstacle::Blocked,
            Self::CannotRestart(_) => Obstacle::CannotRestart,
            Self::Cooldown(_) => Obstacle::Cooldown,
            Self::Held(_) => Obstacle::Held,
            Self::Paused(_) => Obstacle::Paused,
            Self::PlanOverdue(_) => Obstacle::PlanOverdue,
            Self::Unsettled => Obstacle::Unsettled,
        }
    }
}

/// What stands in the way of a restart that the prober itself decides on.
pub(crate) fn obstacle(
    cause: Cause,
    budget: &Budget,
    probe: &Observation,
    cx: &Context,
) -> Option<EscalationReason> {
    if let Some(left) = cx.controls.paused {
        Some(EscalationReason::Paused(left))
    } else if probe.restart_blocker().is_some() {
        Some(EscalationReason::Blocked)
    } else if let Some(reason) = probe.why_no_restart() {
        Some(EscalationReason::CannotRestart(reason.into()))
    } else if cx.thresholds.max_restarts_per_hour == 0 {
        Some(EscalationReason::CannotRestart(status::RESTARTS_DISABLED.into()))
    } else if let Some(reason) = &probe.hold {
        Some(EscalationReason::Held(reason.clone()))
    } else if cause == Cause::Reboot {
        None
    } else if budget.is_spent(cx.thresholds) {
        Some(EscalationReason::crash_loop(budget, cx))
    } else {
        let left = budget.cooldown_left(probe, cx);
        (!left.is_zero()).then_some(EscalationReason::Cooldown(left))
    }
}

/// Marks the target as down and pages if a page is due. Returns the reason, for the later phases.
#[must_use]
pub(crate) fn escalate(
    state: &mut TargetState,
    reason: EscalationReason,
    probe: &Observation,
    cx: &mut Context,
) -> EscalationReason {
    state.status.set(Verdict::Down, status::after_escalation(&reason));
    if let EscalationReason::Cooldown(left) = reason {
        state.standing.restart_at = Some(cx.now.after(left).wall);
    }
    let downtime = state.downtime(cx);
    state.open_outage(&status::was(&probe.summary), cx).page(&reason, downtime, probe, cx);
    reason
}
