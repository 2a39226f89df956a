//! Which snapshots are kept.

use std::collections::{HashMap, HashSet};
use std::fs;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::catalog::{self, DRAFT_PREFIX, Snapshot};
use crate::target::Retention;

/// The one from before an upgrade must outlast the next daily one.
const ALL_KEPT_FOR: SignedDuration = SignedDuration::from_hours(48);
/// Even so, no more than this many are kept for their youth.
const MOST_RECENT: usize = 50;
/// A loss of a tenth of the messages is not paged, but a person has this long to notice it.
const LARGER_KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Those with no good database still have the agent's other files.
const FAULTY_KEPT: usize = 2;

/// Deletes what `new` has made needless. `earlier` is newest first. Call it with the lock held.
pub(super) fn prune(new: &Snapshot, earlier: &[Snapshot], retention: Retention) {
    for old in expired(new, earlier, retention) {
        // The rename makes it vanish whole.
        let _ =
            fs::rename(&old.path, old.path.with_file_name(format!("{DRAFT_PREFIX}{}", old.id())));
    }
    new.path.parent().inspect(|folder| catalog::remove_drafts(folder));
}

fn expired<'a>(
    new: &'a Snapshot,
    earlier: &'a [Snapshot],
    retention: Retention,
) -> Vec<&'a Snapshot> {
    let all = || std::iter::once(new).chain(earlier);
    let messages = |it: &Snapshot| it.manifest.history.map_or(0, |it| it.messages);
    let age = |it: &Snapshot| new.manifest.made.duration_since(it.manifest.made);
    let is_much_larger = |it: &Snapshot| {
        messages(it) - messages(it) / 10 > messages(new) && age(it) < LARGER_KEPT_FOR
    };
    let last_resort = [
        all().find(|it| is_regular(it)),
        all().find(|it| it.is_baseline()),
        all().find(|it| it.is_baseline() && is_much_larger(it)),
        Some(new),
    ];
    // Only a good snapshot takes the place of a good one, and only one with a database that of one with a database.
    let is_replaceable = |it: &Snapshot| {
        last_resort.iter().flatten().all(|kept| kept.path != it.path)
            && new.is_good() >= it.is_good()
            && new.has_good_database() >= it.has_good_database()
    };
    let (mut of_good, mut of_usable, mut faulty) = (Schedule::default(), Schedule::default(), 0);
    let mut is_wanted = |(index, it): &(usize, &Snapshot)| {
        if !it.is_good() && !it.has_good_database() {
            faulty += 1;
            return faulty <= FAULTY_KEPT;
        }
        let is_usable = !it.manifest.before_restore && of_usable.takes(it.manifest.made, retention);
        let is_good = is_regular(it) && of_good.takes(it.manifest.made, retention);
        is_good || is_usable || *index < MOST_RECENT && age(it) < ALL_KEPT_FOR
    };
    let (mut kept, mut expired) = (Vec::new(), Vec::new());
    for each in all().enumerate() {
        if is_wanted(&each) || !is_replaceable(each.1) { &mut kept } else { &mut expired }
            .push(each.1);
    }
    while stored_bytes(kept.iter().copied()) > retention.max_bytes {
        let faulty = kept.iter().rposition(|it| is_replaceable(it) && !it.is_good());
        let Some(oldest) = faulty.or(kept.iter().rposition(|it| is_replaceable(it))) else { break };
        expired.push(kept.remove(oldest));
    }
    expired
}

fn is_regular(snapshot: &Snapshot) -> bool {
    snapshot.is_good() && !snapshot.manifest.before_restore
}

/// The days and the weeks that have their snapshot.
#[derive(Default)]
struct Schedule {
    days: HashSet<jiff::civil::Date>,
    weeks: HashSet<(i16, i8)>,
}

impl Schedule {
    /// Offer it the newest first.
    fn takes(&mut self, made: Timestamp, retention: Retention) -> bool {
        let day = TimeZone::UTC.to_datetime(made).date();
        let week = (day.iso_week_date().year(), day.iso_week_date().week());
        let is_daily = self.days.len() < retention.daily as usize && self.days.insert(day);
        let is_weekly = self.weeks.len() < retention.weekly as usize && self.weeks.insert(week);
        is_daily || is_weekly
    }
}

