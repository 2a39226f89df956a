//! The one judge: from the facts of a probe to the target's condition and its faults. It is pure, and only it can
//! make an [`Observation`].

mod condition;
mod faults;
#[cfg(test)]
pub(crate) mod tests;
mod work;

use std::time::Duration;

use readiness_api::meaning::Effect;
use readiness_api::{Detail, ProcessState};
use serde::{Deserialize, Serialize};

pub use self::condition::{DRAIN_REWRITTEN_WITHIN, StopProof};
use crate::deadlines::Deadline;
use crate::messages::status;
use crate::{
    Death, Facts, Fault, Instance, OtherStarter, RestartCapability, RestoreStage, Stillness,
    Thresholds,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// Running. It may still have faults.
    Up,
    Starting,
    /// Shutting down.
    Draining,
    /// Provably gone, so a few quick re-checks are enough to confirm it.
    Dead,
    /// Failing, but not provably gone.
    Hung,
    /// There is proof that a person stopped it.
    Stopped,
    /// We could not tell. This never leads to an action.
    Unknown,
}

/// What the state adds to the facts.
#[derive(Default)]
pub(crate) struct Recall<'a> {
    /// The last process that a probe named.
    pub instance: Option<&'a Instance>,
    /// Its stop was proved at an earlier probe.
    pub was_left_stopped: bool,
    /// The processes that a restart, ours or a planned one, was to end.
    pub restarting: &'a [Instance],
    pub rebooted: bool,
    /// How long a start may take while it makes progress.
    pub slowest_start: Option<Duration>,
    pub agent: AgentStanding,
}

/// What only the answers of an agent in a team can show.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum AgentStanding {
    #[default]
    AsSeen,
    AwaitsSuccessor,
    Silent {
        may_still_answer: bool,
    },
}

/// What the facts of one probe add up to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Observation<'f> {
    pub facts: &'f Facts,
    pub condition: Condition,
    /// The condition in a few words that can follow "is": `dead`, `hung (its API does not answer)`.
    pub summary: String,
    /// What shows that a person stopped it. The condition may overrule that, as when a restart was due.
    pub stop_proof: Option<StopProof>,
    /// The gravest first.
    pub faults: Vec<Fault>,
    /// No process of it is left. Nothing is started until then, since a target that does not answer may be running.
    pub is_gone: bool,
    /// It is down, and its supervisor or a person is starting a successor that has yet to show itself.
    pub is_being_started: bool,
    /// It is gone, and nothing explains that or is about to start it. The death is then confirmed quickly, and
    /// gets the back-off in place of the cooldown.
    pub is_certainly_dead: bool,
    /// Its start is slow, and is getting on.
    pub is_progressing: bool,
    /// Why it must be left alone for now.
    pub hold: Option<String>,
    /// Work is in flight that a restart would cut off.
    pub busy: bool,
    pub lost_data: Option<String>,
    pub death: Option<&'f Death>,
    pub capability: RestartCapability,
}

impl Facts {
    /// What these facts show by themselves, without what the state remembers.
    pub fn judge(&self) -> Observation<'_> {
        judge(self, &Recall::default())
    }
}

pub(crate) fn judge<'f>(facts: &'f Facts, recall: &Recall) -> Observation<'f> {
    let process = condition::process(facts);
    let stop_proof = condition::stop_proof(facts, process, recall);
    let (condition, summary) = condition::condition(facts, process, stop_proof, recall);
    let is_gone = condition::known_gone(facts)
        .unwrap_or(matches!(condition, Condition::Dead | Condition::Stopped));
    let is_progressing =
        facts.progressing_for.is_some_and(|it| recall.slowest_start.is_none_or(|most| it < most));
    let is_being_started = is_progressing
        || facts.other_starter == OtherStarter::Found
        || facts.supervisor.is_some_and(|it| it.is_starting);
    let is_certainly_dead = (condition, process) == (Condition::Dead, ProcessState::Dead)
        && is_gone
        && (facts.other_starter == OtherStarter::None
            || facts.supervisor.is_some_and(|it| it.has_exited()))
        && facts.announcement.is_none()
        && !is_being_started;
    let report = facts.report();
    Observation {
        facts,
        condition,
        summary,
        stop_proof,
        faults: faults::all(facts, condition),
        is_gone,
        is_being_started,
        is_certainly_dead,
        is_progressing,
        hold: hold(facts, condition, is_progressing, recall.agent),
        busy: facts.busy || report.is_some_and(work::has_healthy_work),
        lost_data: facts.lost_data.clone().or_else(|| faults::lost_database(report?)),
        // A process that a restart or a reboot ended did not crash.
        death: (facts.death.as_ref())
            .filter(|death| !recall.rebooted && !recall.restarting.contains(&death.instance)),
        capability: capability(facts, recall.agent),
    }
}

