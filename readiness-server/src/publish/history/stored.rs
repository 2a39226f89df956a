//! The past as entries, on its way to and from a store.

use jiff::Timestamp;
use readiness_api::internal::{MAX_PLATFORMS, plain_name};

use super::{Entry, Gap, Past, Range, before};

/// Room for the checks of later releases.
const MAX_CHECKS: usize = 64;

/// What a store must write to be up to date.
pub(crate) enum Unsaved {
    /// With the time of the latest report.
    Entries(Vec<Entry>, Option<Timestamp>),
    Everything(Box<Past>),
}

impl Entry {
    /// When it is due to be written. Levels are written at the end of their period.
    fn due(&self) -> Timestamp {
        match self {
            Self::Change(_, change) => change.at,
            Self::Away(gap) => gap.to,
            Self::Levels(levels) => before(levels.start, -Range::SHORTEST.period_seconds),
        }
    }
}

/// Makes a past of the lines of a store, of which some may be damaged.
///
/// A damaged line may have held a change of any check. So the time is unknown from the line before it to the line
/// after it, and on to the next change of each check that has changed since.
#[derive(Default)]
pub(crate) struct Loader {
    past: Past,
    /// The earliest time of a change that the next line could hold.
    reached: Option<Timestamp>,
    /// Where the damage began, if no good line has followed it.
    lost_from: Option<Timestamp>,
    pub(crate) damaged_lines: u64,
}

impl Loader {
    pub(crate) fn was_seen_at(&mut self, time: Timestamp) {
        self.past.seen = self.past.seen.max(Some(time));
    }

    /// Takes the next line, which is `None` if it cannot be read.
    pub(crate) fn take(&mut self, line: Option<Entry>) {
        let Some(entry) = line.filter(|entry| self.is_plain(entry)) else {
            self.damaged_lines += 1;
            self.lost_from = self.reached;
            for track in &mut self.past.tracks {
                track.doubted_from = track.doubted_from.or(self.reached);
            }
            return;
        };
        let due = entry.due();
        let at = if let Entry::Levels(levels) = &entry { levels.start } else { due };
        self.was_seen_at(at);
        if let Some(from) = self.lost_from.take() {
            // Earlier releases stored one check after another, so there the end of a check may be lost.
            self.past.add_gap(Gap { from, to: if due < from { Timestamp::MAX } else { due } });
        }
        self.reached = if due > at { self.reached.max(Some(at)) } else { Some(at) };
        self.past.add(entry);
    }

    pub(crate) fn finish(mut self) -> Past {
        if let Some(from) = self.lost_from {
            self.past.add_gap(Gap { from, to: Timestamp::MAX });
        }
        // If the first line is damaged too, only the last one says how far the past reaches.
        self.past.seen.into_iter().for_each(|seen| self.past.end_gaps_at(seen));
        self.past
    }

    /// Whether a sidecar could have written it. No other text is served.
    fn is_plain(&self, entry: &Entry) -> bool {
        let Entry::Change(name, change) = entry else { return true };
        let (platforms, tracks) = (&change.verdict.platforms, &self.past.tracks);
        platforms.len() <= MAX_PLATFORMS
            // With a damaged name, a death would pass for a change of some later release's check.
            && (change.verdict.state.is_none() || name == "process")
            && platforms.iter().chain([name]).all(|it| plain_name(it).is_some())
            && (tracks.len() < MAX_CHECKS || tracks.iter().any(|track| track.name == *name))
    }
}

impl Past {
    pub(crate) fn seen(&self) -> Option<Timestamp> {
        self.seen
    }

    /// Loading these gives this past again. They are in order of time, so that the neighbours of a damaged one date it.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> {
        let changes = self.tracks.iter().flat_map(|track| {
            track.changes.iter().map(|change| Entry::Change(track.name.clone(), change.clone()))
        });
        let gaps = self.gaps.iter().copied().map(Entry::Away);
        let levels = self.levels.iter().copied().map(Entry::Levels);
        let mut entries: Vec<_> = changes.chain(gaps).chain(levels).collect();
        entries.sort_by_key(Entry::due);
        entries.into_iter()
    }

    /// Counts the time since the latest report as watched, if it would be so within one run.
    pub(crate) fn carry_on(&mut self, now: Timestamp) {
        if self.silence_until(now).is_none() {
            self.seen = self.seen.map(|seen| seen.max(now));
        }
    }

    /// Puts what earlier runs have stored before what this one has seen. The time between is unknown.
    pub(in crate::publish) fn resume(&mut self, stored: Self) {
        let recent = std::mem::replace(self, stored);
        if let (Some(from), Some(to)) = (self.seen, recent.began) {
            self.add(Entry::Away(Gap { from, to }));
        }
        for mut entry in recent.entries() {
            if let Entry::Change(name, change) = &mut entry {
                change.at = self.present(change.at);
                if self.tracks.iter_mut().any(|it| it.name == *name && it.confirm(&change.verdict))
                {
                    continue;
                }
            }
            self.add(entry);
        }
        self.began = recent.began.map(|began| self.present(began));
        self.seen = self.seen.max(recent.seen);
        self.unsaved = None;
    }

    pub(in crate::publish) fn has_unsaved(&self) -> bool {
        self.unsaved.as_ref().is_none_or(|entries| !entries.is_empty())
    }

    pub(in crate::publish) fn take_unsaved(&mut self, everything: bool) -> Unsaved {
        match self.unsaved.replace(Vec::new()) {
            Some(entries) if !everything => Unsaved::Entries(entries, self.seen),
            _ => Unsaved::Everything(Box::new(self.clone())),
        }
    }
}
