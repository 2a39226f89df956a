//! Which snapshots are kept.

use std::collections::HashSet;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::catalog::{self, Snapshot};
use super::manifest::Manifest;
use super::space::DiskUse;
use crate::target::Retention;

/// Every snapshot is kept for this long, so the one from before an upgrade is still there.
const ALL_KEPT_FOR: SignedDuration = SignedDuration::from_hours(48);
/// The most snapshots that the 48-hour rule keeps.
const MOST_RECENT: usize = 50;
/// A loss of a tenth of the messages is not paged, but a person has this long to notice it.
const LARGER_KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);
/// An older build may refuse the data of a newer one, so its last snapshot is the only way back.
const OLD_VERSION_KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The snapshots of earlier versions that `new` is to keep. `earlier` is newest first.
pub(super) fn before_upgrades(new: &Manifest, earlier: &[Snapshot]) -> Vec<(String, Timestamp)> {
    let mut kept =
        earlier.first().map(|it| it.manifest.before_upgrades.clone()).unwrap_or_default();
    kept.retain(|(_, since)| new.made.duration_since(*since) < OLD_VERSION_KEPT_FOR);
    let version = |it: &Snapshot| it.manifest.gateway_version.clone();
    let old = earlier.iter().find_map(version);
    if old.is_some() && new.gateway_version.is_some() && new.gateway_version != old {
        let of_old = || earlier.iter().filter(|it| version(it) == old);
        // The last good one may be much older than the last one that is only incomplete.
        let sound = of_old().find(|it| it.is_sound() && !it.manifest.before_restore);
        let last = [sound.or(of_old().next()), of_old().find(|it| is_regular(it))];
        kept.extend(last.into_iter().flatten().map(|it| (it.id(), new.made)));
        kept.dedup();
    }
    kept
}

/// Deletes what `new` has made needless. `earlier` is newest first. Call it with the lock held.
pub(super) fn prune(new: &Snapshot, earlier: &[Snapshot], retention: Retention) {
    let mut disk = DiskUse::default();
    let together = |it: &Snapshot| {
        disk.add(&it.path);
        disk.total
    };
    expired(new, earlier, retention, together).iter().for_each(|old| catalog::remove(&old.path));
}

/// `together` gives what a snapshot takes up with all those that it was given before.
fn expired<'a>(
    new: &'a Snapshot,
    earlier: &'a [Snapshot],
    retention: Retention,
    mut together: impl FnMut(&Snapshot) -> u64,
) -> Vec<&'a Snapshot> {
    let all = || std::iter::once(new).chain(earlier);
    let age = |it: &Snapshot| new.manifest.made.duration_since(it.manifest.made);
    let needed = last_resorts(new, earlier);
    // Those with a flaw have a schedule of their own, so that they push out no good one.
    let (mut of_good, mut of_any) = (Schedule::default(), Schedule::default());
    let (mut wanted, mut expired) = (Vec::new(), Vec::new());
    for (index, it) in all().enumerate() {
        let is_due = !it.manifest.before_restore && of_any.takes(it.manifest.made, retention);
        let is_good = is_regular(it) && of_good.takes(it.manifest.made, retention);
        let is_recent = index < MOST_RECENT && age(it) < ALL_KEPT_FOR;
        if needed.iter().all(|kept| kept.path != it.path) {
            if is_due || is_good || is_recent { &mut wanted } else { &mut expired }.push(it);
        }
    }
    let mut counted = HashSet::new();
    let distinct = needed.into_iter().filter(|it| counted.insert(&it.path));
    distinct.map(&mut together).for_each(drop);
    wanted.sort_by_key(|it| !it.is_good());
    expired.extend(wanted.into_iter().skip_while(|it| together(it) <= retention.max_bytes));
    expired
}

