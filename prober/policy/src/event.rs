//! What goes into a step, and what comes out of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Controls, Facts, FaultId, HandoffSpec, SideEffect};

/// Something that has happened to a target.
pub enum Event<'a> {
    /// The target was probed.
    Observed(&'a Facts, &'a Controls),
    /// The last `Restart`, `Stop`, `Start` or `Replace` has ended.
    ActionEnded(Outcome),
    /// A side effect has ended, with its output or the cause of its failure.
    SideEffectEnded(&'a SideEffect, Result<String, String>),
}

/// How the action of a recovery step ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The command succeeded, which proves nothing about the target.
    Done,
    Failed(String),
    /// The prober ended between saving its intent and acting on it.
    Interrupted,
}

/// Something that the caller must do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Save what a restart could lose.
    Prepare,
    /// Level 1: restart the target gracefully.
    Restart,
    /// Level 2: send TERM, wait, and then send KILL.
    Stop,
    /// Level 2: start the target after the stop.
    Start,
    /// The last resort: create the successor that this is addressed to.
    Replace(Box<HandoffSpec>),
    SideEffect(SideEffect),
    /// Remove the flag of a planned restart that is over.
    ClearFlag,
    /// Run the repair of this fault.
    Repair(FaultId),
}

/// What to do now. The state must be saved before any action is taken.
#[derive(Debug, Default)]
pub struct Decision {
    pub actions: Vec<Action>,
    pub log: Vec<String>,
    /// What is wrong with the target, a line each.
    pub troubles: Vec<String>,
    /// The run is not over: probe again after this long.
    pub probe_again_after: Option<Duration>,
    /// A wait ends after this long, so a run then may have something to do.
    pub due_after: Option<Duration>,
    /// Only the back-off delays a restart.
    pub is_backing_off: bool,
}
