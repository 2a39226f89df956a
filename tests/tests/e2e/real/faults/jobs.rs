//! Scheduled jobs that the gateway's own scheduler runs.

use std::time::Duration;

use jiff::Timestamp;
use readiness_tests::real::Lab;
use readiness_tests::{Home, Signal, wait_for};
use serde_json::{Value, json};

use super::Trial;
use crate::prober::Printed;
use crate::probes::Watch;

const JOBS: &str = "cron/jobs.json";

pub(in crate::real) fn create(home: &Home, name: &str, script: &str, deliver: &str) {
    create_with(home, "every 1h", name, script, deliver);
}

fn create_with(home: &Home, schedule: &str, name: &str, script: &str, deliver: &str) {
    let file = format!("{name}.sh");
    home.write(&format!("scripts/{file}"), script);
    let job = [schedule, "--name", name, "--script", &file, "--no-agent", "--deliver", deliver];
    home.hermes(&["cron", "create"]).args(&job).run().expect_code(0);
}

/// The scheduler ticks as the gateway starts, so a job that is due by then needs no wait.
pub(in crate::real) fn make_all_due(home: &Home) {
    let mut stored = home.json(JOBS);
    let due = (Timestamp::now() - Duration::from_secs(86_400)).strftime("%FT%T+00:00").to_string();
    stored["jobs"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|job| job["next_run_at"] = json!(due));
    home.write(JOBS, stored.to_string());
}

pub(super) fn scheduled_jobs_that_go_wrong(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    let home = &trial.home;
    let pause = |name| home.hermes(&["cron", "pause", name]).run().expect_code(0);
    let wait_for_counts = |expected: [u64; 5]| {
        trial.sidecar.wait_for_report(&format!("the counts {expected:?}"), |report| {
            let jobs = &report["readiness"]["checks"]["jobs"];
            ["enabled", "failed", "undelivered", "overdue", "stuck"].map(|it| jobs[it].as_u64())
                == expected.map(Some)
        })
    };
    create(home, "fails", "echo no such table >&2; exit 1\n", "local");
    // This home has no Telegram, so Hermes gives up without a request.
    create(home, "unheard", "echo news\n", "telegram:1");
    create(home, "slow", "exec sleep 1800\n", "local");
    make_all_due(home);
    let gateway = home.start_gateway();
    trial.confirm("scheduled job fails");
    wait_for_counts([3, 1, 1, 0, 0]);
    trial.expect_page(lab, &["jobs: fails (job failed): ", "no such table"]);
    lab.prober(&["status"]).run().says("jobs: unheard (result not delivered): ");
    pause("fails");
    trial.confirm("job's result not delivered");
    pause("unheard");
    wait_for_counts([1, 0, 0, 0, 0]);
    trial.expect_well();

    // The slow job is still running. That is no fault until its time is up, nor after a restart has ended it.
    let impatient = Watch::with(home, |it| it.job_stuck_after = Duration::ZERO);
    let wait_for_stuck = |count| {
        impatient.until("the count of stuck jobs", |report| {
            report.readiness.checks.jobs.as_ref().is_some_and(|jobs| jobs.stuck == Some(count))
        })
    };
    wait_for_stuck(1);
    gateway.process().signal(Signal::TERM);
    wait_for("the run to be marked as failed", || {
        home.json(JOBS)["jobs"][2]["last_status"] == "error"
    });
    // Hermes 0.19.0 would not exit until the script did, and meanwhile says that it is running.
    wait_for("the shutdown", || {
        !gateway.is_alive() || home.read("logs/gateway.log").contains("total teardown")
    });
    trial.sidecar.wait_for_report("a gateway that lingers or has gone", |report| {
        report["gateway_state"] != "running"
            && report["readiness"]["checks"]["platforms"]["status"] == "ok"
    });
    gateway.kill();
    let gateway = home.start_gateway();
    wait_for_stuck(0);
    wait_for_counts([1, 0, 0, 0, 0]);
    trial.expect_well();

    let original = home.read(JOBS);
    home.write(JOBS, &original[..original.len() / 2]);
    trial.confirm("file of jobs damaged");
    let mut unusable: Value = serde_json::from_str(&original).unwrap();
    (unusable["jobs"][2]["schedule"], unusable["jobs"][2]["next_run_at"]) =
        (json!({}), Value::Null);
    home.write(JOBS, unusable.to_string());
    trial.confirm("job with no usable schedule");
    lab.prober(&[]).run();
    assert!(lab.prober(&["status"]).run().stdout.contains("jobs: slow (job has no next run)"));
    home.write(JOBS, original);
    trial.expect_well();
    lab.prober(&[]).run();

    gateway.kill();
    create_with(
        home,
        &(Timestamp::now() + Duration::from_secs(3600)).to_string(),
        "once",
        "echo too late >&2; exit 1\n",
        "local",
    );
    let mut stored = home.json(JOBS);
    let now = json!(Timestamp::now().strftime("%FT%T+00:00").to_string());
    (stored["jobs"][3]["schedule"]["run_at"], stored["jobs"][3]["next_run_at"]) =
        (now.clone(), now);
    home.write(JOBS, stored.to_string());
    home.start_gateway();
    trial.confirm("job that runs once fails");
    trial.expect_page(lab, &["once (job failed): ", "too late"]);
}
