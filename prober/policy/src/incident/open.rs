//! The open incident: its downtime, its symptoms and its class.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Recovery;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::escalation::EscalationReason;
use crate::history::{Ending, Strategy};
use crate::messages::records;
use crate::time::Tick;
use crate::{Class, Condition, Incident, Observation, Trigger};

const TERMINAL_FAILURES: u32 = 3;
const SYMPTOMS_KEPT: usize = 8;

/// An incident, with what only the policy needs of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OpenIncident {
    pub incident: Incident,
    since: Tick,
    /// `None` while the target is up.
    down_since: Option<Tick>,
    /// When it last came back.
    back_at: Option<Tick>,
    /// It can no longer turn out to have been transient.
    pub confirmed: bool,
    #[serde(rename = "gone")]
    process_was_missing: bool,
    #[serde(rename = "failed_climbs")]
    failed_attempts: u32,
    /// It began as the host woke, when every heartbeat looks old, so it is part of no pattern.
    #[serde(rename = "excused")]
    pub began_after_suspend: bool,
    #[serde(rename = "relieved")]
    pub resource_command_ran: bool,
    /// How many emergency handoffs it has had, which keeps their ids apart.
    pub emergencies: u32,
}

impl OpenIncident {
    pub(super) fn new(trigger: Trigger, cause: String, cx: &Context) -> Self {
        let detection = match trigger {
            Trigger::RestartedByAnother => "start-record",
            Trigger::Silent => "heartbeat-timeout",
            _ => "health-check",
        };
        let incident = Incident {
            opened: cx.now.wall,
            cause,
            detection: detection.into(),
            trigger: Some(trigger),
            reasoning: records::UNCLASSIFIED.into(),
            ..Incident::default()
        };
        let began_after_suspend = cx.interval.suspended > cx.length(Deadline::Suspend);
        Self { incident, began_after_suspend, since: cx.tick, ..Self::default() }
    }

    pub(crate) fn as_of(&self, now: Tick) -> Incident {
        let ongoing = self.down_since.map(|since| now.since(since)).unwrap_or_default();
        Incident { down: self.incident.down.saturating_add(ongoing), ..self.incident.clone() }
    }

    pub(crate) fn is_down(&self) -> bool {
        self.down_since.is_some()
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
        if is_down && probe.condition != Condition::Unknown {
            self.down_since.get_or_insert(cx.tick);
        } else if let Some(since) = self.down_since.take_if(|_| !is_down) {
            self.incident.down += cx.since(since);
            self.back_at = Some(cx.tick);
        }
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
        self.incident.deaths.record(probe.death.as_ref());
        match recovery.escalation {
            // The wait after a restart that failed is not why the incident lasted.
            Some(EscalationReason::Cooldown(_)) if self.incident.obstacle.is_some() => {}
            Some(reason) => self.incident.obstacle = Some(reason.key().into()),
            None => {}
        }
        for fault in &probe.faults {
            let faults = &mut self.incident.faults;
            if faults.len() < SYMPTOMS_KEPT && faults.iter().all(|it| it.check != fault.check) {
                faults.push(fault.clone());
            }
        }
        let findings = probe.findings.iter().filter(|finding| !finding.is_independent());
        let condition = is_down.then_some(&probe.summary).into_iter();
        for symptom in condition.chain(findings.map(|finding| &finding.summary)) {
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
        if let Some(since) = self.down_since.take() {
            incident.down += cx.since(since);
        }
        // An incident that began and ended between two probes took a time that nobody measured.
        let lasted =
            self.back_at.or(self.confirmed.then_some(cx.tick)).map(|at| at.since(self.since));
        let was_helped = incident.action.is_some_and(|action| action != Strategy::WaitAndRetry);
        let by_itself = !self.confirmed && !self.process_was_missing && !stopped && !was_helped;
        if let Some(lasted) = lasted.filter(|it| by_itself && *it <= cx.length(Deadline::Transient))
        {
            incident.class = Class::Transient;
            incident.reasoning = records::cleared_by_itself(lasted);
            incident.action = Some(Strategy::WaitAndRetry);
        }
        let recovered_after = lasted.filter(|_| !stopped);
        incident.ending = Some(Ending { at: cx.now.wall, stopped, recovered_after });
    }
}