/// Those that are kept whatever their age and size: the last good copy of anything is among them.
fn last_resorts<'a>(new: &'a Snapshot, earlier: &'a [Snapshot]) -> Vec<&'a Snapshot> {
    let usable = || std::iter::once(new).chain(earlier).filter(|it| !it.manifest.before_restore);
    let messages = |it: &Snapshot| it.manifest.history.map_or(0, |it| it.messages);
    let is_much_larger = |it: &Snapshot| {
        messages(it) - messages(it) / 10 > messages(new)
            && new.manifest.made.duration_since(it.manifest.made) < LARGER_KEPT_FOR
    };
    let whole = [
        Some(new),
        usable().find(|it| it.is_good()),
        usable().find(|it| it.is_sound()),
        usable().find(|it| it.is_baseline()),
        usable().find(|it| it.is_baseline() && is_much_larger(it)),
    ];
    let of_flaws =
        new.manifest.flaws.iter().map(|flaw| usable().find(|it| !it.has_flaw_at(&flaw.path)));
    let kept = new.manifest.before_upgrades.iter();
    let of_versions = kept.map(|(id, _)| earlier.iter().find(|it| it.id() == *id));
    whole.into_iter().chain(of_flaws).chain(of_versions).flatten().collect()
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

#[cfg(test)]
mod tests {
    use super::super::manifest::{Flaw, FlawKind, History};
    use super::*;

    const USUAL: Retention = Retention { daily: 7, weekly: 4, max_bytes: u64::MAX };

    fn loss_of(path: &str) -> Flaw {
        Flaw { path: path.into(), kind: FlawKind::Lost, text: String::new() }
    }

    /// One that is so many hours older than a Sunday noon.
    fn snapshot(hours: i64, is_good: bool) -> Snapshot {
        let now: Timestamp = "2026-03-01T12:00:00Z".parse().unwrap();
        let manifest = Manifest {
            made: now - SignedDuration::from_hours(hours),
            database: "a".into(),
            history: Some(History::default()),
            flaws: if is_good { vec![] } else { vec![loss_of("a")] },
            ..Manifest::default()
        };
        Snapshot { path: hours.to_string().into(), manifest, damage: Default::default() }
    }

    /// The ids of those that expire, if each takes up 10 bytes.
    fn ids(all: &[Snapshot], retention: Retention) -> Vec<String> {
        let mut total = 0;
        let together = |_: &Snapshot| {
            total += 10;
            total
        };
        expired(&all[0], &all[1..], retention, together).iter().map(|it| it.id()).collect()
    }

    /// The ages of those that are kept. A negative age stands for one that is not good.
    fn kept(ages: impl IntoIterator<Item = i64>, retention: Retention) -> Vec<i64> {
        let ages: Vec<_> = ages.into_iter().collect();
        let all: Vec<_> = ages.iter().map(|age| snapshot(age.abs(), *age >= 0)).collect();
        let expired = ids(&all, retention);
        ages.into_iter().filter(|age| !expired.contains(&age.abs().to_string())).collect()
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
    fn the_last_one_of_an_old_version_is_kept_for_thirty_days_after_the_upgrade() {
        let mut all: Vec<Snapshot> = Vec::new();
        for day in (0..=40).rev() {
            let mut new = snapshot(day * 24, true);
            new.manifest.gateway_version = Some(if day > 35 { "1" } else { "2" }.into());
            new.manifest.before_upgrades = before_upgrades(&new.manifest, &all);
            all.insert(0, new);
            let expired = ids(&all, Retention { daily: 0, weekly: 0, max_bytes: 1 });
            all.retain(|it| !expired.contains(&it.id()));
            let has_last_old = all.iter().any(|it| it.id() == (36 * 24).to_string());
            assert_eq!(has_last_old, (6..=36).contains(&day), "{day}");
        }
    }

    #[test]
    fn a_smaller_database_does_not_push_out_the_last_whole_one() {
        let mut all = [0, 1, 2].map(|hours| snapshot(hours, true));
        all[2].manifest.history = Some(History { messages: 100, ..History::default() });
        assert_eq!(ids(&all, Retention { max_bytes: 1, ..USUAL }), ["1"]);
    }

    #[test]
    fn the_last_one_from_before_each_loss_is_kept_whatever_the_limits() {
        let nothing = Retention { daily: 0, weekly: 0, max_bytes: 1 };
        assert_eq!(kept([-1, -2, -3, 2400, 4800], nothing), [-1, 2400]);
        let mut all = [0, 100, 200, 300, 400, 500].map(|hours| snapshot(hours, hours > 300));
        all[..2].iter_mut().for_each(|it| it.manifest.flaws.push(loss_of("skills")));
        assert_eq!(ids(&all, nothing), ["100", "300", "500"]);
    }

    #[test]
    fn incomplete_ones_push_out_no_complete_one() {
        let mut all = [0, 72, 96, 120, 144, 168].map(|hours| snapshot(hours, true));
        let unread = Flaw { kind: FlawKind::Unverified, ..loss_of("notes") };
        all[..3].iter_mut().for_each(|it| it.manifest.flaws.push(unread.clone()));
        assert_eq!(ids(&all, Retention { daily: 2, weekly: 0, ..USUAL }), ["96", "168"]);
        assert_eq!(ids(&all, Retention { max_bytes: 45, ..USUAL }), ["72", "96"]);
    }

    #[test]
    fn those_with_a_lasting_flaw_are_thinned_and_push_out_no_good_one() {
        let two_days = Retention { daily: 2, weekly: 0, ..USUAL };
        assert_eq!(kept([-1, -72, -96, 2400, 2424, 2448], two_days), [-1, -72, 2400, 2424]);
    }
}
