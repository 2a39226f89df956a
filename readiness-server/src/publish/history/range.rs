//! The ranges over which the history can be read.

use jiff::Timestamp;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Range {
    pub(crate) name: &'static str,
    pub(super) seconds: i64,
    /// A multiple of that of each shorter range, so that short periods add up to long ones.
    pub(super) period_seconds: i64,
}

impl Range {
    pub(crate) const ALL: [Self; 4] = [
        Self { name: "24h", seconds: DAY, period_seconds: 300 },
        Self { name: "7d", seconds: 7 * DAY, period_seconds: HOUR },
        Self { name: "30d", seconds: 30 * DAY, period_seconds: 4 * HOUR },
        Self { name: "90d", seconds: 90 * DAY, period_seconds: 12 * HOUR },
    ];
    pub(super) const SHORTEST: Self = Self::ALL[0];
    pub(super) const LONGEST: Self = Self::ALL[3];

    pub(super) fn start(self, now: Timestamp) -> Timestamp {
        super::before(now, self.seconds)
    }

    /// The start of the period that holds `time`.
    pub(super) fn period_of(self, time: Timestamp) -> Timestamp {
        let second = time.as_second();
        Timestamp::from_second(second - second.rem_euclid(self.period_seconds)).unwrap_or(time)
    }
}
