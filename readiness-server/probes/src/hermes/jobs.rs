//! Whether the scheduled jobs run on time, succeed and deliver their results.

mod file;
mod ledger;
mod python_json;
mod verdict;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use readiness_api::{Detail, GatewayState, JobsCheck, ProcessState};

use crate::Options;
use crate::cached::Cached;
use crate::draft::Draft;
use crate::files::ReadError;
use crate::presence::Gateway;
use crate::probe::work::{judge_jobs, quote_job};
use crate::probe::{CheckProbe, Finding, Probe, Setup};
pub use file::{Job, JobState, RunOutcome, parse_time, read_jobs};
use ledger::Ledger;
use verdict::Circumstances;

const FILE: &str = "cron/jobs.json";
/// A wall clock that gains this much between two readings was stepped, or the machine slept.
const CLOCK_JUMP: Duration = Duration::from_secs(30);

pub(crate) struct JobsProbe {
    jobs: Cached<Option<Vec<Job>>>,
    ledger: Ledger,
    last_reading: Option<(Timestamp, Instant)>,
    /// When the wall clock last jumped forward.
    awake_since: Timestamp,
    /// When the gateway was last seen unable to start a job.
    last_unable: Timestamp,
}

/// The enabled jobs, each with what is wrong with it.
struct Survey<'a> {
    jobs: Vec<(&'a Job, Vec<Detail>)>,
    knows_overdue: bool,
    /// How many runs have started and not ended, if that is known.
    started: Option<u64>,
}

impl JobsProbe {
    /// `None` if there is no file of jobs.
    fn survey(
        &mut self,
        options: &Options,
        gateway: &Gateway,
    ) -> Option<Result<Survey<'_>, Finding>> {
        let now = Timestamp::now();
        self.notice_clock(now, Instant::now());
        let presence = &gateway.presence;
        let is_alive = presence.state == ProcessState::Alive;
        let may_start_jobs = is_alive
            && !matches!(presence.gateway_state, GatewayState::Draining | GatewayState::Stopped);
        if !may_start_jobs {
            self.last_unable = now;
        }
        let jobs = match self.jobs.get() {
            Ok(Some(jobs)) => jobs.iter().filter(|job| job.is_enabled),
            Ok(None) => {
                let cause = format_args!("{FILE} is not a list of jobs in JSON");
                return Some(Err(Finding::degraded(Detail::JobsInvalid, cause)));
            }
            Err(ReadError::Missing) => return None,
            Err(error) => return Some(Err(Finding::unread(FILE, error))),
        };
        let runs = match jobs.clone().next() {
            _ if !is_alive => None,
            Some(_) => self.ledger.unfinished(options, presence),
            None => Some(Vec::new()),
        };
        let able_since = gateway.started_at.filter(|_| may_start_jobs);
        let circumstances = Circumstances {
            now,
            awake_since: self.awake_since,
            able_since: able_since.map(|at| at.max(self.last_unable)),
            runs: runs.as_deref().unwrap_or_default(),
            options,
        };
        Some(Ok(Survey {
            jobs: jobs.map(|job| (job, circumstances.faults_of(job))).collect(),
            knows_overdue: able_since.is_some(),
            started: runs
                .as_ref()
                .map(|runs| runs.iter().filter(|it| it.started_at.is_some()).count() as u64),
        }))
    }

    fn notice_clock(&mut self, wall: Timestamp, monotonic: Instant) {
        if let Some((last_wall, last_monotonic)) = self.last_reading.replace((wall, monotonic)) {
            let passed = monotonic.saturating_duration_since(last_monotonic);
            if verdict::between(last_wall, wall).saturating_sub(passed) >= CLOCK_JUMP {
                self.awake_since = wall;
            }
        }
    }
}

impl Probe for JobsProbe {
    const NAME: &'static str = "jobs";
    /// The counts, with no verdict yet, and the jobs that are at fault.
    type Reading = Option<Result<(JobsCheck, Vec<(Job, Vec<Detail>)>), Finding>>;

    fn new(setup: &Setup) -> Self {
        Self {
            jobs: Cached::new(setup.home.join(FILE), read_jobs),
            ledger: Ledger::new(&setup.home),
            last_reading: None,
            awake_since: Timestamp::UNIX_EPOCH,
            last_unable: Timestamp::UNIX_EPOCH,
        }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> Self::Reading {
        Some(self.survey(&setup.options, gateway)?.map(|survey| {
            let count = |fault| {
                survey.jobs.iter().filter(|(_, faults)| faults.contains(&fault)).count() as u64
            };
            let mut jobs = JobsCheck::default();
            jobs.enabled = Some(survey.jobs.len() as u64);
            jobs.failed = Some(count(Detail::JobFailed));
            jobs.undelivered = Some(count(Detail::JobUndelivered));
            jobs.stuck = survey.started.map(|_| count(Detail::JobStuck));
            jobs.running = survey.started.map(|it| it.saturating_sub(count(Detail::JobStuck)));
            jobs.overdue = survey.knows_overdue.then(|| count(Detail::JobOverdue));
            let at_fault = survey.jobs.into_iter().filter(|(_, faults)| !faults.is_empty());
            (jobs, at_fault.map(|(job, faults)| (job.clone(), faults)).collect())
        }))
    }
}

impl CheckProbe for JobsProbe {
    fn report(reading: Self::Reading, draft: &mut Draft<'_>) {
        let (jobs, at_fault) = match reading {
            None => return,
            Some(Ok(jobs)) => jobs,
            Some(Err(finding)) => {
                draft.checks.jobs.get_or_insert_default().check = finding.check;
                return draft.note_cause(Self::NAME, finding.cause);
            }
        };
        for (job, faults) in at_fault {
            quote_job(draft, job.label(), &faults, None);
        }
        draft.checks.jobs = Some(judge_jobs(jobs, draft));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Home;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_job_that_fell_due_during_a_sleep_or_a_drain_is_not_overdue() {
        let folder = tempfile::tempdir().unwrap();
        let setup = Setup::new(Home::new(folder.path()), Options::default(), false);
        let long_ago = Timestamp::now() - HOUR;
        std::fs::create_dir(setup.home.join("cron")).unwrap();
        std::fs::write(setup.home.join(FILE), format!(r#"[{{"next_run_at": "{long_ago}"}}]"#))
            .unwrap();
        let overdue = |probe: &mut JobsProbe, phase| {
            let mut gateway = Gateway { started_at: Some(long_ago), ..Gateway::default() };
            (gateway.presence.state, gateway.presence.gateway_state) = (ProcessState::Alive, phase);
            probe.read(&setup, &gateway).unwrap().unwrap().0.overdue
        };

        let mut probe = JobsProbe::new(&setup);
        assert_eq!(overdue(&mut probe, GatewayState::Running), Some(1));
        assert_eq!(overdue(&mut probe, GatewayState::Running), Some(1));
        assert_eq!(overdue(&mut probe, GatewayState::Draining), None);
        assert_eq!(overdue(&mut probe, GatewayState::Running), Some(0));

        let mut probe = JobsProbe::new(&setup);
        probe.notice_clock(long_ago, Instant::now());
        assert_eq!(overdue(&mut probe, GatewayState::Running), Some(0));
    }
}
