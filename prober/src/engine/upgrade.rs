//! Takes the steps of `prober maintain` for a gateway, and takes up one that was cut off.
//!
//! Each step is on disk before it is taken. Whoever finds it with its lock free carries it on.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use prober_policy::{
    Condition, Now, Outcome, Request, StepResult, Upgrade, UpgradeStep, Verdict, format_duration,
};
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tracing::info;

use super::executor::log_failure;
use super::live::{LockWait, run_once};
use super::restore::{look, restore};
use super::start::Started;
use super::{CheckResult, Context, dry_run, stop_target};
use crate::backup::{self, Place, Scope};
use crate::store::{ControlFiles, Format, Lock, Maintenance, Output, StoredFile};
use crate::sys::redact::redact;
use crate::sys::{clock, processes};
use crate::target::{ProbeResult, Target};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// No step but the operator's command is given longer. It is also how long after that command's limit a run
/// may still roll back.
const STEP_LIMIT: Duration = Duration::from_hours(1);
/// Stands for the old version in `rollback_command`.
const PLACEHOLDER: &str = "{version}";

#[derive(Serialize, Deserialize)]
struct Order {
    upgrade: Upgrade,
    began: Now,
    /// For the operator's command.
    limit: Duration,
    /// The command of the present step, which outlives a prober that is killed.
    running: Option<Identity>,
    /// The prober knew its program beforehand.
    had_program: bool,
}

impl Format for Order {}

/// One gateway's maintenance, for as long as this process carries it on.
pub(crate) struct Upgrading<'a> {
    context: &'a Context,
    target: &'a Target,
    order: Order,
    _lock: Lock,
}

fn order_file(context: &Context, target: &Target) -> StoredFile {
    target.folder(&context.store).file("upgrade.json")
}

fn lock(context: &Context, target: &Target) -> Result<Option<Lock>> {
    let file = target.folder(&context.store).file("upgrade.lock");
    file.try_lock().context("cannot take the lock for maintenance")
}

/// Takes up maintenance that was cut off. A run calls this first. Returns the last run that it made.
pub(super) async fn resume(context: &Context, target: &Target) -> Option<CheckResult> {
    let file = order_file(context, target);
    if !file.path().exists() {
        return None;
    }
    let _lock = lock(context, target).ok()??;
    let mut it = Upgrading { context, target, order: file.load().ok()??, _lock };
    let (now, files) = (clock::now(), it.files());
    let age = now.elapsed_since(&it.order.began);
    let is_running =
        |process: &Identity| now.boot == it.order.began.boot && processes::exists(*process);
    let running = it.order.running.filter(is_running);
    if running.is_some() && age < it.order.limit {
        return None;
    }
    if files.read(&now).paused.is_some() {
        return None;
    }
    info!(subject = target.name, "taking up the maintenance by {}", it.order.upgrade.program);
    it.order.upgrade.was_cut_off = true;
    if running.is_some() || age > it.order.limit.saturating_add(STEP_LIMIT) {
        it.order.upgrade.give_up_rollback();
    }
    // Only its parent was told how the command ended, so the later steps must show that.
    let overdue = running.map(|_| format!("{} is still running", it.order.upgrade.program));
    log_failure(target, it.carry_on(overdue.map_or(Ok(None), Err)).await).map(|(_, result)| result)
}

impl<'a> Upgrading<'a> {
    /// Looks at the gateway as it is before the command. This saves nothing.
    pub(crate) async fn prepare(
        context: &'a Context,
        target: &'a Target,
        program: &str,
        limit: Duration,
    ) -> Result<Self> {
        resume(context, target).await;
        let busy = || anyhow!("the maintenance of {} is under way already", target.name);
        let _lock = lock(context, target)?.ok_or_else(busy)?;
        let file = order_file(context, target);
        ensure!(
            !matches!(file.load::<Order>(), Ok(Some(_))),
            "{}, or waits for `prober resume`",
            busy()
        );
        let mut before = dry_run(context, target).await;
        if before.probe.seen().condition == Condition::Up {
            // This stores the baseline, and how the gateway was started.
            run_once(context, target, LockWait::Skip, &mut None).await;
        }
        let (seen, baseline) = (before.probe.seen(), std::mem::take(&mut before.state.baseline));
        let mut upgrade = Upgrade::new(program, baseline, &seen);
        // What was stopped on purpose beforehand is not the command's to bring back.
        upgrade.was_stopped = seen.condition == Condition::Unknown
            || (seen.condition == Condition::Stopped
                && before.result.status.verdict == Verdict::Well);
        let had_program = before.probe.actions.program.is_some();
        let order = Order { upgrade, began: clock::now(), limit, running: None, had_program };
        Ok(Self { context, target, order, _lock })
    }

