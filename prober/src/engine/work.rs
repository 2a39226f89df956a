//! Makes a target's work checks when they are due, and keeps their results for the probes to report.
//!
//! A check has a lock and a file of its own, and never holds the target's lock. So however long it takes,
//! another run can restart the target.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use futures_util::future::join_all;
use prober_policy::{Condition, Fault, Instance, Now, Observation};
use readiness_api::Problem;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::executor::log_failure;
use super::live::{LockWait, run_target, take_lock};
use super::{CheckResult, Context, dry_run};
use crate::store::{Format, Lock, StoredFile};
use crate::sys::clock;
use crate::sys::redact::redact;
use crate::target::{Failure, Target, TargetContext, WorkCheck, WorkResult};

/// Runs begin a little early or late, and a check that is all but due must not wait for the next.
const MAX_EARLINESS: Duration = Duration::from_secs(5);
/// What a check may need beyond its timeout, to tidy up.
const TIDYING_TIME: Duration = Duration::from_secs(60);

/// A target that is up, and that nobody is known to be restarting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Steady(Option<Instance>);

impl Steady {
    pub(super) fn of(seen: &Observation) -> Option<Steady> {
        (seen.condition == Condition::Up && seen.facts.planned_restart().is_none())
            .then(|| Steady(seen.facts.instance.clone()))
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct LastCheck {
    /// Left out for a check that follows every run, whose file then changes only with its result.
    began: Option<Now>,
    instance: Option<Instance>,
    problem: Option<Failure>,
}

impl Format for LastCheck {}

impl LastCheck {
    /// A new process may be the cure, so a failing check does not wait out its interval.
    fn is_due(&self, interval: Duration, target: &Steady, now: &Now) -> bool {
        let wait = interval - (interval / 10).min(MAX_EARLINESS);
        self.began.as_ref().is_none_or(|began| now.elapsed_since(began) >= wait)
            || (self.problem.is_some() && self.instance != target.0)
    }
}

/// One of a target's checks, with its files.
struct Check<'a> {
    cx: TargetContext<'a>,
    check: &'a dyn WorkCheck,
}

/// The problems that the last checks found. This makes no check.
pub(super) fn faults(cx: TargetContext<'_>) -> impl Iterator<Item = Fault> {
    scheduled(cx).filter_map(|(check, _)| {
        let Failure { summary, advice } = check.last().problem?;
        Some(Fault::new(Problem::WorkCheck, summary).about(check.check.name()).advised(advice))
    })
}

/// Makes the checks that are due after a run. If there is news, the target is run again, so that it is paged
/// at once, and that run's result is returned.
pub(crate) async fn check_work(
    context: &Context,
    target: &Target,
    steady: &Steady,
) -> Option<CheckResult> {
    let each = scheduled(context.for_target(target)).map(|(check, interval)| async move {
        let _lock = log_failure(target, check.lock(LockWait::Skip).await)??;
        let last = check.last();
        if !last.is_due(interval, steady, &clock::now()) {
            return None;
        }
        let result = log_failure(target, check.make(context, steady).await)?;
        let has_changed = check.last().problem.is_some() != last.problem.is_some();
        (has_changed || matches!(result, WorkResult::Postponed(_))).then_some(())
    });
    join_all(each).await.into_iter().flatten().next()?;
    Some(run_target(context, target, LockWait::Skip).await)
}

/// Makes a check now, because a person has asked for it.
pub(crate) async fn check_on_request(
    context: &Context,
    target: &Target,
    check: &dyn WorkCheck,
) -> Result<WorkResult> {
    let check = Check { cx: context.for_target(target), check };
    let wait = LockWait::UpTo(check.check.timeout().saturating_add(TIDYING_TIME));
    let _lock = check.lock(wait).await?.context("another run is still making that check")?;
    let probe = dry_run(context, target).await.probe;
    let seen = probe.seen();
    match Steady::of(&seen) {
        Some(steady) => check.make(context, &steady).await,
        None if seen.condition == Condition::Unknown => bail!("it is {}", seen.summary),
        None => Ok(WorkResult::Postponed(unsteadiness(&seen))),
    }
}

fn scheduled(cx: TargetContext<'_>) -> impl Iterator<Item = (Check<'_>, Duration)> {
    cx.target.work_checks().filter_map(move |check| Some((Check { cx, check }, check.interval()?)))
}

fn unsteadiness(seen: &Observation) -> String {
    match seen.condition {
        Condition::Up => "it is being restarted".into(),
        _ => format!("it is {}", seen.summary),
    }
}

impl Check<'_> {
    fn file(&self, extension: &str) -> StoredFile {
        self.cx.target.folder(self.cx.store).file(&format!("{}.{extension}", self.check.name()))
    }

    async fn lock(&self, wait: LockWait) -> Result<Option<Lock>> {
        let failed = || format!("cannot take the lock of its {}", self.check.name());
        take_lock(&self.file("lock"), wait).await.with_context(failed)
    }

    fn last(&self) -> LastCheck {
        self.file("json").load().ok().flatten().unwrap_or_default()
    }

    /// Nothing is kept of a check that is not scheduled, since no later one would clear its failure.
    fn save(&self, last: &LastCheck) -> Result<()> {
        if self.check.interval().is_some() && *last != self.last() {
            let failed = || format!("cannot record its {}", self.check.name());
            self.file("json").save(last, false).with_context(failed)?;
        }
        Ok(())
    }

    /// The start is saved first, so that neither a kill nor a full disk can make a costly check run each time.
    async fn make(&self, context: &Context, steady: &Steady) -> Result<WorkResult> {
        let target = self.cx.target;
        let began = self.check.interval().filter(|it| !it.is_zero()).map(|_| clock::now());
        let last = LastCheck { began, instance: steady.0.clone(), ..self.last() };
        self.save(&last)?;
        let mut result = self.check.run(self.cx).await;
        if let WorkResult::Failed(_) | WorkResult::Impossible(_) = result {
            // A crash, a hang or a restart is paged as what it is.
            let probe = dry_run(context, target).await.probe;
            let seen = probe.seen();
            if Steady::of(&seen).as_ref() != Some(steady) {
                result = WorkResult::Postponed(unsteadiness(&seen));
            }
        }
        match &mut result {
            WorkResult::Passed => self.save(&LastCheck { problem: None, ..last })?,
            WorkResult::Failed(problem) | WorkResult::Impossible(problem) => {
                problem.summary = redact(&problem.summary);
                self.save(&LastCheck { problem: Some(problem.clone()), ..last })?;
            }
            WorkResult::Postponed(reason) => {
                info!(subject = target.name, "its {} is put off: {reason}", self.check.name());
            }
        }
        Ok(result)
    }
}
