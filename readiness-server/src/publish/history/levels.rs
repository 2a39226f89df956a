//! The worst levels of the disk and the queues in each period. Older periods are longer.

use jiff::Timestamp;
use readiness_api::{Period, Report};
use serde::{Deserialize, Serialize};

use super::Range;

/// Thinning out leaves about 800. This holds for a sidecar that never runs long enough to do that.
const MAX_PERIODS: usize = 2000;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Levels {
    pub(super) start: Timestamp,
    disk_used_percent: Option<f64>,
    disk_free_bytes: Option<u64>,
    /// API runs, undelivered results and delegations.
    queues: [Option<u32>; 3],
}

impl Levels {
    pub(super) fn of(report: &Report, at: Timestamp) -> Self {
        let checks = &report.readiness.checks;
        let queues = &checks.background_queues;
        Self {
            start: Range::SHORTEST.period_of(at),
            disk_used_percent: checks.disk.used_percent,
            disk_free_bytes: checks.disk.free_bytes,
            queues: [queues.active_api_runs, queues.process_completions, queues.active_delegations]
                .map(|count| count.map(|count| count.try_into().unwrap_or(u32::MAX))),
        }
    }

    pub(super) fn keep_worst(&mut self, other: &Self) {
        self.disk_used_percent =
            self.disk_used_percent.into_iter().chain(other.disk_used_percent).reduce(f64::max);
        self.disk_free_bytes = self.disk_free_bytes.into_iter().chain(other.disk_free_bytes).min();
        self.queues = std::array::from_fn(|n| self.queues[n].max(other.queues[n]));
    }

    pub(super) fn write_into(&self, period: &mut Period) {
        period.disk_used_percent = self.disk_used_percent;
        period.disk_free_bytes = self.disk_free_bytes;
        [period.active_api_runs, period.process_completions, period.active_delegations] =
            self.queues.map(|count| count.map(u64::from));
    }
}

/// Gives the period that `new` closes, if it begins another.
pub(super) fn add(periods: &mut Vec<Levels>, new: Levels) -> Option<Levels> {
    if let Some(last) = periods.last_mut().filter(|last| last.start >= new.start) {
        last.keep_worst(&new);
        return None;
    }
    let closed = periods.last().copied();
    if periods.len() == MAX_PERIODS {
        periods.remove(0);
    }
    periods.push(new);
    closed
}

/// Keeps each age only as finely as the shortest range that reaches it shows it.
pub(super) fn thin_out(periods: &mut Vec<Levels>, now: Timestamp) {
    periods.retain_mut(|levels| {
        // A whole longer period ages at once, which keeps the list in order.
        let is_within = |range: &Range| {
            Range::LONGEST.period_of(levels.start) >= Range::LONGEST.period_of(range.start(now))
        };
        let range = Range::ALL.into_iter().find(is_within);
        range.inspect(|range| levels.start = range.period_of(levels.start)).is_some()
    });
    periods.dedup_by(|later, earlier| {
        let is_same = later.start == earlier.start;
        if is_same {
            earlier.keep_worst(later);
        }
        is_same
    });
}
