//! One short read-only connection, opened so that no file is ever created.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use readiness_api::Detail;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension};

use super::exclusion::Exclusion;
use super::layout::{self, Layout};
use super::locks;
use crate::Options;
use crate::files;
use crate::probe::Finding;

/// OpenClaw has over three hundred tables and indexes.
const MAX_TREES: u32 = 1000;
/// Without a WAL, the gateway cannot commit while we read.
const LIMIT_WITHOUT_WAL: Duration = Duration::from_millis(200);

pub(crate) enum SessionError {
    Fault(Finding),
    /// The time limit was reached, which is no fault.
    Unfinished,
    /// The files changed under us or cannot be opened safely just now. Nothing was learnt.
    Inconclusive,
}

impl From<Finding> for SessionError {
    fn from(finding: Finding) -> Self {
        Self::Fault(finding)
    }
}

impl From<rusqlite::Error> for SessionError {
    fn from(error: rusqlite::Error) -> Self {
        let detail = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt) => Detail::DbCorrupt,
            Some(ErrorCode::NotADatabase) => Detail::DbBadHeader,
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Detail::DbLocked,
            Some(ErrorCode::SystemIoFailure) => Detail::DbCannotOpen,
            Some(ErrorCode::OperationInterrupted) => return Self::Unfinished,
            // Only a writer can recover the WAL's index or roll back a journal, and the gateway will.
            Some(ErrorCode::ReadOnly | ErrorCode::FileLockingProtocolFailed) => {
                return Self::Inconclusive;
            }
            _ => Detail::Unreadable,
        };
        Finding::degraded(detail, format_args!("SQLite: {error}")).into()
    }
}

pub(crate) struct Session(Connection);

impl Session {
    /// Opens the database, does `work` for at most `limit`, and closes it.
    pub(crate) fn run<T>(
        path: &Path,
        options: &Options,
        limit: Duration,
        work: impl FnOnce(&Self) -> Result<T, SessionError>,
    ) -> Result<T, SessionError> {
        let _alone = Exclusion::take(path).ok_or(SessionError::Inconclusive)?;
        let look =
            || Layout::of(path).ok().filter(|it| it.length() > 0).ok_or(SessionError::Inconclusive);
        if options.shares_database {
            // A read-only index would be shared with the gateway's own connections, and stop their writes.
            return work(&Self::open(path, "", limit)?);
        }
        if let Some(kind) = crate::shared_mount(path) {
            let cause = format_args!("{} is on {kind}", layout::name(path));
            return Err(Finding::degraded(Detail::SharedMount, cause).into());
        }
        // Outlives the connection: closing it sooner would drop SQLite's locks.
        let (file, _) =
            files::open(path).map_err(|error| Finding::unread(&layout::name(path), &error))?;
        let first = look()?;
        let header = first.header(&file)?;
        if header.is_wal && !locks::join_readers(&file) {
            return Err(
                Finding::degraded(Detail::DbLocked, "another process has it exclusively").into()
            );
        }
        let layout = look()?;
        let journal = layout::beside(path, "-journal").metadata();
        let (parameters, takes_no_locks) = match (layout.has_wal(), layout.has_shm()) {
            _ if journal.is_ok_and(|journal| !journal.is_file()) => {
                return Err(SessionError::Inconclusive);
            }
            _ if layout.would_change_owners() => return Err(SessionError::Inconclusive),
            (true, true) => ("&readonly_shm=1", false),
            // Any way of reading this WAL would create its index.
            (true, false) => return Err(SessionError::Inconclusive),
            (false, _) if header.is_wal => ("&immutable=1", true),
            (false, _) => ("", false),
        };
        let limit = if header.is_wal { limit } else { limit.min(LIMIT_WITHOUT_WAL) };
        match Self::open(path, parameters, limit).and_then(|session| work(&session)) {
            Err(_) if takes_no_locks && look()?.progress() != layout.progress() => {
                Err(SessionError::Inconclusive)
            }
            Err(SessionError::Fault(Finding { check, cause }))
                if check.detail == Some(Detail::DbCorrupt) && first.missing_bytes(header) > 0 =>
            {
                Err(Finding::degraded(Detail::DbTruncated, cause.unwrap_or_default()).into())
            }
            outcome => outcome,
        }
    }

    /// Runs a few small queries on a database that is not this process's own.
    pub(crate) fn look<T>(path: &Path, query: impl FnOnce(&Self) -> T) -> Result<T, SessionError> {
        Self::run(path, &Options::default(), super::BUSY_LIMIT, |session| {
            // A query that fails on a damaged or locked file must not pass for one that finds nothing.
            session.0.query_row("SELECT count(*) FROM sqlite_master", [], |_| Ok(()))?;
            Ok(query(session))
        })
    }

