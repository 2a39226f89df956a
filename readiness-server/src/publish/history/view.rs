//! The past as `/health/history` gives it.

use jiff::{SignedDuration, Timestamp};
use readiness_api::{Change, Detail, Gap, History, Period, ProcessState, Status, Uptime};

use super::levels::Levels;
use super::track::Verdict;
use super::{Past, Range};

/// For each check. The periods and the uptime take account of the older ones too.
const MAX_LISTED_CHANGES: usize = 500;

impl Past {
    pub(in crate::publish) fn history(&self, range: Range, now: Timestamp) -> History {
        let to = self.present(now);
        let gaps = self.gaps.iter().copied().chain(self.silence_until(to)).collect();
        View { past: self, gaps, to }.history(range)
    }
}

struct View<'a> {
    past: &'a Past,
    /// With the one that lasts until now, if the reports have stopped.
    gaps: Vec<super::Gap>,
    to: Timestamp,
}

impl View<'_> {
    fn history(&self, range: Range) -> History {
        let from = range.start(self.to);
        let mut history = History::default();
        history.period_seconds = range.period_seconds.unsigned_abs();
        history.periods = self.periods(range);
        (history.from, history.to) = (Some(from), Some(self.to));
        for track in &self.past.tracks {
            let spans = track.spans_from(from);
            let left_out = spans.len().saturating_sub(MAX_LISTED_CHANGES);
            history.changes_left_out += left_out as u64;
            history.changes.extend(spans.skip(left_out).map(|(stored, until)| {
                let (mut change, verdict) = (Change::default(), &stored.verdict);
                (change.at, change.until) = (stored.at, until);
                (change.status, change.detail) = (verdict.status, verdict.detail);
                change.check.clone_from(&track.name);
                change.state = verdict.state;
                change.platforms = verdict.platforms.to_vec();
                change
            }));
        }
        history.changes.sort_by_key(|change| change.at);
        history.unknown.extend(self.gaps.iter().filter(|gap| gap.to > from).map(|stored| {
            let mut gap = Gap::default();
            (gap.from, gap.to) = (stored.from, stored.to);
            gap
        }));
        for range in Range::ALL {
            history.uptime.insert(range.name.into(), self.uptime(range));
        }
        history
    }

    /// The parts of a span in which the sidecar was watching. A span of no length is one part.
    fn watched(&self, mut from: Timestamp, to: Timestamp) -> Vec<(Timestamp, Timestamp)> {
        if from == to {
            return vec![(from, to)];
        }
        let gaps = &self.gaps[self.gaps.partition_point(|gap| gap.to <= from)..];
        let mut parts = Vec::new();
        for gap in gaps.iter().take_while(|gap| gap.from < to) {
            parts.extend((from <= gap.from).then_some((from, gap.from)));
            from = gap.to;
        }
        parts.extend((from < to).then_some((from, to)));
        parts
    }

    fn periods(&self, range: Range) -> Vec<Period> {
        let (length, count) = (range.period_seconds, range.seconds / range.period_seconds);
        let first = super::before(range.period_of(self.to), (count - 1) * length);
        let place = |time: Timestamp| (time.duration_since(first).as_secs() / length) as usize;
        let mut periods: Vec<Option<Period>> = vec![None; count as usize];
        for track in &self.past.tracks {
            for (change, until) in track.spans_from(first) {
                for (from, to) in self.watched(change.at.max(first), until.unwrap_or(self.to)) {
                    // A span does not reach into the period at whose start it ends.
                    let last = to.checked_sub(SignedDuration::from_nanos(1)).unwrap_or(to);
                    let last = if until.is_none() && to == self.to { to } else { last.max(from) };
                    for period in periods.iter_mut().take(place(last) + 1).skip(place(from)) {
                        keep_worst(period.get_or_insert_default(), &track.name, &change.verdict);
                    }
                }
            }
        }
        let mut levels = vec![Levels::default(); periods.len()];
        for stored in self.past.levels.iter().filter(|levels| levels.start >= first) {
            levels.get_mut(place(stored.start)).into_iter().for_each(|it| it.keep_worst(stored));
        }
        let seen = periods.into_iter().zip(levels).zip(0..).filter_map(|((period, levels), n)| {
            let mut period = period?;
            period.start = super::before(first, -n * length);
            period.not_judged.retain(|name| !period.degraded.contains_key(name));
            levels.write_into(&mut period);
            Some(period)
        });
        seen.collect()
    }

    fn uptime(&self, range: Range) -> Uptime {
        let start = range.start(self.to);
        let [mut up, mut down, mut stopped] = [SignedDuration::ZERO; 3];
        let mut before = None;
        let process = self.past.tracks.iter().filter(|track| track.name == "process");
        for (change, until) in process.flat_map(|track| track.spans_from(start)) {
            let state = change.verdict.state;
            let total = match (state, std::mem::replace(&mut before, state)) {
                (Some(ProcessState::Alive), _) => &mut up,
                (Some(ProcessState::Stopped), _)
                | (Some(ProcessState::Starting), Some(ProcessState::Stopped)) => &mut stopped,
                (Some(ProcessState::Dead | ProcessState::Hung | ProcessState::Starting), _) => {
                    &mut down
                }
                _ => continue,
            };
            for (from, to) in self.watched(change.at.max(start), until.unwrap_or(self.to)) {
                *total += to.duration_since(from);
            }
        }
        let mut uptime = Uptime::default();
        let hundredths = (up.as_millis() * 10_000).checked_div((up + down).as_millis());
        uptime.percent = hundredths.map(|it| it as f64 / 100.0);
        let seconds = [up, down, stopped].map(|it| it.as_secs_f64().round() as u64);
        [uptime.up_seconds, uptime.down_seconds, uptime.stopped_seconds] = seconds;
        uptime.unknown_seconds = range.seconds.unsigned_abs().saturating_sub(seconds.iter().sum());
        uptime
    }
}

/// Of two details that are equally bad, the first stays, as it is more likely the cause.
fn keep_worst(period: &mut Period, name: &str, verdict: &Verdict) {
    if verdict.status == Status::Degraded {
        let detail = verdict.detail.unwrap_or_default();
        let worst = period.degraded.entry(name.into()).or_insert(detail);
        if detail.meaning().severity > worst.meaning().severity {
            *worst = detail;
        }
    } else if (!verdict.status.is_ok() || verdict.detail.is_some_and(Detail::has_nothing_to_judge))
        && !period.not_judged.iter().any(|listed| listed == name)
    {
        period.not_judged.push(name.into());
    }
}
