//! The trait for a kind of target.

use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use prober_policy::{Baseline, Thresholds};
use readiness_probes::Home;
use readiness_probes::usage::Ledger;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::Target;
use super::contents::Contents;
use super::death::{Dead, Evidence};
use super::doctor::DoctorReport;
use super::probe::{ProbeContext, ProbeResult};
use super::work::WorkCheck;
use crate::settings::{Commands, Secret, ThresholdOverrides};
use crate::store::{Notes, Store};
use crate::sys::command::Launch;
use crate::sys::http::Http;

/// The settings of one target of some kind, and the ways to probe it and act on it.
///
/// Only [`probe`](Self::probe) must be written. A kind gathers facts, and the one policy judges them.
pub(crate) trait TargetKind: Send + Sync {
    /// Finds out how the target is and how it could be restarted, and changes nothing. An error means that
    /// the prober could not tell, which is reported and never leads to a restart.
    fn probe<'a>(&'a self, cx: ProbeContext<'a>) -> BoxFuture<'a, Result<ProbeResult>>;

    // What it is.

    /// The target's name if the config gives none. With `None`, it is called after its kind.
    fn default_name(&self) -> Option<String> {
        None
    }

    fn default_thresholds(&self) -> Thresholds {
        Thresholds::default()
    }

    /// The thresholds that it takes over from the watchdog that the prober replaces.
    fn inherited_thresholds(&self) -> BoxFuture<'_, Result<ThresholdOverrides>> {
        Box::pin(ready(Ok(ThresholdOverrides::default())))
    }

    /// The name and value of a setting that no two targets may share.
    fn unique_setting(&self, _: &Commands) -> Option<(&'static str, String)> {
        None
    }

    /// False for a target that is only a list of checks, and so is never down or restarted.
    fn is_service(&self) -> bool {
        true
    }

    /// Whether it can be restarted with no `restart_command` or `start_command`.
    fn needs_no_command(&self) -> bool {
        false
    }

    /// A command that returns when the target exits, for one whose process the prober cannot see.
    fn exit_command(&self) -> Option<Launch> {
        None
    }

    /// The container that it runs in, if the config names one.
    fn container(&self) -> Option<&str> {
        None
    }

    /// The secrets among its settings, which are hidden in every log and page.
    fn secrets(&self) -> Vec<&Secret> {
        Vec::new()
    }

    /// The agent's folder, if it has one on this machine.
    fn home(&self) -> Option<&dyn AgentHome> {
        None
    }

    /// The way to give it one real piece of work, if it has one.
    fn canary(&self) -> Option<&dyn WorkCheck> {
        None
    }

    /// The address that it is probed at. A repair spares whatever listens there.
    fn url(&self) -> Option<&Url> {
        None
    }

    /// These settings with `--url` applied, if that flag is for this kind.
    fn with_url(&self, _: Url, _home_was_named: bool) -> Option<Arc<dyn TargetKind>> {
        None
    }

    /// The command line of a sidecar that `prober init --systemd` should make a unit for.
    fn sidecar_argv(&self, _state_dir: &Path) -> Option<Vec<String>> {
        None
    }

    // What the prober asks of it beside a probe.

    /// A look that costs the target nothing, which the daemon takes every few seconds.
    fn glance<'a>(&'a self, _: TargetContext<'a>) -> BoxFuture<'a, Glance> {
        Box::pin(ready(Glance::Impossible))
    }

    /// Saves what a restart could lose. An error is logged, and the restart goes ahead.
    fn before_restart<'a>(
        &'a self,
        _: TargetContext<'a>,
        _: &'a ProbeResult,
        _: &'a mut Notes,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(ready(Ok(())))
    }

    /// What its own records say of a process that has died. The notes are from before the probe that found
    /// the death.
    fn evidence_of_death<'a>(&'a self, _: &'a Dead, _: &'a Notes) -> BoxFuture<'a, Evidence> {
        Box::pin(ready(Evidence::default()))
    }

    /// The reason for a command's failure that its own log has. The notes are from when the command began.
    fn complaint<'a>(&'a self, _: &'a Notes) -> BoxFuture<'a, Option<String>> {
        Box::pin(ready(None))
    }

    /// Routine work at the end of each run, which is told whether it has lost nothing and has no wider access.
    /// An error is logged.
    fn housekeeping<'a>(
        &'a self,
        _: TargetContext<'a>,
        _: &'a ProbeResult,
        _is_intact: bool,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(ready(Ok(())))
    }

    /// At least the last `lines` of its own log, for `prober logs`.
    fn log_tail<'a>(
        &'a self,
        _: TargetContext<'a>,
        _lines: usize,
    ) -> BoxFuture<'a, Result<LogTail>> {
        Box::pin(ready(Ok(LogTail::default())))
    }

    /// Its processes on this machine, which a repair must spare. After an error, none at all is ended.
    fn pids<'a>(&'a self, _: TargetContext<'a>) -> BoxFuture<'a, Result<Vec<u32>>> {
        Box::pin(ready(Ok(Vec::new())))
    }

    /// Adds its own lines to `prober doctor`.
    fn doctor<'a>(
        &'a self,
        _: TargetContext<'a>,
        _: &'a ProbeResult,
        _: &'a mut DoctorReport,
    ) -> BoxFuture<'a, ()> {
        Box::pin(ready(()))
    }
}

