//! What the checks `turns`, `deliveries` and `jobs` have in common, whatever the kind of gateway.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Check, Detail, JobsCheck, ProcessState, Report};

use crate::Options;
use crate::draft::Draft;

/// How far back turns and replies are counted.
pub(crate) const WINDOW: Duration = Duration::from_hours(1);
/// Judges a report's turns and replies again, by another `unanswered_after`.
pub(crate) fn rejudge(report: &mut Report, options: &Options) {
    let checks = &mut report.readiness.checks;
    let apply = |check: &mut Check, stuck: &mut Option<u64>, longest: Option<u64>, detail| {
        let Some(longest) = longest else { return };
        let is_stuck = longest >= options.unanswered_after.as_secs();
        *stuck = if is_stuck { Some(1).max(*stuck) } else { Some(0) };
        if check.is_ok() == is_stuck && (is_stuck || check.detail == Some(detail)) {
            *check = if is_stuck { Check::degraded(detail) } else { Check::ok() };
        }
    };
    if let Some(it) = &mut checks.turns {
        apply(&mut it.check, &mut it.stuck, it.stalled_seconds, Detail::TurnStuck);
    }
    if let Some(it) = &mut checks.deliveries {
        apply(&mut it.check, &mut it.stuck, it.oldest_wait_seconds, Detail::RepliesStuck);
    }
}

/// Gives counted jobs their verdict.
pub(crate) fn judge_jobs(mut jobs: JobsCheck, draft: &Draft<'_>) -> JobsCheck {
    // A hang or a full disk holds every job up, and has a check of its own.
    let grace = draft.options.job_overdue_after;
    if draft.process != ProcessState::Alive || !draft.staleness.is_stale(grace, grace) {
        (jobs.stuck, jobs.overdue) = (None, None);
    }
    let counts = [
        (jobs.failed, Detail::JobFailed),
        (jobs.undelivered, Detail::JobUndelivered),
        (jobs.stuck, Detail::JobStuck),
        (jobs.overdue, Detail::JobOverdue),
    ];
    let first = counts.into_iter().find(|(count, _)| *count > Some(0));
    jobs.check = first.map_or(Check::ok(), |(_, fault)| Check::degraded(fault));
    jobs
}

/// Zero for a time in the future.
pub(crate) fn age(at: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(at).try_into().unwrap_or_default()
}

pub(crate) fn count<T>(items: impl Iterator<Item = T>) -> Option<u64> {
    Some(items.count() as u64)
}
