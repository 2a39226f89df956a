//! Whether the scheduled jobs run on time, succeed and deliver their results.

mod file;
mod ledger;
mod python_json;
mod removed;
mod verdict;

use jiff::Timestamp;
use readiness_api::{Check, Detail, GatewayState, JobsCheck, ProcessState};

use super::OLDEST_WITH_RECORDS;
use crate::cached::{Cached, Freshness};
use crate::draft::Draft;
use crate::files::{ReadError, Stamp};
use crate::presence::Gateway;
use crate::probe::work::{judge_jobs, quote_job};
use crate::probe::{CheckProbe, Finding, Probe, Setup};
pub use file::{Job, JobState, RunOutcome, parse_time, read_jobs};
use ledger::Ledger;
use removed::Leftover;
use verdict::Circumstances;

const FILE: &str = "cron/jobs.json";

pub(crate) struct JobsProbe {
    jobs: Cached<Option<Vec<Job>>>,
    ledger: Ledger,
    leftovers: Vec<Leftover>,
    leftovers_freshness: Freshness<Option<Stamp>>,
    /// When the gateway was last seen unable to start a job.
    last_unable: Timestamp,
}

#[derive(Clone)]
pub(crate) struct Survey {
    /// With no verdict yet.
    counts: JobsCheck,
    at_fault: Vec<(Job, Vec<Detail>)>,
    /// Which of the records is not understood.
    blind: Option<String>,
}

impl JobsProbe {
    /// `None` if there is no file of jobs.
    fn survey(&mut self, setup: &Setup, gateway: &Gateway) -> Option<Result<Survey, Finding>> {
        let (now, options) = (Timestamp::now(), &setup.options);
        let presence = &gateway.presence;
        let is_alive = presence.state == ProcessState::Alive;
        let may_start_jobs = is_alive
            && !matches!(presence.gateway_state, GatewayState::Draining | GatewayState::Stopped)
            && !gateway.is_paused(&setup.home);
        if !may_start_jobs {
            self.last_unable = now;
        }
        if is_alive {
            self.ledger.update(options);
        }
        let failed = self.ledger.failed(presence);
        let is_of_this_process =
            |at: Option<Timestamp>| is_alive && at.is_some() && at >= gateway.started_at;
        let listed = match self.jobs.get() {
            Ok(Some(jobs)) => jobs,
            Ok(None) => {
                let cause = format_args!("{FILE} is not a list of jobs in JSON");
                return Some(Err(Finding::degraded(Detail::JobsInvalid, cause)));
            }
            Err(ReadError::Missing) => {
                let cause = format_args!("{FILE} is missing, though jobs have run");
                return is_of_this_process(self.ledger.last_end())
                    .then(|| Err(Finding::not_understood(cause)));
            }
            Err(error) => return Some(Err(Finding::unread(FILE, error))),
        };
        if self.leftovers_freshness.is_due(Stamp::at(&setup.home.join(FILE))) {
            self.leftovers = removed::find(&setup.home, listed);
        }
        let removed: Vec<_> =
            self.leftovers.iter().filter_map(|it| it.failed_job(&failed)).collect();
        let enabled = listed.iter().filter(|job| job.is_enabled);
        let runs = match enabled.clone().next() {
            _ if !is_alive => None,
            Some(_) => self.ledger.unfinished(presence),
            None => Some(Vec::new()),
        };
        let able_since = gateway.started_at.filter(|_| may_start_jobs);
        let circumstances = Circumstances {
            now,
            able_since: able_since.map(|at| at.max(self.last_unable)),
            runs: runs.as_deref().unwrap_or_default(),
            failed: &failed,
            options,
        };
        let at_fault = listed.iter().chain(&removed).filter_map(|job| {
            let faults = Some(circumstances.faults_of(job)).filter(|it| !it.is_empty())?;
            let mut job = job.clone();
            job.error = job
                .error
                .take()
                .or_else(|| Some(circumstances.recent_failure(&job)?.error.clone()));
            Some((job, faults))
        });
        let at_fault: Vec<_> = at_fault.collect();

        let count =
            |fault| at_fault.iter().filter(|(_, faults)| faults.contains(&fault)).count() as u64;
        let started = runs
            .as_ref()
            .map(|runs| runs.iter().filter(|it| it.started_at.is_some()).count() as u64);
        let mut counts = JobsCheck::default();
        counts.enabled = Some(enabled.clone().count() as u64);
        counts.failed = Some(count(Detail::JobFailed));
        counts.undelivered = Some(count(Detail::JobUndelivered));
        counts.unscheduled = Some(count(Detail::JobUnscheduled));
        counts.stuck = started.map(|_| count(Detail::JobStuck));
        counts.running = started.map(|it| it.saturating_sub(count(Detail::JobStuck)));
        counts.overdue = able_since.map(|_| count(Detail::JobOverdue));

        let keeps_ledger = gateway.is_at_least(OLDEST_WITH_RECORDS) && !options.shares_database;
        let has_run = || listed.iter().any(|job| is_of_this_process(job.last_run_at));
        let blind = if enabled.clone().any(|job| job.outcome == RunOutcome::Unknown) {
            Some(format!("a job in {FILE} has an unknown status"))
        } else {
            (keeps_ledger && has_run() && self.ledger.is_foreign())
                .then(|| "cron/executions.db is missing, or has another form".into())
        };
        Some(Ok(Survey { counts, at_fault, blind }))
    }
}

