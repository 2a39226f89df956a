//! The body of `/health/history`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Detail, ProcessState, Status};

/// The past, over the range that was asked for. The sidecar keeps 90 days of it across its restarts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct History {
    /// The length of each period.
    pub period_seconds: u64,
    /// Oldest first. The last is still running, and one in which nothing was seen is left out.
    pub periods: Vec<Period>,
    /// Where the range begins.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub from: Option<Timestamp>,
    /// Where it ends, which is the present.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub to: Option<Timestamp>,
    /// Oldest first. Each check's first is the one that was in force at `from`, and so may be older.
    #[serde(default)]
    pub changes: Vec<Change>,
    /// How many older changes are not listed, since a check has more than 500 in the range.
    #[serde(default)]
    pub changes_left_out: u64,
    /// The times at which the sidecar was away, oldest first. Nothing is known of them.
    #[serde(default)]
    pub unknown: Vec<Gap>,
    /// By range, whichever was asked for: `24h`, `7d`, `30d` and `90d`.
    #[serde(default)]
    pub uptime: BTreeMap<String, Uptime>,
    /// Each of the last 90 days on which a model was used, oldest first, whichever range was asked for.
    #[serde(default)]
    pub usage: Vec<crate::UsageDay>,
}

/// The worst that was seen in one period, so that a fault of one second still shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Period {
    /// When it began.
    #[schema(value_type = String, format = DateTime)]
    pub start: Timestamp,
    /// Each check that was degraded at any moment, with the worst detail that it gave.
    pub degraded: BTreeMap<String, Detail>,
    /// Each other check that had nothing to judge at some moment, as while the gateway was down.
    #[serde(default)]
    pub not_judged: Vec<String>,
    /// The highest use of the disk.
    pub disk_used_percent: Option<f64>,
    /// The fewest free bytes.
    pub disk_free_bytes: Option<u64>,
    /// The most unfinished API runs.
    pub active_api_runs: Option<u64>,
    /// The most undelivered results.
    pub process_completions: Option<u64>,
    /// The most unfinished delegations.
    pub active_delegations: Option<u64>,
}

/// A check's new verdict. A new process, and another set of failing platforms, are changes too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Change {
    /// When the sidecar saw it.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// When the check next changed. Null if it has not.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
    /// Its key in `readiness.checks`.
    pub check: String,
    /// `ok` or `degraded`, or `unknown` for a check that has left the report.
    pub status: Status,
    /// Why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
    /// For `process`: what the process was doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<ProcessState>,
    /// For `platforms` and `deliveries`: the platforms that were not connected, or whose replies were failing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub platforms: Vec<String>,
}

/// A time in which the sidecar was not watching.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Gap {
    /// When it last saw the gateway.
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    /// When it next did.
    #[schema(value_type = String, format = DateTime)]
    pub to: Timestamp,
}

/// How the gateway's process spent a range. The four lengths add up to the range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Uptime {
    /// Up / (up + down), rounded down to two decimals. Null if it has been neither.
    pub percent: Option<f64>,
    /// Alive, even if degraded.
    pub up_seconds: u64,
    /// Dead or hung, and starting afterwards.
    pub down_seconds: u64,
    /// Stopped on purpose, and starting afterwards.
    pub stopped_seconds: u64,
    /// The sidecar was not watching, or could not tell.
    pub unknown_seconds: u64,
}