pub(super) fn stored_bytes<'a>(snapshots: impl IntoIterator<Item = &'a Snapshot>) -> u64 {
    let pieces = snapshots.into_iter().flat_map(|it| &it.manifest.files).flat_map(|it| &it.pieces);
    let distinct: HashMap<_, _> = pieces.map(|it| (&it.sha256, it.stored_bytes)).collect();
    distinct.into_values().fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::super::manifest::{Entry, History, Manifest, Piece};
    use super::*;

    const USUAL: Retention = Retention { daily: 7, weekly: 4, max_bytes: u64::MAX };

    /// One that is so many hours older than a Sunday noon, with a piece of 10 bytes that no other has.
    fn snapshot(hours: i64, is_good: bool) -> Snapshot {
        let now: Timestamp = "2026-03-01T12:00:00Z".parse().unwrap();
        let pieces = vec![Piece { sha256: hours.to_string(), stored_bytes: 10 }];
        let manifest = Manifest {
            made: now - SignedDuration::from_hours(hours),
            reason: String::new(),
            before_restore: false,
            kind: String::new(),
            home: "/".into(),
            database: "a".into(),
            companions: Vec::new(),
            history: Some(History::default()),
            has_lost_history: !is_good,
            faults: if is_good { vec![] } else { vec![String::new()] },
            skipped: vec![],
            files: vec![Entry { path: "a".into(), bytes: 1, mode: 0, is_database: true, pieces }],
        };
        Snapshot { path: hours.to_string().into(), manifest, damage: Default::default() }
    }

    /// The ages of those that are kept. A negative age stands for one that is not good.
    fn kept(ages: impl IntoIterator<Item = i64>, retention: Retention) -> Vec<i64> {
        let ages: Vec<_> = ages.into_iter().collect();
        let all: Vec<_> = ages.iter().map(|age| snapshot(age.abs(), *age >= 0)).collect();
        let expired = expired(&all[0], &all[1..], retention);
        ages.into_iter()
            .filter(|age| expired.iter().all(|it| it.id() != age.abs().to_string()))
            .collect()
    }

    #[test]
    fn two_days_are_kept_whole_and_then_one_a_day_and_one_a_week() {
        let days = |days: &[i64]| days.iter().map(|day| day * 24).collect::<Vec<_>>();
        assert_eq!(
            kept((0..60).map(|day| day * 24), USUAL),
            days(&[0, 1, 2, 3, 4, 5, 6, 7, 14, 21])
        );
        assert_eq!(kept([0, 1, 2, 47, 49, 50], USUAL), [0, 1, 2, 47]);
        assert_eq!(kept(days(&[0, 400, 800]), USUAL), days(&[0, 400, 800]));
    }

    #[test]
    fn the_cap_takes_the_oldest_but_never_the_last_good_one() {
        let cap = |max_bytes| Retention { max_bytes, ..USUAL };
        assert_eq!(kept([0, 24, 48, 72], cap(25)), [0, 24]);
        assert_eq!(kept([0, -1, 24, 48], cap(35)), [0, 24, 48]);
        assert_eq!(kept([0, 24], cap(1)), [0]);
    }

    #[test]
    fn neither_a_smaller_database_nor_the_lack_of_one_pushes_out_the_last_whole_one() {
        let tiny = Retention { max_bytes: 1, ..USUAL };
        let mut all = [0, 1, 2].map(|hours| snapshot(hours, true));
        all[2].manifest.history = Some(History { messages: 100, ..History::default() });
        let ids = |all: &[Snapshot]| {
            expired(&all[0], &all[1..], tiny).iter().map(|it| it.id()).collect::<Vec<_>>()
        };
        assert_eq!(ids(&all), ["1"]);
        all[0] = snapshot(0, false);
        all.iter_mut().for_each(|it| drop(it.damage.insert("another file".into(), String::new())));
        assert!(ids(&all).is_empty());
    }

    #[test]
    fn one_that_is_not_good_pushes_out_no_good_one() {
        let nothing = Retention { daily: 0, weekly: 0, max_bytes: 1 };
        assert_eq!(kept([-1, -2, -3, 2400, 4800], nothing), [-1, 2400, 4800]);
        assert_eq!(kept([-1, -2, -3, -4, 2400], USUAL), [-1, -2, 2400]);
    }
}
