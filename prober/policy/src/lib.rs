//! Decides when a target is restarted, and who is notified.
//!
//! The policy owns no clock and does no I/O. It has one entry point, [`step`], which applies one
//! [`Event`] to one target's [`TargetState`] and returns a [`Decision`].
//!
//! - [`TargetState`] is all that carries over between steps. The caller stores it, so that any
//!   later run can carry on from it.
//! - [`Event`] is the [`Facts`] of a probe with the operator's [`Controls`], or the result
//!   of an action that an earlier step asked for.
//! - [`Now`] and [`Thresholds`] give the time and the target's settings.
//! - [`Decision`] lists the [`Action`]s to take, and says when to probe again. A [`Notification`]
//!   or [`IncidentEntry`] waits in the state instead, so that a crash cannot lose it.
//!
//! The caller probes the target, calls `step`, saves the state, takes the actions, and passes each
//! result back to `step`. It repeats this while [`Decision::probe_again_after`] is set.
//!
//! Start reading at `step.rs`, which holds the main path. `judge/` says what the facts add up to,
//! `deadlines.rs` names every wait, and `record/` keeps what has happened.
#![expect(
    missing_docs,
    reason = "the crate is internal, and most fields say it all by their names"
)]

mod alerts;
mod baseline;
mod bounded;
mod budget;
mod context;
mod controls;
mod deadlines;
mod death;
mod escalation;
mod event;
mod facts;
mod fault;
mod incident;
mod inventory;
mod judge;
mod lost_messages;
mod messages;
mod notification;
mod outage;
mod planned;
mod probe_history;
mod record;
mod recovery;
mod resource_recovery;
mod restore;
mod standing;
mod state;
mod step;
mod stop;
mod team;
#[cfg(test)]
mod tests;
mod thresholds;
mod time;
mod topic;
mod upgrade;

pub use baseline::{Baseline, Difference};
pub use controls::{Controls, Request};
pub use death::{Death, Deaths};
pub use event::{Action, Decision, Event, Outcome};
pub use facts::*;
pub use fault::{Advice, Fault, FaultId, What};
pub use inventory::{Inventory, Item, Part};
pub use judge::{Condition, DRAIN_REWRITTEN_WITHIN, Observation, StopProof};
pub use lost_messages::is_telegram;
pub use messages::format_duration;
pub use notification::{Notification, NotificationKind, Offer, Priority};
pub use record::{
    AttemptResult, Class, Downtime, Ending, EntryId, Episode, Incident, IncidentEntry, Record,
    RecoveryLogEntry, SpanKind, Spans, Strategy, Totals, Unlogged, format_length,
};
pub use resource_recovery::Resource;
pub use restore::{Conclusion, Exchange, RestoreProgress};
pub use standing::Standing;
pub use state::{TargetState, TargetStatus, Verdict};
pub use step::step;
pub use stop::{StopStep, Stopping};
pub use team::{
    AgentMessage, Answer, Blocker, BlockerReport, HandoffSpec, Heartbeat, Mail, MailContent,
    PROBER_AGENT, ReplacementOption, Reply, Roles, SideEffect, Task, TeamProbeHints, TeamView,
    Unread,
};
pub use thresholds::Thresholds;
pub use time::Now;
pub use topic::{MessageType, Topic};
pub use upgrade::{StepResult, Upgrade, UpgradeStep};
