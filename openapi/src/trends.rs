//! Rates of change. Each is the slope of a least-squares line through recent readings.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::vocabulary::vocabulary;

/// How the disk and the queues are moving. One with under a minute of readings is null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Trends {
    /// The volume that holds the gateway's home.
    pub disk: Option<DiskTrend>,
    /// Unfinished API runs.
    pub active_api_runs: Option<QueueTrend>,
    /// Undelivered results.
    pub process_completions: Option<QueueTrend>,
    /// Unfinished delegations.
    pub active_delegations: Option<QueueTrend>,
}

/// How fast the disk is filling, over up to an hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct DiskTrend {
    /// Negative while space is being freed.
    pub growth_bytes_per_hour: i64,
    /// When no space will be left at this rate. Null if that is never or over a year away, and
    /// unless the disk has filled steadily for half an hour.
    pub seconds_to_full: Option<u64>,
    /// How far back the readings reach.
    pub window_seconds: u64,
}

/// How a queue is moving, over up to ten minutes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct QueueTrend {
    /// `steady` unless the line moves by two items or more across the window.
    pub direction: Direction,
    /// Items gained a minute.
    pub change_per_minute: f64,
    /// How far back the readings reach.
    pub window_seconds: u64,
}

vocabulary! {
    /// Which way a count is going.
    Direction {
        /// Growing.
        Rising = "rising",
        /// Neither growing nor shrinking.
        Steady = "steady",
        /// Shrinking.
        Falling = "falling",
    }
}
