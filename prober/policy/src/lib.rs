//! Decides when a target is restarted, and who is notified.
//!
//! The policy owns no clock and does no I/O. It has one entry point, [`step`], which applies one
//! [`Event`] to one target's [`TargetState`] and returns a [`Decision`].
//!
//! - [`TargetState`] is all that carries over between steps. The caller stores it, so that any
//!   later run can carry on from it.
//! - [`Event`] is an [`Observation`] from a probe with the operator's [`Controls`], or the result
//!   of an action that an earlier step asked for.
//! - [`Now`] and [`Thresholds`] give the time and the target's settings.
//! - [`Decision`] lists the [`Action`]s to take, and says when to probe again. A [`Notification`]
//!   or [`HistoryEntry`] waits in the state instead, so that a crash cannot lose it.
//!
//! The caller probes the target, calls `step`, saves the state, takes the actions, and passes each
//! result back to `step`. It repeats this while [`Decision::probe_again_after`] is set.
//!
//! Start reading at `step.rs`, which holds the main path. `deadlines.rs` names every wait, and
//! `messages/` holds all the wording.
#![expect(
    missing_docs,
    reason = "the crate is internal, and most fields say it all by their names"
)]

mod alerts;
mod bounded;
mod budget;
mod context;
mod controls;
mod deadlines;
mod death;
mod escalation;
mod event;
mod finding;
mod history;
mod incident;
mod messages;
mod notification;
mod observation;
mod outage;
mod planned;
mod probe_history;
mod recovery;
mod resource_recovery;
mod standing;
mod state;
mod step;
mod team;
#[cfg(test)]
mod tests;
mod thresholds;
mod time;
mod topic;

pub use controls::{Controls, Request};
pub use death::{Death, Deaths};
pub use event::{Action, Decision, Event, Outcome};
pub use finding::{Finding, FindingEffect, PendingFor, Reminders};
pub use history::{Class, HistoryEntry, Incident, Trigger};
pub use messages::format_duration;
pub use notification::{Notification, NotificationKind, Priority};
pub use observation::{
    Condition, Instance, Observation, PlannedRestart, PlannedRestartKind, RestartCapability, Start,
};
pub use resource_recovery::Resource;
pub use standing::{Fault, Phase, Standing};
pub use state::{TargetState, TargetStatus, Verdict};
pub use step::step;
pub use team::{
    AgentMessage, Answer, Blocker, BlockerReport, HandoffSpec, Heartbeat, Mail, MailContent,
    PROBER_AGENT, ReplacementOption, Reply, Roles, SideEffect, Task, TeamProbeHints, TeamView,
    Unread,
};
pub use thresholds::Thresholds;
pub use time::Now;
pub use topic::{MessageType, Topic};
