//! `prober init` and `prober doctor`: getting set up, and finding out why one is not.

mod channels;
mod checkup;
mod cron;
mod discover;
pub(crate) mod doctor;
mod explain;
pub(crate) mod init;
mod sessions;
mod systemd;
mod team;
mod tokens;

use std::path::PathBuf;

use anyhow::{Context, Result};

/// The absolute paths that a scheduler must be given, since it has none of the shell's variables.
pub(crate) struct Places {
    prober: PathBuf,
    config: PathBuf,
    state_dir: PathBuf,
}

impl Places {
    pub(crate) fn new(config: PathBuf, state_dir: PathBuf) -> Result<Places> {
        Ok(Places {
            prober: std::env::current_exe().context("cannot find the prober's own path")?,
            config,
            state_dir,
        })
    }

    /// The prober's command line, ending in `last`.
    fn prober_argv(&self, last: &str) -> Vec<String> {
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

    /// The command line of a sidecar for `home`, if the program is installed.
    fn sidecar_argv(
        &self,
        home: &readiness_probes::Home,
        listen: std::net::SocketAddr,
    ) -> Option<Vec<String>> {
        use crate::system::command::{executable, find_program};
        let program = executable(&self.prober.with_file_name("readiness-server"))
            .or_else(|| find_program("readiness-server", None))?;
        let paths = [
            program.as_path(),
            "--home".as_ref(),
            home.path(),
            "--state-dir".as_ref(),
            &self.state_dir,
        ];
        Some(
            paths
                .iter()
                .map(|word| word.display().to_string())
                .chain(["--listen".into(), listen.to_string()])
                .collect(),
        )
    }
}
