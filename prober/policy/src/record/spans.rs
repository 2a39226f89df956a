//! How the target has spent its time, from which every uptime is worked out.
//!
//! Spans have lengths and no dates, so a step of the wall clock changes none of them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Past this many, neighbours are merged. Their sums stay exact, and only their order is lost.
const SPANS_KEPT: usize = 96;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanKind {
    Up,
    Degraded,
    Down,
    /// Not up, on purpose. That includes a planned restart, and the start after a stop.
    Stopped,
    /// The prober did not run, or could not tell.
    #[default]
    Unwatched,
}

/// Milliseconds of each [`SpanKind`], in its order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Totals([u64; 5]);

/// Oldest first, with no gaps. The last ends at the last probe.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Spans(Vec<Totals>);

impl Totals {
    pub fn of(&self, kind: SpanKind) -> Duration {
        Duration::from_millis(self.0[kind as usize])
    }

    pub fn length(&self) -> Duration {
        Duration::from_millis(self.ms())
    }

    pub fn watched(&self) -> Duration {
        self.length().saturating_sub(self.of(SpanKind::Unwatched))
    }

    /// Up / (up + down), rounded down, so that only no downtime at all shows as 100.
    pub fn uptime_percent(&self) -> Option<f64> {
        let up = self.of(SpanKind::Up).saturating_add(self.of(SpanKind::Degraded)).as_millis();
        let all = up + self.of(SpanKind::Down).as_millis();
        (up * 10_000).checked_div(all).map(|it| it as f64 / 100.0)
    }

    fn ms(&self) -> u64 {
        self.0.into_iter().fold(0, u64::saturating_add)
    }

    /// Adds `ms` of another, in its proportions.
    fn add(&mut self, other: &Totals, ms: u64) {
        let share = |part: u64| (u128::from(part) * u128::from(ms)).checked_div(other.ms().into());
        for (own, part) in self.0.iter_mut().zip(other.0) {
            *own = own.saturating_add(share(part).and_then(|it| it.try_into().ok()).unwrap_or(0));
        }
    }
}

impl Spans {
    pub fn add(&mut self, kind: SpanKind, length: Duration) {
        let (index, ms) = (kind as usize, length.as_millis().try_into().unwrap_or(u64::MAX));
        if ms == 0 {
            return;
        }
        if self.0.last().is_none_or(|last| last.0[index] != last.ms()) {
            self.merge_if_full();
            self.0.push(Totals::default());
        }
        if let Some(last) = self.0.last_mut() {
            last.0[index] = last.0[index].saturating_add(ms);
        }
    }

    /// The last `period` of them.
    pub fn within(&self, period: Duration) -> Totals {
        let (mut sum, mut left) =
            (Totals::default(), period.as_millis().try_into().unwrap_or(u64::MAX));
        for span in self.0.iter().rev() {
            let taken = span.ms().min(left);
            sum.add(span, taken);
            left -= taken;
        }
        sum
    }

    /// Merges the two whose order matters least: short for their age, and with no downtime if there are such.
    fn merge_if_full(&mut self) {
        if self.0.len() < SPANS_KEPT {
            return;
        }
        let mut age = 1.0;
        let costs = self.0.windows(2).enumerate().rev().map(|(index, pair)| {
            let has_downtime = pair.iter().any(|it| !it.of(SpanKind::Down).is_zero());
            let length = pair[0].ms() as f64 + pair[1].ms() as f64;
            let cost = length / age * if has_downtime { 1000.0 } else { 1.0 };
            age += pair[1].ms() as f64;
            (index, cost)
        });
        if let Some((index, _)) = costs.min_by(|a, b| a.1.total_cmp(&b.1)) {
            let later = self.0.remove(index + 1);
            self.0[index].add(&later, later.ms());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hundred_thousand_outages_take_no_more_room_and_keep_their_sum() {
        let mut spans = Spans::default();
        for _ in 0..100_000 {
            spans.add(SpanKind::Up, Duration::from_secs(51));
            spans.add(SpanKind::Down, Duration::from_secs(9));
        }
        spans.add(SpanKind::Unwatched, Duration::from_hours(1));
        assert!(spans.0.len() <= SPANS_KEPT);
        assert_eq!(spans.within(Duration::MAX).of(SpanKind::Down).as_secs(), 900_000);
        let day = spans.within(Duration::from_hours(24));
        assert!((84.9..85.1).contains(&day.uptime_percent().unwrap()), "{day:?}");
        assert_eq!(day.of(SpanKind::Unwatched), Duration::from_hours(1));
    }
}
