//! Ages that survive a wall clock that jumps.

use std::fs::Metadata;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::sleep::{asleep, waited};

/// A time that Python wrote as seconds since 1970.
pub(crate) fn from_epoch(seconds: f64) -> Option<Timestamp> {
    Timestamp::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?).ok()
}

/// When a file was last written.
pub(crate) fn modified(metadata: &Metadata) -> Timestamp {
    metadata.modified().ok().and_then(|at| at.try_into().ok()).unwrap_or_default()
}

/// How long ago by the wall clock, less what the host has slept; zero for the future.
pub(crate) fn age(at: Timestamp) -> Duration {
    waited(at, Timestamp::now())
}

/// How long ago Python's `time.monotonic()` gave this, where that clock is ours too.
pub(crate) fn monotonic_age(reading: f64) -> Option<Duration> {
    #[cfg(target_os = "linux")]
    let now =
        Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Monotonic)).ok();
    #[cfg(not(target_os = "linux"))]
    let now = None::<Duration>;
    now?.checked_sub(Duration::try_from_secs_f64(reading).ok()?)
}

/// Measures time awake by the monotonic clock, which never steps. On Windows that clock runs during a sleep.
struct AwakeTime {
    counted: Duration,
    last: (Instant, Timestamp),
}

impl AwakeTime {
    fn starting_at(counted: Duration) -> Self {
        Self { counted, last: (Instant::now(), Timestamp::now()) }
    }

    /// Ask it at each round: the step in which a sleep lies is lost whole where the monotonic clock stood still.
    fn read(&mut self) -> Duration {
        let step = self.last.0.elapsed().saturating_sub(asleep(self.last.1, Timestamp::now()));
        *self = Self::starting_at(self.counted.saturating_add(step));
        self.counted
    }
}

/// Tracks the age of a heartbeat. The wall clock is asked once, when a beat is first seen.
#[derive(Default)]
pub(crate) struct AgeTracker(Option<(Timestamp, AwakeTime)>);

impl AgeTracker {
    pub(crate) fn age(
        &mut self,
        beat: Timestamp,
        first_guess: impl FnOnce() -> Duration,
    ) -> Duration {
        self.0.take_if(|(known, _)| *known != beat);
        self.0.get_or_insert_with(|| (beat, AwakeTime::starting_at(first_guess()))).1.read()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_of_the_wall_clock_does_not_age_a_known_beat() {
        let day = Duration::from_secs(86_400);
        let mut tracker = AgeTracker::default();
        tracker.age(Timestamp::MIN, || Duration::ZERO);
        assert!(tracker.age(Timestamp::MIN, || day) < day);
        assert!(tracker.age(Timestamp::MAX, || day) >= day);
    }
}
