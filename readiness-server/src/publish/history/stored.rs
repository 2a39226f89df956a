//! The past as entries, on its way to and from a store.

use jiff::Timestamp;
use readiness_api::internal::{MAX_PLATFORMS, plain_name};

use super::{Entry, Gap, Past};

/// Room for the checks of later releases.
const MAX_CHECKS: usize = 64;

/// What a store must write to be up to date.
pub(crate) enum Unsaved {
    /// With the time of the latest report.
    Entries(Vec<Entry>, Option<Timestamp>),
    Everything(Box<Past>),
}

impl Past {
    /// Takes a stored entry, unless it holds what no sidecar would have written. No such text is served.
    pub(crate) fn load(&mut self, entry: Entry) -> bool {
        let at = match &entry {
            Entry::Change(name, change) => {
                let platforms = &change.verdict.platforms;
                let is_plain = platforms.len() <= MAX_PLATFORMS
                    && platforms.iter().chain([name]).all(|it| plain_name(it).is_some());
                let is_known = self.tracks.iter().any(|track| track.name == *name);
                if !is_plain || (!is_known && self.tracks.len() == MAX_CHECKS) {
                    return false;
                }
                change.at
            }
            Entry::Away(gap) => gap.to,
            Entry::Levels(levels) => levels.start,
        };
        self.was_seen_at(at);
        self.add(entry);
        true
    }

    pub(crate) fn was_seen_at(&mut self, time: Timestamp) {
        self.seen = self.seen.max(Some(time));
    }

    pub(crate) fn seen(&self) -> Option<Timestamp> {
        self.seen
    }

    /// Loading these gives this past again.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> {
        let changes = self.tracks.iter().flat_map(|track| {
            track.changes.iter().map(|change| Entry::Change(track.name.clone(), change.clone()))
        });
        let gaps = self.gaps.iter().copied().map(Entry::Away);
        changes.chain(gaps).chain(self.levels.iter().copied().map(Entry::Levels))
    }

    /// Puts what earlier runs have stored before what this one has seen. The time between is unknown.
    pub(in crate::publish) fn resume(&mut self, stored: Self) {
        let recent = std::mem::replace(self, stored);
        if let (Some(from), Some(to)) = (self.seen, recent.began) {
            self.add(Entry::Away(Gap { from, to }));
        }
        for mut entry in recent.entries() {
            if let Entry::Change(_, change) = &mut entry {
                change.at = self.present(change.at);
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
