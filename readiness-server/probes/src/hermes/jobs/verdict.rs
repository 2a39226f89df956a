//! What is wrong with one job.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::Detail;

use super::ledger::{FailedRun, Run};
use super::{Job, JobState, RunOutcome};
use crate::Options;
use crate::sleep::{between, waited};

/// A job that will not run again has no next success to clear its fault.
pub(super) const RETIRED_FAULT_STANDS: Duration = Duration::from_hours(24);

/// All that bears on a job besides its own record.
pub(super) struct Circumstances<'a> {
    pub(super) now: Timestamp,
    /// Since when the gateway has been able to start jobs. `None` if it is not able to now.
    pub(super) able_since: Option<Timestamp>,
    pub(super) runs: &'a [Run],
    pub(super) failed: &'a [FailedRun],
    pub(super) options: &'a Options,
}

impl Circumstances<'_> {
    pub(super) fn faults_of(&self, job: &Job) -> Vec<Detail> {
        let mut runs =
            self.runs.iter().filter(|run| job.id.as_ref() == Some(&run.job_id)).peekable();
        let is_running = runs.peek().is_some();
        if !job.is_enabled {
            return Vec::from_iter(self.fault_of_retired(job));
        }
        let has_failed = job.outcome == RunOutcome::Failed || self.recent_failure(job).is_some();
        let has_no_next_run = job.next_run_at.is_none() && !is_running && self.able_since.is_some();
        let faults = [
            (has_failed, Detail::JobFailed),
            (job.outcome == RunOutcome::Undelivered, Detail::JobUndelivered),
            (has_no_next_run || job.state == JobState::NoNextRun, Detail::JobUnscheduled),
            (runs.any(|run| self.is_stuck(run)), Detail::JobStuck),
            (!is_running && self.is_overdue(job), Detail::JobOverdue),
        ];
        faults.into_iter().filter_map(|(holds, fault)| holds.then_some(fault)).collect()
    }

    fn fault_of_retired(&self, job: &Job) -> Option<Detail> {
        let ended = job.last_run_at.filter(|_| job.is_retired)?;
        match job.outcome {
            _ if between(ended, self.now) >= RETIRED_FAULT_STANDS => None,
            RunOutcome::Failed | RunOutcome::Interrupted => Some(Detail::JobFailed),
            RunOutcome::Undelivered => Some(Detail::JobUndelivered),
            RunOutcome::Fine | RunOutcome::Unknown => None,
        }
    }

    /// A failure stands for a while after the next success, or a frequent job's would never be seen.
    pub(super) fn recent_failure(&self, job: &Job) -> Option<&FailedRun> {
        let mut own = self.failed.iter().filter(|run| job.id.as_ref() == Some(&run.job_id));
        own.find(|run| !run.was_cut_off)
            .filter(|run| between(run.at, self.now) < self.options.error_window)
    }

    /// A job that is known to take long is given twice its longest success.
    fn is_stuck(&self, run: &Run) -> bool {
        let limit = self.options.job_stuck_after.max(run.longest_success.saturating_mul(2));
        run.started_at.is_some_and(|at| self.time_since(at) >= limit)
    }

    fn is_overdue(&self, job: &Job) -> bool {
        let (Some(due), Some(able)) = (job.next_run_at, self.able_since) else { return false };
        // A job that runs once stays due while it runs, and Hermes honours a dead process's claim for a while.
        let is_claimed =
            job.claimed_at.is_some_and(|at| self.time_since(at) < self.options.job_stuck_after);
        !is_claimed && self.time_since(due.max(able)) >= self.options.job_overdue_after
    }

    fn time_since(&self, at: Timestamp) -> Duration {
        waited(at, self.now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2026-01-01T{time}:00Z").parse().unwrap()
    }

    fn run(job_id: &str, started: Option<&str>, longest_hours: u64) -> Run {
        let longest_success = Duration::from_secs(longest_hours * 3600);
        Run { job_id: job_id.into(), started_at: started.map(at), longest_success }
    }

    /// The faults at noon of the job `a`, in a gateway that has been able to start jobs since `able`.
    fn faults(due: &str, claim: Option<&str>, able: Option<&str>, runs: &[Run]) -> Vec<Detail> {
        let claim = claim.map_or("null".into(), |time| format!(r#"{{"at": "{}"}}"#, at(time)));
        let job =
            Job::with(&format!(r#""id": "a", "next_run_at": "{}", "run_claim": {claim}"#, at(due)));
        let (options, able_since) = (&Options::default(), able.map(at));
        Circumstances { now: at("12:00"), able_since, runs, failed: &[], options }.faults_of(&job)
    }

    #[test]
    fn a_job_is_overdue_only_when_a_working_gateway_has_left_it_due() {
        let (up, overdue) = (Some("01:00"), [Detail::JobOverdue]);
        assert_eq!(faults("11:50", None, up, &[]), overdue);
        assert_eq!(faults("11:51", None, up, &[]), []);
        assert_eq!(faults("13:00", None, up, &[]), []);
        assert_eq!(faults("02:00", None, Some("11:51"), &[]), []);
        assert_eq!(faults("02:00", None, None, &[]), []);
        assert_eq!(faults("02:00", Some("11:00"), up, &[]), []);
        assert_eq!(faults("02:00", Some("02:00"), up, &[]), overdue);
        assert_eq!(faults("02:00", None, up, &[run("a", None, 0)]), []);
        assert_eq!(faults("02:00", None, up, &[run("b", None, 0)]), overdue);
    }

    #[test]
    fn a_job_fails_in_ways_that_its_status_does_not_show() {
        let due = format!(r#""next_run_at": "{}""#, at("13:00"));
        let ran = |time| format!(r#""last_status": "error", "last_run_at": "{}""#, at(time));
        let failed = |time, was_cut_off| FailedRun {
            job_id: "a".into(),
            at: at(time),
            error: String::new(),
            was_cut_off,
            is_latest: false,
        };
        let yesterday = r#""last_status": "error", "last_run_at": "2025-12-31T12:00:00Z""#;
        for (fields, run, expected) in [
            (r#""schedule": {}"#.into(), None, Some(Detail::JobUnscheduled)),
            (format!(r#""state": "completed", {}"#, ran("01:00")), None, Some(Detail::JobFailed)),
            (format!(r#""state": "completed", {yesterday}"#), None, None),
            (format!(r#""state": "paused", {}"#, ran("01:00")), None, None),
            (
                format!(r#""state": "paused", "paused_reason": "Auto-paused", {}"#, ran("01:00")),
                None,
                Some(Detail::JobFailed),
            ),
            (due.clone(), Some(failed("11:55", false)), Some(Detail::JobFailed)),
            (due.clone(), Some(failed("11:55", true)), None),
            (due.clone(), Some(failed("11:50", false)), None),
        ] {
            let circumstances = Circumstances {
                now: at("12:00"),
                able_since: Some(at("01:00")),
                runs: &[],
                failed: run.as_slice(),
                options: &Options::default(),
            };
            let job = Job::with(&format!(r#""id": "a", {fields}"#));
            assert_eq!(circumstances.faults_of(&job), expected.as_slice(), "{fields} {run:?}");
        }
    }

    #[test]
    fn a_run_is_stuck_when_it_outlasts_both_the_limit_and_its_own_habit() {
        let faults = |run| faults("13:00", None, Some("01:00"), &[run]);
        assert_eq!(faults(run("a", Some("10:00"), 0)), [Detail::JobStuck]);
        assert_eq!(faults(run("a", Some("10:01"), 0)), []);
        assert_eq!(faults(run("a", Some("07:00"), 3)), []);
        assert_eq!(faults(run("a", Some("06:00"), 3)), [Detail::JobStuck]);
        assert_eq!(faults(run("b", Some("06:00"), 0)), []);
    }
}