fn hold(
    facts: &Facts,
    condition: Condition,
    is_progressing: bool,
    agent: AgentStanding,
) -> Option<String> {
    let report = facts.report();
    Some(match &facts.stop_command {
        _ if agent == (AgentStanding::Silent { may_still_answer: true }) => {
            status::MAY_STILL_ANSWER.into()
        }
        _ if is_progressing => status::SLOW_START.into(),
        // A gateway that is stuck cannot record the stop that it was asked for.
        Some(command) if condition == Condition::Hung => {
            format!("`{command}` was run, and it has not gone")
        }
        _ if report.is_some_and(|it| it.has(Detail::DrainRequested)) => {
            "an operator asked it to drain".into()
        }
        _ if report.is_some_and(condition::is_finishing_turns) => {
            "it is finishing its turns".into()
        }
        _ => return facts.hold.clone(),
    })
}

fn capability(facts: &Facts, agent: AgentStanding) -> RestartCapability {
    match (&facts.capability, agent) {
        _ if facts.is_unrecorded => RestartCapability::None("restarts could not be counted".into()),
        // Only an answer after silence shows that a request to restart did any good.
        (
            &RestartCapability::Available { stop, start, supervised, .. },
            AgentStanding::Silent { .. },
        ) => RestartCapability::Available { restart: true, stop, start, supervised },
        (found, _) => found.clone(),
    }
}

impl Observation<'_> {
    /// The summary of each fault that nobody has asked for.
    pub fn troubles(&self) -> impl Iterator<Item = String> {
        let is_trouble = |it: &&Fault| !it.is_intended() && it.effect != Effect::Explains;
        self.faults.iter().filter(is_trouble).map(|it| it.summary.clone())
    }

    /// Whether the policy could decide on a restart without being asked for one.
    pub fn may_need_restart(&self) -> bool {
        self.condition != Condition::Up || self.faults.iter().any(Fault::may_restart)
    }

    /// The first fault that would prevent a start.
    pub fn restart_blocker(&self) -> Option<&Fault> {
        self.faults.iter().find(|fault| fault.effect == Effect::BlocksRestart)
    }

    /// Why a person's restart cannot go ahead, if it cannot.
    pub fn refusal(&self, force: bool) -> Option<String> {
        match (self.why_no_restart(), self.restart_blocker()) {
            (Some(reason), _) => Some(reason.into()),
            _ if self.condition == Condition::Unknown => Some(status::it_is(&self.summary)),
            (_, Some(blocker)) if !force => Some(status::would_not_start(blocker)),
            _ => None,
        }
    }

    /// Why neither level of a restart can be used, if that is so.
    pub fn why_no_restart(&self) -> Option<&str> {
        match &self.capability {
            RestartCapability::None(reason) => Some(reason),
            RestartCapability::Available { restart, .. } => {
                (!restart && !self.can_start_afresh()).then_some(status::MAY_STILL_RUN)
            }
        }
    }

    /// Whether level 2 can be used. It needs a way to start the target, and must first know that the old
    /// process is gone or be able to end it.
    pub(crate) fn can_start_afresh(&self) -> bool {
        matches!(self.capability, RestartCapability::Available { start: true, stop, .. } if stop || self.is_gone)
    }

    /// Whether something else restarts it too, and goes first.
    pub(crate) fn is_supervised(&self) -> bool {
        matches!(self.capability, RestartCapability::Available { supervised: true, .. })
            || self.facts.has_unknown_supervisor
    }

    /// For how much longer it must do nothing until its hang is proved, if it is on the way to that.
    pub(crate) fn time_to_prove_hang(&self, thresholds: &Thresholds) -> Option<Duration> {
        let Stillness { lasted, is_suspended } = self.facts.stillness?;
        let needed = Deadline::Stillness { is_suspended }.length(thresholds);
        (self.condition == Condition::Hung && thresholds.proves_hangs)
            .then(|| needed.saturating_sub(lasted))
    }

    /// If its hang is proved, the short time that its process gets to exit.
    pub fn time_to_end_proved_hang(&self, thresholds: &Thresholds) -> Option<Duration> {
        (self.time_to_prove_hang(thresholds)?.is_zero())
            .then(|| Deadline::HungProcessExit.length(thresholds))
    }

    /// Whether the facts name a living process.
    pub fn is_alive(&self) -> bool {
        use Condition::{Draining, Hung, Starting, Up};
        self.facts.instance.is_some() && matches!(self.condition, Up | Starting | Draining | Hung)
    }

    /// Whether it is `Stopped` by an order that no restart could be taken for.
    pub(crate) fn is_stop_ordered(&self) -> bool {
        self.condition == Condition::Stopped && self.stop_proof == Some(StopProof::Order)
    }

    /// Whether someone has started it since `prober stop`, which ends that order.
    pub fn ends_stop_order(&self) -> bool {
        self.facts.orders.stop.as_ref().is_some_and(|order| !order.is_under_way)
            && self.stop_proof != Some(StopProof::Order)
            && self.condition != Condition::Unknown
    }

    /// Whether it has had the start that a restore owed it.
    pub fn ends_restore(&self) -> bool {
        self.facts.orders.restore == Some(RestoreStage::AwaitsStart) && self.is_alive()
    }
}
