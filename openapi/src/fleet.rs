//! The body of `/fleet`: what the prober last found and did, as names, counts and fixed phrases.

mod last_report;
mod words;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::last_report::{FleetCheck, FleetUsage};
pub use self::words::{
    Bound, CauseOfDeath, ChannelState, EpisodeKind, IncidentCause, IncidentOutcome, Obstacle,
    ProberState, Problem, Remedy, TargetState,
};
use crate::Detail;

/// Every target that the prober watches, from the summary that it leaves in the state folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Fleet {
    /// Whether the prober still runs. The rest is as old as its last run.
    pub prober: FleetProber,
    /// Where pages go, in the order of the prober's config. With none, nobody is paged.
    pub channels: Vec<FleetChannel>,
    /// In the order of the prober's config.
    pub targets: Vec<FleetTarget>,
}

/// The prober itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FleetProber {
    /// Whether it still runs, by the sidecar's clock.
    pub state: ProberState,
    /// When it last checked a target.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_run: Option<Timestamp>,
    /// The usual time between its runs. It is `overdue` after three of these, and 15 seconds at the least.
    pub interval_seconds: Option<u64>,
    /// Faults of its own, such as a broken config. `prober doctor` names them.
    pub faults: u64,
    /// What those faults are.
    #[serde(default)]
    pub problems: Vec<Problem>,
}

/// One place where pages go.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FleetChannel {
    /// Its `kind` in the prober's config, such as `telegram`.
    pub kind: String,
    /// Whether pages are getting out.
    pub state: ChannelState,
    /// Pages that it has not yet accepted.
    pub waiting: u64,
    /// When it last accepted one.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_sent: Option<Timestamp>,
}

/// One thing that the prober watches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FleetTarget {
    /// The operator's name for it: at most 64 letters, digits, dots, dashes and underscores.
    pub name: String,
    /// Its `kind` in the prober's config, such as `hermes` or `tmux`. A target with `discover` is of the kind
    /// `discovery`, and each gateway that it finds is listed before it.
    pub kind: String,
    /// The `home_id` in its report, if it has one. That tells which target is this sidecar's own gateway.
    pub home_id: Option<String>,
    /// How it was at its last check.
    pub state: TargetState,
    /// Since when it has been in that state.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    /// When the prober last checked it.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub checked_at: Option<Timestamp>,
    /// The degraded checks of its report, the gravest first.
    pub faults: Vec<Fault>,
    /// What else the prober has found wrong.
    pub problems: Vec<Problem>,
    /// Why the prober cannot end its outage without a person.
    pub obstacle: Option<Obstacle>,
    /// When the prober will restart it, if only a back-off or the cooldown delays that.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub restart_at: Option<Timestamp>,
    /// Its recent turns, if its report counts them.
    pub work: Option<Work>,
    /// Each check of its report, by its key in `readiness.checks`. It is empty if the last check got no report.
    #[serde(default)]
    pub checks: BTreeMap<String, FleetCheck>,
    /// What it has spent, if the last check got a report that says so.
    pub usage: Option<FleetUsage>,
    /// How many more restarts the budget allows. Null for a target that is only a list of checks.
    pub restarts_left: Option<u64>,
    /// The whole budget.
    pub restarts_allowed: Option<u64>,
    /// Until then nothing is restarted. `prober resume` ends that.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub paused_until: Option<Timestamp>,
    /// Until then no pages go out. `prober resume` ends that.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub muted_until: Option<Timestamp>,
    /// The share of the time for which it was up. Time that it was stopped on purpose, or unwatched, is left out.
    pub uptime: TargetUptime,
    /// For how long the prober has watched it, less the time for which it did not run. No range of `uptime` covers more than that.
    pub watched_seconds: Option<u64>,
    /// When its newest good snapshot was made.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub newest_snapshot: Option<Timestamp>,
    /// Its latest incidents of the last 90 days, newest first.
    pub incidents: Vec<FleetIncident>,
    /// Its latest faults, deliberate stops and unwatched times of the last 90 days, newest first.
    #[serde(default)]
    pub episodes: Vec<FleetEpisode>,
    /// Since when `incidents` and `episodes` have all that happened. Nothing is known here of the time before.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub listed_since: Option<Timestamp>,
}

/// Something that happened to a target, other than an incident.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FleetEpisode {
    /// What it is.
    pub kind: EpisodeKind,
    /// When it began.
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// Null while it goes on.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// For how long it lasted, until the last check.
    pub seconds: u64,
    /// It is `at least` if nobody watched a part of it, which `seconds` leaves out.
    #[serde(default)]
    pub bound: Bound,
    /// The degraded check, if that is what was wrong.
    pub fault: Option<Fault>,
    /// What was wrong otherwise.
    pub problem: Option<Problem>,
    /// A person has ended its reminders with `prober ack`.
    pub acknowledged: bool,
    /// The kinds of the channels that have accepted a page about it.
    pub told: Vec<String>,
    /// The kinds of the channels for which a page about it still waits.
    pub not_yet_told: Vec<String>,
}

/// One degraded check of a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Fault {
    /// Its key in `readiness.checks`.
    pub check: String,
    /// Why it was degraded.
    pub detail: Option<Detail>,
    /// The platforms that were not connected, or whose replies were failing.
    pub platforms: Vec<String>,
}

/// Whether people's messages are answered, as the `turns` check counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Work {
    /// How far back `answered` and `failed` reach.
    pub window_seconds: Option<u64>,
    /// Recent turns that were answered.
    pub answered: Option<u64>,
    /// Recent turns that ended with no answer.
    pub failed: Option<u64>,
    /// Conversations that wait for an answer.
    pub waiting: Option<u64>,
}

/// Percentages, rounded down to two decimals. Each is up / (up + down) within its span, and is null if the target
/// has been neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TargetUptime {
    /// Over 24 hours.
    #[serde(rename = "24h")]
    pub day: Option<f64>,
    /// Over 7 days.
    #[serde(rename = "7d")]
    pub week: Option<f64>,
    /// Over 30 days.
    #[serde(rename = "30d")]
    pub month: Option<f64>,
    /// Over 90 days.
    #[serde(rename = "90d")]
    pub quarter: Option<f64>,
}

/// One outage, or one restart that nobody had announced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FleetIncident {
    /// What `prober incidents ID` takes, such as `inc-20260102-001`.
    pub id: String,
    /// When it began, by the best evidence. With a `down_bound` of `up to`, this is when the target was last seen up.
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// Null while it is open, and if its end is not known.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// For how long the target was down, until its last check.
    pub down_seconds: u64,
    /// How well that is known.
    #[serde(default)]
    pub down_bound: Bound,
    /// What was wrong first.
    pub cause: IncidentCause,
    /// How the process ended, if it did and that is known.
    pub death: Option<CauseOfDeath>,
    /// The checks that were degraded during it, apart from those that only say that it was down.
    pub faults: Vec<Fault>,
    /// The last thing that the prober tried. Null if it did nothing.
    pub action: Option<Remedy>,
    /// How many times it tried.
    pub attempts: u64,
    /// The last reason for which it needed a person.
    pub obstacle: Option<Obstacle>,
    /// How it ended.
    pub outcome: IncidentOutcome,
    /// A person has ended its reminders with `prober ack`.
    #[serde(default)]
    pub acknowledged: bool,
    /// The kinds of the channels that have accepted a page about it.
    pub told: Vec<String>,
    /// The kinds of the channels for which a page about it still waits.
    pub not_yet_told: Vec<String>,
}