    fn open(path: &Path, parameters: &str, limit: Duration) -> Result<Self, SessionError> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut uri = String::from("file:");
        for byte in path.as_os_str().as_encoded_bytes() {
            let _ = write!(uri, "%{byte:02X}");
        }
        let mut connection =
            Connection::open_with_flags(format!("{uri}?mode=ro{parameters}"), flags)?;
        // The caller does the waiting, with the files closed.
        connection.busy_timeout(Duration::ZERO)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
        let deadline = Instant::now() + limit;
        connection.progress_handler(1000, Some(move || Instant::now() >= deadline))?;
        connection.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = 64; BEGIN")?;
        Ok(Self(connection))
    }

    pub(crate) fn connection(&self) -> &Connection {
        &self.0
    }

    /// The tables that have pages of their own, which leaves out the virtual ones.
    pub(super) fn tables(&self) -> Result<Vec<String>, SessionError> {
        Ok(self
            .trees()?
            .into_iter()
            .filter(|(table, name)| table == name)
            .map(|(table, _)| table)
            .collect())
    }

    /// Each table and index, after the name of its table.
    fn trees(&self) -> Result<Vec<(String, String)>, SessionError> {
        let mut query = self
            .0
            .prepare("SELECT tbl_name, name FROM sqlite_master WHERE rootpage > 0 LIMIT ?")?;
        Ok(query.query_map([MAX_TREES], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// Walks from each root page to a leaf: a few pages each, however large the file.
    pub(super) fn touch_every_tree(&self) -> Result<(), SessionError> {
        for (table, name) in self.trees()? {
            let from = quoted(&table);
            let sql = if table == name {
                format!("SELECT 1 FROM {from} NOT INDEXED LIMIT 1")
            } else {
                format!("SELECT 1 FROM {from} INDEXED BY {} LIMIT 1", quoted(&name))
            };
            unless_unsupported(self.0.query_row(&sql, [], |_| Ok(())).optional())?;
        }
        Ok(())
    }

    /// SQLite's own check of one table and its indexes.
    pub(super) fn quick_check(&self, table: &str) -> Result<(), SessionError> {
        let sql = format!("PRAGMA quick_check({})", quoted(table));
        match unless_unsupported(self.0.query_row(&sql, [], |row| row.get::<_, String>(0)))? {
            Some(message) if message != "ok" => Err(Finding::degraded(
                Detail::DbCorrupt,
                format_args!("quick_check: {message:.200}"),
            )
            .into()),
            _ => Ok(()),
        }
    }

    pub(super) fn indexes_of(&self, table: &str) -> Result<Vec<String>, SessionError> {
        let trees = self.trees()?.into_iter();
        Ok(trees.filter(|(of, name)| of == table && name != table).map(|(_, name)| name).collect())
    }

    /// Reads whole rows in order, and keeps `from` just past the last, so that another session can go on.
    pub(super) fn read_rows(&self, table: &str, from: &mut i64) -> Result<(), SessionError> {
        let table = quoted(table);
        let sql =
            format!("SELECT _rowid_, * FROM {table} NOT INDEXED WHERE _rowid_ >= ? ORDER BY 1");
        let Some(mut query) = unless_unsupported(self.0.prepare(&sql))? else { return Ok(()) };
        let mut rows = query.query([*from])?;
        while let Some(row) = unless_unsupported(rows.next())?.flatten() {
            let id: i64 = row.get(0)?;
            if id < *from {
                return Err(Finding::degraded(Detail::DbCorrupt, "rows are out of order").into());
            }
            *from = id.saturating_add(1);
        }
        Ok(())
    }

    /// Visits every page of an index, and none of its table.
    pub(super) fn read_index(&self, table: &str, index: &str) -> Result<(), SessionError> {
        let sql = format!("SELECT count(1) FROM {} INDEXED BY {}", quoted(table), quoted(index));
        unless_unsupported(self.0.query_row(&sql, [], |_| Ok(()))).map(drop)
    }
}

/// A plain SQL error is no damage: the index is partial, or needs a function that only the gateway has.
fn unless_unsupported<T>(result: rusqlite::Result<T>) -> Result<Option<T>, SessionError> {
    match result {
        Err(error) if error.sqlite_error_code().is_none_or(|code| code == ErrorCode::Unknown) => {
            Ok(None)
        }
        other => Ok(Some(other?)),
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cheap_look_needs_no_time_and_a_full_check_that_runs_out_is_no_fault() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("state.db");
        let rows = "PRAGMA journal_mode = WAL; CREATE TABLE t AS
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000) SELECT i FROM n;
            CREATE INDEX whole ON t (i); CREATE INDEX partial ON t (i) WHERE i < 0";
        Connection::open(&path).unwrap().execute_batch(rows).unwrap();
        let options = Options::default();
        // With no time allowed, the first thousand steps of SQLite's machine are all that a statement gets.
        assert!(Session::run(&path, &options, Duration::ZERO, Session::touch_every_tree).is_ok());
        let check =
            |limit| Session::run(&path, &options, limit, |session| session.quick_check("t"));
        assert!(matches!(check(Duration::ZERO), Err(SessionError::Unfinished)));
        assert!(check(Duration::from_secs(600)).is_ok());
    }
}
