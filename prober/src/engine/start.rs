//! Starts a command that may become the target itself, and so is never waited for or killed on a timer.

use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use prober_policy::Outcome;
use readiness_probes::files;
use readiness_probes::process::Identity;

use crate::sys::account::own_uid;
use crate::sys::command::{Launch, environment, failure};
use crate::sys::exit::Watched;
use crate::sys::traceback;

const SCOPE_TRIAL_LIMIT: Duration = Duration::from_secs(5);

/// Dropping it leaves the command running.
pub(super) struct Started {
    pub identity: Option<Identity>,
    child: Watched,
    /// Its output file, and how long that was before.
    output: Option<(PathBuf, u64)>,
}

impl Started {
    pub(super) async fn new(launch: &Launch, output: Option<(File, PathBuf)>) -> Result<Started> {
        let mut command = outside_own_unit(launch).await.as_ref().unwrap_or(launch).command()?;
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let output = match output {
            Some((file, path)) => {
                let length = file.metadata()?.len();
                command.stdout(file.try_clone()?).stderr(file);
                Some((path, length))
            }
            None => None,
        };
        let child = command.spawn().with_context(|| format!("cannot run {}", launch.shown()))?;
        let child = Watched::new(child);
        Ok(Started { identity: child.identity, child, output })
    }

    /// How it ended, once it has. `logged` gives the reason that the target's own log has, if it has one.
    pub(super) async fn outcome(
        &self,
        logged: impl AsyncFnOnce() -> Option<String>,
    ) -> Option<Outcome> {
        let status = self.child.status()?;
        if status.success() {
            return Some(Outcome::Done);
        }
        let printed = self.printed().unwrap_or_default();
        // A program that crashed logged nothing of it, so what the log has is about something else.
        let logged =
            if traceback::final_exception(&printed).is_none() { logged().await } else { None };
        Some(Outcome::Failed(failure(status.code(), &logged.unwrap_or(printed))))
    }

    fn printed(&self) -> Option<String> {
        let (path, before) = self.output.as_ref()?;
        let added = path.metadata().ok()?.len().saturating_sub(*before);
        files::tail(path, added.min(16 * 1024) + 1, usize::MAX).ok().filter(|_| added > 0)
    }
}

/// Starts a program that is to outlast the prober, with no output.
pub(crate) async fn start_detached(launch: &Launch) -> Result<Option<Identity>> {
    Ok(Started::new(launch, None).await?.identity)
}

/// When systemd stops a unit it kills all that the unit started, in whatever session. So a prober that
/// systemd runs puts what it starts in a scope of its own, if a trial shows that it can.
async fn outside_own_unit(launch: &Launch) -> Option<Launch> {
    std::env::var_os("INVOCATION_ID")?;
    let mut wrapper = Launch::of("systemd-run", &["--scope", "--quiet", "--collect"]).ok()?;
    match &launch.account {
        Some(account) => wrapper.argv.extend([
            format!("--uid={}", account.uid).into(),
            format!("--gid={}", account.gid).into(),
        ]),
        None if own_uid() != 0 => wrapper.argv.push("--user".into()),
        None => {}
    }
    // The scope exports this variable, which an agent takes to mean that systemd will restart it.
    wrapper.argv.extend(["--", "env", "-u", "INVOCATION_ID"].map(Into::into));
    wrapper.env = environment(launch.account.as_ref());
    wrapper.env.extend(launch.env.clone());
    let around = |argv: &[std::ffi::OsString]| Launch {
        argv: [&wrapper.argv, argv].concat(),
        ..wrapper.clone()
    };
    around(&["true".into()]).output(SCOPE_TRIAL_LIMIT).await.ok()?.success().ok()?;
    Some(Launch {
        cwd: launch.cwd.clone().or(launch.account.as_ref().map(|account| account.home.clone())),
        input: launch.input.clone(),
        descriptors: launch.descriptors,
        ..around(&launch.argv)
    })
}
