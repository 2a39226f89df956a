//! What the shared database says of the gateway's starts, and of updates.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::Detail;

use super::records::{Read, is_new, row, rows, time, time_or_null};
use super::{SHARED_DATABASE, lock};
use crate::probe::Finding;
use crate::probe::database::session::{Session, SessionError};
use crate::process::{self, Identity, Liveness};
use crate::{Home, clock};

/// An updater that cannot be seen is at work for this long after its last word. It writes one every 30 s.
const UPDATE_QUIET_FOR: Duration = Duration::from_mins(2);
/// OpenClaw's own limit for an update that names no process.
const UPDATE_ABANDONED_AFTER: Duration = Duration::from_mins(30);

/// A gateway that leaves its safe mode begins a new row with no new start. That row has the start's outcome.
const BOOTS: &str =
    "SELECT boot_id, pid, started_at_ms, completed_at_ms, outcome, substr(reason, 1, 64)
    FROM gateway_boot_lifecycle ORDER BY rowid DESC LIMIT 200";
const UPDATE: &str = "SELECT run_id, updated_at_ms, origin_json ->> '$.driver.pid',
    origin_json ->> '$.driver.startIdentity' FROM update_runs
    WHERE status = 'running' OR finished_at_ms IS NULL ORDER BY updated_at_ms DESC LIMIT 1";
const VERSION: &str = "SELECT app_version FROM schema_meta WHERE app_version IS NOT NULL
    ORDER BY updated_at DESC LIMIT 1";

/// The records of one home.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The starts of about the last day, oldest first. A restart within one process is a start too.
    pub boots: Vec<Boot>,
    /// An update that has not recorded its end.
    pub update: Option<Update>,
    /// The version that last opened the database.
    pub(super) version: Option<String>,
    /// Names each table that is not understood, and so is taken for empty here.
    pub(super) not_understood: Vec<String>,
}

/// One start of the gateway.
#[derive(Clone, Debug)]
pub struct Boot {
    pub(super) id: String,
    /// Its process.
    pub pid: u32,
    /// When it began.
    pub began: Timestamp,
    /// When and how it ended, if it has recorded that.
    pub end: Option<(Timestamp, Outcome)>,
}

/// How a start ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It obeyed SIGTERM, which a person, a supervisor or a reboot may have sent.
    Terminated,
    /// It obeyed Ctrl-C, or a request to its own API.
    Dismissed,
    /// It ended in order to start again.
    Restarted,
    /// Its shutdown failed, or ran out of time.
    Forced,
    /// It gave up while starting.
    Failed,
}

/// A run of `openclaw update`.
#[derive(Clone, Debug)]
pub struct Update {
    /// Tells it from the next.
    pub id: String,
    last_word: Timestamp,
    driver: Option<Identity>,
}

impl History {
    /// Empty if there is no database, or it cannot be read.
    pub fn of(home: &Home) -> Self {
        Self::read(home).unwrap_or_default()
    }

    pub(super) fn read(home: &Home) -> Result<Self, SessionError> {
        Ok(Session::look(&home.join(SHARED_DATABASE), |session| -> Read<Self> {
            let mut history = Self::default();
            if !is_new(session) {
                history.boots = history.or_empty(boots(session))?;
                history.update = history.or_empty(update(session))?;
                // Its API gives the version too, and no verdict depends on it.
                let noted = row(session, "schema_meta", VERSION, [], |row| row.get::<_, String>(0));
                history.version =
                    noted.ok().flatten().and_then(|it| Some(it.lines().next()?.into()));
            }
            Ok(history)
        })??)
    }

    fn or_empty<T: Default>(&mut self, read: Read<T>) -> Read<T> {
        read.or_else(|finding| {
            if finding.check.detail != Some(Detail::NotUnderstood) {
                return Err(finding);
            }
            self.not_understood.extend(finding.cause);
            Ok(T::default())
        })
    }

    /// The start that a report calls `instance`.
    pub fn boot_named(&self, home: &Home, instance: &str) -> Option<&Boot> {
        self.boots.iter().rfind(|boot| super::finder::instance(home, &boot.id) == instance)
    }
}

fn boots(session: &Session) -> Read<Vec<Boot>> {
    let newest_first = rows(session, "gateway_boot_lifecycle", BOOTS, [], |row| {
        let text = |column| row.get::<_, Option<String>>(column).map(Option::unwrap_or_default);
        let (word, ended) = (text(4)?, time_or_null(row, 3)?);
        let outcome = outcome(&word, &text(5)?);
        let end = ended.map(|at| (at, outcome.unwrap_or(Outcome::Forced)));
        let boot = Boot { id: row.get(0)?, pid: row.get(1)?, began: time(row, 2)?, end };
        Ok((boot, word == "safe_mode_stable", ended.is_some() && outcome.is_none()))
    })?;
    // Only the end of the last start decides anything.
    if matches!(newest_first.first(), Some((.., true))) {
        return Err(Finding::not_understood(
            "the table gateway_boot_lifecycle: an unknown outcome",
        ));
    }
    let mut boots: Vec<Boot> = Vec::new();
    for (mut boot, goes_on, _) in newest_first {
        if goes_on {
            boot.end = boots.pop().and_then(|rest| rest.end);
        }
        boots.push(boot);
    }
    boots.reverse();
    Ok(boots)
}

fn outcome(word: &str, reason: &str) -> Option<Outcome> {
    Some(match word {
        "clean_stop" if reason.contains("SIGINT") || reason.contains("hosted") => {
            Outcome::Dismissed
        }
        "clean_stop" => Outcome::Terminated,
        "planned_restart" => Outcome::Restarted,
        "startup_failed" => Outcome::Failed,
        "forced_stop" | "startup_failure_repaired" | "safe_mode_stable" => Outcome::Forced,
        _ => return None,
    })
}

fn update(session: &Session) -> Read<Option<Update>> {
    // The first update makes this table.
    if session.connection().table_exists(None, "update_runs") == Ok(false) {
        return Ok(None);
    }
    row(session, "update_runs", UPDATE, [], |row| {
        let start = row.get::<_, String>(3).ok().and_then(|start| start.parse().ok());
        let driver = row.get(2).ok().zip(start).map(|(pid, start)| lock::identity(pid, start));
        Ok(Update { id: row.get(0)?, last_word: time(row, 1)?, driver })
    })
}

impl Update {
    /// Whether it is still at work. If not, it was interrupted.
    pub fn is_running(&self) -> bool {
        let quiet = clock::age(self.last_word);
        self.driver.map_or(quiet < UPDATE_ABANDONED_AFTER, |driver| {
            quiet < UPDATE_QUIET_FOR || process::liveness(driver) != Liveness::Gone
        })
    }
}
