//! The ways of acting on a target, as a probe found them.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use futures_util::future::BoxFuture;
use prober_policy::{FaultId, RestartCapability};
use readiness_probes::process::Identity;

use crate::settings::{Argv, Commands};
use crate::sys::children::Detachment;
use crate::sys::command::Launch;
use crate::sys::owner::OwnerExecutor;

#[derive(Default)]
pub(crate) struct RecoveryActions {
    /// Level 1: a graceful restart.
    pub restart: Option<Operation>,
    /// Level 2 begins with this, or else with signals to `process`.
    pub stop: Option<Operation>,
    /// Level 2 ends with this.
    pub start: Option<Operation>,
    /// Run before any signal is sent.
    pub before_stop: Option<Launch>,
    /// Run before a restart or a start.
    pub before_start: Option<Launch>,
    /// Tells its supervisor to stop it and to leave it stopped, for `prober stop`.
    pub halt: Option<Operation>,
    /// A gateway's own program, as a start would run it, less the verb.
    pub program: Option<Launch>,
    /// Something else restarts the target too, and goes first.
    pub supervised: bool,
    /// The target's process, if it may be signalled.
    pub process: Option<Identity>,
    /// Which of that process's children are meant to outlive it, if the kind can tell.
    pub detachment: Option<Detachment>,
    /// Signals are sent as this user, who can then harm nothing but their own.
    pub owner: OwnerExecutor,
    /// By the fault that each mends.
    pub repairs: BTreeMap<FaultId, Operation>,
}

pub(crate) enum Operation {
    /// As a restart, a start or a repair, it is left running: it may become the target itself.
    Command(Launch),
    /// Work in the prober's own process, such as a request to an API.
    Call { description: String, run: Box<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync> },
}

impl RecoveryActions {
    /// The target's own `restart_command` and `start_command`, and nothing else.
    pub(crate) fn of_commands(commands: &Commands) -> Result<Self> {
        Self::default().overridden_by(commands, |argv| commands.launch(argv))
    }

    pub(crate) fn of_supervisor(restart: Launch, start: Launch, halt: Launch) -> Self {
        let [restart, start, halt] = [restart, start, halt].map(|command| Some(command.into()));
        Self { restart, start, halt, ..Self::default() }
    }

    /// These, with the operator's own commands in place of the ones that were found.
    pub(crate) fn overridden_by(
        self,
        commands: &Commands,
        launch: impl Fn(&Argv) -> Result<Launch>,
    ) -> Result<Self> {
        let command = |argv: &Argv| launch(argv).map(Operation::Command);
        let restart = commands.restart.as_ref().map(command).transpose()?.or(self.restart);
        let start = commands.start.as_ref().map(command).transpose()?.or(self.start);
        Ok(Self { restart, start, ..self })
    }

    pub(crate) fn capability(&self) -> RestartCapability {
        let (restart, start) = (self.restart.is_some(), self.start.is_some());
        if !restart && !start {
            return RestartCapability::None("no `restart_command` is set".into());
        }
        let stop = self.stop.is_some() || self.process.is_some();
        RestartCapability::Available { restart, stop, start, supervised: self.supervised }
    }

    /// How the target is restarted, for a person: the first command, or else the call that starts it.
    pub(crate) fn principal(&self) -> Option<&Operation> {
        self.restart
            .as_ref()
            .filter(|it| matches!(it, Operation::Command(_)))
            .or(self.start.as_ref())
    }
}

impl Operation {
    pub(crate) fn call<F: Future<Output = Result<()>> + Send + 'static>(
        description: impl Into<String>,
        run: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        Self::Call { description: description.into(), run: Box::new(move || Box::pin(run())) }
    }
}

impl From<Launch> for Operation {
    fn from(command: Launch) -> Self {
        Self::Command(command)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(launch) => f.write_str(&launch.shown()),
            Self::Call { description, .. } => f.write_str(description),
        }
    }
}
