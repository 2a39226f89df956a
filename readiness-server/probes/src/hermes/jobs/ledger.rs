//! `cron/executions.db`, the only place that shows which jobs are running, and which runs have failed. Only the jobs probe opens it.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use readiness_api::{Detail, GatewayState};
use rusqlite::{OptionalExtension, Row};

use super::file::SHUTDOWN_ERRORS;
use super::parse_time;
use crate::cached::Freshness;
use crate::files::Stamp;
use crate::probe::database::session::{Session, SessionError};
use crate::process::{self, Identity, Liveness};
use crate::{Home, Options, Presence};

const TIME_LIMIT: Duration = Duration::from_millis(500);
/// Hermes makes and removes the WAL all the time, so one reading may fail for no lasting reason.
const FAILURES_ALLOWED: u8 = 2;
/// Hermes keeps 1,000 finished runs, and has indexes on `status` and `job_id`.
const UNFINISHED: &str = "
    SELECT job_id, pid, process_started_at, started_at,
        (SELECT max(unixepoch(finished_at) - unixepoch(started_at)) FROM executions
         WHERE job_id = run.job_id AND status = 'completed')
    FROM executions AS run WHERE status IN ('claimed', 'running') LIMIT 256";

/// The next run may succeed before anyone has looked, and a job that runs once may lose its record.
const FAILED: &str = "
    SELECT job_id, finished_at, substr(error, 1, 2500), status = 'unknown',
        NOT EXISTS (SELECT 1 FROM executions WHERE job_id = run.job_id AND rowid > run.rowid),
        pid, process_started_at
    FROM executions AS run WHERE status IN ('failed', 'unknown') ORDER BY rowid DESC LIMIT 64";

/// A shutdown takes the claims of the runs that it cuts short. A gateway that works on has lost one for another reason.
const CLAIM_LOST: &str = "Fire claim ownership lost";

/// A run that did not succeed.
#[derive(Clone, Debug)]
pub(super) struct FailedRun {
    pub(super) job_id: String,
    pub(super) at: Timestamp,
    /// It may hold a secret.
    pub(super) error: String,
    /// The gateway ended during it.
    pub(super) was_cut_off: bool,
    pub(super) is_latest: bool,
}

#[derive(Default)]
struct Recorded {
    /// Each with its process, whose start time is 0 if none was recorded.
    unfinished: Vec<(Identity, Run)>,
    /// The newest first.
    failed: Vec<(Identity, FailedRun)>,
    last_end: Option<Timestamp>,
}

/// A run that has not ended.
#[derive(Clone, Debug)]
pub(super) struct Run {
    pub(super) job_id: String,
    /// `None` while it waits for a worker.
    pub(super) started_at: Option<Timestamp>,
    /// The longest of this job's recorded successes.
    pub(super) longest_success: Duration,
}

/// The WAL's change time is left out, because SQLite touches that on every open as root.
type Progress = (Stamp, Option<(u64, Option<SystemTime>)>);

pub(super) struct Ledger {
    path: PathBuf,
    wal: PathBuf,
    freshness: Freshness<Progress>,
    recorded: Option<Recorded>,
    failures: u8,
    has_other_form: bool,
}

impl Ledger {
    pub(super) fn new(home: &Home) -> Self {
        Self {
            path: home.join("cron/executions.db"),
            wal: home.join("cron/executions.db-wal"),
            freshness: Freshness::new(),
            recorded: None,
            failures: 0,
            has_other_form: false,
        }
    }

    pub(super) fn update(&mut self, options: &Options) {
        let wal = self.wal.metadata().ok().map(|wal| (wal.len(), wal.modified().ok()));
        // Inside a gateway a file may be opened only through SQLite, which would create a WAL for this one.
        match Stamp::at(&self.path).filter(|_| !options.shares_database) {
            None => self.recorded = None,
            Some(stamp) if self.freshness.is_due((stamp, wal)) => self.refresh(options),
            Some(_) => {}
        }
    }

