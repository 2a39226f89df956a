//! Whether a database is sound, and how much it holds.

use anyhow::{Result, anyhow};
use rusqlite::{Connection, ErrorCode};
use serde::{Deserialize, Serialize};

use super::manifest::History;
use crate::sys::console::one_line;

/// A table is counted only so far, which keeps the count cheap enough for every run.
const MOST_ROWS: u32 = 10_000;
/// SQLite has these words for an index that disagrees with its table, and that `REINDEX` mends.
const OF_STALE_INDEX: [&str; 4] =
    ["missing from index", "entries in index", "entry in index", "differ from index"];

/// The database is at fault, and not the disk or a lock.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Corrupt(pub String);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub rows: u64,
    /// For a database that has conversations.
    pub history: Option<History>,
    /// How many of its messages the agent is not about to prune.
    pub lasting: u64,
    pub note: Option<String>,
}

/// Runs SQLite's integrity check on each table that has pages of its own. That leaves out whether a full-text
/// index agrees with its text, on which versions of SQLite differ. Returns whether an ordinary index is stale.
pub(super) fn check(connection: &Connection) -> Result<bool> {
    let mut has_stale_index = false;
    // The check of the schema's own table covers the free pages too.
    for table in tables(connection).map_err(blame)?.into_iter().chain(["sqlite_master".into()]) {
        let sql = format!("PRAGMA integrity_check({table})");
        let verdicts = match texts(connection, &sql) {
            // It needs a collation or a function that only the agent has.
            Err(error) if is_about_the_sql(&error) => read_rows(connection, &table),
            verdicts => verdicts,
        };
        for verdict in verdicts.map_err(blame)?.iter().filter(|it| *it != "ok") {
            let is_of_index = |line: &str| OF_STALE_INDEX.iter().any(|it| line.contains(it));
            let mut lines = verdict.lines().filter(|it| !it.starts_with("***"));
            if let Some(line) = lines.find(|it| !is_of_index(it)) {
                let how = format!("it fails SQLite's integrity check: {}", one_line(line, 100));
                return Err(Corrupt(how).into());
            }
            has_stale_index = true;
        }
    }
    Ok(has_stale_index)
}

/// With `history`, it also counts the conversations. A database that lacks their tables has none.
pub(super) fn tally(connection: &Connection, history: Option<&str>) -> Result<Tally> {
    let mut tally = Tally { rows: rows(connection).map_err(blame)?, ..Tally::default() };
    if let Some(query) = history {
        let counted = connection.query_row(query, [], |row| {
            let count = |column| row.get::<_, i64>(column).map(i64::unsigned_abs);
            let last_message = row.get(2).unwrap_or_default();
            Ok((History { conversations: count(0)?, messages: count(1)?, last_message }, count(3)?))
        });
        let (history, lasting) = or_nothing(counted).map_err(blame)?;
        (tally.history, tally.lasting) = (Some(history), lasting);
    }
    Ok(tally)
}

pub(super) fn rows(connection: &Connection) -> rusqlite::Result<u64> {
    let count = |table| {
        let sql =
            format!("SELECT count(*) FROM (SELECT 1 FROM {table} NOT INDEXED LIMIT {MOST_ROWS})");
        or_nothing(connection.query_row(&sql, [], |row| row.get::<_, u32>(0))).map(u64::from)
    };
    tables(connection)?.into_iter().map(count).sum()
}

/// The first column of a query.
fn texts(connection: &Connection, sql: &str) -> rusqlite::Result<Vec<String>> {
    let text = |row: &rusqlite::Row<'_>| {
        Ok(String::from_utf8_lossy(row.get_ref(0)?.as_bytes().unwrap_or_default()).into_owned())
    };
    connection.prepare(sql)?.query_map([], text)?.collect()
}

/// A statement that does not fit the database finds nothing.
pub(super) fn or_nothing<T: Default>(result: rusqlite::Result<T>) -> rusqlite::Result<T> {
    result.or_else(|error| if is_about_the_sql(&error) { Ok(T::default()) } else { Err(error) })
}

/// Their names, quoted.
fn tables(connection: &Connection) -> rusqlite::Result<Vec<String>> {
    let sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0";
    let names = texts(connection, sql)?;
    Ok(names.iter().map(|it| format!("\"{}\"", it.replace('"', "\"\""))).collect())
}

fn read_rows(connection: &Connection, table: &str) -> rusqlite::Result<Vec<String>> {
    let read = || {
        let mut query = connection.prepare(&format!("SELECT * FROM {table} NOT INDEXED"))?;
        query.query_map([], |_| Ok(()))?.collect()
    };
    or_nothing::<()>(read()).map(|()| Vec::new())
}

/// The statement does not fit this database, which is no sign of damage.
fn is_about_the_sql(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code().is_none_or(|code| code == ErrorCode::Unknown)
}

pub(super) fn blame(error: rusqlite::Error) -> anyhow::Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            Corrupt("SQLite finds it malformed".into()).into()
        }
        _ => anyhow!("{error}"),
    }
}
