//! Fits lines through the last hour's readings of the disk and the queues.

use std::collections::VecDeque;
use std::time::Duration;

use readiness_api::internal::Fit;
use readiness_api::{Direction, DiskTrend, QueueTrend, Report, Trends};

const INTERVAL_SECONDS: u64 = 10;
const MIN_WINDOW_SECONDS: u64 = 60;
const DISK_WINDOW_SECONDS: u64 = 3600;
/// A time to full needs this many seconds of readings, and a line that explains this much of them. One
/// download in the middle of a quiet window explains 0.75.
const FORECAST_WINDOW_SECONDS: u64 = 1800;
const FORECAST_R_SQUARED: f64 = 0.8;
const QUEUE_WINDOW_SECONDS: u64 = 600;
/// One job coming and going is not a trend.
const STEADY_WITHIN_ITEMS: f64 = 2.0;
const YEAR_SECONDS: f64 = 365.0 * 86_400.0;

#[derive(Default)]
pub(super) struct Readings {
    recent: VecDeque<Reading>,
    trends: Option<Trends>,
}

struct Reading {
    second: u64,
    free_bytes: Option<u64>,
    queues: [Option<u64>; 3],
}

struct Line {
    per_second: f64,
    r_squared: f64,
    last: f64,
    window_seconds: u64,
}

impl Readings {
    /// Takes a reading if one is due, and gives the trends as of the last reading.
    pub(super) fn record(&mut self, report: &Report, elapsed: Duration) -> Option<Trends> {
        let second = elapsed.as_secs();
        if self.recent.back().is_none_or(|last| last.second + INTERVAL_SECONDS <= second) {
            let checks = &report.readiness.checks;
            let queues = &checks.background_queues;
            self.recent.retain(|old| old.second + DISK_WINDOW_SECONDS >= second);
            self.recent.push_back(Reading {
                second,
                free_bytes: checks.disk.free_bytes,
                queues: [
                    queues.active_api_runs,
                    queues.process_completions,
                    queues.active_delegations,
                ],
            });
            self.trends = Some(self.fit_all()).filter(|trends| *trends != Trends::default());
        }
        self.trends.clone()
    }

    fn fit_all(&self) -> Trends {
        let queue = |n: usize| self.fit(QUEUE_WINDOW_SECONDS, |r| r.queues[n]).map(queue_trend);
        let mut trends = Trends::default();
        trends.disk = self.fit(DISK_WINDOW_SECONDS, |r| r.free_bytes).map(disk_trend);
        trends.active_api_runs = queue(0);
        trends.process_completions = queue(1);
        trends.active_delegations = queue(2);
        trends
    }

    /// A value that is unknown now has no trend, whatever it did before.
    fn fit(&self, window_seconds: u64, value: impl Fn(&Reading) -> Option<u64>) -> Option<Line> {
        let newest = self.recent.back()?;
        let last = value(newest)? as f64;
        let points = self
            .recent
            .iter()
            .filter(|r| newest.second - r.second <= window_seconds)
            .filter_map(|r| Some((r.second, value(r)?)));
        let window_seconds = newest.second - points.clone().next()?.0;
        let fit = Fit::through(points.map(|(second, value)| (second as f64, value as f64)))?;
        let line = Line { per_second: fit.slope, r_squared: fit.r_squared, last, window_seconds };
        (window_seconds >= MIN_WINDOW_SECONDS).then_some(line)
    }
}

fn disk_trend(free: Line) -> DiskTrend {
    let growth_per_second = -free.per_second;
    let seconds_to_full = free.last / growth_per_second;
    let mut trend = DiskTrend::default();
    trend.growth_bytes_per_hour = (growth_per_second * 3600.0).round() as i64;
    let is_steady =
        free.window_seconds >= FORECAST_WINDOW_SECONDS && free.r_squared >= FORECAST_R_SQUARED;
    trend.seconds_to_full =
        (is_steady && growth_per_second > 0.0 && seconds_to_full <= YEAR_SECONDS)
            .then_some(seconds_to_full.round() as u64);
    trend.window_seconds = free.window_seconds;
    trend
}

