//! A run on the real machine: the target's lock, its files, its processes and the pager.

use std::time::Duration;

use anyhow::{Context as _, Result};
use prober_policy::{
    Action, Condition, Controls, Event, Notification, Now, Outcome, Stretch, TargetStatus, Unlogged,
};
use tracing::{info, warn};

use super::executor::{Executor, log_failure};
use super::probe::probe_target;
use super::repair::Repair;
use super::result::{CheckResult, describe};
use super::run::{DecidedStep, Environment, RunInput, RunOutput, run_loop};
use super::storage::Storage;
use super::{Context, Prompt, Steady};
use crate::notify::render;
use crate::store::{
    ControlFiles, LOCK_FILE, Line, Lock, Notes, STATE_FILE, Saved, StateFile, Stored, StoredFile,
};
use crate::sys::clock;
use crate::sys::console::print;
use crate::target::{Depth, ProbeResult, Target};

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What to do when another run has the target.
#[derive(Clone, Copy, Debug)]
pub(crate) enum LockWait {
    Skip,
    UpTo(Duration),
}

impl LockWait {
    pub(crate) async fn for_longest_run(target: &Target) -> Self {
        let limits =
            target.thresholds().await.unwrap_or_else(|_| target.configured_thresholds.clone());
        let step = limits.values.restart_grace_period.saturating_add(limits.values.stop_timeout);
        Self::UpTo(step.saturating_mul(3))
    }
}

/// A sidecar that is started in silence, as after `prober init` or a boot, is waited for: it was never at fault.
pub(crate) async fn run_target(context: &Context, target: &Target, wait: LockWait) -> CheckResult {
    if target.home().is_some()
        && let Some(result) = Box::pin(super::upgrade::resume(context, target)).await
    {
        return result;
    }
    let mut repair = None;
    let mut result = Box::pin(run_once(context, target, wait, &mut repair)).await;
    if let Some(repair) = repair.filter(|_| result.notifications.is_empty())
        && Box::pin(repair.takes_effect(context, target)).await
    {
        let later = Box::pin(run_once(context, target, wait, &mut None)).await;
        result.follow_with(&later);
    }
    result
}

pub(super) async fn run_once(
    context: &Context,
    target: &Target,
    wait: LockWait,
    repair: &mut Option<Repair>,
) -> CheckResult {
    let folder = target.folder(&context.store);
    // A prober that has never had a fault of its own keeps no state about itself.
    if std::ptr::eq(target, &*context.own)
        && !target.in_team
        && context.own_faults().is_empty()
        && !folder.file(STATE_FILE).path().exists()
    {
        return CheckResult::new(target, TargetStatus::default());
    }
    if target.home().is_some() {
        Box::pin(super::restore::resume(context, target)).await;
    }
    let Some(lock) = take_lock(&folder.file(LOCK_FILE), wait).await.transpose() else {
        let status = target.stored(&context.store).state.status;
        return CheckResult { skipped: true, ..CheckResult::new(target, status) };
    };
    let (file, mut stored) = StateFile::open(&folder);
    log_failure(target, folder.record().add(context.import(target, &mut stored)));
    if file.lost {
        file.set_aside();
    }
    let storage = Storage {
        folder: context.store.dir().into(),
        refused: file.refused.clone(),
        lost: file.lost,
        unlocked: lock.as_ref().err().map(ToString::to_string),
        saved: Saved::InPlace,
    };
    let thresholds = target.configured_thresholds.values.clone();
    let mut live = Live {
        context,
        target,
        lock: lock.ok(),
        file,
        controls: ControlFiles(folder),
        executor: Executor::new(context, target),
        result: CheckResult::new(target, TargetStatus::default()),
    };
    let input = RunInput { stored, storage, thresholds, is_remote: target.is_remote() };
    let RunOutput { status, findings, last_probe, is_intact, due_after } =
        run_loop(&mut live, input).await;
    live.executor.end_run(&last_probe, is_intact).await;
    *repair = live.executor.repair.take();
    let seen = last_probe.seen();
    let (process, steady) = (last_probe.actions.process, Steady::of(&seen));
    let is_absent = !seen.is_alive() && seen.condition != Condition::Up;
    let report = last_probe.facts.report().filter(|_| target.home().is_some());
    let checks = report.map(|it| Box::new(it.readiness.checks.clone()));
    CheckResult { status, findings, process, is_absent, steady, checks, due_after, ..live.result }
}

