//! The last 90 days: each change of each check, the times at which nobody watched, and the levels of the
//! disk and the queues. Its size is bounded, and its times never run backwards.

mod levels;
mod range;
#[cfg(feature = "sidecar")]
mod stored;
mod track;
mod view;

use std::collections::VecDeque;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use readiness_api::Report;
use serde::{Deserialize, Serialize};

use self::levels::Levels;
pub(crate) use self::range::Range;
#[cfg(feature = "sidecar")]
pub(crate) use self::stored::{Loader, Unsaved};
use self::track::{Change, Track, Verdict};
use super::snapshot::STALE_AFTER;

const MAX_GAPS: usize = 4000;
/// A store that falls further behind than this is written whole.
const MAX_UNSAVED: usize = 256;
/// A host may boot with a wrong clock. Nothing is dropped or moved on the clock's word before this.
const CLOCK_SETTLES: Duration = Duration::from_secs(600);
/// The start of 2020. A clock that is behind this has never been set.
const CLOCK_WAS_SET: Timestamp = Timestamp::constant(1_577_836_800, 0);

#[derive(Clone, Default)]
pub(crate) struct Past {
    tracks: Vec<Track>,
    gaps: VecDeque<Gap>,
    levels: Vec<Levels>,
    /// The time of this run's first report.
    began: Option<Timestamp>,
    /// The time of the latest report.
    seen: Option<Timestamp>,
    /// What the store lacks. `None` if that may be anything, or there is no store.
    unsaved: Option<Vec<Entry>>,
}

/// One line of the store. Its JSON is a promise to later releases.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    Change(String, Change),
    Away(Gap),
    Levels(Levels),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Gap {
    from: Timestamp,
    to: Timestamp,
}

impl Past {
    /// Takes in a report that was made at `now`, when the sidecar had run for `elapsed`.
    pub(super) fn record(&mut self, report: &Report, now: Timestamp, elapsed: Duration) {
        let trusts_clock = elapsed >= CLOCK_SETTLES && now >= CLOCK_WAS_SET;
        if trusts_clock && self.seen.is_some_and(|seen| seen > now) {
            self.pull_back_to(now);
        }
        let at = self.present(now);
        let began = *self.began.get_or_insert(at);
        if let Some(gap) = self.silence_until(at) {
            self.add(Entry::Away(gap));
        }
        self.seen = Some(at);

        for (name, verdict) in Verdict::all_of(report) {
            self.add_verdict(name, Change { at, verdict }, began);
        }
        let is_gone = |track: &&Track| report.checks().all(|(name, _)| name != track.name);
        let gone =
            self.tracks.iter().filter(is_gone).filter(|it| !it.stands_at(&Verdict::absent()));
        for name in gone.map(|track| track.name.clone()).collect::<Vec<_>>() {
            self.add(Entry::Change(name, Change { at, verdict: Verdict::absent() }));
        }

        if let Some(closed) = levels::add(&mut self.levels, Levels::of(report, at)) {
            self.note_unsaved(Entry::Levels(closed));
            if trusts_clock {
                self.forget_the_old(at);
            }
        }
    }

    /// Gives each check the `since` that it had before the sidecar's restart, if it has not changed.
    pub(super) fn carry_since(&self, report: &mut Report) {
        for (name, check) in report.readiness.checks.iter_mut() {
            let track = self.tracks.iter().find(|track| track.name == name);
            if let Some(since) = track.and_then(|track| track.since(check)) {
                check.since = check.since.min(Some(since));
            }
        }
    }

    fn add_verdict(&mut self, name: &str, change: Change, began: Timestamp) {
        if let Some(track) = self.tracks.iter_mut().find(|track| track.name == name) {
            if track.take_back_early_ok(&change, began) {
                self.unsaved = None;
            }
            if track.confirm(&change.verdict) {
                return;
            }
        }
        self.add(Entry::Change(name.into(), change));
    }

    fn add(&mut self, entry: Entry) {
        self.note_unsaved(entry.clone());
        match entry {
            Entry::Change(name, change) => {
                let Some(track) = self.tracks.iter_mut().find(|track| track.name == name) else {
                    return self.tracks.push(Track::new(name, change));
                };
                let doubted = track.doubted_from.take().map(|from| Gap { from, to: change.at });
                track.push(change);
                doubted.into_iter().for_each(|gap| self.add(Entry::Away(gap)));
            }
            Entry::Away(gap) => self.add_gap(gap),
            Entry::Levels(levels) => drop(levels::add(&mut self.levels, levels)),
        }
    }

    /// Keeps the gaps in order, and joins those that overlap.
    fn add_gap(&mut self, Gap { mut from, mut to }: Gap) {
        if from >= to {
            return;
        }
        let first = self.gaps.partition_point(|gap| gap.to <= from);
        for gap in self.gaps.drain(first..self.gaps.partition_point(|gap| gap.from < to)) {
            (from, to) = (from.min(gap.from), to.max(gap.to));
        }
        self.gaps.insert(first, Gap { from, to });
        // What lies between the two oldest becomes unknown. A gap must never pass for uptime.
        if self.gaps.len() > MAX_GAPS
            && let Some(oldest) = self.gaps.pop_front()
            && let Some(next) = self.gaps.front_mut()
        {
            next.from = oldest.from;
        }
    }

    fn note_unsaved(&mut self, entry: Entry) {
        match &mut self.unsaved {
            Some(unsaved) if unsaved.len() < MAX_UNSAVED => unsaved.push(entry),
            unsaved => *unsaved = None,
        }
    }

    /// Time stands still while the clock is behind what is already recorded.
    fn present(&self, now: Timestamp) -> Timestamp {
        self.seen.map_or(now, |seen| seen.max(now))
    }

    /// The time since the latest report, if that is too long to vouch for.
    fn silence_until(&self, to: Timestamp) -> Option<Gap> {
        let is_long = |from: &Timestamp| to.duration_since(*from).unsigned_abs() > STALE_AFTER;
        self.seen.filter(is_long).map(|from| Gap { from, to })
    }

    /// The clock has been set back. What it had dated later keeps its order, and is dated `now`.
    fn pull_back_to(&mut self, now: Timestamp) {
        self.tracks.iter_mut().for_each(|track| track.pull_back_to(now));
        self.end_gaps_at(now);
        self.levels.retain(|levels| levels.start <= now);
        self.began = self.began.min(Some(now));
        self.seen = Some(now);
        self.unsaved = None;
    }

    fn end_gaps_at(&mut self, end: Timestamp) {
        self.gaps.retain(|gap| gap.from < end);
        self.gaps.iter_mut().for_each(|gap| gap.to = gap.to.min(end));
    }

    fn forget_the_old(&mut self, now: Timestamp) {
        let oldest = Range::LONGEST.start(now);
        self.tracks.iter_mut().for_each(|track| track.forget_before(oldest));
        self.gaps.retain(|gap| gap.to > oldest);
        levels::thin_out(&mut self.levels, now);
    }
}

fn before(time: Timestamp, seconds: i64) -> Timestamp {
    time.checked_sub(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MIN)
}

#[cfg(test)]
mod tests;
