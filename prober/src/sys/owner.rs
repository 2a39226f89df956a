//! Work on files that another user can write, and on the processes that those files name. Root never does
//! such work with its own rights: it hands each [`Job`] to a child process that runs as that user.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::account::Account;
use super::command::{environment, finish_with_errors};
use super::console::print;
use super::trampoline;

/// Only a stalled disk takes this long.
const JOB_TIMEOUT: Duration = Duration::from_secs(30);
const STALLED: &str = "the disk does not answer";

/// A piece of blocking work. It compiles only once it is in one of the [`jobs!`] enums.
pub(crate) trait Job: Listed + Send + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;

    /// Whether it must not share its process, as when it relies on `fcntl` locks. It still ends with the prober.
    const NEEDS_OWN_PROCESS: bool = false;

    /// Whether it is given the terminal, if there is one, to show how far it has come.
    const SHOWS_PROGRESS: bool = false;

    fn run(self) -> Result<Self::Reply>;

    /// How long it may wait on purpose, on top of the time that any job is allowed.
    fn extra_time(&self) -> Duration {
        Duration::ZERO
    }
}

/// Runs jobs as the owner of some files. The default runs them as this process's user.
#[derive(Clone, Debug, Default)]
pub(crate) struct OwnerExecutor {
    pub account: Option<Account>,
}

impl OwnerExecutor {
    pub(crate) fn for_folder(folder: &Path) -> Self {
        Self { account: Account::owning(folder) }
    }

    /// Any user who could make the path lead elsewhere counts as the owner.
    pub(crate) async fn for_file(file: PathBuf) -> Result<Self> {
        Ok(Self { account: blocking(JOB_TIMEOUT, move || Account::steering(&file)).await? })
    }

    pub(crate) async fn run<J: Job>(&self, job: J) -> Result<J::Reply> {
        let timeout = JOB_TIMEOUT.saturating_add(job.extra_time());
        let account = self.account.as_ref();
        if account.is_none() && !(cfg!(unix) && J::NEEDS_OWN_PROCESS) {
            return blocking(timeout, || job.run()).await?;
        }
        let mut child = trampoline::command(account, None)?;
        child.args(account.iter().flat_map(|it| ["--folder".as_ref(), it.folder.as_os_str()]));
        child.env_clear().envs(environment(account)).current_dir("/");
        let request = job.into_request()?;
        let has_terminal = J::SHOWS_PROGRESS && std::io::stderr().is_terminal();
        let errors = if has_terminal { Stdio::inherit() } else { Stdio::piped() };
        let output = finish_with_errors(child, Some(&request), errors, timeout).await?.success()?;
        serde_json::from_str::<Result<J::Reply, String>>(&output)?.map_err(anyhow::Error::msg)
    }
}

/// Runs `work` on a thread that may block, and gives up on it after `timeout`.
pub(crate) async fn blocking<T: Send + 'static>(
    timeout: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let done = tokio::time::timeout(timeout, tokio::task::spawn_blocking(work)).await;
    Ok(done.map_err(|_| anyhow!(STALLED))??)
}

/// A job, or an enum of jobs, that the child process has a handler for.
pub(crate) trait Listed {
    fn into_request(self) -> serde_json::Result<Vec<u8>>;
}

/// What the child process can run: a job, or an enum of jobs.
pub(crate) trait Serve {
    fn serve(self) -> Result<Value>;
}

impl<J: Job> Serve for J {
    fn serve(self) -> Result<Value> {
        Ok(serde_json::to_value(self.run()?)?)
    }
}

/// Declares an enum of jobs and of other such enums. It compiles only once it is itself [`Listed`].
macro_rules! jobs {
    ($jobs:ident: $($job:ident),+) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub(crate) enum $jobs {
            $($job(Box<$job>)),+
        }

        impl $crate::sys::owner::Serve for $jobs {
            fn serve(self) -> anyhow::Result<serde_json::Value> {
                match self {
                    $(Self::$job(job) => $crate::sys::owner::Serve::serve(*job)),+
                }
            }
        }

        $(impl $crate::sys::owner::Listed for $job {
            fn into_request(self) -> serde_json::Result<Vec<u8>> {
                $crate::sys::owner::Listed::into_request($jobs::$job(Box::new(self)))
            }
        })+
    };
}
pub(crate) use jobs;

/// The child's side of [`OwnerExecutor::run`]: a job on standard input, and its reply on standard output.
pub(crate) async fn serve<J: Serve + DeserializeOwned + Send + 'static>() -> Result<()> {
    #[cfg(target_os = "linux")]
    super::processes::end_with_parent();
    let job: J =
        serde_json::from_reader(std::io::stdin().lock()).context("this command is internal")?;
    let reply = tokio::task::spawn_blocking(move || job.serve()).await?;
    print(serde_json::to_string(&reply.map_err(|error| format!("{error:#}")))?);
    Ok(())
}
