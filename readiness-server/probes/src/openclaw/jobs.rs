//! The scheduled jobs, each of which keeps the outcome of its last run in the shared database.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Detail, JobsCheck, ProcessState};

use super::{rows, time_in};
use crate::presence::Gateway;
use crate::probe::database::session::Session;
use crate::{Options, clock};

/// A home that was moved keeps the jobs of its old path, which never run. OpenClaw turns off a job that fails
/// too often, and that one still counts.
const JOBS: &str = "SELECT substr(name, 1, 200), enabled, state_json ->> 'lastRunStatus',
    state_json ->> 'lastDeliveryStatus', state_json ->> 'nextRunAtMs', state_json ->> 'runningAtMs',
    state_json ->> 'lastDurationMs', state_json ->> 'lastDeliveryError' IS NOT NULL
    FROM cron_jobs WHERE (enabled OR state_json ->> 'autoDisabled' IS NOT NULL)
    AND store_key = (SELECT store_key FROM cron_jobs
        ORDER BY max(updated_at, coalesce(runtime_updated_at_ms, 0)) DESC LIMIT 1)
    LIMIT 10000";

pub(super) struct Job {
    label: String,
    is_enabled: bool,
    has_failed: bool,
    is_undelivered: bool,
    due: Option<Timestamp>,
    running_since: Option<Timestamp>,
    last_length: Duration,
}

pub(super) fn read(session: &Session) -> Option<Vec<Job>> {
    rows(session, JOBS, [], |row| {
        let text = |column| row.get::<_, String>(column).unwrap_or_default();
        let is_enabled = row.get(1).ok()?;
        Some(Job {
            label: text(0),
            is_enabled,
            has_failed: text(2) == "error" || !is_enabled,
            // A job that had nothing to say is not delivered either, but has no error.
            is_undelivered: text(3) == "not-delivered" && row.get(7).unwrap_or(false),
            due: time_in(row, 4),
            running_since: time_in(row, 5),
            last_length: Duration::from_millis(row.get::<_, u32>(6).unwrap_or(0).into()),
        })
    })
}

impl Job {
    fn faults(&self, gateway: &Gateway, options: &Options) -> Vec<Detail> {
        let since = able_since(gateway).filter(|_| self.is_enabled);
        let waited = |at: Option<Timestamp>| Some(clock::age(at?.max(since?)));
        let longest = options.job_stuck_after.max(self.last_length.saturating_mul(2));
        let is_late = waited(self.due) >= Some(options.job_overdue_after);
        let faults = [
            (self.has_failed, Detail::JobFailed),
            (self.is_undelivered, Detail::JobUndelivered),
            (waited(self.running_since) >= Some(longest), Detail::JobStuck),
            (is_late && self.running_since.is_none(), Detail::JobOverdue),
        ];
        faults.into_iter().filter_map(|(holds, fault)| holds.then_some(fault)).collect()
    }
}

fn able_since(gateway: &Gateway) -> Option<Timestamp> {
    gateway.started_at.filter(|_| gateway.presence.state == ProcessState::Alive)
}

/// The counts, with no verdict yet.
pub(super) fn count(all: &[Job], gateway: &Gateway, options: &Options) -> JobsCheck {
    let faults: Vec<_> = all.iter().flat_map(|job| job.faults(gateway, options)).collect();
    let with = |fault| faults.iter().filter(|it| **it == fault).count() as u64;
    let since = able_since(gateway);
    let started = all.iter().filter(|job| job.running_since >= since).count() as u64;
    let mut jobs = JobsCheck::default();
    jobs.enabled = Some(all.iter().filter(|job| job.is_enabled).count() as u64);
    jobs.failed = Some(with(Detail::JobFailed));
    jobs.undelivered = Some(with(Detail::JobUndelivered));
    jobs.stuck = since.map(|_| with(Detail::JobStuck));
    jobs.overdue = since.map(|_| with(Detail::JobOverdue));
    jobs.running = since.map(|_| started.saturating_sub(with(Detail::JobStuck)));
    jobs
}

/// The label of each job that is at fault, with its faults.
pub(super) fn at_fault(
    all: &[Job],
    gateway: &Gateway,
    options: &Options,
) -> Vec<(String, Vec<Detail>)> {
    let judged = all.iter().map(|job| (job.label.clone(), job.faults(gateway, options)));
    judged.filter(|(_, faults)| !faults.is_empty()).collect()
}