impl Probe for JobsProbe {
    const NAME: &'static str = "jobs";
    type Reading = Option<Result<Survey, Finding>>;

    fn new(setup: &Setup) -> Self {
        Self {
            jobs: Cached::new(setup.home.join(FILE), read_jobs),
            ledger: Ledger::new(&setup.home),
            leftovers: Vec::new(),
            leftovers_freshness: Freshness::new(),
            last_unable: Timestamp::UNIX_EPOCH,
        }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> Self::Reading {
        self.survey(setup, gateway)
    }
}

impl CheckProbe for JobsProbe {
    fn report(reading: Self::Reading, draft: &mut Draft<'_>) {
        let Survey { counts, at_fault, blind } = match reading {
            None => return,
            Some(Ok(survey)) => survey,
            Some(Err(finding)) => {
                draft.checks.jobs.get_or_insert_default().check = finding.check;
                return draft.note_cause(Self::NAME, finding.cause);
            }
        };
        let mut jobs = judge_jobs(counts, draft);
        if !jobs.check.is_ok() {
            for (job, faults) in at_fault {
                quote_job(draft, job.label(), &faults, job.error.as_deref());
            }
        } else if blind.is_some() {
            jobs.check = Check::degraded(Detail::NotUnderstood);
            draft.note_cause(Self::NAME, blind);
        }
        draft.checks.jobs = Some(jobs);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{Home, Options};

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_job_that_fell_due_during_a_drain_is_not_overdue() {
        let folder = tempfile::tempdir().unwrap();
        let setup = Setup::new(Home::new(folder.path()), Options::default(), false);
        let long_ago = Timestamp::now() - HOUR;
        std::fs::create_dir(setup.home.join("cron")).unwrap();
        std::fs::write(setup.home.join(FILE), format!(r#"[{{"next_run_at": "{long_ago}"}}]"#))
            .unwrap();
        let overdue = |probe: &mut JobsProbe, phase| {
            let mut gateway = Gateway { started_at: Some(long_ago), ..Gateway::default() };
            (gateway.presence.state, gateway.presence.gateway_state) = (ProcessState::Alive, phase);
            probe.read(&setup, &gateway).unwrap().unwrap().counts.overdue
        };

        let mut probe = JobsProbe::new(&setup);
        assert_eq!(overdue(&mut probe, GatewayState::Running), Some(1));
        assert_eq!(overdue(&mut probe, GatewayState::Running), Some(1));
        assert_eq!(overdue(&mut probe, GatewayState::Draining), None);
        assert_eq!(overdue(&mut probe, GatewayState::Running), Some(0));
    }
}