/// The folder in which an agent keeps its settings and state, and the operator's commands that work there.
pub(crate) trait AgentHome: Send + Sync {
    fn location(&self) -> &Home;

    /// The files, other than `.env`, in which the agent may keep a bot's token.
    fn settings_files(&self) -> Vec<PathBuf>;

    /// Reads the agent's secrets, so that each is hidden from then on. This blocks.
    fn remember_secrets(&self);

    fn raise_restart_flag(&self, reason: &str) -> BoxFuture<'_, Result<()>>;

    /// Returns whether there was a flag.
    fn clear_restart_flag(&self) -> BoxFuture<'_, Result<bool>>;

    /// Tells the living agent that the signal which follows is a person's wish.
    fn announce_stop(&self) -> BoxFuture<'_, Result<()>>;

    /// Returns the backup's folder.
    fn back_up(&self, cx: TargetContext<'_>, reason: &str) -> BoxFuture<'_, Result<PathBuf>>;

    /// The id and the time of each backup that [`Self::back_up`] has made, newest first.
    fn settings_backups(&self) -> BoxFuture<'_, Result<Vec<(String, Timestamp)>>>;

    /// Brings back the last good config and `.env`, or those of the backup `from`.
    fn restore_config(
        &self,
        cx: TargetContext<'_>,
        from: Option<&str>,
    ) -> BoxFuture<'_, Result<RestoredSettings>>;

    /// Loads the agent's program without starting the agent. Returns its version, if it gives one.
    fn try_program<'a>(&'a self, program: &'a Launch) -> BoxFuture<'a, Result<Option<String>>>;

    /// The version that last ran here.
    fn version<'a>(&'a self, known: &'a Baseline) -> BoxFuture<'a, Result<Option<String>>>;

    /// All that it has spent, up to the present.
    fn usage<'a>(&'a self, cx: TargetContext<'a>) -> BoxFuture<'a, Result<Ledger>>;

    /// Has it take no new work. Returns `false` if it has no such pause.
    fn pause(&self) -> BoxFuture<'_, Result<bool>>;

    /// Ends what [`Self::pause`] began. Returns whether that was in force.
    fn unpause(&self) -> BoxFuture<'_, Result<bool>>;

    /// What goes into a snapshot.
    fn contents(&self) -> BoxFuture<'_, Result<Contents>>;
}

pub(crate) enum Glance {
    /// Text that changes when a probe would find something new, and otherwise stays the same.
    Shows(String),
    /// There was no answer this time.
    Missed,
    /// There is nothing to glance at, so it is not tried again before the next run.
    Impossible,
}

/// What a kind is given to work with, outside a probe.
#[derive(Clone, Copy)]
pub(crate) struct TargetContext<'a> {
    pub target: &'a Target,
    pub http: &'a Http,
    pub store: &'a Store,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RestoredSettings {
    /// The backup of what was there before, if anything was replaced.
    pub saved: Option<PathBuf>,
    pub has_config: bool,
    pub has_env: bool,
    /// Secrets in `.env` that had been replaced have kept their new values.
    pub keeps_newer_env: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LogTail {
    pub text: String,
    pub written: Option<SystemTime>,
}