fn queue_trend(line: Line) -> QueueTrend {
    let mut trend = QueueTrend::default();
    trend.direction = match line.per_second * line.window_seconds as f64 {
        change if change >= STEADY_WITHIN_ITEMS => Direction::Rising,
        change if change <= -STEADY_WITHIN_ITEMS => Direction::Falling,
        _ => Direction::Steady,
    };
    // Adding zero turns -0.0 into 0.0.
    trend.change_per_minute = (line.per_second * 6000.0).round() / 100.0 + 0.0;
    trend.window_seconds = line.window_seconds;
    trend
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERABYTE: u64 = 1_000_000_000_000;

    /// The trends after a report each second, in which the disk and one queue both read `value`.
    fn after(seconds: u64, value: impl Fn(u64) -> Option<u64>) -> Option<Trends> {
        let mut readings = Readings::default();
        let mut report = Report::default();
        let mut trends = None;
        for second in 0..=seconds {
            report.readiness.checks.disk.free_bytes = value(second);
            report.readiness.checks.background_queues.active_delegations = value(second);
            trends = readings.record(&report, Duration::from_secs(second));
        }
        assert!(readings.recent.len() <= 361);
        trends
    }

    #[test]
    fn a_filling_disk_has_a_rate_and_a_time_to_full() {
        let disk = after(7200, |s| Some(TERABYTE - s * 1_000_000)).unwrap().disk.unwrap();
        assert_eq!(disk.growth_bytes_per_hour, 3_600_000_000);
        assert_eq!(disk.seconds_to_full, Some(1_000_000 - 7200));
        assert_eq!(disk.window_seconds, 3600);
    }

    #[test]
    fn a_disk_that_is_still_emptying_or_barely_filling_has_no_time_to_full() {
        for (per_second, growth) in [(0, 0), (1000, -3_600_000), (-1, 3600)] {
            let trends = after(1800, |s| TERABYTE.checked_add_signed(per_second * s as i64));
            let disk = trends.unwrap().disk.unwrap();
            assert_eq!((disk.growth_bytes_per_hour, disk.seconds_to_full), (growth, None));
        }
    }

    #[test]
    fn a_short_window_or_one_download_gives_no_time_to_full() {
        let to_full = |seconds, free: fn(u64) -> u64| {
            after(seconds, |s| Some(free(s))).unwrap().disk.unwrap().seconds_to_full
        };
        let filling = |s| TERABYTE - s * 1_000_000;
        assert_eq!([60, 1790, 1800].map(|it| to_full(it, filling)), [None, None, Some(998_200)]);
        assert_eq!(to_full(3600, |s| if s < 1800 { TERABYTE } else { TERABYTE / 2 }), None);
    }

    #[test]
    fn a_queue_rises_falls_or_is_steady() {
        let trend = |value: fn(u64) -> u64| {
            let queue = after(1200, |s| Some(value(s))).unwrap().active_delegations.unwrap();
            (queue.direction, queue.change_per_minute)
        };
        assert_eq!(trend(|s| s / 10), (Direction::Rising, 6.0));
        assert_eq!(trend(|s| 1200 - s), (Direction::Falling, -60.0));
        assert_eq!(trend(|s| s.min(500)), (Direction::Steady, 0.0));
        assert_eq!(trend(|s| u64::from(s > 900)).0, Direction::Steady);
    }

    #[test]
    fn too_few_readings_or_an_unknown_count_give_no_trend() {
        assert_eq!(after(59, Some), None);
        assert_eq!(after(600, |s| (s < 590).then_some(s)), None);
        assert_eq!(after(60, Some).unwrap().active_api_runs, None);
    }
}
