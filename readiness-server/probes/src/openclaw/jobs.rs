//! The scheduled jobs, each of which keeps the outcome of its last run in the shared database.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Detail, JobsCheck, ProcessState};
use serde::Deserialize;

use super::records::{Read, rows};
use crate::presence::Gateway;
use crate::probe::Finding;
use crate::probe::database::session::Session;
use crate::{Options, clock};

/// A home that was moved keeps the jobs of its old path, which never run.
const STORE: &str = "(SELECT store_key FROM cron_jobs
    ORDER BY max(updated_at, coalesce(runtime_updated_at_ms, 0)) DESC LIMIT 1)";
/// The reasons for which the heartbeat, which runs a job in the main session, leaves that for later by design.
const PUT_OFF: [&str; 4] =
    ["requests-in-flight", "cron-in-progress", "quiet-hours", "empty-heartbeat-file"];

#[derive(Default)]
pub(super) struct Job {
    label: String,
    is_enabled: bool,
    schedule: String,
    is_heartbeat: bool,
    state: State,
}

/// Times are in milliseconds since 1970.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    next_run_at_ms: Option<f64>,
    queued_at_ms: Option<f64>,
    running_at_ms: Option<f64>,
    last_run_at_ms: Option<f64>,
    last_duration_ms: Option<f64>,
    last_run_status: Option<String>,
    last_status: Option<String>,
    last_error: Option<String>,
    last_diagnostic_summary: Option<String>,
    last_delivery_status: Option<String>,
    last_delivery_error: Option<String>,
    delivery_suppression_reason: Option<String>,
    consecutive_errors: Option<f64>,
    auto_disabled: Option<serde::de::IgnoredAny>,
    stream_status: Option<String>,
    stream_error: Option<String>,
}

/// A job that is at fault, in its user's and its own words.
#[derive(Clone)]
pub(super) struct JobAtFault {
    pub(super) label: String,
    pub(super) faults: Vec<Detail>,
    pub(super) error: Option<String>,
}

pub(super) fn read(session: &Session) -> Read<Vec<Job>> {
    let sql = format!(
        "SELECT name, agent_id, enabled, job_json ->> '$.schedule.kind', payload_kind, state_json
        FROM cron_jobs WHERE store_key = {STORE} LIMIT 10000"
    );
    let stored = rows(session, "cron_jobs", &sql, [], |row| {
        let job = Job {
            label: label(row.get(0)?, row.get(1)?),
            is_enabled: row.get(2)?,
            schedule: row.get::<_, Option<_>>(3)?.unwrap_or_default(),
            is_heartbeat: row.get::<_, String>(4)? == "heartbeat",
            state: State::default(),
        };
        let state = serde_json::from_str::<State>(&row.get::<_, String>(5)?).ok();
        let is_whole = |it: &State| it.last_run_at_ms.is_none() || it.status().is_some();
        Ok(state.filter(is_whole).map(|state| Job { state, ..job }))
    })?;
    let unknown = || Finding::not_understood("the table cron_jobs: a job's state has another form");
    let mut jobs = stored.into_iter().collect::<Option<Vec<_>>>().ok_or_else(unknown)?;
    jobs.retain(Job::counts);
    jobs.extend(set_aside(session)?);
    Ok(jobs)
}

/// OpenClaw moves a job that it cannot load out of its table. It counts until a job of that name is there again.
fn set_aside(session: &Session) -> Read<Vec<Job>> {
    let sql = format!(
        "SELECT coalesce(payload_json ->> '$.job.name', 'a job') AS label, payload_json ->> '$.job.agentId',
        payload_json ->> 'reason' FROM diagnostic_events WHERE scope = 'cron.quarantine:' || {STORE}
        AND payload_json ->> '$.job.enabled' IS NOT 0 AND label NOT IN (SELECT name FROM cron_jobs) LIMIT 1000"
    );
    rows(session, "diagnostic_events", &sql, [], |row| {
        let reason = row.get::<_, Option<String>>(2)?.unwrap_or_default();
        let last_error = Some(format!("OpenClaw has set it aside: {reason}"));
        let (label, state) =
            (label(row.get(0)?, row.get(1)?), State { last_error, ..State::default() });
        Ok(Job { label, is_enabled: true, state, ..Job::default() })
    })
}

fn label(name: String, agent: Option<String>) -> String {
    match agent {
        Some(agent) => format!("{name} of agent {agent}"),
        None => name,
    }
}

fn time(millis: Option<f64>) -> Option<Timestamp> {
    Timestamp::from_millisecond(millis? as i64).ok()
}

impl State {
    fn status(&self) -> Option<&str> {
        self.last_run_status.as_deref().or(self.last_status.as_deref())
    }
}

impl Job {
    /// OpenClaw turns off a job that fails too often, and a one-shot job however it has ended.
    fn counts(&self) -> bool {
        self.is_enabled || self.state.auto_disabled.is_some() || self.is_one_shot()
    }

