//! What the policy remembers about a target's team.

use serde::{Deserialize, Serialize};

use super::answers::HandledIds;
use super::emergency::Emergency;
use super::heartbeat::HeartbeatState;
use super::inquiries::Inquiries;
use super::outbox::QueuedMessage;
use super::replacement::Replacement;
use super::{Blocker, Reply, SideEffect};
use crate::context::Context;
use crate::judge::AgentStanding;
use crate::recovery::RecoveryAttempt;
use crate::{Condition, Fault, Observation};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TeamState {
    pub(super) replacement: Option<Replacement>,
    pub(super) emergencies: Vec<Emergency>,
    /// The tasks whose missed deadline has been reported in this incident.
    pub(super) missed_deadlines: Vec<String>,
    heartbeat: HeartbeatState,
    inquiries: Inquiries,
    /// An agent with no heartbeats was restarted, and has yet to answer the inquiry about that.
    restarted: bool,
    pub blockers: Vec<Blocker>,
    pub(super) outbox: Vec<QueuedMessage>,
    pub(super) messages_made: u64,
    pub(super) handled: HandledIds,
}

/// What the next probe must know of the state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TeamProbeHints {
    /// The agent that is being created.
    pub successor: Option<String>,
    pub mail: bool,
}

impl TeamProbeHints {
    pub fn is_nothing(&self) -> bool {
        *self == TeamProbeHints::default()
    }
}

impl TeamState {
    /// A target with no team keeps none of this in its state file.
    pub(crate) fn is_blank(&self) -> bool {
        self.messages_made == 0
            && self.replacement.is_none()
            && self.emergencies.is_empty()
            && self.handled.is_empty()
            && self.heartbeat.is_blank()
            && !self.restarted
    }

    pub fn expecting(&self) -> TeamProbeHints {
        TeamProbeHints {
            successor: self.replacement.as_ref().and_then(Replacement::being_created),
            mail: self.replacement.is_some() || !self.emergencies.is_empty(),
        }
    }

    pub fn replacement_accepts(&self, reply: &Reply) -> bool {
        self.replacement.as_ref().is_some_and(|replacement| replacement.accepts(reply))
    }

    /// The ids of the handoffs that wait for an acknowledgement.
    pub fn unacknowledged(&self) -> impl Iterator<Item = &str> {
        let emergencies = self.emergencies.iter().map(|it| &it.handoff);
        let all = self.replacement.iter().filter_map(Replacement::handoff).chain(emergencies);
        all.filter(|it| it.may_be_acknowledged()).map(|handoff| handoff.spec.id.as_str())
    }

    /// A replacement keeps its incident open until it is done or withdrawn.
    pub(crate) fn is_replacing(&self) -> bool {
        self.replacement.is_some()
    }

    pub(crate) fn is_silent(&self) -> bool {
        self.heartbeat.is_silent()
    }

    /// Takes in a probe of an agent. Returns what only the agent's answers can show.
    pub(crate) fn listen(
        &mut self,
        probe: &Observation,
        attempt: Option<&RecoveryAttempt>,
        cx: &mut Context,
    ) -> (AgentStanding, Vec<Fault>) {
        let Some(view) = &probe.facts.team else { return Default::default() };
        let mut faults = self.failed_deliveries();
        let is_creating = attempt.is_some_and(RecoveryAttempt::is_replacing);
        if probe.condition == Condition::Dead {
            let is_restarting = view.on_maestro && attempt.is_some() && !is_creating;
            self.heartbeat.record_death(is_restarting);
            self.inquiries.record_death();
            self.restarted = is_restarting;
        }
        let successor = self.expecting().successor.filter(|_| is_creating);
        if successor.is_some_and(|name| name != view.agent) {
            return (AgentStanding::AwaitsSuccessor, faults);
        }
        if probe.condition != Condition::Up || !view.on_maestro {
            return (AgentStanding::AsSeen, faults);
        }
        self.heartbeat.update(view, attempt, cx);
        self.restarted &= view.heartbeat.is_none() && !self.inquiries.is_restart_confirmed(view);
        if self.is_silent() {
            let may_still_answer = self.heartbeat.may_still_answer(view, cx);
            return (AgentStanding::Silent { may_still_answer }, faults);
        }
        // A program that is still starting could miss the question.
        let restarted = self.restarted && attempt.is_none();
        faults.extend(self.inquiries.update(view, restarted, cx));
        (AgentStanding::AsSeen, faults)
    }

    /// Records how the recovery step that creates the successor has ended.
    pub(crate) fn record_creation(&mut self, result: Result<(), String>) {
        if let Some(replacement) = &mut self.replacement {
            replacement.record_creation(result);
        }
    }

    pub(crate) fn record_result(&mut self, effect: &SideEffect, result: Result<String, String>) {
        match effect {
            SideEffect::Preserve { .. } => {
                if let Some(replacement) = &mut self.replacement {
                    replacement.record_preserved(result);
                }
            }
            SideEffect::Draft(spec) => {
                let emergencies = self.emergencies.iter_mut().map(|it| &mut it.handoff);
                let own = self.replacement.as_mut().and_then(Replacement::handoff_mut);
                let mut all = own.into_iter().chain(emergencies);
                if let Some(handoff) = all.find(|handoff| handoff.spec.id == spec.id) {
                    handoff.record_draft(result);
                }
            }
            SideEffect::Post(message) => self.record_post(message, result.err()),
            SideEffect::FreeResource(_) | SideEffect::MarkRead(_) => {}
        }
    }
}
