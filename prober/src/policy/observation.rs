//! What the policy is told: one look at a target, whatever its kind, and the operator's controls.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Answer, Priority, Resource, Team};

/// Names one run of a process, and changes with each start.
pub(crate) type Instance = String;

#[derive(Clone, Debug)]
pub(crate) struct Observation {
    pub condition: Condition,
    /// The condition in a few words that can follow "is": `dead`, `hung (its API does not answer)`.
    pub summary: String,
    /// The process that `condition` is about, alive or not.
    pub instance: Option<Instance>,
    pub findings: Vec<Finding>,
    pub means: Means,
    pub plan: Option<Plan>,
    /// Why it must be left alone for now, such as a person at work in it.
    pub hold: Option<String>,
    /// Work is in flight that a restart would cut off.
    pub busy: bool,
    /// The target's own record of starts, oldest first. Without one, changes of `instance` are counted.
    pub starts: Option<Vec<Start>>,
    /// Restarts by the watchdog that this one replaces.
    pub inherited_restarts: Vec<Timestamp>,
    /// Errors logged since the last look.
    pub new_errors: u32,
    /// What it has lost that no restart brings back.
    pub lost_data: Option<String>,
    /// What has run out, if there is a command that could free some.
    pub exhausted: Option<Resource>,
    pub team: Option<Box<Team>>,
}

impl Observation {
    pub(crate) fn new(condition: Condition, summary: impl Into<String>) -> Self {
        Self {
            condition,
            summary: summary.into(),
            instance: None,
            findings: Vec::new(),
            means: Means::None("no restart command is set".into()),
            plan: None,
            hold: None,
            busy: false,
            starts: None,
            inherited_restarts: Vec::new(),
            new_errors: 0,
            lost_data: None,
            exhausted: None,
            team: None,
        }
    }

    /// The first finding that would prevent a start.
    pub(crate) fn blocker(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.bearing == Bearing::BlocksRestart)
    }

    /// Whether `instance` is known to be a living process.
    pub(crate) fn is_alive(&self) -> bool {
        use Condition::{Draining, Hung, Starting, Up};
        self.instance.is_some() && matches!(self.condition, Up | Starting | Draining | Hung)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Condition {
    /// Running. It may still have findings.
    Up,
    Starting,
    /// On its way out.
    Draining,
    /// Provably gone, so a few quick re-checks are patience enough.
    Dead,
    /// Failing, but not provably gone.
    Hung,
    /// It recorded an orderly stop, or its supervisor was told to stop it.
    Stopped,
    /// We could not tell. This never leads to an action.
    Unknown,
}

/// Something wrong beside the condition: a degraded check, or a fault of the prober's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Finding {
    /// The same for as long as it is the same trouble.
    pub key: String,
    pub summary: String,
    pub advice: String,
    pub priority: Priority,
    pub patience: Patience,
    pub bearing: Bearing,
    /// Whether a person who has been told is reminded while it lasts.
    pub reminds: bool,
}

impl Finding {
    /// A finding that is paged at normal priority once it has lasted.
    pub(crate) fn new(
        key: impl Into<String>,
        summary: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self {
            key: key.into(),
            summary: summary.into(),
            advice: advice.into(),
            priority: Priority::Normal,
            patience: Patience::Long,
            bearing: Bearing::None,
            reminds: true,
        }
    }

    pub(crate) fn paged(self, priority: Priority, patience: Patience) -> Self {
        Self { priority, patience, ..self }
    }

    pub(crate) fn bearing(self, bearing: Bearing) -> Self {
        Self { bearing, ..self }
    }

    /// It is not about the target, so the target's condition neither hides nor explains it.
    pub(super) fn is_apart(&self) -> bool {
        matches!(self.bearing, Bearing::Apart | Bearing::Repairable | Bearing::OwnFault)
    }
}

/// How long a finding must last before it is paged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    None,
    /// `hung_after`
    Short,
    /// `degraded_after`
    Long,
    /// Another target pages it.
    Endless,
}

/// What a finding means for action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bearing {
    None,
    BlocksRestart,
    RestartMayHelp,
    /// It is about something beside the target, so it is paged whatever the target's condition.
    Apart,
    /// As `Apart`, with a repair of its own.
    Repairable,
    /// As `Apart`, and the prober cannot do part of its job: the run exits 3.
    OwnFault,
}

/// What the prober can do to the target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Means {
    /// Nothing, for this reason.
    None(String),
    Ladder {
        /// Level 1 exists.
        restart: bool,
        /// Level 2 exists. Nothing is stopped without it.
        start: bool,
        /// Something else restarts it too, and goes first.
        supervised: bool,
    },
}

/// Notice that the target is going down on purpose and will be back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Tells this announcement from the next.
    pub id: String,
    pub kind: PlanKind,
    pub reason: String,
    /// The process that it was announced for is known to be gone.
    pub superseded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PlanKind {
    /// The restart flag, which is ours to remove.
    Flag,
    /// The target's own marker. Our restarts leave these too.
    Marker,
    /// A command at work, which may restart the target any number of times within this limit.
    Work(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Start {
    pub at: Timestamp,
    pub planned: bool,
}

/// What the operator has asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Controls {
    /// How much longer no action is taken.
    pub paused: Option<Duration>,
    /// How much longer no page is sent.
    pub muted: Option<Duration>,
    /// Each is given to the policy once.
    pub requests: Vec<Request>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "request")]
pub(crate) enum Request {
    /// Forget past restarts and the cooldown.
    Reset,
    /// A person's restart: outside the budget, and with `force` past a blocker.
    Restart { force: bool },
    /// Maintenance has ended: if it left the target stopped, that was not meant to last.
    Verify,
    /// A host check's restart, for the finding with this key. It is dropped if that has gone, and
    /// whatever holds back the prober's own restarts holds back this one.
    Mend { finding: String },
    /// A person's word on a replacement, a handoff or a blocker.
    Answer(Answer),
}
