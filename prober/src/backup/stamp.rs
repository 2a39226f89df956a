//! Telling that a file has not changed, without reading it.

use std::fs::{self, File, Metadata};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::database::beside;

/// A file's times advance in steps, so two writes that are closer than this can leave the same time.
const TICK: Duration = Duration::from_millis(20);
/// The same, on a file system that keeps whole seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// Changes with any write to a file, and with its mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(u64);

impl Stamp {
    /// There is none for a file that was written so lately that the next write might not show.
    pub(super) fn of(metadata: &Metadata) -> Option<Stamp> {
        is_at_rest(metadata).then(|| Stamp::from(&[marks(metadata)]))
    }

    /// Covers the database's WAL too.
    pub(super) fn of_database(path: &Path) -> Option<Stamp> {
        let file = fs::metadata(path).ok().filter(is_at_rest)?;
        let Some(wal) = fs::metadata(beside(path, "-wal")).ok().filter(|it| it.len() > 0) else {
            return Stamp::of(&file);
        };
        // Under root, each opening of a WAL sets its owner, which is no change.
        let [length, modified, ..] = marks(&wal);
        let written = Timestamp::try_from(wal.modified().ok()?).ok()?;
        is_past(written).then(|| Stamp::from(&[marks(&file), [length, modified, 0, 0]]))
    }

    fn from(marks: &[[i128; 4]]) -> Stamp {
        let bytes: Vec<_> = marks.as_flattened().iter().flat_map(|it| it.to_le_bytes()).collect();
        Stamp(Sha256::digest(bytes).iter().take(8).fold(0, |sum, it| sum << 8 | u64::from(*it)))
    }
}

/// Whether an open file is still as it was `before` it was read.
pub(super) fn has_stayed(file: &File, before: &Metadata) -> bool {
    if !is_at_rest(before) {
        std::thread::sleep(TICK);
    }
    file.metadata().is_ok_and(|after| marks(&after) == marks(before))
}

pub(super) fn modified(metadata: &Metadata) -> Option<Timestamp> {
    Timestamp::try_from(metadata.modified().ok()?).ok()
}

fn is_at_rest(metadata: &Metadata) -> bool {
    changed(metadata).is_some_and(is_past)
}

fn is_past(time: Timestamp) -> bool {
    let tick = if time.subsec_nanosecond() == 0 { COARSE_TICK } else { TICK };
    Timestamp::now().duration_since(time).unsigned_abs() >= tick
}

fn marks(metadata: &Metadata) -> [i128; 4] {
    let [modified, changed] =
        [modified(metadata), changed(metadata)].map(|it| it.map_or(0, |it| it.as_nanosecond()));
    #[cfg(unix)]
    let number = std::os::unix::fs::MetadataExt::ino(metadata).into();
    #[cfg(not(unix))]
    let number = 0;
    [metadata.len().into(), modified, changed, number]
}

#[cfg(unix)]
fn changed(metadata: &Metadata) -> Option<Timestamp> {
    use std::os::unix::fs::MetadataExt;
    Timestamp::new(metadata.ctime(), metadata.ctime_nsec().try_into().ok()?).ok()
}

#[cfg(not(unix))]
fn changed(metadata: &Metadata) -> Option<Timestamp> {
    modified(metadata)
}
