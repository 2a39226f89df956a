//! Reading OpenClaw's tables, so that one which has another form never passes for one with nothing in it.

use jiff::Timestamp;
use readiness_api::{Check, Detail};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Error, ErrorCode, Params, Row};

use crate::probe::Finding;
use crate::probe::database::session::Session;

/// A busy machine can make a few queries in a row run out of time.
const MAX_MISSES: u8 = 3;

/// What was read, or else the verdict of the check that needed it.
pub(super) type Read<T> = Result<T, Finding>;

/// A time that JavaScript wrote, in milliseconds since 1970.
struct Millis(Timestamp);

impl FromSql for Millis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let time = Timestamp::from_millisecond(f64::column_result(value)? as i64);
        time.map(Self).map_err(|_| FromSqlError::InvalidType)
    }
}

pub(super) fn time(row: &Row<'_>, column: usize) -> rusqlite::Result<Timestamp> {
    row.get(column).map(|Millis(at)| at)
}

pub(super) fn time_or_null(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<Millis>>(column)?.map(|Millis(at)| at))
}

/// What `each` makes of the rows of a query. One row that does not fit fails them all.
pub(super) fn rows<T>(
    session: &Session,
    table: &str,
    sql: &str,
    parameters: impl Params,
    each: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Read<Vec<T>> {
    let query = session.connection().prepare(sql);
    query.and_then(|mut query| query.query_map(parameters, each)?.collect()).map_err(|error| {
        // SQLite's own words name tables and columns, and hold no value.
        let why = match &error {
            Error::SqlInputError { msg, .. } => msg.clone(),
            Error::InvalidColumnType(..) => "a value is missing, or has another type".into(),
            error => error.to_string(),
        };
        let detail = match error.sqlite_error_code() {
            None | Some(ErrorCode::Unknown) => Detail::NotUnderstood,
            Some(ErrorCode::OperationInterrupted) => Detail::ProbeStuck,
            Some(_) => Detail::Unreadable,
        };
        Finding::degraded(detail, format_args!("the table {table}: {why}"))
    })
}

/// The same for a query that gives one row or none.
pub(super) fn row<T>(
    session: &Session,
    table: &str,
    sql: &str,
    parameters: impl Params,
    each: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Read<Option<T>> {
    Ok(rows(session, table, sql, parameters, each)?.pop())
}

/// Whether OpenClaw has yet to make its tables in this database.
pub(super) fn is_new(session: &Session) -> bool {
    let any = row(session, "sqlite_master", "SELECT 1 FROM sqlite_master LIMIT 1", [], |_| Ok(()));
    any == Ok(None)
}

/// The latest reading of some tables. It outlasts a few queries that run out of time.
pub(super) struct Latest<T> {
    pub(super) value: Read<T>,
    misses: u8,
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self { value: Err(Check::degraded(Detail::NotChecked).into()), misses: 0 }
    }
}

impl<T> Latest<T> {
    pub(super) fn set(&mut self, new: Read<T>) {
        let has_missed =
            new.as_ref().is_err_and(|it| it.check.detail != Some(Detail::NotUnderstood));
        self.misses = if has_missed { self.misses.saturating_add(1) } else { 0 };
        if !(1..=MAX_MISSES).contains(&self.misses) {
            self.value = new;
        }
    }

    /// Whether to read again, although nothing has changed.
    pub(super) fn has_missed(&self) -> bool {
        self.misses > 0
    }

    pub(super) fn get(&self) -> Read<&T> {
        self.value.as_ref().map_err(Finding::clone)
    }
}
