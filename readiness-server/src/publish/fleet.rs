//! The prober's summary, as requests read it.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use readiness_api::{Fleet, FleetProber, ProberState};

use super::{json, lock};

const MISSED_RUNS: u32 = 3;
/// A prober that runs every second may still need this long to be restarted.
const LEAST_SILENCE: Duration = Duration::from_secs(15);

/// One summary, with its replies made once.
pub(crate) struct FleetSnapshot {
    pub(crate) fleet: Fleet,
    pub(crate) body: Bytes,
    /// The first scrape fills it.
    pub(crate) metrics: OnceLock<String>,
}

impl FleetSnapshot {
    fn new(fleet: Fleet) -> Arc<Self> {
        Arc::new(Self { body: json(&fleet), fleet, metrics: OnceLock::new() })
    }
}

/// The latest summary.
pub(crate) struct LatestFleet(Mutex<Arc<FleetSnapshot>>);

impl Default for LatestFleet {
    fn default() -> Self {
        Self(Mutex::new(FleetSnapshot::new(without_summary(ProberState::NotSeen))))
    }
}

impl LatestFleet {
    #[cfg(feature = "sidecar")]
    pub(crate) fn publish(&self, fleet: Fleet) {
        let snapshot = FleetSnapshot::new(fleet);
        *lock(&self.0) = snapshot;
    }

    /// The prober's silence is judged here, so that it shows even if the summary's disk has stalled.
    pub(crate) fn at(&self, now: Timestamp) -> Arc<FleetSnapshot> {
        let mut latest = lock(&self.0);
        let state = state_at(&latest.fleet.prober, now);
        if state != latest.fleet.prober.state {
            let mut fleet = latest.fleet.clone();
            fleet.prober.state = state;
            *latest = FleetSnapshot::new(fleet);
        }
        Arc::clone(&latest)
    }
}

pub(crate) fn without_summary(state: ProberState) -> Fleet {
    let mut fleet = Fleet::default();
    fleet.prober.state = state;
    fleet
}

/// A run that lies far in the future is as old as one in the past: the clock has been set back since.
fn state_at(prober: &FleetProber, now: Timestamp) -> ProberState {
    let Some(last_run) = prober.last_run else { return prober.state };
    let interval = Duration::from_secs(prober.interval_seconds.unwrap_or(0));
    let allowed = interval.saturating_mul(MISSED_RUNS).max(LEAST_SILENCE);
    match now.duration_since(last_run).unsigned_abs() > allowed {
        true => ProberState::Overdue,
        false => ProberState::Running,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prober_is_overdue_after_three_intervals_whichever_way_the_clock_has_gone() {
        use ProberState::{Overdue, Running};
        for (interval, silence, expected) in [
            (60, 180, Running),
            (60, 181, Overdue),
            (60, -181, Overdue),
            (1, 15, Running),
            (1, 16, Overdue),
            (u64::MAX, 9000, Running),
        ] {
            let mut prober = FleetProber::default();
            prober.last_run = Timestamp::from_second(10_000).ok();
            prober.interval_seconds = Some(interval);
            let now = Timestamp::from_second(10_000 + silence).unwrap();
            assert_eq!(state_at(&prober, now), expected, "{interval} {silence}");
        }
    }
}
