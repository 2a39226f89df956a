//! Testing the snapshots that are kept, and recording what the disk has spoiled beyond mending.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use readiness_probes::files::FileId;

use super::catalog::Snapshot;
use super::heal::Healer;
use super::index::Group;
use super::pieces::{self, Piece, Reader};
use super::stamp;
use crate::sys::clock::Stopwatch;
use crate::sys::console::Progress;
use crate::sys::fs::replace_file;

/// This empty file in a snapshot has the time of its last test.
const MARK: &str = "tested";
const TESTED_EVERY: Duration = Duration::from_hours(24);
/// Past this much processor time, the other tests wait for the next snapshot.
const BUDGET: Duration = Duration::from_secs(5);

pub(super) struct Scrub<'a> {
    /// The pieces that have proved sound, so that a shared one is read once.
    sound: HashSet<(FileId, String)>,
    healer: Healer<'a>,
    progress: Progress,
}

impl<'a> Scrub<'a> {
    /// A bad piece is mended from `sources`.
    pub(super) fn new(sources: Vec<&'a Snapshot>) -> Self {
        let (sound, progress) = (HashSet::new(), Progress::new("testing"));
        Self { sound, healer: Healer::new(sources), progress }
    }

    /// Tests a snapshot, mends what it can, and records the rest. Call it with the lock held.
    pub(super) fn test(&mut self, snapshot: &Snapshot) -> Result<()> {
        let (mut damage, mut spoiled) = (BTreeMap::new(), Vec::new());
        let read = snapshot.groups().and_then(|groups| {
            for group in groups {
                let group = group?;
                let numbers = 0..group.pieces.len();
                let bad: Vec<_> = numbers.filter(|it| !self.is_sound(&group.pieces[*it])).collect();
                spoiled.extend((!bad.is_empty()).then_some((group, bad)));
            }
            Ok(())
        });
        damage.extend(read.err().map(|cause| (String::new(), format!("it is {cause}"))));
        self.healer.heal(&spoiled);
        spoiled.iter().for_each(|(group, _)| describe(group, &mut damage));
        if damage != snapshot.damage {
            snapshot.record_damage(damage)?;
        }
        // Without the mark it is only tested sooner.
        let _ = replace_file(&snapshot.path.join(MARK), &[], false);
        Ok(())
    }

    fn is_sound(&mut self, piece: &Piece) -> bool {
        let Some(key) = key_of(piece) else { return false };
        self.progress.add(piece.bytes);
        self.sound.contains(&key) || pieces::is_sound(piece) && self.sound.insert(key)
    }
}

/// Tests those of `earlier` that have waited longest. `new` has just been verified, and so has all that they share
/// with it. If its making `has_met_damage`, they are all tested, since that piece may be in any of them.
pub(super) fn test_due(new: &Snapshot, earlier: &[Snapshot], has_met_damage: bool) {
    let each = earlier.iter().map(|it| (untested_for(it), it));
    let mut due: Vec<_> = each.filter(|it| has_met_damage || it.0 >= TESTED_EVERY).collect();
    if due.is_empty() {
        return;
    }
    due.sort_by_key(|it| std::cmp::Reverse(it.0));
    let stopwatch = Stopwatch::start();
    let before = stopwatch.processor_time();
    let mut scrub = Scrub::new(std::iter::once(new).chain(earlier).collect());
    let verified = new.groups().into_iter().flatten().flatten().flat_map(|it| it.pieces);
    scrub.sound.extend(verified.filter_map(|it| key_of(&it)));
    for (_, snapshot) in due {
        // One whose result cannot be recorded stays due, and the new snapshot is good all the same.
        let _ = scrub.test(snapshot);
        if !has_met_damage && stopwatch.processor_time().saturating_sub(before) > BUDGET {
            break;
        }
    }
}

fn untested_for(snapshot: &Snapshot) -> Duration {
    let tested = snapshot.path.join(MARK).metadata().ok().and_then(|it| stamp::modified(&it));
    Timestamp::now().duration_since(tested.unwrap_or(snapshot.manifest.made)).unsigned_abs()
}

fn key_of(piece: &Piece) -> Option<(FileId, String)> {
    Some((FileId::of(&piece.path.metadata().ok()?), piece.sha256.clone()))
}

/// Adds what is wrong with each of the group's files.
fn describe(group: &Group, damage: &mut BTreeMap<String, String>) {
    let (before, mut reader) = (damage.len(), Reader::default());
    for entry in &group.entries {
        let extracted = reader.extract(entry, &group.pieces, io::sink());
        damage.extend(extracted.err().map(|how| (entry.path.clone(), how.to_string())));
    }
    // The first piece may have no file's content, and yet tar needs it.
    let first = group.pieces.first().filter(|it| damage.len() == before && !pieces::is_sound(it));
    if let Some(name) = first.and_then(|it| it.path.file_name()?.to_str()) {
        damage.insert(format!("pieces/{name}"), format!("its piece {name} is damaged"));
    }
}
