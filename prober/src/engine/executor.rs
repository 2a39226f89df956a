//! Carries out the policy's actions.

use std::time::Duration;

use anyhow::{Context as _, Result};
use prober_policy::{
    Action, Condition, Event, FaultId, HandoffSpec, Instance, Outcome, SideEffect,
};
use readiness_probes::process::Identity;
use tracing::{info, warn};

use super::repair::Repair;
use super::start::Started;
use super::{Context, resources};
use crate::kinds::is_gateway_command;
use crate::store::{Notes, Output};
use crate::sys::children::{self, Child};
use crate::sys::command::{Finished, Launch};
use crate::sys::processes;
use crate::sys::processes::EndProcesses;
use crate::sys::redact::redact;
use crate::target::{Operation, ProbeResult, RecoveryActions, Target};
use crate::team::Member;

/// Leftover children have nothing to finish that anyone would collect.
const LEFTOVER_TIMEOUT: Duration = Duration::from_secs(3);

/// Acts on one target, for the length of one run.
pub(super) struct Executor<'a> {
    context: &'a Context,
    target: &'a Target,
    /// The command of the present recovery step, and the notes as they were when it began.
    running: Option<(Started, Notes)>,
    /// The process that was there when this run began a recovery attempt.
    old: Option<(Identity, Option<Instance>)>,
    /// The attempt's backup has been put off until its command is running.
    owes_backup: bool,
    /// The last program that this run started beside the target.
    pub repair: Option<Repair>,
}

/// Whether a recovery step is over by the time that its action returns.
enum Progress {
    Done,
    /// Its command is still running.
    Running,
}

impl<'a> Executor<'a> {
    pub(super) fn new(context: &'a Context, target: &'a Target) -> Self {
        Self { context, target, running: None, old: None, owes_backup: false, repair: None }
    }