    /// The runs whose process still exists. `None` if the ledger is missing or cannot be read.
    pub(super) fn unfinished(&self, gateway: &Presence) -> Option<Vec<Run>> {
        let live =
            self.recorded.as_ref()?.unfinished.iter().filter(|(owner, _)| exists(*owner, gateway));
        Some(live.map(|(_, run)| run.clone()).collect())
    }

    /// The newest first.
    pub(super) fn failed(&self, gateway: &Presence) -> Vec<FailedRun> {
        let is_at_work = gateway.exists() && gateway.gateway_state == GatewayState::Running;
        let judged = self.recorded.iter().flat_map(|it| &it.failed).map(|(owner, run)| {
            let lost_in_shutdown =
                run.error.starts_with(CLAIM_LOST) && !(is_at_work && exists(*owner, gateway));
            FailedRun { was_cut_off: run.was_cut_off || lost_in_shutdown, ..run.clone() }
        });
        judged.collect()
    }

    /// When the last run ended.
    pub(super) fn last_end(&self) -> Option<Timestamp> {
        self.recorded.as_ref()?.last_end
    }

    /// Whether it is missing, or has another form. A reading that came at a bad moment shows neither.
    pub(super) fn is_foreign(&self) -> bool {
        self.recorded.is_none() && (self.has_other_form || !self.path.exists())
    }

    fn refresh(&mut self, options: &Options) {
        match Session::run(&self.path, options, TIME_LIMIT, query) {
            Ok(runs) => (self.recorded, self.failures) = (Some(runs), 0),
            Err(error) => {
                self.has_other_form = matches!(error, SessionError::Fault(it) if it.check.detail != Some(Detail::DbLocked));
                self.failures = self.failures.saturating_add(1);
                self.recorded.take_if(|_| self.failures > FAILURES_ALLOWED);
                self.freshness.expire();
            }
        }
    }
}

/// Rows outlive a killed gateway, and the command line runs jobs too.
fn exists(owner: Identity, gateway: &Presence) -> bool {
    let is_gateway = |it: Identity| it == owner || it.pid == owner.pid && owner.start_time == 0;
    gateway.identity.is_some_and(is_gateway)
        || gateway.visible && process::liveness(owner) == Liveness::Running
}

fn query(session: &Session) -> Result<Recorded, SessionError> {
    let number = |row: &Row<'_>, column: usize| {
        row.get::<_, i64>(column).ok().and_then(|it| u64::try_from(it).ok()).unwrap_or(0)
    };
    let owner = |row: &Row<'_>| {
        let start_time = number(row, row.as_ref().column_index("process_started_at")?);
        row.get("pid").map(|pid| Identity { pid, start_time })
    };
    let mut statement = session.connection().prepare(UNFINISHED)?;
    let rows = statement.query_map([], |row| {
        let run = Run {
            job_id: row.get(0)?,
            started_at: row.get_ref(3)?.as_str().ok().and_then(parse_time),
            longest_success: Duration::from_secs(number(row, 4)),
        };
        Ok((owner(row)?, run))
    })?;
    let unfinished = rows.collect::<Result<_, _>>()?;

    let time = |row: &Row<'_>, column| row.get_ref(column).ok()?.as_str().ok().and_then(parse_time);
    let mut statement = session.connection().prepare(FAILED)?;
    let failed = statement.query_map([], |row| {
        let error: String = row.get(2).unwrap_or_default();
        let run = FailedRun {
            job_id: row.get(0)?,
            at: time(row, 1).unwrap_or_default(),
            was_cut_off: row.get(3)? || SHUTDOWN_ERRORS.iter().any(|it| error.starts_with(it)),
            is_latest: row.get(4)?,
            error,
        };
        Ok((owner(row)?, run))
    })?;
    let last = "SELECT finished_at FROM executions ORDER BY rowid DESC LIMIT 1";
    let last_end =
        session.connection().query_row(last, [], |row| Ok(time(row, 0))).optional()?.flatten();
    Ok(Recorded { unfinished, failed: failed.collect::<Result<_, _>>()?, last_end })
}
