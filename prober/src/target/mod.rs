//! What every target has, and the trait that each kind of target implements.

mod actions;
mod contents;
mod death;
mod discovery;
mod doctor;
mod endpoint;
mod kind;
mod probe;
mod snapshots;
mod usage;
mod work;
mod work_command;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use prober_policy::Fault;
use readiness_probes::Home;

pub(crate) use self::actions::{Operation, RecoveryActions};
pub(crate) use self::contents::{Contents, Derived, HistoryQueries, Measure};
pub(crate) use self::death::{Dead, Evidence};
pub(crate) use self::discovery::Discovery;
pub(crate) use self::doctor::DoctorReport;
pub(crate) use self::endpoint::{DEFAULT_TIMEOUT, Endpoint};
pub(crate) use self::kind::{
    AgentHome, Glance, LogTail, RestoredSettings, TargetContext, TargetKind,
};
pub(crate) use self::probe::{Depth, ProbeContext, ProbeResult, Risk};
pub(crate) use self::snapshots::{Retention, SnapshotSettings};
pub(crate) use self::usage::UsageSettings;
pub(crate) use self::work::{Failure, WorkCheck, WorkResult};
pub(crate) use self::work_command::WorkCommand;
use crate::settings::{Argv, Commands, ResolvedThresholds, ThresholdSource};
use crate::store::{ControlFiles, StateFile, Store, Stored, TargetFolder};

/// One thing that the prober watches.
#[derive(Clone)]
pub(crate) struct Target {
    pub name: String,
    /// The word that `kind` has in the config.
    pub kind_name: &'static str,
    pub kind: Arc<dyn TargetKind>,
    pub commands: Commands,
    /// What the config says. [`Target::thresholds`] gives the ones that are in force.
    pub configured_thresholds: ResolvedThresholds,
    /// Whether a deliberate stop is respected.
    pub leave_stopped: bool,
    /// Whether the children that it leaves behind are ended before it is started again.
    pub end_leftovers: bool,
    pub linked_checks: Vec<Arc<dyn LinkedCheck>>,
    pub work_command: Option<WorkCommand>,
    /// These apply only if it has a home.
    pub snapshots: SnapshotSettings,
    pub usage: UsageSettings,
    /// Installs the version from before a `prober maintain` that has failed.
    pub rollback_command: Option<Argv>,
    pub escalation: Escalation,
    /// It has a team to tell of its failures, or it can be replaced.
    pub in_team: bool,
}

/// What any target may have for when restarts are not enough.
#[derive(Clone, Debug, Default)]
pub(crate) struct Escalation {
    pub resource_command: Option<Argv>,
    pub replace_command: Option<Argv>,
    pub artifacts: Vec<PathBuf>,
}

/// A check that belongs to another target, and that blocks this target's restarts or calls for one.
pub(crate) trait LinkedCheck: Send + Sync {
    /// What it finds wrong now, if anything.
    fn fault<'a>(&'a self, cx: TargetContext<'a>) -> BoxFuture<'a, Option<Fault>>;

    /// Whether its failure means that a disk has run out.
    fn is_about_disk(&self) -> bool;
}

impl Target {
    /// The config's thresholds, over any that the target inherits from another program.
    pub(crate) async fn thresholds(&self) -> Result<ResolvedThresholds> {
        let inherited = self.kind.inherited_thresholds().await?;
        Ok(self.configured_thresholds.clone().with(&inherited, ThresholdSource::GuardianAngel))
    }

    pub(crate) fn work_checks(&self) -> impl Iterator<Item = &dyn WorkCheck> {
        let command = self.work_command.as_ref().map(|it| it as &dyn WorkCheck);
        self.kind.canary().into_iter().chain(command)
    }

    pub(crate) fn home(&self) -> Option<&Home> {
        self.kind.home().map(AgentHome::location)
    }

    /// It is known only by its address, so it looks the same from any host.
    pub(crate) fn is_remote(&self) -> bool {
        self.kind.url().is_some() && self.home().is_none()
    }

    /// Names its folder in the state folder. One with a home keeps its counters when it is renamed.
    pub(crate) fn key(&self) -> String {
        match self.home() {
            Some(home) => format!("home-{}", home.id()),
            None => format!("{}-{}", self.kind_name, self.name.to_ascii_lowercase()),
        }
    }

    pub(crate) fn folder(&self, store: &Store) -> TargetFolder {
        store.target_folder(&self.key())
    }

    pub(crate) fn controls(&self, store: &Store) -> ControlFiles {
        ControlFiles(self.folder(store))
    }

    /// Its state as last saved. This takes no lock.
    pub(crate) fn stored(&self, store: &Store) -> Stored {
        StateFile::open(&self.folder(store)).1
    }
}
