//! The open incident: its downtime, its symptoms and its class.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::IncidentCause;
use readiness_api::meaning::Effect;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Recovery;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::escalation::EscalationReason;
use crate::messages::records;
use crate::record::{Elapsed, Ending, Strategy};
use crate::time::Tick;
use crate::{Class, Condition, Downtime, Fault, Incident, Observation, What};

const TERMINAL_FAILURES: u32 = 3;
const SYMPTOMS_KEPT: usize = 8;

/// An incident, with what only the policy needs of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OpenIncident {
    pub incident: Incident,
    since: Tick,
    /// When it last came back. `None` while it is not up.
    back_at: Option<Timestamp>,
    /// For how long it has been up since the incident began.
    up_for: Duration,
    /// It can no longer turn out to have been transient.
    pub confirmed: bool,
    process_was_missing: bool,
    failed_attempts: u32,
    /// It began as the host woke, when every heartbeat looks old, so it is part of no pattern.
    pub began_after_suspend: bool,
    pub resource_command_ran: bool,
    /// How many emergency handoffs it has had, which keeps their ids apart.
    pub emergencies: u32,
}

impl OpenIncident {
    pub(super) fn new(
        trigger: IncidentCause,
        cause: String,
        probe: &Observation,
        cx: &Context,
    ) -> Self {
        // The probe that finds a fault or a loss says nothing of any downtime before it.
        let was_down = !matches!(trigger, IncidentCause::Degraded | IncidentCause::LostData)
            || probe.condition != Condition::Up;
        let elapsed = if was_down { cx.elapsed } else { Elapsed::default() };
        let incident = Incident {
            opened: cx.now.wall,
            began: cx.wall_before(elapsed.fell),
            cause,
            trigger,
            reasoning: records::UNCLASSIFIED.into(),
            downtime: elapsed.down,
            ..Incident::default()
        };
        Self {
            incident,
            began_after_suspend: cx.interval.suspended > cx.length(Deadline::Suspend),
            since: cx.tick,
            back_at: (probe.condition == Condition::Up).then(|| cx.wall_before(elapsed.rose)),
            ..Self::default()
        }
    }

    /// Takes in the time since the last probe. This comes before any message, which gives the same length.
    pub(crate) fn count_time(&mut self, probe: &Observation, cx: &Context) {
        let Elapsed { down, up, rose, .. } = cx.elapsed;
        self.incident.downtime.add(down);
        self.up_for = self.up_for.saturating_add(up);
        if probe.condition != Condition::Up || down != Downtime::default() {
            self.back_at = None;
        }
        if probe.condition == Condition::Up {
            self.back_at.get_or_insert(cx.wall_before(rose));
        }
    }

    pub(crate) fn is_down(&self) -> bool {
        self.back_at.is_none()
    }

    /// The fields that every message about it carries.
    pub(crate) fn fields(&self) -> Value {
        let incident = &self.incident;
        json!({
            "incident_id": incident.id,
            "failure_type": incident.class,
            "failure_cause": incident.cause,
            "first_detected": incident.opened,
            "diagnosis": incident.reasoning,
            "recovery_attempts": incident.attempts,
        })
    }

    pub(super) fn record_probe(&mut self, probe: &Observation, recovery: Recovery, cx: &Context) {
        let is_down = probe.condition != Condition::Up;
        // Once an attempt is under way, it is the prober that has stopped the process.
        let is_own_stop = recovery.is_running && self.confirmed;
        self.process_was_missing |=
            (probe.condition == Condition::Dead && !is_own_stop) || recovery.external_restarts > 0;
        if let Some(EscalationReason::RecoveryFailed) = recovery.escalation {
            self.failed_attempts += 1;
        }
        self.confirmed |= recovery.is_running
            || recovery.escalation.is_some()
            || probe.lost_data.is_some()
            || (self.is_down() && cx.since(self.since) > cx.length(Deadline::Transient));
        self.incident.deaths.record(probe.death);
        match recovery.escalation {
            // The wait after a restart that failed is not why the incident lasted.
            Some(EscalationReason::Cooldown(_)) if self.incident.obstacle.is_some() => {}
            Some(reason) => self.incident.obstacle = Some(reason.obstacle()),
            None => {}
        }
        let faults = probe.faults.iter().filter(|fault| !fault.is_independent());
        for Fault { id, .. } in faults.clone().filter(|it| matches!(it.id.what, What::Check(..))) {
            let known = &mut self.incident.faults;
            if known.len() < SYMPTOMS_KEPT && !known.contains(id) {
                known.push(id.clone());
            }
        }
        let faults = faults.filter(|fault| fault.effect != Effect::Explains);
        let condition = is_down.then_some(&probe.summary).into_iter();
        for symptom in condition.chain(faults.map(|fault| &fault.summary)) {
            let symptoms = &mut self.incident.symptoms;
            if symptoms.len() < SYMPTOMS_KEPT && !symptoms.contains(symptom) {
                symptoms.push(symptom.clone());
            }
        }
    }

    /// Updates the class and its reasoning. Returns the reasoning if it has just become terminal.
    pub(super) fn classify(
        &mut self,
        probe: &Observation,
        recovery: Recovery,
        cx: &Context,
    ) -> Option<String> {
        if self.incident.class == Class::Terminal {
            return None;
        }
        let terminal = self.why_terminal(probe, recovery, cx);
        if let Some(reasoning) = &terminal {
            (self.incident.class, self.incident.reasoning) = (Class::Terminal, reasoning.clone());
        } else if self.process_was_missing {
            self.incident.reasoning = records::PROCESS_MISSING.into();
        }
        terminal
    }

    fn why_terminal(
        &self,
        probe: &Observation,
        recovery: Recovery,
        cx: &Context,
    ) -> Option<String> {
        let is_failing = !matches!(probe.condition, Condition::Up | Condition::Unknown);
        if let Some(loss) = &probe.lost_data {
            Some(records::data_lost(loss))
        } else if self.failed_attempts >= TERMINAL_FAILURES {
            Some(records::restarts_failed(self.failed_attempts))
        } else if let Some(EscalationReason::CrashLoop { .. }) = recovery.escalation {
            Some(records::IN_CRASH_LOOP.into())
        } else {
            (is_failing && cx.has_passed(Deadline::Terminal, self.since))
                .then(|| records::not_recovered_in(cx.length(Deadline::Terminal)))
        }
    }

    /// `stopped` says that it ends with a deliberate stop.
    pub(super) fn end(&mut self, stopped: bool, cx: &Context) {
        let incident = &mut self.incident;
        let was_helped = incident.action.is_some_and(|action| action != Strategy::WaitAndRetry);
        let by_itself = !self.confirmed && !self.process_was_missing && !stopped && !was_helped;
        let lasted = cx.since(self.since).max(incident.downtime.certain);
        if by_itself && lasted <= cx.length(Deadline::Transient) {
            incident.class = Class::Transient;
            incident.reasoning = records::cleared_by_itself(incident.downtime);
            incident.action = Some(Strategy::WaitAndRetry);
        }
        // A loss of data, or a crash loop, lasts for longer than the target is down.
        let outlasts_outage = incident.class == Class::Terminal && !self.up_for.is_zero();
        let (at, lasted) = match self.back_at.filter(|_| !outlasts_outage) {
            Some(at) => (at, incident.downtime.length()),
            None => (cx.now.wall, cx.since(self.since).max(incident.downtime.length())),
        };
        incident.ending =
            Some(Ending { at, stopped, recovered_after: (!stopped).then_some(lasted) });
    }
}
