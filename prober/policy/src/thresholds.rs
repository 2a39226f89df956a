//! The numbers that tune the policy. Each kind of target brings its own defaults.

use std::time::Duration;

/// The settings of the same names are described in docs/reference.md.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thresholds {
    pub missed_checks_before_action: u32,
    pub restart_grace_period: Duration,
    pub max_restarts_per_hour: u32,
    pub restart_window: Duration,
    pub restart_cooldown: Duration,
    pub error_burst_threshold: u32,
    pub error_burst_window: Duration,
    pub recheck_interval: Duration,
    pub hung_after: Duration,
    pub stop_timeout: Duration,
    pub check_interval: Duration,
    pub flaky_failures: u32,
    pub flaky_checks: u32,
    pub supervisor_wait: Duration,
    pub stable_after: Duration,
    pub degraded_after: Duration,
    pub degraded_restart_after: Duration,
    pub busy_wait: Duration,
    pub resolve_after: Duration,
    pub remind_after: Duration,
    /// A certain death is probed again at once. This holds unless `recheck_interval` was set.
    pub confirms_quickly: bool,
    /// A certain death gets the back-off in place of the cooldown. This holds unless `restart_cooldown` was set.
    pub backs_off: bool,
    /// A hang that is proved is ended early. This holds unless `hung_after` or `stop_timeout` was set.
    pub proves_hangs: bool,
}

impl Default for Thresholds {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            missed_checks_before_action: 3,
            restart_grace_period: seconds(300),
            max_restarts_per_hour: 3,
            restart_window: seconds(3600),
            restart_cooldown: seconds(600),
            error_burst_threshold: 10,
            error_burst_window: seconds(3600),
            recheck_interval: seconds(5),
            hung_after: seconds(120),
            stop_timeout: seconds(90),
            check_interval: seconds(60),
            flaky_failures: 5,
            flaky_checks: 10,
            supervisor_wait: seconds(30),
            stable_after: seconds(2),
            degraded_after: seconds(600),
            degraded_restart_after: seconds(1800),
            busy_wait: seconds(900),
            resolve_after: seconds(300),
            remind_after: seconds(1800),
            confirms_quickly: true,
            backs_off: true,
            proves_hangs: true,
        }
    }
}
