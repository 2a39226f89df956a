//! What one step is given besides the state, and what it has produced so far.

use std::time::Duration;

use jiff::Timestamp;

use crate::deadlines::Deadline;
use crate::messages::{Text, log};
use crate::notification::Draft;
use crate::record::{AttemptResult, Elapsed, RecoveryLogEntry, Strategy};
use crate::team::AgentDraft;
use crate::time::{Interval, Tick};
use crate::{
    Action, Controls, Decision, NotificationKind, Now, Priority, SideEffect, Thresholds, Topic,
};

/// The inputs and outputs of one step. No part of a step steers another through it.
pub(crate) struct Context<'a> {
    pub now: &'a Now,
    pub tick: Tick,
    /// The time since the previous step.
    pub interval: Interval,
    /// What is known of the time since the last probe, and whether that probe named the same process.
    pub elapsed: Elapsed,
    pub was_same_process: bool,
    pub thresholds: &'a Thresholds,
    pub controls: &'a Controls,

    pub decision: Decision,
    /// These are queued in the state when the step ends.
    pub notifications: Vec<Draft>,
    /// These wait for the incident, which may be opened later in the step.
    pub recovery_log: Vec<RecoveryLogEntry>,
    /// These are queued in the team's outbox.
    pub agent_messages: Vec<AgentDraft>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        now: &'a Now,
        tick: Tick,
        interval: Interval,
        thresholds: &'a Thresholds,
        controls: &'a Controls,
    ) -> Self {
        Self {
            now,
            tick,
            interval,
            elapsed: Elapsed::default(),
            was_same_process: false,
            thresholds,
            controls,
            decision: Decision::default(),
            notifications: Vec::new(),
            recovery_log: Vec::new(),
            agent_messages: Vec::new(),
        }
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.controls.paused.is_some()
    }

    pub(crate) fn is_muted(&self) -> bool {
        self.controls.muted.is_some()
    }

    pub(crate) fn since(&self, earlier: Tick) -> Duration {
        self.tick.since(earlier)
    }

    /// The age of a time that another program recorded.
    pub(crate) fn age_of(&self, at: Timestamp) -> Duration {
        self.now.wall.duration_since(at).try_into().unwrap_or_default()
    }

    pub(crate) fn wall_before(&self, ago: Duration) -> Timestamp {
        self.now.wall.checked_sub(ago).unwrap_or(self.now.wall)
    }

    pub(crate) fn length(&self, deadline: Deadline) -> Duration {
        deadline.length(self.thresholds)
    }

    /// Whether a wait that began at `start` is over.
    pub(crate) fn has_passed(&self, deadline: Deadline, start: Tick) -> bool {
        self.since(start) >= self.length(deadline)
    }

    /// How much is left of a wait that began at `start`.
    pub(crate) fn time_left(&self, deadline: Deadline, start: Tick) -> Duration {
        start.plus(self.length(deadline)).since(self.tick)
    }

    pub(crate) fn act(&mut self, action: Action) {
        self.decision.actions.push(action);
    }

    pub(crate) fn run(&mut self, effect: SideEffect) {
        self.act(Action::SideEffect(effect));
    }

    pub(crate) fn log(&mut self, line: impl Into<String>) {
        self.decision.log.push(line.into());
    }

    /// Adds an entry to the incident's recovery log.
    pub(crate) fn record(
        &mut self,
        strategy: Strategy,
        result: AttemptResult,
        details: impl Into<String>,
    ) {
        self.recovery_log.push(RecoveryLogEntry { strategy, result, details: details.into() });
    }

    pub(crate) fn probe_again_now(&mut self) {
        self.decision.probe_again_after = Some(Duration::ZERO);
    }

    /// Notes the end of a wait, if that comes before the next regular run.
    pub(crate) fn note_wait(&mut self, left: Duration) {
        let left = Some(left).filter(|it| !it.is_zero() && *it < self.thresholds.check_interval);
        self.decision.due_after = self.decision.due_after.into_iter().chain(left).min();
    }

    /// Asks for a quick probe in the same run, unless those are turned off.
    pub(crate) fn recheck(&mut self, after: Deadline) {
        self.decision.probe_again_after = Some(self.length(after)).filter(|wait| !wait.is_zero());
    }

    pub(crate) fn notify(&mut self, kind: NotificationKind, priority: Priority, text: Text) {
        self.notify_of(Topic::default(), kind, priority, text);
    }

    /// Good news goes to those who had the bad news, and wakes none of them.
    pub(crate) fn notify_of(
        &mut self,
        topic: Topic,
        kind: NotificationKind,
        priority: Priority,
        text: Text,
    ) {
        let follows = (text.is_good_news && priority > Priority::Normal).then_some(priority);
        let priority = follows.map_or(priority, |_| Priority::Normal);
        self.add_notification(Draft { kind, priority, text, topic: Topic { follows, ..topic } });
    }

    /// Notifies of an event that a program may act on too.
    pub(crate) fn notify_about(&mut self, topic: Topic, priority: Priority, text: Text) {
        self.add_notification(Draft { kind: NotificationKind::Event, priority, text, topic });
    }

    /// While pages are muted, only the end of a problem that a person knows of is kept for later.
    fn add_notification(&mut self, draft: Draft) {
        if self.is_muted() && draft.kind != NotificationKind::Resolved {
            return self.log(log::muted(&draft.text.headline));
        }
        self.log(log::notified(&draft.text.headline));
        self.notifications.push(draft);
    }

    /// Sends a message to an agent.
    pub(crate) fn send(&mut self, draft: AgentDraft) {
        self.log(log::writing_to(&draft.to, &draft.text.subject));
        self.agent_messages.push(draft);
    }
}
