//! The thresholds of the probes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How often the probes look, and what they take for a fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// From the start of one of a sampler's rounds to the start of the next.
    pub refresh_interval: Duration,
    /// The disk is `almost full` from this percentage on.
    pub disk_degraded_percent: f64,
    /// The disk is `full` with fewer bytes free.
    pub disk_floor_bytes: u64,
    /// The disk is `out of inodes` with fewer free.
    pub disk_floor_inodes: u64,
    /// How long the gateway's API may take to answer.
    pub api_timeout: Duration,
    /// The least time from one request to the gateway's API to the next, unless Hermes has let one time out.
    pub api_interval: Duration,
    /// The heartbeat is stale at this age. Hermes writes one every 30 s.
    pub heartbeat_stale_after: Duration,
    /// The scheduler has stalled when its last tick has this age. Hermes ticks every 60 s.
    pub scheduler_stale_after: Duration,
    /// A write lock is stuck when it has been held this long with nothing written.
    pub write_lock_stuck_after: Duration,
    /// The longest that `quick_check` of one table lasts, and so the longest that the WAL cannot be reset.
    pub table_check_limit: Duration,
    /// How far back lines of the error log count.
    pub error_window: Duration,
    /// A turn is stuck after this long without progress, and so is a reply that has not been sent.
    pub unanswered_after: Duration,
    /// A job is overdue when a working gateway has left it due for this long.
    pub job_overdue_after: Duration,
    /// The least time for which a job must have run to be stuck. Hermes allows a script one hour.
    pub job_stuck_after: Duration,
    /// The most USD in 24 hours. `None` for no limit.
    pub daily_cost: Option<f64>,
    /// The most tokens in 24 hours, apart from cached reads. `None` for no limit.
    pub daily_tokens: Option<u64>,
    /// The least time from one measurement of the gateway's resources to the next.
    pub resource_interval: Duration,
    /// Set this inside a gateway that has the database open itself. The files are then opened through SQLite
    /// alone, since closing any other descriptor of one would drop the gateway's locks. A header that the WAL
    /// hides and a stuck write lock go unseen.
    pub shares_database: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            refresh_interval: Duration::from_millis(750),
            disk_degraded_percent: 90.0,
            disk_floor_bytes: 16 << 20,
            disk_floor_inodes: 32,
            api_timeout: Duration::from_secs(6),
            api_interval: Duration::from_secs(10),
            heartbeat_stale_after: Duration::from_secs(90),
            scheduler_stale_after: Duration::from_secs(150),
            write_lock_stuck_after: Duration::from_secs(30),
            table_check_limit: Duration::from_secs(2),
            error_window: Duration::from_secs(600),
            unanswered_after: Duration::from_secs(600),
            job_overdue_after: Duration::from_secs(600),
            job_stuck_after: Duration::from_secs(7200),
            daily_cost: Some(20.0),
            daily_tokens: Some(20_000_000),
            resource_interval: Duration::from_secs(5),
            shares_database: false,
        }
    }
}
