//! The last 24 hours, as the worst of each five minutes.
//!
//! Periods are counted on the monotonic clock, so a stepped wall clock neither empties nor folds them.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Detail, History, Period, Report};

const PERIOD_SECONDS: u64 = 300;
const PERIODS: u64 = 24 * 3600 / PERIOD_SECONDS;

/// Periods by their number since the start. Their `start` is set only when they are read.
#[derive(Default)]
pub(super) struct Ring(VecDeque<(u64, Period)>);

impl Ring {
    pub(super) fn record(&mut self, report: &Report, elapsed: Duration) {
        let number = elapsed.as_secs() / PERIOD_SECONDS;
        if self.0.back().is_none_or(|(last, _)| *last < number) {
            self.0.retain(|(old, _)| old + PERIODS > number);
            self.0.push_back((number, Period::default()));
        }
        if let Some((_, period)) = self.0.back_mut() {
            keep_worst(period, report);
        }
    }

    pub(super) fn history(&self, elapsed: Duration, now: Timestamp) -> History {
        let dated = self.0.iter().filter_map(|(number, period)| {
            let age = elapsed.saturating_sub(Duration::from_secs(number * PERIOD_SECONDS));
            let mut period = period.clone();
            period.start = Timestamp::from_second(now.checked_sub(age).ok()?.as_second()).ok()?;
            Some(period)
        });
        let mut history = History::default();
        history.period_seconds = PERIOD_SECONDS;
        history.periods = dated.collect();
        history
    }
}

fn keep_worst(period: &mut Period, report: &Report) {
    for (name, check) in report.checks() {
        // Every start of the sidecar would otherwise leave a mark on every check.
        if !check.is_ok() && check.detail != Some(Detail::NotChecked) {
            period.degraded.insert(name.into(), check.detail.unwrap_or_default());
        }
    }
    let (disk, queues) =
        (&report.readiness.checks.disk, &report.readiness.checks.background_queues);
    period.disk_used_percent =
        period.disk_used_percent.into_iter().chain(disk.used_percent).reduce(f64::max);
    period.disk_free_bytes = period.disk_free_bytes.into_iter().chain(disk.free_bytes).min();
    period.active_api_runs = period.active_api_runs.max(queues.active_api_runs);
    period.process_completions = period.process_completions.max(queues.process_completions);
    period.active_delegations = period.active_delegations.max(queues.active_delegations);
}

#[cfg(test)]
mod tests {
    use readiness_api::Check;

    use super::*;

    fn report(config: Check, runs: Option<u64>, free_bytes: Option<u64>) -> Report {
        let mut report = Report::default();
        let checks = &mut report.readiness.checks;
        checks.iter_mut().for_each(|(_, check)| *check = Check::ok());
        checks.config = config;
        checks.background_queues.active_api_runs = runs;
        checks.disk.free_bytes = free_bytes;
        report
    }

    #[test]
    fn a_period_keeps_its_worst_moment_and_a_gap_stays_a_gap() {
        let mut ring = Ring::default();
        for (second, config, runs, free_bytes) in [
            (0, Check::degraded(Detail::NotChecked), None, None),
            (1, Check::ok(), Some(1), Some(50)),
            (600, Check::ok(), Some(2), Some(40)),
            (601, Check::degraded(Detail::ConfigInvalid), Some(7), Some(10)),
            (602, Check::ok(), None, None),
        ] {
            ring.record(&report(config, runs, free_bytes), Duration::from_secs(second));
        }
        let now = Timestamp::from_second(10_610).unwrap();
        let [first, last] = &ring.history(Duration::from_secs(610), now).periods[..] else {
            panic!("expected two periods");
        };
        assert_eq!((first.start.as_second(), last.start.as_second()), (10_000, 10_600));
        assert!(first.degraded.is_empty());
        assert_eq!(last.degraded, [("config".into(), Detail::ConfigInvalid)].into());
        assert_eq!((last.active_api_runs, last.disk_free_bytes), (Some(7), Some(10)));
        assert_eq!(last.active_delegations, None);
    }

    #[test]
    fn only_a_day_is_kept() {
        let mut ring = Ring::default();
        for minute in 0..10 * 24 * 60 {
            ring.record(&report(Check::ok(), Some(minute), None), Duration::from_secs(minute * 60));
        }
        assert_eq!(ring.0.len(), 288);
        assert_eq!(ring.0[0].1.active_api_runs, Some(9 * 24 * 60 + 4));
    }
}
