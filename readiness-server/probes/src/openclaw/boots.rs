//! What the shared database says of the gateway's starts, and of updates.

use std::time::Duration;

use jiff::Timestamp;

use super::{SHARED_DATABASE, lock, rows, time_in};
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
    WHERE status = 'running' ORDER BY updated_at_ms DESC LIMIT 1";

/// The records of one home.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The starts of about the last day, oldest first. A restart within one process is a start too.
    pub boots: Vec<Boot>,
    /// An update that has not recorded its end.
    pub update: Option<Update>,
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
        Session::look(&home.join(SHARED_DATABASE), |session| Self {
            boots: boots(session).unwrap_or_default(),
            update: update(session),
        })
    }

    /// The start that a report calls `instance`.
    pub fn boot_named(&self, home: &Home, instance: &str) -> Option<&Boot> {
        self.boots.iter().rfind(|boot| super::finder::instance(home, &boot.id) == instance)
    }
}

fn boots(session: &Session) -> Option<Vec<Boot>> {
    let newest_first = rows(session, BOOTS, [], |row| {
        let text = |column| row.get::<_, String>(column).unwrap_or_default();
        let outcome = match (text(4).as_str(), text(5)) {
            ("clean_stop", reason) if reason.contains("SIGINT") || reason.contains("hosted") => {
                Outcome::Dismissed
            }
            ("clean_stop", _) => Outcome::Terminated,
            ("planned_restart", _) => Outcome::Restarted,
            ("startup_failed", _) => Outcome::Failed,
            _ => Outcome::Forced,
        };
        let end = time_in(row, 3).map(|at| (at, outcome));
        let boot = Boot { id: text(0), pid: row.get(1).ok()?, began: time_in(row, 2)?, end };
        Some((boot, text(4) == "safe_mode_stable"))
    })?;
    let mut boots: Vec<Boot> = Vec::new();
    for (mut boot, goes_on) in newest_first {
        if goes_on {
            boot.end = boots.pop().and_then(|rest| rest.end);
        }
        boots.push(boot);
    }
    boots.reverse();
    Some(boots)
}

fn update(session: &Session) -> Option<Update> {
    let mut running = rows(session, UPDATE, [], |row| {
        let start = row.get::<_, String>(3).ok().and_then(|start| start.parse().ok());
        let driver = row.get(2).ok().zip(start).map(|(pid, start)| lock::identity(pid, start));
        Some(Update { id: row.get(0).ok()?, last_word: time_in(row, 1)?, driver })
    })?;
    running.pop()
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
