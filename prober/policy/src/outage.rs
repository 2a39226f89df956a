//! An outage, from the first probe that finds the target not up to the notification that ends it.

use jiff::Timestamp;
use readiness_api::Obstacle;
use readiness_api::meaning::Wait;
use serde::{Deserialize, Serialize};

use crate::bounded::keep_last;
use crate::context::Context;
use crate::escalation::EscalationReason;
use crate::messages::log;
use crate::messages::pages::{self, Recovery};
use crate::notification::{LastNotified, Reminders};
use crate::recovery::Cause;
use crate::time::Tick;
use crate::{
    Condition, Deaths, Downtime, EntryId, FaultId, NotificationKind, Observation, Priority,
    TargetState, Topic, lost_messages,
};

const STEPS_KEPT: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outage {
    pub since: Tick,
    /// What was wrong, in words that follow "it".
    problem: String,
    /// Why the last attempt was begun.
    cause: Option<Cause>,
    attempts_begun: u32,
    /// How the last attempt ended.
    result: Option<RestartResult>,
    /// A line for each of the last few recovery steps.
    steps_tried: Vec<String>,
    #[serde(skip_serializing_if = "Deaths::is_empty")]
    pub deaths: Deaths,
    last_notified: Option<LastNotified>,
    /// The obstacles and the faults that a person knows of.
    reported: Vec<Obstacle>,
    named: Vec<FaultId>,
    /// A person wants no reminders until there is news.
    pub acknowledged: bool,
    /// It has been up during a crash loop.
    was_up_in_loop: bool,
    /// The last attempt was begun for this fault.
    pub fault: Option<FaultId>,
    /// There was no process when a person asked for the last attempt.
    pub is_plain_start: bool,
    /// It was confirmed for failing on and off, so one good check does not end it.
    pub flaky: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RestartResult {
    #[serde(rename = "mended")]
    Recovered,
    /// The restart failed, and the old process works.
    Untouched,
}

impl Outage {
    pub(crate) fn new(problem: &str, since: Tick) -> Self {
        Self { since, problem: problem.into(), ..Self::default() }
    }

    pub(crate) fn record_attempt(&mut self, cause: Cause, problem: &str) {
        (self.cause, self.result) = (Some(cause), None);
        self.attempts_begun = self.attempts_begun.saturating_add(1);
        (self.problem, self.fault, self.is_plain_start) = (problem.into(), None, false);
    }

    pub(crate) fn record_step(&mut self, summary: String) {
        self.steps_tried.push(summary);
        keep_last(&mut self.steps_tried, STEPS_KEPT);
    }

    pub(crate) fn mark_recovered(&mut self) {
        (self.result, self.flaky) = (Some(RestartResult::Recovered), false);
    }

    pub(crate) fn mark_untouched(&mut self) {
        self.result = Some(RestartResult::Untouched);
    }

    pub(crate) fn was_acted_on(&self) -> bool {
        self.cause.is_some()
    }

    pub(crate) fn has_had_one_attempt(&self) -> bool {
        self.attempts_begun == 1
    }

    pub(crate) fn was_notified(&self) -> bool {
        self.last_notified.is_some()
    }

    pub(crate) fn outlasted_a_plan(&self) -> bool {
        self.reported.contains(&Obstacle::PlanOverdue)
    }

    /// The target is up, and nothing announces a restart. The next announcement gets its grace.
    pub(crate) fn forgive_plan(&mut self) {
        self.reported.retain(|it| *it != Obstacle::PlanOverdue);
    }

    /// Pages a person, unless they know all this already and no reminder is due.
    pub(crate) fn page(
        &mut self,
        reason: &EscalationReason,
        downtime: Downtime,
        probe: &Observation,
        cx: &mut Context,
    ) {
        let obstacle = reason.obstacle();
        let is_new_reason = !self.reported.contains(&obstacle);
        self.deaths.record(probe.death);
        // An overdue plan is recorded even while muted, since it makes later announcements void.
        if is_new_reason && (!cx.is_muted() || obstacle == Obstacle::PlanOverdue) {
            self.reported.push(obstacle);
        }
        if cx.is_muted() {
            return;
        }
        // While the target is not up, its faults have no page but this one.
        let faults = probe.faults.iter().filter(|it| {
            probe.condition != Condition::Up && it.wait == Wait::Now && !it.is_independent()
        });
        let unnamed = faults.map(|it| &it.id).filter(|it| !self.named.contains(it));
        let unnamed: Vec<_> = unnamed.cloned().collect();
        let mut priority = Priority::from(obstacle.meaning().severity);
        if !unnamed.is_empty() {
            priority = self.last_notified.map_or(priority, |last| last.priority.max(priority));
        }
        let is_news = is_new_reason || !unnamed.is_empty();
        self.named.extend(unnamed);
        let reminders = if self.acknowledged { Reminders::Never } else { Reminders::Doubling };
        if let Some(kind) =
            LastNotified::take_due(&mut self.last_notified, priority, is_news, reminders, cx)
        {
            self.acknowledged = false;
            let text =
                pages::escalation(kind, reason, probe, downtime, &self.deaths, &self.steps_tried);
            cx.notify(kind, self.last_notified.map_or(priority, |last| last.priority), text);
        }
    }

    /// A person who was paged while the target was down is told once that it is up, though the
    /// crash loop is not over.
    pub(crate) fn report_up_in_crash_loop(&mut self, cx: &mut Context) {
        if cx.is_muted() || std::mem::replace(&mut self.was_up_in_loop, true) {
            return;
        }
        if let Some(last) =
            self.last_notified.filter(|_| self.reported.contains(&Obstacle::CrashLoop))
        {
            cx.notify(NotificationKind::Event, last.priority, pages::up_in_crash_loop());
        }
    }

    /// Ends the outage because the target is up. There is one notification if a person was paged or
    /// the prober acted, and otherwise none.
    pub(crate) fn resolve(
        self,
        began: Timestamp,
        lasted: Downtime,
        probe: &Observation,
        cx: &mut Context,
    ) {
        use RestartResult::{Recovered, Untouched};
        let (priority, recovery) = match (self.last_notified, self.cause, self.result) {
            (Some(last), ..) if self.was_up_in_loop => (last.priority, Recovery::CrashLoopOver),
            (Some(last), ..) => (last.priority, Recovery::AfterPage),
            (None, None, _) => return cx.log(log::up_without_restart(lasted)),
            (None, Some(Cause::Maintenance), _) => return,
            (None, Some(cause), None) if !cause.found_it_down() => {
                return cx.log(log::RESTART_UNFINISHED);
            }
            (None, _, None) => (Priority::Normal, Recovery::Unaided),
            // A replacement has notifications of its own.
            (None, Some(Cause::Replace), _) => return,
            (None, Some(Cause::Reboot), Some(Recovered)) => {
                (Priority::Normal, Recovery::AfterReboot)
            }
            (None, Some(Cause::Requested | Cause::Forced), Some(Recovered)) => (
                Priority::Low,
                if self.is_plain_start { Recovery::StartedOnRequest } else { Recovery::OnRequest },
            ),
            (None, _, Some(Untouched)) => (Priority::High, Recovery::RestartFailed),
            (None, _, Some(Recovered)) => (Priority::Normal, Recovery::Restarted),
        };
        let is_routine =
            self.steps_tried.len() == 1 && self.result == Some(Recovered) && !self.was_notified();
        let steps = if is_routine { &[][..] } else { &self.steps_tried };
        let kind =
            if self.was_notified() { NotificationKind::Resolved } else { NotificationKind::Event };
        let remaining = probe.faults.iter().find(|it| Some(&it.id) == self.fault.as_ref());
        let text =
            pages::recovered(recovery, &self.problem, lasted, &self.deaths, steps, remaining);
        let lost = lost_messages::in_outage(began, probe.facts, cx.now.wall);
        cx.notify(kind, priority, text.details(lost));
    }
}

/// Reports once that the target was stopped on purpose, and ends any outage.
pub(crate) fn report_stop(
    state: &mut TargetState,
    stop: EntryId,
    probe: &Observation,
    cx: &mut Context,
) {
    let (kind, priority) = match state.outage.take().and_then(|outage| outage.last_notified) {
        Some(last) => (NotificationKind::Resolved, last.priority),
        None if state.stop_reported || cx.is_muted() => return,
        None => (NotificationKind::Event, Priority::Normal),
    };
    state.stop_reported = true;
    let topic = Topic { entries: vec![stop], ..Topic::default() };
    let text = if probe.facts.may_leave { pages::left() } else { pages::stopped_on_purpose() };
    cx.notify_of(topic, kind, priority, text);
}
