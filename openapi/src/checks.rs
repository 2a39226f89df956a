//! The checks of a report.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Detail, GatewayState, ProcessState, Status};

/// What every check has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Check {
    /// `ok` or `degraded`.
    pub status: Status,
    /// Why. An `ok` check may have one too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
    /// Since when the status and detail have been so. Null if that is not known.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
}

impl Check {
    /// Nothing is wrong.
    #[doc(hidden)]
    pub const fn ok() -> Self {
        Self { status: Status::Ok, detail: None, since: None }
    }

    /// Nothing is wrong, but there is something to know.
    #[doc(hidden)]
    pub const fn noted(detail: Detail) -> Self {
        Self { status: Status::Ok, detail: Some(detail), since: None }
    }

    /// Something is wrong.
    #[doc(hidden)]
    pub const fn degraded(detail: Detail) -> Self {
        Self { status: Status::Degraded, detail: Some(detail), since: None }
    }

    /// Whether the status is `ok`.
    pub const fn is_ok(&self) -> bool {
        self.status.is_ok()
    }
}

/// The volume that holds the gateway's home.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct DiskCheck {
    /// The verdict.
    #[serde(flatten)]
    pub check: Check,
    /// Used / (used + available), as `df` has it, to one decimal.
    pub used_percent: Option<f64>,
    /// Bytes that an ordinary user may still write.
    pub free_bytes: Option<u64>,
    /// Files that may still be made. Null where the volume has no such limit.
    pub free_inodes: Option<u64>,
}

/// The gateway's own account of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct GatewayCheck {
    /// The verdict: `ok` while running or draining.
    #[serde(flatten)]
    pub check: Check,
    /// Its phase.
    #[serde(default)]
    pub state: GatewayState,
    /// How many of its platforms are connected.
    pub connected_platforms: Option<u64>,
    /// How many platforms it has.
    pub platforms: Option<u64>,
}

/// Work in hand. Counted and never judged; a count that cannot be had is null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct QueuesCheck {
    /// Always `ok`.
    #[serde(flatten)]
    pub check: Check,
    /// API runs that have not finished.
    pub active_api_runs: Option<u64>,
    /// Finished background jobs whose result is not yet delivered.
    pub process_completions: Option<u64>,
    /// Delegated tasks that have not finished.
    pub active_delegations: Option<u64>,
}

/// The gateway's process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ProcessCheck {
    /// The verdict: `ok` only while alive.
    #[serde(flatten)]
    pub check: Check,
    /// What it is doing.
    #[serde(default)]
    pub state: ProcessState,
    /// An opaque name of the last known process. It changes with each start.
    pub instance: Option<String>,
    /// Starts in the last hour, by anyone.
    pub recent_starts: Option<u64>,
}

/// Recent lines of the gateway's error log, counted by kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ErrorLogCheck {
    /// The verdict: degraded by `provider` and `lost_writes` lines.
    #[serde(flatten)]
    pub check: Check,
    /// How far back the counts reach.
    pub window_seconds: Option<u64>,
    /// Lines at level ERROR or CRITICAL.
    pub errors: Option<u64>,
    /// Lines that say the model provider refused a request.
    pub provider: Option<u64>,
    /// Lines that say a database write was lost.
    pub lost_writes: Option<u64>,
}

/// Every check. The first six are also in Hermes's own report; the others are absent where they do not apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Checks {
    /// The database of sessions and messages.
    pub state_db: Check,
    /// Whether the config file parses.
    pub config: Check,
    /// Whether a model is set.
    pub model: Check,
    /// Space on the home's volume.
    pub disk: DiskCheck,
    /// The gateway's phase and platform counts.
    pub gateway: GatewayCheck,
    /// Work in hand.
    pub background_queues: QueuesCheck,
    /// Whether the process exists and makes progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<ProcessCheck>,
    /// Whether every platform of the present process is connected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platforms: Option<Check>,
    /// Whether the scheduler ticks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler: Option<Check>,
    /// Recent errors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_log: Option<ErrorLogCheck>,
    /// A newer gateway's own view of its database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_store: Option<Check>,
}

/// The one list of the checks' names, for shared and for exclusive borrows.
macro_rules! named {
    ($checks:ident, $as_option:ident, $($borrow:tt)+) => {
        [
            ("process", $checks.process.$as_option().map(|it| $($borrow)+ it.check)),
            ("gateway", Some($($borrow)+ $checks.gateway.check)),
            ("platforms", $checks.platforms.$as_option()),
            ("state_db", Some($($borrow)+ $checks.state_db)),
            ("session_store", $checks.session_store.$as_option()),
            ("disk", Some($($borrow)+ $checks.disk.check)),
            ("config", Some($($borrow)+ $checks.config)),
            ("model", Some($($borrow)+ $checks.model)),
            ("scheduler", $checks.scheduler.$as_option()),
            ("error_log", $checks.error_log.$as_option().map(|it| $($borrow)+ it.check)),
            ("background_queues", Some($($borrow)+ $checks.background_queues.check)),
        ]
        .into_iter()
        .filter_map(|(name, check)| Some((name, check?)))
    };
}

impl Checks {
    /// Each check that is present, by its wire name, the gravest subjects first.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Check)> {
        named!(self, as_ref, &)
    }

    /// As [`iter`](Self::iter), to change them.
    #[doc(hidden)]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut Check)> {
        named!(self, as_mut, &mut)
    }
}
