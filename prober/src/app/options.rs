//! From the flags that every command takes to the config, the state folder and the log.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use readiness_probes::Home;

use super::arguments::{Command, Options};
use super::setup::Paths;
use crate::chat::chat_command_for;
use crate::config::ConfigFile;
use crate::engine::Context;
use crate::settings::{absolute, parse_url};
use crate::store::{Store, log};
use crate::sys::console;

impl Options {
    pub(super) fn config_file(&self) -> ConfigFile {
        ConfigFile::locate(self.config.as_deref(), self.store().dir())
    }

    pub(super) fn store(&self) -> Store {
        let dir = self.state_dir.clone().unwrap_or_else(readiness_probes::default_state_dir);
        Store::new(absolute(&dir, &std::env::current_dir().unwrap_or_default()))
    }

    pub(super) fn paths(&self) -> Result<Paths> {
        Paths::new(self.config_file().path, self.store().dir().to_owned())
    }

    /// The flags that choose among the targets, to pass on.
    pub(super) fn selection_flags(&self) -> Vec<OsString> {
        let flags = [
            ("--home", self.home.clone().map(OsString::from)),
            ("--target", self.target.clone().map(OsString::from)),
            ("--url", self.url.clone().map(OsString::from)),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]))
            .flatten()
            .collect()
    }

    pub(super) fn context(&self, command: &Command) -> Result<Arc<Context>> {
        let mut config = self.config_file().load(!self.is_read_only(command))?;
        if let Some(error) = config.broken.as_ref().filter(|_| !self.quiet) {
            console::warn(format_args!(
                "prober: {error}\nprober: going on with the last good config"
            ));
        }
        if let Some(home) = &self.home {
            config.keep_home(Home::new(home))?;
        }
        if let Some(name) = &self.target {
            config.keep_target(name).context("--target")?;
        }
        if let Some(url) = &self.url {
            config.set_url(
                parse_url(url).map_err(|cause| anyhow!("--url {cause}"))?,
                self.home.is_some(),
            )?;
        }
        Ok(Context::new(config, self.store(), !self.json, chat_command_for))
    }

    pub(super) fn start_log(&self, command: &Command) {
        if self.is_read_only(command)
            || matches!(command, Command::Doctor { .. } | Command::Internal(_))
        {
            return;
        }
        let runs = matches!(
            command,
            Command::Check
                | Command::Restart { .. }
                | Command::Start { .. }
                | Command::Stop
                | Command::Maintain(_)
        );
        // On a terminal the log doubles as the progress of a long wait.
        let echo = !self.quiet
            && (matches!(command, Command::Daemon { .. })
                || (runs && std::io::stderr().is_terminal()));
        // This fails only if there is a subscriber already.
        let _ = tracing::subscriber::set_global_default(log::subscriber(self.store(), echo));
    }

    pub(super) fn is_read_only(&self, command: &Command) -> bool {
        self.dry_run
            || matches!(
                command,
                Command::Status
                    | Command::Daemon { trial: true, .. }
                    | Command::Usage { .. }
                    | Command::Logs { .. }
                    | Command::Incidents(_)
            )
    }
}
