//! All work inside a Hermes home, and on the processes that its files name. Each piece is a [`Job`], so
//! that root can hand it to a child process that runs as the home's owner. The files of host checks are
//! handled in the same way.

mod announcements;
mod backup;
mod error_log;
mod guardian_angel;
mod install;
mod starts;
mod survey;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use readiness_probes::process::Identity;
use readiness_probes::{Home, Options};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

pub(crate) use error_log::LogCursor;
pub(crate) use install::{Install, Role, services_in};
pub(crate) use survey::Survey;

use crate::config::FileTest;
use crate::observe::{remove_stale_lock, test_file};
use crate::system::account::Account;
use crate::system::{command, processes, trampoline};

/// Only a stalled disk takes this long.
const JOB_LIMIT: Duration = Duration::from_secs(30);
const STALLED: &str = "the disk does not answer";

/// The reply's type follows each name.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    /// [`Survey`]
    Survey { error_log: Option<LogCursor> },
    /// `Report`
    Look { api_timeout: Duration },
    /// [`Install`]
    Inspect { path: Option<String>, argv0: Option<PathBuf> },
    /// [`Role`]
    Role,
    /// Nothing, if files can be made in the home.
    TryWriting,
    /// The folder.
    Backup { reason: String, own_state: Option<String> },
    /// What was saved, a line each. Makes the daily backup and keeps the last good config.
    Tend { own_state: Option<String>, came_up_well: bool },
    /// The folder that holds the config that was replaced, or none if there was nothing to change.
    Restore { own_state: Option<String> },
    /// Nothing.
    RaiseFlag { reason: String },
    /// Whether there was a flag.
    ClearFlag,
    /// The text, and when it was last written.
    ErrorLogTail { lines: usize },
    /// Nothing.
    End { processes: Vec<Identity>, patience: Duration },
    /// The fault, if any.
    TestFile(FileTest),
    /// Nothing.
    RemoveLock { path: PathBuf, older_than: Duration },
}

/// A home, and the user to work in it as.
#[derive(Clone, Debug)]
pub(crate) struct Workplace {
    pub home: Home,
    pub account: Option<Account>,
}

impl Workplace {
    pub(crate) fn new(home: &Home) -> Self {
        Self { home: home.clone(), account: Account::owning(home.path()) }
    }

    /// For work on one file, which need not be in a home.
    pub(crate) async fn around(file: PathBuf) -> Result<Self> {
        let search = tokio::task::spawn_blocking(move || Account::steering(&file));
        let account =
            tokio::time::timeout(JOB_LIMIT, search).await.map_err(|_| anyhow!(STALLED))??;
        Ok(Self { home: Home::new("/"), account })
    }

    pub(crate) async fn run<T: DeserializeOwned>(&self, job: Job) -> Result<T> {
        let limit = JOB_LIMIT.saturating_add(match &job {
            Job::End { patience: wait, .. } | Job::Look { api_timeout: wait } => *wait,
            _ => Duration::ZERO,
        });
        let reply = match &self.account {
            None => tokio::time::timeout(limit, perform(self.home.clone(), job))
                .await
                .map_err(|_| anyhow!(STALLED))??,
            Some(account) => {
                let mut child = trampoline::command(Some(account))?;
                child.env_clear().envs(command::environment(Some(account))).current_dir("/");
                let order = serde_json::to_vec(&(self.home.path(), job))?;
                let output = command::finish(child, Some(&order), limit).await?.success()?;
                serde_json::from_str::<Result<Value, String>>(&output)?
                    .map_err(anyhow::Error::msg)?
            }
        };
        Ok(serde_json::from_value(reply)?)
    }
}

/// The child's side of [`Workplace::run`]: an order on standard input, the reply on standard output.
pub(crate) async fn serve() -> Result<()> {
    let (home, job): (PathBuf, Job) =
        serde_json::from_reader(std::io::stdin().lock()).context("this command is internal")?;
    let reply = perform(Home::new(home), job).await.map_err(|error| format!("{error:#}"));
    crate::system::console::print(serde_json::to_string(&reply)?);
    Ok(())
}

async fn perform(home: Home, job: Job) -> Result<Value> {
    let runtime = tokio::runtime::Handle::current();
    let work = move || {
        Ok(match job {
            Job::Survey { error_log } => to_value(survey::take(&home, error_log))?,
            Job::Look { api_timeout } => {
                let mut options = Options::default();
                options.api_timeout = api_timeout;
                to_value(runtime.block_on(readiness_probes::look(&home, &options)))?
            }
            Job::Inspect { path, argv0 } => {
                to_value(install::inspect(&home, path.as_deref(), argv0.as_deref()))?
            }
            Job::Backup { reason, own_state } => {
                to_value(backup::make(&home, &reason, own_state.as_deref())?)?
            }
            Job::Tend { own_state, came_up_well } => {
                to_value(backup::tend(&home, own_state.as_deref(), came_up_well)?)?
            }
            Job::Restore { own_state } => to_value(backup::restore(&home, own_state.as_deref())?)?,
            Job::RaiseFlag { reason } => to_value(announcements::raise_flag(&home, &reason)?)?,
            Job::Role => to_value(install::role(&home))?,
            Job::TryWriting => {
                let written = crate::store::try_writing_in(home.path());
                to_value(
                    written
                        .with_context(|| format!("cannot write in {}", home.path().display()))?,
                )?
            }
            Job::ClearFlag => to_value(announcements::clear_flag(&home)?)?,
            Job::ErrorLogTail { lines } => to_value((
                error_log::tail(&home, lines).unwrap_or_default(),
                modified(&home, error_log::LOG),
            ))?,
            Job::End { processes, patience } => to_value(processes::end(&processes, patience)?)?,
            Job::TestFile(test) => to_value(test_file(&test)?)?,
            Job::RemoveLock { path, older_than } => {
                to_value(remove_stale_lock(&path, older_than)?)?
            }
        })
    };
    tokio::task::spawn_blocking(work).await?
}

/// A small JSON file of the home's. Null if it is anything else.
fn read_json(home: &Home, name: &str) -> Value {
    let text = readiness_probes::files::read_text(&home.join(name), 1 << 20).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

fn modified(home: &Home, name: &str) -> Option<std::time::SystemTime> {
    home.join(name).metadata().and_then(|file| file.modified()).ok()
}
