//! The result of one probe of a target, whatever its kind.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::messages::status;
use crate::{Death, Fault, Finding, FindingEffect, Resource, TeamView};

/// Names one run of a process, and changes with each start.
pub type Instance = String;

/// All that one probe found.
#[derive(Clone, Debug)]
pub struct Observation {
    pub condition: Condition,
    /// The condition in a few words that can follow "is": `dead`, `hung (its API does not answer)`.
    pub summary: String,
    /// The process that `condition` is about, alive or not.
    pub instance: Option<Instance>,
    /// Whether its process is known to be gone, if the probe knows better than `condition` shows.
    pub gone: Option<bool>,
    /// It is `Stopped` by an order that no restart could be taken for, and which so outranks any restart that was due.
    pub stop_ordered: bool,
    /// It is `Stopped` because it had nothing to do, and whatever needs it starts it again. That is no news.
    pub is_idle: bool,
    /// It is down, with neither proof of a stop nor a sign of failure. A stop that was proved earlier holds.
    pub may_be_stopped: bool,
    /// It is down, and its supervisor or a person is starting a successor that has yet to show itself.
    pub is_being_started: bool,
    /// It is not up yet, and its start is getting on, as a migration does. This is for how long it has been watched.
    pub progressing_for: Option<Duration>,
    /// Its process is gone, its lock is free, and a search has found no marker, update or new process that
    /// explains that. The policy then confirms the death quickly, and backs off in place of the cooldown.
    /// A kind that sets this should start a dead target with a command that cannot replace a living one.
    pub is_certainly_dead: bool,
    /// The names of its children that a restart would end.
    pub leftovers: Option<String>,
    /// Why this process died, or the one that it has just replaced, if anything is known of that.
    pub death: Option<Death>,
    pub findings: Vec<Finding>,
    /// The degraded checks of its report, if it has one.
    pub faults: Vec<Fault>,
    pub capability: RestartCapability,
    pub planned_restart: Option<PlannedRestart>,
    /// Why it must be left alone for now, such as a person at work in it.
    pub hold: Option<String>,
    /// Work is in flight that a restart would cut off.
    pub busy: bool,
    /// The target's own record of starts, oldest first. Without one, changes of `instance` are counted.
    pub starts: Option<Vec<Start>>,
    /// Restarts by the watchdog that this one replaces.
    pub inherited_restarts: Vec<Timestamp>,
    /// Errors logged since the last probe.
    pub new_errors: u32,
    /// The last of them, redacted and on one line.
    pub last_error: Option<String>,
    /// What it has lost that no restart brings back.
    pub lost_data: Option<String>,
    /// What has run out, if there is a command that could free some.
    pub exhausted: Option<Resource>,
    pub team: Option<Box<TeamView>>,
}

impl Observation {
    pub fn new(condition: Condition, summary: impl Into<String>) -> Self {
        Self {
            condition,
            summary: summary.into(),
            instance: None,
            gone: None,
            stop_ordered: false,
            is_idle: false,
            may_be_stopped: false,
            is_being_started: false,
            progressing_for: None,
            is_certainly_dead: false,
            leftovers: None,
            death: None,
            findings: Vec::new(),
            faults: Vec::new(),
            capability: RestartCapability::None(status::NO_RESTART_COMMAND.into()),
            planned_restart: None,
            hold: None,
            busy: false,
            starts: None,
            inherited_restarts: Vec::new(),
            new_errors: 0,
            last_error: None,
            lost_data: None,
            exhausted: None,
            team: None,
        }
    }

    /// The summary of each finding that nobody has asked for.
    pub fn troubles(&self) -> impl Iterator<Item = String> {
        self.findings.iter().filter(|it| !it.is_intended()).map(|it| it.summary.clone())
    }

    /// The first finding that would prevent a start.
    pub fn restart_blocker(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.effect == FindingEffect::BlocksRestart)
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
        matches!(self.capability, RestartCapability::Available { start: true, stop, .. } if stop || self.is_gone())
    }

    /// Whether something else restarts it too, and goes first.
    pub(crate) fn is_supervised(&self) -> bool {
        matches!(self.capability, RestartCapability::Available { supervised: true, .. })
    }

    /// Whether no process of it is left. Nothing is started until then, since a target that does not answer
    /// may well be running.
    pub fn is_gone(&self) -> bool {
        self.gone.unwrap_or(matches!(self.condition, Condition::Dead | Condition::Stopped))
    }

    /// Whether `instance` is known to be a living process.
    pub fn is_alive(&self) -> bool {
        use Condition::{Draining, Hung, Starting, Up};
        self.instance.is_some() && matches!(self.condition, Up | Starting | Draining | Hung)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// Running. It may still have findings.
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

/// What the prober can do to the target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RestartCapability {
    /// Nothing, for this reason.
    None(String),
    Available {
        /// Level 1 exists.
        restart: bool,
        /// There is a way to end its process.
        stop: bool,
        /// There is a way to start it. Nothing is stopped without one.
        start: bool,
        /// Something else restarts it too, and goes first.
        supervised: bool,
    },
}

/// An announcement that the target is going down on purpose and will be back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedRestart {
    /// Tells this announcement from the next.
    pub id: String,
    pub kind: PlannedRestartKind,
    pub reason: String,
    /// The process that it was announced for is known to be gone.
    pub superseded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlannedRestartKind {
    /// The restart flag, which is ours to remove.
    Flag,
    /// The target's own marker. Our restarts leave these too.
    Marker,
    /// A command at work, which may restart the target any number of times within this limit.
    Work(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Start {
    pub at: Timestamp,
    pub planned: bool,
}
