//! Tells the present process's platforms from those that an earlier one left in the state file. Each write
//! merges into the old file, so a platform that was since removed stays listed.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::records::StateFile;
use crate::presence::PlatformEntry;
use crate::process::Identity;

/// How far apart the times of one write can be.
const ONE_WRITE: Duration = Duration::from_secs(2);

/// Goes by what it saw being written, and only otherwise by times, which a clock set back confuses.
#[derive(Default)]
pub(super) struct PlatformFilter {
    /// The process that the file named at the last look.
    writer: Option<Identity>,
    /// Each entry at the last look: its time, and whether it was that process's own.
    seen: BTreeMap<String, (Option<Timestamp>, bool)>,
}

impl PlatformFilter {
    /// The entries of `process`, which wrote `state` and locked the home at `started_at`.
    pub(super) fn own_platforms(
        &mut self,
        state: &StateFile,
        process: Option<Identity>,
        started_at: Option<Timestamp>,
    ) -> BTreeMap<String, PlatformEntry> {
        let record = state.record.as_ref();
        let written = state.updated_at.max(record.map(|record| record.written));
        let writers =
            std::mem::replace(&mut self.writer, record.map(|it| it.identity)).zip(self.writer);
        let is_followed = writers.is_some_and(|(earlier, present)| earlier == present);
        let before = std::mem::take(&mut self.seen);
        let mut platforms = state.platforms.clone().unwrap_or_default();
        platforms.retain(|name, entry| {
            let unchanged =
                before.get(name).filter(|(at, _)| writers.is_some() && *at == entry.updated_at);
            let is_own = match (entry.writer.zip(process), entry.updated_at, unchanged) {
                (Some((writer, process)), ..) if writer == process => true,
                (Some((writer, process)), ..) if writer.pid != process.pid => false,
                (Some((writer, _)), None, _) => writer.start_time == 0,
                (_, None, _) => true,
                (_, _, Some((_, was_own))) => is_followed && *was_own,
                (_, Some(at), None) => {
                    is_followed
                        || started_at.zip(written).is_none_or(|lifetime| is_within(at, lifetime))
                }
            };
            self.seen.insert(name.clone(), (entry.updated_at, is_own));
            is_own
        });
        platforms
    }
}

/// Whether a time fits between a process's start and its last write.
fn is_within(at: Timestamp, (started_at, written): (Timestamp, Timestamp)) -> bool {
    let is_last_write = at.duration_since(written).unsigned_abs() <= ONE_WRITE;
    if started_at.duration_since(written).as_secs_f64() > ONE_WRITE.as_secs_f64() {
        // The clock was set back in between.
        at >= started_at || is_last_write
    } else {
        at >= started_at && (at <= written || is_last_write)
    }
}

#[cfg(test)]
mod tests {
    use readiness_api::PlatformState;

    use super::super::records::Record;
    use super::*;

    /// The names kept of a file that process `pid`, started at `started_at`, last wrote at `written`.
    fn own(
        from: &mut PlatformFilter,
        pid: u32,
        [started_at, written]: [i64; 2],
        all: &[(&str, i64)],
    ) -> String {
        let at = |second| Timestamp::from_second(second).ok();
        let entry = |second| PlatformEntry {
            state: PlatformState::Connected,
            updated_at: at(second),
            ..PlatformEntry::default()
        };
        let platforms =
            all.iter().map(|&(name, second)| (name.to_owned(), entry(second))).collect();
        let identity = Identity { pid, start_time: 1 };
        let (argv, written) = (Vec::new(), at(written).unwrap());
        let record = Record { identity, argv, written, owner: None, has_purpose: false };
        let state =
            StateFile { record: Some(record), platforms: Some(platforms), ..StateFile::default() };
        from.own_platforms(&state, Some(identity), at(started_at)).into_keys().collect()
    }

    #[test]
    fn a_first_look_allows_for_a_clock_set_back_before_or_after_the_start() {
        let first = |lifetime, all| own(&mut PlatformFilter::default(), 1, lifetime, all);
        assert_eq!(first([100, 110], &[("a", 99), ("b", 105)]), "b");
        assert_eq!(first([100, 110], &[("a", 5000), ("b", 105)]), "b");
        assert_eq!(first([5000, 110], &[("a", 4000), ("b", 5005), ("c", 110)]), "bc");
    }

    #[test]
    fn what_was_seen_being_written_outranks_its_time() {
        let watch = &mut PlatformFilter::default();
        assert_eq!(own(watch, 1, [5000, 5005], &[("a", 5005), ("b", 5005)]), "ab");
        assert_eq!(own(watch, 1, [5000, 200], &[("a", 5005), ("b", 100)]), "ab");
        assert_eq!(own(watch, 2, [300, 305], &[("a", 5005), ("b", 305)]), "b");
        assert_eq!(own(watch, 2, [300, 6000], &[("a", 5005), ("b", 305)]), "b");
    }
}
