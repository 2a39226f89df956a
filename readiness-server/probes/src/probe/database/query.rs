//! Queries of the prober's own, made with all the care of a probe.

use std::path::Path;

use readiness_api::Detail;
use rusqlite::Connection;

use super::session::{Session, SessionError};

/// Why a database gave no answer.
#[derive(Debug)]
pub enum DatabaseFault {
    /// The file is at fault.
    Damaged(Detail),
    /// It is busy, too slow or out of reach.
    Unknown,
}

/// Runs some short queries on a gateway's database, and changes and creates nothing.
pub fn query_database<T>(
    path: &Path,
    query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> Result<T, DatabaseFault> {
    if path.metadata().is_ok_and(|it| it.len() == 0 || !it.is_file()) {
        return Err(DatabaseFault::Damaged(Detail::DbEmptied));
    }
    let answer = Session::look(path, |session| query(session.connection()));
    answer.and_then(|it| Ok(it?)).map_err(|error| match error {
        SessionError::Fault(finding) => {
            let damage = finding.check.detail.filter(|it| it.is_data_loss());
            damage.map_or(DatabaseFault::Unknown, DatabaseFault::Damaged)
        }
        SessionError::Unfinished | SessionError::Inconclusive => DatabaseFault::Unknown,
    })
}
