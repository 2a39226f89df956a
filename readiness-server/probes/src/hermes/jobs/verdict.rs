//! What is wrong with one job.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::Detail;

use super::ledger::Run;
use super::{Job, JobState, RunOutcome};
use crate::Options;

/// All that bears on a job besides its own record.
pub(super) struct Circumstances<'a> {
    pub(super) now: Timestamp,
    /// Time before this does not count, because the machine may have slept through it.
    pub(super) awake_since: Timestamp,
    /// Since when the gateway has been able to start jobs. `None` if it is not able to now.
    pub(super) able_since: Option<Timestamp>,
    pub(super) runs: &'a [Run],
    pub(super) options: &'a Options,
}

impl Circumstances<'_> {
    pub(super) fn faults_of(&self, job: &Job) -> Vec<Detail> {
        let mut runs =
            self.runs.iter().filter(|run| job.id.as_ref() == Some(&run.job_id)).peekable();
        let is_running = runs.peek().is_some();
        let has_failed = job.outcome == RunOutcome::Failed || job.state == JobState::NoNextRun;
        let faults = [
            (has_failed, Detail::JobFailed),
            (job.outcome == RunOutcome::Undelivered, Detail::JobUndelivered),
            (runs.any(|run| self.is_stuck(run)), Detail::JobStuck),
            (!is_running && self.is_overdue(job), Detail::JobOverdue),
        ];
        faults.into_iter().filter_map(|(holds, fault)| holds.then_some(fault)).collect()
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
        between(at.max(self.awake_since), self.now)
    }
}

/// Zero if `later` is the earlier one.
pub(super) fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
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
        Circumstances { now: at("12:00"), awake_since: at("00:00"), able_since, runs, options }
            .faults_of(&job)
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
    fn a_run_is_stuck_when_it_outlasts_both_the_limit_and_its_own_habit() {
        let faults = |run| faults("13:00", None, Some("01:00"), &[run]);
        assert_eq!(faults(run("a", Some("10:00"), 0)), [Detail::JobStuck]);
        assert_eq!(faults(run("a", Some("10:01"), 0)), []);
        assert_eq!(faults(run("a", Some("07:00"), 3)), []);
        assert_eq!(faults(run("a", Some("06:00"), 3)), [Detail::JobStuck]);
        assert_eq!(faults(run("b", Some("06:00"), 0)), []);
    }
}
