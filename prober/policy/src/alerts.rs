//! Faults over time: when one has lasted long enough to page, and when it is resolved.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::meaning::{Effect, Severity};
use readiness_api::{EpisodeKind, Problem};
use serde::{Deserialize, Serialize};

use crate::bounded::keep_last;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::{faults, pages};
use crate::notification::{LastNotified, Reminders};
use crate::record::PRECISION;
use crate::time::Tick;
use crate::{
    Action, EntryId, Episode, Facts, Fault, FaultId, Instance, NotificationKind, Observation,
    Record, Request, Topic, lost_messages,
};

const ERROR_SAMPLES_KEPT: usize = 256;
/// An error that reads differently each time must not be paged each time.
const MOST_CAUSES: usize = 4;

/// The alerts of one target.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Alerts(Vec<Alert>);

/// A fault that is present, or was until lately. Gaps shorter than `resolve_after` do not end it,
/// so a check that hovers at its threshold stays one alert.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Alert {
    fault: FaultId,
    #[serde(flatten)]
    state: AlertState,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct AlertState {
    summary: String,
    /// When a probe first found it.
    since: Tick,
    /// When the wait for its page was begun again, for a new process.
    #[serde(skip_serializing_if = "Option::is_none")]
    waits_from: Option<Tick>,
    /// When it began, and how long before that probe that was.
    began: Timestamp,
    unseen: Duration,
    /// The part of its time for which nobody watched.
    unwatched: Duration,
    /// The causes that it has been paged with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<String>,
    /// Since when one process has had the fault at every probe.
    unbroken_since: Option<Tick>,
    /// Since when, within that time, a restart has been its cure.
    #[serde(skip_serializing_if = "Option::is_none")]
    needs_restart_since: Option<Tick>,
    clear_since: Option<Tick>,
    /// It is not about the target.
    independent: bool,
    /// A person wants it so.
    intended: bool,
    last_notified: Option<LastNotified>,
    /// A person knows of it, and wants to hear no more until it ends or gets worse.
    acknowledged: bool,
    /// It has had the one restart that it is allowed.
    restarted: bool,
    /// When that was, if the fault needed it. The alert is then kept after its end, to know a relapse.
    needed_restart: Option<Tick>,
    /// It has ended, and is kept only for that.
    is_over: bool,
    repaired: Option<Tick>,
}

/// Counts of logged errors within the burst window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ErrorCounts(Vec<(Tick, u32)>);

impl Alerts {
    /// The faults that have not been resolved, as of the last probe.
    pub(crate) fn episodes(&self, now: Tick) -> impl Iterator<Item = Episode> {
        self.0.iter().filter(|it| !it.state.is_over).map(move |it| it.episode(now, false))
    }

    /// Nothing is known of a fault while the prober is away.
    pub(crate) fn count_unwatched(&mut self, cx: &Context) {
        let present =
            self.0.iter_mut().filter(|it| !it.state.is_over && it.state.clear_since.is_none());
        present.for_each(|it| {
            it.state.unwatched = it.state.unwatched.saturating_add(cx.elapsed.unwatched)
        });
    }

    /// A process is not charged with the time that its own condition was unknown, or that the last one was degraded.
    /// A fault that has outlasted one new process is, or a target that keeps crashing could hide it for ever.
    pub(crate) fn restart_timers(&mut self, is_seen: bool, record: &mut Record, cx: &Context) {
        for Alert { state, .. } in &mut self.0 {
            state.unbroken_since = None;
            if !state.independent && !state.restarted {
                state.waits_from.get_or_insert(cx.tick);
            }
        }
        let is_gone = |it: &mut Alert| {
            let AlertState { last_notified, independent, restarted, clear_since, .. } = it.state;
            last_notified.is_none()
                && !independent
                && !restarted
                && (!is_seen || clear_since.is_some())
        };
        self.0.extract_if(.., is_gone).for_each(|it| record.add(it.episode(cx.tick, true)));
    }

    /// Each start can hide a target for a moment, and those moments must not add up.
    pub(crate) fn forget_if_pending(&mut self, problem: Problem) {
        self.0.retain(|it| !it.fault.is(problem) || it.state.last_notified.is_some());
    }