    fn is_one_shot(&self) -> bool {
        matches!(&*self.schedule, "at" | "on-exit")
    }

    fn has_failed(&self) -> bool {
        let state = &self.state;
        let has_succeeded = match state.status() {
            None | Some("ok") => true,
            // A job is also skipped when its agent is gone, or its model cannot be reached.
            Some("skipped") => {
                let reason = state.last_error.as_deref().unwrap_or_default();
                let is_routine = self.is_heartbeat || reason.starts_with("heartbeat skipped");
                PUT_OFF.contains(&reason)
                    || (is_routine && !reason.ends_with("handler-unavailable"))
            }
            Some(_) => false,
        };
        !has_succeeded
            || state.consecutive_errors > Some(0.0)
            || (state.auto_disabled.is_some() && !self.is_enabled)
            || state.stream_status.as_deref() == Some("error")
    }

    fn is_undelivered(&self) -> bool {
        let state = &self.state;
        match state.last_delivery_status.as_deref() {
            Some("delivered" | "not-requested") => false,
            // An old one-shot job, from before this was recorded, will never run again.
            None if !self.is_enabled => false,
            // A job that had nothing to say is not delivered either, and has a reason for that.
            Some("not-delivered") if state.delivery_suppression_reason.is_some() => false,
            _ => state.status() == Some("ok"),
        }
    }

    fn is_unscheduled(&self) -> bool {
        let State { next_run_at_ms, queued_at_ms, running_at_ms, .. } = self.state;
        let waits_for_event = matches!(&*self.schedule, "on-exit" | "stream");
        let has_plan =
            waits_for_event || next_run_at_ms.or(queued_at_ms).or(running_at_ms).is_some();
        self.is_enabled && (!has_plan || self.schedule.is_empty())
    }

    fn faults(&self, since: Option<Timestamp>, options: &Options) -> Vec<Detail> {
        let (state, since) = (&self.state, since.filter(|_| self.is_enabled));
        let waited = |at| Some(clock::age(time(at)?.max(since?)));
        let last_length = Duration::from_millis(state.last_duration_ms.unwrap_or(0.0) as u64);
        let longest = options.job_stuck_after.max(last_length.saturating_mul(2));
        let is_late =
            waited(state.next_run_at_ms.or(state.queued_at_ms)) >= Some(options.job_overdue_after);
        let faults = [
            (self.has_failed(), Detail::JobFailed),
            (self.is_undelivered(), Detail::JobUndelivered),
            (self.is_unscheduled(), Detail::JobUnscheduled),
            (waited(state.running_at_ms) >= Some(longest), Detail::JobStuck),
            (is_late && state.running_at_ms.is_none(), Detail::JobOverdue),
        ];
        faults.into_iter().filter_map(|(holds, fault)| holds.then_some(fault)).collect()
    }

    fn error(&self) -> Option<String> {
        let state = &self.state;
        let errors = [&state.last_error, &state.last_delivery_error, &state.stream_error];
        let error = errors.into_iter().flatten().next()?;
        // A command's error has only its exit code, and the summary has what it printed.
        let output = state
            .last_diagnostic_summary
            .as_ref()
            .filter(|it| self.has_failed() && !error.contains(*it));
        Some(output.map_or(error.clone(), |output| format!("{error}: {output}")))
    }
}

/// The counts, with no verdict yet, and the jobs that are at fault.
pub(super) fn count(
    all: &[Job],
    gateway: &Gateway,
    options: &Options,
) -> (JobsCheck, Vec<JobAtFault>) {
    let since = gateway.started_at.filter(|_| gateway.presence.state == ProcessState::Alive);
    let judged = all.iter().map(|job| (job, job.faults(since, options)));
    let at_fault: Vec<_> = (judged.filter(|(_, faults)| !faults.is_empty()))
        .map(|(job, faults)| JobAtFault { label: job.label.clone(), faults, error: job.error() })
        .collect();
    let with = |fault| at_fault.iter().filter(|it| it.faults.contains(&fault)).count() as u64;
    let started = all.iter().filter(|job| time(job.state.running_at_ms) >= since).count() as u64;
    let mut jobs = JobsCheck::default();
    jobs.enabled = Some(all.iter().filter(|job| job.is_enabled).count() as u64);
    jobs.failed = Some(with(Detail::JobFailed));
    jobs.undelivered = Some(with(Detail::JobUndelivered));
    jobs.unscheduled = Some(with(Detail::JobUnscheduled));
    jobs.stuck = since.map(|_| with(Detail::JobStuck));
    jobs.overdue = since.map(|_| with(Detail::JobOverdue));
    jobs.running = since.map(|_| started.saturating_sub(with(Detail::JobStuck)));
    (jobs, at_fault)
}
