//! The times for which this host did not run. Nobody can answer while a laptop sleeps, so no wait counts them.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Every limit on a wait leaves room for a shorter one.
const SHORTEST: Duration = Duration::from_secs(30);
/// A sleeping Mac wakes for moments all night. Beyond these, the two oldest count as one.
const MOST_KEPT: usize = 32;

static KNOWN: Mutex<Sleeps> = Mutex::new(Sleeps(Vec::new()));

/// Spans of the wall clock, oldest first and apart. A clock that is stepped forward leaves one too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sleeps(Vec<(Timestamp, Timestamp)>);

impl Sleeps {
    /// Takes the time between two looks for a sleep, if it is much longer than what is `accounted` for.
    /// When in that time the host slept is not known, so all of it counts.
    pub fn notice(&mut self, from: Timestamp, to: Timestamp, accounted: Duration) -> bool {
        // What a clock that was set back has yet to reach again must count when it does.
        self.0.retain(|(_, end)| *end <= to);
        let has_slept = between(from, to).saturating_sub(accounted) >= SHORTEST;
        self.add(has_slept.then_some((from, to)));
        has_slept
    }

    /// Has this process's probes leave these out too.
    pub fn apply(self) {
        known(|all| all.add(self.0));
    }

    /// Whether there has been none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, spans: impl IntoIterator<Item = (Timestamp, Timestamp)>) {
        self.0.extend(spans);
        self.0.sort_unstable();
        self.0.dedup_by(|later, earlier| {
            let overlaps = later.0 <= earlier.1;
            if overlaps {
                earlier.1 = earlier.1.max(later.1);
            }
            overlaps
        });
        while self.0.len() > MOST_KEPT {
            self.0[0].1 = self.0.remove(1).1;
        }
    }

    fn length_within(&self, from: Timestamp, to: Timestamp) -> Duration {
        self.0.iter().map(|(began, ended)| between(from.max(*began), to.min(*ended))).sum()
    }
}

fn known<T>(work: impl FnOnce(&mut Sleeps) -> T) -> T {
    work(&mut KNOWN.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Zero if `to` is the earlier one.
pub(crate) fn between(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}

/// For how much of this time the host slept.
pub(crate) fn asleep(from: Timestamp, to: Timestamp) -> Duration {
    known(|all| all.length_within(from, to))
}

/// For how much of this time the host ran.
pub(crate) fn waited(from: Timestamp, to: Timestamp) -> Duration {
    between(from, to).saturating_sub(asleep(from, to))
}

/// Notices that this process has not run for a while. That also shows the kind of standby in which Windows
/// keeps every clock going.
pub(crate) struct Watch(Timestamp);

impl Watch {
    pub(crate) fn new() -> Self {
        Self(Timestamp::now())
    }

    /// Does `work`, and does it again if the host slept in its course. `usual` is the longest that the work, or
    /// the rest before it, should take.
    pub(crate) fn while_awake<T>(&mut self, usual: Duration, mut work: impl FnMut() -> T) -> T {
        self.has_slept(usual);
        let result = work();
        if self.has_slept(usual) { work() } else { result }
    }

    fn has_slept(&mut self, usual: Duration) -> bool {
        let last = self.0;
        known(|all| {
            self.0 = Timestamp::now();
            all.notice(last, self.0, usual)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minute: i64) -> Timestamp {
        Timestamp::from_second(minute * 60).unwrap()
    }

    #[test]
    fn only_time_that_is_not_accounted_for_is_a_sleep_and_none_counts_twice() {
        let (mut sleeps, minutes) = (Sleeps::default(), Duration::from_mins);
        assert!(!sleeps.notice(at(0), at(60), minutes(60)));
        assert!(sleeps.notice(at(60), at(540), minutes(1)));
        sleeps.add([(at(59), at(100)), (at(600), at(610))]);
        assert_eq!(sleeps.length_within(at(0), at(700)), minutes(491));
        assert_eq!(sleeps.length_within(at(530), at(605)), minutes(15));
        assert_eq!(sleeps.length_within(at(540), at(600)), minutes(0));

        assert!(!sleeps.notice(at(700), at(550), minutes(1)));
        assert_eq!(sleeps.length_within(at(550), at(700)), minutes(0));
    }

    #[test]
    fn a_night_of_short_sleeps_is_not_forgotten() {
        let mut sleeps = Sleeps::default();
        (0..100)
            .for_each(|it| assert!(sleeps.notice(at(it * 10), at(it * 10 + 9), Duration::ZERO)));
        assert_eq!(sleeps.0.len(), MOST_KEPT);
        assert!(sleeps.length_within(at(0), at(1000)) >= Duration::from_mins(900));
    }
}
