//! One recovery attempt as it is stored, and what it should do next. Nothing here acts.

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::records;
use crate::planned::PlanStatus;
use crate::record::Strategy;
use crate::time::Tick;
use crate::{Condition, Instance, Observation, Outcome};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RecoveryAttempt {
    pub(super) cause: Cause,
    pub(super) step: RecoveryStep,
    /// When this step was begun.
    pub(super) since: Tick,
    /// How its action ended. `None` while a command runs, which a gateway's does for good.
    pub(super) outcome: Option<Outcome>,
    /// The process to be replaced.
    old: Option<Instance>,
    /// When a successor was first seen alive. Its grace runs from then.
    #[serde(default)]
    successor_since: Option<Tick>,
    /// When a stop was first seen to have ended the old process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gone_since: Option<Tick>,
    /// Since when every probe has found the successor healthy.
    up_since: Option<Tick>,
}

/// Why an attempt was begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    Down,
    /// It is down after the host's reboot, which is not the target's fault.
    Reboot,
    /// It is up, with a fault that a restart may mend.
    Degraded,
    Requested,
    /// A person asked for it in spite of a blocker.
    Forced,
    /// It is a step of `prober maintain`, which has weighed the blockers and tells how it went.
    Maintenance,
    /// It has failed for good, and a person has approved a successor.
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RecoveryStep {
    Restart,
    Stop,
    Start,
    Replace,
}

/// What an attempt does after a probe. A `String` is the log line for the step that failed.
pub(super) enum Next {
    Wait,
    Succeed,
    /// The operator has taken over.
    CallOff,
    /// Go from level 1 to level 2.
    ForceStop(String),
    /// The stop was cut short, so run it again.
    RepeatStop,
    Start,
    /// Something else has started a successor, so wait for that one.
    AdoptSuccessor,
    GiveUp(String),
}

impl Cause {
    fn is_manual(self) -> bool {
        matches!(self, Self::Requested | Self::Forced | Self::Maintenance)
    }

    pub(super) fn spends_budget(self) -> bool {
        matches!(self, Self::Down | Self::Degraded)
    }

    pub(crate) fn found_it_down(self) -> bool {
        matches!(self, Self::Down | Self::Reboot)
    }
}

impl RecoveryStep {
    pub(super) fn strategy(self) -> Strategy {
        match self {
            Self::Restart => Strategy::SoftRestart,
            Self::Stop | Self::Start => Strategy::HardRestart,
            Self::Replace => Strategy::Replacement,
        }
    }
}

impl RecoveryAttempt {
    pub(super) fn new(
        cause: Cause,
        step: RecoveryStep,
        old: Option<Instance>,
        since: Tick,
    ) -> Self {
        let (outcome, successor_since, gone_since, up_since) = Default::default();
        Self { cause, step, since, outcome, old, successor_since, gone_since, up_since }
    }

    pub(crate) fn awaits_outcome(&self) -> bool {
        self.outcome.is_none()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.step == RecoveryStep::Stop
    }

    pub(crate) fn is_replacing(&self) -> bool {
        self.step == RecoveryStep::Replace
    }

    pub(crate) fn is_manual(&self) -> bool {
        self.cause.is_manual()
    }

    pub(super) fn record_probe(&mut self, probe: &Observation, now: Tick) {
        if self.is_stopping() {
            // A stop is waited for, so one with no outcome by the next probe was cut short.
            self.outcome.get_or_insert(Outcome::Interrupted);
            self.gone_since = self.gone_since.or(probe.is_gone.then_some(now));
        }
        let is_successor = self.is_successor(probe);
        if is_successor && probe.is_alive() {
            self.successor_since.get_or_insert(now);
        }
        // A restart is not meant to bring data back, but a replacement must not have the same loss.
        let is_sound = !self.is_replacing() || probe.lost_data.is_none();
        let is_healthy = is_successor && probe.condition == Condition::Up && is_sound;
        self.up_since = is_healthy.then(|| self.up_since.unwrap_or(now));
    }

    pub(super) fn next(&self, probe: &Observation, plan: &PlanStatus, cx: &Context) -> Next {
        if let Some(since) = self.up_since {
            return if cx.has_passed(Deadline::Stable, since) { Next::Succeed } else { Next::Wait };
        }
        let is_held_off = !self.is_manual() && (cx.is_paused() || plan.is_underway());
        if is_held_off || probe.condition == Condition::Stopped {
            return Next::CallOff;
        }
        match self.failure(probe, cx) {
            Some(failure) => self.after_failure(failure, probe),
            None if self.is_stopping() && probe.condition != Condition::Unknown => {
                self.after_stop(probe, cx)
            }
            None => Next::Wait,
        }
    }

