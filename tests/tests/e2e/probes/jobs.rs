//! The `jobs` check, on files such as Hermes's scheduler writes.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Detail, Report};
use readiness_tests::{Home, Process, Sandbox};
use rusqlite::Connection;
use serde_json::{Value, json};

use super::{DEAD, Watch, expect_look, snapshot};

const JOBS: &str = "cron/jobs.json";
const LEDGER: &str = "cron/executions.db";

fn hours_ago(hours: u64) -> String {
    let at = Timestamp::now() - Duration::from_secs(hours * 3600);
    at.display_with_offset(jiff::tz::offset(9)).to_string()
}

/// A job that is given no next run has one far ahead.
fn write_jobs(home: &Home, mut jobs: Value) {
    for job in jobs.as_array_mut().unwrap() {
        job.as_object_mut().unwrap().entry("next_run_at").or_insert("2099-01-01T00:00:00Z".into());
    }
    home.write(JOBS, json!({"jobs": jobs}).to_string());
}

/// Enabled, failed, undelivered, overdue and stuck.
fn counts(report: &Report) -> [Option<u64>; 5] {
    let jobs = report.readiness.checks.jobs.as_ref().unwrap();
    [jobs.enabled, jobs.failed, jobs.undelivered, jobs.overdue, jobs.stuck]
}

/// Records a run of the job `a`.
fn record_run(home: &Home, by: Process, status: &str, began: u64, ended: Option<u64>) {
    record_run_with(home, by, (status, None), began, ended);
}

fn record_run_with(
    home: &Home,
    by: Process,
    (status, error): (&str, Option<&str>),
    began: u64,
    ended: Option<u64>,
) {
    // Within one process, a reader's index of the WAL would be shared with this writer, so a copy is written.
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("ledger");
    fs::write(&copy, fs::read(home.join(LEDGER)).unwrap_or_default()).unwrap();
    let ledger = Connection::open(&copy).unwrap();
    let schema = "PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS executions
        (job_id, pid, process_started_at, status, started_at, finished_at, error)";
    ledger.execute_batch(schema).unwrap();
    let row = (
        by.pid,
        by.start_time.cast_signed(),
        status,
        hours_ago(began),
        ended.map(hours_ago),
        error,
    );
    ledger.execute("INSERT INTO executions VALUES ('a', ?, ?, ?, ?, ?, ?)", row).unwrap();
    ledger.close().unwrap();
    home.write(LEDGER, fs::read(copy).unwrap());
}

#[test]
fn failures_are_counted_and_never_named_and_leave_the_gateway_ready() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    let watch = Watch::start(home);
    assert_eq!(watch.expect(&[]).readiness.checks.jobs, None);

    let lost = json!({"name": "S3CRET", "last_status": "ok", "last_delivery_error": "S3CRET"});
    let failed = json!({"id": "S3CRET", "last_status": "error", "last_error": "S3CRET"});
    write_jobs(home, json!([{"last_status": "ok"}, lost, failed, {"state": "error"}]));
    let report = watch.expect(&[("jobs", Detail::JobFailed)]);
    assert_eq!(counts(&report), [Some(4), Some(1), Some(1), Some(0), None]);
    assert!(report.is_live() && report.is_ready());
    assert!(!json!(*report).to_string().contains("S3CRET"));
    expect_look(home, &[("jobs", Detail::JobFailed)]);

    write_jobs(home, json!([lost]));
    watch.expect(&[("jobs", Detail::JobUndelivered)]);
    write_jobs(home, json!([{"next_run_at": null}]));
    watch.expect(&[("jobs", Detail::JobUnscheduled)]);
    write_jobs(home, json!([{"last_status": "a new word"}]));
    watch.expect(&[("jobs", Detail::NotUnderstood)]);
    home.write(JOBS, r#"{"jobs": [{"#);
    let report = watch.expect(&[("jobs", Detail::JobsInvalid)]);
    assert!(report.is_ready() && counts(&report) == [None; 5]);
    home.write(JOBS, " ".repeat(9 << 20));
    watch.expect(&[("jobs", Detail::Unreadable)]);
    fs::remove_file(home.join(JOBS)).unwrap();
    assert_eq!(watch.expect(&[]).readiness.checks.jobs, None);
}