    /// Returns what the policy must hear, if that is known at once. The failure of an action that it does not
    /// wait for is only logged: a backup that cannot be made must not keep a gateway down.
    pub(super) async fn perform<'e>(
        &mut self,
        action: &'e Action,
        probe: &ProbeResult,
        notes: &mut Notes,
    ) -> Option<Event<'e>> {
        let (target, actions) = (self.target, &probe.actions);
        let shown = |error| redact(&format!("{error:#}"));
        let of_step = |progress| match progress {
            Ok(Progress::Running) => None,
            Ok(Progress::Done) => Some(Event::ActionEnded(Outcome::Done)),
            Err(error) => Some(Event::ActionEnded(Outcome::Failed(shown(error)))),
        };
        let logged = |result| log_failure(target, result).and(None);
        if let (Action::Restart | Action::Start, Some(command)) = (action, &actions.before_start) {
            let timeout = probe.thresholds.values.stop_timeout;
            log_failure(target, command.output(timeout).await.and_then(Finished::success));
        }
        let event = match action {
            Action::Prepare => logged(self.prepare(probe, notes).await),
            Action::Restart => of_step(self.restart(probe, notes).await),
            Action::Stop => of_step(self.stop(probe, notes).await.map(|()| Progress::Done)),
            Action::Start => of_step(self.start(actions.start.as_ref(), notes).await),
            Action::Replace(spec) => of_step(self.replace(spec, probe, notes).await),
            Action::SideEffect(effect) => Some(Event::SideEffectEnded(
                effect,
                self.side_effect(effect, probe).await.map_err(shown),
            )),
            Action::ClearFlag => logged(self.clear_flag().await),
            Action::Repair(fault) => logged(self.repair(fault, actions).await),
        };
        if matches!(action, Action::Restart | Action::Start)
            && std::mem::take(&mut self.owes_backup)
        {
            logged(self.back_up(probe, notes).await);
        }
        event
    }

    /// How the present step's command ended, once it has.
    pub(super) async fn command_outcome(&mut self) -> Option<Outcome> {
        let (command, notes) = self.running.as_ref()?;
        let outcome = command.outcome(async || self.target.kind.complaint(notes).await).await?;
        self.running = None;
        Some(outcome)
    }

    async fn prepare(&mut self, probe: &ProbeResult, notes: &mut Notes) -> Result<()> {
        let orphans = identities(std::mem::take(&mut notes.orphans));
        if !orphans.is_empty() {
            log_failure(self.target, end(&probe.actions, orphans, LEFTOVER_TIMEOUT).await);
        }
        let children = notes.children.take().filter(|_| probe.seen().condition != Condition::Up);
        notes.leftovers = children.map(|(parent, children)| (parent, identities(children)));
        self.end_leftovers(&probe.actions, notes).await;
        notes.launched = None;
        self.old = living(probe);
        // A dead target changes nothing, and its successor takes far longer to load than the backup does.
        self.owes_backup =
            probe.seen().is_certainly_dead && probe.thresholds.values.confirms_quickly;
        if self.owes_backup { Ok(()) } else { self.back_up(probe, notes).await }
    }

    async fn back_up(&self, probe: &ProbeResult, notes: &mut Notes) -> Result<()> {
        self.target.kind.before_restart(self.context.for_target(self.target), probe, notes).await
    }

    async fn begin(&mut self, step: Option<&Operation>, notes: &mut Notes) -> Result<Progress> {
        match step.context("there is no command for it")? {
            Operation::Call { run, .. } => run().await.map(|()| Progress::Done),
            Operation::Command(launch) => {
                let printed = self.target.folder(&self.context.store).output_length();
                let started = self.spawn(launch, Output::Target).await?;
                notes.printing = started.identity.map(|process| (process, printed));
                notes.launched = started.identity;
                self.running = Some((started, notes.clone()));
                Ok(Progress::Running)
            }
        }
    }

    /// A supervisor would wait for a hung process for as long as for one that is finishing its work.
    async fn restart(&mut self, probe: &ProbeResult, notes: &mut Notes) -> Result<Progress> {
        let actions = &probe.actions;
        let progress = self.begin(actions.restart.as_ref(), notes).await?;
        if let Some(timeout) = probe.seen().time_to_end_proved_hang(&probe.thresholds.values)
            && let Some(process) = actions.process.filter(|_| actions.start.is_some())
        {
            log_failure(self.target, end(actions, vec![process], timeout).await);
        }
        Ok(progress)
    }

    /// As [`Self::begin`], for a command that may become the target itself.
    async fn start(&mut self, step: Option<&Operation>, notes: &mut Notes) -> Result<Progress> {
        let progress = self.begin(step, notes).await;
        notes.started = notes.launched;
        progress
    }

    async fn spawn(&self, launch: &Launch, output: Output) -> Result<Started> {
        let output = self.target.folder(&self.context.store).open_output(output).ok();
        let started = Started::new(launch, output).await?;
        let pid = started.identity.map(|process| format!(" as process {}", process.pid));
        info!(subject = self.target.name, "running {}{}", launch.shown(), pid.unwrap_or_default());
        Ok(started)
    }

    /// Ends the target, and level 1's command if that is still there.
    async fn stop(&mut self, probe: &ProbeResult, notes: &mut Notes) -> Result<()> {
        let (actions, limits) = (&probe.actions, &probe.thresholds.values);
        let timeout = limits.stop_timeout;
        self.running = None;
        if let Some(command) = notes.launched.take().filter(|it| Some(*it) != actions.process) {
            log_failure(self.target, end(actions, vec![command], LEFTOVER_TIMEOUT).await);
        }
        self.end_leftovers(actions, notes).await;
        if let Some(command) = &actions.before_stop {
            log_failure(self.target, command.output(timeout).await.and_then(Finished::success));
        }
        match (&actions.stop, actions.process) {
            (Some(Operation::Call { run, .. }), _) => run().await?,
            (Some(Operation::Command(stop)), _) => {
                info!(subject = self.target.name, "running {}", stop.shown());
                stop.output(timeout.saturating_mul(2)).await?.success()?;
            }
            (None, Some(process)) => {
                info!(subject = self.target.name, "ending process {}", process.pid);
                let found = (self.target.end_leftovers).then(|| {
                    children::of(process, actions.detachment.as_ref(), is_gateway_command)
                });
                let mut children = identities(found.unwrap_or_default());
                children.extend(notes.leftovers.take().into_iter().flat_map(|(_, known)| known));
                notes.leftovers = Some((process, children));
                let timeout = probe.seen().time_to_end_proved_hang(limits).unwrap_or(timeout);
                end(actions, vec![process], timeout).await?;
                self.end_leftovers(actions, notes).await;
            }
            (None, None) => {}
        }
        Ok(())
    }

    /// Ends the children that the old process left, once it has gone.
    pub(super) async fn end_leftovers(&self, actions: &RecoveryActions, notes: &mut Notes) {
        let orphaned = notes.leftovers.take_if(|(parent, _)| !processes::exists(*parent));
        let Some((_, mut children)) = orphaned else { return };
        children.retain(|child| processes::exists(*child) && Some(*child) != actions.process);
        if !children.is_empty() {
            info!(subject = self.target.name, "ending {} leftover child processes", children.len());
            log_failure(self.target, end(actions, children, LEFTOVER_TIMEOUT).await);
        }
    }

    async fn replace(
        &mut self,
        spec: &HandoffSpec,
        probe: &ProbeResult,
        notes: &mut Notes,
    ) -> Result<Progress> {
        match self.member()?.replace(spec, probe).await? {
            Some(command) => self.start(Some(&Operation::Command(command)), notes).await,
            None => Ok(Progress::Done),
        }
    }

    async fn side_effect(&self, effect: &SideEffect, probe: &ProbeResult) -> Result<String> {
        match effect {
            SideEffect::FreeResource(resource) => {
                resources::free(self.target, *resource, &probe.thresholds.values).await
            }
            SideEffect::Preserve { agent, incident } => {
                self.member()?.preserve_artifacts(agent, incident).await
            }
            SideEffect::Draft(spec) => self.member()?.draft_handoff(spec).await,
            SideEffect::Post(message) => {
                self.member()?.client().send(message).await.map(|()| String::new())
            }
            SideEffect::MarkRead(id) => {
                Ok(self.member()?.client().mark_read(id).await.map(|()| String::new())?)
            }
        }
    }

    fn member(&self) -> Result<Member<'a>> {
        self.context.member(self.target).context("it has no team")
    }

    async fn clear_flag(&self) -> Result<()> {
        self.target.controls(&self.context.store).stop_expecting_starts()?;
        self.target.kind.home().context("it has no home")?.clear_restart_flag().await.map(drop)
    }

    async fn repair(&mut self, fault: &FaultId, actions: &RecoveryActions) -> Result<()> {
        match actions.repairs.get(fault).context("there is no repair for it")? {
            Operation::Command(launch) => {
                let started = self.spawn(launch, Output::Sidecar).await?.identity;
                self.repair = Some(Repair { fault: fault.clone(), process: started });
                let folder = self.target.folder(&self.context.store);
                let recorded = started.map_or(Ok(()), |process| folder.record_sidecar(process));
                log_failure(self.target, recorded.context("cannot record the sidecar's process"));
                Ok(())
            }
            Operation::Call { description, run } => {
                run().await.with_context(|| format!("repair failed: {description}"))?;
                info!(subject = self.target.name, "repair: {description}");
                Ok(())
            }
        }
    }

    /// Tidies up after the last probe of a run.
    pub(super) async fn end_run(&mut self, probe: &ProbeResult, is_intact: bool) {
        // A restart command may outlive its attempt and leave the old process working. If it stopped that
        // process later, the stop would pass for a deliberate one.
        let old_works = self.old.is_some()
            && living(probe) == self.old
            && probe.seen().condition == Condition::Up;
        if let Some(command) =
            self.running.take().and_then(|it| it.0.identity).filter(|_| old_works)
        {
            let subject = &self.target.name;
            info!(subject, "ending the restart command, which has not replaced the old process");
            log_failure(self.target, end(&probe.actions, vec![command], LEFTOVER_TIMEOUT).await);
        }
        self.target.folder(&self.context.store).trim_output().await;
        let cx = self.context.for_target(self.target);
        log_failure(self.target, self.target.kind.housekeeping(cx, probe, is_intact).await);
    }
}

/// For work whose failure must not end the run.
pub(super) fn log_failure<T>(target: &Target, result: Result<T>) -> Option<T> {
    result.inspect_err(|error| warn!(subject = target.name, "{error:#}")).ok()
}

/// A target may restart within its process, so the process alone does not name one start.
fn living(probe: &ProbeResult) -> Option<(Identity, Option<Instance>)> {
    Some((probe.actions.process?, probe.facts.instance.clone()))
}

fn identities(children: Vec<Child>) -> Vec<Identity> {
    children.into_iter().map(|child| child.identity).collect()
}

async fn end(actions: &RecoveryActions, processes: Vec<Identity>, timeout: Duration) -> Result<()> {
    actions.owner.run(EndProcesses { processes, timeout }).await
}
