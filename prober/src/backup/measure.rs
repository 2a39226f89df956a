//! How much of something an agent has just now. All of it is cheap enough for every run.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use readiness_probes::files::{self, ReadError};
use readiness_probes::{DatabaseFault, query_database};
use rusqlite::Connection;
use serde::de::IgnoredAny;
use walkdir::WalkDir;

use super::integrity::{self, or_nothing};
use crate::target::Measure;

const MOST_NAMES: usize = 2000;
const SKILL_DEPTH: usize = 5;
/// A larger file is not read to be counted or judged.
pub(super) const MAX_READ_BYTES: u64 = 16 << 20;
/// A file this short has only a line's end.
const BLANK_BYTES: u64 = 2;

pub(super) enum Amount {
    Count(u64),
    /// The name of each thing, by its id.
    Names(BTreeMap<String, String>),
    Missing,
    /// With how.
    Damaged(String),
    /// It cannot be told just now, which is no loss.
    Unknown,
}

/// Only the messages up to the Unix time `until` count, so that new ones hide no loss.
pub(super) fn amount(path: &Path, measure: &Measure, until: Option<f64>) -> Amount {
    match path.metadata().map_err(|error| error.kind()) {
        Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => return Amount::Missing,
        Err(_) => return Amount::Unknown,
        Ok(_) => {}
    }
    match measure {
        Measure::Home(_) => Amount::Count(1),
        Measure::Conversations(query) => in_database(path, |connection| {
            let count = connection.query_row(query, [until.unwrap_or(f64::MAX)], |it| it.get(0));
            or_nothing::<i64>(count).map(|it| Amount::Count(it.unsigned_abs()))
        }),
        Measure::Rows => in_database(path, |it| integrity::rows(it).map(Amount::Count)),
        Measure::Memories if path.is_dir() => memories(path).map_or(Amount::Unknown, Amount::Count),
        Measure::Memories | Measure::File => match files::read_limited(path, MAX_READ_BYTES) {
            Ok(content) if is_ruin(&path.to_string_lossy(), &content) => Amount::Count(0),
            Ok(content) => Amount::Count(content.len() as u64),
            Err(_) => Amount::Unknown,
        },
        Measure::Skills => skills(path).map_or(Amount::Unknown, Amount::Names),
        Measure::JobsInDatabase(query) => in_database(path, |it| names(it, query, [])),
        Measure::JobsInFile(query) => match files::read_text(path, MAX_READ_BYTES) {
            Ok(text) => Connection::open_in_memory()
                .and_then(|it| names(&it, query, [text]))
                .unwrap_or(Amount::Unknown),
            Err(ReadError::Missing | ReadError::NotAFile) => Amount::Missing,
            Err(_) => Amount::Unknown,
        },
    }
}

/// Whether it is empty, zeroed, or JSON that does not parse.
pub(super) fn is_ruin(name: &str, content: &[u8]) -> bool {
    content.iter().all(|it| *it == 0 || it.is_ascii_whitespace())
        || name.ends_with(".json")
            && serde_json::from_str::<IgnoredAny>(&files::text(content)).is_err()
}

fn names(
    connection: &Connection,
    sql: &str,
    parameters: impl rusqlite::Params,
) -> rusqlite::Result<Amount> {
    let all = connection.prepare(sql).and_then(|mut query| {
        query.query_map(parameters, |row| row.try_into())?.take(MOST_NAMES).collect()
    });
    or_nothing(all).map(Amount::Names)
}

fn in_database(path: &Path, query: impl FnOnce(&Connection) -> rusqlite::Result<Amount>) -> Amount {
    match query_database(path, query) {
        Ok(amount) => amount,
        Err(DatabaseFault::Damaged(how)) => Amount::Damaged(how.to_string()),
        Err(DatabaseFault::Unknown) => Amount::Unknown,
    }
}

fn memories(path: &Path) -> Option<u64> {
    let mut bytes = 0;
    for entry in WalkDir::new(path).into_iter().take(10 * MOST_NAMES) {
        let file = entry.ok()?.path().metadata().ok().filter(|it| it.is_file());
        bytes += file.map(|it| it.len()).filter(|it| *it > BLANK_BYTES).unwrap_or(0);
    }
    Some(bytes)
}

/// A skill is known by its folder's name alone, so one that is moved, or put in an archive, is not lost.
fn skills(path: &Path) -> Option<BTreeMap<String, String>> {
    let mut walk = WalkDir::new(path).min_depth(1).max_depth(SKILL_DEPTH).into_iter();
    let mut found = BTreeMap::new();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Err(error) if error.depth() == 0 => return None,
            Err(_) => continue,
            Ok(entry) => entry,
        };
        let is_skill = !entry.file_type().is_file()
            && entry.path().join("SKILL.md").metadata().is_ok_and(|it| it.len() > 0);
        if is_skill && found.len() < MOST_NAMES {
            let name = entry.file_name().to_string_lossy().into_owned();
            found.insert(name.clone(), name);
        }
        if is_skill && entry.file_type().is_dir() {
            walk.skip_current_dir();
        }
    }
    Some(found)
}