    pub(crate) fn acknowledge(&mut self, fault: &FaultId) {
        let alerts = self.0.iter_mut().filter(|it| it.fault == *fault && !it.state.is_over);
        alerts.for_each(|alert| alert.state.acknowledged = true);
    }

    /// The end of these is no mending, and must not read as one.
    pub(crate) fn accept(&mut self, faults: &[FaultId]) {
        let alerts = self.0.iter_mut().filter(|it| faults.contains(&it.fault) && !it.state.is_over);
        alerts.for_each(|alert| alert.state.summary += ", which is now accepted");
    }

    /// Pages the faults that have lasted, in one notification, and runs the repairs that are due.
    pub(crate) fn trigger(&mut self, faults: &[&Fault], record: &mut Record, cx: &mut Context) {
        let mut due = Vec::new();
        for &fault in faults {
            // Data that was brought back and is lost again is another loss.
            let is_again = |it: &mut Alert| {
                it.fault == fault.id
                    && it.state.clear_since.is_some()
                    && fault.effect == Effect::LosesData
            };
            let earlier = self.0.extract_if(.., is_again).next();
            let last_notified = earlier.as_ref().and_then(|it| it.state.last_notified);
            earlier.iter().for_each(|it| record.add(it.episode(cx.tick, true)));
            let alert = self.open(fault, cx);
            alert.state.last_notified =
                alert.state.last_notified.or(last_notified.map(LastNotified::outdated));
            alert.state.record(fault, cx);
            alert.state.repair_if_due(fault, cx);
            let is_relapse = alert.state.needed_restart.is_some();
            let fault = if is_relapse { faults::relapse(fault) } else { fault.clone() };
            due.extend(alert.state.take_due(&fault, cx).map(|kind| (kind, fault, alert.id())));
        }
        due.sort_by_key(|(kind, it, _)| {
            (*kind == NotificationKind::Reminder, it.is_intended(), Reverse(it.severity))
        });
        let Some(((kind, first, _), rest)) = due.split_first() else { return };
        let rest = rest.iter().map(|(_, fault, _)| fault);
        let priority = rest.clone().map(Fault::priority).fold(first.priority(), Ord::max);
        let mut topic = Topic::of_faults(due.iter().map(|(_, fault, entry)| (&fault.id, entry)));
        if due.iter().any(|(_, fault, _)| fault.effect == Effect::LosesData) {
            topic.entries.extend(record.incident().map(|it| EntryId::of_incident(it.opened)));
        }
        cx.notify_of(topic, *kind, priority, pages::needs_attention(*kind, first, rest));
    }

    /// Resolves the alerts whose faults have stayed away, in one notification. A fault that cannot be seen has not
    /// gone: the target's own while it is not up, and one that a graver fault hides.
    pub(crate) fn resolve(
        &mut self,
        faults: &[&Fault],
        is_up: bool,
        facts: &Facts,
        errors: &mut ErrorCounts,
        record: &mut Record,
        cx: &mut Context,
    ) {
        // A sidecar that answers has had a good start, so its next one need not wait. Its first was no fault.
        if !faults.iter().any(|it| it.id.is(Problem::Sidecar)) {
            self.start_afresh(Problem::Sidecar);
        }
        let (mut resolved, mut lost) = (Vec::new(), Vec::new());
        for alert in self.0.iter_mut().filter(|it| !it.state.is_over) {
            let (id, state) = (&alert.fault, &mut alert.state);
            if !(is_up || state.independent) || faults.iter().any(|it| it.id == *id) {
                continue;
            }
            state.unbroken_since = None;
            if state.clear_since.is_none()
                && state.last_notified.is_some()
                && faults.iter().any(|it| it.id.hides(id))
            {
                continue;
            }
            let clear_since = *state.clear_since.get_or_insert(cx.tick);
            if !state.intended && !cx.has_passed(Deadline::Resolve, clear_since) {
                continue;
            }
            if id.is(Problem::ErrorBurst) {
                errors.0.clear();
            }
            let episode = alert.episode(cx.tick, true);
            alert.state.is_over = true;
            if let Some(last) = alert.state.last_notified.take() {
                let line = pages::resolved_alert(&episode);
                let span = (alert.state.began, episode.ended.unwrap_or(cx.now.wall));
                lost.extend(lost_messages::in_fault(&alert.fault, span, facts));
                resolved.push((
                    last.priority,
                    line,
                    alert.state.intended,
                    alert.fault.clone(),
                    alert.id(),
                ));
            }
            record.add(episode);
        }
        self.0.retain(|Alert { state, .. }| {
            !state.is_over
                || state.needed_restart.is_some_and(|at| !cx.has_passed(Deadline::Relapse, at))
        });
        lost.dedup();
        resolved.sort_by_key(|(priority, ..)| Reverse(*priority));
        if let Some(((priority, first, was_intended, ..), rest)) = resolved.split_first() {
            let text =
                pages::alerts_resolved(first, *was_intended, rest.iter().map(|(_, line, ..)| line));
            let topic = Topic::of_faults(resolved.iter().map(|(.., fault, entry)| (fault, entry)));
            cx.notify_of(topic, NotificationKind::Resolved, *priority, text.details(lost));
        }
    }