/// `None` if another run still has it.
pub(super) async fn take_lock(file: &StoredFile, wait: LockWait) -> std::io::Result<Option<Lock>> {
    let began = tokio::time::Instant::now();
    loop {
        match (file.try_lock()?, wait) {
            (None, LockWait::UpTo(limit)) if began.elapsed() < limit => {
                tokio::time::sleep(LOCK_POLL_INTERVAL).await
            }
            (lock, _) => return Ok(lock),
        }
    }
}

struct Live<'a> {
    context: &'a Context,
    target: &'a Target,
    lock: Option<Lock>,
    file: StateFile,
    controls: ControlFiles,
    executor: Executor<'a>,
    result: CheckResult,
}

impl Environment for Live<'_> {
    fn now(&self) -> Now {
        clock::now()
    }

    async fn sleep(&mut self, wait: Duration) {
        tokio::time::sleep(wait).await;
    }

    fn controls(&mut self, now: &Now) -> Controls {
        self.controls.read(now)
    }

    async fn probe(&mut self, notes: &mut Notes, depth: Depth) -> ProbeResult {
        self.lock.as_ref().inspect(|lock| lock.touch());
        let mut probe = probe_target(self.context, self.target, notes, depth).await;
        self.executor.end_leftovers(&probe.actions, notes).await;
        if let Some(variables) = probe.to_keep.take() {
            let kept = self.target.folder(&self.context.store).keep_private_variables(&variables);
            log_failure(self.target, kept.context("its variables cannot be kept for a restart"));
        }
        let prompt = self.context.take_prompt(self.target);
        probe.facts.is_prompted = prompt.is_some();
        if let Some(Prompt::Exit(from)) = prompt.filter(|_| probe.facts.witnessed.is_empty()) {
            probe.facts.witnessed.push(Stretch { from, to: None });
        }
        let seen = probe.seen();
        if seen.ends_restore() {
            log_failure(self.target, self.controls.end_restore());
        }
        if seen.ends_stop_order() {
            info!(subject = self.target.name, "it has been started since `prober stop`");
            log_failure(self.target, self.controls.cancel_stop());
        }
        probe
    }

    fn save(&mut self, stored: &Stored, durable: bool) -> Saved {
        self.file.save(stored, durable)
    }

    fn log(&mut self, line: &str) {
        info!(subject = self.target.name, "{line}");
    }

    fn decided(&mut self, step: DecidedStep<'_>) {
        for request in &step.controls.requests {
            log_failure(self.target, self.controls.consume(request));
        }
        for notification in step.notifications {
            if self.context.print_notifications && !notification.topic.manager_only {
                print(render(&self.target.name, notification));
            }
        }
        self.result.notifications.extend_from_slice(step.notifications);
    }

    fn write_record(&mut self, unlogged: &Unlogged) -> Result<Option<String>> {
        let record = self.controls.0.record();
        let written =
            record.add(unlogged.episodes.iter().cloned().map(Line::Episode)).and_then(|()| {
                self.context.incident_logs().add(&self.target.name, &record, &unlogged.incidents)
            });
        written.inspect_err(|error| warn!(subject = self.target.name, "{error:#}"))
    }

    async fn enqueue(&mut self, notifications: &[Notification]) -> bool {
        self.context
            .pager
            .enqueue(&self.target.name, &self.target.key(), notifications)
            .await
            .is_ok()
    }

    async fn perform<'a>(
        &mut self,
        action: &'a Action,
        probe: &ProbeResult,
        notes: &mut Notes,
    ) -> Option<Event<'a>> {
        self.result.actions.push(describe(action, probe));
        // Boxed, since few runs act, and each run would otherwise have room for it.
        Box::pin(self.executor.perform(action, probe, notes)).await
    }

    async fn command_outcome(&mut self) -> Option<Outcome> {
        self.executor.command_outcome().await
    }
}
