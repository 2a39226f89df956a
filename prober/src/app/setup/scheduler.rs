//! What can run the prober, and which of them `prober init` uses.

use std::collections::BTreeSet;

use anyhow::Result;

use super::cron::Job;
use super::{Paths, cron, launchd, systemd, task_scheduler};
use crate::config::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scheduler {
    Cron(Job),
    Systemd,
    Launchd,
    Tasks,
}

/// Those that this system has. The first is the default, unless systemd is preferred.
const NATIVE: &[Scheduler] = if cfg!(windows) {
    &[Scheduler::Tasks]
} else if cfg!(target_os = "macos") {
    &[Scheduler::Launchd, Scheduler::Cron(Job::Check)]
} else {
    &[Scheduler::Cron(Job::Check), Scheduler::Systemd]
};

/// The flags that name a scheduler.
#[derive(Debug, clap::Args)]
#[group(id = "scheduler", multiple = false)]
pub(super) struct SchedulerFlags {
    /// Use cron (the default on Linux with no lasting systemd)
    #[arg(long)]
    cron: bool,
    /// Use the daemon, and have cron keep it running
    #[arg(long)]
    cron_daemon: bool,
    /// Use systemd units and the daemon (the default where your systemd outlasts a logout)
    #[arg(long)]
    systemd: bool,
    /// Use a launchd agent and the daemon (the default on macOS)
    #[arg(long)]
    launchd: bool,
    /// Use Task Scheduler (the default on Windows)
    #[arg(long)]
    task_scheduler: bool,
}

impl SchedulerFlags {
    /// The one that is named, else all that this system has.
    pub(super) fn candidates(&self) -> &'static [Scheduler] {
        match self {
            Self { cron: true, .. } => &[Scheduler::Cron(Job::Check)],
            Self { cron_daemon: true, .. } => &[Scheduler::Cron(Job::Daemon)],
            Self { systemd: true, .. } => &[Scheduler::Systemd],
            Self { launchd: true, .. } => &[Scheduler::Launchd],
            Self { task_scheduler: true, .. } => &[Scheduler::Tasks],
            _ => NATIVE,
        }
    }

    /// With no flag, a config keeps the scheduler that it has, so that two never run it.
    pub(super) async fn chosen(&self, paths: &Paths) -> Scheduler {
        let candidates = self.candidates();
        if let [only] = candidates {
            return *only;
        }
        if let Some(job) = cron::installed(paths).await {
            return Scheduler::Cron(job);
        }
        match candidates.contains(&Scheduler::Systemd) && systemd::is_preferred(paths).await {
            true => Scheduler::Systemd,
            false => candidates[0],
        }
    }
}

/// The programs that are scheduled for this config. Task Scheduler prints its paths in the console's code page, and
/// is not asked.
pub(super) async fn scheduled_programs(paths: &Paths) -> BTreeSet<String> {
    let probers = [cron::program(paths).await, launchd::program(paths)];
    probers.into_iter().flatten().chain(systemd::programs(paths)).collect()
}

impl Scheduler {
    /// What to install by hand, and how.
    pub(super) fn instructions(self, paths: &Paths, config: &Config) -> Result<String> {
        match self {
            Self::Cron(job) => Ok(cron::instructions(paths, job)),
            Self::Systemd => Ok(systemd::instructions(paths, config)),
            Self::Launchd => Ok(launchd::instructions(paths)),
            Self::Tasks => task_scheduler::instructions(paths),
        }
    }

    /// Installs it in place of what was installed for this config before, and says what now runs.
    pub(super) async fn install(self, paths: &Paths, config: &Config) -> Result<String> {
        match self {
            Self::Cron(job) => cron::install(paths, job).await,
            Self::Systemd => systemd::install(paths, config).await,
            Self::Launchd => launchd::install(paths).await,
            Self::Tasks => task_scheduler::install(paths).await,
        }
    }

    /// Removes what was installed for this config, and names each thing that it removed.
    pub(super) async fn uninstall(self, paths: &Paths) -> Result<Vec<String>> {
        match self {
            Self::Cron(_) => cron::uninstall(paths).await,
            Self::Systemd => systemd::uninstall(paths).await,
            Self::Launchd => launchd::uninstall(paths).await,
            Self::Tasks => task_scheduler::uninstall(paths).await,
        }
    }
}