    /// Why the present step has failed, if it has.
    fn failure(&self, probe: &Observation, cx: &Context) -> Option<String> {
        let has_passed =
            |deadline| cx.has_passed(deadline, self.successor_since.unwrap_or(self.since));
        if has_passed(if self.is_stopping() { Deadline::ForcedStop } else { Deadline::Grace }) {
            return Some(records::not_healthy_within(cx.length(Deadline::Grace)));
        }
        // A successor gets its grace, whoever started it.
        let is_successor = self.is_successor(probe);
        if probe.condition == Condition::Unknown || (is_successor && probe.is_alive()) {
            return None;
        }
        // We may lack the right to start it, and its supervisor may start it all the same.
        if self.step == RecoveryStep::Start
            && probe.is_supervised()
            && !has_passed(Deadline::SupervisorRestart)
        {
            return None;
        }
        let old_process_stays = self.step == RecoveryStep::Restart
            && probe.is_alive()
            && has_passed(Deadline::OldProcessExit);
        // A successor takes the lock before it records itself, and until then passes for the old process.
        let may_be_successor = self.cause.found_it_down()
            && probe.condition == Condition::Up
            && probe.facts.instance.is_some();
        match &self.outcome {
            Some(Outcome::Failed(error)) => Some(error.clone()),
            _ if self.is_stopping() => None,
            Some(Outcome::Interrupted) if !may_be_successor => Some(records::INTERRUPTED.into()),
            // From outside its container, a successor looks dead until it has taken its lock.
            _ if probe.facts.supervisor.is_some_and(|it| it.is_container && it.is_starting) => None,
            _ if is_successor && probe.condition == Condition::Dead => {
                Some(records::SUCCESSOR_DIED.into())
            }
            _ if old_process_stays => {
                Some(records::old_process_stayed(cx.length(Deadline::OldProcessExit)))
            }
            _ => None,
        }
    }

    fn after_failure(&self, failure: String, probe: &Observation) -> Next {
        // If the restart command is broken, the start command probably is too, so keep what works.
        let is_insisted_on = self.is_manual() && !matches!(self.outcome, Some(Outcome::Failed(_)));
        let keeps_old_process = probe.condition == Condition::Up && !is_insisted_on;
        let summary = records::step_ended(self.step, &failure);
        if self.step == RecoveryStep::Restart && !keeps_old_process && self.may_go_on(probe) {
            Next::ForceStop(summary)
        } else {
            Next::GiveUp(summary)
        }
    }

    fn after_stop(&self, probe: &Observation, cx: &Context) -> Next {
        if probe.is_alive() && self.is_successor(probe) {
            // Its supervisor was quicker, and a second process must not be started beside that one.
            Next::AdoptSuccessor
        } else if !self.may_go_on(probe) {
            Next::GiveUp(records::step_ended(RecoveryStep::Start, records::NOT_POSSIBLE))
        } else if probe.is_gone {
            let has_had_its_time =
                self.gone_since.is_some_and(|at| cx.has_passed(Deadline::SupervisorRestart, at));
            let may_come = probe.is_being_started || !has_had_its_time;
            if probe.facts.has_unknown_supervisor && may_come { Next::Wait } else { Next::Start }
        } else if self.outcome == Some(Outcome::Interrupted) && probe.condition != Condition::Up {
            Next::RepeatStop
        } else {
            Next::GiveUp(records::step_ended(RecoveryStep::Stop, records::STILL_THERE))
        }
    }

    /// Whether level 2 may begin or continue.
    fn may_go_on(&self, probe: &Observation) -> bool {
        probe.can_start_afresh()
            && probe.condition != Condition::Unknown
            && (matches!(self.cause, Cause::Forced | Cause::Maintenance)
                || probe.restart_blocker().is_none())
            && (self.is_manual() || probe.hold.is_none())
            && !probe.is_progressing
    }

    /// Whether the probe found a new process. Where processes have no identity, being up must do.
    fn is_successor(&self, probe: &Observation) -> bool {
        if probe.facts.instance.is_some() {
            return probe.facts.instance != self.old;
        }
        probe.condition == Condition::Up
            && match self.outcome {
                Some(Outcome::Done) => true,
                Some(Outcome::Failed(_) | Outcome::Interrupted) => false,
                None => self.cause.found_it_down() || self.is_replacing(),
            }
    }
}
