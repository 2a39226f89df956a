//! What an operator can ask for, from the command line or from chat. Each returns a line to answer them with.

mod accept;
mod acknowledge;
mod answers;
mod backups;
mod brake;
mod fleet;
mod history;
mod notes;
mod restore;
mod usage;

use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, bail, ensure};
use prober_policy::{Condition, Request, Thresholds, format_duration};
use tracing::info;

pub(crate) use self::answers::Answered;
pub(crate) use self::fleet::{Activity, FleetView, is_scheduled, keeping_summary, remove_summary};
pub(crate) use self::history::DEFAULT_PERIOD;
pub(crate) use self::usage::DEFAULT_DAYS;
use crate::engine::{CheckResult, Context, LockWait, dry_run, run_target, stop_target};
use crate::store::{ControlFiles, Hold};
use crate::sys::redact;
use crate::target::{AgentHome, Target, TargetContext};

const LONGEST_HOLD: Duration = Duration::from_hours(30 * 24);

/// The controls of one target.
pub(crate) struct TargetControl<'a> {
    pub context: &'a Context,
    pub target: &'a Target,
}

impl TargetControl<'_> {
    pub(crate) fn files(&self) -> ControlFiles {
        self.target.controls(&self.context.store)
    }

    fn home(&self) -> Result<&dyn AgentHome> {
        let home = self.target.kind.home();
        home.with_context(|| format!("{} has no home on this machine", self.target.name))
    }

    fn cx(&self) -> TargetContext<'_> {
        self.context.for_target(self.target)
    }

    /// Logs what was done, and words it as an answer.
    fn done(&self, what: &str) -> Result<String> {
        info!(subject = self.target.name, "operator: {what}");
        Ok(format!("{}: {what}", self.target.name))
    }

    pub(crate) fn hold(&self, hold: Hold, span: Duration) -> Result<String> {
        if span.is_zero() || span > LONGEST_HOLD {
            bail!("the duration must be from 1s to 30d");
        }
        self.files().hold(hold, span)?;
        self.done(&match hold {
            Hold::Pause => {
                format!(
                    "paused for {}: nothing is restarted, and pages still go out",
                    format_duration(span)
                )
            }
            Hold::Mute => {
                format!("muted for {}: no pages go out, and restarts go on", format_duration(span))
            }
        })
    }

    pub(crate) fn resume(&self) -> Result<String> {
        self.files().resume()?;
        let brake = if self.target.home().is_some() {
            ". Only `prober start` releases the brake"
        } else {
            ""
        };
        self.done(&format!("the prober is neither paused nor muted{brake}"))
    }

    pub(crate) fn reset(&self) -> Result<String> {
        self.files().request(Request::Reset)?;
        self.done("the next check forgets past restarts and the cooldown")
    }

    /// Asks for a restart, unless something is known to stand in its way. Returns that, if so.
    pub(crate) async fn request_restart(&self, force: bool) -> Result<Option<String>> {
        let refusal = dry_run(self.context, self.target).await.probe.seen().refusal(force);
        if refusal.is_none() {
            self.files().cancel_stop()?;
            self.files().request(Request::Restart { force })?;
            self.done("asked for a restart")?;
        }
        Ok(refusal.map(|refusal| format!("{} was not restarted: {refusal}", self.target.name)))
    }

    /// Runs the target now, or as soon as the run that has it is over.
    pub(crate) async fn check_now(&self) -> CheckResult {
        run_target(self.context, self.target, self.longest_run().await).await
    }

    async fn longest_run(&self) -> LockWait {
        LockWait::for_longest_run(self.target).await
    }

    /// Stops the target, and keeps it stopped until someone starts it. Returns what stood in the way, if so.
    pub(crate) async fn stop(&self) -> Result<Option<String>> {
        let name = &self.target.name;
        ensure!(self.target.kind.is_service(), "{name} is only a list of checks");
        self.done("asked for a stop")?;
        let stopped = stop_target(self.context, self.target, self.longest_run().await).await;
        Ok(stopped.err().map(|cause| redact::redact(&format!("{name} was not stopped: {cause:#}"))))
    }

    /// As [`Self::request_restart`], except that a target which is running is left as it is. Either way
    /// the brake is released.
    pub(crate) async fn request_start(&self, force: bool) -> Result<Option<String>> {
        let probe = dry_run(self.context, self.target).await.probe;
        self.release_brake(probe.facts.report().and_then(|it| it.readiness.checks.usage.as_ref()))
            .await?;
        if probe.seen().is_alive() || probe.seen().condition == Condition::Up {
            return Ok(None);
        }
        self.request_restart(force).await
    }

    /// The thresholds that a run would go by. If those cannot be read, the run reports it.
    pub(crate) async fn thresholds(&self) -> Thresholds {
        let configured = |_| self.target.configured_thresholds.clone();
        self.target.thresholds().await.unwrap_or_else(configured).values
    }

    pub(crate) async fn signal_restart(&self, reason: &str) -> Result<String> {
        let grace = self.thresholds().await.restart_grace_period;
        self.home()?.raise_restart_flag(reason).await?;
        self.files().expect_starts(grace)?;
        self.done("a planned restart is flagged. OK")
    }

    pub(crate) async fn clear_restart(&self) -> Result<String> {
        let was_raised = self.home()?.clear_restart_flag().await?;
        self.files().stop_expecting_starts()?;
        self.done(if was_raised {
            "the restart flag is cleared. OK"
        } else {
            "there was no restart flag. OK"
        })
    }

    /// The last lines of the target's own log, or of what its start commands printed if that is newer: a
    /// start that fails early leaves nothing in the log.
    pub(crate) async fn logs(&self, count: usize) -> Result<String> {
        let lines = count.saturating_add(redact::LINES_OF_A_KEY);
        let own = self.target.kind.log_tail(self.cx(), lines).await?;
        let printed = self.target.folder(&self.context.store).output_tail(lines);
        let is_newer = |(text, at): &(String, SystemTime)| {
            !text.is_empty() && (own.text.is_empty() || Some(*at) >= own.written)
        };
        let text = printed.filter(is_newer).map_or(own.text, |(text, _)| text);
        Ok(redact::last_lines(&text, count))
    }
}
