//! Whether a process has a database open. Replacing the file under such a process damages both.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::database::{SIDE_FILES, beside};
use crate::sys::owner::Job;
use crate::sys::process_table::{ProcessTable, holders_of};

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
        let (pids, table) =
            (holders_of(&names), ProcessTable::take().unwrap_or(ProcessTable(Vec::new())));
        let is_agents = |pid| table.lineage(pid).any(|it| Some(it.identity.pid) == self.agent);
        match pids.into_iter().find(|pid| !is_agents(*pid)) {
            Some(pid) => {
                Some(format!("process {pid} ({})", table.get(pid).map_or("gone", |it| &it.name)))
            }
            None => (self.agent.is_none() && files.iter().any(|it| is_locked(it)))
                .then(|| "a process that cannot be seen".into()),
        }
    }
}

/// SQLite's locks show a process of another user or in another container too.
#[cfg(unix)]
fn is_locked(path: &Path) -> bool {
    use rustix::process::{Flock, FlockType, fcntl_getlk};
    let opened = readiness_probes::files::open(path);
    opened.is_ok_and(|(file, _)| {
        fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).is_ok_and(|it| it.is_some())
    })
}

/// Windows refuses to rename a database that is open.
#[cfg(not(unix))]
fn is_locked(_: &Path) -> bool {
    false
}
