//! `cron/executions.db`, the only place that shows which jobs are running. Only the jobs probe opens it.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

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
    /// Each run with its process, whose start time is 0 if none was recorded.
    recorded: Option<Vec<(Identity, Run)>>,
    failures: u8,
}

impl Ledger {
    pub(super) fn new(home: &Home) -> Self {
        Self {
            path: home.join("cron/executions.db"),
            wal: home.join("cron/executions.db-wal"),
            freshness: Freshness::new(),
            recorded: None,
            failures: 0,
        }
    }

    /// The runs whose process still exists. `None` if the ledger is missing or cannot be read.
    pub(super) fn unfinished(&mut self, options: &Options, gateway: &Presence) -> Option<Vec<Run>> {
        // Inside a gateway a file may be opened only through SQLite, which would create a WAL for this one.
        if options.shares_database {
            return None;
        }
        let wal = self.wal.metadata().ok().map(|wal| (wal.len(), wal.modified().ok()));
        if self.freshness.is_due((Stamp::at(&self.path)?, wal)) {
            self.refresh(options);
        }
        let live = self.recorded.as_ref()?.iter().filter(|(owner, _)| exists(*owner, gateway));
        Some(live.map(|(_, run)| run.clone()).collect())
    }

    fn refresh(&mut self, options: &Options) {
        match Session::run(&self.path, options, TIME_LIMIT, query) {
            Ok(runs) => (self.recorded, self.failures) = (Some(runs), 0),
            Err(_) => {
                self.failures = self.failures.saturating_add(1);
                self.recorded.take_if(|_| self.failures > FAILURES_ALLOWED);
                self.freshness.expire();
            }
        }
    }
}

/// Rows outlive a killed gateway, and the command line runs jobs too.
fn exists(owner: Identity, gateway: &Presence) -> bool {
    let is_gateway =
        |it: Identity| it.is_same(owner) || it.pid == owner.pid && owner.start_time == 0;
    gateway.identity.is_some_and(is_gateway)
        || gateway.visible && process::liveness(owner) == Liveness::Running
}

fn query(session: &Session) -> Result<Vec<(Identity, Run)>, SessionError> {
    let mut statement = session.connection().prepare(UNFINISHED)?;
    let rows = statement.query_map([], |row| {
        let number = |column| row.get::<_, i64>(column).ok().and_then(|it| u64::try_from(it).ok());
        let owner = Identity { pid: row.get(1)?, start_time: number(2).unwrap_or(0) };
        let run = Run {
            job_id: row.get(0)?,
            started_at: row.get_ref(3)?.as_str().ok().and_then(parse_time),
            longest_success: Duration::from_secs(number(4).unwrap_or(0)),
        };
        Ok((owner, run))
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}
