//! What makes the daemon run a target before its interval is over.

use std::path::PathBuf;
use std::time::Duration;

use readiness_probes::files::Stamp;
use readiness_probes::process::Identity;
use tokio::time::{Instant, sleep};

use crate::sys::command::{Finished, Launch};
use crate::sys::owner::blocking;
use crate::sys::processes;
use crate::target::{DEFAULT_TIMEOUT, Glance, Target, TargetContext};

const HOME_POLL_INTERVAL: Duration = Duration::from_secs(1);
const GLANCE_INTERVAL: Duration = Duration::from_secs(2);
const AT_ONCE: Duration = Duration::from_secs(3);

/// A target's home as it was before a run. A gateway that starts makes files there.
pub(super) struct HomeWatch(PathBuf, Option<Stamp>);

impl HomeWatch {
    pub(super) async fn begin(target: &Target) -> Option<HomeWatch> {
        let path = target.home()?.path().to_owned();
        Some(HomeWatch(path.clone(), stamp(path).await))
    }

    async fn changed(self) {
        sleep(HOME_POLL_INTERVAL).await;
        while stamp(self.0.clone()).await == self.1 {
            sleep(HOME_POLL_INTERVAL).await;
        }
    }
}

async fn stamp(path: PathBuf) -> Option<Stamp> {
    blocking(DEFAULT_TIMEOUT, move || Stamp::at(&path)).await.ok()?
}

/// Resolves when the process exits. With no process, it resolves when one may have been started in `home`.
pub(super) async fn exit_or_start(process: Option<Identity>, home: Option<HomeWatch>) {
    match (process, home) {
        (Some(process), _) => processes::exited(process).await,
        (None, Some(home)) => home.changed().await,
        (None, None) => std::future::pending().await,
    }
}

/// Waits for the exit of a target whose process cannot be seen, such as a container.
#[derive(Default)]
pub(super) struct ExitWatch {
    returned_at_once: bool,
}

impl ExitWatch {
    /// Resolves when `command` tells of an exit. One that does so at once and again tells of an old exit.
    pub(super) async fn exited(&mut self, command: Option<Launch>) {
        let (began, did_before) = (Instant::now(), std::mem::take(&mut self.returned_at_once));
        if let Some(command) = command
            && command.output(Duration::MAX).await.and_then(Finished::success).is_ok()
        {
            self.returned_at_once = began.elapsed() < AT_ONCE;
            if !(did_before && self.returned_at_once) {
                return;
            }
        }
        std::future::pending().await
    }
}

/// Glances at a target between its runs.
#[derive(Default)]
pub(super) struct NewsWatch {
    /// What prompted the last run.
    known: Option<String>,
}

impl NewsWatch {
    /// Resolves when two glances in a row show the same change. A file that is being saved is over sooner than that.
    pub(super) async fn changed(&mut self, cx: TargetContext<'_>) {
        let mut last = None;
        loop {
            sleep(GLANCE_INTERVAL).await;
            let seen = match cx.target.kind.glance(cx).await {
                Glance::Shows(gist) => Some(gist),
                Glance::Missed => None,
                Glance::Impossible => std::future::pending().await,
            };
            if seen.is_some() && seen == last && seen != self.known {
                self.known = seen;
                return;
            }
            last = seen;
        }
    }
}
