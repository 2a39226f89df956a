//! When an incident is opened, written to the logs, and closed.

mod open;

use readiness_api::IncidentCause;
use serde_json::{Value, json};

pub(crate) use self::open::OpenIncident;
use crate::bounded::keep_last;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::escalation::EscalationReason;
use crate::messages::{pages, records};
use crate::outage::Outage;
use crate::record::{Record, SpanKind};
use crate::team::Takeover;
use crate::{
    Class, Condition, MessageType, NotificationKind, Observation, Priority, TargetState, Topic,
};

/// This many transient incidents make a pattern.
const PATTERN_SIZE: usize = 3;

/// What one probe did to the incident.
#[derive(Default)]
pub(crate) struct IncidentChange {
    pub opened: bool,
    /// It has just stopped being possibly transient.
    pub confirmed: bool,
    /// Why it has just become terminal.
    pub terminal: Option<String>,
}

/// What the earlier phases of the step found about recovery.
#[derive(Clone, Copy)]
struct Recovery<'a> {
    /// An attempt that no person asked for is under way.
    is_running: bool,
    external_restarts: u32,
    escalation: Option<&'a EscalationReason>,
}

/// Opens the incident if there is cause to, and brings it up to date.
pub(crate) fn update(
    state: &mut TargetState,
    probe: &Observation,
    external_restarts: u32,
    escalation: Option<&EscalationReason>,
    cx: &mut Context,
) -> IncidentChange {
    let is_running = state.attempt.as_ref().is_some_and(|attempt| !attempt.is_manual());
    let recovery = Recovery { is_running, external_restarts, escalation };
    if state.record.open.is_none() {
        state.record.open = detect(state, probe, recovery, cx);
    }
    let record = &mut state.record;
    let Some(open) = &mut record.open else { return IncidentChange::default() };
    let was_confirmed = open.confirmed;
    open.record_probe(probe, recovery, cx);
    let change = IncidentChange {
        opened: open.incident.entries == 0,
        confirmed: open.confirmed && !was_confirmed,
        terminal: open.classify(probe, recovery, cx),
    };
    if change.opened || change.terminal.is_some() {
        record.write(cx.now.wall, None);
    }
    write_recovery_log(record, cx);
    if state.outage.as_ref().is_some_and(Outage::was_notified) {
        record.mark_escalated();
    }
    // The notifications that this step has made so far are reports of this incident.
    for draft in &mut cx.notifications {
        let message_type = match draft.kind {
            NotificationKind::Resolved => MessageType::Notification,
            _ => MessageType::FailureReport,
        };
        let Topic { message_type, context, entries, .. } = record.topic(message_type, Value::Null);
        (draft.topic.message_type, draft.topic.context) = (message_type, context);
        // A page about a restart tells nobody of a loss of data.
        if record.incident().is_some_and(|it| it.trigger != IncidentCause::LostData) {
            draft.topic.entries.extend(entries);
        }
    }
    change
}

/// A start or a stop that is going well is no incident, and nor is a person's restart.
fn detect(
    state: &TargetState,
    probe: &Observation,
    recovery: Recovery,
    cx: &Context,
) -> Option<OpenIncident> {
    let is_failing = state.outage.is_some()
        && state.attempt.is_none()
        && matches!(probe.condition, Condition::Dead | Condition::Hung);
    let seen = || probe.summary.clone();
    let (trigger, cause) = match (&probe.lost_data, probe.condition) {
        (Some(loss), _) if !state.left_stopped => (IncidentCause::LostData, loss.clone()),
        _ if recovery.external_restarts > 0 && !is_failing => {
            (IncidentCause::RestartedByAnother, records::RESTARTED_EXTERNALLY.into())
        }
        // It was up at the last probe, and had crashed by the time of `prober stop`.
        (_, Condition::Stopped)
            if probe.facts.orders.stop.as_ref().is_some_and(|order| order.had_crashed)
                && matches!(state.record.watch.present, SpanKind::Up | SpanKind::Degraded) =>
        {
            (IncidentCause::Died, "dead".into())
        }
        _ if !(is_failing || recovery.is_running || recovery.escalation.is_some()) => return None,
        (_, Condition::Up) if recovery.is_running => {
            (IncidentCause::Degraded, records::DEGRADED.into())
        }
        (_, Condition::Hung) if state.team.is_silent() => (IncidentCause::Silent, seen()),
        (_, Condition::Hung) if probe.facts.only_answers => (IncidentCause::FailedCheck, seen()),
        (_, Condition::Hung) => (IncidentCause::Hung, seen()),
        (_, Condition::Dead) => (IncidentCause::Died, seen()),
        (_, Condition::Starting | Condition::Draining) => (IncidentCause::Stalled, seen()),
        (_, Condition::Up | Condition::Stopped | Condition::Unknown) => {
            (IncidentCause::Unknown, seen())
        }
    };
    Some(OpenIncident::new(trigger, cause, probe, cx))
}

/// Closes the incident if the target is up, or stopped on purpose, and nothing more is to be done.
pub(crate) fn close_if_over(
    state: &mut TargetState,
    probe: &Observation,
    takeover: Takeover,
    cx: &mut Context,
) {
    let record = &mut state.record;
    write_recovery_log(record, cx);
    let is_well = probe.condition == Condition::Up && probe.lost_data.is_none();
    let is_over =
        state.outage.is_none() && (is_well || state.left_stopped) && !state.team.is_replacing();
    // Once a successor has taken over, any problem of its own is another incident.
    let Some(open) = record.open.as_mut().filter(|_| is_over || takeover == Takeover::Complete)
    else {
        return;
    };
    open.end(state.left_stopped, cx);
    let is_transient = open.incident.class == Class::Transient && !open.began_after_suspend;
    let cause = open.incident.cause.clone();
    record.write(cx.now.wall, None);
    if is_transient {
        count_transient(record, &cause, cx);
    }
    record.open = None;
}

fn write_recovery_log(record: &mut Record, cx: &mut Context) {
    for entry in cx.recovery_log.drain(..) {
        record.write(cx.now.wall, Some(entry));
    }
}

/// A pattern is reported once, and again only after a whole window without a report.
fn count_transient(record: &mut Record, cause: &str, cx: &mut Context) {
    let is_recent = |at| !cx.has_passed(Deadline::TransientPattern, at);
    record.transients.retain(|at| is_recent(*at));
    record.transients.push(cx.tick);
    keep_last(&mut record.transients, PATTERN_SIZE);
    if record.transients.len() < PATTERN_SIZE || record.pattern_reported.is_some_and(is_recent) {
        return;
    }
    record.pattern_reported = Some(cx.tick);
    let topic = record.topic(MessageType::Escalation, json!({"awaiting_approval": false}));
    let text = pages::transient_pattern(PATTERN_SIZE, cx.length(Deadline::TransientPattern), cause);
    cx.notify_about(topic, Priority::Normal, text);
}
