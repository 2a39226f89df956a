//! The body of `/health/history`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Detail;

/// Up to 24 hours of the past. It is kept in memory, so it begins when the sidecar did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct History {
    /// The length of each period.
    pub period_seconds: u64,
    /// Oldest first. The last is still running, and one in which nothing was seen is left out.
    pub periods: Vec<Period>,
}

/// The worst that was seen in one period, so that a fault of one second still shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Period {
    /// When it began, counted back from the present wall clock.
    #[schema(value_type = String, format = DateTime)]
    pub start: Timestamp,
    /// Each check that was degraded at any moment, with the last detail that it gave.
    pub degraded: BTreeMap<String, Detail>,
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
