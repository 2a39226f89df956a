//! An outage, from the first probe that finds the target not up to the notification that ends it.

use serde::{Deserialize, Serialize};

use crate::bounded::keep_last;
use crate::context::Context;
use crate::escalation::{CRASH_LOOP, EscalationReason, PLAN_OVERDUE};
use crate::messages::log;
use crate::messages::pages::{self, Recovery};
use crate::notification::LastNotified;
use crate::recovery::Cause;
use crate::time::Tick;
use crate::{Deaths, NotificationKind, Observation, Priority, Reminders, TargetState};

const STEPS_KEPT: usize = 4;
/// The key for the report that the target is up during a crash loop.
const UP_IN_LOOP: &str = "up_in_loop";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outage {
    pub since: Tick,
    /// What was wrong, in words that follow "it".
    #[serde(rename = "what")]
    problem: String,
    /// Why the last attempt was begun.
    cause: Option<Cause>,
    attempts_begun: u32,
    /// How the last attempt ended.
    result: Option<RestartResult>,
    /// A line for each of the last few recovery steps.
    #[serde(rename = "attempts")]
    steps_tried: Vec<String>,
    #[serde(skip_serializing_if = "Deaths::is_empty")]
    pub deaths: Deaths,
    #[serde(rename = "told")]
    last_notified: Option<LastNotified>,
    /// The keys of the escalation reasons that a person knows of.
    #[serde(rename = "heard")]
    reported: Vec<String>,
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
        self.problem = problem.into();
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
        self.has_reported(PLAN_OVERDUE)
    }

    fn has_reported(&self, key: &str) -> bool {
        self.reported.iter().any(|reported| reported == key)
    }

    /// Pages a person, unless they know of this reason already and no reminder is due.
    pub(crate) fn page(
        &mut self,
        reason: &EscalationReason,
        probe: &Observation,
        cx: &mut Context,
    ) {
        let (key, priority) = (reason.key(), reason.priority());
        let is_news = !self.has_reported(key);
        self.deaths.record(probe.death.as_ref());
        // An overdue plan is recorded even while muted, since it makes later announcements void.
        if is_news && (!cx.is_muted() || key == PLAN_OVERDUE) {
            self.reported.push(key.into());
        }
        if !cx.is_muted()
            && let Some(kind) = LastNotified::take_due(
                &mut self.last_notified,
                priority,
                is_news,
                Reminders::Doubling,
                cx,
            )
        {
            let (lasted, steps) = (cx.since(self.since), &self.steps_tried);
            let text = pages::escalation(kind, reason, probe, lasted, &self.deaths, steps);
            cx.notify(kind, self.last_notified.map_or(priority, |last| last.priority), text);
        }
    }

    /// A person who was paged while the target was down is told once that it is up, though the
    /// crash loop is not over.
    pub(crate) fn report_up_in_crash_loop(&mut self, cx: &mut Context) {
        if cx.is_muted() || self.has_reported(UP_IN_LOOP) {
            return;
        }
        self.reported.push(UP_IN_LOOP.into());
        if let Some(last) = self.last_notified.filter(|_| self.has_reported(CRASH_LOOP)) {
            cx.notify(NotificationKind::Event, last.priority, pages::up_in_crash_loop());
        }
    }

    /// Ends the outage because the target is up. There is one notification if a person was paged or
    /// the prober acted, and otherwise none.
    pub(crate) fn resolve(self, probe: &Observation, cx: &mut Context) {
        use RestartResult::{Recovered, Untouched};
        let lasted = cx.since(self.since);
        let (priority, recovery) = match (self.last_notified, self.cause, self.result) {
            (Some(last), ..) if self.has_reported(UP_IN_LOOP) => {
                (last.priority, Recovery::CrashLoopOver)
            }
            (Some(last), ..) => (last.priority, Recovery::AfterPage),
            (None, None, _) => return cx.log(log::up_without_restart(lasted)),
            (None, Some(cause), None) if !cause.found_it_down() => {
                return cx.log(log::RESTART_UNFINISHED);
            }
            (None, _, None) => (Priority::Normal, Recovery::Unaided),
            // A replacement has notifications of its own.
            (None, Some(Cause::Replace), _) => return,
            (None, Some(Cause::Reboot), Some(Recovered)) => {
                (Priority::Normal, Recovery::AfterReboot)
            }
            (None, Some(Cause::Requested | Cause::Forced), Some(Recovered)) => {
                (Priority::Low, Recovery::OnRequest)
            }
            (None, _, Some(Untouched)) => (Priority::High, Recovery::RestartFailed),
            (None, _, Some(Recovered)) => (Priority::Normal, Recovery::Restarted),
        };
        let is_routine =
            self.steps_tried.len() == 1 && self.result == Some(Recovered) && !self.was_notified();
        let steps = if is_routine { &[][..] } else { &self.steps_tried };
        let kind =
            if self.was_notified() { NotificationKind::Resolved } else { NotificationKind::Event };
        let text = pages::recovered(recovery, &self.problem, lasted, &self.deaths, steps, probe);
        cx.notify(kind, priority, text);
    }
}

/// Reports once that the target was stopped on purpose, and ends any outage.
pub(crate) fn report_stop(state: &mut TargetState, cx: &mut Context) {
    let (kind, priority) = match state.outage.take().and_then(|outage| outage.last_notified) {
        Some(last) => (NotificationKind::Resolved, last.priority),
        None if state.stop_reported || cx.is_muted() => return,
        None => (NotificationKind::Event, Priority::Normal),
    };
    state.stop_reported = true;
    cx.notify(kind, priority, pages::stopped_on_purpose());
}
