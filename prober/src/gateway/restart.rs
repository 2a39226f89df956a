//! Finds the way to restart a local gateway: through its supervisor if it has one, else with its own program.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use prober_policy::{Condition, Fault, Observation, Thresholds, What};
use readiness_api::{CheckName, Detail};

use super::config_test::Tested;
use super::home::{FindOtherStarter, GatewayHome, HomeState, Inspect, Install, OtherStarter};
use super::origin::KnownOrigin;
use super::{Gateway, Product, code};
use crate::settings::Argv;
use crate::supervisor::{Absence, Living, Placement, Scope, Service, Supervised, Supervision};
use crate::sys::command::{Launch, search_path};
use crate::sys::owner::OwnerExecutor;
use crate::target::{Operation, ProbeContext, ProbeResult, RecoveryActions, Target};

pub(super) struct Restarter<'a, P> {
    pub target: &'a Target,
    pub gateway: &'a Gateway<P>,
    pub home: &'a GatewayHome<P>,
    pub state: &'a HomeState,
    /// Whether it lives, or last lived, in another PID namespace. `None` if it was never seen alive.
    pub elsewhere: Option<bool>,
    pub origin: Option<KnownOrigin>,
}

impl<P: Product> Restarter<'_, P> {
    /// Finds out which supervisor runs the gateway, once for each process.
    pub(super) async fn place(
        &self,
        placement: &mut Option<Placement>,
        condition: Condition,
        limits: &Thresholds,
    ) {
        let state = self.state;
        let Some(instance) = state.instance.as_deref() else { return };
        let may_be_leaving = matches!(condition, Condition::Draining | Condition::Hung);
        let process = state.recorded.filter(|_| state.visible);
        let living = Living { instance, process, program: P::KIND.name(), may_be_leaving };
        if placement.as_ref().is_some_and(|it| it.covers(&living)) {
            return;
        }
        let Ok(install) = self.inspect().await else { return };
        let (owner, supervision) = (self.home.owner(), &self.gateway.supervision);
        let (in_files, subject) = (self.service_in_files(&install), self.subject(&owner, limits));
        *placement =
            Some(Placement::of(living, placement.take(), supervision, in_files, &subject).await);
    }

    /// If it has a supervisor, this adds to `probe` what that says.
    pub(super) async fn recovery_actions(
        &self,
        probe: &mut ProbeResult,
        placement: Option<&Placement>,
        limits: &Thresholds,
    ) -> Result<RecoveryActions> {
        let (commands, install) = (&self.target.commands, self.inspect().await?);
        let launch = |argv: &Argv| self.launch(argv, &install);

        let service = self.gateway.supervision.service(placement, self.service_in_files(&install));
        if let Some(service) = service {
            let owner = self.home.owner();
            let absence = Absence::of(&probe.facts);
            let subject = Supervised { absence, ..self.subject(&owner, limits) };
            let (instance, is_alive) = (probe.facts.instance.as_deref(), probe.seen().is_alive());
            let queried = service.query(&subject, placement, instance, is_alive).await;
            (probe.facts.supervisor, probe.from_supervisor) =
                (Some(queried.view), queried.evidence);
            match queried.actions {
                // Only the supervisor starts it, or there could be two.
                Ok(Some(actions)) => {
                    return actions.overridden_by(&commands.without(is_own_program::<P>), launch);
                }
                Ok(None) => {}
                // The operator's own commands may have rights that the prober lacks, as with `sudo`.
                Err(_) if self.has_own_commands(placement) => {
                    let actions = RecoveryActions { supervised: true, ..Default::default() };
                    return actions.overridden_by(&commands.without(is_own_program::<P>), launch);
                }
                Err(reason) => return Err(reason),
            }
        }
        let default = |words: &[&str]| self.as_it_was_run(words, &install).map(Operation::Command);
        if let Some((placement, process)) = placement.zip(self.state.recorded)
            && !limits.supervisor_wait.is_zero()
        {
            probe.facts.has_unknown_supervisor = placement.may_be_run_again(process).await;
        }
        let seen = &probe.seen();
        let restart = if seen.is_gone || seen.facts.has_never_run() {
            // With no process left, a takeover could only end a successor that someone else starts.
            Some(P::START)
        } else if seen.facts.has_unknown_supervisor
            || seen.time_to_end_proved_hang(limits).is_some()
        {
            // The one would start a second gateway beside the successor, and the other obeys no request.
            None
        } else {
            P::restart_arguments(seen)
        };
        let (restart, start) = (restart.map(default), default(P::START));
        let actions = match (restart, start) {
            (_, Err(reason)) if !commands.has_any() => {
                return Err(reason);
            }
            (restart, start) => RecoveryActions {
                restart: restart.and_then(Result::ok),
                start: start.ok(),
                ..RecoveryActions::default()
            },
        };
        actions.overridden_by(commands, launch)
    }

    /// Looks for anyone who is about to start a gateway that has gone.
    pub(super) async fn find_other_starter(&self, cx: &ProbeContext<'_>) -> OtherStarter {
        // The processes of another PID namespace cannot be searched.
        if self.elsewhere == Some(true) {
            return OtherStarter::Unknown;
        }
        let children = cx.notes.children.iter().flat_map(|(_, children)| children);
        let children = children.map(|child| child.identity).collect();
        let job = FindOtherStarter { grace: cx.thresholds.restart_grace_period, children };
        self.home.run(job).await.unwrap_or_default()
    }

    /// The fault of a gateway whose own program refuses its config.
    pub(super) async fn test_config(
        &self,
        seen: &Observation<'_>,
        last: &mut Option<Tested>,
    ) -> Option<Fault> {
        let (test, digest) = (P::CONFIG_TEST?, self.state.untested_config.as_ref()?);
        let has_failed = What::Check(CheckName::Process, Detail::StartupFailed);
        // During an update, the program may be half installed.
        if seen.restart_blocker().is_some_and(|it| it.id.what != has_failed)
            || seen.facts.announcement.is_some()
        {
            return None;
        }
        let launch = self.as_it_was_run(test.arguments, &self.inspect().await.ok()?);
        test.run(&launch.ok()?, digest, last).await
    }

    /// Its own program: the one that `start` runs, or else the one that is installed for this home.
    pub(super) async fn program(&self, start: Option<&Operation>) -> Option<Launch> {
        if let Some(Operation::Command(start)) = start
            && let Some(program) = code::program_of::<P>(start)
        {
            return Some(program);
        }
        self.as_it_was_run(&[], &self.inspect().await.ok()?).ok()
    }

    async fn inspect(&self) -> Result<Install> {
        let path = self.target.commands.env.get("PATH").cloned();
        self.home.run(Inspect { path, argv0: self.state.argv0.clone() }).await
    }

    fn subject<'s>(&self, owner: &'s OwnerExecutor, limits: &'s Thresholds) -> Supervised<'s> {
        let (process, ending) = (self.state.recorded, self.state.ending);
        Supervised { limits, account: owner.account.as_ref(), process, ending, absence: None }
    }

    /// Whether the config has commands for a supervisor that only the gateway's process has shown.
    fn has_own_commands(&self, placement: Option<&Placement>) -> bool {
        matches!(self.gateway.supervision, Supervision::Detect)
            && self.gateway.supervision.service(placement, None).is_some()
            && self.target.commands.without(is_own_program::<P>).has_any()
    }

    /// The agent can write its user's services, so none of those may lead to a command run as root.
    fn service_in_files(&self, install: &Install) -> Option<Service> {
        let of_user = install.user_service.clone().filter(|it| it.scope() == Some(Scope::User));
        of_user.or_else(|| Service::find_in_files(Scope::System, &P::service_clues(&self.home.0)))
    }

    /// A command of its own program, run as the last gateway was.
    fn as_it_was_run(&self, words: &[&str], install: &Install) -> Result<Launch> {
        let origin = self.origin.as_ref();
        let program = origin.and_then(KnownOrigin::program).or(install.program.clone());
        let mut launch =
            self.launch(&own_command::<P>(words), &Install { program, ..install.clone() })?;
        origin.iter().for_each(|it| it.add_words(&mut launch, words.starts_with(P::START)));
        Ok(launch)
    }

    /// A command that runs as the home's owner, pinned to this home.
    fn launch(&self, argv: &Argv, install: &Install) -> Result<Launch> {
        let commands = &self.target.commands;
        let elsewhere =
            self.elsewhere.unwrap_or(install.ran_elsewhere && install.program.is_some());
        let mut launch = if is_own_program::<P>(argv) {
            ensure!(
                !elsewhere,
                "it lives in another PID namespace: set `container`, or a `restart_command` that reaches it"
            );
            let named = (argv.program.components().count() > 1).then(|| argv.program.clone());
            let program = named.or(install.program.clone()).with_context(|| {
                format!(
                    "`{}` was not found: give its folder as PATH in the target's `env`",
                    P::KIND.name()
                )
            })?;
            let mut launch = commands.launch_found(program.clone(), &argv.arguments);
            if let Some(origin) = &self.origin {
                origin.add_surroundings(&mut launch, self.home.owner().account.is_some());
            }
            // Under cron's PATH the agent would find none of its tools.
            let folders = program.parent().map(Path::to_owned).into_iter().chain(search_path(None));
            launch.env.entry("PATH".into()).or_insert(std::env::join_paths(folders)?);
            P::pin(&mut launch, &self.home.0, install);
            launch
        } else {
            commands.launch(argv)?
        };
        launch.env.insert(P::KIND.home_variable().into(), self.home.0.path().into());
        for (name, value) in &install.env {
            launch.env.entry(name.into()).or_insert_with(|| value.clone());
        }
        launch.account = self.home.owner().account;
        Ok(launch)
    }
}

fn own_command<P: Product>(words: &[&str]) -> Argv {
    Argv {
        program: P::KIND.name().into(),
        arguments: words.iter().map(|word| (*word).into()).collect(),
    }
}

fn is_own_program<P: Product>(argv: &Argv) -> bool {
    argv.program.file_stem().is_some_and(|name| name == P::KIND.name())
}
