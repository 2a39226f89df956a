//! `prober init` and `prober doctor`: getting set up, and finding out why one is not.

mod ask;
mod channel_choice;
mod channels;
mod cron;
pub(crate) mod doctor;
pub(crate) mod init;
mod launchd;
mod proof;
mod scheduler;
mod systemd;
mod task_scheduler;
mod tokens;
mod uninstall;
mod worst_case;
mod xml;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use readiness_probes::program;
use sha2::{Digest, Sha256};

use super::daemon::Post;
use crate::store::Store;
use crate::sys::command::Launch;

const NO_SWITCH: &str = "nobody is told if this host dies";
const ADD_A_SWITCH: &str =
    "Add a [ping] to the config, with a URL from healthchecks.io or Uptime Kuma.";
const TOOL_LIMIT: Duration = Duration::from_secs(120);

/// The absolute paths that a scheduler must be given, since it has none of the shell's variables.
pub(crate) struct Paths {
    prober: PathBuf,
    config: PathBuf,
    state_dir: PathBuf,
}

impl Paths {
    pub(crate) fn new(config: PathBuf, state_dir: PathBuf) -> Result<Paths> {
        Ok(Paths {
            prober: program::path().context("cannot find the prober's own path")?.into(),
            config,
            state_dir,
        })
    }

    /// The record of the daemon that cron keeps running for this config.
    pub(super) fn post(&self) -> Post {
        Post::new(&Store::new(self.state_dir.clone()), &self.config_id())
    }

    /// A short name for the config, so that each config has a task or an agent of its own.
    fn config_id(&self) -> String {
        let path = self.config.components().collect::<PathBuf>().display().to_string();
        let digest = Sha256::digest(if cfg!(windows) { path.to_lowercase() } else { path });
        digest[..4].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The prober's command line, ending in `last`.
    pub(super) fn prober_argv(&self, last: &str) -> Vec<String> {
        let text = |path: &PathBuf| path.display().to_string();
        vec![
            text(&self.prober),
            "--config".into(),
            text(&self.config),
            "--state-dir".into(),
            text(&self.state_dir),
            last.into(),
        ]
    }
}

/// Runs a scheduler's own program, which must succeed, and returns what it printed.
async fn run_tool(program: &str, arguments: &[&str]) -> Result<String> {
    let launch = Launch::of(program, arguments)?;
    let finished = launch.output(TOOL_LIMIT).await.and_then(|finished| finished.success());
    finished.with_context(|| format!("`{}` failed", launch.shown()))
}