    /// The fault that is due its one restart: it was paged, it has lasted, and work in flight has
    /// been given its time.
    pub(crate) fn due_restart<'p>(
        &self,
        probe: &'p Observation,
        last_instance: Option<&Instance>,
        cx: &Context,
    ) -> Option<&'p Fault> {
        let is_enabled = !cx.length(Deadline::DegradedRestart { busy: false }).is_zero();
        if !is_enabled || probe.facts.instance.as_ref() != last_instance {
            return None;
        }
        probe.faults.iter().find(|fault| {
            let Some(alert) = self.find(&fault.id) else { return false };
            let (deadline, since) = match (fault.effect, probe.busy) {
                (Effect::RestartMayHelp, busy) => {
                    (Deadline::DegradedRestart { busy }, alert.unbroken_since)
                }
                _ if !fault.needs_restart() => return false,
                (_, false) => (Deadline::NeededRestart, alert.unbroken_since),
                (_, true) => (
                    Deadline::NeededRestartDespiteWork,
                    alert.unbroken_since.and(alert.needs_restart_since),
                ),
            };
            !alert.restarted
                && (alert.last_notified.is_some() || alert.acknowledged || cx.is_muted())
                && since.is_some_and(|since| cx.has_passed(deadline, since))
        })
    }

    /// The fault that a host check wants a restart for. It too gets one, and waits for work in flight.
    pub(crate) fn requested_restart<'p>(
        &self,
        probe: &'p Observation,
        cx: &Context,
    ) -> Option<&'p Fault> {
        probe.faults.iter().find(|fault| {
            let alert = self.find(&fault.id);
            let since = alert.and_then(|alert| alert.unbroken_since).unwrap_or(cx.tick);
            let is_for_it =
                |it: &Request| matches!(it, Request::RestartFor { fault: id } if *id == fault.id);
            cx.controls.requests.iter().any(is_for_it)
                && alert.is_none_or(|alert| !alert.restarted)
                && (!probe.busy || cx.has_passed(Deadline::Busy, since))
        })
    }

    /// A restart for one fault counts as the one restart of every present alert.
    pub(crate) fn mark_restarted(&mut self, cause: &Fault, cx: &mut Context) {
        self.open(cause, cx).state.needed_restart = cause.needs_restart().then_some(cx.tick);
        self.0.iter_mut().for_each(|alert| alert.state.restarted = true);
    }

    /// The next such fault is repaired at once. One that nobody was told of begins again too.
    pub(crate) fn start_afresh(&mut self, problem: Problem) {
        self.forget_if_pending(problem);
        self.0.iter_mut().filter(|it| it.fault.is(problem)).for_each(|it| it.state.repaired = None);
    }

    fn find(&self, fault: &FaultId) -> Option<&AlertState> {
        self.0.iter().find(|it| it.fault == *fault).map(|it| &it.state)
    }

    fn open(&mut self, fault: &Fault, cx: &mut Context) -> &mut Alert {
        let index = self.0.iter().position(|it| it.fault == fault.id).unwrap_or_else(|| {
            let state = AlertState { is_over: true, ..AlertState::default() };
            self.0.push(Alert { fault: fault.id.clone(), state });
            self.0.len() - 1
        });
        let alert = &mut self.0[index];
        if alert.state.is_over || alert.state.clear_since.is_some() {
            cx.log(&fault.summary);
        }
        if alert.state.is_over {
            let unseen = fault.since.map_or(Duration::ZERO, |at| cx.age_of(at).min(cx.elapsed.up));
            let AlertState { restarted, needed_restart, .. } = alert.state;
            alert.state = AlertState {
                summary: fault.summary.clone(),
                since: cx.tick,
                began: cx.wall_before(unseen),
                unseen,
                restarted,
                needed_restart,
                ..AlertState::default()
            };
        }
        alert
    }
}

