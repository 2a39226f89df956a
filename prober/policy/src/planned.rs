//! Planned restarts. A restart is delayed only while the announcement is still visible, and never
//! for longer than a limit.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::{log, pages};
use crate::notification::{LastNotified, Reminders};
use crate::outage::Outage;
use crate::time::Tick;
use crate::{
    Action, Condition, Instance, NotificationKind, Observation, PlannedRestart, PlannedRestartKind,
    Priority, TargetState,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PlanState {
    /// When the present announcement was first seen, and the process that was there.
    watching: Option<(Tick, Option<Instance>)>,
    /// Which work that is, if any. Work has its own limit, while flags and markers in a row share one.
    work: Option<String>,
    /// An announcement that is over, though it may still be visible.
    finished: Option<String>,
    /// The last page about an announcement that came to nothing, with no good one since.
    last_notified: Option<LastNotified>,
}

pub(crate) enum PlanStatus {
    None,
    Underway {
        reason: String,
        left: Duration,
    },
    /// Its time ran out at this step.
    Overdue {
        reason: String,
    },
}

impl PlanStatus {
    pub(crate) fn is_underway(&self) -> bool {
        matches!(self, Self::Underway { .. })
    }
}

impl PlanState {
    /// Returns when this announcement was first seen, and the process that was there.
    fn watch(
        &mut self,
        plan: &PlannedRestart,
        probe: &Observation,
        cx: &mut Context,
    ) -> (Tick, Option<Instance>) {
        let work = matches!(plan.kind, PlannedRestartKind::Work(_)).then(|| plan.id.clone());
        if work != self.work {
            (self.work, self.watching) = (work, None);
        }
        if self.watching.is_none() {
            cx.log(log::planned_restart(&plan.reason));
        }
        self.watching.get_or_insert((cx.tick, probe.facts.instance.clone())).clone()
    }

    fn finish(&mut self, plan: &PlannedRestart) {
        self.watching = None;
        self.finished = Some(plan.id.clone());
    }

    fn has_finished(&self, plan: &PlannedRestart) -> bool {
        self.finished.as_ref() == Some(&plan.id)
    }
}

/// The announcement in this probe, unless it no longer counts.
pub(crate) fn announcement<'p>(
    state: &TargetState,
    probe: &'p Observation,
) -> Option<&'p PlannedRestart> {
    let plan = probe.facts.planned_restart().filter(|plan| !state.planned.has_finished(plan))?;
    let outage = state.outage.as_ref();
    // Otherwise a script that announces again and again would keep the prober off for good.
    let is_repeat = outage.is_some_and(Outage::outlasted_a_plan);
    let is_void = match plan.kind {
        PlannedRestartKind::Marker => is_repeat || outage.is_some_and(Outage::was_acted_on),
        PlannedRestartKind::Flag => is_repeat,
        PlannedRestartKind::Work(_) => false,
    };
    (!is_void).then_some(plan)
}

/// Follows the present announcement, and clears its flag once it is over.
pub(crate) fn update(state: &mut TargetState, probe: &Observation, cx: &mut Context) -> PlanStatus {
    let status = follow(state, probe, cx);
    // This repeats until the flag has gone, since the run that finished with it may have been
    // paused or killed.
    let is_spent_flag = |plan: &PlannedRestart| {
        plan.kind == PlannedRestartKind::Flag && state.planned.has_finished(plan)
    };
    if probe.facts.planned_restart().is_some_and(is_spent_flag)
        && !cx.is_paused()
        && state.attempt.is_none()
    {
        cx.act(Action::ClearFlag);
    }
    status
}

fn follow(state: &mut TargetState, probe: &Observation, cx: &mut Context) -> PlanStatus {
    let Some(plan) = announcement(state, probe) else {
        state.planned.watching = None;
        return PlanStatus::None;
    };
    let (since, old) = state.planned.watch(plan, probe, cx);
    let is_up = probe.condition == Condition::Up;
    let is_work = matches!(plan.kind, PlannedRestartKind::Work(_));
    if is_up && (plan.superseded || probe.facts.instance != old) && !is_work {
        cx.log(log::PLANNED_RESTART_COMPLETE);
        state.planned.last_notified = None;
        state.planned.finish(plan);
        return PlanStatus::None;
    }

    if !state.left_stopped {
        state.mark_restarting(probe);
    }
    if is_work {
        // A failed check just before long work must not pass for an outage as long as the work.
        state.outage.take_if(|outage| !outage.was_notified() && !outage.was_acted_on());
    }
    state.budget.start_expected = true;
    let (deadline, reason) = (Deadline::PlannedRestart(plan.kind), plan.reason.clone());
    let left = cx.time_left(deadline, since);
    if !left.is_zero() {
        return PlanStatus::Underway { reason, left };
    }

    state.planned.finish(plan);
    if is_up
        && plan.kind != PlannedRestartKind::Marker
        && !cx.is_muted()
        && LastNotified::take_due(
            &mut state.planned.last_notified,
            Priority::High,
            false,
            Reminders::Doubling,
            cx,
        )
        .is_some()
    {
        let text = pages::plan_overdue_while_up(&reason, cx.length(deadline));
        cx.notify(NotificationKind::Event, Priority::High, text);
    }
    PlanStatus::Overdue { reason }
}
