//! Recent failures of scheduled jobs. What a job printed may hold a secret, so it is never quoted.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use readiness_probes::files::{self, ReadError};
use readiness_probes::{Job, JobState, RunOutcome, parse_time, read_jobs};
use regex_lite::Regex;

use super::check::{CheckOutcome, Failed};
use crate::sys::console::one_line;

const MAX_TAIL_BYTES: u64 = 1 << 20;
const JOBS_NAMED: usize = 5;

fn is_recent(at: Timestamp, within: Duration) -> bool {
    Timestamp::now().duration_since(at).as_secs_f64() < within.as_secs_f64()
}

/// Hermes keeps the outcome of each job's last run beside the job.
pub(super) fn scheduled(home: &Path, path: &Path, within: Duration) -> CheckOutcome {
    ensure!(home.is_dir(), "{} is not a folder", home.display());
    let jobs = match read_jobs(path) {
        Ok(jobs) => jobs,
        Err(ReadError::Missing) => return Ok(None),
        Err(cause) => bail!("{} {cause}", path.display()),
    };
    let Some(jobs) = jobs else {
        let summary = format!("{} is damaged, so no job runs", path.display());
        return Ok(Some(Failed::new(summary, "Mend the file.")));
    };
    let failed: Vec<_> = jobs.iter().filter_map(|job| failure(job, within)).collect();
    let mut named = failed.iter().take(JOBS_NAMED).cloned().collect::<Vec<_>>().join(", ");
    if failed.len() > JOBS_NAMED {
        named += &format!(" and {} more", failed.len() - JOBS_NAMED);
    }
    let summary = format!("scheduled jobs of Hermes have failed: {named}");
    Ok((!failed.is_empty()).then(|| Failed::new(summary, "Run `hermes cron list` for the causes.")))
}

fn failure(job: &Job, within: Duration) -> Option<String> {
    let ran = job.last_run_at?;
    let how = match job.outcome {
        _ if job.state == JobState::Paused || !is_recent(ran, within) => return None,
        RunOutcome::Failed | RunOutcome::Interrupted => "",
        _ if job.state == JobState::NoNextRun => " (has no next run)",
        RunOutcome::Undelivered => " (not delivered)",
        RunOutcome::Unknown => " (its status is not understood)",
        RunOutcome::Fine => return None,
    };
    Some(format!("{}{how}", one_line(job.label(), 40)))
}

/// A line is as old as the time that it starts with, or else the last time above it, or else the file.
pub(super) fn log(path: &Path, patterns: &[String], lines: u32, within: Duration) -> CheckOutcome {
    let patterns = patterns.iter().map(|it| Regex::new(it)).collect::<Result<Vec<_>, _>>()?;
    let tail = files::tail(path, MAX_TAIL_BYTES, usize::MAX)
        .map_err(|cause| anyhow::anyhow!("{} {cause}", path.display()))?;
    let written =
        path.metadata().and_then(|file| file.modified()).context("its time is unknown")?;
    let stamp = Regex::new(
        r#"^(?:\[|\{"\w+": ?")?(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)"#,
    )?;
    let time_of = |line| stamp.captures(line).and_then(|found| parse_time(&found[1]));
    let judged: usize = tail.split_inclusive('\n').rev().take(lines as usize).map(str::len).sum();
    // The last lines may begin within an old traceback, whose time is further up.
    let (above, last) = tail.split_at(tail.len() - judged);
    let began = above.rsplit(['\n', '\r']).find_map(time_of);
    let (mut at, mut failures) = (began.unwrap_or(Timestamp::try_from(written)?), 0);
    for line in last.split(['\n', '\r']) {
        at = time_of(line).unwrap_or(at);
        if is_recent(at, within) && patterns.iter().any(|pattern| pattern.is_match(line)) {
            failures += 1;
        }
    }
    let summary = format!("{} shows a failure in {failures} of its last lines", path.display());
    Ok((failures > 0).then(|| Failed::new(summary, "Read that log.")))
}