impl Alert {
    fn id(&self) -> EntryId {
        EntryId::of_episode(self.state.began, Some(&self.fault))
    }

    /// One that is clear has ended for all that a reader can see, though it is not yet resolved.
    fn episode(&self, now: Tick, has_ended: bool) -> Episode {
        let state = &self.state;
        let lasted =
            state.clear_since.unwrap_or(now).since(state.since).saturating_add(state.unseen);
        let ended = state.began.checked_add(lasted).ok();
        Episode {
            fault: Some(self.fault.clone()),
            summary: state.summary.clone(),
            ended: ended.filter(|_| has_ended || state.clear_since.is_some()),
            is_acknowledged: state.acknowledged,
            has_gap: state.unwatched > PRECISION,
            ..Episode::new(EpisodeKind::Fault, state.began, lasted.saturating_sub(state.unwatched))
        }
    }
}

impl AlertState {
    fn record(&mut self, fault: &Fault, cx: &Context) {
        self.summary.clone_from(&fault.summary);
        let earlier = self.unbroken_since.and(self.needs_restart_since);
        self.needs_restart_since = fault.needs_restart().then(|| earlier.unwrap_or(cx.tick));
        self.unbroken_since.get_or_insert(cx.tick);
        self.clear_since = None;
        (self.independent, self.intended) = (fault.is_independent(), fault.is_intended());
    }

    fn take_due(&mut self, fault: &Fault, cx: &mut Context) -> Option<NotificationKind> {
        // A sidecar may have watched it since before that probe.
        let began = self.since.minus(self.unseen);
        let since = self.waits_from.filter(|_| self.last_notified.is_none()).unwrap_or(began);
        let is_pending = !cx.has_passed(Deadline::Pending(fault.wait), since);
        cx.note_wait(cx.time_left(Deadline::Pending(fault.wait), since));
        if is_pending || cx.is_muted() || (self.acknowledged && self.last_notified.is_none()) {
            return None;
        }
        let reminders = match fault.effect {
            _ if self.acknowledged => Reminders::Never,
            Effect::PagesOnce => Reminders::Never,
            _ if fault.severity == Severity::Intended => Reminders::Daily,
            _ => Reminders::Doubling,
        };
        let cause =
            fault.cause().filter(|it| !self.causes.contains(it) && self.causes.len() < MOST_CAUSES);
        let is_news = cause.is_some() && !self.causes.is_empty();
        self.causes.extend(cause);
        let due = LastNotified::take_due(
            &mut self.last_notified,
            fault.priority(),
            is_news,
            reminders,
            cx,
        );
        self.acknowledged &= due.is_none();
        due
    }

    fn repair_if_due(&mut self, fault: &Fault, cx: &mut Context) {
        let is_due = self.repaired.is_none_or(|last| cx.has_passed(Deadline::Repair, last));
        if fault.is_repairable && is_due && !cx.is_paused() {
            self.repaired = Some(cx.tick);
            cx.act(Action::Repair(fault.id.clone()));
        }
    }
}

impl ErrorCounts {
    /// Returns a fault only at a probe that adds errors to a burst, so that it ends when they stop.
    pub(crate) fn record(
        &mut self,
        new_errors: u32,
        last: Option<&str>,
        cx: &Context,
    ) -> Option<Fault> {
        self.0.retain(|(at, _)| !cx.has_passed(Deadline::ErrorBurstWindow, *at));
        if new_errors == 0 {
            return None;
        }
        self.0.push((cx.tick, new_errors));
        keep_last(&mut self.0, ERROR_SAMPLES_KEPT);
        let total = self.0.iter().fold(0u32, |total, (_, count)| total.saturating_add(*count));
        (total >= cx.thresholds.error_burst_threshold)
            .then(|| faults::error_burst(total, last, cx.length(Deadline::ErrorBurstWindow)))
    }
}
