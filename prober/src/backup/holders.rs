//! Whether a process has a database open. Replacing the file under such a process damages both.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::database::{SIDE_FILES, beside};
use crate::sys::open_files::holders_of;
use crate::sys::owner::Job;
use crate::sys::process_table::ProcessTable;

/// A health check has it open for moments.
const WAIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Fails unless there comes a moment when no process has any of the databases.
#[derive(Serialize, Deserialize)]
pub(crate) struct AwaitRelease {
    pub databases: Vec<PathBuf>,
    /// The agent, while it still runs. It and its descendants do not count.
    pub agent: Option<u32>,
}

impl Job for AwaitRelease {
    type Reply = ();
    const NEEDS_OWN_PROCESS: bool = true;

    fn run(self) -> Result<()> {
        let began = Instant::now();
        while let Some(held) = self.databases.iter().find_map(|it| Some((it, self.holder(it)?))) {
            if began.elapsed() > WAIT {
                bail!("{} has {} open. End it, and try again", held.1, held.0.display());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    fn extra_time(&self) -> Duration {
        WAIT
    }
}

impl AwaitRelease {
    fn holder(&self, database: &Path) -> Option<String> {
        let database = database.canonicalize().unwrap_or(database.into());
        let files: Vec<_> =
            SIDE_FILES.into_iter().chain([""]).map(|it| beside(&database, it)).collect();
        // Hermes stores nothing while any process still has the log of a database that was deleted.
        let deleted = files.iter().map(|it| beside(it, " (deleted)"));
        let names: Vec<_> = deleted.chain(files.iter().cloned()).collect();
        let locks: Vec<_> = files.iter().filter_map(|it| lock_on(it)).collect();
        let mut pids = holders_of(&names).into_iter().chain(locks.iter().filter_map(|it| it.pid));
        let table = ProcessTable::take().unwrap_or(ProcessTable(Vec::new()));
        let is_agents = |pid| table.lineage(pid).any(|it| Some(it.identity.pid) == self.agent);
        match pids.find(|pid| !is_agents(*pid)) {
            Some(pid) => {
                Some(format!("process {pid} ({})", table.get(pid).map_or("gone", |it| &it.name)))
            }
            None => (self.agent.is_none() && !locks.is_empty())
                .then(|| "a process that cannot be seen".into()),
        }
    }
}

struct Lock {
    /// `None` for a process in another container.
    pid: Option<u32>,
}

/// SQLite's locks show a process whose files cannot be listed, such as another user's.
#[cfg(unix)]
fn lock_on(path: &Path) -> Option<Lock> {
    use rustix::process::{Flock, FlockType, fcntl_getlk};
    let (file, _) = readiness_probes::files::open(path).ok()?;
    let lock = fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).ok()??;
    Some(Lock { pid: lock.pid.and_then(|pid| pid.as_raw_nonzero().get().try_into().ok()) })
}

/// Windows refuses to rename a database that is open.
#[cfg(not(unix))]
fn lock_on(_: &Path) -> Option<Lock> {
    None
}
