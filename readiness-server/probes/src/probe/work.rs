//! What the checks `turns`, `deliveries` and `jobs` have in common, whatever the kind of gateway.

use std::time::Duration;

use readiness_api::{Check, Checks, DeliveriesCheck, Detail, JobsCheck, ProcessState, TurnsCheck};

use crate::Options;
use crate::draft::{Cause, Draft};

/// How far back turns and replies are counted.
pub(crate) const WINDOW: Duration = Duration::from_hours(1);
/// Turns are failing after this many failures with no answer since.
const FAILURES: u64 = 2;
/// A provider that is retried for less than this has only stumbled.
const RETRIED_FOR: Duration = Duration::from_secs(60);

/// Judges a report's turns and replies again, by another `unanswered_after`.
pub(crate) fn rejudge(checks: &mut Checks, options: &Options) {
    let recount = |stuck: &mut Option<u64>, longest: u64| {
        let is_stuck = longest >= options.unanswered_after.as_secs();
        *stuck = if is_stuck { Some(1).max(*stuck) } else { Some(0) };
    };
    let is_about_waits = |check: &Check| {
        use Detail::{ProviderFailing, RepliesStuck, TurnStuck};
        check.is_ok() || matches!(check.detail, Some(TurnStuck | ProviderFailing | RepliesStuck))
    };
    let apply = |check: &mut Check, new: Check| {
        if is_about_waits(check) && (check.status, check.detail) != (new.status, new.detail) {
            *check = new;
        }
    };
    if let Some(turns) = &mut checks.turns
        && let Some(longest) = turns.stalled_seconds
    {
        recount(&mut turns.stuck, longest);
        let new = judge_turns(turns);
        apply(&mut turns.check, new);
    }
    if let Some(replies) = &mut checks.deliveries
        && let Some(longest) = replies.oldest_wait_seconds
    {
        recount(&mut replies.stuck, longest);
        let stuck = (replies.stuck > Some(0)).then_some(Detail::RepliesStuck);
        apply(&mut replies.check, stuck.map_or(Check::ok(), Check::degraded));
    }
}

/// The verdict on counted turns.
pub(crate) fn judge_turns(turns: &TurnsCheck) -> Check {
    let is_stuck = turns.stuck > Some(0);
    let has_lasted = is_stuck || turns.stalled_seconds >= Some(RETRIED_FOR.as_secs());
    if turns.failed_in_a_row >= Some(FAILURES) {
        Check::degraded(Detail::TurnsFailing)
    } else if turns.retrying > Some(0) && has_lasted {
        Check::degraded(Detail::ProviderFailing)
    } else if is_stuck {
        Check::degraded(Detail::TurnStuck)
    } else {
        Check::ok()
    }
}

/// Names a job that is at fault, for a page. `label` is the user's text, and `error` the job's.
pub(crate) fn quote_job(
    draft: &mut Draft<'_>,
    label: &str,
    faults: &[Detail],
    error: Option<&str>,
) {
    // Jobs may share a name, and one must not hide another.
    let of_jobs = draft.causes.iter().filter(|it| it.check == "jobs");
    let taken: Vec<_> = of_jobs.filter_map(|it| Some(&it.subject.as_ref()?.0)).collect();
    let is_namesake = |it: &&&String| {
        it.strip_prefix(label).is_some_and(|rest| rest.is_empty() || rest.starts_with(" #"))
    };
    let label = match taken.iter().filter(is_namesake).count() {
        0 => label.to_owned(),
        earlier => format!("{label} #{}", earlier + 1),
    };
    let words: Vec<_> = faults.iter().map(|fault| fault.as_str()).collect();
    let error = error.map(|error| format!(": {error}")).unwrap_or_default();
    let cause = Cause::quote("jobs", format!("{label} ({}){error}", words.join(", ")));
    draft.causes.push(Cause { subject: faults.first().map(|fault| (label, *fault)), ..cause });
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
        (jobs.unscheduled, Detail::JobUnscheduled),
        (jobs.stuck, Detail::JobStuck),
        (jobs.overdue, Detail::JobOverdue),
    ];
    let first = counts.into_iter().find(|(count, _)| *count > Some(0));
    jobs.check = first.map_or(Check::ok(), |(_, fault)| Check::degraded(fault));
    jobs
}

pub(crate) fn judge_deliveries(deliveries: &DeliveriesCheck, is_failing: bool) -> Check {
    if is_failing {
        Check::degraded(Detail::RepliesFailing)
    } else if deliveries.stuck > Some(0) {
        Check::degraded(Detail::RepliesStuck)
    } else {
        Check::ok()
    }
}

pub(crate) fn count<T>(items: impl Iterator<Item = T>) -> Option<u64> {
    Some(items.count() as u64)
}
