//! What the operator has asked for.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Answer, FaultId, Upgrade};

/// The operator's controls, as they stand at one probe.
#[derive(Clone, Debug, Default)]
pub struct Controls {
    /// How much longer no action is taken.
    pub paused: Option<Duration>,
    /// How much longer no page is sent.
    pub muted: Option<Duration>,
    /// Each is given to the policy once.
    pub requests: Vec<Request>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "request")]
pub enum Request {
    /// Forget past restarts and the cooldown.
    Reset,
    /// A person's restart: outside the budget, and with `force` past a blocker.
    Restart { force: bool },
    /// Maintenance has ended: if it left the target stopped, that was not meant to last.
    Verify,
    /// The start that is a step of maintenance. It is outside the budget, and its end is told with the rest.
    BringUp,
    /// The maintenance of a gateway has ended in this way.
    Maintained { upgrade: Box<Upgrade> },
    /// These differences from the baseline are meant.
    Accept { faults: Vec<FaultId> },
    /// A host check's restart. It is dropped if the fault has gone, and whatever holds back the prober's own
    /// restarts holds back this one.
    RestartFor { fault: FaultId },
    /// A person knows of this fault, or else of the outage, and wants no reminders.
    Acknowledge { fault: Option<FaultId> },
    /// A run has concluded a restore that was cut off, and a person must hear how.
    RestoreConcluded { is_restored: bool },
    /// A person's answer about a replacement, a handoff or a blocker.
    Answer(Answer),
}