#[test]
fn a_lost_claim_is_a_failure_only_in_a_gateway_that_works_on() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let lost = ("failed", Some("Fire claim ownership lost; stale result was discarded."));
    let gateway = home.start_gateway();
    let error = "Gateway shutdown (post-interrupt) killed the job's tool subprocess";
    write_jobs(home, json!([{"id": "a", "last_status": "error", "last_error": error}]));
    record_run_with(home, gateway.process(), lost, 0, Some(0));
    expect_look(home, &[("jobs", Detail::JobFailed)]);

    gateway.kill();
    home.start_gateway();
    expect_look(home, &[]);
}

#[test]
fn a_job_that_rests_or_that_a_shutdown_cut_short_raises_no_alarm() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let due = hours_ago(9);
    write_jobs(
        home,
        json!([
            {"state": "paused", "enabled": false, "last_status": "error", "next_run_at": due},
            {"state": "completed", "last_delivery_error": "refused", "next_run_at": due},
            {"enabled": false, "last_status": "error", "next_run_at": due},
            {"last_status": "error", "last_error": "Gateway shutdown (final-cleanup) killed it"},
        ]),
    );
    home.start_gateway();
    let watch = Watch::with(home, |it| it.job_overdue_after = Duration::from_millis(1));
    assert_eq!(counts(&watch.expect_steadily(&[]))[..4], [1, 0, 0, 0].map(Some));
}

#[test]
fn a_job_is_overdue_only_once_a_running_gateway_has_had_time_for_it() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    write_jobs(home, json!([{"id": "a", "next_run_at": hours_ago(9)}]));
    let gateway = home.start_gateway();
    assert_eq!(counts(&Watch::start(home).expect_steadily(&[]))[3], Some(0));

    let watch = Watch::with(home, |it| it.job_overdue_after = Duration::from_millis(100));
    assert_eq!(counts(&watch.expect(&[("jobs", Detail::JobOverdue)]))[3], Some(1));
    record_run(home, gateway.process(), "running", 1, None);
    watch.expect_steadily(&[]);

    gateway.kill();
    assert_eq!(counts(&watch.expect_steadily(&DEAD))[3..], [None, None]);
    home.start_gateway();
    watch.expect(&[("jobs", Detail::JobOverdue)]);
}

#[test]
fn a_run_is_stuck_unless_it_usually_takes_that_long_or_its_process_has_gone() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    write_jobs(home, json!([{"id": "a"}]));
    let gateway = home.start_gateway();
    let watch = Watch::start(home);
    record_run(home, gateway.process(), "running", 3, None);
    assert_eq!(counts(&watch.expect(&[("jobs", Detail::JobStuck)]))[4], Some(1));
    record_run(home, gateway.process(), "completed", 9, Some(7));
    watch.until("its habit to count", |report| counts(report)[4] == Some(0));
    record_run(home, gateway.process(), "running", 5, None);
    watch.expect(&[("jobs", Detail::JobStuck)]);

    gateway.kill();
    home.start_gateway();
    assert_eq!(counts(&watch.expect_steadily(&[]))[4], Some(0));
    // As when the command line runs a job.
    record_run(home, Process::current(), "running", 5, None);
    watch.expect(&[("jobs", Detail::JobStuck)]);
}

#[test]
fn a_closed_or_damaged_ledger_is_left_as_it_was() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    write_jobs(home, json!([{"id": "a"}]));
    let gateway = home.start_gateway();
    record_run(home, gateway.process(), "running", 3, None);
    let ledger_files = || {
        let mut files = snapshot(&home.join("cron"));
        files.retain(|path, _| path.to_string_lossy().contains(LEDGER));
        files
    };
    let before = ledger_files();
    let watch = Watch::start(home);
    watch.expect_steadily(&[("jobs", Detail::JobStuck)]);
    assert_eq!((before.len(), ledger_files()), (1, before));

    home.write(LEDGER, "junk".repeat(2000));
    let before = ledger_files();
    assert_eq!(counts(&watch.expect_steadily(&[]))[4], None);
    assert_eq!(ledger_files(), before);
}
