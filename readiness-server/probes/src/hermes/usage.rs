//! Usage and loops, from `state.db`.

mod sources;
mod steps;
mod totals;

use readiness_api::{Check, Detail};
use rusqlite::ErrorCode;

use self::sources::Sources;
use super::OLDEST_WITH_RECORDS;
use crate::presence::Gateway;
use crate::probe::database::session::Session;
use crate::probe::{Finding, Setup};
use crate::usage::meter::Reading;

/// The name of this home's database in the ledger.
pub(super) fn place(setup: &Setup) -> String {
    sources::profile(setup).map_or("state.db".into(), |name| format!("profiles/{name}/state.db"))
}

pub(super) fn read(
    setup: &Setup,
    gateway: &Gateway,
    session: &Session,
    reading: &mut Reading,
) -> Result<(), Finding> {
    let (database, mut sources) = (session.connection(), Sources::new(setup));
    let active = steps::read(database, &mut sources, reading);
    let read = active.and_then(|active| totals::read(database, &active, &mut sources, reading));
    read.map_err(|error| {
        let why = match &error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            error => error.to_string(),
        };
        let detail = match error.sqlite_error_code() {
            None | Some(ErrorCode::Unknown) if !gateway.is_at_least(OLDEST_WITH_RECORDS) => {
                return Check::noted(Detail::NotReported).into();
            }
            None | Some(ErrorCode::Unknown) => Detail::NotUnderstood,
            Some(ErrorCode::OperationInterrupted) => Detail::ProbeStuck,
            Some(_) => Detail::Unreadable,
        };
        Finding::degraded(detail, format_args!("the usage in {}: {why}", place(setup)))
    })
}

/// A time that Python wrote, in milliseconds.
fn millis(seconds: f64) -> i64 {
    (seconds * 1000.0).clamp(0.0, 1e15) as i64
}

#[cfg(test)]
mod tests;
