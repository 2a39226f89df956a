//! The `work_command`: the operator's own script judges whether a target does its work.

use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use prober_policy::format_duration;
use readiness_probes::process::identify;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use tracing::warn;

use super::TargetContext;
use super::work::{Failure, WorkCheck, WorkResult};
use crate::settings::{Argv, Fields};
use crate::sys::children;
use crate::sys::command::{failure, may_be_reason};
use crate::sys::owner::OwnerExecutor;
use crate::sys::processes::EndProcesses;
use crate::sys::redact::redact;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Something that the command left running may keep its output open.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(1);
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
const KEPT_OUTPUT_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug)]
pub(crate) struct WorkCommand {
    pub argv: Argv,
    every: Duration,
    timeout: Duration,
}

impl WorkCommand {
    /// Reads `work_command`, `work_every` and `work_timeout`.
    pub(crate) fn read(fields: &mut Fields) -> Result<Option<WorkCommand>> {
        let argv = fields.optional("work_command")?;
        let (every, timeout) = (fields.positive("work_every")?, fields.positive("work_timeout")?);
        if argv.is_none() && every.or(timeout).is_some() {
            return Err(fields.error("`work_every` and `work_timeout` need a `work_command`"));
        }
        let timeout = timeout.unwrap_or(fields.default_of("work_timeout", DEFAULT_TIMEOUT));
        Ok(argv.map(|argv| WorkCommand { argv, every: every.unwrap_or_default(), timeout }))
    }

    /// How it failed, if it did.
    async fn failure(
        &self,
        TargetContext { target, .. }: TargetContext<'_>,
    ) -> Result<Option<String>> {
        let owner = target.home().map(|home| OwnerExecutor::for_folder(home.path()));
        let (owner, mut launch) = (owner.unwrap_or_default(), target.commands.launch(&self.argv)?);
        launch.account.clone_from(&owner.account);
        launch.env.insert("PROBER_TARGET".into(), (&target.name).into());
        let mut command = launch.command()?;
        let mut child =
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let (mut printed, mut complained) = (Vec::new(), Vec::new());
        let ended = timeout(self.timeout, async {
            let mut reading = std::pin::pin!(async {
                tokio::join!(keep_start(stdout, &mut printed), keep_start(stderr, &mut complained))
            });
            tokio::select! {
                _ = &mut reading => {}
                _ = child.wait() => drop(timeout(LAST_OUTPUT_WAIT, reading).await),
            }
            child.wait().await
        });
        let Some(status) = ended.await.ok().transpose()?.or(child.try_wait()?) else {
            // It runs again and again, so what it started must not be left to pile up.
            let script = child.id().and_then(identify).into_iter();

            let processes = script.flat_map(|it| std::iter::once(it).chain(children::all_of(it)));
            let job = EndProcesses { processes: processes.collect(), timeout: STOP_TIMEOUT };
            if let Err(error) = owner.run(job).await {
                warn!(subject = target.name, "the work command was not ended: {error:#}");
            }
            return Ok(Some(format!("it did not finish within {}", format_duration(self.timeout))));
        };
        // Before a line is picked, so that a secret of several lines is still known.
        let texts = [printed, complained].map(|bytes| redact(&String::from_utf8_lossy(&bytes)));
        let first_line = texts.iter().flat_map(|it| it.lines()).find(|it| may_be_reason(it));
        Ok((!status.success()).then(|| failure(status.code(), first_line.unwrap_or_default())))
    }
}

impl WorkCheck for WorkCommand {
    fn name(&self) -> &'static str {
        "work_command"
    }

    fn interval(&self) -> Option<Duration> {
        Some(self.every)
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn run<'a>(&'a self, cx: TargetContext<'a>) -> BoxFuture<'a, WorkResult> {
        Box::pin(async move {
            match self.failure(cx).await {
                Ok(None) => WorkResult::Passed,
                Ok(Some(how)) => WorkResult::Failed(Failure::new(
                    format!("its work command failed: {how}"),
                    "Run the target's `work_command` by hand, and read `prober logs`. The prober restarts nothing for this.",
                )),
                Err(cause) => WorkResult::Impossible(Failure::new(
                    format!("its work command cannot be run: {cause:#}"),
                    "Give the whole path of an executable file in `work_command`.",
                )),
            }
        })
    }
}

/// Reads to the end, so that a talkative command is neither blocked nor killed for it.
async fn keep_start(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let (Some(mut pipe), mut chunk) = (pipe, vec![0; 8192]) else { return };
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        kept.extend(chunk.iter().take(length.min(KEPT_OUTPUT_BYTES - kept.len())));
    }
}