    pub(crate) fn target(&self) -> &'a Target {
        self.target
    }

    pub(crate) fn upgrade(&mut self) -> &mut Upgrade {
        &mut self.order.upgrade
    }

    /// Call it before the operator's command is run.
    pub(crate) fn begin(&mut self) -> Result<()> {
        self.order.began = clock::now();
        self.save()?;
        self.hold(self.order.limit)
    }

    pub(crate) fn note_command(&mut self, process: Option<Identity>) {
        self.order.running = process;
        log_failure(self.target, self.save());
    }

    /// For a command that could not be run at all.
    pub(crate) fn cancel(self) -> Result<()> {
        self.files().end_maintenance()?;
        self.files().stop_expecting_starts()?;
        Ok(order_file(self.context, self.target).remove()?)
    }

    /// Takes every step that is left. `command` is how the operator's command went.
    pub(crate) async fn carry_on(mut self, command: StepResult) -> Result<(Upgrade, CheckResult)> {
        let taken = self.take_steps(command).await;
        let files = self.files();
        files.end_maintenance()?;
        taken?;
        let upgrade = Box::new(self.order.upgrade.clone());
        files.request(Request::Maintained { upgrade })?;
        if !self.order.upgrade.was_stopped {
            files.request(Request::Verify)?;
        }
        let result = self.run().await;
        files.stop_expecting_starts()?;
        order_file(self.context, self.target).remove()?;
        Ok((self.order.upgrade, result))
    }

    async fn take_steps(&mut self, command: StepResult) -> Result<()> {
        use UpgradeStep::*;
        let shown = |result: Result<_>| result.map_err(|cause| redact(&format!("{cause:#}")));
        while self.order.upgrade.step != Tell {
            self.hold(STEP_LIMIT)?;
            let result = match self.order.upgrade.step {
                Command => command.clone(),
                Trial | TrialOfOld => shown(self.try_program().await),
                Start | StartOfOld => shown(self.start().await.map(|()| None)),
                RollBack => shown(self.roll_back().await.map(|()| None)),
                Restore => shown(self.restore().await.map(|()| None)),
                Compare | Tell => Ok(None),
            };
            let probe = self.settle().await;
            self.order.upgrade.advance(result, &probe.seen());
            self.order.running = None;
            self.save()?;
            info!(subject = self.target.name, "maintenance: next is {:?}", self.order.upgrade.step);
        }
        Ok(())
    }

    async fn settle(&self) -> ProbeResult {
        let began = Instant::now();
        loop {
            let probe = look(self.context, self.target).await;
            let limits = &probe.thresholds.values;
            if !self.order.upgrade.is_settling(&probe.seen(), began.elapsed(), limits) {
                return probe;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn try_program(&self) -> Result<Option<String>> {
        let probe = self.settle().await;
        match (&probe.actions.program, self.target.kind.home()) {
            (Some(program), Some(home)) => home.try_program(program).await,
            _ if self.order.had_program && probe.seen().condition != Condition::Unknown => {
                Err(anyhow!("its program is no longer found"))
            }
            _ => Ok(None),
        }
    }

    /// A start that an earlier run began is carried on, and not made again.
    async fn start(&self) -> Result<()> {
        let stored = || self.target.stored(&self.context.store).state;
        if stored().is_recovering() {
            self.run().await;
        }
        let awaits_start = async || self.order.upgrade.awaits_start(&self.settle().await.seen());
        if awaits_start().await {
            self.files().cancel_stop()?;
            self.files().request(Request::BringUp)?;
            self.run().await;
        }
        match stored().failed_step() {
            Some(step) if awaits_start().await => Err(anyhow!("it did not start (tried {step})")),
            _ => Ok(()),
        }
    }

    async fn roll_back(&mut self) -> Result<()> {
        let (target, version) = (self.target, self.order.upgrade.old_version());
        let mut argv = target.rollback_command.clone().context("there is no `rollback_command`")?;
        for word in argv.arguments.iter_mut().filter(|it| it.contains(PLACEHOLDER)) {
            *word = word.replace(PLACEHOLDER, version.context("the old version is not known")?);
        }
        let mut launch = target.commands.launch(&argv)?;
        launch.account = Place::of(self.context.for_target(target))?.owner.account;
        launch.env.insert("PROBER_TARGET".into(), (&target.name).into());
        launch.env.extend(version.map(|it| ("PROBER_OLD_VERSION".into(), it.into())));
        info!(subject = target.name, "running {}", launch.shown());
        let output = target.folder(&self.context.store).open_output(Output::Target).ok();
        let started = Started::new(&launch, output).await?;
        (self.order.began, self.order.limit) = (clock::now(), STEP_LIMIT);
        self.note_command(started.identity);
        let began = Instant::now();
        while began.elapsed() < STEP_LIMIT {
            match started.outcome(async || None).await {
                Some(Outcome::Failed(cause)) => {
                    return Err(anyhow!("the `rollback_command` failed: {cause}"));
                }
                Some(_) => return Ok(()),
                None => sleep(POLL_INTERVAL).await,
            }
        }
        Err(anyhow!(
            "the `rollback_command` is still running after {}",
            format_duration(STEP_LIMIT)
        ))
    }

    async fn restore(&self) -> Result<()> {
        let (context, target, wait) = (self.context, self.target, self.longest_wait().await);
        let from = self.order.upgrade.snapshot.as_ref().map(Into::into);
        restore(context, target, backup::Request { scope: Scope::All, from }, wait, &mut |_| {})
            .await?;
        // The start is a step of its own.
        self.files().consume(&Request::BringUp)?;
        if self.order.upgrade.was_stopped && self.files().awaits_start() {
            self.files().end_restore()?;
            stop_target(context, target, wait).await?;
        }
        Ok(())
    }

    async fn run(&self) -> CheckResult {
        run_once(self.context, self.target, self.longest_wait().await, &mut None).await
    }

    async fn longest_wait(&self) -> LockWait {
        LockWait::for_longest_run(self.target).await
    }

    fn hold(&self, limit: Duration) -> Result<()> {
        let program = self.order.upgrade.program.clone();
        self.files().begin_maintenance(Maintenance { holder: None, program }, limit)
    }

    fn save(&self) -> Result<()> {
        let file = order_file(self.context, self.target);
        let saved = file.save(&self.order, true).map(drop);
        saved.with_context(|| format!("cannot write {}", file.path().display()))
    }

    fn files(&self) -> ControlFiles {
        self.target.controls(&self.context.store)
    }
}
